"""The subject's part of an episode: the item's turns in order, with a tool loop after each."""

from dataclasses import dataclass, field

from evalledger.ledger.events import GRADABLE, AgentStopped, Call, Outcome, Stop
from evalledger.runners.agents.settings import SUBMIT
from evalledger.runners.agents.toolbox import Toolbox
from evalledger.runners.playing.calls import Calls, Speaker
from evalledger.runners.providers import Request, Tool, Turn
from evalledger.runners.studies.items import Brief


@dataclass
class Conversation:
    attempt: int
    system: str | None
    tools: tuple[Tool, ...]
    # The events and item turns that make up `turns`, for the next request to name.
    parts: tuple[str, ...]
    turns: list[Turn] = field(default_factory=list)
    steps: int = 0
    outcome: Outcome = "answered"
    transient: bool = False

    @property
    def responses(self) -> list[str]:
        return [turn.text for turn in self.turns if turn.role == "assistant"]

    def add(self, turn: Turn, *parts: str) -> None:
        self.turns.append(turn)
        self.parts += parts


async def converse(
    calls: Calls, subject: Speaker, item: Brief, attempt: int, toolbox: Toolbox | None = None
) -> Conversation:
    opening = ("system",) if item.system or subject.model.system else ()
    talk = Conversation(attempt, item.system, toolbox.tools if toolbox else (), opening)
    for index, text in enumerate(item.turns):
        talk.add(Turn("user", text), f"item:{index}")
        if (stop := await _respond(calls, subject, talk, toolbox)) != "replied":
            break
    if toolbox:
        stop = "abandoned" if stop == "replied" and SUBMIT in toolbox.agent.tools else stop
        calls.stream.record_once(AgentStopped(attempt=attempt, cause=stop))
    return talk


async def _respond(
    calls: Calls, subject: Speaker, talk: Conversation, toolbox: Toolbox | None
) -> Stop:
    """Until the subject replies without a tool call, or cannot go on."""
    while toolbox is None or talk.steps < toolbox.agent.max_steps:
        request = Request(tuple(talk.turns), talk.system, tools=talk.tools)
        call = Call(attempt=talk.attempt, step=talk.steps)
        reply, talk.parts, talk.transient = await calls.ask(call, subject, request, talk.parts)
        talk.steps, talk.outcome = talk.steps + 1, reply.outcome
        if not talk.transient:
            talk.add(Turn("assistant", reply.text, reply.native, calls=reply.calls))
        if reply.outcome not in GRADABLE:
            return "unanswered"
        if toolbox is None or not reply.calls:
            return "replied"
        results, parts = zip(*[await toolbox.answer(each) for each in reply.calls], strict=True)
        talk.add(Turn("tool", "", results=results), *parts)
        if toolbox.stop:
            return toolbox.stop
    return "step_limit"
