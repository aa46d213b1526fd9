"""Which runs are ranked together, and which of a subject's runs stand for it."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

from evalledger.ledger.errors import BadInput
from evalledger.projections.analyses.comparison.sides import require_comparable
from evalledger.projections.groups import grouped
from evalledger.projections.query import Query, ScoredRun
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.scoring.instruments import Instrument
from evalledger.projections.state.runs import Run


@dataclass
class Entrants:
    """The runs of one board."""

    metric: str
    # By subject, runs that are repeats of each other, the latest first.
    repeats: dict[str, list[ScoringContext]] = field(default_factory=dict)
    # Why it is apart from the battery's other boards.
    apart: str | None = None
    # By subject, the ids of its runs that are on no board of this metric.
    unused: dict[str, list[str]] = field(default_factory=dict)

    @property
    def contexts(self) -> list[ScoringContext]:
        return [context for subject in sorted(self.repeats) for context in self.repeats[subject]]


def find_entrants(query: Query, runs: Sequence[Run]) -> Iterator[Entrants]:
    """For each battery and metric, the groups of these runs that were measured alike."""
    begun = (run for run in runs if run.state != "registered")
    # A run that is limited or under way stands for its subject only if no other can.
    ordered = sorted(begun, key=lambda run: run.date)[::-1]
    ordered.sort(key=lambda run: (bool(run.plan.limit), run.state != "finished"))
    contexts = map(query.context, ordered)
    by_metric = grouped(((c.run.plan.battery, m), c) for c in contexts for m in c.metrics)
    for battery, metric in sorted(by_metric, key=lambda key: key[0]):
        yield from _boards(by_metric[battery, metric], metric)


def _boards(contexts: Sequence[ScoringContext], metric: str) -> list[Entrants]:
    groups: list[dict[Hashable, list[ScoringContext]]] = []
    for context in contexts:
        alike = (g for g in groups if not _apart([c for c, *_ in g.values()], [context], metric))
        if (group := next(alike, None)) is None:
            groups.append(group := {})
        group.setdefault(Instrument.of(context), []).append(context)
    places = {context.run.id: place for place, context in enumerate(contexts)}
    boards: list[Entrants] = []
    for group in groups:
        members = sorted((c for cs in group.values() for c in cs), key=lambda c: places[c.run.id])
        subjects = grouped((context.run.subject.name, context) for context in members)
        # An older board says nothing new once all its subjects are on a later one.
        if not any(subjects.keys() <= board.repeats.keys() for board in boards):
            repeats = {
                subject: [c for c in own if _setup(c) == _setup(own[0])]
                for subject, own in subjects.items()
            }
            boards.append(Entrants(metric, repeats))
    used = {context.run.id for board in boards for context in board.contexts}
    unused = grouped((c.run.subject.name, c.run.id) for c in contexts if c.run.id not in used)
    for board in boards:
        others = [other.contexts for other in boards if other is not board]
        board.apart = _apart(others[0], board.contexts, metric) if others else None
        board.unused = unused
    return boards


def _setup(context: ScoringContext) -> tuple[object, ...]:
    """What a subject's runs must share to be repeats."""
    plan, finished = context.run.plan, context.run.state == "finished"
    return plan.subject, plan.prompt, plan.harness, plan.temperature, plan.factors, finished


def _apart(
    these: Sequence[ScoringContext], those: Sequence[ScoringContext], metric: str
) -> str | None:
    """Why two groups of runs cannot be ranked together, if they cannot."""
    for first, second in product(these, those):
        a, b = first.run, second.run
        pair = f"Runs {a.id} and {b.id}"
        try:
            # It reads no episode.
            require_comparable(ScoredRun(first, ()), ScoredRun(second, ()))
        except BadInput as error:
            return str(error).rstrip(".")
        if a.plan.limit != b.plan.limit:
            return f"{pair} do not have the same --limit. Run the whole battery"
        if Instrument.of(first).items != Instrument.of(second).items:
            return f"{pair} are of different editions of the battery. Run both subjects on one"
        if a.grader_of(metric) != b.grader_of(metric) or (
            first.rules_for(metric).bounds != second.rules_for(metric).bounds
        ):
            return (
                f"{pair} have {metric} from different graders. Grade both alike under a new name "
                "with `judge FILE --run RUN`"
            )
    return None
