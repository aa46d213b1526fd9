import json
import runpy
import shlex
import sys
from pathlib import Path

import pytest

from support.manual import ROOT, commands, follow, not_printed, run_page


def test_the_readmes_first_screen(tmp_path):
    assert len(commands("README.md", slice(1))) == 3
    told = run_page("README.md", tmp_path, slice(1))
    # A blank line parts one command's output from the next.
    assert not_printed("README.md", told + "\n") == []


def test_the_generated_reference_is_current():
    pages = runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]()
    stale = [path.name for path, text in pages.items() if path.read_text("utf-8") != text]
    assert stale == [], "Run `make schemas`."


@pytest.mark.parametrize("name", sorted(page.name for page in ROOT.glob("docs/tutorials/*.md")))
def test_a_tutorial_shows_what_its_commands_print(tmp_path, name):
    page = f"docs/tutorials/{name}"
    assert not_printed(page, run_page(page, tmp_path)) == []


def test_the_auditors_walk_through(tmp_path):
    told = "".join(run_page(f"docs/how-to/{name}.md", tmp_path) for name in ("publish", "audit"))
    # From the whole bundle, from one client's, and from the ledger with both publications.
    for figures in ("2 published figures", "1 published figure", "3 published figures"):
        assert f"Derived {figures} again" in told
    assert not_printed("docs/how-to/audit.md", told) == []
    assert "16 episodes driven again" in told and "erased with a recorded reason" in told
    index = int((tmp_path / "publication.proof").read_text("utf-8").splitlines()[1].split()[1])
    (log,) = follow(["evalledger log --format jsonl"], tmp_path)
    assert '"type":"figures.published"' in log.splitlines()[index]


def test_restating(tmp_path):
    pages = ("restate", "grade-again", "void")
    told = "".join(run_page(f"docs/how-to/{name}.md", tmp_path) for name in pages)
    assert told.count("Restated 2 runs") == 3 and "missing_judge (1)" in told


@pytest.mark.parametrize("line", ["false", "false | true", "true  # exits 1"])
def test_a_command_with_another_status_fails_its_page(tmp_path, line):
    with pytest.raises(AssertionError, match="another status"):
        follow(["true", line, "true"], tmp_path)


def test_the_daily_loop_and_its_queries(tmp_path):
    for page in ("docs/how-to/iterate.md", "docs/how-to/query-results.md"):
        assert not_printed(page, run_page(page, tmp_path)) == []


def test_registering(tmp_path):
    page = "docs/how-to/register.md"
    assert not_printed(page, run_page(page, tmp_path)) == []


def test_labelling(tmp_path):
    page = "docs/how-to/label.md"
    assert not_printed(page, run_page(page, tmp_path)) == []


def test_grading_a_recorded_run(tmp_path):
    page = "docs/how-to/grade-a-recorded-run.md"
    assert not_printed(page, run_page(page, tmp_path)) == []


def test_a_task_from_inspect_runs_in_both_tools(tmp_path, inspect_python, endpoint):
    page = "docs/how-to/come-from-inspect-or-promptfoo.md"
    # Right for one of the two questions, though not in its last number.
    endpoint.handler = lambda request: "The answer is 43, since 43 - 26 is 17."
    setup = [
        f"export LOCAL_BASE_URL={endpoint.url} LOCAL_API_KEY=none",
        f'inspect() {{ {shlex.quote(inspect_python)} -m inspect_ai._cli.main "$@"; }}',
    ]
    *told, rows = follow([*setup, *commands(page), "evalledger scores --format json"], tmp_path)
    assert not_printed(page, "".join(told)) == []
    assert {row["metric"]: row["score"] for row in json.loads(rows)} == {"match": 0, "correct": 0.5}


def test_publishing_a_table(tmp_path):
    page = "docs/how-to/publish-a-table.md"
    assert not_printed(page, run_page(page, tmp_path)) == []


def test_ranking_subjects(tmp_path):
    page = "docs/how-to/rank-subjects.md"
    assert not_printed(page, run_page(page, tmp_path)) == []


def test_scoring_conversations(tmp_path):
    page = "docs/how-to/score-conversations.md"
    assert not_printed(page, run_page(page, tmp_path)) == []


def test_planning_a_comparison(tmp_path):
    page = "docs/how-to/plan-a-comparison.md"
    assert not_printed(page, run_page(page, tmp_path)) == []


def test_recording_a_script(tmp_path, endpoint):
    page = "docs/how-to/record-a-harness.md"
    endpoint.handler = lambda request: "The capital of Japan is Tokyo."
    variables = "OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"
    setup = [
        *(f"export {name}={endpoint.url}" for name in variables),
        f"export OPENAI_API_KEY=none PATH={shlex.quote(str(Path(sys.executable).parent))}:$PATH",
    ]
    assert not_printed(page, "".join(follow([*setup, *commands(page)], tmp_path))) == []
