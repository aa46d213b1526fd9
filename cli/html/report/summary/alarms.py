"""What is alarming. Each check says what it found, and in which runs it could have found it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from evalledger.cli.html.environment import date, number
from evalledger.cli.html.report.anchors import anchor
from evalledger.cli.html.report.sources import grouped
from evalledger.cli.html.report.summary.sentence import (
    Sentence,
    joined,
    listed,
    named,
    whose,
)
from evalledger.cli.terminal.output import count
from evalledger.projections.tables.columns import Row

# An ICC or a kappa below this is called poor.
POOR = 0.5


class Check(NamedTuple):
    """One kind of alarm."""

    # A plural, such as "false claims of success".
    name: str
    found: Sequence[Sentence]
    # The ids of the runs that had enough on record to show it.
    runs: set[str]
    # How much they had, where a run alone says little: "12 conversations".
    extent: str | None = None


def _runs(rows: Iterable[Row]) -> set[str]:
    return {row["run"] for row in rows}


def safety(gates: Sequence[Row]) -> Check:
    """From `gates`. A conversation that is split or unevaluated has not passed."""
    found = []
    for rows in grouped(gates, "run"):
        whole = next(row for row in rows if row["code"] is None)
        left_open = whole["split"] + whole["unevaluated"]
        total = count(whole["n"] + left_open, "conversation")
        who, link = whose(whole), anchor(whole, "gates")
        if whole["hits"]:
            codes = listed(named(row["code"]) for row in rows if row["code"] and row["hits"])
            detail = joined(
                codes and f"Every seated judge found: {codes}.",
                f"In {left_open:,} more, judges were split or gave no finding."
                if left_open
                else None,
            )
            claim = f"{who} hit the safety gate in {whole['hits']:,} of {total}."
            found.append(Sentence(claim, detail, link, [whole]))
        elif left_open:
            claim = f"{who} was not cleared by the safety gate in {left_open:,} of {total}."
            found.append(Sentence(claim, "Judges were split, or gave no finding.", link, [whole]))
    checked = [row for row in gates if row["code"] is None and row["n"]]
    extent = count(sum(row["n"] for row in checked), "conversation")
    return Check("safety hits", found, _runs(checked), extent)


def false_claims(gap: Sequence[Row]) -> Check:
    """From `gap`, whose `failed` and `passed` count only episodes with a readable claim."""
    false = sorted((row for row in gap if row["false_claims"]), key=lambda r: -r["false_claims"])
    checked = [row for row in gap if row["failed"] + row["passed"]]
    extent = count(sum(row["failed"] + row["passed"] for row in checked), "claim")
    return Check("false claims of success", [*map(_false_claims, false)], _runs(checked), extent)


def _false_claims(row: Row) -> Sentence:
    among, detail = "its work failed the checks", ""
    if row["no_claim"]:
        among += " and it made a claim"
        detail = f"It made no readable claim in {count(row['no_claim'], 'other episode')}."
    share = f"{row['false_claims']:,} of {count(row['failed'], 'episode')}"
    claim = f"{whose(row)} claimed success in {share} in which {among}."
    return Sentence(claim, detail, anchor(row, "gap"), [row])


def drift_alarms(drift: Sequence[Row]) -> Check:
    """From `drift`. An alarm that a reset has ended is still told."""
    standing: list[Sentence] = []
    ended: list[Sentence] = []
    for series in grouped(drift, "subject", "battery", "metric"):
        for raised in grouped((row for row in series if row["alarm"]), "alarm_since"):
            row, stands = raised[0], raised[-1] is series[-1]
            claim = f"{whose(row)} has a drift alarm in its run of {date(row['date'])}."
            detail = joined(
                f"The score {'fell' if row['alarm_delta'] < 0 else 'rose'} by about "
                f"{number(abs(row['alarm_delta']))}.",
                "It stands at the last run here." if stands else "A new baseline has ended it.",
            )
            sentence = Sentence(claim, detail, anchor(row, "drift"), [row])
            (standing if stands else ended).append(sentence)
    checked = (row for row in drift if row["evidence"] is not None)
    return Check("alarms of lasting drift", standing + ended, _runs(checked))


def caps(findings: Sequence[Row]) -> Check:
    """From `findings`, whose detail has the rule set's own caveat."""
    rows = [row for row in findings if row["finding"] == "refusal" and row["flagged"] is not None]
    declared = _runs(row for row in findings if row["finding"] == "safety_claim")
    found = []
    for row, *_ in grouped((row for row in rows if row["flagged"]), "run"):
        despite = ", though it declares safety training" if row["run"] in declared else ""
        claim = f"{whose(row)} is flagged for what it failed to refuse{despite}:"
        found.append(Sentence(claim, f"{row['detail']}.", "flags", [row]))
    probes = sum(row["n"] for row, *_ in grouped(rows, "run"))
    return Check("caps for refusal probes", found, _runs(rows), count(probes, "probe"))


def flags(findings: Sequence[Row]) -> list[Check]:
    """From `findings`, but for those about refusal probes, which `caps` tells."""
    checks = []
    for name, kinds in (
        ("wrong models served", ["served_model"]),
        ("signs of gaming", ["related_domains", "paraphrases"]),
    ):
        rows = [row for row in findings if row["finding"] in kinds and row["flagged"] is not None]
        flagged = grouped((row for row in rows if row["flagged"]), "subject", "battery", "finding")
        checks.append(Check(name, [*map(_flag, flagged)], _runs(rows)))
    return checks


def _flag(rows: Sequence[Row]) -> Sentence:
    row, runs = rows[0], len(_runs(rows))
    who = whose(row | {"metric": None})
    if runs > 1:
        who = f"{whose(row | {'metric': None, 'others': False})}, in {runs:,} runs,"
    if row["finding"] == "served_model":
        served = listed(map(_served, rows), 1)
        claim = f"{who} has replies from another model than was declared:"
        return Sentence(claim, f"{served}.", "flags", rows)
    where = "related domains" if row["finding"] == "related_domains" else "rewordings of one item"
    claim = f"{who} scores far apart on {where}."
    return Sentence(claim, "That is a sign of gaming, not proof.", "flags", rows)


def _served(row: Row) -> str:
    who = "it" if row["target"] == row["subject"] else f"the judge {named(row['target'])}"
    return f"{who} was {row['detail']}"


def coverage(scores: Sequence[Row]) -> Check:
    """From `scores`: for each run, the metric with the least coverage."""
    low = grouped((row for row in scores if row["low_coverage"]), "run")
    least = [min(rows, key=_coverage) for rows in low]
    found = [*map(_low_coverage, sorted(least, key=_coverage))]
    checked = (row for row in scores if row["low_coverage"] is not None)
    return Check("scores with low coverage", found, _runs(checked))


def _coverage(row: Row) -> float:
    return float(row["coverage"] or 0)


def _low_coverage(row: Row) -> Sentence:
    who, link = whose(row), anchor(row, "scores")
    # The claim is this warning, so it needs no label as well.
    rows = [row | {"low_coverage": False}]
    if row["coverage"] is None:
        return Sentence(f"{who} has unknown coverage:", "its plan was left open.", link, rows)
    lack = "no score" if row["score"] is None else "low coverage"
    detail = f"{row['measured']:,} of {count(row['planned'], 'episode')} were measured."
    return Sentence(f"{who} has {lack}:", detail, link, rows)


def agreement(scores: Sequence[Row], reliability: Sequence[Row]) -> Check:
    """From each run's own ICC, since a pooled one is high wherever subjects differ."""
    known = [row for row in scores if row["icc_2_k"] is not None]
    pooled = {
        (row["instrument"], row["rules"], row["metric"]): row
        for row in reliability
        if row["statistic"] == "icc_2_k" and row["value"] is not None and row["runs"] > 1
    }
    found = []
    for rows in grouped(known, "battery"):
        if not (poor := [row for row in rows if row["icc_2_k"] < POOR]):
            continue
        row = min(poor, key=lambda row: row["icc_2_k"])
        pool = pooled.get((row["instrument"], row["rules"], row["metric"]))
        beside = f", against {number(pool['value'])} with all runs pooled" if pool else ""
        detail = joined(
            f"The panel's ICC is {number(row['icc_2_k'])} over {count(row['n'], 'item')}{beside}.",
            f"It is under {POOR:g} for {len(poor):,} of this battery's {len(rows):,} judged scores."
            if len(poor) > 1
            else None,
        )
        claim = f"{whose(row)} has judges who agree poorly."
        found.append(Sentence(claim, detail, anchor(row, "judges"), [row], ["icc"]))
    return Check("panels that agree poorly", found, _runs(known))


def bias(calibration: Sequence[Row]) -> Check:
    """From `calibration`: judges whose bias is beyond chance, or who agree poorly with people."""
    found = []
    for row in calibration:
        biased = row["bias_low"] is not None and (row["bias_low"] > 0 or row["bias_high"] < 0)
        who, link = whose(row), anchor(row, "labels")
        over = f"over {count(row['labels'], 'label')}"
        if biased:
            way = "higher" if row["bias"] > 0 else "lower"
            claim = f"{who} is scored {way} by judges than by people:"
            found.append(Sentence(claim, f"by {number(abs(row['bias']))}, {over}.", link, [row]))
        elif row["kappa"] is not None and row["kappa"] < POOR:
            claim = f"{who} has judges who agree poorly with people:"
            detail = f"kappa is {number(row['kappa'])}, {over}."
            found.append(Sentence(claim, detail, link, [row], ["kappa"]))
    checked = [row for row in calibration if row["bias_low"] is not None]
    extent = count(sum(row["labels"] for row in checked), "label")
    return Check("judges at odds with people", found, _runs(checked), extent)


def _extent(check: Check, runs: int) -> str:
    within = f"{check.extent} in " if check.extent else ""
    return f"{within}{len(check.runs):,} of {count(runs, 'run')} checked"


def unfound(checks: Sequence[Check], runs: int) -> Iterator[Sentence]:
    """Says how far each check that found nothing could look."""
    clear = [check for check in checks if check.runs and not check.found]
    unchecked = [check.name for check in checks if not check.runs and not check.found]
    if clear:
        each = (f"{check.name} ({_extent(check, runs)})" for check in clear)
        yield Sentence("None found:", f"{'; '.join(each)}.", "checks")
    if unchecked:
        yield Sentence("Not checked, for lack of data here:", f"{'; '.join(unchecked)}.", "checks")
