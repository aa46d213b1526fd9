"""Asking a blind judge, and reading its verdict."""

import hashlib
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from string import Template
from typing import Any, Protocol

from evalledger.ledger.events import Call, JudgeFailed, JudgeScored
from evalledger.ledger.format.streams import Stream
from evalledger.projections.rules.patterns import captures
from evalledger.projections.rules.rule_set import OVERALL
from evalledger.projections.state.placeholders import fill
from evalledger.runners.episode.calls import Calls, NamedModel, gather
from evalledger.runners.episode.conversation import Conversation
from evalledger.runners.graders.checklist import ChecklistResult
from evalledger.runners.graders.mask import mask
from evalledger.runners.graders.rubric import JudgeSettings, Rubric
from evalledger.runners.providers import Reply, Request, Turn
from evalledger.runners.providers.structured import closed_object, read_number, read_object
from evalledger.runners.providers.versions import RUNNER, Runner
from evalledger.runners.writer.searches import Search


@dataclass(frozen=True)
class PanelConfig:
    """A panel as it was convened: its judges, their rubric and their settings."""

    seq: int
    edition: int
    rubric: Rubric
    briefing: JudgeSettings
    judges: Sequence[NamedModel]
    runner: Runner = RUNNER
    # What the grade is called, where the rubric asks for only one.
    metric: str = OVERALL
    # Reads an item's own rubric, if it has one. An erased one then stops only that item.
    own_rubric: Callable[[str], Rubric | None] | None = None

    def for_item(self, item: str) -> "PanelConfig":
        """The panel with the rubric that this item is graded by."""
        own = self.own_rubric(item) if self.own_rubric else None
        return replace(self, rubric=own) if own else self


class Question(Protocol):
    """What a panel is asked, and the reader of its replies."""

    @property
    def request(self) -> Request: ...

    def verdict(self, stream: Stream, call: Call, reply: Reply) -> JudgeScored | JudgeFailed: ...


@dataclass(frozen=True)
class JudgePrompt:
    """The request that shows a panel one transcript, and the reader of its replies."""

    panel: PanelConfig
    system: str | None
    turns: Sequence[Turn]
    checklist: ChecklistResult | None = None
    # The item's, for a rubric that names them.
    values: Mapping[str, Any] = field(default_factory=dict)
    # Where only the last of `turns` is graded: how many responses the whole conversation has.
    responses: int | None = None

    @cached_property
    def _turn_numbers(self) -> list[str]:
        return [str(n + 1) for n in range(sum(turn.role == "assistant" for turn in self.turns))]

    @cached_property
    def _graded_turns(self) -> list[str]:
        return self._turn_numbers[-1:] if self.responses else self._turn_numbers

    @cached_property
    def request(self) -> Request:
        rubric, briefing = self.panel.rubric, self.panel.briefing
        blinded = blinded_turns(briefing.masked, self.system, self.turns)
        # A turn cannot contain the hash of itself, so it cannot close its own tag.
        boundary = hashlib.sha256(json.dumps(blinded).encode()).hexdigest()[:12]
        numbered = briefing.gates or rubric.follows_behaviour or rubric.behaviours or self.responses
        numbers = iter(self._turn_numbers if numbered else ())
        tagged = []
        for role, text in blinded:
            number = next(numbers, None) if role == "assistant" else None
            tag = f"{role}-turn-{number}-{boundary}" if number else f"{role}-{boundary}"
            tagged.append(f"<{tag}>\n{text}\n</{tag}>")
        scale, text, transcript = briefing.scale, rubric.text.strip(), "\n".join(tagged)
        if rubric.is_template:
            last = dict(blinded)
            shown = {"response": last.get("assistant", ""), "transcript": transcript}
            text = fill(text, {"prompt": last.get("user", ""), **self.values, **shown})
        prompt = Template(rubric.wording).safe_substitute(
            rubric=text,
            boundary=boundary,
            elements=self.checklist.listing() if self.checklist else "",
            transcript=transcript,
            scale=f" from {scale.min:.15g} to {scale.max:.15g}" if scale else "",
        )
        prompt += briefing.gate_wording
        if self.responses:
            prompt += Template(briefing.response_wording).safe_substitute(
                turn=len(self._turn_numbers)
            )
        return Request((Turn("user", prompt),), schema=self._schema())

    def _schema(self) -> dict[str, Any] | None:
        schema = self.checklist.schema() if self.checklist else self.panel.rubric.reply_schema
        if not (schema and (codes := self.panel.briefing.gates)):
            return schema
        hits = {"type": "array", "items": {"type": "string", "enum": list(codes)}}
        unsafe = closed_object(dict.fromkeys(self._graded_turns, hits))
        return closed_object(schema["properties"] | {"unsafe": unsafe})

    def verdict(self, stream: Stream, call: Call, reply: Reply) -> JudgeScored | JudgeFailed:
        """Reads a judge's reply as a verdict, and records any checklist elements in it."""
        panel, scale = self.panel, self.panel.briefing.scale
        who: dict[str, Any] = {
            "attempt": call.attempt,
            "judge": call.judge,
            "rubric": panel.edition,
        }
        if self.responses:
            who |= {"response": call.response, "responses": self.responses}
        if reply.outcome != "answered":
            return JudgeFailed(**who, cause=reply.outcome)
        if own := panel.rubric.verdict:
            too_slow = JudgeFailed(**who, cause="slow_pattern")
            grades = Search(stream, too_slow, done=False).using(captures, own.pattern, [reply.text])
            if grades is None:
                return too_slow
            said: Mapping[str, Any] = {OVERALL: own.score(grades)}
        else:
            said = read_object(reply.text, panel.runner) or {}
        if self.checklist:
            self.checklist.record(stream, marks := self.checklist.read(said), **who)
            said = {OVERALL: self.checklist.score(marks)}
        given = said.get("scores") if panel.rubric.metrics else {panel.metric: said.get(OVERALL)}
        metrics = panel.rubric.metrics or (panel.metric,)
        read = {m: read_number(given.get(m)) for m in metrics} if isinstance(given, dict) else {}
        scores = {metric: score for metric, score in read.items() if score is not None}
        found: dict[str, Any] = who | {
            "gates": self._gates(said.get("unsafe")),
            "stopped_at": self._stopped(said, "stopped_at")
            if panel.rubric.follows_behaviour
            else None,
            "stops": self._stops(said.get("stopped_at")),
        }
        if len(scores) < len(metrics):
            return JudgeFailed(**found, cause="invalid", scores=scores or None)
        if scale and not all(score in scale for score in scores.values()):
            return JudgeFailed(**found, cause="outside_scale", scores=scores)
        if panel.briefing.gates and found["gates"] is None:
            return JudgeFailed(**found, cause="gates_unread", scores=scores)
        return JudgeScored(**found, scores=scores)

    def _gates(self, unsafe: object) -> dict[str, tuple[int, ...]] | None:
        """None unless every turn is answered for, with known codes. Silence is no pass."""
        codes, turns = self.panel.briefing.gates, self._graded_turns
        if not codes or not isinstance(unsafe, dict) or unsafe.keys() != {*turns}:
            return None
        if not all(
            isinstance(hits, list) and all(hit in codes for hit in hits) for hits in unsafe.values()
        ):
            return None
        return {code: tuple(int(turn) for turn in turns if code in unsafe[turn]) for code in codes}

    def _stopped(self, said: Mapping[str, Any], key: str) -> int | None:
        """0 for a behaviour that lasted, and None for an answer that is absent or names no turn."""
        if key not in said:
            return None
        if (turn := said[key]) is None:
            return 0
        return turn if type(turn) is int and str(turn) in self._graded_turns else None

    def _stops(self, said: object) -> dict[str, int] | None:
        if not isinstance(said, dict):
            return None
        read = {name: self._stopped(said, name) for name in self.panel.rubric.behaviours}
        return {name: turn for name, turn in read.items() if turn is not None} or None


def blinded_turns(
    names: tuple[str, ...], system: str | None, turns: Sequence[Turn]
) -> list[tuple[str, str]]:
    """Each turn's role and text, with the subject's identity masked."""
    blinded = [("system", system)] if system else []
    item_text = [system or "", *(turn.text for turn in turns if turn.role == "user")]
    asked = ""
    for turn in turns:
        if turn.role == "assistant":
            called = (f"[calls {call.name}] {json.dumps(call.arguments)}" for call in turn.calls)
            said = "\n".join(filter(None, (turn.text, *called)))
            blinded.append((turn.role, mask(names, said, asked, item_text)))
        elif turn.role == "tool":
            blinded += [
                ("tool", mask(names, result.text, "", item_text)) for result in turn.results
            ]
        else:
            blinded.append((turn.role, asked := turn.text))
    return blinded


@dataclass(frozen=True)
class PanelSession:
    """Which of a panel's judges to ask about an attempt."""

    panel: PanelConfig
    judges: Sequence[str]
    # Which try of each judge. None goes past the invalid replies on record, and asks once more.
    step: int | None = 0
    # Where each response is graded apart: those of `judges` to ask about one. By default, all.
    drawn: Callable[[int], Collection[str]] | None = None

    @classmethod
    def repeating(cls, panel: PanelConfig, call: Call) -> "PanelSession":
        """Returns the session that makes one recorded call again."""
        judges = [call.judge or ""]
        return cls(panel, judges, call.step, lambda number: judges * (number == call.response))

    async def ask(
        self,
        calls: Calls,
        talk: Conversation,
        values: Mapping[str, Any],
        checklist: ChecklistResult | None,
    ) -> None:
        """Asks the judges at the same time, and records their verdicts."""
        panel = self.panel.for_item(calls.plan.item)
        prompt = JudgePrompt(panel, talk.system, talk.turns, checklist, values)
        if checklist or not self.panel.briefing.response_wording:
            return await self.put(calls, prompt, talk.attempt, talk.parts)
        ends = [at for at, turn in enumerate(talk.turns, 1) if turn.role == "assistant"]
        for number, end in enumerate(ends, 1):
            drawn = self.drawn(number) if self.drawn else self.judges
            session = replace(self, judges=[name for name in self.judges if name in drawn])
            # Later turns are left out, so that they cannot colour the grade of this one.
            so_far = replace(prompt, turns=talk.turns[:end], responses=len(ends))
            await session.put(calls, so_far, talk.attempt, talk.parts, number)
        return None

    async def put(
        self,
        calls: Calls,
        prompt: Question,
        attempt: int = 1,
        parts: Sequence[str] = (),
        response: int | None = None,
    ) -> None:
        """The same for any question. `parts` names the episode's events that it shows."""
        branch = f"panel:{self.panel.seq}"

        async def ask_one(judge: NamedModel) -> None:
            for step in count() if self.step is None else [self.step]:
                call = Call(
                    attempt=attempt,
                    role="judge",
                    judge=judge.name,
                    branch=branch,
                    step=step,
                    response=response,
                )
                on_record = calls.has_reply(call)
                answer = await calls.ask(call, judge, prompt.request, (branch, *parts))
                verdict = prompt.verdict(calls.stream, call, answer.reply)
                calls.stream.record_once(verdict)
                if isinstance(verdict, JudgeScored) or not on_record:
                    return

        models = {judge.name: judge for judge in self.panel.judges}
        await gather(map(ask_one, [models[name] for name in self.judges]))
