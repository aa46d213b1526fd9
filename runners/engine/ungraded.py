"""Which recorded episodes a file's graders have yet to grade, checked before anything is spent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import ContentErased
from evalledger.ledger.format.streams import episode_stream, locate, run_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.query import Query, Selection
from evalledger.projections.rules.rule_set import OVERALL, RuleSet
from evalledger.projections.scoring.combine import is_gradable
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.state.episodes import Episode
from evalledger.projections.state.runs import Run, run_from
from evalledger.runners.engine.added import AddedSpec, Adder
from evalledger.runners.engine.episode import recorded_item
from evalledger.runners.engine.regrade import (
    MissingGrades,
    find_missing_grades,
    has_own_panel,
    lacking_judges,
)
from evalledger.runners.engine.spec import RunSpec, read_items
from evalledger.runners.episode.inputs import Streams, erased_inputs
from evalledger.runners.graders.base import Grader
from evalledger.runners.graders.registry import to_record
from evalledger.runners.graders.scorers import Scorer
from evalledger.runners.items.item import ResolvedItem
from evalledger.runners.studies.graders_file import Graders
from evalledger.runners.studies.plan import runs_of
from evalledger.runners.writer.definitions import Definitions
from evalledger.runners.writer.run import require_seats


@dataclass
class Ungraded:
    """What one run lacks."""

    # With the graders that this command adds.
    context: ScoringContext
    own: MissingGrades | None = None
    # For each episode, the edition of each added grader to apply, with any judges to ask.
    added: dict[int, dict[int, Sequence[str]]] = field(default_factory=dict)
    editions: Sequence[int] = ()

    @property
    def episodes(self) -> list[int]:
        return sorted({*self.added, *(self.own.judges if self.own else ())})

    @property
    def judges(self) -> list[str]:
        """A name for each call."""
        own = self.own.judges.values() if self.own else ()
        added = (names for graders in self.added.values() for names in graders.values())
        return [name for names in (*own, *added) for name in names]

    @property
    def scorings(self) -> int:
        return sum(not names for graders in self.added.values() for names in graders.values())

    @property
    def waiting(self) -> list[str]:
        """The metrics whose new grades count only after a restatement."""
        run = self.context.run
        latest = run.latest_graders.items()
        return [m for m, seq in latest if seq in self.editions and run.graders.get(m) != seq]


class Pending(NamedTuple):
    """What a file's graders have left to do, and why some of it cannot be done."""

    runs: list[Ungraded]
    remarks: list[str]


def find_pending(
    snapshot: Snapshot,
    graders: Graders,
    selection: Selection,
    rules: RuleSet | None,
    definitions: Definitions,
) -> Pending:
    """Checks all that would be graded. What must be recorded first goes to `definitions`."""
    if snapshot.bundle:
        raise BadInput("A bundle cannot be graded further. Name the ledger with --ledger.")
    study, query = graders.study, Query(snapshot, selection)
    if study and not (study.judged or study.scorers):
        raise BadInput(f"{study.battery.name} has no rubric and no scorers: nobody judges it.")
    pending, adder = Pending([], []), Adder(snapshot, definitions, graders)
    for run in chosen_runs(query, graders):
        if inputs := erased_inputs(definitions.stream, run, judges=False):
            lacks = f"what was erased: {', '.join(inputs)}"
            pending.remarks.append(f"Run {run.id} cannot be graded without {lacks}.")
            continue
        erased = {
            locate(e.stream)[1] for e in snapshot.entries(ContentErased, under=run_stream(run.id))
        }
        if erased:
            episodes = (
                "1 erased episode" if len(erased) == 1 else f"{len(erased):,} erased episodes"
            )
            pending.remarks.append(
                f"Not counted: {episodes} of run {run.id}, which cannot be graded again."
            )
        own = None
        if study and has_own_panel(study, run):
            (own,) = find_missing_grades(snapshot, study, [run], rules, definitions)
        elif rules:
            raise BadInput(
                f"--rules seats the panel that a study's run was planned with, and {graders.path} "
                f"has none for run {run.id}. Leave it out."
            )
        found = _with_added(query, adder, run, own)
        if found.editions:
            episodes_left = [each for each in query.episodes(run) if each.number not in erased]
            _find_lacking(snapshot, graders, found, episodes_left, definitions.stream)
        pending.runs.append(found)
    return pending


def chosen_runs(query: Query, graders: Graders) -> list[Run]:
    """The runs that the flags name, or else the study's own."""
    study, selection = graders.study, query.selection
    if study and not selection.runs:
        runs = runs_of(query.snapshot, study.only(selection.subjects))
        if runs := [run for run in runs if run.plan.battery == study.battery.name]:
            return runs
        raise BadInput(
            f"The ledger has no run of {study.file.name} on {study.battery.name}. To grade "
            "another run, name it with --run."
        )
    if not query.filtered:
        raise BadInput(f"{graders.path} is no study, so say which runs to grade, with --run.")
    query.require_answers()
    for run in query.runs:
        if run.plan.imported and not run.plan.open and run.state != "finished":
            raise BadInput(f"Run {run.id} is still being recorded. Grade it once it is finished.")
    return query.subjects_runs


def _with_added(query: Query, adder: Adder, run: Run, own: MissingGrades | None) -> Ungraded:
    graders, context = adder.graders, query.context(run)
    planned = _planned_scorers(adder.definitions.stream, context) if graders.scorers else []
    editions = [
        adder.scorer(run, scorer)
        for scorer in graders.scorers
        if to_record([scorer])[0] not in planned or scorer.metric in run.latest_graders
    ]
    if not own and graders.study and graders.study.judged and not graders.judges:
        if graders.study.own_rubrics:
            raise BadInput(
                f"{graders.path}: its items' own rubrics grade only its own runs, and not "
                f"{run.id}. Give `judge` a file with one `rubric` and the judges' `models`."
            )
        raise BadInput(f"{graders.path}: its checklists cannot grade run {run.id}, which had none.")
    if graders.judges and not own:
        editions.append(adder.panel(run, graders.judges))
    then = run_from(adder.definitions.stream(run_stream(run.id)).entries)
    run = replace(
        run,
        added=then.added,
        graders={**then.graders, **run.graders},
        latest_graders=then.latest_graders,
    )
    if context.dimensions and OVERALL in run.latest_graders:
        raise BadInput(
            f"{graders.path}: `{OVERALL}` is the total of run {run.id}. Rename the metric."
        )
    return Ungraded(replace(context, run=run), own, editions=editions)


def _planned_scorers(streams: Streams, context: ScoringContext) -> Sequence[Mapping[str, object]]:
    """Every item of a run has the same, so any that is not erased will do."""
    if context.run.plan.imported:
        return []
    spec = read_items(streams, context)
    for plan in spec.episodes:
        if defined := spec.battery.read(spec.battery.at(plan.edition or 0), "item"):
            return list(defined.get("graders", ()))
    return []


def items_spec(streams: Streams, context: ScoringContext) -> RunSpec | None:
    """What reads a live run's items. An import has no spec."""
    return None if context.run.plan.imported else read_items(streams, context)


def _find_lacking(
    snapshot: Snapshot,
    graders: Graders,
    found: Ungraded,
    episodes: Sequence[Episode],
    streams: Streams,
) -> None:
    context, run = found.context, found.context.run
    spec, panels = items_spec(streams, context), context.added_panels
    added = {edition: AddedSpec.read(streams, run, edition) for edition in found.editions}
    for edition in panels.keys() & added.keys():
        require_seats(str(graders.path), context.rules, run.subject.name, panels[edition].seating)
    gradable = [episode for episode in episodes if is_gradable(episode, context.rules)]
    answered = [episode for episode in gradable if episode.end and episode.end.length is not None]
    if gradable and not answered:
        raise BadInput(f"Run {run.id} has scores but no responses on record, so nothing to grade.")
    in_study = {item.id: item for item in graders.study.items} if graders.study else {}
    for episode in answered:
        lacking: dict[int, Sequence[str]] = {}
        for edition, each in added.items():
            if edition in panels and (judges := lacking_judges(episode, panels[edition])):
                lacking[edition] = judges
            elif isinstance(each.grader, Scorer) and not _is_scored(episode, edition):
                lacking[edition] = ()
        if lacking:
            stream = partial(snapshot.stream, episode_stream(run.id, episode.number))
            item = spec.item(episode.plan) if spec else recorded_item(None, episode.plan, stream())
            used = [added[edition].grader for edition in lacking]
            if problem := _problem(used, item, in_study.get(item.id)):
                raise BadInput(f"{graders.path} cannot grade run {run.id}: {problem}")
            found.added[episode.number] = lacking


def _is_scored(episode: Episode, edition: int) -> bool:
    results = [(g.attempt, g.rubric) for g in episode.gradings if not g.by_judge]
    results += [(failure.attempt, failure.grader) for failure in episode.scorer_failures]
    return (episode.attempt, edition) in results


def _problem(
    used: Sequence[Grader], item: ResolvedItem, in_study: ResolvedItem | None
) -> str | None:
    for grader in used:
        if problem := grader.check(item):
            return problem
        names = grader.fields_used
        for name in (in_study.values if names is None else names) if in_study else ():
            if in_study and in_study.values.get(name) != item.values.get(name):
                return (
                    f"item {item.id} has another `{name}` in the study than on record, and "
                    "grading uses the record. Run the study again, or give `judge` a file that "
                    "holds only the graders."
                )
    return None
