"""OpenTelemetry's traces, from its own instrumentation and written by hand."""

import json
import os
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from parsers.inputs import examples, garbled
from parsers.logs import attributes, chat, evaluation, said, span, traces
from parsers.test_imports import imported

from evalledger.ledger.events import ResponseReceived
from evalledger.ledger.open import open_snapshot
from support import endpoint
from support.endpoint import Endpoint, Response, completion, tool_call
from support.lab import Lab

MODES = ("SPAN_ONLY", "EVENT_ONLY", "NO_CONTENT")
FIGURE = ("score", "measured", "planned")


@pytest.fixture(scope="module")
def traced(made_once):
    """A folder for each way to capture content, each with a model of that name."""
    ids = count()

    def answer(request):
        question = request.json["messages"][-1]["content"]
        if question == "fail":
            return Response(500, {"error": {"message": "down"}})
        replies = {"wrong": completion("No"), "cut": completion("Ye", "length")}
        replies["weather"] = tool_call("forecast", city="Oslo")
        return replies.get(question, completion("Yes")) | {"id": f"reply-{next(ids)}"}

    def make(folder):
        script = Path(endpoint.__file__).with_name("write_traces.py")
        with Endpoint(answer) as server:
            for mode in MODES:
                (folder / mode).mkdir()
                env = os.environ | {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": mode}
                command = [sys.executable, "-P", script, server.url, mode, folder / mode]
                subprocess.run(command, env=env, check=True)

    return made_once("traces", make)


def scorer(lab):
    lab.write("s.py", "def yes(item, turns):\n    return turns[-1]['content'] == 'Yes'")
    return lab.write("s.yaml", {"scorers": {"agrees": {"python": "s.py:yes"}}})


def load(desk, *spans):
    return desk.load(desk.file(json.dumps(traces(*spans), indent=1), "traces.json"))


@pytest.mark.parametrize("mode", MODES[:2])
@pytest.mark.parametrize("forms", [("json", "json"), ("pb", "pb"), ("json", "pb")])
def test_real_traces(desk, traced, mode, forms):
    paths = traced / mode / f"traces.{forms[0]}", traced / mode / f"logs.{forms[1]}"
    desk.load(*paths)
    assert desk.cells("runs", "subject", "battery", "temperature") == [(mode, "helpdesk", 0)]
    assert desk.cells("scores", *FIGURE) == [pytest.approx((2 / 3, 3, 5))]
    outcomes = [row["outcome"] for row in desk.rows("episodes")]
    assert outcomes == ["answered", "answered", "truncated", "error", "answered"]
    assert desk.cells("tool_calls", "tool", "output") == [("forecast", "Sunny")]
    assert sum(each.tokens_in or 0 for each in desk.events(ResponseReceived)) == 50
    assert desk.details()[0] == {"why": {"opentelemetry": "correct: It was checked."}}
    size = desk.size()
    assert [run.state for run in desk.load(*traced.glob(f"{mode}/*"))] == ["present"]
    assert (desk.size(), desk.faults()) == (size, ())
    with open_snapshot(desk.ledger) as snapshot:
        leaves = b"".join(map(snapshot.leaf, range(1, size + 1)))
    assert not [text for text in (b"weather", b"Oslo", b"brief", b"canary") if text in leaves]


def test_two_imports_without_scores_are_graded_and_compared(desk, traced):
    lab = Lab(desk.folder, desk.ledger)
    desk.load(traced / "SPAN_ONLY/traces.pb")
    desk.load(traced / "EVENT_ONLY/logs.json")
    assert len({row["item"] for row in desk.rows("episodes")}) == 5
    lab(
        "judge",
        scorer(lab),
        "--battery",
        "helpdesk",
    )
    graded = [row for row in desk.rows("scores") if row["metric"] == "agrees"]
    assert [(row["score"], row["measured"]) for row in graded] == [pytest.approx((2 / 3, 3))] * 2
    compared = lab("compare", *MODES[:2], "--metric", "agrees", "--format", "json").stdout
    (row,) = json.loads(compared)
    assert (row["paired"], row["n"], row["delta"]) == (True, 3, 0)


def test_real_traces_without_content(desk, traced):
    (scored,) = desk.load(traced / "NO_CONTENT")
    assert desk.cells("scores", *FIGURE) == [pytest.approx((2 / 3, 3, 5))]
    assert "3 of 5 replies have no text" in desk.said[-1]
    desk.load(traced / "NO_CONTENT/traces.pb", values={"run": "bare"})
    ends = [row["outcome"] for row in desk.rows("episodes") if row["run"] != scored.run]
    assert sorted(ends) == ["error", "truncated", "unknown", "unknown", "unknown"]
    lab = Lab(desk.folder, desk.ledger)
    scorers = scorer(lab)
    assert "no responses on record" in lab("judge", scorers, "--run", scored.run, status=2).output
    assert "no model call" in desk.refusal(traced / "NO_CONTENT/logs.pb")


def test_the_collector_s_files(desk, traced):
    folder = traced / "EVENT_ONLY"
    lines = [(folder / name).read_text() for name in ("traces.json", "logs.json")]
    desk.load(desk.file("\n".join([*lines, '{"resourceMetrics": []}\n']), "all.json"))
    assert [run.state for run in desk.load(desk.file("\r".join(lines), "cr.json"))] == ["present"]
    parts = [(folder / name).read_bytes() for name in ("traces.pb", "logs.pb")]
    framed = b"".join(len(part).to_bytes(4) + part for part in parts)
    (path := desk.folder / "all.bin").write_bytes(framed)
    assert [run.state for run in desk.load(path)] == ["present"]
    for cut in (framed[:-9], parts[0][:-9]):
        path.write_bytes(cut)
        assert "not valid OTLP protobuf" in desk.refusal(path)


@examples(30)
@given(data=st.data())
def test_damaged_protobuf_is_read_or_refused(traced, data):
    imported({"t.pb": data.draw(garbled((traced / "SPAN_ONLY/traces.pb").read_bytes()))})


def test_calls_in_one_trace_are_episodes_and_a_result_must_fit_one(desk):
    failed = evaluation({"score.value": 0.0})
    failed["attributes"] += attributes({"error.type": "timeout"})
    load(
        desk,
        span(1, {}, events=[evaluation({"score.value": 0.0})]),
        span(2, {}, parentSpanId=f"{1:016x}", events=[evaluation({"score.label": "pass"})]),
        span(3, chat("One?", "1"), parentSpanId=f"{2:016x}"),
        span(4, chat("One?", "2"), parentSpanId=f"{1:016x}", events=[failed]),
    )
    assert desk.cells("episodes", "item", "repeat", "score") == [
        ("item#1", 1, 1),
        ("item#1", 2, None),
    ]
    assert [note.split(", ")[1][:8] for note in desk.said] == ["1 fit no", "1 failed"]


def test_a_tool_loop_across_traces_with_a_failed_tool_and_a_retry(desk):
    asks = {"role": "assistant", "parts": [{"type": "tool_call", "id": "c", "name": "ls"}]}
    result = {
        "role": "user",
        "parts": [{"type": "tool_call_response", "id": "c", "response": "No"}],
    }
    again = chat("Go", "Done") | {"input.messages": [said("user", "Go"), asks, result]}
    load(
        desk,
        span(1, chat("Go", "") | {"output.messages": [asks]}),
        span(2, {"operation.name": "execute_tool", "tool.call.id": "c"}, status={"code": 2}),
        span(3, again | {"output.messages": []}, trace=2, status={"code": 2}),
        span(4, again, trace=3),
        span(5, {"operation.name": "execute_tool", "tool.call.id": "c"}),
    )
    assert desk.cells("episodes", "outcome") == [("answered",)]
    assert desk.cells("tool_calls", "tool", "output", "outcome") == [("ls", "No", "failed")]


def test_one_question_about_two_images_is_two_items(desk):
    def about(image):
        parts = [{"type": "text", "content": "What?"}, {"type": "uri", "uri": image}]
        return chat("", "A cat") | {"input.messages": [{"role": "user", "parts": parts}]}

    load(desk, span(1, about("a.png")), span(2, about("b.png")), span(3, about("a.png")))
    assert sorted(desk.cells("episodes", "repeat")) == [(1,), (1,), (2,)]


def test_an_attribute_that_was_cut_short_is_no_reply(desk):
    load(desk, span(1, chat("Go", "") | {"output.messages": '[{"role": "assistant", "par'}))
    assert desk.cells("episodes", "outcome") == [("unknown",)]


def test_the_older_events_of_each_message(desk):
    def event(name, body):
        ids = {"traceId": f"{1:032x}", "spanId": f"{1:016x}"}
        return ids | {"eventName": name, "body": attributes({"": body})[0]["value"]}

    choice = {"index": 0, "finish_reason": "length", "message": {"content": "Ye"}}
    events = [event("gen_ai.user.message", {"content": "Go"}), event("gen_ai.choice", choice)]
    lines = (
        traces(span(1, {"operation.name": "chat"})),
        {"resourceLogs": [{"scopeLogs": [{"logRecords": events}]}]},
    )
    desk.load(desk.file("\n".join(map(json.dumps, lines)), "all.jsonl"))
    assert desk.cells("messages", "text") == [("Go",), ("Ye",)]
    assert desk.cells("episodes", "outcome") == [("truncated",)]
