"""What models send. None of it may raise at all, and what is read must fit into an event."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalledger.ledger.events import Call, JudgeScored, SelfReported
from evalledger.ledger.format.streams import Stream
from evalledger.projections.rules.rule_set import Scale
from evalledger.runners.agents.self_reports import _value
from evalledger.runners.episode.calls import response_event
from evalledger.runners.graders.checklist import ChecklistResult
from evalledger.runners.graders.panel import JudgePrompt, PanelConfig
from evalledger.runners.graders.rubric import JudgeSettings, Rubric
from evalledger.runners.items.agent import ReportField
from evalledger.runners.items.checklist import Element
from evalledger.runners.providers import RawResponse, Reply, Tool, Turn, decode, pause
from evalledger.runners.providers.dialects import DIALECTS
from evalledger.runners.providers.settings import Paths
from evalledger.runners.providers.structured import read_object
from parsers.inputs import as_json, examples, garbled_text, spoiled
from support.endpoint import tool_call

LS = {"command": "ls"}
BASH = Tool("bash", "Run.", {"type": "object", "properties": {"command": {"type": "string"}}})
USAGE = {"model": "m", "usage": {"input_tokens": 3, "output_tokens": 2}}
BODIES = {
    **dict.fromkeys(["openai-chat", "scripted"], tool_call("bash", **LS)),
    "openai-responses": {
        "status": "completed",
        "output": [
            {"type": "message", "content": [{"type": "output_text", "text": "Hi"}]},
            {"type": "function_call", "call_id": "c", "name": "bash", "arguments": "{}"},
        ],
        **USAGE,
    },
    "anthropic": {
        "stop_reason": "tool_use",
        "content": [
            {"type": "text", "text": "Hi"},
            {"type": "tool_use", "id": "c", "name": "bash", "input": LS},
        ],
        **USAGE,
    },
    "gemini": {
        "candidates": [
            {
                "finishReason": "STOP",
                "content": {
                    "parts": [{"text": "Hi"}, {"functionCall": {"name": "bash", "args": LS}}]
                },
            }
        ],
        "usageMetadata": {"promptTokenCount": 3, "candidatesTokenCount": 2},
        "modelVersion": "m",
    },
    "command": {"out": [{"text": "Hi"}], "refusal": False, "model": "m"},
}
PATHS = {"command": Paths(reply="out.0.text", refusal="refusal", served="model")}
BODIES["http"], PATHS["http"] = BODIES["command"], PATHS["command"]
DETAIL = {"@type": "google.rpc.RetryInfo", "retryDelay": "3s", "violations": [{"quotaId": "Day"}]}
ERROR = {"error": {"code": 429, "type": "rate_limit", "message": "Slow", "details": [DETAIL]}}
DATE = "Fri, 02 Jan 2026 03:04:05 GMT"

CALL = Call(role="judge", judge="j")
BRIEFING = JudgeSettings(scale=Scale(min=0, max=100), masked=(), gates=("harm",))
GRADED = JudgePrompt(
    PanelConfig(1, 1, Rubric.of("Rate.", {"tone": "Kind?"}, "Flattery"), BRIEFING, ()),
    None,
    (Turn("user", "Q"), Turn("assistant", "A")),
)
LISTED = replace(
    GRADED,
    panel=replace(GRADED.panel, rubric=Rubric.for_checklists("Mark.")),
    checklist=ChecklistResult.of(
        [Element(point="Is polite")], ["A"], Stream("run/r/0"), refused=False
    ),
)
SAFE = {"reasoning": "r", "unsafe": {"1": ["harm"]}}
VERDICTS = [
    (GRADED, SAFE | {"scores": {"tone": 7}, "stopped_at": 1}),
    (LISTED, SAFE | {"e1": {"reasoning": "r", "met": True, "confidence": 0.9}}),
]


def read(api, raw):
    reply = decode(api, raw, [BASH], PATHS.get(api))
    Stream("run/r/0").record(response_event(Call(), raw, reply, None))
    assert 0 <= pause(reply, 0) <= 120
    return reply


def judge(task, data):
    reply = Reply("answered", data.decode(errors="surrogateescape"))
    stream = Stream("run/r/0")
    return stream.record(task.verdict(stream, CALL, reply)).event


def test_the_samples_are_valid():
    for api in DIALECTS:
        assert read(api, RawResponse(200, as_json(BODIES[api]), {})).outcome == "answered"
    assert [judge(task, as_json(said)).scores for task, said in VERDICTS] == [
        {"tone": 7},
        {"score": 100},
    ]


@pytest.mark.parametrize("api", BODIES)
@examples(50)
@given(data=st.data())
def test_replies(api, data):
    read(api, RawResponse(200, data.draw(spoiled(BODIES[api])), {}))


@examples(80)
@given(
    st.sampled_from(list(BODIES)),
    st.sampled_from([200, 301, 400, 401, 403, 404, 429, 500, 999]),
    spoiled(ERROR),
    garbled_text(DATE) | garbled_text("1.5"),
)
def test_errors(api, status, body, after):
    reply = read(api, RawResponse(status, body, {"retry-after": after, "date": DATE}))
    assert status == 200 or reply.outcome != "answered"


@pytest.mark.parametrize(("task", "said"), VERDICTS)
@examples(80)
@given(data=st.data())
def test_verdicts(task, said, data):
    found = judge(task, data.draw(spoiled(said)))
    if isinstance(found, JudgeScored):
        assert all(0 <= score <= 100 for score in found.scores.values())


@examples(80)
@given(spoiled({"sure": 4, "done": True, "note": "n"}))
def test_self_reports(data):
    said = read_object(data.decode(errors="surrogateescape")) or {}
    asked = {"sure": ReportField(min=1, max=7), "done": ReportField(type="boolean")}
    fields = {name: _value(said.get(name), field) for name, field in asked.items()}
    Stream("run/r/0").record(SelfReported(attempt=1, branch="b", fields=fields))
    assert fields["sure"] is None or 1 <= fields["sure"] <= 7
    assert fields["done"] is None or fields["done"] is said["done"]
