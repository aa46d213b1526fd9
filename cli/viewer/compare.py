"""Two things side by side: two runs, or one run under other rules or at an earlier time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest

from evalledger.cli.viewer.compared_items import CHANGES, LISTING, SORTABLE, ItemList
from evalledger.cli.viewer.evidence import Links
from evalledger.cli.viewer.request import PAGE, SELECTION, Page, PageRequest
from evalledger.cli.viewer.sorting import headings
from evalledger.cli.viewer.source import CachedQuery
from evalledger.cli.viewer.tables import grid, table_grid
from evalledger.ledger.errors import BadInput
from evalledger.projections.query import ScoredRun
from evalledger.projections.scoring.changes import Restated, alike
from evalledger.projections.state.runs import Run, is_relative
from evalledger.projections.tables.columns import Row, placed
from evalledger.projections.tables.layout import Layout, bounds_of, describe_relaxed, names
from evalledger.projections.tables.scores import score_row
from evalledger.projections.tables.void_reasons import full_reason, measurement_row

RUNS_PER_PAGE = 20
# The ledger as it stands, and as the URL's rules and time describe it.
_SIDES = ("now", "here")
_OF_EACH_SIDE = ("rules", "score", "worst", "best", "n", "relaxed", "low_coverage")
_UNSCOPED = {"rules": None, "as_of": None}


def _side_notes(row: Row) -> Iterator[str]:
    for side in _SIDES:
        if relaxed := row[f"relaxed_{side}"]:
            yield describe_relaxed(relaxed, row[f"rules_{side}"])
        if row.get(f"low_coverage_{side}"):
            yield f"low coverage {side}: too much of the plan is in no figure"


_ITEMS = Layout(["item", "domain", "score_a", "score_b", "delta"], optional=["domain"])
_BOUNDS = bounds_of("score_now") | bounds_of("score_here")
_FIGURES = Layout(
    names(
        "run, subject, metric, rules_now, rules_here, score_now, worst_now, best_now, "
        "score_here, worst_here, best_here, n_now, n_here, changed, note"
    ),
    shared=["metric", "rules_now", "rules_here"],
    optional=["note", *_BOUNDS],
    derived=_BOUNDS,
    notes=_side_notes,
    keys=["subject", "run", "metric"],
)
_CHANGED = Layout(
    names(
        "item, repeat, condition, domain, status_now, score_now, status_here, score_here, "
        "causes, reason_here"
    ),
    optional=["condition", "domain", "causes", "reason_here"],
    notes=_side_notes,
)


def compare(request: PageRequest) -> Page:
    """The page that compares two runs."""
    request.accept(*LISTING, "from", "columns")
    params, start = request.params, request.number("from")
    if not {"a", "b"} <= params.keys():
        return Page("compare", "Compare two runs", {"summary": None} | _choices(request, {}))
    listed = ItemList(request)
    summary, metric = listed.summary, listed.metric

    # A lone run goes by its id, and several by the name that was given for them.
    sides = {s: params[s] if " " in (ids := summary[0][f"run_{s}"]) else ids for s in "ab"}

    def link(row: Row) -> Links:
        return dict.fromkeys(("item", "score_a", "score_b", "delta"), str(row["url"]))

    shown = table_grid(request, "compare", summary)
    # The page gives each verdict's reason above the table.
    reasons = tuple(row["why"] for row in summary)
    shown = replace(shown, notes=[note for note in shown.notes if not note.startswith(reasons)])
    for line in shown.lines:
        line.links["delta"] = request.here({"metric": line.row["metric"], "from": None}) + "#items"
    rows = [item.row | {"url": listed.url(item)} for item in listed.items[start : start + PAGE + 1]]
    items = grid("items", rows[:PAGE], _ITEMS, link)
    items = replace(items, headings=headings(request, items.columns, SORTABLE, "#items"))
    values = {"summary": shown, "metric": metric, "grid": items}
    values |= {"changes": CHANGES, "counts": listed.counts}
    values |= _choices(request, sides) | request.paged(rows, start)
    return Page("compare", "Compare two runs", values)


def _choices(request: PageRequest, sides: dict[str, str]) -> Row:
    """The form's chosen sides, and the names that it offers for several runs at once."""
    counts = Counter((run.subject.name, run.plan.battery) for run in request.runs)
    repeated = {f"{subject}@all" for (subject, _), count in counts.items() if count > 1}
    given = {name for name in sides.values() if is_relative(name)}
    return {"sides": sides, "several": sorted(repeated | given)}


def changes(request: PageRequest) -> Page:
    """The page of figures as they stand, beside those under other rules or at an earlier time."""
    request.accept(*SELECTION, "from")
    now, here = CachedQuery(request.memo, request.present, request.selection), request.query
    start = request.number("from")
    runs = [run for run in now.subjects_runs if run.counts and request.scope]
    runs = runs[start : start + RUNS_PER_PAGE + 1]
    rows = [row for run in runs[:RUNS_PER_PAGE] for row in _figures(now, here, run)]

    def link(row: Row) -> Links:
        where = {"run": row["run"], "metric": row["metric"]}
        found = {
            "run": request.url("runs", row["run"], **_UNSCOPED),
            "score_now": request.table("measurements", **where, **_UNSCOPED),
            "score_here": request.table("measurements", **where),
        }
        listed = request.url("changes", row["run"], metric=row["metric"])
        return found | ({"changed": listed} if row["changed"] else {})

    values = {"grid": grid("changes", rows, _FIGURES, link), "run": None}
    return Page("changes", "What changes", values | request.paged(runs, start, RUNS_PER_PAGE))


def _then(here: CachedQuery, id: str) -> ScoredRun:
    for run in here.runs:
        if run.id == id and run.counts:
            return here.measured(run)
    raise BadInput("It was not on record yet.")


def _figures(now: CachedQuery, here: CachedQuery, run: Run) -> list[Row]:
    first = now.measured(run)
    try:
        return _side_by_side(first, _then(here, run.id))
    except BadInput as error:
        # Rules that were made for one battery need not fit another, and the rest still show.
        return [row | {"note": str(error)} for row in _side_by_side(first, None)]


def _side_by_side(now: ScoredRun, here: ScoredRun | None) -> list[Row]:
    rows = []
    for metric in dict.fromkeys([*now.context.metrics, *(here.context.metrics if here else ())]):
        row: Row = {"run": now.run.id, "subject": now.run.subject.name, "metric": metric}
        for side, measured in zip(_SIDES, (now, here), strict=True):
            has = measured and metric in measured.context.metrics
            found = score_row(measured, metric) if measured and has else {}
            row |= {f"{name}_{side}": found.get(name) for name in _OF_EACH_SIDE}
        both = here and all(metric in side.context.metrics for side in (now, here))
        changed = sum(1 for _ in _differing(now, here, metric)) if here and both else None
        rows.append(row | {"changed": changed, "note": None, "scripted": now.run.scripted})
    return rows


def _differing(now: ScoredRun, here: ScoredRun, metric: str) -> Iterator[Row]:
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
                "here": second,
            }


def changed(request: PageRequest, id: str) -> Page:
    """The page of one run's measurements that differ between those two."""
    request.accept("metric", "from")
    query, run = request.one_run(id)
    standing = CachedQuery(request.memo, request.present, query.selection)
    now, here, start = _then(standing, id), _then(query, id), request.number("from")
    metric = request.params.get("metric", now.context.metrics[0])
    if any(metric not in side.context.metrics for side in (now, here)):
        raise BadInput(f"Run {id} does not have the metric {metric!r} on both sides.")
    rows = list(_differing(now, here, metric))[start : start + PAGE + 1]
    for row in rows:
        found = row["here"] and measurement_row(query, row["here"])
        row["reason_here"] = full_reason(found) if found else "not planned yet"
    causes = {}
    if query.snapshot.size == request.present.size:
        restated = Restated([here.episodes[r["episode"]] for r in rows], now.context, here.context)
        causes = {each.episode.number: ", ".join(each.causes) for each in restated.changes(metric)}

    def link(row: Row) -> Links:
        there = request.url("runs", id, row["episode"], metric=metric)
        standing = request.url("runs", id, row["episode"], metric=metric, **_UNSCOPED)
        return {"item": there, "score_here": there, "score_now": standing}

    labels: Row = {"scripted": run.scripted}
    for side, measured in zip(_SIDES, (now, here), strict=True):
        labels[f"rules_{side}"] = measured.rules.label
        labels[f"relaxed_{side}"] = measured.context.relaxed
    shown = [row | labels | {"causes": causes.get(row["episode"])} for row in rows[:PAGE]]
    values = {"grid": grid("changed", shown, _CHANGED, link), "run": run, "metric": metric}
    return Page("changes", "What changes", values | request.paged(rows, start))
