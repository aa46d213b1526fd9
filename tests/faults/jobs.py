"""The four commands that write, and what must hold after any of them has met a fault."""

import hashlib
import shutil
from collections import Counter
from contextlib import suppress
from functools import cache

import psycopg
import pytest

from evalledger.ledger.events import ContentErased, EpisodeFinished, PromptSent, RunsRestated
from evalledger.ledger.open import open_snapshot
from evalledger.ledger.store.database import NoLedger
from evalledger.ledger.store.locations import is_url
from evalledger.projections.audit.verify import check_integrity
from evalledger.projections.query import Query
from evalledger.projections.tables import TABLES
from faults.child import COMMAND
from faults.processes import Child
from support.lab import Lab

JOBS = ("run", "import", "restate", "erase")
WHY = ("--reason", "a test", "--author", "tester")
FIGURES = ("subject", "rules", "metric", "score", "ci_low", "ci_high", "n", "not_measured")
WORTHS = (3, 5, 8)
# By arithmetic: the judges' leanings cancel, and the new rules leave out the answers worth 8.
SCORES = {"run": 16 / 3, "import": 5.5, "restate": 4, "erase": 16 / 3}


def score_table(lab, subject="tabled"):
    rows = (f"{subject},2026-01-02,q{n},Ask {n},Answer {n},{n + 1}\n" for n in range(10))
    header = "subject,time,item,prompt,response,score\n"
    return lab.write(f"{subject}/quiz.csv", header + "".join(rows))


def command(lab, *words):
    """In this process. A sweep cannot afford to build the command line anew each time."""
    status = COMMAND.main([*map(str, words), f"--ledger={lab.ledger}"], standalone_mode=False)
    assert not status, f"`{words[0]}` exits {status}"


def figures(snapshot):
    rows = TABLES["scores"].rows(Query(snapshot))
    return [{name: row[name] for name in FIGURES} for row in rows]


def require_sound(snapshot, children, requests):
    assert not check_integrity(snapshot).faults
    entries = [snapshot.entry(position) for position in range(1, snapshot.size + 1)]
    held = {(entry.position, entry.stream, entry.seq) for entry in entries}
    ended = {entry.stream for entry in entries if isinstance(entry.event, EpisodeFinished)}
    for child in children:
        assert set(map(tuple, child.noted("event"))) <= held
        for run, done in child.noted("done"):
            assert done <= sum(stream.startswith(f"run/{run}/") for stream in ended)
    stream = cache(snapshot.stream)
    prompts = (entry for entry in entries if isinstance(entry.event, PromptSent))
    recorded = Counter(
        stream(entry.stream).read(entry, "request")
        for entry in prompts
        if requests and "request" in entry.content
    )
    assert Counter(hashlib.sha256(request.body).hexdigest() for request in requests) <= recorded


class Job:
    """One command, which is first carried out undisturbed to learn what it should give."""

    def __init__(self, name, lab, endpoint):
        self.name, self.lab, self._endpoint = name, lab, endpoint
        study = lab.study(endpoint.url, WORTHS, repeats=2 if name == "restate" else 1)
        newer = lab.rules("v2.yaml", version="2", unmeasured_if=["worth 8"])
        self.words = {
            "run": ["run", study],
            "import": ["import", score_table(lab)],
            "restate": ["restate", newer, *WHY],
            "erase": ["erase", "--run", "central", "--item", "i1", *WHY],
        }[name]
        self._start, self._before = None, []
        if name in ("restate", "erase"):
            self._start = Lab(lab.folder, lab.folder / "start.db")
            command(self._start, "run", study)
            with open_snapshot(self._start.ledger) as snapshot:
                self._before = figures(snapshot)
        self.reset()
        calm = self.start().wait()
        assert calm.status == 0, calm.output
        self.steps = len(calm.noted("step"))
        with open_snapshot(lab.ledger) as snapshot:
            self._figures, self._decisions = figures(snapshot), _decisions(snapshot)
        assert [row["score"] for row in self._figures] == [pytest.approx(SCORES[name])]

    def reset(self):
        ledger = self.lab.ledger
        if is_url(ledger):
            with psycopg.connect(ledger, autocommit=True) as connection:
                (schema,) = connection.execute("SELECT current_schema()").fetchone()
                connection.execute(f"DROP SCHEMA {schema} CASCADE; CREATE SCHEMA {schema}")
            if self._start:
                command(self._start, "copy", ledger)
        else:
            for file in ledger.parent.glob(f"{ledger.name}*"):
                file.unlink()
            if self._start:
                shutil.copy(self._start.ledger, ledger)
        self._endpoint.requests.clear()

    def start(self, **fault):
        return Child(self.lab, self.words, **fault)

    def recover(self, child):
        """Checks what the fault left, finishes the job and checks again. Says how far it got."""
        size = 0
        with suppress(NoLedger), open_snapshot(self.lab.ledger) as snapshot:
            require_sound(snapshot, [child], self._endpoint.requests)
            size = snapshot.size
            if self.name != "run":
                assert figures(snapshot) in (self._before, self._figures)
        if not size:
            assert not child.noted("event")
            assert not self._endpoint.requests
        command(self.lab, *self.words, *(["--resume"] if self.name == "run" else []))
        with open_snapshot(self.lab.ledger) as snapshot:
            require_sound(snapshot, [child], self._endpoint.requests)
            assert figures(snapshot) == self._figures
            assert _decisions(snapshot) == self._decisions
            finished = size == snapshot.size
        return "after the last commit" if finished else "in the work" if size else "in creation"


def _decisions(snapshot):
    """What a repeat must not record twice."""
    entries = snapshot.entries(EpisodeFinished, RunsRestated, ContentErased)
    return Counter(entry.event.TYPE for entry in entries)
