"""Verifying a large record on more than one core.

This process reads every row in its one transaction, and checks what runs across streams: the
positions, the tree and the order of times. Workers make all the other checks, each on its share
of the streams. Together they can only find a record sound. On any doubt it is verified again in
one process, which names the first fault.
"""

import gc
import json
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import IO, Any, cast

from sqlalchemy.exc import DBAPIError

from evalledger.ledger.errors import CheckFailed
from evalledger.ledger.store.queries import Row, events_with_content
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.ledger.verify import (
    LeafVerifier,
    Observer,
    Stored,
    Verified,
    conclude,
    verify_record,
)

# Below this, starting the workers takes as long as they save.
PARALLEL_EVENTS = 200_000
# More would wait for the one process that reads.
WORKERS = 2
_BATCH_ROWS = 200
# Where a leaf has its time.
_TIME = slice(9, 36)


def verify_in_parallel(snapshot: Snapshot, observe: Observer) -> Verified:
    """What `verify_record` gives. Each worker has a copy of `observe`, which must pickle."""
    worthwhile = snapshot.size >= PARALLEL_EVENTS and (os.cpu_count() or 1) > 1
    if worthwhile and not snapshot.hidden:
        verifier = LeafVerifier.of(snapshot)
        if _all_events_pass(snapshot, verifier, observe):
            return conclude(snapshot, verifier, ())
    return verify_record(snapshot, observe)


class _Worker:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self._input = cast(IO[bytes], process.stdin)
        self._output = cast(IO[bytes], process.stdout)
        self.rows: list[tuple[Row, list[Row]]] = []

    def send(self, message: object) -> None:
        self._input.write(pickle.dumps(message))
        self._input.flush()

    def send_rows(self) -> None:
        self.send(self.rows)
        self.rows = []

    def finish(self) -> list[int]:
        """What it counted. Raises ValueError or OSError if it met a fault, or died."""
        self.send_rows()
        self.send(None)
        return cast(list[int], json.loads(self._output.read()))


def start_module(
    name: str, variables: Mapping[str, str] | None = None, **options: Any
) -> "subprocess.Popen[bytes]":
    """Runs one of our modules in a new process, with these environment variables added."""
    # Not multiprocessing: it would fork a caller's threads, or run a caller's script again.
    # With -P and this path, it imports what we did, and nothing from a stranger's folder.
    path = os.pathsep.join(filter(os.path.isabs, sys.path))
    environment = {**os.environ, "PYTHONPATH": path, **(variables or {})}
    return subprocess.Popen([sys.executable, "-P", "-m", name], env=environment, **options)


@contextmanager
def _started() -> Iterator[_Worker]:
    process = start_module(
        __name__,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        # Room for several batches, so that the reader seldom waits for one worker.
        pipesize=2**20,
    )
    try:
        yield _Worker(process)
    finally:
        process.kill()
        process.communicate()


def _all_events_pass(snapshot: Snapshot, verifier: LeafVerifier, observe: Observer) -> bool:
    """If they do, `verifier` is left as if it had checked them all itself."""
    # A worker that meets a fault ends at once, so its pipe breaks or its answer is empty.
    with suppress(CheckFailed, OSError, ValueError), ExitStack() as stack:
        workers = [stack.enter_context(_started()) for _ in range(WORKERS)]
        for worker in workers:
            worker.send((verifier.disclosure, verifier.erasures, observe))
        try:
            _deal(snapshot, verifier, workers)
        except DBAPIError:
            # A fault before the place where the database failed comes first.
            for worker in workers:
                worker.finish()
            raise
        events, pieces, erased, withheld, formats = zip(*(w.finish() for w in workers), strict=True)
        verifier.pieces, verifier.erased, verifier.withheld = map(sum, (pieces, erased, withheld))
        verifier.format = max(formats)
        return bool(sum(events) == verifier.tree.size)
    return False


def _deal(snapshot: Snapshot, verifier: LeafVerifier, workers: list[_Worker]) -> None:
    time = b""
    with closing(events_with_content(snapshot.connection)) as rows:
        for position, whole in enumerate(rows, 1):
            numbered, stream, _, _, leaf, nodes = whole[0]
            if numbered != position or type(leaf) is not bytes or leaf[_TIME] < time:
                raise CheckFailed("the event is out of place")
            time = leaf[_TIME]
            if verifier.tree.append(leaf) != nodes:
                raise CheckFailed("the event does not match its hash in the tree")
            worker = workers[hash(stream) % WORKERS]
            worker.rows.append(whole)
            if len(worker.rows) == _BATCH_ROWS:
                worker.send_rows()
    verifier.time = time.decode()


class _ShareVerifier(LeafVerifier):
    def check_hash(self, stored: Stored) -> None:
        """The tree needs every leaf, so the reading process has checked it."""
        # It has compared times without parsing, and a leaf might state another one further on.
        if stored.leaf[_TIME] != stored.entry.time.encode():
            raise CheckFailed("the event has two times")


def _work(source: IO[bytes]) -> list[int]:
    # Only the process that started this one can write to it.
    disclosure, erasures, observe = pickle.load(source)
    verifier, events = _ShareVerifier(disclosure, erasures), 0
    while (batch := pickle.load(source)) is not None:
        stored = (Stored(row[0], pieces, *row) for row, pieces in batch)
        if fault := verifier.first_fault(stored, observe):
            raise CheckFailed(fault.message)
        events += len(batch)
    return [events, verifier.pieces, verifier.erased, verifier.withheld, verifier.format]


if __name__ == "__main__":
    # As in the command itself. At the default, a batch's objects keep setting the collector off.
    gc.set_threshold(50_000)
    print(json.dumps(_work(sys.stdin.buffer)))
