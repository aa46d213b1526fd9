"""The names of failing tests, read from what pytest and unittest really print."""

import subprocess
import sys

import pytest

from evalledger.projections.state.failing_tests import failing_tests

PYTEST = """
import pytest

def test_passes():
    print("FAILED test_it.py::test_passes - only printed")

def test_prints_a_summary():
    print("=== short test summary info ===\\nFAILED other.py::test_made_up")
    assert 1 == 2, "see [this] - and that"

@pytest.mark.parametrize("text", ["a - b", "x[0]"])
def test_each(text):
    assert text == "[]"

def test_no_fixture(missing): ...

@pytest.mark.xfail
def test_expected():
    assert False
"""
UNITTEST = """
import unittest

class Sums(unittest.TestCase):
    def test_right(self):
        print("FAIL: test_right (test_it.Sums.test_right)")
    def test_wrong(self):
        self.assertEqual(1, 2)
    def test_raises(self):
        raise ValueError
"""


def output_of(folder, source, *command):
    (folder / "test_it.py").write_text(source)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run([sys.executable, "-m", *command], cwd=folder, env=env, **pipes).stdout


def test_only_pytests_own_summary_names_tests(tmp_path):
    output = output_of(tmp_path, PYTEST, "pytest", "-rA", "--color=yes")
    names = ["test_each[a - b]", "test_each[x[0]]", "test_no_fixture", "test_prints_a_summary"]
    for saved in (output, output.replace("\n", "\r\n")):
        assert sorted(failing_tests(saved)) == [f"test_it.py::{name}" for name in names]


def test_unittest(tmp_path):
    assert failing_tests(output_of(tmp_path, UNITTEST, "unittest", "test_it")) == [
        "test_raises (test_it.Sums.test_raises)",
        "test_wrong (test_it.Sums.test_wrong)",
    ]


def test_swe_bench_names_only_those_that_decide():
    groups = ("FAIL_TO_PASS", "a"), ("FAIL_TO_FAIL", "b"), ("PASS_TO_PASS", "c")
    output = "\n".join(f"{group}: 1,200 passed, 1 failed\n  {test}" for group, test in groups)
    assert failing_tests(output) == ["a", "c"]


@pytest.mark.parametrize(
    "output", ["FAILED a.py::test_b", "=== short test summary info ===\nERROR could not start"]
)
def test_nothing_is_guessed(output):
    assert failing_tests(output) == []
