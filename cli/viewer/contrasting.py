"""Two things side by side: two runs, or one run under other rules or at an earlier time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest

from evalledger.cli.layout import Layout, bounds_of
from evalledger.cli.viewer.evidence import Links
from evalledger.cli.viewer.grids import grid, table_grid
from evalledger.cli.viewer.source import KeptReading
from evalledger.cli.viewer.visits import PAGE, SELECTION, Page, Visit
from evalledger.ledger.errors import BadInput
from evalledger.projections.history import Run, is_relative
from evalledger.projections.reading import Measured
from evalledger.projections.restating import Restated, alike
from evalledger.projections.tables.columns import Row, placed
from evalledger.projections.tables.comparison import COMPARE, Comparison, Options
from evalledger.projections.tables.scores import score_row

RUNS_PER_PAGE = 20
# The ledger as it stands, and as the URL's rules and time describe it.
_SIDES = ("now", "here")
_OF_EACH_SIDE = ("rules", "score", "worst", "best", "n", "relaxed", "low_coverage")
_UNSCOPED = {"rules": None, "as_of": None}


def _side_notes(row: Row) -> Iterator[str]:
    for side in _SIDES:
        if relaxed := row[f"relaxed_{side}"]:
            yield f"{row[f'rules_{side}']} relaxes the defaults: {relaxed}"
        if row.get(f"low_coverage_{side}"):
            yield f"low coverage {side}: too much of the plan is in no figure"


_ITEMS = Layout(["item", "domain", "score_a", "score_b", "delta"], optional=["domain"])
_BOUNDS = bounds_of("score_now") | bounds_of("score_here")
_FIGURES = Layout(
    [
        *("run", "subject", "metric", "rules_now", "rules_here"),
        *(f"{name}_{side}" for side in _SIDES for name in ("score", "worst", "best")),
        *("n_now", "n_here", "changed", "note"),
    ],
    shared=["metric", "rules_now", "rules_here"],
    optional=["note", *_BOUNDS],
    derived=_BOUNDS,
    notes=_side_notes,
    keys=["subject", "run", "metric"],
)
_CHANGED = Layout(
    [
        *("item", "repeat", "condition", "domain", "status_now", "score_now"),
        *("status_here", "score_here", "causes", "reason_here"),
    ],
    optional=["condition", "domain", "causes", "reason_here"],
    notes=_side_notes,
)


def compare(visit: Visit) -> Page:
    visit.accept("a", "b", "battery", "metric", "domain", "from", "columns")
    query, start = visit.query, visit.number("from")
    if not {"a", "b"} <= query.keys():
        return Page("compare", "Compare two runs", {"summary": None} | _choices(visit, {}))
    reading = visit.read(replace(visit.selection, runs=[query["a"], query["b"]]))
    pair = reading.scope, query["a"], query["b"], query.get("battery")
    summary = visit.memo.get(("compare", pair), lambda: list(COMPARE.rows(reading)))
    metrics = [row["metric"] for row in summary]
    if (metric := query.get("metric", metrics[0])) not in metrics:
        raise BadInput(f"These runs have no metric {metric!r}. They have {', '.join(metrics)}.")
    items = visit.memo.get(("paired", pair, metric), lambda: _items(reading, metric))
    items = [row for row in items if query.get("domain", row["domain"]) == row["domain"]]

    # A lone run goes by its id, and several by the name that was given for them.
    sides = {s: query[s] if " " in (ids := summary[0][f"run_{s}"]) else ids for s in "ab"}

    def link(row: Row) -> Links:
        where = visit.only(["battery"]) | {"item": row["item"], "metric": metric}
        return {f"score_{s}": visit.table("measurements", run=sides[s], **where) for s in sides}

    shown = table_grid(visit, "compare", summary)
    # The page gives each verdict's reason above the table.
    reasons = tuple(row["why"] for row in summary)
    shown = replace(shown, notes=[note for note in shown.notes if not note.startswith(reasons)])
    for line in shown.lines:
        line.links["delta"] = visit.here({"metric": line.row["metric"], "from": None}) + "#items"
    rows = items[start : start + PAGE + 1]
    context = {"summary": shown, "metric": metric, "grid": grid("items", rows[:PAGE], _ITEMS, link)}
    context |= _choices(visit, sides) | visit.paged(rows, start)
    return Page("compare", "Compare two runs", context)


def _choices(visit: Visit, sides: dict[str, str]) -> Row:
    """The form's chosen sides, and the names that it offers for several runs at once."""
    counts = Counter((run.subject.name, run.plan.battery) for run in visit.runs)
    repeated = {f"{subject}@all" for (subject, _), count in counts.items() if count > 1}
    given = {name for name in sides.values() if is_relative(name)}
    return {"sides": sides, "several": sorted(repeated | given)}


def _items(reading: KeptReading, metric: str) -> list[Row]:
    comparison = Comparison(reading, Options([metric]))
    rows = comparison.by_item() if comparison.paired else ()
    return sorted(rows, key=lambda row: -abs(row["delta"]))


def changes(visit: Visit) -> Page:
    visit.accept(*SELECTION, "from")
    now, here = KeptReading(visit.memo, visit.present, visit.selection), visit.reading
    start = visit.number("from")
    runs = [run for run in now.runs if run.counts and visit.scope]
    runs = runs[start : start + RUNS_PER_PAGE + 1]
    rows = [row for run in runs[:RUNS_PER_PAGE] for row in _figures(now, here, run)]

    def link(row: Row) -> Links:
        where = {"run": row["run"], "metric": row["metric"]}
        found = {
            "run": visit.url("runs", row["run"], **_UNSCOPED),
            "score_now": visit.table("measurements", **where, **_UNSCOPED),
            "score_here": visit.table("measurements", **where),
        }
        listed = visit.url("changes", row["run"], metric=row["metric"])
        return found | ({"changed": listed} if row["changed"] else {})

    context = {"grid": grid("changes", rows, _FIGURES, link), "run": None}
    return Page("changes", "What changes", context | visit.paged(runs, start, RUNS_PER_PAGE))


def _then(here: KeptReading, id: str) -> Measured:
    for run in here.runs:
        if run.id == id and run.counts:
            return here.measured(run)
    raise BadInput("It was not on record yet.")


def _figures(now: KeptReading, here: KeptReading, run: Run) -> list[Row]:
    first = now.measured(run)
    try:
        return _side_by_side(first, _then(here, run.id))
    except BadInput as error:
        # Rules that were made for one battery need not fit another, and the rest still show.
        return [row | {"note": str(error)} for row in _side_by_side(first, None)]


def _side_by_side(now: Measured, here: Measured | None) -> list[Row]:
    rows = []
    for metric in dict.fromkeys([*now.footing.metrics, *(here.footing.metrics if here else ())]):
        row: Row = {"run": now.run.id, "subject": now.run.subject.name, "metric": metric}
        for side, measured in zip(_SIDES, (now, here), strict=True):
            has = measured and metric in measured.footing.metrics
            found = score_row(measured, metric) if measured and has else {}
            row |= {f"{name}_{side}": found.get(name) for name in _OF_EACH_SIDE}
        both = here and all(metric in side.footing.metrics for side in (now, here))
        changed = sum(1 for _ in _differing(now, here, metric)) if here and both else None
        rows.append(row | {"changed": changed, "note": None, "scripted": now.run.scripted})
    return rows


def _differing(now: Measured, here: Measured, metric: str) -> Iterator[Row]:
    # A run that is recorded while it happens had a shorter plan then.
    for (episode, first), (_, second) in zip_longest(
        now.of(metric), here.of(metric), fillvalue=(None, None)
    ):
        if episode and first and not (second and alike(first, second)):
            yield placed(episode.plan) | {
                "episode": episode.number,
                "status_now": first.status,
                "score_now": first.score,
                "status_here": second and second.status,
                "score_here": second and second.score,
                "reason_here": second.reason if second else "not planned yet",
            }


def changed(visit: Visit, id: str) -> Page:
    visit.accept("metric", "from")
    reading, run = visit.one_run(id)
    standing = KeptReading(visit.memo, visit.present, reading.selection)
    now, here, start = _then(standing, id), _then(reading, id), visit.number("from")
    metric = visit.query.get("metric", now.footing.metrics[0])
    if any(metric not in side.footing.metrics for side in (now, here)):
        raise BadInput(f"Run {id} does not have the metric {metric!r} on both sides.")
    rows = list(_differing(now, here, metric))[start : start + PAGE + 1]
    causes = {}
    if reading.snapshot.size == visit.present.size:
        restated = Restated([here.episodes[r["episode"]] for r in rows], now.footing, here.footing)
        causes = {each.episode.number: ", ".join(each.causes) for each in restated.changes(metric)}

    def link(row: Row) -> Links:
        there = visit.url("runs", id, row["episode"], metric=metric)
        standing = visit.url("runs", id, row["episode"], metric=metric, **_UNSCOPED)
        return {"item": there, "score_here": there, "score_now": standing}

    labels: Row = {"scripted": run.scripted}
    for side, measured in zip(_SIDES, (now, here), strict=True):
        labels[f"rules_{side}"] = measured.rules.label
        labels[f"relaxed_{side}"] = measured.footing.relaxed
    shown = [row | labels | {"causes": causes.get(row["episode"])} for row in rows[:PAGE]]
    context = {"grid": grid("changed", shown, _CHANGED, link), "run": run, "metric": metric}
    return Page("changes", "What changes", context | visit.paged(rows, start))
