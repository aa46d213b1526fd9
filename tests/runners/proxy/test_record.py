"""`record` around real processes."""

import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import BadInput
from evalledger.ledger.open import open_snapshot
from evalledger.projections.state.calls import read_calls
from evalledger.projections.state.runs import read_runs
from support.providers import TEXT, provider

KEYS = {
    "OPENAI_API_KEY": "sk-test-0a1b2c3d4e5f6071",
    "ANTHROPIC_API_KEY": "sk-ant-9z8y7x6w5v4u3t2s",
    "GEMINI_API_KEY": "AIzaTest1q2w3e4r5t6y7u8i",
}
SDKS = """
import anthropic, openai
from google import genai

said, ask = [], [{"role": "user", "content": "Capital?"}]
with openai.OpenAI() as o:
    said.append(o.chat.completions.create(model="m", messages=ask).choices[0].message.content)
    chunks = o.chat.completions.create(model="m", messages=ask, stream=True)
    said.append("".join(c.choices[0].delta.content or "" for c in chunks if c.choices))
    said.append(o.completions.create(model="m", prompt="Capital?").choices[0].text)
    chunks = o.completions.create(model="m", prompt="Capital?", stream=True)
    said.append("".join(c.choices[0].text for c in chunks))
    said.append(o.responses.create(model="m", input="Capital?").output_text)
    events = o.responses.create(model="m", input="Capital?", stream=True)
    said.append("".join(e.delta for e in events if e.type == "response.output_text.delta"))
with anthropic.Anthropic() as a:
    said.append(a.messages.create(model="claude", max_tokens=9, messages=ask).content[0].text)
    with a.messages.stream(model="claude", max_tokens=9, messages=ask) as stream:
        said.append(stream.get_final_text())
with genai.Client() as g:
    said.append(g.models.generate_content(model="gem", contents="Capital?").text)
    chunks = g.models.generate_content_stream(model="gem", contents="Capital?")
    said.append("".join(c.text for c in chunks))
open("said.txt", "w", encoding="utf-8").write("\\n".join(said))
"""
# Quick to start, since it imports no SDK.
ASK = """
import json, os, signal, sys, time, urllib.request

def ask(text="Capital?"):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}).encode()
    urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).read()
"""


def script(code):
    return sys.executable, "-c", ASK + code


def recorded(lab):
    with open_snapshot(lab.ledger) as snapshot:
        (run,) = read_runs(snapshot)
        return run, list(read_calls(snapshot, run.id))


@pytest.fixture(autouse=True)
def speaking(upstream):
    upstream.handler = provider


@pytest.mark.both_databases
def test_scripts_on_the_three_sdks_are_recorded_streamed_or_not(lab, upstream, monkeypatch):
    for name, key in KEYS.items():
        monkeypatch.setenv(name, key)
    done = lab("record", "--", sys.executable, "-c", SDKS)

    assert (lab.folder / "said.txt").read_text("utf-8").splitlines() == [TEXT] * 10
    run, calls = recorded(lab)
    assert f"Recorded 10 calls as run {run.id}, 6 of them to its subject's model m." in done.output
    assert (run.origin, run.state, run.subject.name) == ("proxy", "finished", "m")
    apis = "openai-chat", "openai-completions", "openai-responses", "anthropic", "gemini"
    assert [call.api for call in calls] == [api for api in apis for _ in "12"]
    assert {(c.turns, c.text, c.outcome) for c in calls} == {
        ((("user", "Capital?"),), TEXT, "answered")
    }
    assert [call.request.body for call in calls] == [each.body for each in upstream.requests]
    sent = "".join(str(request.headers) for request in upstream.requests)
    assert all(key in sent and key not in repr(calls) for key in KEYS.values())
    usage = lab.table("usage")
    assert [
        (r["role"], r["model"], r["calls"], r["tokens_in"], r["tokens_out"]) for r in usage
    ] == [
        ("subject", "m", 6, 60, 30),
        ("other", "claude", 2, 20, 10),
        ("other", "gem", 2, 20, 10),
    ]
    assert all(row["seconds_p50"] > 0 for row in usage)
    lab("replay", run.id)
    lab("verify")


def test_the_commands_exit_status_is_passed_on(lab):
    lab("record", "--", *script("ask(); sys.exit(7)"), status=7)
    run, (call,) = recorded(lab)
    assert (run.state, call.text) == ("stopped", TEXT)


def test_a_command_that_is_killed_leaves_its_finished_calls(lab):
    lab("record", "--", *script("ask(); ask(); os.kill(os.getpid(), 9)"), status=137)
    assert [call.text for call in recorded(lab)[1]] == [TEXT, TEXT]


def test_no_call_is_an_error_that_names_the_usual_causes(lab):
    output = lab("record", "--", *script(""), status=2).output
    assert all(cause in output for cause in ("--model-base-url", "cache", ".env", "{proxy}"))
    assert lab.table("runs") == []
    assert "before any call" in lab("record", "--", *script("sys.exit(9)"), status=9).output


def test_bad_input_is_refused_before_the_command_runs(lab, upstream):
    assert "Cannot run ./nothing" in lab("record", "--", "./nothing", status=2).output
    for flags in (["--subject", "a\nb"], ["--upstream", "127.0.0.1"], ["--rules", "none@1"]):
        lab("record", *flags, "--", *script("ask()"), status=2)
    assert not upstream.requests


def test_the_placeholder_is_the_proxys_address(lab, upstream):
    code = "os.environ['OPENAI_BASE_URL'] = sys.argv[1].partition('=')[2]; ask()"
    lab("record", "--upstream", f"{upstream.url}beta/x", "--", *script(code), "url={proxy}/v1")
    assert upstream.requests[0].path == "/v1beta/x/chat/completions"
    request = recorded(lab)[1][0].request
    assert (request.upstream, request.path) == ("proxy", "/v1/chat/completions")


@pytest.mark.parametrize(("failing", "sent", "kept"), [(2, 1, 1), (3, 2, 2)])
def test_calls_stop_when_the_ledger_cannot_be_written(
    lab, upstream, monkeypatch, failing, sent, kept
):
    """The commit that fails is the second call's request, or its reply."""
    commit, calls = Ledger.commit, []

    def full(ledger, *streams):
        calls.extend(stream for stream in streams if stream.id.count("/") == 2)
        if len(calls) > failing:
            raise BadInput("The disk is full.")
        commit(ledger, *streams)

    monkeypatch.setattr(Ledger, "commit", full)
    stubborn = """
signal.signal(signal.SIGTERM, signal.SIG_IGN)
for _ in range(5):
    try:
        ask()
        open("answers", "a").write("+")
    except OSError:
        pass
"""
    assert "The disk is full." in lab("record", "--", *script(stubborn), status=3).output
    assert len(upstream.requests) == sent
    assert (lab.folder / "answers").read_text() == "+"
    assert [call.ending for call in recorded(lab)[1]] == ["whole", "no_reply"][:kept]


@pytest.fixture
def recording(lab, upstream):
    """A recorder in a process group of its own, with one call finished and another open."""
    release = threading.Event()

    def second_waits(request):
        if len(upstream.requests) == 2:
            release.wait(60)
        return provider(request)

    upstream.handler = second_waits
    code = "try:\n    ask(); ask()\nexcept KeyboardInterrupt:\n    ask('Goodbye')"
    words = sys.executable, "-m", "evalledger.cli", "record", "--ledger", str(lab.ledger), "--"
    quiet = {"stderr": subprocess.DEVNULL, "start_new_session": True}
    with subprocess.Popen([*words, *script(code)], **quiet) as process:
        while len(upstream.requests) < 2:
            assert process.poll() is None
            time.sleep(0.02)
        yield process
        release.set()


@pytest.mark.parametrize("send", [os.killpg, os.kill])
def test_after_ctrl_c_the_command_can_clear_up_and_every_call_is_on_record(lab, recording, send):
    send(recording.pid, signal.SIGINT)
    assert recording.wait() == 3
    run, calls = recorded(lab)
    assert (run.state, [c.ending for c in calls]) == ("stopped", ["whole", "client_left", "whole"])


@pytest.mark.both_databases
def test_a_killed_recorder_leaves_a_run_that_can_be_graded(lab, recording):
    lab.write("checks.py", "def paris(item, turns): return 'Paris' in turns[-1]['content']")
    graders = lab.write("graders.yaml", {"scorers": {"paris": {"python": "checks.py:paris"}}})
    assert "Another process" in lab("judge", graders, "--run", "m", status=2).output
    recording.kill()
    recording.wait()
    run, calls = recorded(lab)
    assert (run.state, [call.ending for call in calls]) == ("unfinished", ["whole", "no_reply"])
    lab("judge", graders, "--run", "m")
    row = lab.score()
    assert (row["score"], row["measured"], row["pending"]) == (1, 1, 1)
    lab("verify")
