"""Calls that were made again although the model may have answered the first time.

A time-out that cuts off long, wrong answers, or a judge that is asked until its verdict can be
read, chooses among answers. A request that a server turned down, or never got, has no answer.
"""

from bisect import bisect
from collections.abc import Iterator
from typing import NamedTuple

from evalledger.ledger.events import AddressesRecorded, Call, PromptSent, ResponseReceived
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import locate, run_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.query import ScoredRun
from evalledger.projections.tables.usage import TIMED_OUT

# One interruption loses every call in flight, so it is interruptions that are counted.
FEW_INTERRUPTIONS = 2
_NEVER_SENT = ("connect", "start")


class LostTry(NamedTuple):
    """A try that does not count."""

    episode: int
    # None for the subject.
    judge: str | None
    cause: str
    position: int


def lost_tries(snapshot: Snapshot, scored: ScoredRun) -> Iterator[LostTry]:
    """Every such try in a run that evalledger made."""
    yield from _failed_calls(snapshot, scored.run.id)
    yield from _unusable_verdicts(scored)
    yield from _interrupted(snapshot, scored)


def _failed_calls(snapshot: Snapshot, run: str) -> Iterator[LostTry]:
    for entry in snapshot.entries(ResponseReceived, under=run_stream(run)):
        if entry.event.transient and (cause := _failure(snapshot, entry)):
            yield LostTry(_episode(entry.stream), entry.event.call.judge, cause, entry.position)


def _failure(snapshot: Snapshot, entry: Entry[ResponseReceived]) -> str | None:
    status = entry.event.status
    if status is None:
        # Where the reply is erased or withheld, the check `erasure` says so.
        fault = (snapshot.stream(entry.stream).read(entry, "reply") or {}).get("fault")
        return None if fault in _NEVER_SENT else fault
    if status in TIMED_OUT:
        return "timeout"
    return "malformed" if entry.event.outcome == "malformed" else None


def _unusable_verdicts(scored: ScoredRun) -> Iterator[LostTry]:
    for episode in scored.episodes:
        last = {(g.grader, g.attempt, g.rubric, g.response): g for g in episode.gradings}
        for each in episode.gradings:
            replaced = each is not last[each.grader, each.attempt, each.rubric, each.response]
            if replaced and each.cause and each.cause not in ("error", "malformed"):
                yield LostTry(episode.number, each.grader, each.cause, each.position)


def _interrupted(snapshot: Snapshot, scored: ScoredRun) -> list[LostTry]:
    """The subject's prompts that got no reply, and the last of each attempt that was given up."""
    stream = run_stream(scored.run.id)
    resumes = [entry.position for entry in snapshot.entries(AddressesRecorded, stream=stream)]
    if len(resumes) <= FEW_INTERRUPTIONS:
        return []
    waiting: dict[tuple[int, Call], int] = {}
    lost: dict[int, int] = {}
    given_up: dict[tuple[int, int], int] = {}
    kinds: tuple[type[PromptSent | ResponseReceived], ...] = PromptSent, ResponseReceived
    for entry in snapshot.entries(*kinds, under=stream):
        number, call = _episode(entry.stream), entry.event.call
        if call.role != "subject":
            continue
        unanswered = waiting.pop((number, call), None)
        if isinstance(entry.event, PromptSent):
            waiting[number, call] = entry.position
            lost |= {unanswered: number} if unanswered else {}
            if call.attempt < scored.episodes[number].attempt:
                given_up[number, call.attempt] = entry.position
    lost |= {position: number for (number, _), position in given_up.items()}
    if len({bisect(resumes, position) for position in lost}) <= FEW_INTERRUPTIONS:
        return []
    return [LostTry(number, None, "interrupted", position) for position, number in lost.items()]


def _episode(stream: str) -> int:
    return locate(stream)[1] or 0
