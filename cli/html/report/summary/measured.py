"""What was measured, and what it cost."""

from collections.abc import Sequence

from evalledger.cli.html.environment import number
from evalledger.cli.html.report.anchors import anchor
from evalledger.cli.html.report.sources import grouped
from evalledger.cli.html.report.summary.sentence import (
    Sentence,
    joined,
    listed,
    named,
    subjects,
    terms_of,
    uncertainty,
)
from evalledger.cli.terminal.output import count
from evalledger.projections.rules.rule_set import OVERALL
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.usage import known_cost


def battery(scores: Sequence[Row]) -> Sentence:
    """From one battery's rows of `scores`, each with its `bounds`."""
    runs, link = grouped(scores, "run"), anchor(scores[0], "scores")
    name, who = named(scores[0]["battery"]), subjects(scores)
    claim = f"The battery {name} has {count(len(runs), 'run')}, of {who}."
    if len(grouped(scores, "subject")) > 1:
        metrics = len(grouped(scores, "metric"))
        several = f"There are {metrics:,} metrics." if metrics > 1 else None
        return Sentence(claim, joined(_items(scores), several), link, scores)
    latest = max(reversed(runs), key=lambda own: own[0]["date"])
    row, *others = sorted(latest, key=lambda row: row["metric"] != OVERALL)
    detail = joined(
        _score(row, "The latest" if len(runs) > 1 else "It"),
        f"It has {count(len(others), 'more metric')}." if others else None,
    )
    terms = () if row["score"] is None else terms_of(row)
    return Sentence(claim, detail, anchor(row, "scores"), [row], terms)


def _items(scores: Sequence[Row]) -> str:
    sizes = [row["n"] for row in scores if row["score"] is not None]
    if not sizes:
        return f"None has a score: {listed((row['reason'] for row in scores), 1)}."
    fewest, most = min(sizes), max(sizes)
    items = count(most, "item") if fewest == most else f"{fewest:,} to {most:,} items"
    return f"Each score rests on {items}."


def _score(row: Row, who: str) -> str:
    if row["score"] is None:
        return f"{who} has no score: {row['reason']}."
    metric = "" if row["metric"] == OVERALL else f" in {named(row['metric'])}"
    scale = " on a scale of {:g} to {:g}".format(*row["bounds"]) if row["bounds"] else ""
    return (
        f"{who} scored {number(row['score'])}{metric}{scale}, "
        f"over {count(row['n'], 'item')} {uncertainty(row)}."
    )


def cost(usage: Sequence[Row]) -> list[Sentence]:
    """From `usage`. A call with no price is not free, so the sum is then only a floor."""
    total, judges = known_cost(usage), known_cost(row for row in usage if row["role"] == "judge")
    if total is None:
        return []
    whole = all(row["cost"] is not None for row in usage)
    detail = joined(
        None if judges is None else f"Judges account for {number(judges)} of that.",
        None if whole else "The cost of some calls is not on record.",
    )
    amount = number(total) if whole else f"at least {number(total)}"
    return [Sentence(f"At the prices on record, the calls cost {amount}.", detail, "cost")]
