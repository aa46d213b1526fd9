"""Where each cell of a table leads: one step nearer to the record."""

from evalledger.cli.viewer.visits import Visit
from evalledger.ledger.events import FiguresPublished
from evalledger.ledger.streams import locate
from evalledger.projections.experiments import BEHAVIOURS, REPORT
from evalledger.projections.measuring import STATUSES
from evalledger.projections.tables.columns import Row

Links = dict[str, str]

# The columns that hold a row's own figure.
_FIGURES = (
    *("score", "value", "rate", "delta", "pass_at_k", "pass_hat_k", "episodes", "blocks"),
    *("before", "after", "changed", "finding"),
)
_GAP_CELLS = {
    "false_claims": "false_claim",
    "true_claims": "true_claim",
    **{cell: cell for cell in ("admitted", "disowned", "no_claim", "no_artifact")},
}


def links(visit: Visit, table: str, row: Row) -> Links:
    found = {n: visit.url("runs", row[n]) for n in ("run", "run_a", "run_b") if row.get(n)}
    if row.get("position"):
        found["position"] = visit.url("events", row["position"])
    if row.get("item"):
        return found | dict.fromkeys(("item", "score"), episode_url(visit, row))
    if behind := _behind(visit, table, row):
        found |= {name: behind for name in _FIGURES if name == "score" or row.get(name) is not None}
    if table.startswith("scores"):
        where = _same(row, "run", "metric", "domain")
        found |= {s: visit.table("measurements", **where, status=s) for s in STATUSES if row[s]}
        grades = visit.table("grades", **where | _graded(visit, row), counted="true")
        found |= {name: grades for name in ("icc_2_k", "icc_2_1") if row[name] is not None}
    elif table.startswith("gap"):
        where = _same(row, "run", "domain", "strength")
        for name, cell in _GAP_CELLS.items():
            if row[name]:
                found[name] = visit.table("gap_by_item", **where, cell=cell)
    elif table == "runs":
        found["finished"] = visit.table("measurements", run=row["run"])
    elif table == "rules":
        found["rules"] = visit.url("changes", rules=row["rules"])
    return found


def episode_url(visit: Visit, row: Row) -> str:
    if "episode" in row:
        return visit.url("runs", row["run"], row["episode"], metric=row.get("metric"))
    if "stream" in row:
        return visit.url("runs", *locate(row["stream"]))
    where = {name: row.get(name) for name in ("item", "repeat", "condition", "metric")}
    return visit.url("runs", row["run"], "episode", **where)


def _behind(visit: Visit, table: str, row: Row) -> str | None:
    if table.startswith("gap"):
        return visit.table("gap_by_item", **_same(row, "run", "domain", "strength"))
    if table == "restatements":
        where = _same(row, "run", "metric")
        return visit.table("restatements_by_item", **where, position=row["position"])
    if table == "publications":
        published = visit.present.entry(row["position"]).event
        size = published.size if isinstance(published, FiguresPublished) else None
        where = _same(row, "run", "metric", "rules")
        return visit.table("measurements", **where, as_of=size)
    if table == "blocks" and row["role"] == "judge":
        return visit.table("grades", **visit.only(["run"]), judge=row["name"], reason="blocked")
    if table == "blocks":
        return visit.table("measurements", subject=row["name"], cause="blocked")
    if "measure" in row:
        return _observations(visit, row)
    if row.get("run"):
        where = _same(row, "run", "metric", "domain", "status", "cause")
        return visit.table("measurements", **where)
    if "instrument" in row:
        where = visit.only(["run", "subject"]) | _same(row, "battery", "domain", "instrument")
        # A diagnostic may span metrics, and reads recused judges' grades as well.
        counted = None if table == "diagnostics" else "true"
        return visit.table(
            "grades", **where | _graded(visit, row), under=row["rules"], counted=counted
        )
    return None


def _graded(visit: Visit, row: Row) -> Row:
    """A total has no grades of its own: it rests on those of every metric."""
    recorded = (run.plan.metrics for run in visit.runs if run.plan.battery == row["battery"])
    return {"metric": row["metric"] if any(row["metric"] in each for each in recorded) else None}


def _observations(visit: Visit, row: Row) -> str:
    where, measure = _same(row, "run", "condition"), row["measure"]
    if measure in BEHAVIOURS:
        return visit.table("behaviour", **where)
    if measure.startswith(REPORT):
        return visit.table("self_reports", **where, field=measure.removeprefix(REPORT))
    return visit.table("measurements", **where, metric=measure)


def _same(row: Row, *names: str) -> Row:
    """Filters for rows that agree with this one. A null is a value too: items without a domain."""
    found = {name: row[name] for name in names if row.get(name) is not None}
    return found | {"blank": next((n for n in names if n in row and row[n] is None), None)}
