"""Each restatement as before and after; under a preview, the one that adopting it would make."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from evalledger.ledger.events import PREFERENCE, RunsReplaced, RunsRestated
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import RESTATEMENTS_STREAM
from evalledger.projections.query import Query, ScoredRun
from evalledger.projections.scoring.changes import Restated, close, moved, tally
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.scoring.figures import figure
from evalledger.projections.state.runs import PAIRWISE, Run
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Row, Table
from evalledger.projections.tables.corrections import UNRANKED, Correction, as_change, as_side
from evalledger.projections.tables.layout import Layout, bounds_beside, cell, names
from evalledger.projections.tables.scores import score_if_any


@dataclass(frozen=True)
class Restatement:
    """Some runs, each under its rules before and after."""

    # Who made it, when and why; all null for a preview.
    about: Row
    query: Query
    runs: Sequence[tuple[ScoringContext, ScoringContext]]
    # False where a narrowed bundle hides some of its runs, so that no rank is known.
    whole: bool = True

    def _figures(self) -> Iterator[tuple[Row, Restated]]:
        for before, after in self.runs:
            rules = {"rules_before": before.rules.label, "rules_after": after.rules.label}
            restated = Restated(self.query.episodes(after.run), before, after)
            row = c.about(after) | self.about | rules | {"replaces": None} | UNRANKED
            for metric in restated.metrics:
                yield row | {"metric": metric}, restated

    def summary(self) -> list[Row]:
        """Gives each figure before and after, with its rank."""
        rows = [row | _summary(restated, row["metric"]) for row, restated in self._figures()]
        if self.whole:
            _rank(rows, "before")
            _rank(rows, "after")
        return rows

    def by_item(self) -> Iterator[Row]:
        """Gives each measurement that changed, and the rules that changed it."""
        for row, restated in self._figures():
            for episode, before, after, causes in restated.changes(row["metric"]):
                yield row | as_change(episode.plan, before, after) | {"causes": ", ".join(causes)}


def proposed(query: Query, runs: Sequence[Run], rubric: int | None = None) -> Restatement:
    """What moving these runs to the query's previewed rules would do."""
    pairs = [
        (
            ScoringContext.of(run, query.rules_named(run.rules)),
            ScoringContext.of(moved(run, rubric), query.rules_of(run)),
        )
        for run in runs
    ]
    return Restatement(dict.fromkeys(["position", "time", "author", "reason"]), query, pairs)


def _restatements(query: Query, ids: Set[str]) -> Iterator[Restatement | Correction]:
    """Recorded ones come whole, whatever the filters, since a rank depends on every run in it."""
    if query.preview:
        yield proposed(query, [run for run in query.runs if run.counts])
        return
    stream = query.snapshot.stream(RESTATEMENTS_STREAM)
    kinds: tuple[type[RunsRestated | RunsReplaced], ...] = RunsRestated, RunsReplaced
    for entry in query.snapshot.entries(*kinds, stream=RESTATEMENTS_STREAM):
        event = entry.event
        named = {*event.new} if isinstance(event, RunsReplaced) else {m.run for m in event.runs}
        hides = query.snapshot.hides
        if not named & ids or (isinstance(event, RunsReplaced) and any(map(hides, event.old))):
            continue
        about = recorded_as(entry, stream.reason(entry))
        then, since = (Query(query.present).at(entry.position - n) for n in (1, 0))
        before, after = ({run.id: run for run in side.runs} for side in (then, since))
        if isinstance(event, RunsReplaced):
            old = [then.measured(before[id]) for id in event.old]
            yield Correction(about, old, [since.measured(after[id]) for id in event.new])
        else:
            pairs = [
                (then.context(run), then.context(after[id]))
                for id, run in before.items()
                if id in named
            ]
            yield Restatement(about, then, pairs, whole=not any(map(hides, named)))


def _selected(query: Query, *, by_item: bool) -> Iterator[Row]:
    ids = query.run_ids
    for each in _restatements(query, ids):
        rows = each.by_item() if by_item else each.summary()
        yield from (row for row in rows if row["run"] in ids)


def recorded_as(entry: Entry[RunsRestated | RunsReplaced], reason: str | None) -> Row:
    """The columns that say who made a restatement, when and why."""
    time = datetime.fromisoformat(entry.time)
    author = entry.event.author if isinstance(entry.event, RunsRestated) else "import"
    return {"position": entry.position, "time": time, "author": author, "reason": reason}


def _summary(restated: Restated, metric: str) -> Row:
    changes = list(restated.changes(metric))
    row: Row = {"changed": len(changes), "planned": len(restated.episodes)}
    # These change no measurement, only what is made of them. Each is a cause where the other
    # side's rule would make something else of the same measurements.
    adding_up, banding = set(), False
    old, new = restated.before, restated.after
    for side, context, other in (("before", old, new.rules), ("after", new, old.rules)):
        measured = ScoredRun(context, restated.episodes)
        score = score_if_any(measured, metric)
        row |= as_side(side, score, context.run)
        for rule in {"weighting", "refusals"}.intersection(restated.differences):
            mixed = context.rules.model_copy(update={rule: getattr(other, rule)})
            if not close(score["score"], figure(measured.of(metric), mixed).estimate.value):
                adding_up.add(rule)
        if other.bands != context.rules.bands:
            rebanded = replace(
                context, rules=context.rules.model_copy(update={"bands": other.bands})
            )
            banding |= (
                score["bands"] != score_if_any(replace(measured, context=rebanded), metric)["bands"]
            )
    causes = tally(changes)
    if not close(row["before"], row["after"]):
        causes += sorted(adding_up)
    if banding and row["bands_before"] != row["bands_after"]:
        causes.append("bands")
    return row | {"causes": ", ".join(causes) or None}


def _rank(rows: Sequence[Row], side: str) -> None:
    """Highest first, among the restated runs of one battery. Equal figures share a rank."""
    peers: dict[tuple[str, str], list[float]] = defaultdict(list)
    for row in rows:
        if row[side] is not None:
            peers[row["battery"], row["metric"]].append(row[side])
    for row in rows:
        value, others = row[side], peers[row["battery"], row["metric"]]
        above = (other for other in others if other > value and not close(other, value))
        row[f"rank_{side}"] = None if value is None else 1 + len(list(above))


def _both(name: str, kind: c.Kind, what: str) -> tuple[Column, Column]:
    before, after = (f"{name}_{side}".lstrip("_") for side in ("before", "after"))
    return Column(before, kind, f"{what}, before."), Column(after, kind, f"{what}, after.")


_WHEN = (
    Column("position", "integer", "The restatement's place in the ledger; null for a preview."),
    Column("time", "time", "When it was recorded."),
    Column("author", "text", "Who made it."),
    Column("reason", "text", "Why."),
    Column("replaces", "text", "For a corrected import, the run that `before` is of."),
    *c.LABELS,
)


def _change(name: str, row: Row) -> str | None:
    before, after = row[f"{name}_before"], row[f"{name}_after"]
    return None if before == after else f"{cell(before)} → {cell(after)}"


def _restated_bound(name: str, row: Row) -> str | None:
    if not (bounds_beside(row, "before") or bounds_beside(row, "after")):
        return None
    return _change(name, row) or cell(row[f"{name}_after"])


def _notes(row: Row) -> Iterator[str]:
    if (row["subject"], row["metric"]) == (PAIRWISE, PREFERENCE):
        yield "votes have no score: `ranks` gives the strengths"


_LAYOUT = Layout(
    names(
        "position, author, reason, rules_before, rules_after, run, replaces, subject, "
        "metric, before, after, worst, best, changed, causes, n, rank, bands"
    ),
    shared=names("position, author, reason, rules_before, rules_after, metric"),
    optional=["position", "author", "reason", "replaces", "worst", "best", "n", "rank", "bands"],
    derived={name: partial(_change, name) for name in ("n", "rank", "bands")}
    | {name: partial(_restated_bound, name) for name in ("worst", "best")},
    notes=_notes,
)

RESTATEMENTS_BY_ITEM = Table(
    "restatements_by_item",
    "One row per measurement that a restatement changed.",
    (
        *c.OF_EPISODE,
        c.METRIC,
        *_both("rules", "text", "The rule set"),
        *_both("status", "text", "The status"),
        *_both("", "number", "The score"),
        Column("causes", "text", "The rules that changed it."),
        c.RULES,
        *_WHEN,
    ),
    lambda query: _selected(query, by_item=True),
    key=names("run, item, repeat, condition, metric, rules, position"),
    layout=replace(
        _LAYOUT,
        columns=names(
            "position, author, reason, rules_before, rules_after, run, subject, item, repeat, "
            "condition, metric, before, after, status, causes"
        ),
        optional=["position", "author", "reason", "condition", "status"],
        derived={"status": partial(_change, "status")},
        notes=lambda _: (),
    ),
)

RESTATEMENTS = Table(
    "restatements",
    "One row per restatement, run and metric.",
    (
        *c.OF_METRIC,
        *_both("rules", "text", "The rule set"),
        *_both("", "number", "The score, which a pairwise run lacks"),
        Column("changed", "integer", "Measurements whose status or score changed."),
        Column("causes", "text", "The rules that changed them, each with how many."),
        Column("planned", "integer", "Episodes in the plan."),
        *_both("n", "integer", "Measured items"),
        *_both("rank", "integer", "The place among the battery's restated runs, highest first"),
        *_both("bands", "text", "The provisional bands"),
        c.DATE,
        c.RULES,
        *_WHEN,
        *_both("worst", "number", "The score with every gap at the bottom of the range"),
        *_both("best", "number", "The score with every gap at the top of the range"),
    ),
    lambda query: _selected(query, by_item=False),
    key=["run", "metric", "rules", "position"],
    layout=_LAYOUT,
    by={"item": RESTATEMENTS_BY_ITEM},
)
