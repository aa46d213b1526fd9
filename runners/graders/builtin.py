"""The graders that a battery's `rubric`, and its items' `checklist` and `checks`, stand for."""

from abc import abstractmethod
from functools import cached_property
from typing import Literal, Self

from pydantic import Field, model_validator

from evalledger.ledger.events import Name, ResponseReceived
from evalledger.projections.rules.rule_set import OVERALL
from evalledger.projections.state.runs import did_you_mean
from evalledger.projections.state.transcripts import is_response
from evalledger.runners.episode.calls import Calls
from evalledger.runners.graders.base import Attempt, Grader, Scores
from evalledger.runners.graders.behaviours import following
from evalledger.runners.graders.checklist import FULL_MARKS, ChecklistResult
from evalledger.runners.graders.rubric import OF_CONVERSATION, SHOWN, Rubric, Verdict
from evalledger.runners.items.agent import Text
from evalledger.runners.items.item import ResolvedItem
from evalledger.runners.items.misspelled import misspelled
from evalledger.runners.writer.episode import record_recusals

# What the judge prompts of Inspect and promptfoo have filled in.
_OTHER_TOOLS = ("question", "answer", "criterion", "input", "output", "ideal")


def ungraded(item: ResolvedItem) -> str:
    """Returns the message for an item that no grader can grade."""
    return (
        f"nothing grades item {item.id}. Give the battery `scorers` or a `rubric` for judges, or "
        "give every item a `checklist` or `checks`."
    )


class PanelGrader(Grader):
    """A grader that can ask the run's judges. It is recorded as their rubric."""

    text: str

    @property
    @abstractmethod
    def rubric(self) -> Rubric:
        """What the judges are told."""

    def rubric_with(self, own: str | None) -> Rubric:
        """What the judges are told of an item: its own text, if any, in the same wording."""
        if own is None:
            return self.rubric
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        fields["text"] = own
        return self.model_construct(**fields).rubric

    def needs_judges(self, item: ResolvedItem) -> bool:
        return True

    @property
    def fields_used(self) -> tuple[str, ...]:
        return tuple(name for name in self.rubric.names if name not in SHOWN)

    def check(self, item: ResolvedItem) -> str | None:
        values, rubric = item.values, self.rubric_with(item.rubric)
        for name in rubric.names:
            if name in SHOWN and name in values:
                return (
                    f"${{{name}}} in a rubric is the subject's, but item {item.id} has a field of "
                    "that name too. Rename the field."
                )
            if name not in OF_CONVERSATION and values.get(name) in (None, ""):
                known = did_you_mean(name, {*values, *OF_CONVERSATION} - {name})
                return (
                    f"the rubric uses ${{{name}}}, for which item {item.id} has no value. {known} "
                    "For the text itself, write $${."
                )
        # The first release's items had only these, and its rubrics may have any braces.
        names = {*values} - {"id", "domain", "prompt"}
        if rubric.verdict:
            names |= {*OF_CONVERSATION, *_OTHER_TOOLS}
        if problem := misspelled(rubric.text, names):
            known = ", ".join(sorted({*values, *OF_CONVERSATION}))
            whose = f" of item {item.id}" if item.rubric else ""
            return f"the rubric{whose} {problem} It can name {known}."
        return None

    async def _ask_judges(
        self, attempt: Attempt, calls: Calls, checklist: ChecklistResult | None = None
    ) -> None:
        if attempt.session:
            if not attempt.finished:
                record_recusals(calls.stream, calls.plan, attempt.context)
            await attempt.session.ask(calls, attempt.talk, attempt.item.values, checklist)


class RubricGrader(PanelGrader):
    """Has the judges score the conversation by a rubric."""

    type: Literal["rubric"] = "rubric"
    text: Text = Field(description="What judges are to rate, and on what scale.")
    metrics: dict[Name, Text] = Field({}, description="Several metrics, with what each means.")
    behaviour: Text | None = Field(None, description="Judges say in which turn it stopped.")
    behaviours: dict[Name, Text] = Field({}, description="The same for several, each by its name.")
    verdict: Verdict | None = Field(None, description="Reads a format that the text asks for.")

    highest = None

    @model_validator(mode="after")
    def _verdict_is_one_grade(self) -> Self:
        if self.behaviour and self.behaviours:
            raise ValueError("give the `behaviour` a name, and list it under `behaviours`")
        if self.verdict and (self.metrics or self.behaviour or self.behaviours):
            raise ValueError("a `verdict` is one grade, so it takes no `metrics` or `behaviour`")
        return self

    @classmethod
    def recorded_as(cls, rubric: Rubric) -> "RubricGrader":
        """Rebuilds the grader from a recorded rubric, whose text says what each metric means."""
        text = rubric.text if rubric.is_template else rubric.text.replace("${", "$${")
        return cls.model_construct(text=text, metrics=dict.fromkeys(rubric.metrics, ""))

    @property
    def metric_names(self) -> tuple[str, ...]:
        return tuple(self.metrics) or (OVERALL,)

    @cached_property
    def rubric(self) -> Rubric:
        if self.verdict:
            return Rubric.with_verdict(self.text, self.verdict)
        return following(Rubric.of(self.text, self.metrics, self.behaviour), self.behaviours)

    async def grade(self, attempt: Attempt, calls: Calls) -> None:
        await self._ask_judges(attempt, calls)


class ChecklistGrader(PanelGrader):
    """Matches the elements of an item's checklist, and has the judges decide the rest."""

    type: Literal["checklist"] = "checklist"

    highest = FULL_MARKS

    @property
    def metric_names(self) -> tuple[str, ...]:
        return (OVERALL,)

    @property
    def rubric(self) -> Rubric:
        return Rubric.for_checklists(self.text)

    def needs_judges(self, item: ResolvedItem) -> bool:
        return any(element.judged for element in item.elements)

    def check(self, item: ResolvedItem) -> str | None:
        return super().check(item) if item.elements or item.checks else ungraded(item)

    async def grade(self, attempt: Attempt, calls: Calls) -> Scores | None:
        item, talk, stream = attempt.item, attempt.talk, calls.stream
        outcomes = {e.event.outcome for e in stream.of(ResponseReceived) if is_response(e.event)}
        refused = item.refusal_probe and outcomes == {"refused"}
        checklist = ChecklistResult.of(
            item.elements, talk.responses, stream, talk.attempt, refused=refused
        )
        if not attempt.finished:
            checklist.record(stream, checklist.matched, attempt=talk.attempt)
            if (score := checklist.score({})) is not None:
                return {OVERALL: score}
            if checklist.void:
                return None
        await self._ask_judges(attempt, calls, checklist)
        return None


class ArtifactGrader(Grader):
    """Scores 1 if what an agent made passes its item's checks or its task's, and otherwise 0."""

    type: Literal["artifact"] = "artifact"
    metric: Name

    reads_responses = False

    @property
    def metric_names(self) -> tuple[str, ...]:
        return (self.metric,)

    def check(self, item: ResolvedItem) -> str | None:
        return None if item.is_checked or item.elements else ungraded(item)

    async def grade(self, attempt: Attempt, calls: Calls) -> Scores | None:
        passed = await attempt.run_checks(self.metric) if attempt.run_checks else None
        return None if passed is None else {self.metric: float(passed)}
