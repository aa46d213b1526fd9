"""Puts the sentences under the questions that they answer."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evalledger.cli.html.report.ranking import Rankings
from evalledger.cli.html.report.sources import Sources, grouped
from evalledger.cli.html.report.summary import ahead, alarms, changes, measured
from evalledger.cli.html.report.summary.sentence import Sentence, first_few, named
from evalledger.projections import groups
from evalledger.projections.rules.rule_set import OVERALL
from evalledger.projections.tables.columns import Row

# How many sentences the summary gives before it counts the rest.
MOST_BATTERIES, MOST_BOARDS, MOST_OF_A_KIND = 4, 3, 2


class Question(NamedTuple):
    """A heading of the summary, and its sentences."""

    id: str
    title: str
    sentences: Sequence[Sentence]


def questions(
    sources: Sources, rankings: Rankings, restatements: Sequence[Row], labels: Sequence[Row]
) -> list[Question]:
    """The summary, or nothing if no run has a figure."""
    if not (sources.table("scores") or rankings.boards):
        return []
    return [
        Question("measured", "What was measured", _measured(sources)),
        Question("ahead", "Who is ahead", _ahead(rankings)),
        Question("changed", "What changed", _changed(sources, restatements)),
        Question("alarming", "What is alarming", _alarming(sources, labels)),
    ]


def _measured(sources: Sources) -> list[Sentence]:
    scores = (row | {"bounds": sources.bounds(row)} for row in sources.table("scores"))
    batteries = [measured.battery(rows) for rows in grouped(scores, "battery")]
    votes = [run for run in sources.query.runs if run.counts and run.pairwise]
    voted = dict.fromkeys(run.plan.battery for run in votes)
    claims = (f"The battery {named(name)} has votes between answers." for name in voted)
    batteries += [Sentence(claim, link="ranks") for claim in claims]
    return first_few(batteries, MOST_BATTERIES, "batteries") + measured.cost(sources.table("usage"))


def _ahead(rankings: Rankings) -> list[Sentence]:
    lone = grouped((each.rows[0] | {"ranking": each} for each in rankings.alone), "battery")
    unranked = [ahead.alone([row["ranking"] for row in rows]) for rows in lone]
    unranked += [ahead.too_many(*each) for each in rankings.too_large.items()]
    leaders = first_few([*map(ahead.leader, rankings.boards)], MOST_BOARDS, "rankings")
    return leaders + first_few(unranked, 1, "batteries with unranked subjects") or [ahead.NOBODY]


def _changed(sources: Sources, restatements: Sequence[Row]) -> list[Sentence]:
    series = [
        rows
        for rows in grouped(sources.table("drift"), "subject", "battery", "metric")
        if len(rows) > 1 or rows[0]["delta"] is not None
    ]
    series.sort(key=lambda rows: (_undrifted(rows), rows[0]["metric"] != OVERALL))
    drifted = [changes.drift(rows) for rows in series if not _undrifted(rows)]
    others = list(filter(_undrifted, series))
    resets = [changes.reset(rows) for rows in _with_resets(sources, others)]
    restated = [changes.restatement(rows) for rows in grouped(restatements, "position")]
    experiments = [
        changes.experiment(rows, sources.contexts[rows[0]["run"]].run.plan.factors or {})
        for rows in grouped(sources.table("effects"), "run")
    ]
    return [
        *first_few(drifted, MOST_OF_A_KIND, "series drifted"),
        *([changes.undrifted(others)] if len(others) > 2 else map(changes.drift, others)),
        *first_few(resets, MOST_OF_A_KIND, "histories have a reset"),
        *first_few(restated[::-1], MOST_OF_A_KIND, "restatements, which came earlier"),
        *first_few(experiments, MOST_OF_A_KIND, "experiments"),
    ] or [changes.NOTHING_TO_COMPARE]


def _with_resets(sources: Sources, series: Sequence[Sequence[Row]]) -> Iterator[list[Row]]:
    """One series for each subject and battery, since its metrics are reset together."""
    instruments = {(r["run"], r["metric"]): r["instrument"] for r in sources.table("scores")}
    reset = (rows for rows in series if any(row["reset"] for row in rows[1:]))
    for rows, *_ in groups.grouped(((r[0]["subject"], r[0]["battery"]), r) for r in reset).values():
        yield [row | {"instrument": instruments[row["run"], row["metric"]]} for row in rows]


def _undrifted(series: Sequence[Row]) -> bool:
    return all(row["verdict"] != "drift" for row in series)


def _alarming(sources: Sources, labels: Sequence[Row]) -> list[Sentence]:
    runs = grouped(sources.table("scores"), "run")
    times = Counter((rows[0]["subject"], rows[0]["battery"]) for rows in runs)

    def told_apart(rows: Sequence[Row]) -> list[Row]:
        return [row | {"others": times[row["subject"], row["battery"]] > 1} for row in rows]

    scores, findings = (told_apart(sources.table(name)) for name in ("scores", "findings"))
    checks = [
        alarms.safety(told_apart(sources.table("gates"))),
        alarms.false_claims(told_apart(sources.table("gap"))),
        alarms.drift_alarms(sources.table("drift")),
        alarms.caps(findings),
        *alarms.flags(findings),
        alarms.coverage(scores),
        alarms.agreement(scores, sources.table("reliability")),
        alarms.bias(told_apart(labels)),
    ]
    found = [first_few(each.found, MOST_OF_A_KIND, f"cases of {each.name}") for each in checks]
    return [*(sentence for kind in found for sentence in kind), *alarms.unfound(checks, len(runs))]


def warnings(sentence: Sentence, sources: Sources) -> Iterator[str]:
    """What a reader must know of the rows and runs behind a sentence."""
    rows = sentence.rows
    ids = {id for row in rows for id in (row.get("run") or row.get("run_ids") or "").split()}
    runs = [sources.contexts[id].run for id in ids if id in sources.contexts]
    voided = {row["run"] for row in sources.table("exclusions") if row["void_reason"]}
    applies = {
        # What holds for every run is said once, at the top.
        "scripted": any(row.get("scripted") for row in rows) and not sources.all_scripted,
        "non-default rules": any(row.get("relaxed") for row in rows),
        "low coverage": any(row.get("low_coverage") for row in rows),
        "episodes voided by a person": not voided.isdisjoint(ids),
        "capped": any(row.get("flagged") and "uncapped" in row for row in rows),
        "limited run": any(run.plan.limit for run in runs),
        "unfinished run": any(run.state != "finished" for run in runs),
    }
    return (words for words, holds in applies.items() if holds)
