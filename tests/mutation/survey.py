"""Runs cosmic-ray's mutants of the rules, the statistics and the Merkle tree: `make mutants`.

cosmic-ray would start a whole test run for each. Here tests are collected once, and each mutant
gets a forked process and the tests that reach its statement. See docs/contributing/mutation.md.
"""

import argparse
import gc
import json
import random
import resource
import signal
import sys
import time
from collections import Counter
from contextlib import suppress
from difflib import unified_diff
from importlib import import_module
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol
from copies import copied, forked, rewritten, run_pytest
from mutants import live_functions, mutants_of, swap_in

SOURCES = (
    "projections/rules/rule_set.py",
    "projections/rules/panel.py",
    *(
        f"projections/scoring/{name}.py"
        for name in ("context", "combine", "measure", "gates", "items", "figures")
    ),
    *("projections/statistics/*.py", "ledger/proofs/merkle.py"),
)
TESTS = (
    *("tests/projections/rules", "tests/projections/statistics", "tests/ledger/test_merkle.py"),
    # Simulations of thousands of tables: too slow to repeat for each mutant.
    "--ignore=tests/projections/statistics/test_coverage.py",
)
LIBRARIES = ("hypothesis.strategies", "krippendorff", "pingouin", "scipy.sparse", "scipy.stats")
TERSE = ("--tb=no", "--assert=plain")
MEMORY = 4 * 2**30
# A test that needs more seconds of processor time than this is left out.
SLOW = 0.25


def passes(item):
    item.repr_failure = lambda *_: "failed"  # Wording a failure costs more than most tests do.
    return not any(report.failed for report in runtestprotocol(item, log=False))


def traced(items, files):
    """Each quick test's seconds and the lines that it reaches, and every module that was loaded."""
    traces, reached = {}, set()

    def trace(frame, event, _):
        if frame.f_code.co_filename not in files:
            return None
        reached.add((frame.f_code.co_filename, frame.f_lineno))
        return trace

    signal.signal(signal.SIGPROF, lambda *_: pytest.skip("too slow to repeat for each mutant"))
    for number, item in enumerate(items):
        reached, began = set(), time.process_time()
        signal.setitimer(signal.ITIMER_PROF, SLOW)
        sys.settrace(trace)
        reports = runtestprotocol(item, log=False)
        signal.setitimer(signal.ITIMER_PROF, 0)
        if all(report.passed for report in reports):
            traces[number] = time.process_time() - began, reached
        elif time.process_time() - began < SLOW and any(report.failed for report in reports):
            raise RuntimeError(f"{item.nodeid} fails without a mutant")
    return traces, list(sys.modules)


def limit(seconds):
    """Processor time, so that a busy machine kills no mutant."""
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    signal.setitimer(signal.ITIMER_PROF, seconds)


class Server:
    """Replaces pytest's loop. It runs no test itself, so every fork starts with cold caches."""

    def __init__(self, mutants):
        self.mutants, self.results, self.tests_of = mutants, {}, {}

    def pytest_internalerror(self, excrepr):
        print(excrepr, file=sys.stderr)

    def pytest_runtestloop(self, session):
        functions = live_functions({mutant.path for mutant in self.mutants})
        if session.testsfailed:
            raise RuntimeError("Some tests could not be collected.")
        quick, loaded = forked(traced, session.items, functions)
        traces = {session.items[number]: trace for number, trace in quick.items()}
        print(f"{len(traces)} of {len(session.items)} tests are quick enough.", file=sys.stderr)
        for name in loaded:  # Or each fork would repeat the imports that are made on first use.
            with suppress(ImportError):
                import_module(name)
        gc.freeze()
        items, kills = sorted(traces, key=lambda item: traces[item][0]), Counter()
        for file in functions:
            near = (item for item in items if any(file == at for at, _ in traces[item][1]))
            self.tests_of[file] = [item.nodeid for item in near]

        def first_to_fail(mutant, tests):
            if mutant:
                swap_in(mutant, functions)
            for number, item in enumerate(tests):
                limit(1 + 3 * traces[item][0])
                if not passes(item):
                    return number
            return -1

        if forked(first_to_fail, None, items) != -1:
            raise RuntimeError("Under a mutant's limits, a test fails without any mutant.")
        for mutant in filter(lambda mutant: mutant.lines, self.mutants):
            lines = {(str(mutant.path), line) for line in mutant.lines}
            tests = [item for item in items if lines & traces[item][1]]
            tests.sort(key=lambda item: -kills[mutant.path, mutant.line // 10, item])
            found = forked(first_to_fail, mutant, tests)
            if found not in (None, -1):
                kills[mutant.path, mutant.line // 10, tests[found]] += 1
            self.results[mutant] = told(mutant, {None: "hung", -1: "survived"}.get(found, "killed"))
        return True


class Chosen:
    def __init__(self, ids):
        self.rank = {id: rank for rank, id in enumerate(ids)}

    def pytest_collection_modifyitems(self, items):
        kept = [item for item in items if item.nodeid in self.rank]
        items[:] = sorted(kept, key=lambda item: self.rank[item.nodeid])


def afresh(root, mutant, ids):
    """A constant, a default or a decorator acts at import, so its mutant is written to disk."""

    def run():
        limit(60)
        files = sorted({id.partition("::")[0] for id in ids})
        return int(run_pytest(root, [*files, "--exitfirst", *TERSE], Chosen(ids)))

    if not ids:
        return told(mutant, "survived")
    with rewritten({mutant.path: mutant.source()}):
        status = forked(run)
    return told(mutant, {None: "hung", 0: "survived"}.get(status, "killed"))


def told(mutant, result):
    if result == "survived":
        changes = unified_diff(mutant.path.read_text().splitlines(), mutant.source().splitlines())
        now = [line[1:].strip() for line in changes if line[0] == "+"][1:] or ["(removed)"]
        operator = mutant.operator.removeprefix("core/").rpartition("Operator_")[2]
        print(f"{mutant.path.name}:{mutant.line} {operator}: {now[0]}", file=sys.stderr)
    return result


def survey(root, mutants):
    def serve():
        if run_pytest(root, [*TESTS, *TERSE], server := Server(mutants)):
            raise RuntimeError("pytest did not finish")
        return server.results, server.tests_of

    results, tests_of = forked(serve)
    for mutant in mutants:
        if not mutant.lines:
            results[mutant] = afresh(root, mutant, tests_of[str(mutant.path)])
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", help="such as merkle; by default all")
    parser.add_argument("--sample", type=int, help="how many mutants; by default all")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--record", type=Path, help="a file of kills, which are not tried again")
    options = parser.parse_args()
    record = options.record
    dead = json.loads(record.read_text()) if record and record.exists() else {}
    with copied(LIBRARIES) as root:
        paths = [path for each in SOURCES for path in sorted(root.glob(f"evalledger/{each}"))]
        paths = [path for path in paths if not options.modules or path.stem in options.modules]
        every = [mutant for path in paths for mutant in mutants_of(path)]
        size = min(options.sample or len(every), len(every))
        numbers = sorted(random.Random(options.seed).sample(range(len(every)), size))
        chosen = [every[number] for number in numbers if every[number].parses()]
        results = {mutant: dead[mutant.name] for mutant in chosen if mutant.name in dead}
        left = [mutant for mutant in chosen if mutant not in results]
        print(f"Trying {len(left)} of {len(every)} mutants, and listing those that survive.")
        results |= survey(root, left)
    if record:
        dead |= {mutant.name: result for mutant, result in results.items() if result != "survived"}
        record.write_text(json.dumps(dead, indent=0))
    print("\n| Module | Mutants | Tried | Killed | Hung | Survived |\n|---|---|---|---|---|---|")
    for name, among in [*((f"`{path.stem}`", {path}) for path in paths), ("All", paths)]:
        counts = Counter(result for mutant, result in results.items() if mutant.path in among)
        if made := sum(mutant.path in among for mutant in every):
            cells = made, counts.total(), counts["killed"], counts["hung"], counts["survived"]
            print("|", " | ".join([name, *map(str, cells)]), "|")
    share = 1 - Counter(results.values())["survived"] / len(results)
    print(f"\n{share:.1%} were killed or hung.")
    return 0 if share >= 0.9 else 1


if __name__ == "__main__":
    sys.exit(main())
