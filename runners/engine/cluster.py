"""Handing shards of episodes to a Dask cluster, whose workers write to the shared ledger.

A shard is a resume of some episodes. So when Dask runs a lost worker's shard again, only the
calls that were in flight are repeated, and a stream's numbering lets only one writer add to it.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from math import ceil
from typing import Any

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import BadInput, EvalledgerError
from evalledger.ledger.open import ledger_exists
from evalledger.ledger.store.locations import Location, is_url
from evalledger.runners.engine.dispatcher import INTERRUPTED, StopReason
from evalledger.runners.engine.executors import LocalExecutor, WorkResult, local_executor
from evalledger.runners.engine.limits import RunConfig, Spending
from evalledger.runners.engine.probe import Probe
from evalledger.runners.engine.worker import Todo
from evalledger.runners.episode.containers import connected
from evalledger.runners.providers.transport.fingerprint import Fingerprint, fingerprints
from evalledger.runners.studies.study import Study
from evalledger.runners.writer.run import new_id

CONNECT_SECONDS = 10
# Each shard reads its run's whole plan, so their number must not grow with the plan.
SHARDS_PER_LANE = 8
# Of a shard: the run of each episode that it finished, and why it stopped if it did.
_ShardEnd = tuple[list[str], StopReason | None]


@dataclass(frozen=True, repr=False)
class _WorkerConfig:
    """Without a repr, since Dask logs a task's arguments and the URL may hold a password."""

    location: str
    config: RunConfig
    recall: str = field(default_factory=lambda: f"evalledger-{new_id()}")


def _inspect(worker_config: _WorkerConfig) -> str | None:
    """On every worker: what it lacks."""
    try:
        worker_config.config.model_client()
        ledger_exists(worker_config.location)
        with connected(worker_config.config.sandboxes, 1):
            return None
    except EvalledgerError as error:
        return str(error)


def _prove(studies: Callable[[], Study]) -> str | None:
    try:
        with local_executor(studies()):
            return None
    except EvalledgerError as error:
        return str(error)


def _probe(worker_config: _WorkerConfig, studies: Callable[[], Study]) -> list[Probe]:
    return LocalExecutor(worker_config.config, None).probe(studies())


def _fingerprints(worker_config: _WorkerConfig, salt: str) -> dict[str, Fingerprint]:
    return fingerprints(worker_config.config.models, salt)


def _run_shard(worker_config: _WorkerConfig, todo: Todo, spending: Spending) -> _ShardEnd:
    from distributed import Event, get_client

    config, recall = worker_config.config, Event(worker_config.recall, get_client())
    done: list[str] = []
    # The shard before this one in its lane may just have sent a request.
    time.sleep(config.longest_gap)
    try:
        with (
            closing(Ledger(worker_config.location)) as ledger,
            connected(config.sandboxes, config.concurrency) as containers,
        ):
            executor = LocalExecutor(config, containers, recall.is_set)
            return done, executor.run(ledger, todo, spending, done.append, fresh=False).halt
    except EvalledgerError as error:
        return done, StopReason("worker", str(error))


def _shards(todo: Todo, lanes: int, least: int) -> list[Todo]:
    """Each has its share of every run."""
    longest = max(map(len, todo.values()), default=0)
    size = max(min(least, ceil(longest / lanes)), ceil(longest / lanes / SHARDS_PER_LANE), 1)
    return [
        {run: part for run, numbers in todo.items() if (part := numbers[start : start + size])}
        for start in range(0, longest, size)
    ]


@dataclass(frozen=True)
class DaskExecutor:
    """Runs at most `lanes` shards at once on Dask, each with that share of every rate limit."""

    client: Any
    worker_config: _WorkerConfig
    lanes: int

    def run(
        self,
        ledger: Ledger,
        todo: Todo,
        spending: Spending,
        done: Callable[[str], None],
        fresh: bool,
    ) -> WorkResult:
        from distributed import Event, as_completed

        config, client = self.worker_config.config, self.client
        shards = iter(_shards(todo, self.lanes, 4 * config.concurrency))
        running, recall = as_completed(loop=client.loop), Event(self.worker_config.recall, client)
        # From the log, since a lost worker reports nothing.
        since_start = Spending.from_now(ledger, todo)
        halt: StopReason | None = None

        def submit() -> None:
            if halt is None and (shard := next(shards, None)):
                if config.max_cost:
                    spending.total(ledger)
                running.add(
                    client.submit(
                        _run_shard, self.worker_config, shard, replace(spending), pure=False
                    )
                )

        try:
            for _ in range(self.lanes):
                submit()
            for future in running:
                finished, stopped = _result(future)
                for run in finished:
                    done(run)
                if halt := halt or stopped:
                    recall.set()
                submit()
        except KeyboardInterrupt:
            recall.set()
            halt = INTERRUPTED
        spent = since_start.total(ledger)
        return WorkResult(since_start.calls, spent, halt)

    def fingerprints(self, salt: str) -> dict[str, Fingerprint]:
        """From the workers, whose variables are the ones in use. They need not all agree."""
        found = self.client.run(_fingerprints, self.worker_config, salt).values()
        return {
            name: {
                part: " ".join(sorted({each[name].get(part, "") for each in found}))
                for part in dict.fromkeys(part for each in found for part in each[name])
            }
            for name in self.worker_config.config.models
        }

    def probe(self, study: Study) -> list[Probe]:
        return list(
            self.client.submit(_probe, self.worker_config, lambda: study, pure=False).result()
        )


def _result(future: Any) -> _ShardEnd:
    from distributed import KilledWorker
    from distributed.client import FutureCancelledError

    try:
        found: _ShardEnd = future.result()
    except (KilledWorker, FutureCancelledError, OSError) as error:
        return [], StopReason("cluster", f"The cluster lost a shard: {error}")
    return found


@contextmanager
def dask_executor(study: Study, location: Location, address: str) -> Iterator[DaskExecutor]:
    """Connects to Dask, and checks that every worker has the keys, the ledger and any engine."""
    if not is_url(location):
        raise BadInput("--scheduler needs a ledger that workers share: a postgresql:// URL.")
    try:
        from distributed import Client
    except ImportError:
        raise BadInput(
            "--scheduler needs Dask: install evalledger with the extra `cluster`."
        ) from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BadInput(f"No Dask scheduler answers at {address}: {error}") from None
    with client:
        with suppress(TimeoutError):
            client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        if not (lanes := min(sum(client.nthreads().values()), study.file.concurrency)):
            raise BadInput(f"The scheduler at {address} has no workers.")
        worker_config = _WorkerConfig(str(location), RunConfig.of(study, study.called).share(lanes))
        for worker, problem in client.run(_inspect, worker_config).items():
            if problem:
                raise BadInput(f"The worker at {worker}: {problem}")
        if study.sandboxes and (flaws := client.submit(_prove, lambda: study, pure=False).result()):
            raise BadInput(flaws)
        yield DaskExecutor(client, worker_config, lanes)
