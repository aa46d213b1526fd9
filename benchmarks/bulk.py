"""The commands that pass over a whole ledger, side by side with the first release."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

from first_release import COMMIT, compared, first_release, side_by_side
from harness import Bench, Figure, Process, cpus, ratios, require
from reading import build, count_events
from workload import JUDGES, PROMPT_WORDS, REASONING_WORDS, prose

MOST_ITEMS = 20_000
# A prompt, a reply, the grades and the end.
_EVENTS_PER_ROW = 3 + len(JUDGES)
# These are long, and their input has just been written.
_in_turn = partial(side_by_side, untimed=0)


def _items(bench: Bench) -> int:
    return min(MOST_ITEMS, bench.events // _EVENTS_PER_ROW)


def _write_table(bench: Bench, *, continuous: bool) -> None:
    random = Random(0)
    draw = random.uniform if continuous else random.randint
    with (bench.folder / "table.csv").open("w") as file:
        file.write(f"item,domain,prompt,response,{','.join(JUDGES)}\n")
        for n in range(_items(bench)):
            prompt, response = prose(random, PROMPT_WORDS), prose(random, REASONING_WORDS)
            grades = ",".join(str(draw(1, 10)) for _ in JUDGES)
            file.write(f'q{n},d{n % 5},"{prompt}","{response}",{grades}\n')


def _import(bench: Bench) -> Process:
    judges = (f"--judge-column={judge}" for judge in JUDGES)
    process = bench.evalledger("import", "table.csv", *judges, "--ledger", bench.without("t.db"))
    require(f"{_items(bench):,} episodes" in process.output, f"Rows are missing:\n{process.output}")
    return process


def imports(bench: Bench) -> Iterator[Figure]:
    for grades in ("whole", "continuous"):
        _write_table(bench, continuous=grades == "continuous")
        yield from compared(f"{grades} grades", _in_turn(bench, _import), cpu=0.65)


def _ledgers(bench: Bench) -> dict[str, Path]:
    """Of about the same size, and in format 1, so that both releases read the same bytes."""
    _write_table(bench, continuous=False)
    _import(first_release(bench))
    imported = bench.folder / "t.db"
    return {"imported": imported, "live": build(bench, "live.db", count_events(imported))}


def _export(ledger: Path, bench: Bench) -> Process:
    process = bench.evalledger("export", "first" if bench.source else "today", "--ledger", ledger)
    rows = f"events.parquet: {count_events(ledger):,} rows"
    require(rows in process.output, "Events are missing.")
    return process


def exports(bench: Bench) -> Iterator[Figure]:
    for (name, ledger), target in zip(_ledgers(bench).items(), (0.55, 0.8), strict=True):
        pairs = _in_turn(bench, partial(_export, ledger))
        yield from compared(name, pairs, cpu=target)


def _bundle(ledger: Path, bench: Bench) -> Process:
    file = "first.zip" if bench.source else "today.zip"
    return bench.evalledger("bundle", file, "--ledger", ledger)


def bundles(bench: Bench) -> Iterator[Figure]:
    for name, ledger in _ledgers(bench).items():
        yield from compared(name, _in_turn(bench, partial(_bundle, ledger)), cpu=0.65)
        today, first = ((bench.folder / f"{n}.zip").stat().st_size for n in ("today", "first"))
        yield Figure(f"{name}: size against {COMMIT}", "x", [today / first], at_most=1.15)
    show = "show", "--item", "q0", "--ledger", "today.zip"
    benches = (replace(bench, cache=bench.folder / f"cache-{n}") for n in range(bench.runs))
    once, again = zip(*((b.evalledger(*show), b.evalledger(*show)) for b in benches), strict=True)
    require(once[0].output == again[0].output, "The unpacked copy shows something else.")
    yield Figure("show on the bundle: CPU", "s", cpus(once))
    yield Figure("a second time, against the first: CPU", "x", ratios(cpus(again), cpus(once)))


def verifies(bench: Bench) -> Iterator[Figure]:
    ledger = build(bench, "big.db", bench.events)
    pairs = _in_turn(bench, lambda each: each.evalledger("verify", "--ledger", ledger))
    verified = f"Verified {count_events(ledger):,} events"
    require(all(verified in run.output for pair in pairs for run in pair), "Events are missing.")
    yield from compared("verify", pairs, wall=0.65)
