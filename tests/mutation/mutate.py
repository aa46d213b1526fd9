"""Breaks each invariant, gate and sandbox control in a copy, and requires its test to go red.

Arguments choose the breaks by what they guard: `"invariant 3" "control pids"`, or `control`.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import NamedTuple

import pytest
from breaks import AUDIT, CONTROLS, GATES, INVARIANTS, SCORERS, applied
from copies import copied, forked, rewritten, run_pytest

SUITES = {
    "tests/test_invariants.py": INVARIANTS,
    "tests/projections/test_gates.py": GATES,
    "tests/sandbox/test_controls.py": CONTROLS,
    **SCORERS,
    **AUDIT,
}


class Outcome(NamedTuple):
    test: str
    kind: str
    detail: str


class Watcher:
    """Runs the tests whose names begin with one of these, and notes how each phase ended."""

    def __init__(self, names):
        self.names, self.outcomes = tuple(names), []

    def pytest_collection_modifyitems(self, items):
        named = (item for item in items if item.name.startswith(self.names))
        # The breaks are in code that both databases share, or in SQLite's own.
        items[:] = [item for item in named if "postgresql" not in item.name]

    def pytest_collectreport(self, report):
        if report.failed:
            self.outcomes.append(Outcome("", "error", str(report.longrepr)))

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            kind = "asserted" if getattr(report, "asserted", False) else report.outcome
            detail = report.longrepr[2] if report.skipped else report.longreprtext
            self.outcomes.append(Outcome(report.nodeid.rpartition("::")[2], kind, detail))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call):
        report = yield
        if call.when == "call" and call.excinfo:
            # The second is what `pytest.raises` raises when nothing else was raised.
            report.asserted = call.excinfo.errisinstance((AssertionError, pytest.fail.Exception))
        return report


def outcomes(root, file, names, *options):
    def run():
        run_pytest(root, [file, "--tb=short", *options], watcher := Watcher(names))
        return watcher.outcomes

    return forked(run, seconds=600) or [Outcome("", "error", f"pytest ran nothing in {file}")]


def verdict(root, file, fault, unbroken):
    """`red` with the assertion that failed, `skipped` with the reason, or else what is wrong."""
    try:
        texts = applied(fault.edits, {p: p.read_text() for p in root.glob("evalledger/**/*.py")})
    except LookupError as error:
        return "NO LONGER APPLIES", str(error)
    before = [each for each in unbroken if each.test.startswith(fault.test) or not each.test]
    if not before:
        return "NO SUCH TEST", fault.test
    for each in before:
        if each.kind != "passed":
            return "skipped" if each.kind == "skipped" else "NOT GREEN UNBROKEN", each.detail
    with rewritten(texts):
        after = outcomes(root, file, [fault.test], "--exitfirst")
    if wrong := [each for each in after if each.kind not in ("passed", "asserted")]:
        return "NOT BY AN ASSERTION", wrong[0].detail
    if after[-1].kind == "passed":
        return "UNNOTICED", fault.test
    return "red", next(line for line in after[-1].detail.splitlines() if line[:2] == "E ")[
        1:100
    ].strip()


def verdicts_of(file, faults):
    verdicts = []
    with copied() as root:
        unbroken = outcomes(root, file, [fault.test for fault in faults])
        for fault in faults:
            found, detail = verdict(root, file, fault, unbroken)
            beneath = f"\n         {detail}" if detail else ""
            print(f"{found:8} {fault.guards}: {fault.what}{beneath}", flush=True)
            verdicts.append(found)
    return verdicts


def main(wanted):
    # The suites run side by side, each in a process and a copy of its own.
    with ProcessPoolExecutor(len(SUITES), get_context("spawn"), max_tasks_per_child=1) as pool:
        jobs = []
        for file, faults in SUITES.items():
            chosen = [f for f in faults if not wanted or {f.guards, f.guards.split()[0]} & wanted]
            if chosen:
                jobs.append(pool.submit(verdicts_of, file, chosen))
        verdicts = [found for job in jobs for found in job.result()]
    red, skipped = verdicts.count("red"), verdicts.count("skipped")
    print(f"{red} of {len(verdicts)} breaks turned their test red; {skipped} skipped.")
    return 0 if verdicts and red + skipped == len(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(set(sys.argv[1:])))
