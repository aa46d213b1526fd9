"""Verifies the record in the background, and again after it has changed."""

import multiprocessing
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from multiprocessing.connection import Connection
from tempfile import TemporaryDirectory
from typing import Any

from evalledger.cli.viewer.status import Check, Outcome, Version
from evalledger.ledger.errors import EvalledgerError
from evalledger.ledger.parallel_verify import start_module

MODULE = "evalledger.cli.viewer.check_process"
POLL_SECONDS = 0.25
# After a check, the next waits this many times as long as that took, so a live run is left most
# of the machine. The least is what `erase` needs to finish once a check has given way to it.
REST_FACTOR, LEAST_REST_SECONDS = 3, 2.0
# How long a check that gave no answer stands, if nothing changes.
RETRY = timedelta(minutes=1)
BROKE_OFF = "The process that checks the record ended early. The viewer's terminal may say why."


class _Abandoned(Exception):
    """The check under way is of no more use."""


class Checker:
    """Runs one check at a time, and only while someone is looking at the pages."""

    def __init__(self, job: object, read_version: Callable[[], Version]) -> None:
        self.last: Check | None = None
        self._job, self._read_version = job, read_version
        self._wanted, self._closed = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._wanted.set()
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._wanted.set()
        self._thread.join()

    def noticed(self, version: Version) -> None:
        """Asks for another check, if the last does not answer for this version."""
        if self._is_due(version):
            self._wanted.set()

    def _is_due(self, version: Version) -> bool:
        if (last := self.last) is None or last.version != version:
            return True
        return last.outcome.state == "unknown" and datetime.now(UTC) > last.outcome.time + RETRY

    def _work(self) -> None:
        while not self._closed.is_set():
            self._wanted.wait()
            self._wanted.clear()
            began = time.monotonic()
            # A ledger that cannot be opened is reported by each page.
            with suppress(EvalledgerError, _Abandoned):
                if self._closed.is_set() or not self._is_due(version := self._read_version()):
                    continue
                self._check(version)
            self._closed.wait(max(LEAST_REST_SECONDS, REST_FACTOR * (time.monotonic() - began)))

    def _check(self, version: Version) -> None:
        check = None
        try:
            with _process() as process:
                process.send(self._job)
                check = Check(version, self._answer(process, version))
                self._settle(check)
                self._settle(check._replace(audit=self._answer(process, version)))
        except (EOFError, OSError):
            check = check or Check(version, Outcome("unknown", BROKE_OFF))
            self._settle(check._replace(audit=BROKE_OFF))

    def _settle(self, check: Check) -> None:
        had_failed = self.last and self.last.outcome.state == "failed"
        if not (had_failed and check.outcome.state == "unknown"):
            self.last = check

    def _answer(self, process: Connection, version: Version) -> Any:
        while not process.poll(POLL_SECONDS):
            if self._closed.is_set():
                raise _Abandoned
            # An edit outdates the check, and `erase` cannot scrub a file that is being read.
            now = self._read_version()
            if now != version and not now.follows(version):
                raise _Abandoned
        return process.recv()


@contextmanager
def _process() -> Iterator[Connection]:
    ours, theirs = multiprocessing.Pipe()
    # A process that is killed cannot remove its own temporary files.
    with ours, TemporaryDirectory(prefix="evalledger-") as scratch:
        with theirs:
            process = start_module(
                MODULE,
                {"TMPDIR": scratch},
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                # Ctrl-C is for the viewer, which then ends this.
                start_new_session=True,
            )
        try:
            yield ours
        finally:
            process.kill()
            process.wait()
