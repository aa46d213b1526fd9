"""Who plays a run's episodes: this process, or a cluster's workers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from evalledger.ledger.application import Ledger
from evalledger.runners.agents.checks import prove
from evalledger.runners.agents.containers import Containers, connected
from evalledger.runners.playing.dispatch import Halt
from evalledger.runners.playing.outfits import Outfit, Spending
from evalledger.runners.playing.probing import Probe, probe
from evalledger.runners.playing.sittings import Todo, episode_jobs, work
from evalledger.runners.studies.study import Study


class Played(NamedTuple):
    calls: int
    spent: float
    halt: Halt | None


class Crew(Protocol):
    def play(
        self,
        ledger: Ledger,
        todo: Todo,
        spending: Spending,
        done: Callable[[str], None],
        fresh: bool,
    ) -> Played: ...

    def probe(self, study: Study) -> list[Probe]: ...


@dataclass(frozen=True)
class LocalCrew:
    outfit: Outfit
    containers: Containers | None
    recalled: Callable[[], bool] | None = None

    def play(
        self,
        ledger: Ledger,
        todo: Todo,
        spending: Spending,
        done: Callable[[str], None],
        fresh: bool,
    ) -> Played:
        jobs = episode_jobs(ledger, todo, done, fresh=fresh)
        dispatcher = work(ledger, self.outfit, jobs, spending, self.containers, self.recalled)
        return Played(dispatcher.calls, dispatcher.spent, dispatcher.halt)

    def probe(self, study: Study) -> list[Probe]:
        return probe(study, self.outfit.switchboard())


@contextmanager
def local_crew(study: Study) -> Iterator[LocalCrew]:
    """Once the keys are found and, if there is a sandbox, every item is proved in it."""
    outfit = Outfit.of(study, study.called)
    outfit.switchboard()
    with connected(outfit.sandboxes, outfit.concurrency) as containers:
        if containers:
            prove(containers, study.items, outfit.concurrency)
        yield LocalCrew(outfit, containers)
