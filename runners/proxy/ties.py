"""Tying imported runs to the recording of the command that wrote their log."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from typing import NamedTuple

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import EpisodesTied, RunTied, Tie
from evalledger.ledger.format.streams import Stream, run_stream
from evalledger.ledger.open import open_snapshot
from evalledger.ledger.store.locations import Location
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.state.calls import read_calls
from evalledger.projections.state.logged import logged_episodes
from evalledger.projections.state.matching import Matched, match
from evalledger.projections.state.returned import RecordedReplies
from evalledger.projections.state.runs import Run, read_runs
from evalledger.runners.intake import Imported
from evalledger.runners.intake.source import CallIds
from evalledger.runners.writer.run import EPISODES_PER_EVENT


class Tied(NamedTuple):
    """What tying a log found, over all of its runs."""

    runs: list[Imported]
    answers: int
    # Answers that no call returned, and answered calls whose replies the log lacks.
    unreturned: int
    left_out: int


def tie(location: Location, recording: str, imported: Sequence[Imported], *, trusted: bool) -> Tied:
    """Ties these runs to the recording, all in one commit.

    A tie is for good. So unless the log is `trusted` to be this recording's, it must show it.
    """
    with open_snapshot(location) as snapshot:
        logs = {run.id: run for run in read_runs(snapshot)}
        ids = dict.fromkeys(each.run for each in imported)
        runs = [run for run in logs.values() if run.id in ids or run.recording == recording]
        episodes = list(_episodes(snapshot, recording, runs, imported))
        strays = match(episodes, RecordedReplies(snapshot, recording))
        streams = [snapshot.stream(run_stream(id)) for id in ids if logs[id].recording is None]
    own = [each for each in episodes if each.episode.run in ids]
    answers = sum(a.gradable and bool(a.digest) for each in own for a in each.episode.answers)
    unreturned = sum(each.unreturned for each in own)
    if not trusted and answers and answers == unreturned:
        raise BadInput(
            f"No call of the recording {recording} returned any of this log's answers, so it is "
            f"another command's log. It is on record as a plain import: {', '.join(ids)}."
        )
    sources = {run_stream(each.run): each.source for each in imported}
    for stream in streams:
        source = sources[stream.id]
        places = dict(enumerate(each.place for each in source.episodes())) if source else {}
        in_run = [each for each in own if run_stream(each.episode.run) == stream.id]
        _record(stream, recording, in_run, places)
    with closing(Ledger(location)) as ledger:
        ledger.commit(*streams)
    left_out = {*strays, *(call for each in own for call in each.dropped)}
    return Tied([*imported], answers, unreturned, len(left_out))


def _episodes(
    snapshot: Snapshot, recording: str, runs: Sequence[Run], imported: Sequence[Imported]
) -> Iterator[Matched]:
    ids = {
        (each.run, number): episode.call_ids
        for each in imported
        for number, episode in enumerate(each.source.episodes() if each.source else ())
        if any(episode.call_ids)
    }
    calls = _calls_by_id(snapshot, recording) if ids else {}
    for run in runs:
        for episode in logged_episodes(snapshot, run):
            subject, graders = ids.get((run.id, episode.number), CallIds())
            yield Matched(episode, _numbers(subject, calls), _numbers(graders, calls))


def _calls_by_id(snapshot: Snapshot, recording: str) -> dict[str, int | None]:
    """Some servers give every reply the same id, which then names no call."""
    found: dict[str, int | None] = {}
    for call in read_calls(snapshot, recording):
        for id in filter(None, {call.response_id, call.request_id}):
            found[id] = None if id in found else call.number
    return found


def _numbers(ids: Iterable[str], calls: Mapping[str, int | None]) -> frozenset[int]:
    return frozenset(number for id in ids if (number := calls.get(id)) is not None)


def _record(
    stream: Stream, recording: str, episodes: Sequence[Matched], places: Mapping[int, int | None]
) -> None:
    ties = (
        Tie(
            episode=each.episode.number,
            answers=tuple(sorted({*each.answers})),
            graders=tuple(sorted({*each.graders})),
            others=tuple(sorted({*each.dropped, *each.others} - {*each.answers})),
            place=places.get(each.episode.number),
        )
        for each in episodes
        if each.calls
    )
    while part := tuple(islice(ties, EPISODES_PER_EVENT)):
        stream.record(EpisodesTied(ties=part))
    stream.record(RunTied(recording=recording))
