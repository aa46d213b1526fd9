"""The names of the tests that failed, from the places where a test runner lists them.

A word such as FAILED anywhere else names nothing: the code under test may have printed it.
"""

import re

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_PYTEST_SUMMARY = re.compile(r"^=+ short test summary info =+$", re.MULTILINE)
# A test's parameters may hold the dash that otherwise begins the message.
_PYTEST = re.compile(r"^(?:FAILED|ERROR) ([^\[\n]+?(?:\[.*?\])?)(?: - .*)?$", re.MULTILINE)
_UNITTEST = re.compile(r"^={70}\n(?:FAIL|ERROR): (\S+ \(\S+\).*)$", re.MULTILINE)
# As an import of SWE-bench writes them down. No other group decides whether a task is resolved.
_SWE_BENCH = re.compile(
    r"^(?:FAIL|PASS)_TO_PASS: [0-9,]+ passed, [0-9,]+ failed((?:\n  .+)+)", re.MULTILINE
)


def failing_tests(output: str) -> list[str]:
    """Those that pytest, unittest or SWE-bench lists in this output, each once."""
    text = _COLOUR.sub("", output).replace("\r\n", "\n")
    # A test of pytest's own prints a summary too, but the real one comes last.
    *before, summary = _PYTEST_SUMMARY.split(text)
    if before:
        found = [id for id in _PYTEST.findall(summary) if "::" in id or id.endswith(".py")]
    else:
        groups = _SWE_BENCH.findall(text)
        found = _UNITTEST.findall(text) + [t for group in groups for t in group.split("\n  ")[1:]]
    return list(dict.fromkeys(found))
