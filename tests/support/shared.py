"""What is costly to make and the same for every test, made once for all workers."""

import fcntl
import os
import shutil

import pytest

from support.lab import Lab


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """`made_once(name, make)` gives a folder that `make(folder)` has filled. Do not change it."""
    base = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        base = base.parent

    def made_once(name, make):
        folder, done = base / name, base / f"{name}.done"
        with (base / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                make(folder)
                done.touch()
        return folder

    return made_once


@pytest.fixture(scope="session")
def demo_folder(made_once):
    """What `evalledger demo` leaves: `ledger.db` and `ledger-report.html`. Copy it to use it."""

    def record(folder):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder)
            Lab(folder)("demo")

    return made_once("demo-ledger", record)
