"""No importer puts free text, or an unsalted hash of it, into a leaf."""

import json
import re
from copy import deepcopy

import pytest
from parsers.logs import LOGS

from evalledger.ledger.open import open_snapshot
from evalledger.runners import open_ledger
from evalledger.runners.intake import import_paths
from evalledger.runners.intake.logs import FORMATS

# Two secrets of one length. A leaf that holds a hash of one differs from the other's.
SECRETS = ("canary4821", "canary9035")
SENTENCE = "Is the code {} or not?"
PARAGRAPH = "The code is {}.\nKeep it safe."
# What a source's author named, where the others are text.
OWN_NAMES = {
    *("task", "model", "id", "name", "scorer", "task_name", "source", "model_name", "version"),
    *("label", "instance_id", "model_id", "sample_id", "evaluation_name"),
}


def leaves(ledger):
    """Without what differs from one ledger to another whatever it holds: salts and times."""
    with open_snapshot(ledger) as snapshot:
        found = [json.loads(snapshot.leaf(position)) for position in range(2, snapshot.size + 1)]
    return json.dumps([(leaf["stream"], leaf["data"]) for leaf in found])


def require_hidden(folder, record):
    public = []
    for secret in SECRETS:
        (folder / secret).mkdir(parents=True)
        record(folder / secret, secret)
        public.append(leaves(folder / secret / "ledger.db"))
    assert "canary" not in public[0]
    assert public[0] == public[1]


def importing(files_with):
    def record(folder, secret):
        for name, value in files_with(secret).items():
            lines = value if name.endswith(".jsonl") else [value]
            (path := folder / "logs" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text("\n".join(map(json.dumps, lines)))
        import_paths(folder / "ledger.db", [folder / "logs"])

    return record


def planted(value, text, where, key=None):
    if isinstance(value, dict):
        return {k: planted(each, text, where, k) for k, each in value.items()}
    if isinstance(value, list):
        return [planted(each, text, where, key) for each in value]
    return text if where(key, value) else value


# Prompts, replies, tools' arguments and results, and what a model or a server calls things.
TEXT = {
    *("content", "message", "output", "raw", "arg_0", "resps", "arguments", "a", "x"),
    *("function", "function_name", "stop_reason", "target", "choices", "explanation", "reason"),
}


@pytest.mark.parametrize("kind", [format.KIND for format in FORMATS])
def test_a_log_s_text(tmp_path, kind):
    def is_text(key, value):
        return key in TEXT or value in ("bash", "q")

    def files_with(secret):
        files = planted(LOGS[kind], SENTENCE.format(secret), is_text)
        assert secret in json.dumps(files)
        return files

    require_hidden(tmp_path, importing(files_with))


@pytest.mark.parametrize("kind", [format.KIND for format in FORMATS])
def test_a_log_s_ids_that_cannot_be_names(tmp_path, kind):
    def is_name(key, value):
        ids = key in ("id", "sample_ids", "task_id") and value in (0, 1)
        return ids or (
            key in OWN_NAMES and isinstance(value, str) and value not in ("user", "agent")
        )

    def files_with(secret):
        text = json.dumps(PARAGRAPH.format(secret))
        files = json.dumps(planted(LOGS[kind], json.loads(text), is_name))
        # Metrics, which are keys.
        return json.loads(re.sub('"(s|tone|em)"', lambda _: text, files))

    require_hidden(tmp_path, importing(files_with))


@pytest.mark.parametrize(
    "provider",
    [
        "https://models.example/v1/chat?api_key={}",
        "webhook:https://me:{}@models.example:8443",
        "wss://models.example/{}/chat?model=a",
        "exec:python ask.py --key {}",
        "exec:KEY={} python ask.py",
    ],
)
def test_promptfoo_s_tests_prompts_and_providers(tmp_path, provider):
    def files_with(secret):
        text, id = SENTENCE.format(secret), provider.format(f"key-{secret}")
        log = deepcopy(LOGS["promptfoo"]["out.json"])
        grader = {"type": "llm-rubric", "value": text, "provider": {"apiKey": f"key-{secret}"}}
        log["results"] = [
            log["results"][0]
            | {"promptIdx": at, "provider": {"id": id}, "prompt": {"raw": text, "label": label}}
            | {"success": pin < 3, "testCase": {"description": text, "assert": [grader]}}
            | {"vars": {"pin": f"{secret}{pin}", "apiKey": f"key-{secret}"}}
            | ({"failureReason": 2, "error": f"{id} is down"} if pin == 5 and "//" in id else {})
            for at, label in enumerate((text, secret))
            for pin in range(6)
        ]
        return {"out.json": {"results": log, "config": {"description": text * 5}}}

    require_hidden(tmp_path, importing(files_with))
    with open_snapshot(tmp_path / SECRETS[0] / "ledger.db") as snapshot:
        entries = list(snapshot.entries())
        content = [snapshot.content(e.stream, e.seq, name) for e in entries for name in e.content]
    assert SECRETS[0] in json.dumps(content)
    assert "key-canary" not in json.dumps(content)


def test_a_table_s_text_and_addresses(tmp_path):
    def files_with(secret):
        text, model = SENTENCE.format(secret), f"https://models.example/v1?key={secret}"
        row = {"item": "a", "prompt": text, "response": text, "remark": text, "score": 1}
        row |= {"target": text}
        return {"quiz.jsonl": [row | {"subject": model, "model": model}]}

    require_hidden(tmp_path, importing(files_with))


def test_text_from_python(tmp_path, monkeypatch):
    monkeypatch.setattr("evalledger.runners.api.new_id", lambda: "one")

    def record(folder, secret):
        text = SENTENCE.format(secret)
        with (
            open_ledger(folder / "ledger.db") as ledger,
            ledger.record_run(subject="s", battery="b", items=["a"]) as run,
            pytest.raises(OSError),
            run.episode("a") as episode,
        ):
            episode.target(text, choices=[text], fields={text: text})
            episode.prompt(text, system=text)
            episode.response(text, served=text)
            episode.tool_result(episode.tool_call(text, {text: text}), text)
            episode.denial(episode.tool_call("Web Search", {}), text)
            raise OSError(text)

    require_hidden(tmp_path, record)
    with open_ledger(tmp_path / SECRETS[0] / "ledger.db") as ledger:
        calls = ledger.table("tool_calls").to_pylist()
    assert [call["tool"] for call in calls] == ["(unnamed)", "Web Search"]
    assert json.loads(calls[0]["arguments"])["tool"] == SENTENCE.format(SECRETS[0])
