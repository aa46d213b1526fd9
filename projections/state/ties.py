"""Which recorded calls stand behind each episode of a harness's log.

`Run.recording` is the id of the run that holds the calls. It comes from the event `run.tied` and
not from the plan, since a log may be on record before it is tied. The recording's `Run.logs` are
the runs that stand for it, and only `read_runs(snapshot, replaced=True)` still lists it.

Ties are what the recorder found. The check `wire` does not rely on them.
"""

from collections.abc import Collection

from evalledger.ledger.events import EpisodesTied, Tie
from evalledger.ledger.format.streams import run_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.state.episodes import read_plan
from evalledger.projections.state.runs import Run, read_runs


def read_ties(snapshot: Snapshot, run: Run) -> dict[int, Tie]:
    """By the episode's number, its calls in `run.recording`. One without any is left out."""
    if run.recording is None:
        return {}
    numbers = {(plan.item, plan.repeat): n for n, plan in enumerate(read_plan(snapshot, run.id))}
    ties: dict[int, Tie] = {}
    # A corrected import has the ties of the reading that it replaces.
    for id in (run.id, *run.replaces):
        plans = dict(enumerate(read_plan(snapshot, id)))
        for part in snapshot.entries(EpisodesTied, stream=run_stream(id)):
            for tie in part.event.ties:
                plan = plans.get(tie.episode)
                if plan and (number := numbers.get((plan.item, plan.repeat))) is not None:
                    ties.setdefault(number, tie.model_copy(update={"episode": number}))
    return ties


def calls_of(tie: Tie) -> tuple[int, ...]:
    """All of an episode's calls, in the order of their arrival."""
    return tuple(sorted({*tie.answers, *tie.graders, *tie.others}))


def recording_of(snapshot: Snapshot, run: Run) -> Run | None:
    """The run that holds a log's calls, if the log is tied to one."""
    runs = read_runs(snapshot, replaced=True) if run.recording else []
    return next((each for each in runs if each.id == run.recording), None)


def with_recordings(snapshot: Snapshot, ids: Collection[str]) -> set[str]:
    """These runs, their recordings, and the other logs that account for calls in those."""
    runs = read_runs(snapshot, replaced=True)
    recordings = {run.recording for run in runs if run.id in ids}
    return {*ids, *(id for run in runs if run.id in recordings for id in (run.id, *run.logs))}


def roles_of_calls(snapshot: Snapshot, run: Run, recording: Run) -> dict[int | None, str]:
    """By a call's number, `subject` or `judge`, or `elsewhere` if it counts for another log.

    Each call counts for one log. The first has those that are tied to none, and they are left out.
    """
    logs = [each for each in read_runs(snapshot) if each.id in recording.logs]
    roles: dict[int | None, str] = {}
    for log in logs:
        for tie in read_ties(snapshot, log).values():
            for call in calls_of(tie):
                role = "judge" if call in tie.graders else "subject"
                roles.setdefault(call, role if log.id == run.id else "elsewhere")
    if run.id != recording.logs[0]:
        return dict.fromkeys(range(len(read_plan(snapshot, recording.id))), "elsewhere") | roles
    return roles
