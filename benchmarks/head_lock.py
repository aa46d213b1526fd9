"""The head lock on PostgreSQL: how long a commit holds it, and what several writers get through."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any
from uuid import uuid4

from harness import Bench, Figure, require

BATCHES, WRITERS, SHARED_BATCH = (1, 16, 64, 256), (1, 2, 4), 64
SECONDS, EVENTS_PER_CALL = 2, 3.2


def measure(bench: Bench) -> Iterator[Figure]:
    server = os.environ.get("EVALLEDGER_TEST_POSTGRES", "")
    require(bool(server), "EVALLEDGER_TEST_POSTGRES must be the URL of a PostgreSQL database.")
    for batch in BATCHES:
        held = [fmean(_write(server, 1, batch)[0]["held"]) for _ in range(bench.runs)]
        yield Figure(f"batches of {batch}: lock held", "ms", [1000 * each for each in held])
        ceiling = [batch / each / EVENTS_PER_CALL for each in held]
        yield Figure(f"batches of {batch}: the lock's ceiling", "calls/s", ceiling, 0)
    for writers in WRITERS:
        rates, busy = [], []
        for _ in range(bench.runs):
            reports = _write(server, writers, SHARED_BATCH)
            seconds = max(r["end"] for r in reports) - min(r["start"] for r in reports)
            held = [each for report in reports for each in report["held"]]
            rates.append(len(held) * SHARED_BATCH / seconds)
            busy.append(100 * sum(held) / seconds)
        yield Figure(f"{writers} writing batches of {SHARED_BATCH}", "events/s", rates, 0)
        yield Figure(f"{writers} writing: lock held", "% of time", busy, 0)


def _write(server: str, writers: int, batch: int) -> list[dict[str, Any]]:
    script, pipe = Path(__file__).with_name("head_lock_writer.py"), subprocess.PIPE
    with _schema(server) as url, ExitStack() as stack:
        command = [sys.executable, script, str(batch), str(SECONDS)]
        options = {"stdin": pipe, "stdout": pipe, "env": os.environ | {"EVALLEDGER_LEDGER": url}}
        children = [
            stack.enter_context(subprocess.Popen(command, text=True, **options))
            for _ in range(writers)
        ]
        ready = [child.stdout.readline() for child in children]
        for child in children:
            child.stdin.close()  # The signal to start.
        reports = [child.stdout.read() for child in children]
        require(all(ready) and all(reports), "A writer failed.")
        reports = list(map(json.loads, reports))
        events = 1 + batch * sum(len(report["held"]) for report in reports)
        require(max(report["size"] for report in reports) == events, "Events are missing.")
    return reports


@contextmanager
def _schema(server: str) -> Iterator[str]:
    import psycopg  # Only this benchmark needs the driver.

    name = f"bench_{uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {name}")
        try:
            yield f"{server}{'&' if '?' in server else '?'}options=-csearch_path%3D{name}"
        finally:
            connection.execute(f"DROP SCHEMA {name} CASCADE")
