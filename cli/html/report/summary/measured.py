"""What was measured, and what it cost."""

from collections.abc import Sequence
from math import fsum

from evalledger.cli.html.environment import number
from evalledger.cli.html.report.anchors import anchor
from evalledger.cli.html.report.sources import grouped
from evalledger.cli.html.report.summary.sentence import (
    Sentence,
    joined,
    listed,
    terms_of,
    uncertainty,
)
from evalledger.cli.terminal.output import count
from evalledger.projections.rules.rule_set import OVERALL
from evalledger.projections.tables.columns import Row


def battery(scores: Sequence[Row]) -> Sentence:
    """From one battery's rows of `scores`, each with its `bounds`."""
    runs, link = grouped(scores, "run"), anchor(scores[0], "scores")
    who = listed(row["subject"] for row in scores)
    claim = f"{scores[0]['battery']}: {who}, in {count(len(runs), 'run')}."
    if len(grouped(scores, "subject")) > 1:
        fewest, most = min(row["n"] for row in scores), max(row["n"] for row in scores)
        items = count(most, "item") if fewest == most else f"{fewest:,} to {most:,} items"
        metrics = len(grouped(scores, "metric"))
        several = f"There are {metrics:,} metrics." if metrics > 1 else None
        return Sentence(claim, joined(f"Each score rests on {items}.", several), link, scores)
    latest = max(reversed(runs), key=lambda own: own[0]["date"])
    row, *others = sorted(latest, key=lambda row: row["metric"] != OVERALL)
    detail = joined(
        _score(row, "The latest" if len(runs) > 1 else "It"),
        f"It has {count(len(others), 'more metric')}." if others else None,
    )
    terms = () if row["score"] is None else terms_of(row)
    return Sentence(claim, detail, anchor(row, "scores"), [row], terms)


def _score(row: Row, who: str) -> str:
    if row["score"] is None:
        return f"{who} has no score: {row['reason']}."
    metric = "" if row["metric"] == OVERALL else f" in {row['metric']}"
    scale = " on a scale of {:g} to {:g}".format(*row["bounds"]) if row["bounds"] else ""
    return (
        f"{who} scored {number(row['score'])}{metric}{scale}, "
        f"over {count(row['n'], 'item')} {uncertainty(row)}."
    )


def cost(usage: Sequence[Row]) -> list[Sentence]:
    """From `usage`. A call with no price is not free, so the sum is then only a floor."""
    priced = [row for row in usage if row["known_cost"] is not None]
    if not priced:
        return []
    whole = all(row["cost"] is not None for row in usage)
    total = number(fsum(row["known_cost"] for row in priced))
    judges = [row["known_cost"] for row in priced if row["role"] == "judge"]
    detail = joined(
        f"Judges account for {number(fsum(judges))} of that." if judges else None,
        None if whole else "Some calls have no price on record.",
    )
    return [
        Sentence(f"The recorded calls cost {'' if whole else 'at least '}{total}.", detail, "cost")
    ]
