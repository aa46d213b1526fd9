"""What reaches a console: its encoding, and progress bars."""

import os
import subprocess
import sys

import pytest

from evalledger.cli.terminal.progress import progress_bars


@pytest.mark.parametrize(
    ("format", "console"), [("csv", "cp1252"), ("markdown", "cp437"), ("json", "utf-16")]
)
def test_a_table_for_programs_is_utf8_whatever_the_console(lab, format, console):
    lab("import", lab.write("t.csv", "subject,item,score\ncafé-模型,a,1\ncafé-模型,b,0\n"))
    words = ["scores", "--format", format, "--ledger", str(lab.ledger)]
    env = os.environ | {"PYTHONIOENCODING": console}
    written = subprocess.check_output([sys.executable, "-m", "evalledger.cli", *words], env=env)
    name = r"caf\u00e9-\u6a21\u578b" if format == "json" else "café-模型"
    assert name in written.decode("utf-8")


def test_a_subjects_runs_share_one_bar(capsys):
    with progress_bars() as report:
        report("resumed", "once", 2, 5)
        for number in range(40):
            report(f"r{number}", "often", 1, 3)
        for number in range(30):
            report(f"r{number}", "often", 2, 3)
        report("resumed", "once", 3, 5)
    once, often = capsys.readouterr().err.splitlines()
    assert ("resumed once" in once, " 3/5 " in once) == (True, True)
    assert ("40 runs often" in often, " 70/120 " in often) == (True, True)
