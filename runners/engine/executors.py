"""Where a run's episodes are run: in this process, or on a cluster's workers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from evalledger.ledger.application import Ledger
from evalledger.runners.agents.checks import prove
from evalledger.runners.engine.dispatcher import StopReason
from evalledger.runners.engine.limits import RunConfig, Spending
from evalledger.runners.engine.probe import Probe, probe
from evalledger.runners.engine.worker import Todo, episode_jobs, work
from evalledger.runners.episode.containers import Containers, connected
from evalledger.runners.providers.transport.fingerprint import Fingerprint, fingerprints
from evalledger.runners.studies.study import Study


class WorkResult(NamedTuple):
    """The calls that an executor made, their cost, and why it stopped early if it did."""

    calls: int
    spent: float
    halt: StopReason | None


@dataclass(frozen=True)
class LocalExecutor:
    """Runs episodes in this process."""

    config: RunConfig
    containers: Containers | None
    recalled: Callable[[], bool] | None = None

    def run(
        self,
        ledger: Ledger,
        todo: Todo,
        spending: Spending,
        done: Callable[[str], None],
        fresh: bool,
    ) -> WorkResult:
        jobs = episode_jobs(ledger, todo, done, fresh=fresh)
        dispatcher = work(ledger, self.config, jobs, spending, self.containers, self.recalled)
        return WorkResult(dispatcher.calls, dispatcher.spent, dispatcher.halt)

    def fingerprints(self, salt: str) -> dict[str, Fingerprint]:
        return fingerprints(self.config.models, salt)

    def probe(self, study: Study) -> list[Probe]:
        return probe(study, self.config.model_client())


@contextmanager
def local_executor(study: Study) -> Iterator[LocalExecutor]:
    """Yields an executor, once the keys are found and any sandbox's items are proved."""
    config = RunConfig.of(study, study.called)
    config.model_client()
    with connected(config.sandboxes, config.concurrency) as containers:
        if containers:
            prove(containers, study.items, config.concurrency)
        yield LocalExecutor(config, containers)
