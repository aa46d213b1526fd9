"""Scorers: graders of one metric each, which need no judge."""

import inspect
import sys
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import redirect_stdout
from copy import deepcopy
from pathlib import Path
from typing import Annotated, Any, Literal, Self, SupportsFloat

from pydantic import Field, StringConstraints, model_validator

from evalledger.ledger.errors import BadInput, CheckFailed
from evalledger.ledger.events import MAX_SCORE, CheckScored, Ends, Fact, Name, ScorerFailed
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.streams import Stream
from evalledger.projections.rules.patterns import Pattern
from evalledger.projections.rules.rule_set import Scale
from evalledger.runners.episode.calls import Calls, ScoreFunction
from evalledger.runners.episode.conversation import as_it_was_sent
from evalledger.runners.files.text import quote
from evalledger.runners.graders.base import Attempt, Grader
from evalledger.runners.graders.matching import Match, Matcher
from evalledger.runners.items.agent import SUBMIT
from evalledger.runners.items.functions import load_function, source_digest
from evalledger.runners.items.item import ResolvedItem
from evalledger.runners.providers import Turn
from evalledger.runners.writer.searches import Search

MAX_MESSAGE = 2000
Function = Annotated[str, StringConstraints(pattern=r"^.+\.py:\w+$")]


class Scorer(Grader):
    """A grader of one metric, which records its own result."""

    metric: Name

    highest = None

    @property
    def metric_names(self) -> tuple[str, ...]:
        return (self.metric,)

    @property
    @abstractmethod
    def check_name(self) -> str:
        """What the record calls it."""

    @property
    @abstractmethod
    def ends(self) -> Ends | None:
        """Its lowest and highest score, where it states them."""

    def _scored(self, attempt: Attempt, score: float, no_answer: bool | None = None) -> CheckScored:
        return CheckScored(**self._who(attempt), scores={self.metric: score}, no_answer=no_answer)

    def _failed(self, attempt: Attempt, cause: Any) -> ScorerFailed:
        return ScorerFailed(**self._who(attempt), metric=self.metric, cause=cause)

    def _who(self, attempt: Attempt) -> dict[str, Any]:
        return {"attempt": attempt.talk.attempt, "check": self.check_name, "grader": attempt.added}

    def result_in(
        self, stream: Stream, attempt: int, added: int | None
    ) -> CheckScored | ScorerFailed | None:
        """What it gave for an attempt, if the stream has that."""
        scored = (e.event for e in stream.of(CheckScored) if self.metric in e.event.scores)
        failed = (e.event for e in stream.of(ScorerFailed) if e.event.metric == self.metric)
        results: list[CheckScored | ScorerFailed] = [*scored, *failed]
        return next((e for e in results if (e.attempt, e.grader) == (attempt, added)), None)


class MatchScorer(Scorer):
    """Scores 1 if the final answer is one of the item's targets, and otherwise 0."""

    type: Literal["match"] = "match"
    match: Match
    pattern: Pattern | None = None
    numbered_from: int | None = None

    @property
    def check_name(self) -> str:
        return self.match

    @property
    def ends(self) -> Ends:
        return 0, 1

    @property
    def fields_used(self) -> tuple[str, ...]:
        return ("target",)

    def _matcher(self, item: ResolvedItem) -> Matcher:
        return Matcher(self.match, self.pattern, self.numbered_from, item.choices)

    def check(self, item: ResolvedItem) -> str | None:
        if not _targets(item):
            return (
                f"item {item.id} has no `target`, which the scorer {self.metric} needs. If a "
                "column has it, name that with `columns: {target: HEADER}`, or "
                "`--column target=HEADER` on import."
            )
        for target in _targets(item):
            try:
                self._matcher(item).require_usable(target)
            except ValueError as error:
                return (
                    f"item {item.id}, for the scorer {self.metric}: its target {quote(target)} "
                    f"{str(error).rstrip('.')}."
                )
        return None

    async def grade(self, attempt: Attempt, calls: Calls) -> None:
        stream, item = calls.stream, attempt.item
        done = self.result_in(stream, attempt.talk.attempt, attempt.added) is not None
        search = Search(stream, self._failed(attempt, "slow_pattern"), done)
        if found := self._matcher(item).mark(
            final_reply(attempt.talk.turns), _targets(item), search
        ):
            scored = self._scored(attempt, float(found.is_right), no_answer=found.answer is None)
            answer = {} if found.answer is None else {"answer": Content.of(found.answer)}
            stream.record_once(scored, **answer)


def _targets(item: ResolvedItem) -> tuple[str, ...]:
    given = (item.target,) if isinstance(item.target, str) else item.target or ()
    return tuple(target for target in given if target.strip())


def final_reply(turns: list[Turn]) -> str:
    """The subject's last turn or, for an agent, what it submitted there."""
    last = next(turn for turn in reversed(turns) if turn.role == "assistant")
    submitted = [call.arguments.get("answer") for call in last.calls if call.name == SUBMIT.name]
    return submitted[-1] if submitted and isinstance(submitted[-1], str) else last.text


class PythonScorer(Scorer):
    """A user's function. Its result is on record as a reply is, since a replay never runs it."""

    type: Literal["python"] = "python"
    python: Function
    # The SHA-256 of its file, so that other code is another instrument.
    digest: str
    scale: Scale | None = None

    @property
    def check_name(self) -> str:
        return self.type

    @property
    def ends(self) -> Ends | None:
        return (self.scale.min, self.scale.max) if self.scale else None

    @property
    def fields_used(self) -> None:
        return None

    async def grade(self, attempt: Attempt, calls: Calls) -> None:
        stream = calls.stream
        if result := self.result_in(stream.original or stream, attempt.talk.attempt, attempt.added):
            return stream.record_once(result)
        if (function := calls.runtime.scorers.get(self.metric)) is None:
            raise CheckFailed(f"the record lacks the result of the scorer {self.metric}")
        try:
            score = _call(function, attempt)
        except (Exception, SystemExit) as error:
            message = f"{type(error).__name__}: {error}"[:MAX_MESSAGE]
            return stream.record_once(
                self._failed(attempt, "exception"), message=Content.of(message)
            )
        return stream.record_once(
            self._failed(attempt, "no_grade") if score is None else self._scored(attempt, score)
        )


def _call(function: ScoreFunction, attempt: Attempt) -> float | None:
    talk = attempt.talk
    turns = [{"role": "system", "content": talk.system}] if talk.system else []
    for turn in map(as_it_was_sent, talk.turns):
        texts = [result.text for result in turn.results] if turn.role == "tool" else [turn.text]
        turns += [{"role": turn.role, "content": text} for text in texts]
    # What it prints must not end up in the command's own output, which may be JSON.
    with redirect_stdout(sys.stderr):
        value = function({"target": None} | deepcopy(attempt.item.values), turns)
    if value is None:
        return None
    if isinstance(value, str) or not isinstance(value, SupportsFloat):
        raise TypeError(f"it returned {value!r:.80}, which is no bool, number or None")
    if not abs(score := float(value)) <= MAX_SCORE:
        raise ValueError(f"it returned {score}, which is no score")
    return score


class ScorerSettings(Fact):
    """One entry of `scorers`: either `match` or `python`."""

    match: Match | None = Field(None, description="How the answer is read, to set beside `target`.")
    pattern: Pattern | None = Field(
        None, description="For `match: pattern`: its first group is the answer."
    )
    numbered_from: int | None = Field(
        None, ge=0, le=1, description="For `match: choice`: the target that stands for A."
    )
    python: Function | None = Field(None, description="FILE.py:FUNCTION, given `item` and `turns`.")
    scale: Scale | None = Field(None, description="For `python`: the range of what it returns.")

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if bool(self.match) == bool(self.python):
            raise ValueError("a scorer has either `match` or `python`")
        if self.pattern and self.match != "pattern":
            raise ValueError("`pattern` goes with `match: pattern`")
        if self.numbered_from is not None and self.match != "choice":
            raise ValueError("`numbered_from` goes with `match: choice`")
        if self.scale and self.match:
            raise ValueError("`scale` goes with `python`, since a match scores 0 or 1")
        return self


def load_scorers(
    settings: Mapping[str, ScorerSettings], folder: Path
) -> tuple[list[Scorer], dict[str, ScoreFunction]]:
    """Returns a file's scorers, and by metric the functions of those in Python."""
    scorers: list[Scorer] = []
    functions = {}
    for metric, each in settings.items():
        given = each.model_dump(exclude_none=True)
        if each.python:
            with redirect_stdout(sys.stderr):
                functions[metric] = load_function(each.python, folder)
            _require_callable(functions[metric], each.python)
            digest = source_digest(each.python, folder) or ""
            scorers.append(PythonScorer(metric=metric, digest=digest, **given))
        else:
            scorers.append(MatchScorer(metric=metric, **given))
    return scorers, functions


def _require_callable(function: ScoreFunction, name: str) -> None:
    """Otherwise every reply would be paid for, and then void."""
    usage = f"The scorer {name} must be a plain function of `item` and `turns`"
    if inspect.iscoroutinefunction(function):
        raise BadInput(f"{usage}, and not `async`.")
    try:
        inspect.signature(function).bind({}, [])
    except (TypeError, ValueError) as error:
        raise BadInput(f"{usage}: {error}.") from None
