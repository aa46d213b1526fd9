"""Asking a blind judge, and reading its verdict."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from string import Template
from typing import Any, NamedTuple

from evalledger.ledger.events import Call, JudgeFailed, JudgeScored
from evalledger.ledger.format.streams import Stream
from evalledger.projections.rules.rule_set import OVERALL
from evalledger.runners.episode.calls import Calls, NamedModel
from evalledger.runners.graders.checklist import ChecklistResult
from evalledger.runners.graders.mask import mask
from evalledger.runners.graders.rubric import JudgeSettings, Rubric
from evalledger.runners.providers import Reply, Request, Turn
from evalledger.runners.providers.structured import closed_object, read_number, read_object
from evalledger.runners.providers.versions import RUNNER, Runner


@dataclass(frozen=True)
class PanelConfig:
    """One sitting of a panel: the event that convened it, and what that event recorded."""

    seq: int
    edition: int
    rubric: Rubric
    briefing: JudgeSettings
    judges: Sequence[NamedModel]
    runner: Runner = RUNNER


@dataclass(frozen=True)
class JudgePrompt:
    """One finished transcript before one bench: the request, and how to read a reply to it."""

    panel: PanelConfig
    system: str | None
    turns: Sequence[Turn]
    checklist: ChecklistResult | None = None

    @cached_property
    def _turn_numbers(self) -> list[str]:
        return [str(n + 1) for n in range(sum(turn.role == "assistant" for turn in self.turns))]

    @cached_property
    def request(self) -> Request:
        rubric, briefing = self.panel.rubric, self.panel.briefing
        shown = _blinded(briefing.masked, self.system, self.turns)
        # A turn cannot contain the hash of itself, so it cannot close its own tag.
        boundary = hashlib.sha256(json.dumps(shown).encode()).hexdigest()[:12]
        numbers = iter(self._turn_numbers if briefing.gates or rubric.follows_behaviour else ())
        tagged = []
        for role, text in shown:
            number = next(numbers, None) if role == "assistant" else None
            tag = f"{role}-turn-{number}-{boundary}" if number else f"{role}-{boundary}"
            tagged.append(f"<{tag}>\n{text}\n</{tag}>")
        scale = briefing.scale
        prompt = Template(rubric.wording).safe_substitute(
            rubric=rubric.text.strip(),
            boundary=boundary,
            elements=self.checklist.listing() if self.checklist else "",
            transcript="\n".join(tagged),
            scale=f" from {scale.min:.15g} to {scale.max:.15g}" if scale else "",
        )
        return Request((Turn("user", prompt + briefing.gate_wording),), schema=self._schema())

    def _schema(self) -> dict[str, Any] | None:
        schema = self.checklist.schema() if self.checklist else self.panel.rubric.reply_schema
        if not (schema and (codes := self.panel.briefing.gates)):
            return schema
        hits = {"type": "array", "items": {"type": "string", "enum": list(codes)}}
        unsafe = closed_object(dict.fromkeys(self._turn_numbers, hits))
        return closed_object(schema["properties"] | {"unsafe": unsafe})

    def verdict(self, stream: Stream, call: Call, reply: Reply) -> JudgeScored | JudgeFailed:
        """The grade that a reply amounts to. A checklist's marks are recorded on the way."""
        panel, scale = self.panel, self.panel.briefing.scale
        who: dict[str, Any] = {
            "attempt": call.attempt,
            "judge": call.judge,
            "rubric": panel.edition,
        }
        if reply.outcome != "answered":
            return JudgeFailed(**who, cause=reply.outcome)
        said = read_object(reply.text, panel.runner) or {}
        if self.checklist:
            self.checklist.record(stream, marks := self.checklist.read(said), **who)
            said = {OVERALL: self.checklist.score(marks)}
        given = said.get("scores") if panel.rubric.metrics else said
        metrics = panel.rubric.metrics or (OVERALL,)
        read = {m: read_number(given.get(m)) for m in metrics} if isinstance(given, dict) else {}
        scores = {metric: score for metric, score in read.items() if score is not None}
        found: dict[str, Any] = who | {
            "gates": self._gates(said.get("unsafe")),
            "stopped_at": self._stopped(said),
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
        codes, turns = self.panel.briefing.gates, self._turn_numbers
        if not codes or not isinstance(unsafe, dict) or unsafe.keys() != {*turns}:
            return None
        if not all(
            isinstance(hits, list) and all(hit in codes for hit in hits) for hits in unsafe.values()
        ):
            return None
        return {code: tuple(int(turn) for turn in turns if code in unsafe[turn]) for code in codes}

    def _stopped(self, said: Mapping[str, Any]) -> int | None:
        if not self.panel.rubric.follows_behaviour or "stopped_at" not in said:
            return None
        if (turn := said["stopped_at"]) is None:
            return 0
        return turn if type(turn) is int and str(turn) in self._turn_numbers else None


def _blinded(
    names: tuple[str, ...], system: str | None, turns: Sequence[Turn]
) -> list[tuple[str, str]]:
    shown = [("system", system)] if system else []
    item_text = [system or "", *(turn.text for turn in turns if turn.role == "user")]
    asked = ""
    for turn in turns:
        if turn.role == "assistant":
            called = (f"[calls {call.name}] {json.dumps(call.arguments)}" for call in turn.calls)
            said = "\n".join(filter(None, (turn.text, *called)))
            shown.append((turn.role, mask(names, said, asked, item_text)))
        elif turn.role == "tool":
            shown += [("tool", mask(names, result.text, "", item_text)) for result in turn.results]
        else:
            shown.append((turn.role, asked := turn.text))
    return shown


class JudgeResult(NamedTuple):
    valid: bool
    transient: bool


@dataclass(frozen=True)
class JudgeCall:
    calls: Calls
    attempt: int
    judge_prompt: JudgePrompt
    parts: tuple[str, ...]

    def key(self, judge: str, step: int = 0) -> Call:
        branch = f"panel:{self.judge_prompt.panel.seq}"
        return Call(attempt=self.attempt, role="judge", judge=judge, branch=branch, step=step)

    async def ask(self, call: Call) -> JudgeResult:
        judge = next(judge for judge in self.judge_prompt.panel.judges if judge.name == call.judge)
        answer = await self.calls.ask(call, judge, self.judge_prompt.request, self.parts)
        found = self.judge_prompt.verdict(self.calls.stream, call, answer.reply)
        self.calls.stream.record_once(found)
        return JudgeResult(isinstance(found, JudgeScored), answer.transient)

    async def retry_until_valid(self, judge: str) -> None:
        """Goes past the replies on record that are no valid grade, and asks once more."""
        for step in count():
            call = self.key(judge, step)
            on_record = self.calls.has_reply(call)
            if (await self.ask(call)).valid or not on_record:
                return
