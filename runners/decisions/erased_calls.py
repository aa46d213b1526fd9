"""The recorded calls that go when episodes of a harness's log are erased."""

from collections.abc import Collection

from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.groups import grouped
from evalledger.projections.state.episodes import read_plan
from evalledger.projections.state.logged import logged_episodes
from evalledger.projections.state.quotes import Quotes
from evalledger.projections.state.returned import RecordedReplies
from evalledger.projections.state.runs import Run, read_runs
from evalledger.projections.state.ties import calls_of, read_ties


def calls_quoting(snapshot: Snapshot, log: Run, numbers: Collection[int]) -> set[int]:
    """Those tied to these episodes, and any that may be theirs where the ties cannot be sure."""
    ties, recording = read_ties(snapshot, log), RecordedReplies(snapshot, log.recording or "")
    calls = {call for number in numbers if number in ties for call in calls_of(ties[number])}
    logs = [run for run in read_runs(snapshot) if run.recording == recording.id]
    episodes = [episode for run in logs for episode in logged_episodes(snapshot, run)]
    groups = grouped((each.run == log.id and each.number in numbers, each) for each in episodes)
    erased = groups.get(True, [])
    # What the other episodes say as well, such as an instruction, identifies nothing.
    shared = {text for each in groups.get(False, ()) for text in each.prompts}
    prompts = Quotes({text for each in erased for text in each.prompts} - shared)
    answers = {answer.digest for each in erased for answer in each.answers}
    unasked = {answer.digest for each in erased if not each.prompts for answer in each.answers}
    for reply in recording:
        # Without a prompt on both sides, any call with the same reply may be the one.
        if prompts.within(reply.request) or reply.digests & (unasked if reply.turns else answers):
            calls.add(reply.call)
    if unasked:
        # Nor can its other tries and its graders' calls be told from any others.
        every = (tie for run in logs for tie in read_ties(snapshot, run).values())
        tied = {call for tie in every for call in calls_of(tie)}
        calls |= {*range(len(read_plan(snapshot, recording.id)))} - tied
    return calls
