"""Trying each of a study's endpoints once, with nothing recorded."""

import asyncio
import time
import uuid
from dataclasses import replace
from typing import NamedTuple

from evalledger.ledger.events import GRADABLE, Call, JudgeFailed
from evalledger.ledger.format.streams import Stream
from evalledger.runners.episode.conversation import first_request
from evalledger.runners.graders.checklist import ChecklistResult
from evalledger.runners.graders.panel import JudgePrompt, PanelConfig
from evalledger.runners.graders.rubric import JudgeSettings
from evalledger.runners.providers import (
    CallContext,
    ModelClient,
    Reply,
    Turn,
    decoder,
    encode,
)
from evalledger.runners.studies.study import Study


class Probe(NamedTuple):
    """How one model answered a trial request."""

    name: str
    reply: Reply
    seconds: float
    problem: str | None

    @property
    def works(self) -> bool:
        return self.reply.outcome in GRADABLE


def probe(study: Study, client: ModelClient) -> list[Probe]:
    """Sends each model the kind of request that it would get in the run."""
    item = study.items[0]
    opening = Turn("user", item.turns[0])
    for_subjects = first_request(item)
    briefing = JudgeSettings.under(study.rules, ())
    panel = PanelConfig(0, 0, study.rubric_for(item.id), briefing, ())
    judged = next(
        (each.checklist for each in study.items if any(e.judged for e in each.checklist)), ()
    )
    checklist = ChecklistResult.of(judged, [""], Stream("probe")) if judged else None
    judge_prompt = JudgePrompt(
        panel, item.system, (opening, Turn("assistant", "I do not know.")), checklist, item.values
    )
    for_judges = judge_prompt.request

    async def one(name: str) -> Probe:
        model = study.models[name]
        request = for_subjects if name in study.subjects else for_judges
        body = encode(name, model, replace(request, conversation=str(uuid.uuid4())))
        async with client.slot(name) as send:
            started = time.monotonic()
            raw = await send(body, CallContext(item.id, 1, 0, 0, study.file.seed))
        seconds = time.monotonic() - started
        reply = decoder(model, request)(raw)
        problem = reply.halt or reply.error
        found = judge_prompt.verdict(Stream("probe"), Call(role="judge", judge=name), reply)
        if request is for_judges and not problem and isinstance(found, JudgeFailed):
            problem = f"its verdict would void the measurement ({found.cause}): {reply.text[:80]}"
        return Probe(name, reply, seconds, problem)

    async def every() -> list[Probe]:
        async with client:
            return await asyncio.gather(*map(one, study.called))

    return asyncio.run(every())
