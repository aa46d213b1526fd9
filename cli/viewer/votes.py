"""The two answers that an episode of a pairwise run is a vote between."""

from typing import NamedTuple

from evalledger.cli.viewer.answers import Answer
from evalledger.cli.viewer.source import CachedQuery
from evalledger.ledger.events import PairedAnswer
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.state.runs import Run


class Candidate(NamedTuple):
    """A subject's answer, or why it cannot be shown."""

    subject: str
    answer: Answer | None
    absent: str | None = None


def candidate(query: CachedQuery, votes: Run, paired: PairedAnswer) -> Candidate:
    """Reads an answer from its own run, since a vote copies no text."""
    subject, number = paired.subject, paired.episode
    names = (party.name for party in votes.plan.compared or ())
    id = dict(zip(names, votes.plan.sources or (), strict=False)).get(subject)
    if paired.lacks:
        return Candidate(subject, None, f"It has no answer to vote on ({paired.lacks}).")
    if id is None or number is None:
        return Candidate(subject, None, "The vote was imported without its answers.")
    if query.snapshot.hides(id):
        return Candidate(subject, None, "Withheld")
    source = next((run for run in query.every_run if run.id == id), None)
    if source is None or number >= len(query.plan(source)):
        return Candidate(subject, None, "The vote names an answer that is not on record.")
    # Rules that are previewed on the votes need not fit the answers' run.
    context = ScoringContext.of(source, query.rules_named(source.rules))
    return Candidate(subject, Answer(query, context, number, paired.attempt))
