import asyncio
from types import SimpleNamespace
from typing import Literal

import pytest

from evalledger.ledger.events import PlannedEpisode
from evalledger.ledger.format.streams import Stream
from evalledger.runners.agents.loop import converse
from evalledger.runners.agents.tools import Output, ToolRunner
from evalledger.runners.engine.replay import ReplayRuntime
from evalledger.runners.episode.calls import Calls, NamedModel
from evalledger.runners.episode.conversation import read_conversation
from evalledger.runners.graders import registry
from evalledger.runners.graders.base import Grader
from evalledger.runners.graders.panel import JudgePrompt, PanelConfig
from evalledger.runners.graders.rubric import JudgeSettings, Rubric
from evalledger.runners.items.agent import BASH, Agent, Denial
from evalledger.runners.items.item import ResolvedItem
from evalledger.runners.providers import RawResponse, Reply, ToolCall
from evalledger.runners.providers.settings import ModelSettings
from evalledger.runners.providers.versions import RUNNER
from evalledger.runners.studies import battery
from support.forgery import rewrite


class LengthGrader(Grader):
    type: Literal["length"] = "length"
    limit: int
    metric: str = "brief"

    @property
    def metric_names(self):
        return (self.metric,)

    def check(self, item):
        return f"item {item.id} asks for an essay." if "essay" in item.turns[0] else None

    async def grade(self, attempt, calls):
        return {self.metric: float(len(attempt.talk.responses[-1]) <= self.limit)}


@pytest.fixture
def listed(monkeypatch):
    """Has every battery list a LengthGrader, as if its type were in the registry."""

    def listed(**fields):
        recorded = registry.to_record([LengthGrader(**fields)])
        monkeypatch.setattr(registry, "Recorded", LengthGrader)
        monkeypatch.setattr(battery, "to_record", lambda _: recorded)

    return listed


def test_a_rubric_is_shorthand_for_its_grader(lab, endpoint):
    lab("run", lab.study(endpoint.url))
    spelled_out = {"rubric": None, "graders": [{"type": "rubric", "text": "Rate it."}]}
    lab("run", lab.study(endpoint.url, battery=spelled_out))
    first, second = lab.table("scores")
    assert (first["instrument"], first["score"]) == (second["instrument"], second["score"])
    twice = lab.study(endpoint.url, battery=spelled_out | {"rubric": "Rate it again."})
    assert "one rubric" in lab("run", twice, status=2).stderr


def test_a_new_grader_scores_beside_judges_and_is_replayed(lab, endpoint, listed):
    listed(limit=len("My answer has worth 5."))
    lab("run", lab.study(endpoint.url, worths=(3, 5, 8, 10), concurrency=1))
    assert lab.score("--metric", "brief")["score"] == 3 / 4
    lab("judge", lab.study(endpoint.url, worths=(3, 5, 8, 10), battery={"rubric": "Harder."}))
    lab("verify")
    lab("replay", "central")
    rewrite(lab.ledger, "check.scored", lambda data, _: data["scores"].update(brief=0.5))
    assert "does not follow" in lab("replay", "central", status=1).stderr


def test_a_new_grader_needs_no_judge_and_its_settings_are_part_of_the_instrument(
    lab, endpoint, listed
):
    unjudged = {"rules": {"scale": None}, "battery": {"rubric": None}}
    for limit in (5, 50):
        listed(limit=limit)
        lab("run", lab.study(endpoint.url, **unjudged))
    rows = lab.table("scores")
    assert [row["score"] for row in rows] == [0, 1]
    assert rows[0]["instrument"] != rows[1]["instrument"]
    assert {request.model for request in endpoint.requests} == {"central"}


@pytest.mark.parametrize(
    ("metric", "turn", "words"),
    [("brief", "Write an essay.", "item a asks for an essay"), ("score", "Hi.", "two graders")],
)
def test_graders_are_checked_before_anything_is_spent(lab, endpoint, listed, metric, turn, words):
    listed(limit=5, metric=metric)
    study = lab.study(endpoint.url, battery={"items": [{"id": "a", "turns": turn}]})
    assert words in lab("run", study, status=2).stderr
    assert not endpoint.requests


@pytest.mark.parametrize("max_steps", [1, 2, 3, 4])
def test_the_recorded_transcript_is_the_one_that_judges_saw_live(max_steps):
    """With two calls in one reply, a denial, and the step limit at each place."""
    lookups = tuple(ToolCall(name, "bash", {"z": name, "a": 1}) for name in ("kept", "denied"))
    replies = iter([("Looking.", lookups), ("Found.", ()), ("Again.", lookups), ("Done.", ())])
    deny = (Denial(pattern="denied"),)
    agent = Agent(tools=(BASH,), max_steps=max_steps, deny=deny, questions={})
    item = ResolvedItem(id="a", turns=("First.", "Second."), agent=agent)
    stream = Stream("run/r/0")

    async def send(call):
        text, made = next(replies)
        call.sending()
        call.received(RawResponse(200, b""), reply := Reply("answered", text, calls=made), None)
        return reply

    async def execute(call, earlier):
        return Output(f"Result {len(earlier)}.")

    runtime = SimpleNamespace(send=send, durable=ReplayRuntime().durable)
    calls = Calls(stream, PlannedEpisode(item="a"), 0, runtime)
    subject = NamedModel("s", ModelSettings(api="openai-chat", model="m"), RUNNER)
    live = asyncio.run(converse(calls, subject, item, 1, ToolRunner(calls, 1, agent, execute, 0)))
    read = read_conversation(stream, item, 1)
    panel = PanelConfig(1, 1, Rubric(text="Rate it."), JudgeSettings(scale=None, masked=()), ())
    assert (
        JudgePrompt(panel, None, read.turns).request == JudgePrompt(panel, None, live.turns).request
    )
    assert read.parts == live.parts
