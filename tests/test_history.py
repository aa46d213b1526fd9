"""Whatever is done to a ledger, its past stays as it was, and it verifies."""

import re
import shutil
import tempfile
from functools import partial
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from evalledger.cli.options import View
from evalledger.ledger.errors import EvalledgerError
from evalledger.ledger.open import open_snapshot
from evalledger.ledger.store.copy import copy_ledger
from evalledger.projections.audit.verify import check_integrity
from evalledger.projections.tables import TABLES
from support.databases import unguarded
from support.lab import Lab, verdict

pytestmark = pytest.mark.both_databases

WHY = ("--reason", "because", "--author", "lead")
FIGURES = ("scores", "measurements", "publications")
COMPANIES = {"North": ["north", "jn"], "South": ["js"], "Reserve": ["jr"], "Other": ["old*"]}
ITEMS = st.sampled_from(["i0", "i1"])
ANY = st.integers(0, 10_000)
RULES = st.fixed_dictionaries(
    {
        "recusal": st.sampled_from(["same_company", "none"]),
        "missing_judge": st.sampled_from(["average_rest", "void"]),
        "unmeasured": st.sampled_from(["exclude", "lowest"]),
        "unmeasured_if": st.sampled_from([["sorry"], [], ["fine", "sorry"]]),
        "weighting": st.sampled_from([{"a": 3, "b": 1}, "item"]),
    }
)
GRADES = st.lists(st.sampled_from([2, 5, 9, 11, ""]), min_size=4, max_size=4)
# Mostly the rows and columns that figures are made from.
TYPES = ["judge.scored", "episode.finished", "runs.restated", "measurement.voided"]
TYPES += ["text.searched", "figures.published", "rules.adopted", "run.finished"]
EDITS = [
    "UPDATE events SET leaf = ? WHERE position = ?",
    "UPDATE events SET type = 'prompt.sent' WHERE position = ?",
    "UPDATE events SET stream = stream || '9' WHERE position = ?",
    "UPDATE events SET seq = seq + 1000 WHERE position = ?",
    "UPDATE events SET position = position + 100000 WHERE position = ?",
    "DELETE FROM events WHERE position = ?",
    "DELETE FROM content WHERE position = ?",
    "UPDATE head SET size = ? - 1",
]
# By chance, a scripted judge may give no valid verdict on either item, which stops the command.
DONE_OR_NO_VERDICT = (0, 3)


def figures(ledger, size=None):
    with View(str(ledger), as_of=size and str(size)).open() as query:
        return {name: list(TABLES[name].rows(query)) for name in FIGURES}


def another_digit(leaf):
    head, mark, data = leaf.partition(b'"data"')
    return head + mark + re.sub(rb"\d(?=\D*$|\.)", lambda d: b"%d" % (int(d[0]) % 9 + 1), data)


def pick(options, number):
    return options[number % len(options)]


class History(RuleBasedStateMachine):
    # The kinds of event, and the verdicts on edits, that all the histories together reached.
    reached = set()  # noqa: RUF012

    def __init__(self, new_location):
        super().__init__()
        self.lab, self.new_location = Lab(Path(tempfile.mkdtemp()), new_location()), new_location
        # The figures as they were read when the ledger had each size.
        self.past = {}
        self.names = iter(range(1000))
        self.voids = []
        self.checkpoints = []

    def teardown(self):
        shutil.rmtree(self.lab.folder)

    def rule_set(self, version="first", **fields):
        fields = {"recusal": "none", "seats": ["jn", "js"], "companies": COMPANIES} | fields
        return self.lab.rules(f"{version}.yaml", version=version, **fields)

    def study(self, rubric="Rate it."):
        def scripted(name, *entries):
            self.lab.write(f"{name}.yaml", list(entries))
            return {"api": "scripted", "script": f"{name}.yaml"}

        def judge(name, score):
            harsh = {"when": "Be harsh", "reply": verdict(score - 2)}
            return scripted(name, harsh, {"replies": [verdict(score), verdict(score + 1), "No."]})

        items = [{"id": f"i{n}", "domain": "ab"[n], "turns": [f"Question {n}."]} for n in (0, 1)]
        models = {name: judge(name, score) for name, score in (("jn", 8), ("js", 5), ("jr", 3))}
        models["north"] = scripted("north", {"item": "i0", "reply": "sorry"}, {"reply": "fine"})
        study = {
            "name": "s",
            "rules": self.rule_set().name,
            "subjects": ["north"],
            "models": models,
        }
        battery = {"name": "b", "rubric": rubric, "items": items}
        return self.lab.write("study.yaml", study | {"battery": battery, "seed": next(self.names)})

    def run_id(self, number):
        return pick(self.past[max(self.past)]["scores"], number)["run"]

    @initialize(grades=GRADES)
    def begin(self, grades):
        self.record_a_run()
        self.record_an_import(grades)

    @rule()
    def record_a_run(self):
        self.lab("run", self.study(), status=DONE_OR_NO_VERDICT)

    @rule(grades=GRADES)
    def record_an_import(self, grades):
        rows = "item,domain,response,jn,js\ni0,a,fine,{},{}\ni1,b,sorry,{},{}\ni2,b,well,4,6\n"
        table = self.lab.write(f"old{next(self.names)}.csv", rows.format(*grades))
        judges = ("--judge-column", "jn", "--judge-column", "js")
        self.lab("import", table, *judges, "--rules", self.rule_set())

    @rule(run=ANY, item=st.none() | ITEMS)
    def void_or_lift(self, run, item):
        if self.voids:
            self.lab("void", *self.voids.pop(), "--lift", *WHY)
        else:
            self.voids.append(("--run", self.run_id(run), *(("--item", item) if item else ())))
            self.lab("void", *self.voids[0], *WHY)

    @rule(fields=RULES, run=st.none() | ANY)
    def restate(self, fields, run):
        rules = self.rule_set(f"v{next(self.names)}", **fields)
        which = () if run is None else ("--run", self.run_id(run))
        before = {row["run"]: row["score"] for row in figures(self.lab.ledger)["scores"]}
        rows = self.lab.table("restate", rules, *which, *WHY)
        after = {row["run"]: row["score"] for row in figures(self.lab.ledger)["scores"]}
        assert before == after | {row["run"]: row["before"] for row in rows}
        assert after == before | {row["run"]: row["after"] for row in rows}

    @rule(rubric=st.sampled_from(["Rate it.", "Be harsh."]))
    def judge(self, rubric):
        self.lab("judge", self.study(rubric), status=DONE_OR_NO_VERDICT)

    @rule()
    def publish(self):
        name = f"p{next(self.names)}"
        file = self.lab.folder / f"{name}.checkpoint"
        self.lab("publish", name, "--checkpoint", file, "--allow-low-coverage")
        self.checkpoints += ["--checkpoint", file]

    @rule(run=ANY, item=ITEMS)
    def erase(self, run, item):
        before = figures(self.lab.ledger)
        self.lab("erase", "--run", self.run_id(run), "--item", item, *WHY)
        assert figures(self.lab.ledger) == before

    @rule(edits=st.lists(st.tuples(st.sampled_from(EDITS), ANY, ANY), min_size=3, max_size=3))
    def edit_a_row_of_a_copy(self, edits):
        for edit, kind, row in edits:
            copy = self.edited(edit, kind, row)
            try:
                with open_snapshot(copy) as snapshot:
                    caught = bool(check_integrity(snapshot).faults)
            except EvalledgerError:
                caught = True
            assert caught or figures(copy) == self.past[max(self.past)]
            self.reached.add("caught" if caught else "harmless")

    def edited(self, edit, kind, row):
        with open_snapshot(self.lab.ledger) as snapshot:
            copy_ledger(snapshot, copy := self.new_location())
        with unguarded(copy) as sql:
            rows = sql("SELECT position, type, leaf FROM events ORDER BY 1")
            position, _, leaf = pick([r for r in rows if r[1] == pick(TYPES, kind)] or rows, row)
            sql(edit, *[another_digit(leaf), position][-edit.count("?") :])
        return copy

    @invariant()
    def the_past_stays_and_the_record_verifies(self):
        with open_snapshot(self.lab.ledger) as snapshot:
            size = snapshot.size
            if size in self.past:
                return
            self.reached.update(entry.event.TYPE for entry in snapshot.entries())
        for earlier, seen in self.past.items():
            assert figures(self.lab.ledger, earlier) == seen
        self.past[size] = figures(self.lab.ledger)
        self.lab("verify", *self.checkpoints)


def test_no_step_changes_the_past_or_breaks_verification(new_location):
    History.reached.clear()
    # Shrinking a failure would take many minutes, and the steps are few enough to read.
    limits = settings(max_examples=9, stateful_step_count=11, phases=[Phase.generate])
    run_state_machine_as_test(partial(History, new_location), settings=limits)
    assert History.reached >= {*TYPES, "void.lifted", "content.erased", "caught"}
