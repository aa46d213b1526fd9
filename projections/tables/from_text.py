"""Tables that are made of episodes' text. Any number of them can share one pass over it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import tee
from typing import NamedTuple

from evalledger.ledger.events import PlannedEpisode
from evalledger.ledger.format.streams import Stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.query import Query
from evalledger.projections.state.runs import Run
from evalledger.projections.state.transcripts import Message, SharedText, messages
from evalledger.projections.tables.layout import Row


class Transcript(NamedTuple):
    """One episode, with its text read."""

    number: int
    plan: PlannedEpisode
    stream: Stream
    shared: SharedText
    messages: Sequence[Message]


Rows = Callable[[Transcript], Iterable[Row]]


@dataclass(frozen=True)
class FromText:
    """A table's source that makes its rows an episode at a time."""

    # For a run that counts: what makes an episode's rows, or None if the run has no rows.
    of_run: Callable[[Query, Run], Rows | None]
    # Whether it needs the judges' replies, which are most of a judged run's text.
    judges: bool = False
    # Whether it is given every episode, or only the first of each item.
    repeats: bool = True

    def __call__(self, query: Query) -> Iterator[Row]:
        return (row for _, rows in in_one_pass(query, [self]) for row in rows)


def in_one_pass(query: Query, sources: Sequence[FromText]) -> Iterator[tuple[int, Iterable[Row]]]:
    """For each episode and source, the source's index and its rows."""
    for run in query.runs:
        if run.counts:
            yield from _of_run(query, run, sources)


def _of_run(
    query: Query, run: Run, sources: Sequence[FromText]
) -> Iterator[tuple[int, Iterable[Row]]]:
    makers = [(n, rows) for n, each in enumerate(sources) if (rows := each.of_run(query, run))]
    if not makers:
        return
    of_repeats = [(n, rows) for n, rows in makers if sources[n].repeats]
    judges, plan = any(sources[n].judges for n, _ in makers), query.planned(run.id)
    firsts = first_episodes(plan)
    wanted = enumerate(plan) if of_repeats else firsts.items()
    for transcript in transcripts(query.snapshot, run, wanted, judges=judges):
        for n, rows in makers if transcript.number in firsts else of_repeats:
            yield n, rows(transcript)


def first_episodes(planned: Iterable[PlannedEpisode]) -> dict[int, PlannedEpisode]:
    """Each item's first episode, by its number."""
    firsts: dict[str, tuple[int, PlannedEpisode]] = {}
    for number, plan in enumerate(planned):
        firsts.setdefault(plan.item, (number, plan))
    return dict(firsts.values())


def transcripts(
    snapshot: Snapshot, run: Run, plans: Iterable[tuple[int, PlannedEpisode]], *, judges: bool
) -> Iterator[Transcript]:
    """Reads these numbered episodes of a run, one at a time."""
    shared, (plans, ahead) = SharedText(snapshot, run), tee(plans)
    for (number, plan), stream in zip(plans, shared.streams(ahead), strict=True):
        said = list(messages(stream, plan, shared, judges=judges))
        yield Transcript(number, plan, stream, shared, said)
