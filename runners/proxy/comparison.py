"""How the runs of a replay's log differ from the recorded ones.

Each side is an imported run in a ledger of its own, so one reader describes both. What changes on
every run of a harness is left out: dates, ids, durations, and the wording of errors.
"""

import json
import re
from collections.abc import Iterator, Sequence
from math import isclose
from typing import Any, NamedTuple

from evalledger.ledger.errors import Erased, Withheld
from evalledger.ledger.events import (
    AgentStopped,
    ArtifactChecked,
    CheckScored,
    ClaimRecorded,
    EpisodeFinished,
    Event,
    ItemDescribed,
    JudgeScored,
    MeasurementVoided,
    PlannedEpisode,
    SelfReported,
)
from evalledger.ledger.format.streams import NAMES_STREAM, Stream, episode_stream, run_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.state.episodes import read_plan
from evalledger.projections.state.items import description
from evalledger.projections.state.runs import Run
from evalledger.projections.state.transcripts import SharedText, messages
from evalledger.runners.proxy.matching import contrast

# What a log says of an episode or a run, by a name that a message can use.
Facts = dict[str, Any]

_TOLERANCE = 1e-9
_TURN = "turn "
_NUMBERED_NAME = re.compile(r"[a-z]+#[0-9]+")
# A model may be named by its address, and the proxy's port is new each time.
_PROXY_PORT = re.compile(r"(?<=127\.0\.0\.1):[0-9]+")


class Difference(NamedTuple):
    """An episode, or what a run says of itself, with each fact of it that differs."""

    where: str
    facts: list[str]

    @property
    def in_transcript(self) -> bool:
        return any(fact.startswith(_TURN) for fact in self.facts)


def unreadable(absence: str, what: str) -> Withheld:
    """The error for text that is `erased` or `withheld`."""
    if absence == "erased":
        return Erased(f"{what} was erased, so the command cannot be replayed.")
    return Withheld(f"{what} is withheld, and a replay needs it. Ask for a fuller bundle.")


class LogRun:
    """An imported run as its log gave it, without what was decided or graded since."""

    def __init__(self, snapshot: Snapshot, run: Run) -> None:
        self._snapshot, self.run, self._shared = snapshot, run, SharedText(snapshot, run)
        # A name such as `prompt#2` has another number in another ledger.
        self._texts: dict[str, str] = {}
        names = snapshot.stream(NAMES_STREAM)
        for entry in map(names.at, run.plan.names or ()):
            if (value := names.read(entry, "text")) is None:
                raise unreadable(names.absence(entry, "text"), f"A name in run {run.id}")
            self._texts[f"{value['kind']}#{entry.seq}"] = f"{value['text']} #{value['digest']}"
        self.names = {self._spelled(run.subject.name), self._spelled(run.plan.battery)}
        plan = enumerate(read_plan(snapshot, run.id))
        self.plan = {(self._item(each), each.repeat): (number, each) for number, each in plan}

    def require_text(self) -> None:
        """Raises Withheld now, and not after the command has run, if any text is missing."""
        for number, plan in self.plan.values():
            self.episode_facts(number, plan)

    def own_facts(self) -> Facts:
        """Its model, and the figures that the log states."""
        facts: Facts = {"model": _PROXY_PORT.sub("", self._spelled(self.run.subject.model or ""))}
        for entry in self._snapshot.entries(ClaimRecorded, stream=run_stream(self.run.id)):
            claim = entry.event
            facts[self._spelled(f"stated {claim.statistic} of {claim.metric}")] = claim.value
        return facts

    def episode_facts(self, number: int, plan: PlannedEpisode) -> Facts:
        """An episode's scores, outcome, transcript and target."""
        stream = self._snapshot.stream(episode_stream(self.run.id, number))
        facts = {self._spelled(k): v for entry in stream.entries for k, v in _stated(entry.event)}
        for turn, message in enumerate(messages(stream, plan, self._shared), 1):
            if message.call.role != "subject":
                continue
            if message.absent:
                raise unreadable(message.absent, f"The transcript of item {plan.item}")
            role = " ".join(filter(None, (message.role, message.tool)))
            facts[f"{_TURN}{turn} ({role})"] = message.text
        domain = plan.domain and self._spelled(plan.domain)
        return facts | _target(stream, plan) | {"domain": domain, "cluster": plan.cluster}

    def _item(self, plan: PlannedEpisode) -> str:
        if plan.edition is None:
            return plan.item
        if (item := self._shared.item(plan)) is None:
            raise unreadable(self._shared.absence(plan, "item"), f"The text of {plan.item}")
        return json.dumps(item, sort_keys=True)

    def _spelled(self, name: str) -> str:
        return _NUMBERED_NAME.sub(lambda found: self._texts.get(found[0], found[0]), name)


def _stated(event: Event) -> Iterator[tuple[str, Any]]:
    if isinstance(event, CheckScored) and event.grader is None:
        yield from ((f"score for {metric}", value) for metric, value in event.scores.items())
    elif isinstance(event, JudgeScored) and event.rubric is None:
        yield from ((f"{event.judge}'s grade for {m}", v) for m, v in event.scores.items())
    elif isinstance(event, EpisodeFinished):
        yield "outcome", event.outcome
    elif isinstance(event, MeasurementVoided) and event.cause == "source":
        yield "voided", True
    elif isinstance(event, AgentStopped):
        yield "stop", event.cause
    elif isinstance(event, SelfReported):
        yield "claimed", event.fields.get("success")
    elif isinstance(event, ArtifactChecked):
        yield "verified", event.passed


def _target(stream: Stream, plan: PlannedEpisode) -> Facts:
    for entry in stream.of(ItemDescribed):
        if stream.read(entry, "item") is None:
            raise unreadable(stream.absence(entry, "item"), f"The target of item {plan.item}")
    # The other fields are a harness's own notes, which may hold times and paths.
    return {name: value for name, value in description(stream, None).items() if name != "fields"}


def compare(recorded: Sequence[LogRun], replayed: Sequence[LogRun]) -> Iterator[Difference]:
    """Pairs the runs, which have new ids and dates, and yields whatever differs."""
    unpaired = list(replayed)
    # A run whose names are gone or were changed by `--subject` must not take another's partner.
    for old in sorted(recorded, key=lambda run: all(run.names != new.names for new in replayed)):
        if not unpaired:
            yield Difference(f"Run {old.run.id}", ["the new log does not have it"])
            continue
        most = max(len(old.names & new.names) for new in unpaired)
        candidates = [new for new in unpaired if len(old.names & new.names) == most]
        tried = ((list(_differences(old, new)), new) for new in candidates)
        differences, nearest = min(tried, key=lambda pair: len(pair[0]))
        unpaired.remove(nearest)
        yield from differences
    for new in unpaired:
        where = f"The run of {new.run.subject.name} on {new.run.plan.battery}"
        yield Difference(where, ["only the new log has it"])


def _differences(old: LogRun, new: LogRun) -> Iterator[Difference]:
    for place, (_, plan) in (new.plan | old.plan).items():
        if place not in new.plan:
            facts = ["the new log does not have it"]
        elif place not in old.plan:
            facts = ["only the new log has it"]
        else:
            sides = old.episode_facts(*old.plan[place]), new.episode_facts(*new.plan[place])
            facts = _differing(*sides)
        if facts:
            yield Difference(f"Run {old.run.id}, item {plan.item}, repeat {plan.repeat}", facts)
    if facts := _differing(old.own_facts(), new.own_facts()):
        yield Difference(f"Run {old.run.id}", facts)


def _differing(old: Facts, new: Facts) -> list[str]:
    pairs = ((name, old.get(name), new.get(name)) for name in old | new)
    return [f"{name}: {contrast(_text(a), _text(b))}" for name, a, b in pairs if not _same(a, b)]


def _same(old: Any, new: Any) -> bool:
    if isinstance(old, float) and isinstance(new, float):
        return isclose(old, new, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)
    return bool(old == new)


def _text(value: Any) -> str | None:
    return None if value is None else json.dumps(value, ensure_ascii=False)
