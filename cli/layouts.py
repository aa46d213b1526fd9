"""How each table looks in a terminal."""

from collections.abc import Iterator
from dataclasses import replace

from evalledger.cli.formats import Row
from evalledger.cli.layout import Layout, interval


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.1%}"


def _score_notes(row: Row) -> Iterator[str | None]:
    yield "low coverage: too much of the plan is in no figure" if row["low_coverage"] else None
    yield row["reason"]
    yield row["notes"]


_SCORES = Layout(
    [
        *("run", "subject", "battery", "metric", "domain", "weight", "rules", "date"),
        *("score", "95% interval", "n", "measured", "icc_2_k", "icc_2_1", "provisional bands"),
    ],
    shared=["battery", "metric", "rules", "date"],
    optional=["domain", "weight", "icc_2_k", "icc_2_1", "provisional bands"],
    derived={
        "95% interval": interval,
        "measured": lambda row: f"{row['measured']}/{row['planned']}",
        "weight": lambda row: _percent(row.get("weight")),
        "provisional bands": lambda row: row["bands"] and row["bands"].rpartition(" (")[0],
    },
    notes=_score_notes,
    keys=["subject", "metric", "domain"],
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
    [*_EPISODE, "status", "score", "reason"],
    shared=["metric", "rules"],
    optional=["condition", "reason"],
)

_ADVICE = {
    "truncated": "truncated replies are never judged: raise the token cap in `params`",
    "error": "`run STUDY --resume` tries again where an error may have passed",
}

LAYOUTS = {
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
        notes=lambda row: [_ADVICE.get(row["cause"])],
    ),
    "blocks": Layout(["provider", "name", "role", "blocks"]),
    "reliability": _RELIABILITY,
    "reliability_by_domain": _RELIABILITY,
    "rules": Layout(["rules", "position", "adopted", "definition"]),
}
