"""The episodes that a reader will ask about: void, escalated or capped."""

from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from evalledger.cli.html.report.sources import Sources, grouped
from evalledger.ledger.format.streams import episode_stream
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.scoring.combine import Measurement
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.scoring.figures import figure
from evalledger.projections.scoring.measure import measure
from evalledger.projections.state import transcripts
from evalledger.projections.state.episodes import Episode
from evalledger.projections.tables.columns import Row, about, placed
from evalledger.projections.tables.measurements import grades_of
from evalledger.projections.tables.void_reasons import measurement_row

# A report has to stay small enough to send. It says what it leaves out.
MOST_CASES, MOST_CHARACTERS = 100, 20_000


class Case(NamedTuple):
    """An episode that is void, escalated or capped."""

    context: ScoringContext
    episode: Episode
    # Its measurements of those kinds, each with its `kind`.
    rows: list[Row]


class Evidence(NamedTuple):
    """A case's measurements, grades and transcript."""

    rows: list[Row]
    grades: list[Row]
    messages: list[transcripts.Message]


def _kind(episode: Episode, found: Measurement, score: Row, rules: RuleSet) -> str | None:
    if found.status in ("void", "escalated"):
        return found.status
    # The function behind the flag says what complied, so that this list adds up to its count.
    probed = score["flagged"] and episode.plan.probe
    probes = figure([(episode, found)], rules).probes if probed else None
    return "capped" if found.cause == "gate" or (probes and probes.complied) else None


def cases(sources: Sources, *, only_capped: bool) -> Iterator[Case]:
    """Finds the episodes that are void, escalated or capped."""
    for scores in grouped(sources.table("scores"), "run"):
        context = sources.contexts[scores[0]["run"]]
        wanted = [
            score
            for score in scores
            if score["flagged"]
            or context.rules.gates
            or (not only_capped and (score["void"] or score["escalated"]))
        ]
        for episode in sources.query.episodes(context.run) if wanted else ():
            rows = []
            for score in wanted:
                found = measure(episode, score["metric"], context)
                if kind := _kind(episode, found, score, context.rules):
                    row = (
                        about(context)
                        | placed(episode.plan)
                        | measurement_row(sources.query, found)
                    )
                    rows.append(row | {"metric": score["metric"], "kind": kind})
            if rows:
                yield Case(context, episode, rows)


def gather(sources: Sources, found: Sequence[Case]) -> list[Evidence]:
    """Reads the cases' evidence, taking runs and kinds in turn so that none crowds out the rest."""
    queues = grouped((case.rows[0] | {"case": case} for case in found), "run", "kind")
    turns = [row["case"] for row in chain.from_iterable(zip_longest(*queues)) if row]
    return [_evidence(sources, case) for case in turns[:MOST_CASES]]


def _evidence(sources: Sources, case: Case) -> Evidence:
    snapshot, (context, episode, rows) = sources.query.snapshot, case
    stream = snapshot.stream(episode_stream(context.run.id, episode.number))
    transcript = transcripts.messages(
        stream, episode.plan, transcripts.SharedText(snapshot, context.run)
    )
    metrics = dict.fromkeys([*(row["metric"] for row in rows), *context.dimensions])
    grades = [
        about(context) | placed(episode.plan) | grade | {"metric": metric}
        for metric in metrics
        for grade in grades_of(episode, metric, measure(episode, metric, context), context)
    ]
    return Evidence(rows, grades, list(transcript))
