"""Starting, killing and hearing from children."""

import json
import multiprocessing
import os
import signal
import time
from multiprocessing import forkserver
from pathlib import Path
from tempfile import mkdtemp
from unittest.mock import patch

import psycopg

from evalledger.ledger.store.locations import is_url
from faults import child

CONTEXT = multiprocessing.get_context("forkserver")
PATIENCE = 120
KILLED = -signal.SIGKILL


def _start_parent():
    paths = filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[1])])
    CONTEXT.set_forkserver_preload(["faults.warm"])
    with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(paths), OPENBLAS_NUM_THREADS="1"):
        forkserver.ensure_running()


class Child:
    def __init__(self, lab, words, **fault):
        _start_parent()
        self._ledger, self._folder = str(lab.ledger), Path(mkdtemp(dir=lab.folder))
        self._pipe, theirs = CONTEXT.Pipe(duplex=False)
        arguments = [*map(str, words), "--ledger", self._ledger], self._folder, theirs
        self._process = CONTEXT.Process(
            target=child.main, args=arguments, kwargs=fault, daemon=True
        )
        self._process.start()
        theirs.close()

    def kill(self, delay):
        """Some time after it has reached its step, wherever it has got to by then."""
        self._pipe.poll(PATIENCE)
        time.sleep(delay)
        self._process.kill()
        self.wait()
        if is_url(self._ledger):
            self._outlive_session()
        return self

    def kill_now(self):
        self._process.kill()
        return self.wait()

    def _outlive_session(self):
        """The server may still be carrying out a dead client's last commit."""
        query = "SELECT 1 FROM pg_stat_activity WHERE application_name = %s"
        with psycopg.connect(self._ledger, autocommit=True) as connection:
            while connection.execute(query, [f"faults-{self._process.pid}"]).fetchone():
                time.sleep(0.005)

    def wait(self):
        self._process.join(PATIENCE)
        self.status = self._process.exitcode
        self._process.kill()
        self._pipe.close()
        self.output = (self._folder / "output").read_text()
        assert self.status is not None, f"It hangs.\n{self.output}"
        assert "Traceback" not in self.output, self.output
        return self

    def noted(self, kind):
        *lines, _cut_short = (self._folder / "notes").read_text().split("\n")
        return [value for each, value in map(json.loads, lines) if each == kind]
