"""Recording runs from one's own harness. Each method returns once its event is on disk."""

import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from typing import Any, NewType

from pydantic import ValidationError

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import (
    GRADABLE,
    ArtifactChecked,
    Call,
    CheckScored,
    EpisodeFinished,
    JudgeFailed,
    JudgeScored,
    Outcome,
    PlannedEpisode,
    SelfReported,
)
from evalledger.ledger.format.streams import Stream, episode_stream, run_stream
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.state.runs import did_you_mean
from evalledger.runners.files.text import quote
from evalledger.runners.intake.details import Screen, details, record_details, recorded_details
from evalledger.runners.intake.statuses import read_status
from evalledger.runners.providers.structured import read_number
from evalledger.runners.writer.episode import finish_episode
from evalledger.runners.writer.run import RunWriter
from evalledger.runners.writer.transcript import Transcriber

ToolCallId = NewType("ToolCallId", int)


@contextmanager
def as_bad_input(what: str) -> Iterator[None]:
    """Turns a value that no event can hold into the one error that callers expect."""
    try:
        yield
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise BadInput(f"{what}: {place}: {problem['msg']}.") from None
    except (TypeError, ValueError, OverflowError) as error:
        raise BadInput(f"{what}: {error}.") from error


class EpisodeRecorder:
    """Records one attempt at one episode. Do not share it between threads."""

    def __init__(
        self,
        ledger: Ledger,
        context: ScoringContext,
        plan: PlannedEpisode,
        stream: Stream,
        attempt: int,
    ) -> None:
        self._ledger, self._context, self._plan, self._stream = ledger, context, plan, stream
        self._text = Transcriber(stream, attempt)
        self._open_calls: dict[int, Call] = {}
        self._graded: set[tuple[str | None, str]] = set()
        self._passed: list[bool] = []
        self._outcome: Outcome | None = None
        # How the attempt stood when it was last graded or checked, if the subject had replied.
        self._graded_as: Outcome | None = None
        # Set once it has ended with a grade. From then on it takes only those that it lacks.
        self._settled: Outcome | None = None
        self._prompted = self._unanswered = self._grade_offered = self._finished = False

    @property
    def judges(self) -> tuple[str, ...]:
        """Whom to ask: the seats, any substitute, and any recused judge, who will not count."""
        return self._context.seating_for(self._plan).called

    @property
    def graded(self) -> bool:
        """Whether this attempt has a grade or an artifact check, and so cannot be replaced."""
        return bool(self._graded or self._passed)

    @property
    def missing(self) -> tuple[tuple[str | None, str], ...]:
        """Each judge and metric without a grade. The judge is None if the run has none."""
        run = self._context.run
        judges = self.judges if run.panel.judges else (None,)
        wanted = ((judge, metric) for judge in judges for metric in run.plan.metrics)
        return tuple(each for each in wanted if each not in self._graded)

    @contextmanager
    def _recording(self, what: str, *, grading: bool = False) -> Iterator[None]:
        if self._finished:
            raise BadInput(f"{what}: the episode is finished, and nothing recorded is changed.")
        if self._settled and not grading:
            raise BadInput(
                f"{what}: this attempt has a grade, so it stands. Give only the grades in "
                "`episode.missing`. To ask the subject again, plan more `repeats`."
            )
        with as_bad_input(what):
            yield
        self._ledger.commit(self._stream)

    def target(
        self,
        target: str | float | Sequence[str] | None,
        *,
        choices: Sequence[str] | None = None,
        fields: Mapping[str, Any] | None = None,
    ) -> None:
        """Record the right answer, or a list of them, for `judge FILE --run` to grade against."""
        with self._recording("target", grading=True):
            if not isinstance(choices, list | tuple | None):
                raise TypeError("`choices` is a list")
            if not isinstance(fields, Mapping | None):
                raise TypeError("`fields` is a dict")
            screen, known = Screen(), recorded_details(self._stream)
            given = screen.passed(details(target, choices, json.loads(json.dumps(fields))))
            if note := next(screen.notes(), None):
                raise BadInput(f"target: {note} Leave it out.")
            if other := [key for key, value in given.items() if known.get(key, value) != value]:
                raise BadInput(f"target: {other[0]} is on record otherwise, and that stands.")
            record_details(self._stream, {k: v for k, v in given.items() if k not in known})

    def prompt(self, text: str, *, system: str | None = None) -> None:
        """Record a prompt. Call this before it is sent."""
        with self._recording("prompt"):
            _require_text(text, system or "")
            self._text.prompt(*([("system", system)] if system else []), ("user", text))
            self._prompted = self._unanswered = True

    def response(
        self,
        text: str | None,
        *,
        outcome: str | None = "answered",
        served: str | None = None,
        tokens_in: int | None = None,
        tokens_out: int | None = None,
    ) -> None:
        """Record a reply. An answer without text is `empty`, unless a tool call follows it.

        `outcome` may be the provider's own finish reason, such as `length`.
        """
        with self._recording("response"):
            _require_text(text or "")
            if not self._prompted:
                raise BadInput("response: record its prompt first.")
            small = {"served": served, "tokens_in": tokens_in, "tokens_out": tokens_out}
            ended = _outcome(outcome)
            finish = None if outcome == ended else outcome or None
            self._text.response(text or "", ended, None, finish=finish, **small)
            self._unanswered = False
            # A failure can be tried again. Any other turn without an answer decides the episode.
            if self._outcome in (None, "error", "malformed", *GRADABLE):
                blank = ended == "answered" and not (text or "").strip()
                self._outcome = "empty" if blank else ended

    def tool_call(self, tool: str, arguments: Mapping[str, Any]) -> ToolCallId:
        """Record a tool call before it is run. Pass the id to `tool_result` or `denial`."""
        with self._recording("tool_call"):
            if not isinstance(arguments, Mapping):
                raise TypeError("`arguments` is a dict; read JSON text with json.loads first")
            call = self._text.tool_call(tool, dict(arguments))
            self._open_calls[call.step], self._unanswered = call, False
            self._outcome = "answered" if self._outcome in (None, "empty") else self._outcome
        return ToolCallId(call.step)

    def tool_result(self, call: ToolCallId, output: str, *, failed: bool = False) -> None:
        """Record what a tool returned."""
        with self._recording("tool_result"):
            _require_text(output)
            self._text.tool_result(self._take(call), output, "failed" if failed else "returned")

    def denial(self, call: ToolCallId, reason: str | None = None) -> None:
        """Record that a tool call was not carried out."""
        with self._recording("denial"):
            _require_text(reason or "")
            self._text.denial(self._take(call), reason or "", explained=bool(reason))

    def _take(self, call: ToolCallId) -> Call:
        if call not in self._open_calls:
            raise BadInput(f"Tool call {call!r} is not one that waits for its result.")
        return self._open_calls.pop(call)

    def grade(
        self, score: float | None, *, judge: str | None = None, metric: str = "score"
    ) -> None:
        """Record a judge's grade, or a check's if the run has no judges. None: no grade came."""
        attempt = self._text.attempt
        with self._recording("grade", grading=True):
            self._require_gradable(judge, metric)
            number = read_number(float(score)) if score is not None else None
            if judge is None:
                scores = {} if number is None else {metric: number}
                self._stream.record(CheckScored(attempt=attempt, check="harness", scores=scores))
            elif number is None:
                self._stream.record(JudgeFailed(attempt=attempt, judge=judge, cause="invalid"))
            else:
                self._stream.record(
                    JudgeScored(attempt=attempt, judge=judge, scores={metric: number})
                )
            self._grade_offered = True
            if number is not None:
                self._graded.add((judge, metric))
                self._graded_as = self._outcome and self._standing()

    def _require_gradable(self, judge: str | None, metric: str) -> None:
        run = self._context.run
        if metric not in run.plan.metrics:
            raise BadInput(
                f"grade: the run has no metric {metric!r}. {did_you_mean(metric, run.plan.metrics)}"
            )
        if judge not in (run.panel.judges or [None]):
            known = did_you_mean(judge or "", run.panel.judges)
            raise BadInput(f"grade: {judge!r} is not one of the run's judges. {known}")
        if (judge, metric) in self._graded:
            raise BadInput(f"grade: {metric} has its grade already, and the first one stands.")

    def self_report(self, **fields: bool | float | None) -> None:
        """Record what the subject says of itself, such as `success=True`. It is no grade."""
        with self._recording("self_report"):
            report = SelfReported(attempt=self._text.attempt, fields=fields)
            # A 1 or NumPy's True is held as a number, and only a boolean is a claim.
            if isinstance(success := report.fields.get("success"), float):
                if success not in (0, 1):
                    raise ValueError("`success` is True, False or None")
                claimed = report.fields | {"success": bool(success)}
                report = report.model_copy(update={"fields": claimed})
            self._stream.record(report)

    def artifact(self, passed: bool, *, check: str = "artifact") -> None:
        """Record a check on the subject's work. Without judges or `grade`, these give `score`."""
        with self._recording("artifact", grading=(None, "score") not in self._graded):
            checked = ArtifactChecked(attempt=self._text.attempt, check=check, passed=passed)
            self._passed.append(self._stream.record(checked).event.passed)
            self._graded_as = self._outcome and self._standing()

    def _standing(self) -> Outcome:
        # Scores alone are a whole record. A prompt that nothing answers is not.
        outcome = self._outcome or "answered"
        return "unknown" if self._unanswered and outcome in GRADABLE else outcome

    def _finish(self, *, failed: bool) -> Outcome:
        run, attempt = self._context.run, self._text.attempt
        outcome = self._standing()
        if failed:
            outcome = (self._graded_as or outcome) if self.graded else "error"
        outcome = self._settled or outcome
        # An exception may have cut off a check that would have failed.
        decided = self._passed and not (failed and all(self._passed))
        # A pass is no grade on another scale, nor a stand-in for one that could not be had.
        ungraded = not (self._grade_offered or run.judged) and "score" in run.plan.metrics
        if decided and ungraded and self._context.rules.bounds in (None, (0, 1)):
            self.grade(all(self._passed))
        self._settled = outcome if self.graded else None
        end = EpisodeFinished(attempt=attempt, outcome=outcome)
        finish_episode(self._stream, self._plan, self._context, end, self._text.responses)
        self._ledger.commit(self._stream)
        self._finished = True
        return outcome

    def _reopened(self) -> "EpisodeRecorder":
        again = copy(self)
        again._finished = False
        return again


def _outcome(word: str | None) -> Outcome:
    _require_text(word or "")
    try:
        status = read_status(word or "") or "answered"
    except ValueError as error:
        raise ValueError(f"the outcome {quote(word)} {error}") from None
    if status == "void":
        raise ValueError("a void is a decision and no outcome. Use `evalledger void`")
    return status


def _require_text(*texts: object) -> None:
    for text in texts:
        if not isinstance(text, str):
            raise TypeError(f"text is needed, not {type(text).__name__}")


class RunRecorder:
    """Records the episodes of a planned run, from any number of threads or tasks."""

    def __init__(
        self, ledger: Ledger, context: ScoringContext, plan: Sequence[PlannedEpisode]
    ) -> None:
        self.id = context.run.id
        self._ledger, self._context, self._plan = ledger, context, plan
        self._numbers = {(each.item, each.repeat): number for number, each in enumerate(plan)}
        self._lock = threading.Lock()
        self._attempts: dict[int, int] = {}
        # Episodes that are under way or done with, and those that have an end on record.
        self._taken: set[int] = set()
        self._ended: set[int] = set()
        # Graded attempts that an exception left short of some grades.
        self._partly_graded: dict[int, EpisodeRecorder] = {}

    @contextmanager
    def episode(self, item: str, repeat: int = 1) -> Iterator[EpisodeRecorder]:
        """Record an attempt. One that fails before any grade may be tried again.

        Opening that one again gives the same attempt, for the grades that it lacks.
        """
        if (number := self._numbers.get((item, repeat))) is None:
            raise BadInput(
                f"Item {item!r}, repeat {repeat} is not in the plan. Repeats count from 1."
            )
        with self._lock:
            if number in self._taken:
                raise BadInput(
                    f"Item {item!r}, repeat {repeat} is recorded already, or under way. "
                    "An attempt that has a grade stands. For another repeat, give `repeat`."
                )
            self._taken.add(number)
            earlier = self._partly_graded.pop(number, None)
        episode = earlier._reopened() if earlier else self._new_attempt(number)
        outcome, failed = None, False
        try:
            try:
                yield episode
            except BaseException as error:
                failed = True
                # A cancelled task leaves its episode pending, but cannot take a grade back.
                if isinstance(error, Exception) or episode.graded:
                    outcome = episode._finish(failed=True)
                raise
            outcome = episode._finish(failed=False)
        finally:
            with self._lock:
                self._ended |= {number} if outcome else set()
                if not episode.graded:
                    self._taken -= {number} if outcome in (None, "error") else set()
                elif outcome is None or (failed and episode.missing):
                    self._partly_graded[number] = episode
                    self._taken.remove(number)

    def _new_attempt(self, number: int) -> EpisodeRecorder:
        self._attempts[number] = attempt = self._attempts.get(number, 0) + 1
        id = episode_stream(self.id, number)
        stream = self._ledger.stream(id) if attempt > 1 else Stream(id)
        return EpisodeRecorder(self._ledger, self._context, self._plan[number], stream, attempt)

    def _close(self) -> None:
        with self._lock:
            self._taken = set(range(len(self._plan)))
        writer = RunWriter(self._ledger.stream(run_stream(self.id)))
        whole = len(self._ended) == len(self._plan)
        self._ledger.commit(writer.finish() if whole else writer.stop("harness"))
