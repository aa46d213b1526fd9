"""A command is told to end, as by `docker stop`, a CI time-out or a closed terminal."""

import os
import pty
import shutil
import signal
import subprocess
import sys
import threading

import pytest

from support.databases import connected
from support.lab import panel


@pytest.fixture
def stall(endpoint):
    """With one call at a time, the sixth is the first of the second episode. It waits."""
    reached, release = threading.Event(), threading.Event()

    def handler(request):
        if len(endpoint.requests) == 6:
            reached.set()
            release.wait(60)
        return panel(request)

    endpoint.handler = handler
    yield reached, release
    release.set()


def start(lab, endpoint, ignoring=None, output=subprocess.PIPE):
    study = lab.study(endpoint.url, concurrency=1)
    command = [sys.executable, "-m", "evalledger.cli", "run", study, "--ledger", lab.ledger]
    shell = ["sh", "-c", f'trap "" {ignoring}; exec "$@"', "sh"] if ignoring else []
    # The tests themselves may run under nohup, which a child inherits.
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    try:
        return subprocess.Popen([*shell, *command], stdout=output, stderr=output, text=True)
    finally:
        signal.signal(signal.SIGHUP, before)


def require_run_in_a_copy(lab):
    shutil.copy(lab.ledger, "copy.db")
    lab.ledger = lab.folder / "copy.db"
    lab("verify")
    assert lab.counts()["response.received"] == 5
    assert [event["data"]["cause"] for event in lab.events("run.stopped")] == ["interrupted"]


# A script's background jobs ignore SIGINT.
@pytest.mark.parametrize(("how", "ignoring"), [("TERM", None), ("HUP", None), ("TERM", "INT")])
def test_a_signal_leaves_the_run_in_the_file_itself(lab, endpoint, stall, how, ignoring):
    process = start(lab, endpoint, ignoring)
    assert stall[0].wait(60)
    process.send_signal(signal.Signals[f"SIG{how}"])
    _, said = process.communicate(timeout=60)
    assert (process.returncode, "--resume" in said, "Traceback" in said) == (3, True, False), said
    assert [path.name for path in lab.folder.glob("ledger.db*")] == ["ledger.db"]
    require_run_in_a_copy(lab)


def test_also_when_the_terminal_is_gone_and_another_program_has_the_file_open(lab, endpoint, stall):
    ours, theirs = pty.openpty()
    process = start(lab, endpoint, output=theirs)
    assert stall[0].wait(60)
    with connected(lab.ledger) as sql:
        sql("SELECT size FROM head")
        os.close(ours), os.close(theirs)
        process.send_signal(signal.SIGHUP)
        assert process.wait(60) == 3
        require_run_in_a_copy(lab)


def test_nohup_is_respected(lab, endpoint, stall):
    process = start(lab, endpoint, ignoring="HUP")
    assert stall[0].wait(60)
    process.send_signal(signal.SIGHUP)
    stall[1].set()
    process.communicate(timeout=60)
    assert (process.returncode, lab.score()["measured"]) == (0, 3)


# Signals itself just after its second commit, and again while it closes the ledger.
SIGNALLED = """
import signal
from evalledger.cli import main
from evalledger.ledger.application import Ledger

commit, close, commits = Ledger.commit, Ledger.close, []

def signalling(ledger, *streams):
    commits.append(commit(ledger, *streams))
    if len(commits) == 2:
        Ledger.close = lambda ledger: (signal.raise_signal(signal.SIGTERM), close(ledger))
        signal.raise_signal(signal.SIGTERM)

Ledger.commit = signalling
main()
"""


def test_a_command_without_an_event_loop_closes_the_ledger_though_signalled_twice(lab):
    table = lab.write("t.csv", "item,score\na,1\nb,0\n")
    command = [sys.executable, "-c", SIGNALLED, "import", table, "--ledger", lab.ledger]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "interrupted" in done.stderr) == (3, True), done.stderr
    assert [path.name for path in lab.folder.glob("ledger.db*")] == ["ledger.db"]
    lab("import", table)
    assert lab.score()["score"] == 0.5
