"""A run as it would stand without the choices that were made after it was planned."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal, get_args

from evalledger.ledger.events import (
    GRADABLE,
    AgentStopped,
    Call,
    EpisodeFinished,
    PanelConvened,
    PromptSent,
    ResponseReceived,
    SandboxFailed,
    ToolCalled,
)
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import episode_stream, run_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.query import Query
from evalledger.projections.state.episodes import Episode
from evalledger.projections.state.runs import Run

Departure = Literal["rules", "regrading", "rulings", "voids", "retries"]
DEPARTURES: tuple[Departure, ...] = get_args(Departure)


def rubrics(snapshot: Snapshot, run: Run) -> dict[int | None, int]:
    """Each rubric that the run's own panel was convened under, with where that first happened."""
    found: dict[int | None, int] = {}
    for entry in snapshot.entries(PanelConvened, stream=run_stream(run.id)):
        if entry.event.grader is None:
            found.setdefault(entry.event.rubric, entry.position)
    return found


def added_graders(run: Run, metric: str) -> list[int]:
    """The editions of the graders that were added for a metric, the first one first."""
    return [edition for edition, added in run.added.items() if metric in added.event.metrics]


def run_without(snapshot: Snapshot, run: Run, undone: Collection[Departure]) -> Run:
    """The run under its plan's rules, or its first rubric and graders, or both."""
    if "rules" in undone:
        run = replace(run, rules=run.plan.rules)
    if "regrading" in undone:
        new = (metric for metric in run.graders if metric not in run.plan.metrics)
        graders = {metric: added_graders(run, metric)[0] for metric in new}
        run = replace(run, rubric=next(iter(rubrics(snapshot, run)), None), graders=graders)
    return run


def episodes_without(
    snapshot: Snapshot, run: Run, episodes: Sequence[Episode], undone: Collection[Departure]
) -> list[Episode]:
    """The episodes without people's rulings or voids, or at their first answered attempt."""

    def without(episode: Episode) -> Episode:
        if "rulings" in undone and episode.rulings:
            episode = replace(episode, rulings=())
        if "voids" in undone and episode.voided_by:
            # A void that came with an imported file is part of that file.
            voids = episode.voided_by.items() if run.from_files else ()
            episode = replace(episode, voided_by={m: void for m, void in voids if not void.author})
        if "retries" in undone and (answers := discarded_answers(snapshot, run, episode)):
            first = answers[0].event
            end = EpisodeFinished(attempt=first.call.attempt, outcome=first.outcome)
            episode = replace(episode, end=end)
        return episode

    return list(map(without, episodes))


def discarded_answers(
    snapshot: Snapshot, run: Run, episode: Episode
) -> list[Entry[ResponseReceived]]:
    """The final answer of each attempt before the one that counts.

    An attempt has none if its last call failed, its sandbox failed, or its agent was still at work.
    """
    if episode.attempt < 2:
        return []
    last: dict[int, Entry[ResponseReceived]] = {}
    answered: set[int] = set()
    failed: set[int] = set()
    stream = snapshot.stream(episode_stream(run.id, episode.number))
    replies = {entry.seq: entry for entry in stream.of(ResponseReceived)}
    for entry in stream.entries:
        match entry.event:
            case ResponseReceived(call=call, outcome=outcome) if _is_turn(call):
                last[call.attempt] = replies[entry.seq]
                answered |= {call.attempt} if outcome in GRADABLE else set()
            case PromptSent(call=call) if _is_turn(call):
                answered.discard(call.attempt)
            case ToolCalled(call=call):
                answered.discard(call.attempt)
            case AgentStopped(attempt=attempt, cause=cause) if cause != "unanswered":
                answered.add(attempt)
            case SandboxFailed(attempt=attempt):
                failed.add(attempt)
    return [last[n] for n in sorted((answered - failed) & last.keys()) if n < episode.attempt]


def _is_turn(call: Call) -> bool:
    """Whether a call is a turn of the subject's, and not a side question or a judge's."""
    return call.role == "subject" and call.branch is None


class AsPlanned(Query):
    """A query whose runs have all their departures undone, so that any table can be made of it."""

    def __init__(self, query: Query) -> None:
        super().__init__(query.present, query.selection, as_of=query.snapshot, method=query.method)
        self._actual = query

    @cached_property
    def runs(self) -> list[Run]:
        return [run_without(self.snapshot, run, DEPARTURES) for run in self._actual.runs]

    def episodes(self, run: Run) -> list[Episode]:
        return episodes_without(self.snapshot, run, self._actual.episodes(run), DEPARTURES)
