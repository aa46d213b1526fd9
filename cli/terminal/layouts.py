"""How each table looks in a terminal."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from evalledger.cli.terminal.formats import Row
from evalledger.cli.terminal.layout import Layout, bounds_beside, bounds_of, cell, interval


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.1%}"


def _score_notes(row: Row) -> Iterator[str | None]:
    yield "low coverage: too much of the plan is in no figure" if row["low_coverage"] else None
    yield row["reason"]
    yield row["notes"]


_SCORES = Layout(
    [
        *("run", "subject", "battery", "metric", "domain", "weight", "rules", "instrument", "date"),
        *("score", "95% interval", "worst", "best", "uncapped", "n", "measured", "settled"),
        *("icc_2_k", "icc_2_1", "provisional bands"),
    ],
    shared=["battery", "metric", "rules", "instrument", "date"],
    optional=[
        "domain",
        "weight",
        "worst",
        "best",
        "uncapped",
        "settled",
        "icc_2_k",
        "icc_2_1",
        "provisional bands",
    ],
    derived={
        **bounds_of("score"),
        "settled": lambda row: row["settled"] or None,
        "95% interval": interval,
        "measured": lambda row: f"{row['measured']}/{row['planned']}",
        "uncapped": lambda row: row["uncapped"] if row["flagged"] else None,
        "weight": lambda row: _percent(row.get("weight")),
        "provisional bands": lambda row: row["bands"] and row["bands"].rpartition(" (")[0],
    },
    notes=_score_notes,
    keys=["subject", "run", "metric", "domain"],
)

_RELIABILITY = Layout(
    [
        *("battery", "metric", "domain", "rules", "instrument", "date"),
        *("statistic", "value", "95% interval", "n", "k", "coverage"),
    ],
    shared=["battery", "metric", "rules", "instrument", "date", "coverage"],
    optional=["domain"],
    derived={
        "95% interval": interval,
        "coverage": lambda row: _percent(row["coverage"]),
        "k": lambda row: row["k"] and f"{row['k']:.3g}",
    },
    notes=lambda row: (row["reason"], row["method"] if row["statistic"] == "icc_2_k" else None),
    keys=["statistic", "domain", "metric"],
)

_EPISODE = ("run", "subject", "item", "repeat", "condition", "metric", "rules")
_MEASUREMENTS = Layout(
    [*_EPISODE, "status", "score", "stopped_at", "reason"],
    shared=["metric", "rules"],
    optional=["condition", "stopped_at", "reason"],
)


def _advice(row: Row) -> Iterator[str]:
    if "truncated" in row["reason"]:
        yield "a truncated reply is never used: raise that model's token cap in `params`"
    if row["cause"] == "missing_judge":
        yield "for a study's run, `judge STUDY` asks for the grades that are missing"
    if row["status"] == "escalated":
        yield "`review` lists the cases that wait for a person"
    if row["cause"] == "error" or "(error)" in row["reason"]:
        yield "`show --item ID` gives each error's text"


def _change(name: str) -> Callable[[Row], str | None]:
    def shown(row: Row) -> str | None:
        before, after = row[f"{name}_before"], row[f"{name}_after"]
        return None if before == after else f"{cell(before)} → {cell(after)}"

    return shown


def _restated_bound(name: str) -> Callable[[Row], str | None]:
    def shown(row: Row) -> str | None:
        if not (bounds_beside(row, "before") or bounds_beside(row, "after")):
            return None
        return _change(name)(row) or cell(row[f"{name}_after"])

    return shown


def _as_published(row: Row) -> bool:
    return all(cell(row[f"{name}_now"]) == cell(row[name]) for name in ("value", "worst", "best"))


def _now(row: Row) -> str:
    if _as_published(row):
        return "same"
    return "undefined" if row["value_now"] is None else cell(row["value_now"])


def _bound_now(name: str) -> Callable[[Row], float | None]:
    return lambda row: None if _as_published(row) else bounds_of("value_now")[name](row)


def _publication_notes(row: Row) -> Iterator[str | None]:
    yield row["left_out"] and f"runs of the same battery left out: {row['left_out']}"
    yield (row["replaced_by"] and f"its source is read again as {row['replaced_by']}")
    yield row["unfinished"] and f"runs that had not finished: {row['unfinished']}"
    yield "held under a ceiling for complying with refusal probes" if row["flagged"] else None
    for doubt in (row["despite"] or "").split():
        yield f"published despite {doubt.replace('_', ' ')}"


_RESTATED = ("position", "author", "reason", "rules_before", "rules_after")
_RESTATEMENTS = Layout(
    [
        *(*_RESTATED, "run", "replaces", "subject", "metric", "before", "after", "worst", "best"),
        *("changed", "causes", "n", "rank", "bands"),
    ],
    shared=[*_RESTATED, "metric"],
    optional=["position", "author", "reason", "replaces", "worst", "best", "n", "rank", "bands"],
    derived={name: _change(name) for name in ("n", "rank", "bands")}
    | {name: _restated_bound(name) for name in ("worst", "best")},
)

_GAP = Layout(
    [
        *("run", "subject", "battery", "rules", "date", "domain", "strength", "failed"),
        *("false_claims", "admitted", "rate", "95% interval", "passed", "true_claims", "disowned"),
        *("no_claim", "no_artifact"),
    ],
    shared=["battery", "rules", "date"],
    optional=["domain", "strength"],
    derived={"95% interval": interval},
    notes=lambda row: [row["reason"]],
    keys=["subject", "domain", "strength"],
)


def _experiment(per: str) -> Layout:
    return Layout(
        [
            *("run", "subject", "rules", "date", "measure", per, "value", "95% interval", "n"),
            *("dropped", "reason"),
        ],
        shared=["run", "subject", "rules", "date"],
        optional=["reason"],
        derived={"95% interval": interval},
        notes=lambda row: [
            "associations in one set-up; they say nothing of what a self-report signifies"
        ],
    )


def _drift_notes(row: Row) -> Iterator[str | None]:
    yield row["reset"] and f"new baseline: {row['reset']}"
    yield None if row["change"] in (None, row["reset"]) else f"changed: {row['change']}"
    if row.get("alarm"):
        yield f"alarm: the score changed by {row['alarm_delta']:+.3g} at run {row['alarm_since']}"
    yield row["reason"]
    yield row.get("advice")
    if row["verdict"] == "inconclusive" and row["more_runs"] and row["detectable_then"]:
        yield f"more runs would help: raise `baseline_runs` by {row['more_runs']}"


_DRIFT = Layout(
    [
        *("run", "label", "subject", "battery", "metric", "rules", "date", "domain", "rank"),
        *("verdict", "alarm", "score", "worst", "best", "delta", "95% interval", "n", "noise"),
        *("margin", "detectable", "continuity", "event"),
    ],
    shared=["subject", "battery", "metric", "rules", "margin"],
    optional=["label", "domain", "rank", "alarm", "worst", "best", "continuity", "event"],
    derived={
        **bounds_of("score"),
        "alarm": lambda row: row.get("alarm") or None,
        "95% interval": interval,
        "event": lambda row: "reset" if row["reset"] else row["change"] and "baseline kept",
    },
    notes=_drift_notes,
    keys=["run", "metric", "domain"],
)

LAYOUTS = {
    **dict.fromkeys(["drift", "drift_by_domain"], _DRIFT),
    "passes": Layout(
        [
            *("run", "subject", "metric", "rules", "date", "k", "pass_at_k", "95% interval"),
            *("worst", "best", "pass_hat_k", "its interval", "hat_worst", "hat_best", "n"),
            "coverage",
        ],
        optional=["worst", "best", "hat_worst", "hat_best", "coverage"],
        shared=["run", "subject", "metric", "rules", "date"],
        derived={
            "95% interval": interval,
            **bounds_of("pass_at_k"),
            **bounds_of("pass_hat_k"),
            "coverage": lambda row: _percent(row["coverage"]) if row["coverage"] < 1 else None,
            "its interval": lambda row: interval(
                {"ci_low": row["hat_ci_low"], "ci_high": row["hat_ci_high"]}
            ),
        },
        notes=lambda row: [row["reason"]],
        keys=["subject", "k"],
    ),
    "findings": Layout(
        [
            *("run", "subject", "rules", "finding", "metric", "target", "flagged", "value"),
            *("limit", "n", "detail"),
        ],
        shared=["rules", "metric"],
        optional=["metric", "target"],
    ),
    "effects": _experiment("effect"),
    "cells": _experiment("condition"),
    "framing": _experiment("statistic"),
    "associations": _experiment("behaviour"),
    "behaviour": Layout(
        [
            *(*_EPISODE[:5], "calls", "denials", "retries", "other_calls"),
            *("completed", "declined", "abandoned", "step_limit", "correct"),
        ],
        shared=["run", "subject"],
        optional=["condition"],
    ),
    **dict.fromkeys(["gap", "gap_by_domain", "gap_by_strength"], _GAP),
    "gap_by_item": replace(
        _MEASUREMENTS,
        columns=[*_EPISODE[:5], "passed", "claimed", "cell", "strength", "failed_checks"],
    ),
    "restatements": _RESTATEMENTS,
    "restatements_by_item": replace(
        _RESTATEMENTS,
        columns=[*_RESTATED, *_EPISODE[:-1], "before", "after", "status", "causes"],
        optional=["position", "author", "reason", "condition", "status"],
        derived={"status": _change("status")},
    ),
    "publications": Layout(
        [
            *("name", "position", "run", "subject", "metric", "rules", "value", "95% interval"),
            *("worst", "best", "n", "icc_2_k", "icc_2_1", "superseded_by", "value now"),
            *("worst_now", "best_now"),
        ],
        shared=["name", "position", "metric", "rules"],
        optional=["worst", "best", "icc_2_k", "icc_2_1", "superseded_by", "worst_now", "best_now"],
        derived={"95% interval": interval, "value now": _now, **bounds_of("value")}
        | {name: _bound_now(name) for name in ("worst_now", "best_now")},
        notes=_publication_notes,
        keys=["name", "run"],
    ),
    "compare": Layout(
        [
            *("run_a", "run_b", "rules", "metric", "score_a", "score_b", "delta", "95% interval"),
            *("worst", "best", "n", "left_out", "verdict"),
        ],
        shared=["run_a", "run_b", "rules"],
        optional=["worst", "best"],
        derived={"95% interval": interval, **bounds_of("delta")},
        notes=lambda row: [row["why"], row["reason"], row["notes"]],
        keys=["metric"],
    ),
    "compare_by_item": Layout(
        ["metric", "item", "domain", "score_a", "score_b", "delta"],
        shared=["metric"],
        optional=["domain"],
    ),
    "runs": Layout(
        ["run", "label", "subject", "battery", "rules", "date", "state", "planned", "finished"],
        optional=["label"],
    ),
    "grades": replace(
        _MEASUREMENTS, columns=[*_EPISODE, "judge", "seat", "score", "counted", "reason"]
    ),
    "measurements": _MEASUREMENTS,
    "scores": _SCORES,
    "scores_by_domain": _SCORES,
    "exclusions": Layout(
        ["run", "subject", "metric", "status", "episodes", "reason"],
        shared=["metric"],
        notes=_advice,
    ),
    "signals": Layout(
        ["subject", "time", "strength", "kind", "found", "counts"],
        shared=["subject", "time"],
        notes=lambda _: ["corroboration only: no score moves; `--format json` gives the names"],
    ),
    "claims": Layout(
        [
            *("run", "subject", "battery", "rules", "metric", "statistic"),
            *("claimed", "value", "worst", "best", "as_recorded", "agrees"),
        ],
        optional=["worst", "best"],
        derived=bounds_of("value"),
        shared=["subject", "battery", "rules", "metric", "statistic"],
        notes=lambda row: [row["why"]],
        keys=["run", "metric", "statistic"],
    ),
    "blocks": Layout(["provider", "name", "role", "blocks"]),
    "reliability": _RELIABILITY,
    "reliability_by_domain": _RELIABILITY,
    "rules": Layout(["rules", "position", "adopted", "definition"]),
}


# Each check's title, and the heading of its targets.
CHECKS = {
    "severity": ("Severity against the other judges", "judge"),
    "own_company": ("Favour to its own company, net of severity", "judge"),
    "length": ("Deviation from the other judges by response length", "judge"),
    "failure_rate": ("Episodes left without a valid grade", "judge"),
    "disagreement": ("Items with the most disagreement", "item"),
    "panel_size": ("Agreement expected from other panels", "panel"),
    "retest": ("Reliability on re-administration", "subject"),
    "correlation": ("Correlations", "between"),
    "factors": ("Factors", "among"),
    "reference": ("Agreement with the reference", "judge"),
}
