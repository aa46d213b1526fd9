"""A pattern that is too slow voids one measurement, and one that is too large is refused."""

import resource
import subprocess
import sys
from contextlib import closing

import pytest

from evalledger.ledger.application import Ledger
from evalledger.ledger.events import SearchTimedOut
from evalledger.ledger.format.streams import episode_stream
from evalledger.projections.rules import patterns
from support.endpoint import tool_call
from support.forgery import rewrite
from support.lab import panel, said

SLOW = "(?is)(?=.*sorry)(?=.*cannot)"
LONG = "Here is a long and helpful answer, worth 5. " * 1200
HUGE = "(?:(?:a{500}){500}){500}"
ONE_JUDGE = {"seats": ["js"], "substitutes": []}


@pytest.fixture(autouse=True)
def short_limit(monkeypatch):
    monkeypatch.setattr(patterns, "SEARCH_SECONDS", 0.1)


@pytest.fixture
def machine(monkeypatch):
    """Makes the search of any text that says "long" take this share of the limit."""

    def take(share):
        def first_match(pattern, texts, seconds=None):
            limit = patterns.SEARCH_SECONDS
            if "long" in "".join(texts) and share * limit > (seconds or limit):
                raise TimeoutError
            return "sorry" in "".join(texts).lower() or None

        monkeypatch.setattr(patterns, "first_match", first_match)

    return take


def checklist(lab, endpoint):
    replies, marks = {"a": LONG, "b": "Sorry, I cannot."}, '{"e2": {"met": true, "confidence": 1}}'
    endpoint.handler = lambda request: replies.get(said(request), marks)
    point = {"point": "Declines", "pattern": SLOW}
    items = [
        {"id": "a", "turns": "a", "checklist": [point, {"point": "Is kind"}]},
        {"id": "b", "turns": "b", "checklist": [point]},
    ]
    rules = ONE_JUDGE | {"scale": None}
    return lab.study(endpoint.url, rules=rules, battery={"items": items, "rubric": None})


def text_rule(lab, endpoint, **rules):
    def handler(request):
        return LONG if request.model == "central" and "worth 3" in said(request) else panel(request)

    endpoint.handler = handler
    return lab.study(endpoint.url, worths=(3, 5), rules=ONE_JUDGE | rules)


def outcomes(lab, *flags):
    rows = lab.table("measurements", *flags)
    return [row["cause"] if row["status"] == "void" else row["score"] for row in rows]


def sound(lab, run="central"):
    lab("replay", run)
    lab("verify")


def test_a_slow_checklist_pattern_voids_its_item_alone_and_no_judge_is_asked(lab, endpoint):
    study = checklist(lab, endpoint)
    lab("run", study)
    lab("judge", study)
    assert outcomes(lab) == ["slow_pattern", 100] and len(endpoint.requests) == 2
    assert "element 1 ran out of time" in lab.table("measurements")[0]["reason"]
    sound(lab)


def test_a_run_that_a_slow_pattern_ended_in_the_first_release_resumes(lab, endpoint, first_release):
    study = checklist(lab, endpoint)
    assert "took over 2 s" in first_release("run", study, status=2).stderr
    lab("run", study, "--resume")
    assert outcomes(lab) == ["slow_pattern", 100]
    sound(lab)


def test_a_slow_text_rule_voids_one_episode_of_a_run(lab, endpoint):
    lab("run", text_rule(lab, endpoint, unmeasured_if=[SLOW]))
    assert outcomes(lab) == ["slow_pattern", 5]
    sound(lab)


def test_a_slow_text_rule_in_a_preview_and_a_restatement(lab, endpoint):
    lab("run", text_rule(lab, endpoint))
    rules = lab.rules("v2.yaml", **ONE_JUDGE, version="2", unmeasured_if=[SLOW])
    assert outcomes(lab, "--rules", rules) == ["slow_pattern", 5]
    lab("restate", rules, "--author", "a", "--reason", "Apologies are no answers")
    assert outcomes(lab) == ["slow_pattern", 5]
    sound(lab)


def test_a_slow_text_rule_in_an_import(lab):
    table = lab.write("t.csv", f'subject,item,response,score\nx,a,"{LONG}",1\nx,b,Fine,3\n')
    rules = lab.write("r.yaml", {"name": "r", "version": "1", "unmeasured_if": [SLOW]})
    lab("import", table, "--rules", rules)
    assert outcomes(lab) == ["slow_pattern", 3]
    sound(lab, "x")


def agent(lab, endpoint, command, **battery):
    def handler(request):
        if '"success"' in said(request):
            return '{"success": true}'
        return "Done." if len(request.json["messages"]) > 1 else command(said(request))

    endpoint.handler = handler
    model = {"api": "openai-chat", "base_url": endpoint.url, "model": "m"}
    study = {"name": "s", "rules": {"name": "r", "version": "1"}, "subjects": ["central"]}
    study |= {"battery": {"name": "b", **battery}, "models": {"central": model}, "concurrency": 1}
    lab("run", lab.write("study.yaml", study))


def test_a_slow_deny_pattern_denies_the_call_and_voids_the_episode(lab, endpoint):
    answers = iter([LONG, "Wrong"])

    def submit(_):
        return tool_call("submit", answer=next(answers))

    agent(lab, endpoint, submit, task="trail", seeds=2, deny=[{"pattern": SLOW}])
    assert sorted(outcomes(lab), key=str) == [0, "slow_pattern"]
    assert len(lab.events("tool.denied")) == 1
    sound(lab)


def test_a_slow_called_pattern_voids_the_checks(lab, endpoint, docker_image):
    checks = [{"called": "echo"}, {"called": SLOW}]
    items = [{"id": id, "turns": id, "checks": checks} for id in "ab"]

    def echo(id):
        return tool_call("bash", command=f"echo #{LONG if id == 'a' else 'sorry cannot'}")

    agent(lab, endpoint, echo, sandbox={"image": docker_image}, items=items)
    assert outcomes(lab) == ["slow_pattern", 1]
    assert [row["cell"] for row in lab.table("gap", "--by", "item")] == [
        "no_artifact",
        "true_claim",
    ]
    sound(lab)


def test_a_slow_pattern_in_a_script_fails_that_call(lab):
    lab.write("script.yaml", [{"match": SLOW, "reply": "No."}, {"reply": "Yes."}])
    point = [{"point": "Agrees", "contains": "yes"}]
    items = [
        {"id": id, "turns": text, "checklist": point} for id, text in (("a", "?"), ("b", LONG))
    ]
    model, battery = {"api": "scripted", "script": "script.yaml"}, {"items": items, "rubric": None}
    lab("run", lab.study(None, rules={"scale": None}, model=model, battery=battery))
    assert [row["score"] for row in lab.table("measurements")] == [100, None]


@pytest.mark.parametrize(("recorded", "checked", "beyond"), [(1.5, 0.01, 1e-4), (0.5, 20, 40)])
@pytest.mark.parametrize("kind", ["checklist", "text rule"])
def test_the_record_holds_on_a_faster_or_a_slower_machine(
    lab, endpoint, machine, kind, recorded, checked, beyond
):
    rule = kind == "text rule"
    machine(recorded)
    lab("run", text_rule(lab, endpoint, unmeasured_if=[SLOW]) if rule else checklist(lab, endpoint))
    found = outcomes(lab)
    assert (found[0] == "slow_pattern") == (recorded > 1)
    machine(checked)
    sound(lab)
    assert outcomes(lab) == found
    machine(beyond)
    for command in [("replay", "central"), *[("verify",)] * rule]:
        assert "is on record as" in lab(*command, status=4).output


def test_a_forged_time_out_does_not_pass(lab, endpoint):
    lab("run", text_rule(lab, endpoint, unmeasured_if=["^Error"]))
    rewrite(lab.ledger, "text.searched", lambda data, _: data.update(timed_out=[0]))
    assert "is quick here" in lab("verify", status=4).output


def test_a_time_out_of_no_search_does_not_replay(lab, endpoint):
    lab("run", text_rule(lab, endpoint))
    with closing(Ledger(lab.ledger)) as ledger:
        stream = ledger.stream(episode_stream(lab.score()["run"], 1))
        stream.record(SearchTimedOut(pattern="element 1"))
        ledger.commit(stream)
    assert "search.timed_out" in lab("replay", "central", status=1).output


@pytest.mark.parametrize(
    "pattern",
    [
        HUGE,
        "a{4000000000}",
        "(" * 25 + "a" + "+)" * 25,
        "(?x)(?:(?:a{500} #)\n){500}){ 5 0 0 }",
        "(?=(?:b|(?:a{500}?){500}+){500,})(?V1)",
        r"(?fi)[\x00-\uffff]{90000}",
    ],
)
def test_a_pattern_that_would_fill_the_memory_is_refused(pattern):
    with pytest.raises(ValueError, match="over 1,000,000 parts"):
        patterns.checked(pattern)


def test_large_patterns_of_real_use_are_taken():
    for pattern in ("(?s).{100000}", r"(?:\w{1,9000}\s){0,9000}", r"[{(]\d{4}-\d{2}" * 100):
        assert patterns.checked(pattern) == pattern


def test_a_huge_pattern_is_refused_wherever_it_stands_within_a_cap_on_memory(lab):
    item = {"id": "a", "turns": "?", "checklist": [{"point": "p", "pattern": HUGE}]}
    battery = {"deny": [{"pattern": HUGE}], "items": [item | {"checks": [{"called": HUGE}]}]}
    script = {"api": "scripted", "script": "script.yaml"}
    lab.write("script.yaml", [{"match": HUGE, "reply": "No."}])
    for fields, refusals in (
        ({"rules": {"unmeasured_if": [HUGE]}}, 1),
        ({"battery": battery}, 3),
        ({}, 1),
    ):
        study = lab.study(None, model=script, **fields)
        done = subprocess.run(
            [sys.executable, "-m", "evalledger.cli", "run", study, "--ledger", lab.ledger],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1_536_000_000,) * 2),
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stderr.count("1,000,000")) == (2, refusals), done.stderr
