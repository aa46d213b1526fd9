"""The first release itself, taken from git, for tests of an upgrade."""

import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from support.forks import forked_cli

ROOT = Path(__file__).parents[2]
FIRST_RELEASE = "a4b100e"
PACKAGES = ("ledger", "projections", "runners", "sandbox", "cli")


class Release:
    """Called like a `Lab`, on that lab's folder and ledger."""

    def __init__(self, source, lab):
        self.source, self.lab = source, lab

    def __call__(self, *arguments, status=0):
        return self._run(*forked_cli(self.source), *arguments, status=status)

    def python(self, *arguments, status=0):
        return self._run(sys.executable, *arguments, status=status)

    def _run(self, *words, status):
        env = os.environ | {
            "PYTHONPATH": str(self.source),
            "PYTHONDONTWRITEBYTECODE": "",
            "EVALLEDGER_LEDGER": str(self.lab.ledger),
            "EVALLEDGER_KEY": str(self.lab.folder / "signing.key"),
        }
        command = list(map(str, words))
        done = subprocess.run(command, cwd=self.lab.folder, env=env, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def table(self, *arguments):
        return json.loads(self(*arguments, "--format", "json").stdout)


def extract(source):
    command = ["git", "-C", ROOT, "archive", FIRST_RELEASE, *PACKAGES, "schemas"]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs the commit {FIRST_RELEASE}: use a clone with the whole history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(source / "evalledger", filter="data")
    # As a regular package it hides the installed namespace, and so every module of today's.
    (source / "evalledger" / "__init__.py").touch()


@pytest.fixture(scope="session")
def first_release_source(made_once):
    """A folder that holds its `evalledger` package, with its schemas inside."""
    return made_once("first-release", extract)


@pytest.fixture
def first_release(first_release_source, lab):
    return Release(first_release_source, lab)
