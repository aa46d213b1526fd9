"""The grades that recorded episodes still lack from their run's own panel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from evalledger.ledger.errors import BadInput, Erased
from evalledger.ledger.events import ContentErased, PanelConvened
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import episode_stream, model_stream, run_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.query import Query
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.scoring.combine import first_valid, is_gradable
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.scoring.gates import found_by
from evalledger.projections.state.episodes import Episode
from evalledger.projections.state.runs import Run, convene, own_panels
from evalledger.runners.graders.rubric import JudgeSettings
from evalledger.runners.identity import identity
from evalledger.runners.providers.versions import RUNNER
from evalledger.runners.studies.plan import Planner
from evalledger.runners.studies.study import Study, require_panel
from evalledger.runners.writer.definitions import Definitions


@dataclass(frozen=True)
class MissingGrades:
    """What one run lacks, and the panel that will supply it."""

    context: ScoringContext
    convened: Entry[PanelConvened] | None
    judges: dict[int, list[str]]
    episodes: Mapping[int, Episode]

    def of_response(self, number: int, response: int) -> list[str]:
        """The judges who have yet to grade one response of an episode."""
        return lacking_judges(self.episodes[number], self.context.of_response(response))


def has_own_panel(study: Study, run: Run) -> bool:
    """Whether the study's panel is the run's own, perhaps with other seats or a revised rubric."""
    same = (run.plan.study, run.plan.battery) == (study.file.name, study.battery.name)
    return same and bool(run.judged) and set(run.judged) == set(study.judged)


def find_missing_grades(
    snapshot: Snapshot,
    study: Study,
    runs: Sequence[Run],
    rules: RuleSet | None,
    definitions: Definitions,
) -> list[MissingGrades]:
    """Returns the grades that each of these runs lacks from the study's panel.

    Panels that have to be convened are recorded in `definitions`, for the caller to commit.
    """
    named = Query(snapshot).rules_named

    def applying(run: Run) -> RuleSet:
        # The study's file may still name a rule set from which the run has been restated.
        outdated = study.rules.label in {label for _, label in run.earlier}
        return rules or (named(run.rules) if outdated else study.rules)

    return [
        _missing_grades(snapshot, run, Planner(replace(study, rules=applying(run)), definitions))
        for run in runs
    ]


def _missing_grades(snapshot: Snapshot, run: Run, planner: Planner) -> MissingGrades:
    study, rules = planner.study, planner.study.rules
    named = (*(rules.seats or ()), *rules.substitutes)
    newcomers = [name for name in named if name not in run.panel.judges]
    joined = convene(run, planner.panel((), newcomers))
    context = ScoringContext.of(replace(joined, rubric=planner.rubric), rules)
    require_panel(study, run.subject.name, context.seating)
    erased = {entry.stream for entry in snapshot.entries(ContentErased, under=run_stream(run.id))}
    episodes = Query(snapshot, rules=rules).episodes(run)
    judges = {
        episode.number: lacking
        for episode in episodes
        if episode_stream(run.id, episode.number) not in erased
        if (lacking := lacking_judges(episode, context))
    }
    asked = {episode.plan.item for episode in episodes if episode.number in judges}
    if study.own_rubrics and (gone := asked - {item.id for item in study.items}):
        raise BadInput(
            f"{study.path} no longer has item {min(gone)} of run {run.id}, so nothing says which "
            "rubric is that item's. Put the item back."
        )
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
    convened = None if unchanged else _panel_session(planner, run, called, newcomers)
    return MissingGrades(context, convened, judges, {n: episodes[n] for n in judges})


def lacking_judges(episode: Episode, context: ScoringContext) -> list[str]:
    """The judges of this context's panel who have yet to grade an episode."""
    seating, settled = context.seating_for(episode.plan), {*(episode.voided_by or ())}
    metrics = [
        metric
        for metric in context.run.judged
        if metric not in settled and context.judges(episode, metric)
        if context.is_added or metric not in episode.timed_out
    ]
    if not (metrics and is_gradable(episode, context.rules)):
        return []
    if context.by_response:
        if not any(g.response and g.attempt == episode.attempt for g in episode.gradings):
            # Only a verdict says how many responses there are, so any judge may be drawn.
            return [*seating.called]
        panels = context.panels(episode)
        return [*dict.fromkeys(j for panel in panels for j in lacking_judges(episode, panel))]
    valid = [first_valid(episode, metric, context) for metric in metrics]
    current = context.run.rubric, context.response
    results = {g.grader for g in episode.gradings if (g.rubric, g.response) == current}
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
    first, *_ = panels = own_panels(stream)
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
