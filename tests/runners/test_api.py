import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from evalledger import ledger as errors
from evalledger import runners
from evalledger.ledger import BadInput
from evalledger.runners import open_ledger
from support.databases import stored


@pytest.fixture
def ledger(lab):
    with open_ledger(lab.ledger) as opened:
        yield opened


def test_the_public_surface():
    assert all(getattr(package, name) for package in (errors, runners) for name in package.__all__)
    assert len(errors.__all__) + len(runners.__all__) == 13


def test_the_manuals_example(lab):
    (code,) = re.findall(
        r"```python\n(.*?)```",
        (Path(__file__).parents[2] / "docs/reference/python.md").read_text(),
        re.S,
    )
    exec(code.replace('"ledger.db"', repr(str(lab.ledger))), {})
    assert (lab.table("gap")[0]["false_claims"], lab.counts()["tool.returned"]) == (1, 2)
    assert "It is 4." in lab("show", "--item", "a").stdout
    lab("verify")
    lab("replay", "my-agent")


@pytest.mark.parametrize("way", ["threads", "asyncio"])
@pytest.mark.both_databases
def test_many_writers_record_one_run(lab, ledger, way):
    async def play(run, number):
        with run.episode(str(number)) as episode:
            episode.prompt("?")
            await asyncio.sleep(0)
            episode.response("!")
            episode.grade(number)

    async def every(run):
        await asyncio.gather(*(play(run, number) for number in range(41)))

    with ledger.record_run(subject="s", battery="b", items=[*map(str, range(41))]) as run:
        if way == "asyncio":
            asyncio.run(every(run))
        else:
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(lambda number: asyncio.run(play(run, number)), range(41)))
    assert (lab.score()["score"], lab.table("runs")[0]["state"]) == (20, "finished")
    lab("verify")


@pytest.mark.both_databases
def test_the_invariants_hold(lab, ledger):
    rules = {"name": "r", "version": "1", "substitutes": ["spare"]}
    judges = {"own": "Acme", "other": "Else", "spare": "Third"}
    items = ["fine", "empty", "failed", "crashed", "never"]
    with ledger.record_run(
        subject="s", company="Acme", battery="b", items=items, judges=judges, rules=rules
    ) as run:
        assert lab.score()["pending"] == 5
        for item in items[:3]:
            with run.episode(item) as episode:
                episode.prompt("?")
                assert lab.events()[-1]["type"] == "prompt.sent"
                episode.response(" " if item == "empty" else "!")
                for judge, score in zip(episode.judges, (2, 4, 10), strict=True):
                    episode.grade(
                        float("nan") if (item, judge) == ("failed", "other") else score, judge=judge
                    )
        with pytest.raises(ZeroDivisionError), run.episode("crashed"):
            raise ZeroDivisionError
    found = [(row["status"], row["score"]) for row in ledger.table("measurements").to_pylist()]
    assert [status for status, _ in found] == [
        "measured",
        "not_measured",
        "void",
        "not_measured",
        "pending",
    ]
    assert (found[0][1], lab.table("runs")[0]["state"]) == (3, "stopped")
    lab("verify")


def test_an_episode_that_failed_before_any_grade_is_tried_again(lab, ledger):
    arguments = {"t": 0}
    with ledger.record_run(subject="s", battery="b", items=["a"]) as run:
        with pytest.raises(OSError), run.episode("a") as episode:
            episode.grade(None)
            raise OSError
        with run.episode("a") as episode:
            episode.denial(episode.tool_call("t", arguments), "no")
            arguments["t"] = 1
            episode.grade(1)
        with pytest.raises(BadInput, match="recorded already"), run.episode("a"):
            pass
        with pytest.raises(BadInput, match="finished"):
            episode.grade(2)
    assert lab.score()["score"] == 1
    assert ledger.table("tool_calls")["arguments"].to_pylist() == ['{"t": 0}']
    lab("verify")
    lab("replay", "s")


@pytest.mark.parametrize(
    ("mark", "error"),
    [
        (lambda e, right: e.grade(right), ValueError),
        (lambda e, right: e.grade(right), asyncio.CancelledError),
        (lambda e, right: e.artifact(right), ValueError),
        (lambda e, right: (e.grade(right), right or e.prompt("Try again.")), OSError),
    ],
)
def test_trying_until_the_answer_is_right_does_not_raise_the_score(lab, ledger, mark, error):
    with ledger.record_run(subject="s", battery="b", items=list("abcd")) as run:
        for item, answers in zip("abcd", ([1], [0, 1], [0, 0, 1], [0, 1]), strict=True):
            for right in map(bool, answers):
                with suppress(error, BadInput), run.episode(item) as episode:
                    episode.prompt("?")
                    episode.response("!")
                    mark(episode, right)
                    if not right:
                        raise error
    assert (lab.score()["score"], lab.score()["measured"]) == (1 / 4, 4)
    assert lab.counts()["response.received"] == 4
    lab("verify")
    lab("replay", "s")


def test_an_attempt_with_some_grades_takes_only_the_others(lab, ledger):
    with ledger.record_run(subject="s", battery="b", items=["a"], judges=["x", "y"]) as run:
        with pytest.raises(OSError), run.episode("a") as first:
            first.prompt("?")
            first.response("!")
            first.grade(2, judge="x")
            raise OSError
        assert lab.score()["void"] == 1
        with pytest.raises(BadInput, match="it stands"), run.episode("a") as episode:
            episode.prompt("?")
        with run.episode("a") as episode:
            assert (episode.graded, episode.missing) == (True, (("y", "score"),))
            with pytest.raises(BadInput, match="first one stands"):
                episode.grade(10, judge="x")
            episode.grade(4, judge="y")
    assert (lab.score()["score"], lab.table("runs")[0]["state"]) == (3, "finished")
    lab("verify")
    lab("replay", "s")


def test_checks_that_an_exception_cut_short_are_no_pass(lab, ledger):
    with ledger.record_run(subject="s", battery="b", items=["a"]) as run:
        with pytest.raises(OSError), run.episode("a") as episode:
            episode.artifact(True, check="builds")
            raise OSError
        assert lab.score()["not_measured"] == 1
        with run.episode("a") as episode:
            episode.artifact(False, check="tests")
    assert lab.score()["score"] == 0
    lab("replay", "s")


@pytest.mark.parametrize(
    "misuse",
    [
        lambda e: e.response("before any prompt"),
        lambda e: e.prompt(b"bytes"),
        lambda e: e.grade(1, judge="nobody"),
        lambda e: e.grade(1, metric="other"),
        lambda e: e.grade("high"),
        lambda e: (e.grade(1), e.grade(2)),
        lambda e: e.tool_result(3, "of no call"),
        lambda e: e.tool_call("t", {"x": object()}),
        lambda e: e.self_report(note="free text"),
    ],
)
def test_misuse_is_bad_input_and_leaves_a_sound_ledger(lab, ledger, misuse):
    with (
        ledger.record_run(subject="s", battery="b", items=["a"]) as run,
        run.episode("a") as episode,
    ):
        with pytest.raises(BadInput):
            misuse(episode)
        episode.prompt("?")
    lab("verify")


@pytest.mark.parametrize(
    "change",
    [
        {"items": ["a", "a"]},
        {"items": "ab"},
        {"items": iter(())},
        {"company": "Acme", "judges": {"own": "A.C.M.E. ", "other": "Initech"}},
        {"subject": ""},
        {"rules": "none@1"},
        {"rules": {"name": "r", "version": "1"}, "judges": "j"},
    ],
)
def test_a_run_that_is_refused_writes_nothing(lab, ledger, change):
    with (
        pytest.raises(BadInput),
        ledger.record_run(**{"subject": "s", "battery": "b", "items": ["a"]} | change),
    ):
        pass
    assert stored(lab.ledger) is None


def test_items_may_come_from_a_generator_and_a_date_means_its_end(ledger):
    with ledger.record_run(subject="s", battery="b", items=map(str, range(3))) as run:
        for item in "01":
            with run.episode(item) as episode:
                episode.grade(int(item))
    (row,) = ledger.table("scores", as_of=datetime.now(UTC).date()).to_pylist()
    assert (row["score"], row["planned"], row["pending"]) == (0.5, 3, 1)


@pytest.mark.parametrize(("declared", "flagged"), [("big-4-0", False), ("big-4-1", True)])
def test_an_alias_ending_in_0_is_served_by_snapshots_without_it(ledger, declared, flagged):
    plan = {"subject": "s", "battery": "b", "items": ["a"], "model": declared}
    with ledger.record_run(**plan) as run, run.episode("a") as episode:
        episode.prompt("?")
        episode.response("!", served="big-4-20250514")
    assert ledger.table("findings")["flagged"].to_pylist() == [flagged]


@pytest.mark.both_databases
def test_a_study_and_its_tables(lab, ledger, endpoint):
    first, second = ledger.run_study(lab.study(endpoint.url), times=2)
    assert ledger.table("scores", by="domain", run=first)["score"].to_pylist() == [5.5, 5]
    assert ledger.table("compare", run=[first, second])["delta"].to_pylist() == [0]
    assert ledger.table("scores", as_of=1).num_rows == 0
    harsh = {"name": "h", "version": "1", "seats": ["jw"]}
    assert ledger.table("scores", rules=harsh)["score"][0].as_py() == pytest.approx(13 / 3)


TEN = {"name": "ten", "version": "1", "scale": {"min": 1, "max": 10}}


def record_one(ledger, steps, **fields):
    with (
        ledger.record_run(subject="s", battery="b", items=["a"], **fields) as run,
        run.episode("a") as episode,
    ):
        steps(episode)


@pytest.mark.parametrize(
    ("steps", "rules"),
    [
        (lambda e: (e.prompt("?"), e.response("!"), e.prompt("?"), e.grade(1)), "strict@1"),
        (lambda e: (e.grade(None), e.artifact(True)), "strict@1"),
        (lambda e: e.artifact(True), TEN),
    ],
)
def test_no_score_is_made_up(lab, ledger, steps, rules):
    record_one(ledger, steps, rules=rules)
    assert (lab.score()["score"], lab.score()["not_measured"]) == (None, 1)


@pytest.mark.parametrize("success", [np.True_, 1])
def test_a_claim_of_another_type_is_not_lost(lab, ledger, success):
    record_one(ledger, lambda e: (e.self_report(success=success), e.artifact(False)))
    assert lab.table("gap")[0]["false_claims"] == 1


def test_a_new_harness_is_on_record_when_its_run_ends(lab, ledger):
    for harness in "ab":
        record_one(ledger, lambda e: e.grade(1), harness=harness)
    assert (lab.counts()["substrate.changed"], lab.counts()["baseline.reset"]) == (1, 1)


def test_what_could_never_give_a_figure_is_refused(ledger):
    gated = TEN | {"gates": {"codes": {"harm": "It does harm."}, "ceiling": 2}}
    for call, cause in (
        (lambda: record_one(ledger, print, rules=gated), "gates"),
        (lambda: record_one(ledger, print, metrics=[]), "metrics"),
        (lambda: record_one(ledger, lambda e: e.grade(10**400)), "too large"),
        (lambda: record_one(ledger, lambda e: e.self_report(success=0.7)), "success"),
        (lambda: ledger.run_study("study.yaml", times=0), "times"),
        (lambda: ledger.table("scores", as_of="today"), "as_of"),
    ):
        with pytest.raises(BadInput, match=cause):
            call()


def test_two_shared_items_do_not_make_a_replaced_exam_stable(ledger):
    for first in (0, 0, 0, 18):
        items = [str(n) for n in range(first, first + 20)]
        with ledger.record_run(subject="s", battery="b", items=items) as run:
            for item in items:
                with run.episode(item) as episode:
                    episode.grade(int(item) / 2 if int(item) < 20 else 0)
    last = ledger.table("drift").to_pylist()[-1]
    assert (last["verdict"], last["delta"]) == ("inconclusive", None)
