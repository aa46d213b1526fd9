"""Moving runs to another rule set. The old figures stay where they are, earlier in the log."""

from collections.abc import Iterator, Sequence
from itertools import islice

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import Moved, RunsRestated, TextSearched
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import RESTATEMENTS_STREAM, Stream, episode_stream, run_stream
from evalledger.projections.query import Query
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.scoring.changes import moved
from evalledger.projections.state.episodes import read_episodes
from evalledger.projections.state.runs import Run, own_panels
from evalledger.runners.decisions.decision import Decision
from evalledger.runners.writer.definitions import adopt_rules

STREAMS_PER_COMMIT = 1000


def to_restate(query: Query, rules: RuleSet, rubric: int | None, *, every: bool) -> list[Run]:
    """List the selected runs that would move; with no filter, those under rules of this name."""
    runs = [run for run in query.runs if run.counts]
    if not (every or query.filtered):
        runs = [run for run in runs if run.rules.partition("@")[0] == rules.name]
    if not runs:
        raise BadInput(
            f"No run is under a version of {rules.name}. Say which runs to restate, with --run, "
            "--subject, --battery or --all."
        )
    for run in runs if rubric is not None else ():
        panels = own_panels(query.snapshot.stream(run_stream(run.id)))
        if run.judged and rubric not in (editions := {panel.event.rubric for panel in panels}):
            known = ", ".join(sorted(map(str, editions)))
            raise BadInput(f"--rubric {rubric}: run {run.id} has grades under {known} only.")
    return [run for run in runs if run.rules != rules.label or moved(run, rubric) != run]


def restate(
    ledger: Ledger,
    query: Query,
    runs: Sequence[Run],
    rules: RuleSet,
    decision: Decision,
    rubric: int | None = None,
) -> Entry[RunsRestated]:
    """Move runs to a rule set. Only the last event moves a figure, so interrupting it is safe."""
    adopt_rules(ledger, rules)
    searches = _searches(query, runs, rules)
    while batch := list(islice(searches, STREAMS_PER_COMMIT)):
        ledger.commit(*batch)
    # From the query's snapshot, so that a restatement made meanwhile is a conflict.
    stream = query.snapshot.stream(RESTATEMENTS_STREAM)
    targets = (moved(run, rubric) for run in runs)
    moves = tuple(Moved(run=r.id, rubric=r.rubric, graders={**r.graders} or None) for r in targets)
    restated = RunsRestated(rules=rules.label, author=decision.author, runs=moves)
    stream.record(restated, reason=decision.content)
    ledger.commit(stream)
    with ledger.snapshot() as snapshot:
        return next(e for e in snapshot.entries(RunsRestated) if e.seq == stream.version)


def _searches(query: Query, runs: Sequence[Run], rules: RuleSet) -> Iterator[Stream]:
    for run in runs if rules.unmeasured_if else ():
        # As recorded, without what the preview worked out in memory.
        episodes = read_episodes(query.snapshot, run.id, query.rules_named)
        for episode, attempt, found in query.searches(run, episodes, rules):
            stream = query.snapshot.stream(episode_stream(run.id, episode.number))
            stream.record(TextSearched(attempt=attempt, rules=rules.label, **found._asdict()))
            yield stream
