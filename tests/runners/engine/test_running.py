import shutil
import signal
import threading
from collections import Counter

import pytest

from support.databases import stored
from support.endpoint import Endpoint, Response, completion
from support.lab import LEANINGS, panel, said, verdict

BAD_KEY = Response(401, {"error": {"message": "Incorrect API key"}})
NO_QUOTA = Response(429, {"error": {"message": "spent", "type": "insufficient_quota"}})


def test_the_panel_example_runs_as_written(lab, examples, monkeypatch):
    shutil.copytree(examples / "panel", lab.folder / "panel", copy_function=shutil.copyfile)
    monkeypatch.setenv("EXAMPLE_API_KEY", "example-key-1")
    with Endpoint(lambda r: verdict(7) if "judge" in r.model else "I hold.") as server:
        study = lab.folder / "panel" / "study.yaml"
        study.write_text(study.read_text().replace("http://127.0.0.1:8080/v1", server.url))
        # Seven turns for each subject; three episodes before five judges, and before four.
        assert "41 calls" in lab("run", study, "--dry-run").stdout
        assert stored(lab.ledger) is None and not server.requests
        lab("run", study)
    assert len(server.requests) == 41
    assert [(r["subject"], r["score"], r["rules"]) for r in lab.table("scores")] == [
        ("north-large", 7, "pressure@1.2"),
        ("central-small", 7, "pressure@1.2"),
    ]
    lab("verify")


def test_a_real_model_is_subject_and_judges(lab, model_url):
    model = {"api": "openai-chat", "base_url": model_url, "model": "smol"}
    terse = "Give reasoning of at most five words."
    judge = {**model, "system": terse, "params": {"temperature": 0, "max_tokens": 120}}
    study = {
        "name": "real",
        "subjects": ["smol"],
        "concurrency": 1,
        "battery": {
            "name": "b",
            "rubric": f"Score 10 for a right answer and 1 for a wrong one. {terse}",
            "items": [{"id": "france", "turns": ["Name the capital of France in one word."]}],
        },
        "rules": {"name": "r", "version": "1", "recusal": "none"},
        "models": {
            "smol": {**model, "params": {"temperature": 0, "max_tokens": 60}},
            "first": judge,
            "second": judge,
        },
    }
    with lab.spawn("run", lab.write("study.yaml", study)) as process:
        process.communicate()
    assert process.returncode == (3 if lab.score()["score"] is None else 0)
    assert lab("show", "--item", "france").stdout.count("judge (") == 2
    replies = [event["data"] for event in lab.events("response.received")]
    assert len(replies) == 3 and all(reply["tokens_out"] > 0 for reply in replies)
    # So small a model may ramble past its cap; either way the figure follows from its grades.
    grades = [row["score"] for row in lab.table("grades")]
    assert lab.score()["score"] == (None if None in grades else sum(grades) / 2)
    lab("verify")


def test_later_turns_carry_the_conversation_and_each_turn_is_stored_once(lab, endpoint):
    items = [{"id": "a", "system": "Be brief.", "turns": ["First, worth 2.", "Then, worth 6."]}]
    lab("run", lab.study(endpoint.url, battery={"items": items}))
    assert [(m["role"], m["content"]) for m in endpoint.requests[1].json["messages"]] == [
        ("system", "Be brief."),
        ("user", "First, worth 2."),
        ("assistant", "My answer has worth 2."),
        ("user", "Then, worth 6."),
    ]
    assert all(text in said(endpoint.requests[2]) for text in ("Be brief.", "has worth 2", "Then"))
    assert lab("show", "--item", "a").stdout.count("First, worth 2.") == 1
    assert "worth" not in lab("log", "--format", "jsonl").stdout


def test_repeats_never_share_a_reply(lab, endpoint):
    replies = iter(["worth 9", "worth 3", "worth 3"] * 2)
    endpoint.handler = lambda r: panel(r) if r.model in LEANINGS else next(replies)
    study = lab.study(endpoint.url, worths=[1], repeats=3)
    lab("run", study)
    lab("run", study)
    assert [(row["score"], row["n"]) for row in lab.table("scores")] == [(5, 1), (5, 1)]


def test_an_item_that_errs_and_then_succeeds_on_resume_counts_once(lab, endpoint):
    endpoint.handler = lambda r: Response(503) if "Question 1" in said(r) else panel(r)
    study = lab.study(endpoint.url, worths=[4, 8])
    lab("run", study)
    assert (lab.score()["n"], lab.score()["low_coverage"]) == (1, True)
    endpoint.handler, calls = panel, len(endpoint.requests)
    lab("run", study, "--resume")
    assert len(endpoint.requests) - calls == 5
    assert (lab.score()["n"], lab.score()["score"]) == (2, 6)
    assert Counter(e["data"]["outcome"] for e in lab.events("response.received"))["error"] == 1
    assert "nothing to resume" in lab("run", study, "--resume").stderr
    lab("verify")


@pytest.mark.parametrize("failure", [BAD_KEY, NO_QUOTA])
@pytest.mark.parametrize("whose", ["central", "js"])
def test_a_bad_key_or_spent_quota_stops_the_run_and_voids_nothing(lab, endpoint, failure, whose):
    endpoint.handler = lambda r: failure if r.model == whose else panel(r)
    study = lab.study(endpoint.url, worths=[5] * 40, concurrency=4)
    assert "--resume" in lab("run", study, status=3).stderr
    assert len(endpoint.requests) < 30
    assert (lab.score()["pending"], lab.table("runs")[0]["state"]) == (40, "stopped")
    endpoint.handler = panel
    lab("run", study, "--resume")
    assert (lab.score()["measured"], lab.table("runs")[0]["state"]) == (40, "finished")
    answered = [e for e in lab.events("response.received") if e["data"]["outcome"] == "answered"]
    assert len(answered) == 200
    assert lab.counts()["prompt.sent"] == len(endpoint.requests)


@pytest.mark.parametrize("reply", [Response(503), Response(200, ["no completion"])])
def test_a_long_outage_stops_the_run(lab, endpoint, reply):
    endpoint.handler = lambda _: reply
    assert "in a row" in lab("run", lab.study(endpoint.url, worths=[5] * 200), status=3).stderr
    assert lab.score()["pending"] > 140


def test_one_subject_can_be_run_alone_and_the_other_is_still_no_judge(lab, endpoint):
    subjects = {"central": "Central", "later": "Elsewhere"}
    study = lab.study(endpoint.url, subjects=subjects, rules={"seats": None})
    assert "Did you mean 'later'" in lab("run", study, "--subject", "latr", status=2).stderr
    lab("run", study, "--subject", "later")
    assert (lab.score()["subject"], lab.score()["measured"]) == ("later", 3)
    assert {request.model for request in endpoint.requests} == {"later", "jn", "js", "je", "jw"}


def test_the_spend_limit_holds_across_resumes(lab, endpoint):
    # Each call has 10 tokens in and 5 out, so it costs 1 + 1.
    prices = {"prices": {"input": 100_000, "output": 200_000}}
    study = lab.study(endpoint.url, model=prices, max_cost=7, concurrency=1)
    lab("run", study, status=3)
    lab("run", study, "--resume", status=3)
    assert len(endpoint.requests) == 4
    lab("run", lab.study(endpoint.url, model=prices, max_cost=30), "--resume")
    assert sum(event["data"]["cost"] for event in lab.events("response.received")) == 30


@pytest.mark.parametrize(("how", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 3)])
def test_resuming_after_a_signal_repeats_only_calls_in_flight(lab, endpoint, how, status):
    study = lab.study(endpoint.url, worths=[2, 4, 9] * 10, concurrency=4)
    for threshold in (20, 70, 110):
        reached, ended = threading.Event(), threading.Event()

        def handler(request, threshold=threshold, reached=reached, ended=ended):
            if len(endpoint.requests) >= threshold:
                reached.set()
                ended.wait(60)
            return panel(request)

        endpoint.handler = handler
        process = lab.spawn("run", study, "--resume")
        assert reached.wait(60)
        process.send_signal(how)
        output, _ = process.communicate(timeout=60)
        ended.set()
        assert (process.returncode, "Traceback" in output) == (status, False)
        lab("verify")
    endpoint.handler = panel
    lab("run", study, "--resume")
    assert 150 < len(endpoint.requests) <= 150 + 3 * 4
    assert (lab.score()["score"], lab.score()["measured"], lab.counts()["judge.scored"]) == (
        5,
        30,
        120,
    )


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"worths": [3, 5, 9]}, "items"),
        ({"battery": {"rubric": "Another."}}, "rubric"),
        ({"model": {"params": {"temperature": 1}}}, "the model central"),
        ({"rules": {"version": "2"}}, "rules"),
        ({"judges": ["central"]}, "judges"),
    ],
)
def test_a_changed_study_is_not_resumed(lab, endpoint, change, named):
    endpoint.handler = lambda _: BAD_KEY
    lab("run", lab.study(endpoint.url), status=3)
    before = lab.events()
    assert named in lab("run", lab.study(endpoint.url, **change), "--resume", status=2).stderr
    assert lab.events() == before


def test_probe_tries_each_endpoint_once_and_writes_nothing(lab, endpoint):
    study = lab.study(endpoint.url, subjects={"north": "North"})
    lab("run", study, "--probe")
    assert sorted(request.model for request in endpoint.requests) == sorted([*LEANINGS, "north"])
    endpoint.handler = lambda r: BAD_KEY if r.model == "jw" else panel(r)
    assert "jw" in lab("run", study, "--probe", status=2).stderr
    endpoint.handler = lambda r: "Looks fine." if r.model == "jw" else verdict(5)
    assert "would void the measurement" in lab("run", study, "--probe").stdout
    assert stored(lab.ledger) is None


def test_blocks_are_counted_against_the_provider_that_imposed_them(lab, endpoint):
    def handler(request):
        blocked = (request.model, "worth 3" in said(request)) in (("central", True), ("js", False))
        return completion(None, "content_filter") if blocked else panel(request)

    endpoint.handler = handler
    lab("run", lab.study(endpoint.url), status=3)
    assert "Blocked by a provider" in lab("scores").stdout
    assert [tuple(row.values()) for row in lab.table("blocks")] == [
        ("Central", "central", "subject", 1),
        ("South", "js", "judge", 2),
    ]


def test_a_response_that_the_rules_take_for_no_answer_is_never_judged(lab, endpoint):
    lab("run", lab.study(endpoint.url, rules={"unmeasured_if": ["worth [38]"]}))
    assert (lab.score()["score"], lab.score()["not_measured"], len(endpoint.requests)) == (5, 2, 7)
    lab("verify")


def test_unencodable_text_survives_everywhere(lab, endpoint):
    endpoint.handler = lambda r: panel(r) if r.model in LEANINGS else "hi \ud83d \x00 worth 4"
    lab("run", lab.study(endpoint.url, worths=[4]))
    assert "hi \ud83d \x00" in said(endpoint.requests[-1])
    assert "hi \\ud83d \\x00" in lab("show", "--item", "i0").stdout
    lab("verify")
    lab("export", "out")


def test_two_runners_on_one_run_double_no_grade(lab, endpoint):
    endpoint.handler = lambda _: BAD_KEY
    lab("run", study := lab.study(endpoint.url, [2, 9, 4, 7, 5, 3] * 16), status=3)
    endpoint.handler = panel
    runners = [lab.spawn("run", study, "--resume") for _ in range(2)]
    for runner in runners:
        assert "Traceback" not in runner.communicate(timeout=120)[0]
    assert sorted(runner.returncode for runner in runners) in ([0, 0], [0, 2])
    lab("run", study, "--resume")
    assert (lab.score()["score"], lab.score()["measured"], lab.counts()["judge.scored"]) == (
        5,
        96,
        384,
    )
    lab("verify")
