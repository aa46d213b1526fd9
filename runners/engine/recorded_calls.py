"""Deriving a recorded call's events again from the bytes that passed through the proxy."""

from collections.abc import Iterator
from typing import Any

from evalledger.ledger.errors import CheckFailed
from evalledger.ledger.events import (
    EpisodeFinished,
    Event,
    PlannedEpisode,
    PromptSent,
    ProxyReplied,
    ProxyRequested,
    ResponseReceived,
    ToolCalled,
)
from evalledger.ledger.format.streams import Stream, locate, run_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.state.calls import call_in
from evalledger.projections.state.episodes import read_plan
from evalledger.projections.state.runs import Run
from evalledger.runners.providers.exchanges import read_request
from evalledger.runners.writer.exchange import Exchange, model_of, plan_of


def check_plan(snapshot: Snapshot, run: Run) -> None:
    """Raises CheckFailed unless there is one call for each planned episode, so none goes unread."""
    asked = snapshot.entries(ProxyRequested, under=run_stream(run.id))
    planned = range(len(read_plan(snapshot, run.id)))
    if [locate(entry.stream)[1] for entry in asked] != list(planned):
        raise CheckFailed(f"The calls of run {run.id} are not those of its plan.")


def check_unanswered(recorded: Stream) -> None:
    """Raises CheckFailed if an unfinished call has a reply, which is committed with its end."""
    if any(recorded.of(ProxyReplied)) or any(recorded.of(ResponseReceived)):
        raise CheckFailed("it has a reply, but no end")


def check_call(
    recorded: Stream, plan: PlannedEpisode, context: ScoringContext, model: str | None
) -> None:
    """Raises CheckFailed unless a finished call's episode is what its request and reply say."""
    requests, replies = list(recorded.of(ProxyRequested)), list(recorded.of(ProxyReplied))
    if len(requests) != 1 or len(replies) != 1:
        raise CheckFailed("it does not hold exactly one request and one reply")
    recorded.require(requests[0], "sent")
    recorded.require(replies[0], "received")
    call = call_in(recorded)
    if call.request is None or call.reply is None:
        raise CheckFailed("its request or its reply cannot be read")
    asked = read_request(call.request.method, call.request.path, call.request.body)
    if (call.api, call.model) != (asked.api if asked else None, model_of(asked)):
        raise CheckFailed("its API or its model is not that of its request")
    if plan != plan_of(call.number, asked is not None and call.model == model):
        raise CheckFailed("its request is to another model than its plan says")
    again = Stream(recorded.id)
    Exchange(again, plan, context, asked).finish(call.reply)
    if list(_derived(again)) != list(_derived(recorded)):
        raise CheckFailed("its prompt, response or outcome is not what passed through the proxy")


def _derived(stream: Stream) -> Iterator[tuple[Event, dict[str, Any]]]:
    for entry in stream.entries:
        event = entry.event
        spoken = isinstance(event, PromptSent | ResponseReceived | ToolCalled)
        if isinstance(event, EpisodeFinished) or (spoken and vars(event)["call"].role != "judge"):
            yield event, {name: stream.require(entry, name) for name in entry.content}
