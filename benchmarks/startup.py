"""How soon `evalledger --help` answers."""

from collections.abc import Iterator

from harness import Bench, Figure, require


def measure(bench: Bench) -> Iterator[Figure]:
    warm_up = bench.evalledger("--help")
    require("Results:" in warm_up.output, f"--help lists no commands:\n{warm_up.output}")
    runs = [bench.evalledger("--help") for _ in range(bench.runs)]
    yield Figure("--help: wall time", "s", [run.wall for run in runs], at_most=0.5)
    yield Figure("--help: CPU", "s", [run.cpu for run in runs])
