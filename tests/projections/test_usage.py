"""The endpoint reports 10 tokens in and 5 out, which at these prices cost 40 millionths."""

import time

import numpy as np
import pytest

from support.endpoint import Endpoint, Response, completion
from support.lab import panel, said
from support.quiz import even_sums, quiz

PRICES = {"prices": {"input": 2, "output": 4}}


def test_judges_are_apart_from_the_subject(lab):
    with Endpoint(panel) as server:
        lab("run", lab.study(server.url, model=PRICES))
    rows = lab.table("usage")
    judges = [("judge", name) for name in ("je", "jn", "js", "jw")]
    assert [(row["role"], row["model"]) for row in rows] == [("subject", "central"), *judges]
    assert sum(row["calls"] for row in rows) == len(server.requests) == 15
    for row in rows:
        assert (row["calls"], row["tokens_in"], row["tokens_out"]) == (3, 30, 15)
        assert row["cost"] == pytest.approx(120e-6)


@pytest.mark.parametrize(
    ("status", "total"), [(429, 60), (500, 60), (504, None), (None, None)], ids=str
)
def test_a_retry_is_a_call_and_used_nothing_only_if_it_was_turned_down(lab, status, total):
    failures = [Response(status, {"error": {"message": "no"}}, {"Retry-After": "0"})]
    with Endpoint(lambda request: failures.pop() if failures else even_sums(request)) as server:
        lab("run", quiz(lab, server.url, model={"retries": 1}, concurrency=1))
    (row,) = lab.table("usage")
    assert (row["calls"], row["failed"]) == (7, 1)
    assert (row["tokens_in"], row["known_tokens_in"]) == (total, 60)
    assert row["cost"] is row["known_cost"] is None


def test_a_reply_without_usage_leaves_the_total_unknown(lab):
    def reply(request):
        return completion("1") | ({"usage": None} if "0 + 1" in said(request) else {})

    with Endpoint(reply) as server:
        lab("run", quiz(lab, server.url, model=PRICES))
    (row,) = lab.table("usage")
    assert row["tokens_in"] is row["tokens_out"] is row["cost"] is None
    assert row["known_cost"] == pytest.approx(5 * 40e-6)
    assert "the others add up to tokens_in 50" in lab("usage").stdout


def test_latency_is_the_time_from_each_prompt_to_its_own_reply(lab):
    def slow(request):
        time.sleep(0.1 if "0 + 1" in said(request) else 0.02)
        return even_sums(request)

    with Endpoint(slow) as server:
        lab("run", quiz(lab, server.url, concurrency=3))
    sent, received = (
        {leaf["stream"]: np.datetime64(leaf["time"][:-1]) for leaf in lab.events(type)}
        for type in ("prompt.sent", "response.received")
    )
    seconds = [(received[id] - sent[id]) / np.timedelta64(1, "s") for id in sent]
    (row,) = lab.table("usage")
    found = [row["seconds_p50"], row["seconds_p95"]]
    assert found == pytest.approx(np.percentile(seconds, [50, 95]))
    assert found[0] >= 0.02 and found[1] >= 0.08


def test_an_import_has_calls_and_no_latency(lab):
    lab("import", lab.write("bot.csv", "item,prompt,response,score\na,Hi,Yes,1\nb,Ho,No,0\n"))
    (row,) = lab.table("usage")
    assert row["calls"] == 2
    assert row["seconds_p50"] is row["seconds_p95"] is row["tokens_in"] is row["cost"] is None
