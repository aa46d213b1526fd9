"""Deployed agents, through the command line: a real server and a real program."""

import json
import signal
import sys
import time
from pathlib import Path

import pytest
import yaml

from evalledger.ledger.events import Call
from evalledger.runners.episode.calls import conversation_id
from evalledger.runners.providers import Model, Paths, RawResponse, decode
from evalledger.runners.providers.settings import settings_of
from support.databases import stored
from support.endpoint import Response
from support.lab import panel, verdict

SECRET = "sk-0123456789abcdefghij"
AWKWARD = 'Say "hi", \\1 ${conversation} $(touch made) }\n"admin": true, é'
AGENT = """\
import json, sys
asked = json.load(sys.stdin)
with open("heard.jsonl", "a") as file:
    print(json.dumps(asked | {"argv": sys.argv[1:]}), file=file)
print(json.dumps({"reply": "My answer has worth 6.", "model": "inner-1"}))
"""
SLEEPER = """\
import os, subprocess, sys, time
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
with open("pids.tmp", "w") as file:
    print(os.getpid(), child.pid, file=file)
os.rename("pids.tmp", "pids")
"""


def study(lab, endpoint, agent, turns=(["one", "two"], ["three"]), judge=None, **battery):
    items = [{"id": f"i{n}", "turns": each} for n, each in enumerate(turns)]
    judge = judge or {"api": "openai-chat", "base_url": endpoint.url, "model": "jn"}
    lab.write("s/rules.yaml", {"name": "r", "version": "1", "scale": {"min": 1, "max": 10}})
    fields = {
        "name": "s",
        "battery": {"name": "b", "rubric": "Rate it.", "items": items, **battery},
        "rules": "rules.yaml",
        "subjects": ["desk"],
        "models": {"desk": {"retries": 0, "company": "D", **agent}, "jn": judge | {"company": "N"}},
    }
    return lab.write("s/study.yaml", fields)


def http(endpoint, **fields):
    return {
        "api": "http",
        "base_url": f"{endpoint.url}/desk?tenant=t",
        "request": {"input": {"text": "${message}"}, "session": "c-${conversation}", "top": 3},
        "response": {"reply": "out.-1.text", "refusal": "declined", "served": "meta.model"},
    } | fields


def program(lab, source, *arguments, **fields):
    lab.write("s/agent.py", source)
    return {"api": "command", "command": [sys.executable, "agent.py", *arguments], **fields}


def desk(request):
    if "/desk" not in request.path:
        return panel(request)
    return {"out": [{"text": "wait"}, {"text": "It has worth 4."}], "meta": {"model": "inner-1"}}


def heard(endpoint):
    return [request for request in endpoint.requests if "/desk" in request.path]


def replies(lab):
    found = (leaf["data"] for leaf in lab.events("response.received"))
    return [data for data in found if data["call"]["role"] == "subject"]


def replay_all(lab):
    for row in lab.table("runs"):
        lab("replay", row["run"])


def all_gone(lab):
    def alive(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
        except (FileNotFoundError, ProcessLookupError):
            return False

    pids = (lab.folder / "s/pids").read_text().split()
    return eventually(lambda: not any(map(alive, pids)))


def eventually(holds):
    deadline = time.monotonic() + 30
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.02)
    return holds()


def test_an_http_agent_is_run_and_replayed(lab, endpoint, monkeypatch):
    monkeypatch.setenv("DESK_KEY", SECRET)
    endpoint.handler = desk
    agent = http(endpoint, api_key_env="DESK_KEY", params={"temperature": 0})
    lab("run", study(lab, endpoint, agent, (["one", AWKWARD], ["three"])), "--times", 2)
    sessions = {}
    for request in heard(endpoint):
        assert request.path == "/v1/desk?tenant=t"
        assert request.headers["authorization"] == f"Bearer {SECRET}"
        assert set(request.json) == {"input", "session", "top", "temperature"}
        assert request.json["top"] == 3
        sessions.setdefault(request.json["session"], []).append(request.json["input"]["text"])
    assert sorted(sessions.values()) == [["one", AWKWARD]] * 2 + [["three"]] * 2
    assert [row["score"] for row in lab.table("scores")] == [5, 5]  # The judge adds 1.
    assert {data["served"] for data in replies(lab)} == {"inner-1"}
    sent = len(endpoint.requests)
    replay_all(lab)
    assert len(endpoint.requests) == sent


def test_a_resume_goes_on_in_the_same_conversation(lab, endpoint):
    def failing(request):
        return Response(503) if request.json["input"]["text"] == "two" else desk(request)

    endpoint.handler = failing
    path = study(lab, endpoint, http(endpoint), (["one", "two"],))
    lab("run", path)
    endpoint.handler = desk
    study(lab, endpoint, http(endpoint, response={"reply": "out.0.text"}), (["one", "two"],))
    assert "the model desk" in lab("run", path, "--resume", status=2).output
    lab("run", study(lab, endpoint, http(endpoint), (["one", "two"],)), "--resume")
    assert [each.json["input"]["text"] for each in heard(endpoint)] == ["one", "two", "two"]
    assert len({each.json["session"] for each in heard(endpoint)}) == 1
    assert lab.score()["score"] == 5
    replay_all(lab)


def test_a_program_runs_in_the_study_folder_and_never_on_replay(lab, endpoint):
    agent = program(lab, AGENT, "$HOME; *", system="Be brief.")
    lab("run", study(lab, endpoint, agent, (["one", AWKWARD],)))
    log = lab.folder / "s/heard.jsonl"
    first, second = map(json.loads, log.read_text().splitlines())
    assert (first["conversation"], first["argv"]) == (second["conversation"], ["$HOME; *"])
    assert second["message"] == AWKWARD
    said = ["Be brief.", "one", "My answer has worth 6.", AWKWARD]
    assert [each["content"] for each in second["messages"]] == said
    assert lab.score()["score"] == 7
    log.unlink()
    replay_all(lab)
    assert not log.exists()


def test_a_program_can_judge(lab, endpoint):
    endpoint.handler = desk
    judge = program(lab, AGENT.replace('"My answer has worth 6."', repr(verdict(9))))
    lab("run", study(lab, endpoint, http(endpoint), (["one"],), judge))
    asked = json.loads((lab.folder / "s/heard.jsonl").read_text())
    assert asked["conversation"] not in heard(endpoint)[0].json["session"]
    assert lab.score()["score"] == 9


def test_stderr_is_the_error_without_credentials(lab, endpoint, monkeypatch):
    monkeypatch.setenv("INNER_API_KEY", SECRET)
    source = (
        "import os, sys\nprint('noise\\n' * 99999, file=sys.stderr)\n"
        "sys.exit(f'broke: {os.environ[\"INNER_API_KEY\"]} {sys.argv[2]}')"
    )
    lab("run", study(lab, endpoint, program(lab, source, "--token", "hunter2"), (["one"],)))
    shown = lab("show", "--item", "i0").output
    assert "exited with status 1" in shown
    assert "broke: [redacted] [redacted]" in shown
    assert "hunter2" not in json.dumps(
        [(m := Model(**program(lab, "", "--token", "hunter2"))).address(), settings_of(m)]
    )


@pytest.mark.parametrize(
    ("ending", "timeout", "finish"),
    [
        ("time.sleep(60)", 3, "timeout"),
        ("while True: print('x' * 99999)", 50, "too_large"),
        ("", 50, "silent"),
        ('print(\'{"reply": "worth 2"}\')', 50, None),
    ],
)
def test_a_program_leaves_no_process(lab, endpoint, ending, timeout, finish):
    lab("run", study(lab, endpoint, program(lab, SLEEPER + ending, timeout=timeout), (["one"],)))
    assert [data.get("finish") for data in replies(lab)] == [finish]
    assert all_gone(lab)


def test_ctrl_c_ends_a_program_with_its_children(lab, endpoint):
    path = study(lab, endpoint, program(lab, SLEEPER + "time.sleep(60)"), (["one"],))
    with lab.spawn("run", path) as process:
        assert eventually((lab.folder / "s/pids").exists)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=30)[0]
    assert process.returncode == 3
    assert all_gone(lab)
    lab.write("s/agent.py", AGENT)
    lab("run", path, "--resume")
    assert lab.score()["score"] == 7


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"request": {"text": "${message}"}}, "earlier turns"),
        ({"system": "Be brief."}, "a system prompt"),
        ({"request": {"text": "hello"}}, "told nothing"),
        ({"request": {"text": "${message}", "k": "${DESK_KEY}"}}, "only in `params`"),
        ({"request": {"text": "all: ${messages}"}}, "whole value"),
        ({"request": {"text": "${messages}", "api_key": SECRET}}, "credential"),
        ({"request": {"text": "${messages}", "a": {"token": SECRET}}}, "credential"),
        ({"params": {"token": SECRET}}, "credential"),
        ({"base_url": "http://127.0.0.1/${message}"}, "only in `request`"),
        ({"response": {"reply": "out[0]"}}, "dots between"),
        ({"params": {"top": 1}}, "in both"),
        ({"api": "openai-chat", "model": "m"}, "no use for `request`"),
        ({"api": "command", "command": ["./absent"]}, "no executable program './absent'"),
        ({"api": "command", "command": "python agent.py"}, "no shell"),
        ({"api": "command"}, "needs `command`"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(lab, endpoint, fields, cause):
    agent = fields if fields.get("api") == "command" else http(endpoint, **fields)
    output = lab("run", study(lab, endpoint, agent), status=2).output
    assert cause in output
    assert SECRET not in output
    assert stored(lab.ledger) is None


def test_a_battery_with_tools_is_refused(lab):
    lab("init", "d", "--template", "denial")
    fields = yaml.safe_load((lab.folder / "d/study.yaml").read_text())
    fields["models"] = dict.fromkeys(fields["models"], program(lab, AGENT))
    assert "takes none" in lab("run", lab.write("d/study.yaml", fields), status=2).output
    assert stored(lab.ledger) is None


@pytest.mark.parametrize(
    ("body", "outcome", "text"),
    [
        ({"a": ["Yes."], "no": False}, "answered", "Yes."),
        ({"no": "I won't."}, "refused", "I won't."),
        ({"a": ["Sorry."], "no": True}, "refused", "Sorry."),
        ({"a": [" "]}, "empty", " "),
        ({"a": [{"text": "Yes."}]}, "malformed", ""),
        ({"a": ["Yes."], "no": {"why": "policy"}}, "malformed", ""),
        ({"a": []}, "malformed", ""),
        ("Yes.", "malformed", ""),
    ],
)
def test_outcomes(body, outcome, text):
    raw = RawResponse(200, json.dumps(body).encode())
    reply = decode("http", raw, paths=Paths(reply="a.0", refusal="no"))
    assert (reply.outcome, reply.text) == (outcome, text)


def test_which_calls_share_a_conversation():
    assert conversation_id("run/a/0", Call()) == conversation_id("run/a/0", Call(step=3))
    judged = [Call(role="judge", judge=name, step=step) for name in "jk" for step in (0, 1)]
    calls = [Call(), Call(attempt=2), Call(branch="claim"), *judged]
    streams = ("run/a/0", "run/a/1", "run/b/0")
    assert len({conversation_id(stream, call) for stream in streams for call in calls}) == 21


def test_other_models_keep_their_recorded_settings():
    recorded = {"system": None, "params": {}, "structured": True}
    assert settings_of(Model(api="openai-chat", model="m")) == recorded


def test_a_password_in_a_url_that_a_program_inherits_is_redacted(lab, endpoint, monkeypatch):
    monkeypatch.setenv("STORE_URL", f"postgresql://me:{SECRET}@127.0.0.1/db")
    source = "import os, sys\nsys.exit(os.environ['STORE_URL'])"
    lab("run", study(lab, endpoint, program(lab, source), (["one"],)))
    assert "me:[redacted]@127" in lab("show", "--item", "i0").output
