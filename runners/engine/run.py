"""Running a study: plan it or find it again, run its episodes, and close its runs."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import Stopped
from evalledger.ledger.format.streams import Stream, episode_stream, run_stream
from evalledger.ledger.store.locations import Location
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.state.episodes import read_plan
from evalledger.projections.state.runs import Run
from evalledger.runners.engine.cluster import DaskExecutor, dask_executor
from evalledger.runners.engine.dispatcher import StopReason
from evalledger.runners.engine.executors import LocalExecutor, local_executor
from evalledger.runners.engine.limits import Spending
from evalledger.runners.engine.locks import RunLocks, busy, run_locks
from evalledger.runners.engine.unusable import require_measurements, scorer_failures
from evalledger.runners.engine.witness import Witness
from evalledger.runners.engine.witnessed import (
    cosign_end,
    require_accepted,
    require_unwitnessed,
    witnessed_executor,
)
from evalledger.runners.providers.transport.fingerprint import Fingerprint
from evalledger.runners.studies.plan import (
    draft_runs,
    plan_runs,
    resumable,
    runs_of,
    settled,
)
from evalledger.runners.studies.registration import open_registration
from evalledger.runners.studies.study import Study, require_runnable
from evalledger.runners.writer.addresses import Endpoint, describe_move, endpoints, record_addresses
from evalledger.runners.writer.definitions import Definitions, with_definitions
from evalledger.runners.writer.run import RunWriter, new_id
from evalledger.runners.writer.substrate import record_changes

# Called with a run's id, its subject, and how many of how many episodes are done.
Progress = Callable[[str, str, int, int], None]


def no_progress(run: str, subject: str, done: int, total: int) -> None:
    """Reports nothing."""


@dataclass(frozen=True)
class RunSummary:
    """What one `run` or `judge` command did."""

    runs: Sequence[str]
    calls: int = 0
    spent: float = 0
    # Episodes with a call that failed, and is worth another try.
    retriable: int = 0
    remarks: Sequence[str] = ()


def rehearse(study: Study, streams: Callable[[str], Stream] = Stream) -> None:
    """Makes every check on a study that needs no key, no call and no write."""
    require_runnable(study)
    draft_runs(study, Definitions(streams), times=1)


def executor_for(
    study: Study, location: Location, scheduler: str | None, witness: Witness | None = None
) -> AbstractContextManager[LocalExecutor | DaskExecutor]:
    """Returns a cluster's executor if a scheduler is named, and otherwise a local one."""
    if witness:
        return witnessed_executor(study, scheduler, witness)
    return dask_executor(study, location, scheduler) if scheduler else local_executor(study)


def run_study(
    location: Location,
    study: Study,
    *,
    times: int | None = None,
    resume: bool = False,
    scheduler: str | None = None,
    witness: Witness | None = None,
    drop_witness: bool = False,
    progress: Progress = no_progress,
) -> RunSummary:
    """Plans a study's runs, or finds those to fill or resume, and runs their episodes.

    Raises Stopped, with everything so far on record, if the runs cannot be finished now.
    """
    rehearse(study)
    with (
        executor_for(study, location, scheduler, witness) as executor,
        closing(Ledger(location)) as ledger,
        run_locks(ledger) as locks,
    ):
        if witness:
            require_accepted(ledger, witness)
        with ledger.snapshot() as snapshot:
            registered = _to_fill(snapshot, study, times, resume)
            earlier = runs_of(snapshot, study) if resume or registered else []
            wanted = registered or (resumable(snapshot, study) if earlier else [])
        live = {run.id for run in wanted if not locks.take_run(run)}
        ids = [run.id for run in wanted if run.id not in live]
        if live and not ids:
            raise busy(f"run {wanted[0].id}")
        found = executor.fingerprints(ledger.id)
        # With nothing on record, the run to be resumed was killed before its plan was.
        ids = ids if earlier else _start(ledger, locks, study, times or 1, resume, found)
        ours = set(ids)
        with ledger.snapshot() as snapshot:
            if not (witness or drop_witness):
                require_unwitnessed(snapshot, ids)
            runs = runs_of(snapshot, study)
            tally = _Tally(snapshot, [run for run in runs if run.id in ours], progress)
            launches = {run.plan.launch for run in runs if run.id in ours}
            budgeted = [
                run.id for run in runs if run.plan.launch in launches and study.file.max_cost
            ]
            spending = Spending.so_far(snapshot, budgeted)
        going_on = [run for run in wanted if tally.left[run.id]]
        remarks = _record_addresses(ledger, going_on, endpoints(study.called, found))
        result = executor.run(ledger, tally.todo, spending, tally.done, not earlier)
        spent = spending.total(ledger) if budgeted else None
        _close(ledger, tally.left, result.halt)
        record_changes(ledger, {(subject, study.battery.name) for subject in study.subjects})
        remarks += cosign_end(ledger, witness) if witness and result.calls else []
        with ledger.snapshot() as snapshot:
            retriable = sum(not done for id in ids for done in settled(snapshot, id).values())
            remarks += scorer_failures(snapshot, ids if study.functions else ())
            if not +tally.left:
                require_measurements(snapshot, ids)
    if result.halt and +tally.left:
        raise Stopped(result.halt.describe(spent))
    if registered:
        remarks += map(_left_to_another, sorted(live))
    elif resume:
        remarks += _passed_over(study, earlier, ours, live)
    return RunSummary(ids, result.calls, result.spent, retriable, remarks)


def _to_fill(snapshot: Snapshot, study: Study, times: int | None, resume: bool) -> list[Run]:
    """The registered runs that are unfinished. A resume also retries their fellows' errors."""
    runs = [
        r for r in open_registration(snapshot, study, times) if r.subject.name in study.subjects
    ]
    return [
        run
        for run in runs
        if run.state != "finished" or (resume and not all(settled(snapshot, run.id).values()))
    ]


def _record_addresses(
    ledger: Ledger, runs: Sequence[Run], known: Mapping[str, Endpoint]
) -> list[str]:
    """Comes before the runs' next call. Returns a remark for each model that has moved."""

    def write(definitions: Definitions) -> list[str]:
        remarks = []
        for run in runs:
            names = {run.subject.name, *run.panel.called} & known.keys()
            stream = definitions.stream(run_stream(run.id))
            # A run of format 1 stays readable by its own release, unless a model has moved.
            always = run.plan.runner is not None
            moves = record_addresses(stream, {name: known[name] for name in names}, always=always)
            remarks += [describe_move(run.id, address) for address in moves]
        ledger.commit(*definitions.streams)
        return remarks

    return with_definitions(ledger, write) if runs else []


def _start(
    ledger: Ledger,
    locks: RunLocks,
    study: Study,
    times: int,
    resume: bool,
    found: Mapping[str, Fingerprint],
) -> list[str]:
    """The locks come before the plan, so that no resume finds the new runs without them."""
    launch = new_id()
    for subject in study.subjects:
        # Of two resumes that both found nothing on record, only one may start the runs.
        if resume and not locks.take("first", study.file.name, subject):
            raise busy(f"the first run of {subject}")
        locks.take_launch(launch, subject)
    return plan_runs(ledger, study, times, launch, found)


class _Tally:
    """The episodes that each run has left."""

    def __init__(self, snapshot: Snapshot, runs: Sequence[Run], progress: Progress) -> None:
        self.todo: dict[str, list[int]] = {}
        self.left: Counter[str] = Counter()
        self._progress, self._about = progress, {}
        for run in runs:
            numbers, done = range(len(read_plan(snapshot, run.id))), settled(snapshot, run.id)
            self.todo[run.id] = [n for n in numbers if not done.get(episode_stream(run.id, n))]
            self.left[run.id] = len(self.todo[run.id])
            self._about[run.id] = run.subject.name, len(numbers)
            self._report(run.id)

    def done(self, run: str) -> None:
        self.left[run] -= 1
        self._report(run)

    def _report(self, run: str) -> None:
        subject, total = self._about[run]
        self._progress(run, subject, total - self.left[run], total)


def _close(ledger: Ledger, left: Mapping[str, int], halt: StopReason | None) -> None:
    def write(definitions: Definitions) -> None:
        for id, episodes in left.items():
            writer = RunWriter(definitions.stream(run_stream(id)))
            if not episodes:
                writer.finish()
            elif halt:
                writer.stop(halt.cause, halt.message)
        ledger.commit(*definitions.streams)

    with_definitions(ledger, write)


def _left_to_another(run: str) -> str:
    return f"Run {run} was left to another process, which is working on it."


def _passed_over(
    study: Study, earlier: Sequence[Run], resumed: set[str], live: set[str]
) -> Iterator[str]:
    if not earlier:
        yield f"The ledger had no run of {study.file.name} to resume, so these are new."
        return
    for run in earlier:
        if run.id in live:
            yield _left_to_another(run.id)
        elif run.state != "finished" and run.id not in resumed:
            yield f"Run {run.id} stays unfinished: the study has changed since it was planned."
    for subject in study.subjects:
        if all(run.subject.name != subject for run in earlier):
            yield f"{subject} has no run yet. Start one with --subject."
