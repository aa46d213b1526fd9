"""Running a study: plan it or find it again, play its episodes, and close its runs."""

import asyncio
import gc
import os
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import zip_longest
from math import fsum

from evalledger.ledger.application import Ledger
from evalledger.ledger.commits import SharedCommits
from evalledger.ledger.content import Content
from evalledger.ledger.errors import Stopped
from evalledger.ledger.events import ResponseReceived, RunFinished, RunStopped
from evalledger.ledger.snapshot import Snapshot
from evalledger.ledger.streams import Stream, episode_stream, run_stream
from evalledger.projections.footing import Footing
from evalledger.projections.history import Run
from evalledger.projections.reading import Reading
from evalledger.runners.agents.checks import prove
from evalledger.runners.agents.containers import Containers, connected
from evalledger.runners.assignments import Assignment, read_assignment
from evalledger.runners.definitions import Definitions
from evalledger.runners.dispatch import Dispatcher, Halt
from evalledger.runners.episodes import first_error, play
from evalledger.runners.planning import draft_runs, plan_runs, resumable, runs_of, settled
from evalledger.runners.providers import Model, Switchboard
from evalledger.runners.studies import Study, require_runnable
from evalledger.runners.substrate import note_changes
from evalledger.sandbox import Unavailable

Job = Callable[[Dispatcher], Awaitable[None]]
# Told a run's id, its subject, and how many of how many episodes are done.
Progress = Callable[[str, str, int, int], None]


def no_progress(run: str, subject: str, done: int, total: int) -> None:
    pass


@dataclass(frozen=True)
class Effort:
    """What one sitting did."""

    runs: Sequence[str]
    calls: int = 0
    spent: float = 0
    # Episodes with a call that failed, and is worth another try.
    retriable: int = 0
    remarks: Sequence[str] = ()


def switchboard(study: Study, models: dict[str, Model]) -> Switchboard:
    limit, rate = study.file.concurrency, study.file.requests_per_minute
    return Switchboard(models, concurrency=limit, requests_per_minute=rate)


def rehearse(study: Study, streams: Callable[[str], Stream] = Stream) -> Switchboard:
    """Every check that needs no call and no write, ending with the keys and scripts."""
    require_runnable(study)
    draft_runs(study, Definitions(streams), times=1)
    return switchboard(study, study.called)


@contextmanager
def proved(study: Study) -> Iterator[Containers | None]:
    """The engine, if the study needs one, once it has shown that every item can be checked."""
    with connected(study.sandboxes, study.file.concurrency) as containers:
        if containers:
            prove(containers, study.items, study.file.concurrency)
        yield containers


def run_study(
    location: str | os.PathLike[str],
    study: Study,
    *,
    times: int = 1,
    resume: bool = False,
    progress: Progress = no_progress,
) -> Effort:
    """Raises Stopped, with everything so far on record, if the runs cannot be finished now."""
    board = rehearse(study)
    with proved(study) as containers, closing(Ledger(location)) as ledger:
        with ledger.snapshot() as snapshot:
            earlier = runs_of(snapshot, study) if resume else []
            wanted = resumable(snapshot, study) if earlier else []
            spent = _spent(snapshot, earlier, wanted) if study.file.max_cost else 0
        # With nothing on record, the run to be resumed was killed before its plan was.
        ids = [run.id for run in wanted] if earlier else plan_runs(ledger, study, times)
        sitting = _Sitting(ledger, progress, fresh=not earlier)
        jobs = sitting.jobs(ids)
        dispatcher = work(ledger, study, board, jobs, spent, containers)
        sitting.close(dispatcher.halt)
        note_changes(ledger, {(subject, study.battery.name) for subject in study.file.subjects})
        with ledger.snapshot() as snapshot:
            retriable = sum(not done for id in ids for done in settled(snapshot, id).values())
    if dispatcher.halt and +sitting.left:
        raise Stopped(dispatcher.halt.message)
    remarks = list(_passed_over(study, earlier, ids)) if resume else []
    return Effort(ids, dispatcher.calls, dispatcher.spent - spent, retriable, remarks)


def _passed_over(study: Study, earlier: Sequence[Run], resumed: Sequence[str]) -> Iterator[str]:
    if not earlier:
        yield f"The ledger had no run of {study.file.name} to resume, so these are new."
        return
    for run in earlier:
        if run.state != "finished" and run.id not in resumed:
            yield f"Run {run.id} stays unfinished: the study has changed since it was planned."
    for subject in study.file.subjects:
        if all(run.subject.name != subject for run in earlier):
            yield f"{subject} has no run yet. --resume starts none; run the study without it."


def _spent(snapshot: Snapshot, runs: Sequence[Run], resumed: Sequence[Run]) -> float:
    launches = {run.plan.launch for run in resumed}
    return fsum(
        entry.event.cost or 0
        for run in runs
        if run.plan.launch in launches
        for entry in snapshot.entries(ResponseReceived, under=run_stream(run.id))
    )


@dataclass
class _Sitting:
    ledger: Ledger
    progress: Progress
    fresh: bool
    left: Counter[str] = field(default_factory=Counter)

    def jobs(self, ids: Sequence[str]) -> Iterator[Job]:
        """Runs take turns, so that no subject meets a provider's bad hour alone."""
        queues = []
        with self.ledger.snapshot() as snapshot:
            streams, reading = cache(snapshot.stream), Reading(snapshot)
            runs = {run.id: run for run in reading.runs}
            for id in ids:
                footing = Footing.of(runs[id], reading.rules_of(runs[id]))
                assignment, done = read_assignment(streams, footing), settled(snapshot, id)
                numbers = range(len(assignment.episodes))
                todo = [number for number in numbers if not done.get(episode_stream(id, number))]
                self.left[id] = len(todo)
                self._report(assignment)
                queues.append([partial(self._play, assignment, number) for number in todo])
        return (job for turn in zip_longest(*queues) for job in turn if job)

    async def _play(self, assignment: Assignment, number: int, dispatcher: Dispatcher) -> None:
        id = episode_stream(assignment.run, number)
        stream = Stream(id) if self.fresh else self.ledger.stream(id)
        await play(assignment, number, stream, dispatcher)
        await dispatcher.durable(stream)
        self.left[assignment.run] -= 1
        self._report(assignment)

    def _report(self, assignment: Assignment) -> None:
        total = len(assignment.episodes)
        done = total - self.left[assignment.run]
        self.progress(assignment.run, assignment.subject.name, done, total)

    def close(self, halt: Halt | None) -> None:
        streams = {id: self.ledger.stream(run_stream(id)) for id in self.left}
        for id, stream in streams.items():
            if not self.left[id]:
                stream.record_once(RunFinished())
            elif halt:
                stream.record(RunStopped(cause=halt.cause), message=Content.of(halt.message))
        self.ledger.commit(*streams.values())


def work(
    ledger: Ledger,
    study: Study,
    board: Switchboard,
    jobs: Iterable[Job],
    spent: float = 0,
    containers: Containers | None = None,
) -> Dispatcher:
    """Does the jobs, a few at a time, until they are done or the dispatcher has halted."""
    commits = SharedCommits(ledger)
    dispatcher = Dispatcher(board, commits, study, spent, containers)
    queue = iter(jobs)

    async def worker() -> None:
        for job in queue:
            await job(dispatcher)

    async def main() -> None:
        async with board, asyncio.TaskGroup() as group:
            workers = [group.create_task(worker()) for _ in range(study.file.concurrency)]
            done = group.create_task(asyncio.wait(workers))
            drained = group.create_task(dispatcher.drained.wait())
            await asyncio.wait([done, drained], return_when=asyncio.FIRST_COMPLETED)
            for task in (*workers, drained):
                task.cancel()

    try:
        with _fewer_collections():
            asyncio.run(main())
    except KeyboardInterrupt:
        dispatcher.halt = Halt("interrupted", "Interrupted.")
    except BaseExceptionGroup as group:
        if not isinstance(error := first_error(group), Unavailable):
            raise error from None
        dispatcher.halt = Halt("sandbox", str(error))
    commits.flush()
    return dispatcher


@contextmanager
def _fewer_collections() -> Iterator[None]:
    """At Python's default pace the collector keeps scanning calls that are still in flight."""
    before = gc.get_threshold()
    gc.set_threshold(20_000)
    try:
        yield
    finally:
        gc.set_threshold(*before)
