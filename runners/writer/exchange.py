"""The ordinary events that follow from a call through the proxy. A replay derives them again."""

from evalledger.ledger.events import Ending, EpisodeFinished, PlannedEpisode
from evalledger.ledger.format.streams import Stream
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.state.calls import WireReply
from evalledger.runners.providers.exchanges import Answered, Asked, read_reply
from evalledger.runners.providers.types import Reply
from evalledger.runners.providers.versions import runner_of
from evalledger.runners.writer.episode import finish_episode
from evalledger.runners.writer.transcript import Transcriber, is_model_id

_BROKEN: dict[Ending, str] = {
    "cut": "the upstream broke off before the reply's end",
    "client_left": "the command hung up before the reply's end",
    "too_large": "the reply is larger than the proxy takes",
    "no_reply": "the upstream sent no reply",
}


def model_of(asked: Asked | None) -> str | None:
    """The model that a request names, if that is fit to be public."""
    return asked.model if asked and asked.model and is_model_id(asked.model) else None


def plan_of(number: int, to_subject: bool) -> PlannedEpisode:
    """The episode of the call with this number."""
    return PlannedEpisode(item=f"call-{number + 1}", aside=not to_subject or None)


class Exchange:
    """Writes one call down as a prompt, a response and an episode's end."""

    def __init__(
        self, stream: Stream, plan: PlannedEpisode, context: ScoringContext, asked: Asked | None
    ) -> None:
        self.stream, self._plan, self._context, self._asked = stream, plan, context, asked
        self.api = asked.api if asked else None
        self._transcriber = Transcriber(stream, other=bool(plan.aside))
        if asked:
            self._transcriber.prompt(*asked.turns)

    def finish(self, wire: WireReply) -> None:
        """Adds what the reply amounts to."""
        asked = self._asked
        end = self._record_reply(asked, wire) if asked else EpisodeFinished(outcome="unknown")
        texts = [] if self._plan.aside else self._transcriber.responses
        finish_episode(self.stream, self._plan, self._context, end, texts)

    def _record_reply(self, asked: Asked, wire: WireReply) -> EpisodeFinished:
        runner = runner_of(self._context.run.plan.runner)
        reply, choices, id = Answered(Reply("error"))
        if wire.status is not None:
            reply, choices, id = read_reply(asked, wire.status, wire.body, runner)
        whole = wire.ending == "whole"
        outcome = reply.outcome if whole else "error"
        self._transcriber.response(
            reply.text,
            outcome,
            reply.error if whole else _BROKEN[wire.ending],
            kept={"choices": choices, "id": id},
            status=wire.status,
            finish=reply.finish if whole else wire.ending,
            served=reply.served,
            # A stream that broke off has counted only some of what it used.
            tokens_in=reply.usage.input if whole else None,
            tokens_out=reply.usage.output if whole else None,
        )
        for call in reply.calls if whole and not self._plan.aside else ():
            name = call.name if isinstance(call.name, str) and call.name else "(unnamed)"
            arguments = call.arguments if isinstance(call.arguments, dict) else {}
            self._transcriber.tool_call(name, arguments)
        if self._plan.aside:
            return EpisodeFinished(outcome="unknown")
        # The answer comes in a later call, once the harness has run the tool.
        if outcome == "answered" and reply.calls and not _names_a_tool(asked):
            return EpisodeFinished(outcome="unknown", step=True)
        return EpisodeFinished(outcome=outcome)


def _names_a_tool(asked: Asked) -> bool:
    """A request that forces one tool on the model wants that tool's arguments as its answer."""
    choice = asked.body.get("tool_choice")
    return isinstance(choice, dict) and choice.get("type") in ("function", "tool")
