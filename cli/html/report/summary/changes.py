"""What changed: over time, under other rules, and between an experiment's conditions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise

from evalledger.cli.html.environment import date, number
from evalledger.cli.html.report.anchors import anchor
from evalledger.cli.html.report.summary.sentence import (
    Sentence,
    joined,
    listed,
    named,
    uncertainty,
    whose,
)
from evalledger.cli.terminal.output import count
from evalledger.projections.scoring.changes import close
from evalledger.projections.tables.columns import Row

_LATEST = {
    "stable": "is stable: any change is within the margin of {margin}",
    "inconclusive": "is inconclusive: it shows neither drift nor stability",
    "baseline": "is part of a baseline, and so is compared with nothing",
}


def drift(series: Sequence[Row]) -> Sentence:
    """From the rows of `drift` for one subject, battery and metric, in order."""
    last, link = series[-1], anchor(series[0], "drift")
    who = whose(last)
    latest = _LATEST.get(last["verdict"], "").format(margin=number(last["margin"]))
    at = max((n for n, row in enumerate(series) if row["verdict"] == "drift"), default=None)
    if at is None:
        return Sentence(f"The latest run of {who}", f"{latest}.", link, [last])
    row, drifted = series[at], sum(row["verdict"] == "drift" for row in series)
    # The interval is that of the change, and `worst` and `best` are the score's.
    interval = uncertainty(row, "delta")
    after = f", after a change of {row['change']}" if row["change"] else ""
    detail = joined(
        f"{'The last of those' if drifted > 1 else 'That run'}, of {date(row['date'])}, differs "
        f"from its baseline by {_signed(row['delta'])} {interval}{after}.",
        "The baseline has been reset since." if any(r["reset"] for r in series[at + 1 :]) else None,
        f"The latest run {latest}." if latest else None,
    )
    compared = count(sum(row["delta"] is not None for row in series), "run")
    claim = f"{who} drifted in {drifted:,} of {compared} compared with a baseline."
    return Sentence(claim, detail, link, [row, last], ["interval"])


def undrifted(series: Sequence[Sequence[Row]]) -> Sentence:
    """Several series in which no run drifted. That is not to say that they are stable."""
    latest = [rows[-1] for rows in series]
    verdicts = Counter(row["verdict"] for row in latest)
    words = {"stable": "stable", "inconclusive": "inconclusive", "baseline": "part of a baseline"}
    tally = listed(f"{words[each]} in {verdicts[each]:,}" for each in words if verdicts[each])
    claim = f"In {len(series):,} series of runs, none was shown to drift."
    detail = f"There is a series for each subject, battery and metric. The latest run is {tally}."
    return Sentence(claim, detail, anchor(latest[0], "drift"), latest)


def reset(series: Sequence[Row]) -> Sentence:
    """A series' last reset, behind which a change can hide. Each row has its `instrument`."""
    resets = [(before, row) for before, row in pairwise(series) if row["reset"]]
    before, row = resets[-1]
    alike = all(before[name] == row[name] for name in ("instrument", "rules"))
    known = alike and before["score"] is not None and row["score"] is not None
    detail = joined(
        f"{row['reset']}. Drift is not tested across that.",
        f"The score went from {number(before['score'])} to {number(row['score'])}."
        if known
        else None,
        f"It had {count(len(resets) - 1, 'earlier reset')}." if len(resets) > 1 else None,
    )
    claim = f"{whose(row)} began a new baseline on {date(row['date'])}:"
    return Sentence(claim, detail, anchor(row, "drift"), [before, row])


def _signed(value: float) -> str:
    return f"{'+' if value > 0 else ''}{number(value)}"


def restatement(rows: Sequence[Row]) -> Sentence:
    """From one restatement's rows, each with the labels that its two figures had `then`."""
    first, link = rows[0], anchor(rows[0], "restatements")
    scores = [row for row in rows if (row["before"], row["after"]) != (None, None)]
    moved = [row for row in scores if not close(row["before"], row["after"])]
    if first["position"] is None:
        cause = f"Adopting {named(first['rules_after'])} would move"
    elif first["replaces"]:
        cause = f"A corrected import of {date(first['time'])} moved"
    else:
        cause = f"A restatement to {named(first['rules_after'])} on {date(first['time'])} moved"
    claim = f"{cause} {len(moved):,} of {count(len(scores), 'score')}."
    if not moved:
        return Sentence(claim, "", link, rows)
    row = max(moved, key=_size)
    before, after = ("no score" if row[k] is None else number(row[k]) for k in ("before", "after"))
    most = "The largest move: " if len(moved) > 1 else ""
    detail = f"{most}{whose(row)} goes from {before} to {after}."
    return Sentence(claim, detail, link, [*rows, *row["then"].values()])


def _size(row: Row) -> float:
    """To gain or lose a score is the largest move."""
    both = row["before"] is not None and row["after"] is not None
    return abs(row["after"] - row["before"]) if both else float("inf")


def clear_effects(rows: Sequence[Row]) -> list[Row]:
    """The effects whose interval leaves out 0, those with the narrowest for their size first."""
    known = (row for row in rows if row["ci_low"] is not None)
    clear = [row for row in known if row["ci_low"] > 0 or row["ci_high"] < 0]

    def nearer_end_over_further(row: Row) -> float:
        nearer, further = sorted((abs(row["ci_low"]), abs(row["ci_high"])))
        return float(nearer / further)

    return sorted(clear, key=nearer_end_over_further, reverse=True)


def experiment(rows: Sequence[Row], factors: Mapping[str, Sequence[str]]) -> Sentence:
    """From one run's rows of `effects`, and each factor's two levels."""
    where = f"In the experiment {named(rows[0]['battery'])} on {named(rows[0]['subject'])}"
    link, clear = anchor(rows[0], "experiments"), clear_effects(rows)
    tested = sum(row["ci_low"] is not None for row in rows)
    if not tested:
        return Sentence(f"{where}, no effect could be tested.", "", link, rows)
    claim = f"{where}, {len(clear):,} of {count(tested, 'effect')} can be told apart from zero."
    if not clear:
        return Sentence(claim, "That does not show that there is no effect.", link, rows)
    row = clear[0]
    effect, measure = named(row["effect"]), named(row["measure"])
    if levels := factors.get(row["effect"]):
        what = f"changing {effect} from {named(levels[0])} to {named(levels[1])} moves {measure} by"
    else:
        what = f"the effect {effect} on {measure} is"
    detail = (
        f"The clearest: {what} {_signed(row['value'])} {uncertainty(row, 'value')}. "
        "Chance alone passes this test about 1 time in 20."
    )
    return Sentence(claim, detail, link, [row], ["interval"])


NOTHING_TO_COMPARE = Sentence(
    "There is nothing to compare:",
    "this report has no series of runs, no restatement and no experiment.",
)
