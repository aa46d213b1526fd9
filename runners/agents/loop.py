"""The subject's part of an episode: the item's turns in order, with a tool loop after each."""

from evalledger.ledger.events import GRADABLE, AgentStopped, Call, Stop
from evalledger.runners.agents.tools import ToolRunner
from evalledger.runners.episode.calls import Calls, NamedModel
from evalledger.runners.episode.conversation import Conversation, open_conversation
from evalledger.runners.items.agent import SUBMIT
from evalledger.runners.items.item import ResolvedItem
from evalledger.runners.providers import Request, Turn


async def converse(
    calls: Calls,
    subject: NamedModel,
    item: ResolvedItem,
    attempt: int,
    tool_runner: ToolRunner | None = None,
) -> Conversation:
    """Puts the item's turns to the subject, until they end or it stops."""
    opening = ("system",) if item.system or subject.model.system else ()
    talk = open_conversation(item, attempt, tool_runner.tools if tool_runner else (), opening)
    for index, text in enumerate(item.turns):
        talk.add(Turn("user", text), f"item:{index}")
        if (stop := await _respond(calls, subject, talk, tool_runner)) != "replied":
            break
    if tool_runner:
        stop = "abandoned" if stop == "replied" and SUBMIT in tool_runner.agent.tools else stop
        calls.stream.record_once(AgentStopped(attempt=attempt, cause=stop))
    return talk


async def _respond(
    calls: Calls, subject: NamedModel, talk: Conversation, tool_runner: ToolRunner | None
) -> Stop:
    """Until the subject replies without a tool call, or cannot go on."""
    while tool_runner is None or talk.steps < tool_runner.agent.max_steps:
        request = Request(talk.sent, talk.system, tools=talk.tools)
        call = Call(attempt=talk.attempt, step=talk.steps)
        reply, talk.parts, transient = await calls.ask(call, subject, request, talk.parts)
        talk.steps, talk.outcome = talk.steps + 1, reply.outcome
        if not transient:
            talk.add(Turn("assistant", reply.text, reply.native, calls=reply.calls))
        if reply.outcome not in GRADABLE:
            return "unanswered"
        if tool_runner is None or not reply.calls:
            return "replied"
        results, parts = zip(*[await tool_runner.answer(each) for each in reply.calls], strict=True)
        talk.add(Turn("tool", "", results=results), *parts)
        if tool_runner.stop:
            return tool_runner.stop
    return "step_limit"
