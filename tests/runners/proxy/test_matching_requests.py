"""Which requests count as the same one."""

import json

import pytest

from evalledger.projections.state.calls import WireRequest
from evalledger.runners.proxy.matching import differences, key, normalised

GRADER = """
You are assessing a submitted answer on a given task based on a criterion.
Each field has a marker that contains the code ({code}).
[BEGIN SUBMISSION ({code})] {answer}"""


def request(body, path="/v1/chat/completions", query=""):
    return normalised(WireRequest("openai", "POST", path, query, json.dumps(body).encode()))


def graded(code, answer="4", before=""):
    return request({"messages": [{"content": before + GRADER.format(code=code, answer=answer)}]})


def gemini(*ids, argument="x"):
    calls = [{"functionCall": {"id": id, "args": {"id": argument}}} for id in ids[:2]]
    return request({"parts": [*calls, *({"functionResponse": {"id": id}} for id in ids[2:])]})


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (request({"a": 1, "b": 2}, query="x=1&y=2"), request({"b": 2, "a": 1}, query="y=2&x=1")),
        (graded("0123abcd"), graded("ffff0000")),
        (gemini("a", "b", "a", "b"), gemini("q", "p", "q", "p")),
    ],
)
def test_what_is_drawn_afresh_on_each_run_is_ignored(one, other):
    assert key(one) == key(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (request([1, 2]), request([2, 1])),
        (request({}), request({}, path="/v1/completions")),
        (request({}), request({}, query="alt=sse")),
        (graded("0123abcd", "(deadbeef)"), graded("0123abcd", "(0badf00d)")),
        (
            graded("0123abcd", "contains the code (deadbeef)"),
            graded("0123abcd", "contains the code (0badf00d)"),
        ),
        (graded("0123abcd", before="Quote:"), graded("ffff0000", before="Quote:")),
        (gemini("a", "b", "a", "b"), gemini("a", "b", "b", "a")),
        (gemini("a", argument="x"), gemini("a", argument="y")),
    ],
)
def test_anything_else_makes_another_request(one, other):
    assert key(one) != key(other)


def test_a_difference_is_shown_where_it_begins():
    recorded = request({"prompt": "a" * 100 + "old" + "z" * 100, "seed": 1})
    sent = request({"prompt": "a" * 100 + "new" + "z" * 100})

    assert list(differences(recorded, sent)) == [
        f"body.prompt: recorded …{'a' * 30}old{'z' * 47}…, now …{'a' * 30}new{'z' * 47}…",
        "body.seed: recorded 1, now nothing",
    ]
