"""Reading many streams at once gives what reading each gives."""

import pytest

from evalledger.ledger import events as e
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.streams import Stream, episode_stream
from evalledger.ledger.store import snapshot as snapshots

pytestmark = pytest.mark.both_databases


def seen(stream):
    replies = [
        (entry.position, stream.read(entry, "reply") or stream.absence(entry, "reply"))
        for entry in stream.of(e.ResponseReceived)
    ]
    return stream.id, replies


def test_many_streams_come_in_the_order_asked_at_any_point_in_history(ledger, monkeypatch):
    monkeypatch.setattr(snapshots, "STREAMS_PER_QUERY", 3)
    streams = {n: Stream(episode_stream("r", n)) for n in (1, 2, 3, 9, 10, 11, 100)}
    for turn in range(2):
        for n, stream in streams.items():
            reply = e.ResponseReceived(call=e.Call(step=turn), outcome="answered")
            stream.record(reply, reply=Content.of(f"{n}.{turn}"))
            stream.record(e.JudgeScored(judge="j", scores={"score": 1}))
        ledger.commit(*streams.values())
    streams[10].record(e.ContentErased(author="me"), reason=Content.of("asked", "public"))
    ledger.commit(streams[10])
    ids = [episode_stream("r", n) for n in (0, 1, 2, 3, 4, 9, 10, 11, 100, 2, 2, 500)]
    with ledger.snapshot() as present:
        for snapshot in (present, present.as_of(12)):
            many = list(snapshot.streams(ids, without=[e.JudgeScored]))
            assert list(map(seen, many)) == [seen(snapshot.stream(id)) for id in ids]
            assert not any(any(stream.of(e.JudgeScored)) for stream in many)
        assert seen(many[1])[1] == [(2, "1.0")] and seen(many[6])[1] == [(10, "erased")]
        assert seen(present.part(ids[1], {3, 7}))[1] == [(16, "1.1")]
