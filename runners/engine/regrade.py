"""Fetching the grades that recorded episodes still lack. The subject is never asked again."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, partial

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import BadInput, Erased, Stopped
from evalledger.ledger.events import GRADABLE, ContentErased, PanelConvened
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import episode_stream, model_stream, run_stream
from evalledger.ledger.store.locations import Location
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.query import Query
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.scoring.combine import exclusion, first_valid
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.scoring.gates import found_by
from evalledger.projections.state.episodes import Episode
from evalledger.projections.state.runs import Run, convene
from evalledger.runners.engine.dispatcher import Dispatcher
from evalledger.runners.engine.episode import grade_later, load_attempt
from evalledger.runners.engine.limits import RunConfig, Spending
from evalledger.runners.engine.locks import RunLocks, busy, run_locks
from evalledger.runners.engine.run import Progress, RunSummary, no_progress
from evalledger.runners.engine.spec import RunSpec, read_panel, read_spec
from evalledger.runners.engine.unusable import require_verdicts
from evalledger.runners.engine.worker import Job, work
from evalledger.runners.episode.calls import Calls
from evalledger.runners.episode.inputs import erased_inputs
from evalledger.runners.graders.panel import PanelConfig, PanelSession
from evalledger.runners.graders.rubric import JudgeSettings
from evalledger.runners.identity import identity
from evalledger.runners.providers.versions import RUNNER
from evalledger.runners.studies.plan import Planner, runs_of
from evalledger.runners.studies.study import Study, require_panel, require_prices, require_reach
from evalledger.runners.writer.definitions import Definitions


@dataclass(frozen=True)
class MissingGrades:
    """What one run lacks, and the panel that will supply it."""

    context: ScoringContext
    convened: Entry[PanelConvened] | None
    judges: dict[int, list[str]]


def find_missing_grades(
    snapshot: Snapshot, study: Study, rules: RuleSet | None, definitions: Definitions
) -> list[MissingGrades]:
    """Returns the grades that each of a study's runs lacks.

    Panels that have to be convened are recorded in `definitions`, for the caller to commit.
    """
    if snapshot.bundle:
        raise BadInput("A bundle cannot be graded further. Name the ledger with --ledger.")
    runs = [run for run in runs_of(snapshot, study) if run.plan.battery == study.battery.name]
    if not study.judged or not all(run.judged for run in runs):
        raise BadInput(
            f"{study.battery.name} has no rubric, or was run without one: nobody judges it."
        )
    if not runs:
        raise BadInput(f"The ledger has no run of {study.file.name} on {study.battery.name}.")
    if any(set(run.judged) != set(study.judged) for run in runs):
        raise BadInput(
            f"{study.path}: a revised rubric must keep the metrics of the recorded runs."
        )
    named = Query(snapshot).rules_named

    def applying(run: Run) -> RuleSet:
        # The study's file may still name a rule set from which the run has been restated.
        outdated = study.rules.label in {label for _, label in run.earlier}
        return rules or (named(run.rules) if outdated else study.rules)

    return [
        _missing_grades(snapshot, run, Planner(replace(study, rules=applying(run)), definitions))
        for run in runs
        if not erased_inputs(definitions.stream, run, judges=False)
    ]


def erasure_remarks(snapshot: Snapshot, study: Study) -> Iterator[str]:
    """Yields a line for each run in which an erasure keeps something from being graded."""
    streams = cache(snapshot.stream)
    for run in runs_of(snapshot, study):
        if run.plan.battery != study.battery.name:
            continue
        if inputs := erased_inputs(streams, run, judges=False):
            yield f"Run {run.id} cannot be graded without what was erased: {', '.join(inputs)}."
        elif erased := snapshot.count_streams(ContentErased, under=run_stream(run.id)):
            episodes = "1 erased episode" if erased == 1 else f"{erased:,} erased episodes"
            yield f"Not counted: {episodes} of run {run.id}, which cannot be graded again."


def _missing_grades(snapshot: Snapshot, run: Run, planner: Planner) -> MissingGrades:
    study, rules = planner.study, planner.study.rules
    named = (*(rules.seats or ()), *rules.substitutes)
    newcomers = [name for name in named if name not in run.panel.judges]
    joined = convene(run, planner.panel((), newcomers))
    context = ScoringContext.of(replace(joined, rubric=planner.rubric), rules)
    require_panel(study, run.subject.name, context.seating)
    erased = {entry.stream for entry in snapshot.entries(ContentErased, under=run_stream(run.id))}
    judges = {
        episode.number: lacking
        for episode in Query(snapshot, rules=rules).episodes(run)
        if episode_stream(run.id, episode.number) not in erased
        if (lacking := _lacking(episode, context))
    }
    called = sorted({name for lacking in judges.values() for name in lacking})
    for name in set(called) - set(newcomers):
        model = planner.definitions.stream(model_stream(name))
        edition = run.panel.party(name).edition
        if model.erasures.of(model.at(edition or 0), "settings"):
            raise Erased(
                f"The settings that {name} had in run {run.id} were erased, so nothing shows that "
                "it is the same judge. Seat it under a new name."
            )
        if planner.party(name).edition != edition:
            raise BadInput(
                f"{study.path}: {name} has another model or other settings than in run {run.id}. "
                "Put them back, or seat the new one under a name of its own."
            )
    unchanged = not called and not newcomers and run.latest_rubric == planner.rubric
    return MissingGrades(
        context, None if unchanged else _panel_session(planner, run, called, newcomers), judges
    )


def _lacking(episode: Episode, context: ScoringContext) -> list[str]:
    end, seating = episode.end, context.seating_for(episode.plan)
    settled = {*(episode.voided_by or ()), *episode.checked, *episode.timed_out}
    metrics = [metric for metric in context.run.judged if metric not in settled]
    if end is None or end.outcome not in GRADABLE or not metrics:
        return []
    aside = exclusion(episode, context.rules)
    if aside and context.rules.treatment_of(aside.cause) != "as_recorded":
        return []
    valid = [first_valid(episode, metric, context) for metric in metrics]
    results = {
        grading.grader for grading in episode.gradings if grading.rubric == context.run.rubric
    }
    seated = [
        judge
        for judge in seating.counted
        if not all(judge in found for found in valid) or found_by(judge, episode, context) is None
    ]
    return seated + [judge for judge in seating.recused if judge not in results]


def _panel_session(
    planner: Planner, run: Run, called: Sequence[str], newcomers: Sequence[str]
) -> Entry[PanelConvened]:
    """The run's latest panel if it will do, so that an interrupted `judge` goes on."""
    stream = planner.definitions.stream(run_stream(run.id))
    first, *_ = panels = list(stream.of(PanelConvened))
    # The names to mask stay those of the run, so that every judge sees the same transcript.
    masked = tuple(stream.read(first, "briefing")["masked"])
    briefing = identity(JudgeSettings.under(planner.study.rules, masked))
    latest = panels[-1]
    if (
        not newcomers
        and run.latest_rubric == planner.rubric
        and latest.event.rubric == planner.rubric
        and latest.event.runner == RUNNER.version
        and stream.read(latest, "briefing") == briefing
        and set(called) <= {judge.name for judge in latest.event.judges}
    ):
        return latest
    reserve = [name for name in newcomers if name not in called]
    return stream.record(planner.panel(called, reserve), briefing=Content.of(briefing))


def judge_study(
    location: Location,
    study: Study,
    rules: RuleSet | None,
    progress: Progress = no_progress,
) -> RunSummary:
    """Asks the judges for the grades that a study's recorded runs lack."""
    with closing(Ledger(location)) as ledger, run_locks(ledger) as locks:
        with ledger.snapshot() as snapshot:
            definitions = Definitions(snapshot.stream)
            missing_by_run = find_missing_grades(snapshot, study, rules, definitions)
        _lock(locks, study, missing_by_run)
        called = {
            name
            for missing in missing_by_run
            for names in missing.judges.values()
            for name in names
        }
        models = {name: study.models[name] for name in called}
        require_prices(study, models)
        require_reach(study, (), models)
        config = RunConfig.of(study, models)
        config.model_client()
        if any(missing.convened for missing in missing_by_run):
            ledger.commit(*definitions.streams)
        runs = [missing.context.run.id for missing in missing_by_run]
        spending = Spending.from_now(ledger, runs)
        start = spending.position
        dispatcher = work(ledger, config, _jobs(ledger, missing_by_run, progress), spending)
        spent = spending.total(ledger) if config.max_cost else None
        if not dispatcher.halt:
            with ledger.snapshot() as snapshot:
                require_verdicts(snapshot, runs, after=start)
    if dispatcher.halt:
        raise Stopped(
            f"{dispatcher.halt.describe(spent)}\nNothing is lost. Repeat the command to go on."
        )
    return RunSummary(runs, dispatcher.calls, dispatcher.spent)


def _lock(locks: RunLocks, study: Study, missing_by_run: Sequence[MissingGrades]) -> None:
    """Against another `judge` and, for the few runs that could be resumed, against `run`."""
    last = {
        missing.context.run.subject.name: missing.context.run.plan.launch
        for missing in missing_by_run
    }
    for run in (missing.context.run for missing in missing_by_run if missing.convened):
        resumable = run.state != "finished" or run.plan.launch == last[run.subject.name]
        alone = locks.take("judge", study.file.name, study.battery.name, run.subject.name)
        if not alone or (resumable and not locks.take_run(run)):
            raise busy(f"run {run.id}")


def _jobs(
    ledger: Ledger, missing_by_run: Sequence[MissingGrades], progress: Progress
) -> Iterator[Job]:
    streams = cache(ledger.stream)
    done: Counter[str] = Counter()

    async def job(
        spec: RunSpec, panel: PanelConfig, missing: MissingGrades, number: int, runtime: Dispatcher
    ) -> None:
        stream = ledger.stream(episode_stream(spec.run, number))
        with runtime.watch.episode(spec.subject.name, stream):
            calls = Calls(stream, spec.episodes[number], spec.seed, runtime)
            session = PanelSession(panel, missing.judges[number], step=None)
            await grade_later(spec, load_attempt(spec, number, stream), calls, session)
            await runtime.durable(stream)
        done[spec.run] += 1
        progress(spec.run, spec.subject.name, done[spec.run], len(missing.judges))

    for missing in missing_by_run:
        if missing.convened and missing.judges:
            panel = read_panel(streams, missing.context.run, missing.convened)
            spec = read_spec(streams, missing.context, panel)
            yield from (partial(job, spec, panel, missing, number) for number in missing.judges)
