"""Real harnesses are recorded, and then replayed from a bundle with no endpoint and no key."""

import json
import os
import re
import shutil
import sys
from itertools import count
from pathlib import Path

import pytest

from support import harnesses
from support.endpoint import Endpoint, Response
from support.lab import Lab
from support.manual import commands, follow, not_printed

AGREE = "episodes with the same answers, outcomes and scores."


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """No key or address of the machine's is used, and a web proxy refuses any other host."""
    for name in [name for name in os.environ if re.search("API_KEY|BASE_URL|_proxy", name, re.I)]:
        monkeypatch.delenv(name)
    with Endpoint(None) as nowhere:
        for name in "http_proxy", "https_proxy":
            monkeypatch.setenv(name, nowhere.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name in "HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE":
            monkeypatch.setenv(name, "1")
        for name in "HF_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME":
            monkeypatch.setenv(name, str(tmp_path / ".home"))
        yield


def record(lab, url, *arguments):
    """The keys are set only while recording."""
    with pytest.MonkeyPatch.context() as patch:
        for name in "LOCAL", "OPENAI", "ANTHROPIC", "GOOGLE":
            patch.setenv(f"{name}_API_KEY", "sk-of-the-publisher")
        return lab("record", "--upstream", url, *arguments)


def replay(lab, run, command, status=0):
    bundle = lab.ledger.with_suffix(".zip")
    lab("bundle", bundle)
    return lab("replay", run, "--ledger", bundle, "--", *command, status=status).stdout


def inspect_command(python, *options):
    program = Path(python).with_name("inspect")
    model = "--model", "openai-api/local/smol"
    return program, "eval", "task.py", *model, "--log-dir", "logs", "--display", "none", *options


def unreliable(handler):
    """Refuses the second episode of one sample for good, and asks the third to try again."""
    asked = count(1)

    def answer(request):
        if request.json["messages"][-1]["content"] == "Toss another coin.":
            number = next(asked)
            if status := {2: 400, 3: 429}.get(number):
                headers = {"x-request-id": f"failed-{number}", "retry-after-ms": "1"}
                return Response(status, {"error": {"message": "No."}}, headers)
        return handler(request)

    return answer


def test_inspect_replays_to_the_same_episodes_unless_a_score_was_edited(lab, inspect_python):
    shutil.copy(harnesses.HERE / "inspect_task.py", "task.py")
    command = inspect_command(inspect_python, "--log-format", "json")
    with Endpoint(unreliable(harnesses.CoinModel())) as model:
        record(lab, model.url, "--", *command)
    # Eight episodes have a call of the tool, an answer and a grade. Two calls failed.
    assert len(model.requests) == 26
    ((recording,), (log,)) = lab.table("runs"), Path("logs").glob("*.json")
    forger = Lab(lab.folder, Path(shutil.copy(lab.ledger, "forged.db")))
    lab("import", log, "--recording", recording["run"], "--set", "run=coins")

    said = replay(lab, "coins", command)

    # The 429 is not served again.
    assert f"25 calls answered from the recording.\n9 {AGREE}" in said

    edited = json.loads(log.read_text())
    wrong = next(s for s in edited["samples"] if ". GRADE: I" in str(s.get("scores")))
    wrong["scores"]["model_graded_qa"]["value"] = "C"
    edited["results"]["scores"][0]["metrics"]["accuracy"]["value"] = 2
    log.write_text(json.dumps(edited))
    forger("import", log, "--recording", recording["run"], "--set", "run=coins")

    said = replay(forger, "coins", command, status=1)

    assert "The new log has 2 differences:" in said
    assert "stated accuracy of includes: recorded 2.0, now 0." in said
    where = f"item {wrong['id']}, repeat {wrong['epoch']}"
    assert f"{where}:\n    score for model_graded_qa: recorded 1.0, now 0.0" in said


def test_inspect_replays_a_real_models_answers(lab, inspect_python, model_url):
    shutil.copy(harnesses.HERE / "inspect_task.py", "task.py")
    options = "--limit", 2, "--epochs", 2, "--max-tokens", 12, "--solver", "generate"
    command = inspect_command(inspect_python, *options, "--temperature", 1)
    record(lab, model_url, "--log", "logs", "--label", "real", "--", *command)

    assert f"8 calls answered from the recording.\n4 {AGREE}" in replay(lab, "real", command)


def test_the_page_on_lm_eval_records_and_replays_it(tmp_path, monkeypatch, lm_eval_python):
    page = "docs/how-to/record-lm-eval.md"
    *recording, bundling, replaying = commands(page)
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{Path(lm_eval_python).parent}")
    with Endpoint(harnesses.CoinModel()) as model:
        monkeypatch.setenv("SERVER", model.url)
        outputs = follow(recording, tmp_path)
    outputs += follow([bundling, replaying], tmp_path)

    assert not_printed(page, "".join(outputs)) == []
    # The tosses are tails, tails and heads, and the targets heads, tails and heads.
    assert Lab(tmp_path).score()["score"] == pytest.approx(2 / 3)


def test_a_script_on_three_sdks_replays_to_the_same_episodes(lab):
    command = sys.executable, harnesses.HERE / "sdk_script.py"
    with Endpoint(harnesses.CoinModel()) as model:
        record(lab, model.url, "--log", "results.csv", "--", *command)
    recorded = Path("results.csv").read_text()
    Path("results.csv").unlink()

    assert f"8 calls answered from the recording.\n8 {AGREE}" in replay(lab, "m", command)
    assert Path("results.csv").read_text() == recorded
    # Of eight tosses, the third and the sixth are heads.
    assert lab.score()["score"] == 0.25
