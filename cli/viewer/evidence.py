"""Where each cell of a table leads: one step nearer to the record."""

from evalledger.cli.viewer.request import SELECTION, PageRequest
from evalledger.ledger.format.streams import locate
from evalledger.projections.analyses.experiments import BEHAVIOURS, METRIC, REPORT
from evalledger.projections.scoring.combine import STATUSES
from evalledger.projections.state.publications import SCORES_TABLE
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.layout import names

Links = dict[str, str]

# The columns that hold a row's own figure.
_FIGURES = names(
    "score, value, rate, delta, pass_at_k, pass_hat_k, episodes, blocks, changed, finding"
)
# The diagnostics that rest on their target's grades alone, and the column that holds the target.
_OWN_GRADES = {"failure_rate": "judge", "disagreement": "item"}
_GAP_CELLS = {
    "false_claims": "false_claim",
    "true_claims": "true_claim",
    **{cell: cell for cell in ("admitted", "disowned", "no_claim", "no_artifact")},
}


def links(request: PageRequest, table: str, row: Row) -> Links:
    """Gives the address that each cell of a row links to."""
    # A side of a comparison may list several runs, and no one page is theirs.
    alone = (n for n in ("run", "run_a", "run_b") if row.get(n) and " " not in row[n])
    found = {n: request.url("runs", row[n]) for n in alone}
    if row.get("position"):
        found["position"] = request.url("events", row["position"])
    if row.get("item"):
        return found | dict.fromkeys(("item", "score"), episode_url(request, row))
    if behind := _behind(request, table, row):
        found |= {name: behind for name in _FIGURES if name == "score" or row.get(name) is not None}
    if table.startswith("scores"):
        where = _same(row, "run", "metric", "domain")
        found |= {s: request.table("measurements", **where, status=s) for s in STATUSES if row[s]}
        grades = request.table("grades", **where | _graded(request, row), counted="true")
        found |= {name: grades for name in ("icc_2_k", "icc_2_1") if row[name] is not None}
    elif table.startswith("gap"):
        where = _same(row, "run", "domain", "strength")
        for name, cell in _GAP_CELLS.items():
            if row[name]:
                found[name] = request.table("gap_by_item", **where, cell=cell)
    elif table == "runs":
        found["finished"] = request.table("measurements", run=row["run"])
    elif table == "rules":
        found["rules"] = request.url("changes", rules=row["rules"])
    elif table == "restatements":
        found |= _either_side(request, row)
    elif table == "publications":
        # This position is the ledger's size before the publication, and not an event of its own.
        found["position"] = request.url(rules=None, as_of=row["position"])
        if now := _published(request, row):
            found |= dict.fromkeys(("value_now", "value now"), now)
    return found


def _published(request: PageRequest, row: Row, **scope: object) -> str | None:
    """The measurements behind a published score, or the table that any other figure is from."""
    table, runs = row["table"], row["rests_on"].split()
    if table == SCORES_TABLE:
        return request.table("measurements", **_same(row, "run", "metric"), **scope)
    if table == "compare":
        # The page takes a name for each side, and no name stands for several runs for good.
        sides = {"a": runs[0], "b": runs[-1], "metric": row["metric"]}
        return request.url(table, **sides, **scope) if len(runs) == 2 else None
    if row["run"]:
        return request.table(table, run=row["run"], **scope)
    # A pool's page has every run of its battery, so it gives the figure only if none is left out.
    return None if row["left_out"] else request.table(table, **scope)


def _either_side(request: PageRequest, row: Row) -> Links:
    where, at = _same(row, "run", "metric"), row["position"]
    before, after = ({"rules": None}, {}) if at is None else ({"as_of": at - 1}, {"as_of": at})
    replaced = {"run": row["replaces"]} if row["replaces"] else {}
    return {
        "before": request.table("measurements", **where | replaced, **before),
        "after": request.table("measurements", **where, **after),
    }


def episode_url(request: PageRequest, row: Row) -> str:
    """Gives the address of the episode that a row is about."""
    if "episode" in row:
        return request.url("runs", row["run"], row["episode"], metric=row.get("metric"))
    if "stream" in row:
        return request.url("runs", *locate(row["stream"]))
    where = {name: row.get(name) for name in ("item", "repeat", "condition", "metric")}
    return request.url("runs", row["run"], "episode", **where)


def _behind(request: PageRequest, table: str, row: Row) -> str | None:
    if table.startswith("gap"):
        return request.table("gap_by_item", **_same(row, "run", "domain", "strength"))
    where = _same(row, "run", "metric")
    if table == "restatements":
        return request.table("restatements_by_item", **where, position=row["position"])
    if table == "publications":
        return _published(request, row, rules=None, as_of=row["position"])
    if table == "exclusions":
        return request.table("measurements", **_same(row, "run", "metric", "status", "reason"))
    if table == "blocks" and row["role"] == "judge":
        return request.table(
            "grades", **request.only(SELECTION), judge=row["name"], reason="blocked"
        )
    if table == "blocks":
        where = request.only(SELECTION) | {"subject": row["name"]}
        return request.table("measurements", **where, cause="blocked")
    if "measure" in row:
        return _observations(request, row)
    if row.get("run"):
        return request.table("measurements", **_same(row, "run", "metric", "domain"))
    return _pooled(request, row) if "instrument" in row else None


def _pooled(request: PageRequest, row: Row) -> str:
    """The grades behind a row of `reliability`, or of `diagnostics`, which reads uncounted ones."""
    where = request.only(["run", "subject"]) | _same(row, "battery", "domain", "instrument")
    if "check" not in row:
        where["counted"] = "true"
    elif row["check"] in _OWN_GRADES:
        where[_OWN_GRADES[row["check"]]] = row["target"]
    return request.table("grades", **where | _graded(request, row), under=row["rules"])


def _graded(request: PageRequest, row: Row) -> Row:
    """A total has no grades of its own: it rests on those of every metric."""
    recorded = (run.plan.metrics for run in request.runs if run.plan.battery == row["battery"])
    return {"metric": row["metric"] if any(row["metric"] in each for each in recorded) else None}


def _observations(request: PageRequest, row: Row) -> str:
    where, measure = _same(row, "run", "condition"), row["measure"]
    if measure in BEHAVIOURS:
        return request.table("behaviour", **where)
    if measure.startswith(REPORT):
        return request.table("self_reports", **where, field=measure.removeprefix(REPORT))
    return request.table("measurements", **where, metric=measure.removeprefix(METRIC))


def _same(row: Row, *names: str) -> Row:
    """Filters for rows that agree with this one. A null is a value too: items without a domain."""
    found = {name: row[name] for name in names if row.get(name) is not None}
    return found | {"blank": next((n for n in names if n in row and row[n] is None), None)}
