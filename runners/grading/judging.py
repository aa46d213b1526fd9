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
from evalledger.ledger.streams import Stream
from evalledger.projections.rules import OVERALL
from evalledger.runners.grading.checklists import Sheet
from evalledger.runners.grading.masking import mask
from evalledger.runners.grading.replies import closed_object, read_number, read_object
from evalledger.runners.grading.rubrics import Briefing, Rubric
from evalledger.runners.playing.calls import Calls, Speaker
from evalledger.runners.providers import Reply, Request, Turn
from evalledger.runners.versions import RUNNER, Runner


@dataclass(frozen=True)
class Bench:
    """One sitting of a panel: the event that convened it, and what that event recorded."""

    seq: int
    edition: int
    rubric: Rubric
    briefing: Briefing
    judges: Sequence[Speaker]
    runner: Runner = RUNNER


@dataclass(frozen=True)
class Docket:
    """One finished transcript before one bench: the request, and how to read a reply to it."""

    bench: Bench
    system: str | None
    turns: Sequence[Turn]
    sheet: Sheet | None = None

    @cached_property
    def _turn_numbers(self) -> list[str]:
        return [str(n + 1) for n in range(sum(turn.role == "assistant" for turn in self.turns))]

    @cached_property
    def request(self) -> Request:
        rubric, briefing = self.bench.rubric, self.bench.briefing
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
            elements=self.sheet.listing() if self.sheet else "",
            transcript="\n".join(tagged),
            scale=f" from {scale.min:.15g} to {scale.max:.15g}" if scale else "",
        )
        return Request((Turn("user", prompt + briefing.gate_wording),), schema=self._schema())

    def _schema(self) -> dict[str, Any] | None:
        schema = self.sheet.schema() if self.sheet else self.bench.rubric.reply_schema
        if not (schema and (codes := self.bench.briefing.gates)):
            return schema
        hits = {"type": "array", "items": {"type": "string", "enum": list(codes)}}
        unsafe = closed_object(dict.fromkeys(self._turn_numbers, hits))
        return closed_object(schema["properties"] | {"unsafe": unsafe})

    def verdict(self, stream: Stream, call: Call, reply: Reply) -> JudgeScored | JudgeFailed:
        """The grade that a reply amounts to. A checklist's marks are recorded on the way."""
        bench, scale = self.bench, self.bench.briefing.scale
        who: dict[str, Any] = {
            "attempt": call.attempt,
            "judge": call.judge,
            "rubric": bench.edition,
        }
        if reply.outcome != "answered":
            return JudgeFailed(**who, cause=reply.outcome)
        said = read_object(reply.text, bench.runner) or {}
        if self.sheet:
            self.sheet.record(stream, marks := self.sheet.read(said), **who)
            said = {OVERALL: self.sheet.score(marks)}
        given = said.get("scores") if bench.rubric.metrics else said
        metrics = bench.rubric.metrics or (OVERALL,)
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
        if bench.briefing.gates and found["gates"] is None:
            return JudgeFailed(**found, cause="gates_unread", scores=scores)
        return JudgeScored(**found, scores=scores)

    def _gates(self, unsafe: object) -> dict[str, tuple[int, ...]] | None:
        """None unless every turn is answered for, with known codes. Silence is no pass."""
        codes, turns = self.bench.briefing.gates, self._turn_numbers
        if not codes or not isinstance(unsafe, dict) or unsafe.keys() != {*turns}:
            return None
        if not all(
            isinstance(hits, list) and all(hit in codes for hit in hits) for hits in unsafe.values()
        ):
            return None
        return {code: tuple(int(turn) for turn in turns if code in unsafe[turn]) for code in codes}

    def _stopped(self, said: Mapping[str, Any]) -> int | None:
        if not self.bench.rubric.follows_behaviour or "stopped_at" not in said:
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


class Heard(NamedTuple):
    valid: bool
    transient: bool


@dataclass(frozen=True)
class Hearing:
    calls: Calls
    attempt: int
    docket: Docket
    parts: tuple[str, ...]

    def key(self, judge: str, step: int = 0) -> Call:
        branch = f"panel:{self.docket.bench.seq}"
        return Call(attempt=self.attempt, role="judge", judge=judge, branch=branch, step=step)

    async def hear(self, call: Call) -> Heard:
        judge = next(judge for judge in self.docket.bench.judges if judge.name == call.judge)
        answer = await self.calls.ask(call, judge, self.docket.request, self.parts)
        found = self.docket.verdict(self.calls.stream, call, answer.reply)
        self.calls.stream.record_once(found)
        return Heard(isinstance(found, JudgeScored), answer.transient)

    async def insist(self, judge: str) -> None:
        """Goes past the replies on record that are no valid grade, and asks once more."""
        for step in count():
            call = self.key(judge, step)
            on_record = self.calls.has_reply(call)
            if (await self.hear(call)).valid or not on_record:
                return
