"""Where each cell of a table leads: one step nearer to the record."""

from collections.abc import Sequence

from evalledger.cli.viewer.request import SCOPE, SELECTION, PageRequest
from evalledger.ledger.format.streams import locate
from evalledger.projections.analyses.experiments import BEHAVIOURS, METRIC, REPORT
from evalledger.projections.scoring.combine import STATUSES
from evalledger.projections.state.publications import SCORES_TABLE
from evalledger.projections.state.runs import Run
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.layout import names

Links = dict[str, str]
# Beside its columns, a row may hold the ids of the runs that it pools.
POOLS = "pools"

# The columns that hold a row's own figure.
_FIGURES = names("score, value, rate, delta, pass_at_k, pass_hat_k, episodes, blocks, changed")
# The diagnostics that rest on their target's grades alone, and the column that holds the target.
_OWN_GRADES = {"failure_rate": "judge", "disagreement": "item"}
_GAP_CELLS = {
    "false_claims": "false_claim",
    "true_claims": "true_claim",
    **{cell: cell for cell in ("admitted", "disowned", "no_claim", "no_artifact")},
}
_GATE_COUNTS = {"hits": "hit", "clear": "clear", "split": "split", "unevaluated": "unevaluated"}
_STOP_COUNTS: dict[str, Row] = {
    "stopped": {"min_stopped_at": 1},
    "lasted": {"stopped_at": 0},
    "unknown": {"blank": "stopped_at"},
}


def links(request: PageRequest, table: str, row: Row, /, **carried: object) -> Links:
    """Gives the address that each cell of a row links to. An episode's has `carried` too."""
    # A side of a comparison may list several runs, and no one page is theirs.
    alone = (n for n in ("run", "run_a", "run_b") if row.get(n) and " " not in row[n])
    found = {n: request.url("runs", row[n]) for n in alone}
    if row.get("position"):
        found["position"] = request.url("events", row["position"])
    if row.get("item"):
        return found | dict.fromkeys(("item", "score"), episode_url(request, row, **carried))
    if table in _OWN_LINKS:
        return found | _OWN_LINKS[table](request, row)
    if behind := _behind(request, table, row):
        found |= {name: behind for name in _FIGURES if row.get(name) is not None}
    if table.startswith("scores"):
        where = _same(row, "run", "metric", "domain", "slice") | {"by": row.get("field")}
        found |= {"score": _worst_first(request, where)} if row["planned"] else {}
        found |= {s: request.table("measurements", **where, status=s) for s in STATUSES if row[s]}
        grades = request.table("grades", **where | _graded(request, row), counted="true")
        found |= {name: grades for name in ("icc_2_k", "icc_2_1") if row[name] is not None}
    elif table.startswith("gap"):
        where = _same(row, "run", "domain", "strength")
        for name, cell in _GAP_CELLS.items():
            if row[name]:
                found[name] = request.table("gap_by_item", **where, cell=cell)
    elif table == "runs" and row["finished"]:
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


def worst_answers(request: PageRequest, run: Run) -> str | None:
    """Gives the address of a run's worst answers on its first metric, if it has any scores."""
    if not run.counts or run.pairwise or not run.plan.metrics:
        return None
    return _worst_first(request, {"run": run.id, "metric": run.plan.metrics[0]})


def _worst_first(request: PageRequest, where: Row) -> str:
    """Gives the address of the measurements of a run and metric, from the worst to the best."""
    run = _run(request, where.get("run") or where["among"].split()[0])
    lower = run.lower_is_better(where["metric"])
    return request.table("measurements", **where, sort="-score" if lower else "score")


def list_address(request: PageRequest) -> str:
    """Gives the address of a page's whole list. Rules and time go along with every link anyway."""
    return request.here(dict.fromkeys(("from", *SCOPE)))


def _run(request: PageRequest, id: str) -> Run:
    return next(run for run in request.runs if run.id == id)


def _finding(request: PageRequest, row: Row) -> Links:
    kind, where = row["finding"], {"run": row["run"], "metric": row["metric"]}
    if kind == "served_model":
        other = row["target"] if row["flagged"] else None
        link = request.table("measurements", run=row["run"], served_otherwise=other)
    elif kind == "related_domains":
        link = request.table("scores_by_domain", **where)
    elif kind == "paraphrases":
        link = request.table(
            "measurements", **_same(row, "subject", "battery", "metric"), sort="item"
        )
    else:
        link = request.table("measurements", **where, probe="yes")
    return dict.fromkeys(("finding", "value"), link)


def _gate(request: PageRequest, row: Row) -> Links:
    def listed(outcome: str) -> str:
        return request.table("measurements", run=row["run"], gate=outcome, code=row["code"])

    found = {name: listed(outcome) for name, outcome in _GATE_COUNTS.items() if row[name]}
    return found | ({"rate": found["hits"]} if row["hits"] else {})


def _stop(request: PageRequest, row: Row) -> Links:
    where = _same(row, "run", "behaviour")
    if "turn" in row:
        return {"stopped": request.table("stops_by_episode", **where, stopped_at=row["turn"])}
    whole = request.table("stops_by_episode", **where)
    return ({"rate": whole} if row["n"] else {}) | {
        name: request.table("stops_by_episode", **where | narrowed)
        for name, narrowed in _STOP_COUNTS.items()
        if row[name]
    }


def _usage(request: PageRequest, row: Row) -> Links:
    run = _run(request, row["run"])
    if row["role"] == "judge":
        return {"calls": request.table("messages", run=run.id, role="judge", judge=row["model"])}
    # The calls of a log that is tied to a recording are those of the recording.
    if run.recording:
        return {"calls": request.url("runs", run.recording)}
    role = "assistant" if row["role"] == "subject" else row["role"]
    return {"calls": request.table("messages", run=run.id, role=role)}


def _calibration(request: PageRequest, row: Row) -> Links:
    where = _same(row, "run", "metric")
    labelled = request.table("measurements", **where, labelled="yes")
    columns = ("labels", "human", "corrected", "kappa", "bias") if row["labels"] else ()
    found = {name: labelled for name in columns if row[name] is not None}
    return found | {"judged": _worst_first(request, where)}


def _rank(request: PageRequest, row: Row) -> Links:
    runs = [_run(request, id) for id in row["run_ids"].split()]
    if runs[0].pairwise:
        votes = request.table("measurements", run=runs[0].id, voted_on=row["subject"])
        return {name: votes for name in ("strength", "value", "win_share") if row[name] is not None}
    if row["score"] is None:
        return {}
    where = _among(row["run_ids"].split()) | {"metric": row["metric"]}
    link = _worst_first(request, where)
    return dict.fromkeys(("score", "value"), _by_shared_judges(request, row, runs, where) or link)


def _by_shared_judges(request: PageRequest, row: Row, runs: list[Run], where: Row) -> str | None:
    """A figure that leaves out some of a run's judges is not the mean of its measurements."""
    contexts = (request.query.context(run).for_metric(where["metric"]) for run in runs)
    shared = {*(row["judges"] or "").split(", ")}
    if not row["judges"] or all({*each.seating.counted} == shared for each in contexts):
        return None
    return request.table("grades", **where, judges=row["judges"])


def _subject_effect(request: PageRequest, row: Row) -> Links:
    ids = row.get(POOLS) or (row["run_a"], row["run_b"])
    where = _among(ids) | {"metric": row["measure"].removeprefix(METRIC)}
    grades = _by_shared_judges(request, row, [_run(request, id) for id in ids], where)
    return {"value": grades or _observations(request, _among(ids), row["measure"])}


def _among(ids: Sequence[str]) -> Row:
    return {"run": ids[0]} if len(ids) == 1 else {"among": " ".join(ids)}


_OWN_LINKS = {
    "findings": _finding,
    "gates": _gate,
    "stops": _stop,
    "stops_by_turn": _stop,
    "usage": _usage,
    "calibration": _calibration,
    "ranks": _rank,
    "effects_by_subject": _subject_effect,
}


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


def episode_url(request: PageRequest, row: Row, /, **carried: object) -> str:
    """Gives the address of the episode that a row is about."""
    if "episode" in row:
        return request.url("runs", row["run"], row["episode"], metric=row.get("metric"), **carried)
    if "stream" in row:
        return request.url("runs", *locate(row["stream"]), **carried)
    where = {name: row.get(name) for name in ("item", "repeat", "condition", "metric")}
    return request.url("runs", row["run"], "episode", **where, **carried)


def _behind(request: PageRequest, table: str, row: Row) -> str | None:
    if table.startswith("gap"):
        return request.table("gap_by_item", **_same(row, "run", "domain", "strength"))
    where = _same(row, "run", "metric")
    if table == "restatements":
        changes = request.table("restatements_by_item", **where, position=row["position"])
        return changes if row["changed"] else None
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
        return _observations(request, _same(row, "run", "condition"), row["measure"])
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
    runs = (run for run in request.runs if run.plan.battery == row["battery"])
    recorded = ((*run.plan.metrics, *run.graders) for run in runs)
    return {"metric": row["metric"] if any(row["metric"] in each for each in recorded) else None}


def _observations(request: PageRequest, where: Row, measure: str) -> str:
    if measure in BEHAVIOURS:
        return request.table("behaviour", **where)
    if measure.startswith(REPORT):
        return request.table("self_reports", **where, field=measure.removeprefix(REPORT))
    return request.table("measurements", **where, metric=measure.removeprefix(METRIC))


def _same(row: Row, *names: str) -> Row:
    """Filters for rows that agree with this one. A null is a value too: items without a domain."""
    found = {name: row[name] for name in names if row.get(name) is not None}
    return found | {"blank": ",".join(n for n in names if n in row and row[n] is None) or None}
