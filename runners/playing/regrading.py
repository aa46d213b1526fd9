"""Fetching the grades that recorded episodes still lack. The subject is never asked again."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, partial

from evalledger.ledger.application import Ledger
from evalledger.ledger.content import Content
from evalledger.ledger.errors import BadInput, Erased, Stopped
from evalledger.ledger.events import GRADABLE, ContentErased, PanelConvened
from evalledger.ledger.leaves import Entry
from evalledger.ledger.snapshot import Snapshot
from evalledger.ledger.streams import episode_stream, model_stream, run_stream
from evalledger.projections.combining import first_valid, set_aside
from evalledger.projections.episodes import Episode
from evalledger.projections.footing import Footing
from evalledger.projections.gates import found_by
from evalledger.projections.history import Run, convene
from evalledger.projections.reading import Reading
from evalledger.projections.rules import RuleSet
from evalledger.runners.definitions import Definitions
from evalledger.runners.grading.judging import Bench
from evalledger.runners.grading.rubrics import Briefing
from evalledger.runners.identity import identity
from evalledger.runners.playing.assignments import (
    Assignment,
    erased_inputs,
    read_assignment,
    read_bench,
)
from evalledger.runners.playing.dispatch import Dispatcher
from evalledger.runners.playing.episodes import hear_again
from evalledger.runners.playing.exclusion import RunLocks, busy, run_locks
from evalledger.runners.playing.outfits import Outfit, Spending
from evalledger.runners.playing.running import Effort, Progress, no_progress
from evalledger.runners.playing.sittings import Job, work
from evalledger.runners.playing.unusable import require_verdicts
from evalledger.runners.studies.planning import Planner, runs_of
from evalledger.runners.studies.study import Study, require_panel, require_prices, require_reach
from evalledger.runners.versions import RUNNER


@dataclass(frozen=True)
class Lack:
    """What one run lacks, and the panel that will supply it."""

    footing: Footing
    convened: Entry[PanelConvened] | None
    judges: dict[int, list[str]]


def find_lacks(
    snapshot: Snapshot, study: Study, rules: RuleSet | None, definitions: Definitions
) -> list[Lack]:
    """Panels that have to be convened are recorded in `definitions`, for the caller to commit."""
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
    named = Reading(snapshot).rules_named

    def applying(run: Run) -> RuleSet:
        # The study's file may still name a rule set from which the run has been restated.
        outdated = study.rules.label in {label for _, label in run.earlier}
        return rules or (named(run.rules) if outdated else study.rules)

    return [
        _lack(snapshot, run, Planner(replace(study, rules=applying(run)), definitions))
        for run in runs
        if not erased_inputs(definitions.stream, run, judges=False)
    ]


def erasure_remarks(snapshot: Snapshot, study: Study) -> Iterator[str]:
    """What `find_lacks` passes over."""
    streams = cache(snapshot.stream)
    for run in runs_of(snapshot, study):
        if run.plan.battery != study.battery.name:
            continue
        if inputs := erased_inputs(streams, run, judges=False):
            yield f"Run {run.id} cannot be graded without what was erased: {', '.join(inputs)}."
        elif erased := snapshot.count_streams(ContentErased, under=run_stream(run.id)):
            episodes = "1 erased episode" if erased == 1 else f"{erased:,} erased episodes"
            yield f"Not counted: {episodes} of run {run.id}, which cannot be graded again."


def _lack(snapshot: Snapshot, run: Run, planner: Planner) -> Lack:
    study, rules = planner.study, planner.study.rules
    named = (*(rules.seats or ()), *rules.substitutes)
    newcomers = [name for name in named if name not in run.panel.judges]
    joined = convene(run, planner.panel((), newcomers))
    footing = Footing.of(replace(joined, rubric=planner.rubric), rules)
    require_panel(study, run.subject.name, footing.seating)
    erased = {entry.stream for entry in snapshot.entries(ContentErased, under=run_stream(run.id))}
    judges = {
        episode.number: lacking
        for episode in Reading(snapshot, rules=rules).episodes(run)
        if episode_stream(run.id, episode.number) not in erased
        if (lacking := _lacking(episode, footing))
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
    return Lack(footing, None if unchanged else _sitting(planner, run, called, newcomers), judges)


def _lacking(episode: Episode, footing: Footing) -> list[str]:
    end, seating = episode.end, footing.seating_for(episode.plan)
    settled = {*(episode.struck or ()), *episode.checked, *episode.timed_out}
    metrics = [metric for metric in footing.run.judged if metric not in settled]
    if end is None or end.outcome not in GRADABLE or not metrics:
        return []
    aside = set_aside(episode, footing.rules)
    if aside and footing.rules.treatment_of(aside.cause) != "as_recorded":
        return []
    valid = [first_valid(episode, metric, footing) for metric in metrics]
    heard = {grading.grader for grading in episode.gradings if grading.rubric == footing.run.rubric}
    seated = [
        judge
        for judge in seating.counted
        if not all(judge in found for found in valid) or found_by(judge, episode, footing) is None
    ]
    return seated + [judge for judge in seating.recused if judge not in heard]


def _sitting(
    planner: Planner, run: Run, called: Sequence[str], newcomers: Sequence[str]
) -> Entry[PanelConvened]:
    """The run's latest panel if it will do, so that an interrupted sitting goes on."""
    stream = planner.definitions.stream(run_stream(run.id))
    first, *_ = panels = list(stream.of(PanelConvened))
    # The names to mask stay those of the run, so that every judge sees the same transcript.
    masked = tuple(stream.read(first, "briefing")["masked"])
    briefing = identity(Briefing.under(planner.study.rules, masked))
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
    location: str | os.PathLike[str],
    study: Study,
    rules: RuleSet | None,
    progress: Progress = no_progress,
) -> Effort:
    with closing(Ledger(location)) as ledger, run_locks(ledger) as locks:
        with ledger.snapshot() as snapshot:
            definitions = Definitions(snapshot.stream)
            lacks = find_lacks(snapshot, study, rules, definitions)
        _lock(locks, study, lacks)
        called = {name for lack in lacks for names in lack.judges.values() for name in names}
        models = {name: study.models[name] for name in called}
        require_prices(study, models)
        require_reach(study, (), models)
        outfit = Outfit.of(study, models)
        outfit.switchboard()
        if any(lack.convened for lack in lacks):
            ledger.commit(*definitions.streams)
        runs = [lack.footing.run.id for lack in lacks]
        spending = Spending.from_now(ledger, runs)
        start = spending.position
        dispatcher = work(ledger, outfit, _jobs(ledger, lacks, progress), spending)
        spent = spending.total(ledger) if outfit.max_cost else None
        if not dispatcher.halt:
            with ledger.snapshot() as snapshot:
                require_verdicts(snapshot, runs, after=start)
    if dispatcher.halt:
        raise Stopped(
            f"{dispatcher.halt.told(spent)}\nNothing is lost. Repeat the command to go on."
        )
    return Effort(runs, dispatcher.calls, dispatcher.spent)


def _lock(locks: RunLocks, study: Study, lacks: Sequence[Lack]) -> None:
    """Against another `judge` and, for the few runs that could be resumed, against `run`."""
    last = {lack.footing.run.subject.name: lack.footing.run.plan.launch for lack in lacks}
    for run in (lack.footing.run for lack in lacks if lack.convened):
        resumable = run.state != "finished" or run.plan.launch == last[run.subject.name]
        alone = locks.take("judge", study.file.name, study.battery.name, run.subject.name)
        if not alone or (resumable and not locks.take_run(run)):
            raise busy(f"run {run.id}")


def _jobs(ledger: Ledger, lacks: Sequence[Lack], progress: Progress) -> Iterator[Job]:
    streams = cache(ledger.stream)
    done: Counter[str] = Counter()

    async def job(
        assignment: Assignment, bench: Bench, lack: Lack, number: int, world: Dispatcher
    ) -> None:
        stream = ledger.stream(episode_stream(assignment.run, number))
        with world.watch.episode(assignment.subject.name, stream):
            await hear_again(assignment, bench, number, stream, world, lack.judges[number])
            await world.durable(stream)
        done[assignment.run] += 1
        progress(assignment.run, assignment.subject.name, done[assignment.run], len(lack.judges))

    for lack in lacks:
        if lack.convened and lack.judges:
            bench = read_bench(streams, lack.footing.run, lack.convened)
            assignment = read_assignment(streams, lack.footing, bench)
            yield from (partial(job, assignment, bench, lack, number) for number in lack.judges)
