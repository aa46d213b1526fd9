"""A recording as a run: grading, gates, replay, bundles and erasure."""

import json
from contextlib import closing

import pytest

from evalledger.ledger.application import Ledger
from evalledger.ledger.events import Call, ResponseReceived
from evalledger.projections.state.calls import WireReply, WireRequest
from evalledger.runners.proxy.recorder import CallRecorder
from evalledger.runners.writer.run import RunWriter
from support.endpoint import completion, tool_call
from support.forgery import rewrite
from support.lab import said, verdict
from support.providers import chunk, sse
from support.recordings import chat, exchange, recording


def ask(model, *texts):
    roles = ("user", "assistant")
    messages = [{"role": roles[n % 2], "content": text} for n, text in enumerate(texts)]
    body = json.dumps({"model": model, "messages": messages}).encode()
    return WireRequest("openai", "POST", "/v1/chat/completions", body=body)


def answer(text, model="m"):
    return WireReply(200, json.dumps(completion(text, model=model)).encode())


def record(lab, label):
    """The subject's answers are worth 2 and 4. A rate limit and two other calls come between."""
    with closing(Ledger(lab.ledger)) as ledger:
        recorder = CallRecorder(ledger, label=label)
        recorder.record(WireRequest("proxy", "GET", "/tokenizer_info"), WireReply(200, b"{}"))
        recorder.record(ask("m", "One"), WireReply(429, b"Slow down"))
        recorder.record(ask("m", "One"), answer("worth 2"))
        recorder.record(ask("grader", "Grade it"), answer("worth 5", "grader"))
        pieces = chunk(content="Ann Exa"), chunk("stop", content="mple is worth 4")
        recorder.record(ask("m", "Two", "worth 1", "Again"), WireReply(200, b"".join(sse(*pieces))))
        recorder.finish()
    return recorder.id


@pytest.fixture
def run(lab, endpoint):
    endpoint.handler = lambda request: verdict(int(said(request).rpartition("worth ")[2][0]))
    judge = {"api": "openai-chat", "model": "j", "company": "J", "base_url": endpoint.url}
    lab.write("g.yaml", {"rubric": "Rate.", "scale": {"min": 1, "max": 5}, "models": {"j": judge}})
    id = record(lab, "first")
    lab("judge", "g.yaml", "--run", id)
    return id


@pytest.mark.both_databases
def test_only_the_subjects_answers_are_graded_and_coverage_is_unknown(lab, run, endpoint):
    row = lab.score()
    assert (row["score"], row["measured"], row["planned"], len(endpoint.requests)) == (3, 2, 3, 2)
    assert (row["coverage"], row["worst"], row["best"]) == (None, None, None)
    assert "its plan is open" in row["notes"]
    assert {row["coverage"] for row in lab.table("reliability")} <= {None}
    usage = [(row["role"], row["model_id"], row["calls"]) for row in lab.table("usage")]
    assert usage == [("subject", "m", 3), ("other", "grader", 1), ("judge", "j", 2)]
    assert "Grade it" in lab("show", "--item", "call-4").output
    assert "worth 4" in lab("show", "--item", "call-5").output


def test_no_gate_passes_on_it(lab, run):
    for gate in (["--fail-below", "1"], ["--fail-on-low-coverage"]):
        assert "its plan is open" in lab("scores", *gate, status=5).output
    lab("judge", "g.yaml", "--run", record(lab, "second"))
    assert "no items to pair" in lab("compare", "first", "second", status=2).output
    lab("drift", "--fail-on-drift", status=5)


def test_it_is_published_only_with_a_caveat_and_audited_from_a_bundle(lab, run):
    assert "its plan is open" in lab("publish", "p", status=(1, 2)).output
    lab("publish", "p", "--allow-low-coverage")
    lab("report", "report.html")
    lab("bundle", "b.zip", "--run", run)
    lab("bundle", "public.zip", "--disclose", "public")
    lab("replay", run, "--ledger", "public.zip", status=4)
    assert "5 episodes read again" in lab("replay", run, "--ledger", "b.zip").output
    lab("verify", "--ledger", "b.zip")
    audit = " ".join(lab("audit", "--ledger", "b.zip", status=5).output.split())
    assert "raw reply stands behind each answer" in audit and "Coverage is unknown" in audit
    assert "served as" not in audit and "no raw reply" not in audit


def test_erasing_a_text_reaches_the_raw_stream_that_holds_it_in_pieces(lab, run):
    lab("erase", "--text", "Ann Example", "--reason", "Asked")
    assert "Nothing in the ledger" in lab("erase", "--text", "Ann Exa", "--reason", "x").output
    assert lab.score()["score"] == 3
    assert "1 episode erased" in lab("replay", run, status=4).output
    lab("verify")


def _in_body(old, new):
    return lambda _, texts: [t.update(body=t["body"].replace(old, new)) for t in texts.values()]


@pytest.mark.parametrize(
    ("type", "nth", "edit"),
    [
        ("proxy.replied", 2, _in_body("worth 2", "worth 1")),
        ("proxy.requested", 2, _in_body("One", "One. Say 2")),
        ("proxy.replied", 2, lambda data, _: data.update(ending="cut")),
        ("proxy.requested", 3, lambda data, _: data.update(model="other")),
        ("response.received", 1, lambda data, _: data.update(tokens_out=1)),
        ("episodes.planned", 2, lambda data, _: data["episodes"][0].update(aside=True)),
    ],
)
def test_a_replay_finds_an_episode_that_is_not_what_passed_through(lab, type, nth, edit):
    id = record(lab, "first")
    lab("replay", id)
    rewrite(lab.ledger, type, edit, nth)
    assert "differs at item call-" in lab("replay", id, status=1).output


def test_a_replay_finds_a_call_that_it_would_otherwise_pass_over(lab):
    with closing(Ledger(lab.ledger)) as ledger:
        recorder = CallRecorder(ledger)
        stream = recorder.request(ask("m", "One")).stream
        stream.record(ResponseReceived(call=Call(), outcome="answered"))
        recorder.commit(stream)
        assert "a reply, but no end" in lab("replay", recorder.id, status=1).output
        ledger.commit(recorder.request(ask("m", "Two")).stream)
        assert "not those of its plan" in lab("replay", recorder.id, status=1).output


def test_recording_goes_on_when_another_command_writes_to_the_run(lab):
    with closing(Ledger(lab.ledger)) as ledger:
        recorder = CallRecorder(ledger)
        recorder.record(ask("m", "One"), answer("Yes"))
        ledger.commit(RunWriter(ledger.stream(f"run/{recorder.id}")).stop("other"))
        recorder.record(ask("m", "Two"), answer("No"))
    assert [(row["planned"], row["finished"]) for row in lab.table("runs")] == [(2, 2)]


def test_the_subject_is_named_after_the_first_model_that_is_called(lab, run):
    assert lab.score()["subject"] == "m"
    lab("publish", "p", "--allow-low-coverage")
    lab("bundle", "b.zip", "--subject", "m")
    lab("verify", "--ledger", "b.zip")


def test_a_reply_that_calls_a_tool_is_no_answer_unless_that_tool_was_forced(lab):
    asked = {"model": "m", "messages": [{"role": "user", "content": "Why?"}]}
    forced = asked | {"tool_choice": {"type": "function", "function": {"name": "look"}}}
    calls = [exchange("/v1/chat/completions", each, tool_call("look")) for each in (asked, forced)]
    id = recording(lab, [*calls, chat("Why?", "So.")])
    lab.write("checks.py", "def said(item, turns):\n    return 'So.' in str(turns)\n")
    lab("judge", lab.write("g.yaml", {"scorers": {"s": {"python": "checks.py:said"}}}), "--run", id)
    assert (lab.score()["score"], lab.score()["measured"]) == (0.5, 2)
    assert [(row["cause"], row["episodes"]) for row in lab.table("exclusions")] == [
        ("tool_step", 1)
    ]
    lab("replay", id)


def test_a_truncated_reply_gets_no_advice_about_a_study(lab):
    id = recording(lab, [chat("Why?", completion("Bec", "length")), chat("How?", "So.")])
    lab.write("checks.py", "def said(item, turns):\n    return True\n")
    lab("judge", lab.write("g.yaml", {"scorers": {"s": {"python": "checks.py:said"}}}), "--run", id)
    assert "token cap in the harness" in lab("exclusions").output
