"""A command in a process of its own, which notes what it was told is on disk."""

import json
import os
import resource
import signal
from contextlib import contextmanager
from itertools import count

import typer
from sqlalchemy import Engine, event

from evalledger.cli.app import app
from evalledger.cli.commands import run as running
from evalledger.ledger.store.recorder import Recorder
from evalledger.runners.decisions import restate
from evalledger.runners.intake import write

COMMAND = typer.main.get_command(app)
READS = ("SELECT", "SET TRANSACTION ISOLATION LEVEL REPEATABLE")


def main(words, folder, pipe, step=None, at_once=False, file_limit=None, barrier=None):
    """At its `step`th writing statement, the process is killed or asks for that through `pipe`."""
    output = os.open(folder / "output", os.O_WRONLY | os.O_CREAT)
    os.dup2(output, 1)
    os.dup2(output, 2)
    notes = os.open(folder / "notes", os.O_WRONLY | os.O_CREAT)
    steps = count(1)

    def note(kind, value):
        os.write(notes, json.dumps([kind, value]).encode() + b"\n")

    def tick(*_):
        note("step", reached := next(steps))
        if reached == step and at_once:
            os.kill(os.getpid(), signal.SIGKILL)
        elif reached == step:
            pipe.send(None)

    @event.listens_for(Engine, "before_cursor_execute")
    def before(connection, cursor, statement, *_):
        if statement != "BEGIN" and not statement.lstrip().startswith(READS):
            tick()

    event.listen(Engine, "commit", tick)
    _observe(note)
    # So that a small job takes many commits, as a large one does.
    write.BATCH_BYTES, restate.STREAMS_PER_COMMIT = 1500, 1
    if file_limit is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
    if barrier:
        barrier.wait()
    os.environ["PGAPPNAME"] = f"faults-{os.getpid()}"
    COMMAND.main(words, "evalledger")


def _observe(note):
    insert = Recorder.insert_events

    def noting(self, events, **more):
        positions = insert(self, events, **more)
        for position, stored in zip(positions, events, strict=True):
            note("event", [position, stored.originator_id, stored.originator_version])
        return positions

    @contextmanager
    def progress():
        yield lambda run, subject, done, total: note("done", [run, done])

    Recorder.insert_events, running.progress_bars = noting, progress
