import subprocess
import sys

from support.databases import stored


def command(desk, *arguments):
    line = [sys.executable, "-m", "evalledger.cli", "import", *arguments, "--ledger", desk.ledger]
    return subprocess.run(line, cwd=desk.folder, capture_output=True, text=True)


def test_the_command_imports_under_a_rules_file_and_shows_the_scores(desk):
    desk.file("essay;A;B;note\n1;1,5;3;x\n2;4;;y\n")
    desk.file("name: r\nversion: 1.10\nrecusal: none\nmissing_judge: average_rest\n", "r.yaml")
    flags = "--column item=essay --judge-column A --judge-column B --set subject=a=b --rules r.yaml"
    done = command(desk, "quiz.csv", *flags.split())
    assert done.returncode == 0, done.stderr
    assert "Ignored: 'note'" in done.stderr
    assert "a=b" in done.stdout
    assert desk.cells("scores", "subject", "rules", "score") == [("a=b", "r@1.10", 3.125)]


def test_a_flag_without_its_role_is_refused(desk):
    done = command(desk, desk.file("score\n1\n"), "--column", "score")
    assert (done.returncode, stored(desk.ledger)) == (2, None)
    assert "ROLE=HEADER" in done.stderr
