import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from evalledger import ledger as errors
from evalledger import runners
from evalledger.ledger import BadInput
from evalledger.runners import open_ledger


@pytest.fixture
def ledger(lab):
    with open_ledger(lab.ledger) as opened:
        yield opened


def test_the_public_surface():
    assert all(getattr(package, name) for package in (errors, runners) for name in package.__all__)
    assert len(errors.__all__) + len(runners.__all__) == 12


def test_the_manuals_example(lab):
    (code,) = re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/python.md").read_text(), re.S
    )
    exec(code, {})
    assert (lab.table("gap")[0]["false_claims"], lab.counts()["tool.returned"]) == (1, 2)
    assert "It is 4." in lab("show", "--item", "a").stdout
    lab("verify")
    lab("replay", "my-agent")


@pytest.mark.parametrize("way", ["threads", "asyncio"])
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


def test_only_a_failed_episode_is_tried_again_and_its_old_grade_does_not_count(lab, ledger):
    arguments = {"t": 0}
    with ledger.record_run(subject="s", battery="b", items=["a"]) as run:
        with pytest.raises(OSError), run.episode("a") as episode:
            episode.grade(9)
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
    assert not lab.ledger.exists()


def test_a_study_and_its_tables(lab, ledger, endpoint):
    first, second = ledger.run_study(lab.study(endpoint.url), times=2)
    assert ledger.table("scores", by="domain", run=first)["score"].to_pylist() == [5.5, 5]
    assert ledger.table("compare", run=[first, second])["delta"].to_pylist() == [0]
    assert ledger.table("scores", as_of=1).num_rows == 0
    harsh = {"name": "h", "version": "1", "seats": ["jw"]}
    assert ledger.table("scores", rules=harsh)["score"][0].as_py() == pytest.approx(13 / 3)
