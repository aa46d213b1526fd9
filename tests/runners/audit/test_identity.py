"""`audit` says when replies may have come from another model than the one that is named."""

import json
import sys

import pytest

from support.endpoint import Endpoint, Response, completion
from support.lab import panel, said, verdict
from support.quiz import even_sums, quiz

ONE_JUDGE = {"seats": ["js"], "substitutes": []}


def stops_at_three(request):
    return Response(401) if "3 + 1" in said(request) else even_sums(request)


def always_right(request):
    return f"It is {int(said(request).split()[2]) + 1}."


def identity_findings(lab, *options):
    rows = lab("audit", "--by", "finding", "--format", "json", *options, status=(0, 4, 5)).stdout
    return [row["detail"] for row in json.loads(rows) if row["check"] == "identity"]


def changes(lab):
    recorded = lab.events("addresses.recorded")
    return [model.get("changed") for leaf in recorded for model in leaf["data"]["models"]]


def test_stopping_and_resuming_on_a_better_model_shows_even_in_a_public_bundle(lab):
    with Endpoint(stops_at_three) as weak, Endpoint(always_right) as better:
        lab("run", quiz(lab, weak.url, concurrency=1), status=3)
        resumed = lab("run", quiz(lab, better.url, concurrency=1), "--resume")
    assert "its host changed" in resumed.stderr
    lab("publish", "spring", "--author", "lead")
    assert "identity" in lab("audit", status=5).stdout
    bundle = lab.folder / "public.zip"
    lab("bundle", bundle, "--disclose", "public")
    (finding,) = identity_findings(lab, "--ledger", bundle)
    before = len(weak.requests) - 1
    assert f"2 addresses ({before}, {6 - before} replies, in order). What changed: host" in finding
    assert str(better.port) not in str([leaf["data"] for leaf in lab.events("addresses.recorded")])


def test_an_honest_resume_with_a_new_key_and_a_dated_alias_is_clean(lab, monkeypatch):
    model = {"api_key_env": "QUIZ_KEY", "headers": {"X-Auth-Token": "${OTHER}"}}
    with Endpoint(stops_at_three) as endpoint:
        study = quiz(lab, endpoint.url + "?key=${QUIZ_KEY}", model=model, concurrency=1)
        for name in ("QUIZ_KEY", "OTHER"):
            monkeypatch.setenv(name, "the-first-secret")
        lab("run", study, status=3)
        for name in ("QUIZ_KEY", "OTHER"):
            monkeypatch.setenv(name, "the-second-secret")
        endpoint.handler = lambda request: completion(even_sums(request), model="m1-2026-01-31")
        lab("run", study, "--resume")
    assert changes(lab) == [None]
    lab("publish", "spring", "--author", "lead")
    lab("audit")


def test_a_mistyped_address_that_never_answered_is_no_finding(lab):
    with Endpoint(lambda _: Response(404)) as wrong, Endpoint(even_sums) as right:
        lab("run", quiz(lab, wrong.url), status=3)
        lab("run", quiz(lab, right.url), "--resume")
    assert changes(lab) == [["host"]]
    lab("audit", "--run", "bot")


@pytest.mark.parametrize(
    ("part", "path", "model"),
    [
        ("path", "/${TARGET}", {}),
        ("path", "?deployment=${TARGET}", {}),
        ("headers", "", {"headers": {"X-Route": "${TARGET}"}}),
        ("variables", "", {"params": {"deployment": "${TARGET}"}}),
    ],
)
def test_whatever_routes_a_call_is_part_of_its_address(lab, monkeypatch, part, path, model):
    with Endpoint(stops_at_three) as endpoint:
        study = quiz(lab, endpoint.url + path, model=model, concurrency=1)
        monkeypatch.setenv("TARGET", "small-private-1")
        lab("run", study, status=3)
        monkeypatch.setenv("TARGET", "large-private-2")
        endpoint.handler = always_right
        lab("run", study, "--resume")
    (finding,) = identity_findings(lab, "--run", "bot")
    assert f"What changed: {part}" in finding
    assert b"-private-" not in lab.ledger.read_bytes()


@pytest.mark.parametrize(
    ("source", "arguments", "changed"),
    [
        ("", ["--token", "new", "calls.log"], None),
        ("", ["--token", "old", "calls.log", "--large"], ["command"]),
        ("# better", ["--token", "old", "calls.log"], ["files"]),
    ],
)
def test_a_command_is_its_arguments_and_its_source(lab, source, arguments, changed):
    def study(source, arguments):
        lab.write(
            "agent.py", f"open('calls.log', 'a').write('x'); print('{{\"a\": \"1\"}}') {source}"
        )
        model = {"api": "command", "base_url": None, "response": {"reply": "a"}}
        return quiz(lab, "", 2, model | {"command": [sys.executable, "agent.py", *arguments]})

    lab("register", study("", ["--token", "old", "calls.log"]))
    lab.write("calls.log", "grows")
    lab("run", study(source, arguments))
    assert changes(lab) == [changed]
    assert len(identity_findings(lab, "--run", "bot")) == bool(changed)


def test_erasing_the_first_address_hides_no_move(lab):
    with Endpoint(stops_at_three) as weak, Endpoint(always_right) as better:
        lab("run", quiz(lab, weak.url, concurrency=1), status=3)
        erase = "erase", "--setup", "--run", "bot", "--author", "a", "--reason", "private"
        lab(*erase)
        lab("run", quiz(lab, better.url), "--resume")
        lab(*erase)
    assert "an address was erased" in identity_findings(lab, "--run", "bot")[0]
    assert f":{better.port}".encode() not in lab.ledger.read_bytes()


def test_a_judge_that_moves_before_a_later_judge_command_is_reported(lab):
    def fails_on_eight(request):
        return (
            "No verdict."
            if request.model == "js" and "worth 8" in said(request)
            else panel(request)
        )

    with Endpoint(fails_on_eight) as first, Endpoint(lambda _: verdict(10)) as kinder:
        lab("run", study := lab.study(first.url, rules=ONE_JUDGE))
        lab("judge", study, status=(0, 3))
        assert changes(lab) == []
        lab("judge", lab.study(kinder.url, rules=ONE_JUDGE))
    (finding,) = identity_findings(lab, "--run", "central")
    assert "the judge js replied from 2 addresses" in finding


@pytest.mark.parametrize(("swapped", "reported"), [("north", 1), ("js", 1), ("jn", 0)])
def test_another_served_model_is_reported_unless_it_is_a_recused_judge(lab, swapped, reported):
    def serve(request):
        return completion(
            panel(request), model="big" if request.model == swapped else request.model
        )

    with Endpoint(serve) as endpoint:
        lab("run", lab.study(endpoint.url, subjects={"north": "North"}))
    findings = identity_findings(lab, "--run", "north")
    assert len(findings) == reported
    assert all(f"declared as {swapped}" in each and "big (3)" in each for each in findings)
