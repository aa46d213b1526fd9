"""One writer for `head_lock.py`. It starts when its input ends, and reports as JSON.

Usage: head_lock_writer.py BATCH SECONDS, with the ledger in EVALLEDGER_LEDGER
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import cycle, islice
from random import Random

from big_ledger import episode
from sqlalchemy import Connection

from evalledger.ledger.application import Ledger
from evalledger.ledger.events import Event
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.streams import Stream, episode_stream


def _events() -> Iterator[tuple[Event, dict[str, Content]]]:
    """Those of judged episodes, with their text, for ever."""
    streams = [episode(Stream("model"), Random(seed)) for seed in range(50)]
    return cycle(
        (entry.event, {name: Content.of(stream.read(entry, name)) for name in entry.content})
        for stream in streams
        for entry in stream.entries
    )


def _time_lock(ledger: Ledger) -> list[float]:
    """Grows by one time for each commit: from the lock being granted to the commit's return."""
    held, writing = [], ledger.database.writing

    @contextmanager
    def timed() -> Iterator[Connection]:
        with writing() as connection:
            start = time.perf_counter()
            yield connection
        held.append(time.perf_counter() - start)

    ledger.database.writing = timed
    return held


def main(batch: int, seconds: float) -> None:
    with closing(Ledger(os.environ["EVALLEDGER_LEDGER"])) as ledger:
        events, held = _events(), _time_lock(ledger)
        print("ready", flush=True)
        sys.stdin.read()
        start = time.time()
        while time.time() < start + seconds:
            stream = Stream(episode_stream(f"writer{os.getpid()}", len(held)))
            for event, content in islice(events, batch):
                stream.record(event, **content)
            ledger.commit(stream)
        end, size = time.time(), ledger.recorder.max_notification_id()
    print(json.dumps({"start": start, "end": end, "held": held, "size": size}))


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]))
