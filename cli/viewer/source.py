"""The ledger behind the viewer: a fresh snapshot for each request, and a disposable cache."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence, Sized
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

from evalledger.ledger.events import PlannedEpisode
from evalledger.ledger.open import open_snapshot
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.query import Query, Selection
from evalledger.projections.read_model.model import ReadModel
from evalledger.projections.state.episodes import Episode, read_plan
from evalledger.projections.state.runs import Run, read_runs

# Episodes, plans' entries and rows. The newest value stays, however large it is.
KEPT = 250_000

T = TypeVar("T", bound=Sized)


class Memo:
    """What was worked out from one state of the ledger. The least recently used goes first."""

    def __init__(self, state: Hashable = None) -> None:
        self.state = state
        self._values: OrderedDict[Hashable, Any] = OrderedDict()
        self._size, self._lock = 0, threading.Lock()

    def peek(self, key: Hashable) -> Any:
        """Gives the cached value, or None."""
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
            return self._values.get(key)

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """Gives the cached value, making it first if need be."""
        value: T | None = self.peek(key)
        if value is None:
            value = make()
            with self._lock:
                if self._values.setdefault(key, value) is value:
                    self._size += len(value) + 1
                while self._size > KEPT and len(self._values) > 1:
                    self._size -= len(self._values.popitem(last=False)[1]) + 1
        return value


class Source:
    """The ledger or bundle that the viewer shows."""

    def __init__(self, location: str, bundled: Snapshot | None) -> None:
        self._location, self._bundled, self._memo = location, bundled, Memo()

    @contextmanager
    def open(self) -> Iterator[tuple[Snapshot, Memo]]:
        """Gives a fresh snapshot, and the cache that belongs to its state."""
        with self._snapshot() as snapshot:
            # Any new event empties the cache, so that no erased text outlives its erasure.
            state, memo = (snapshot.size, snapshot.root()), self._memo
            if memo.state != state:
                self._memo = memo = Memo(state)
            yield snapshot, memo

    @contextmanager
    def _snapshot(self) -> Iterator[Snapshot]:
        if self._bundled is None:
            with open_snapshot(self._location) as snapshot:
                yield snapshot
        else:
            with self._bundled.database.reading() as connection:
                yield replace(self._bundled, connection=connection)


@contextmanager
def open_source(location: str) -> Iterator[Source]:
    """Loads a bundle once. A ledger is opened for each request, so as not to block `erase`."""
    with ExitStack() as stack:
        first = stack.enter_context(open_snapshot(location))
        if first.bundle is None:
            stack.close()
        yield Source(location, first if first.bundle else None)


def every_run(memo: Memo, snapshot: Snapshot) -> list[Run]:
    """Gives a snapshot's runs, with those that others stand for, and caches them."""
    return memo.get(("every run", snapshot.size), lambda: read_runs(snapshot, replaced=True))


class CachedQuery(Query):
    """A query whose plans and episodes outlast the request."""

    def __init__(
        self,
        memo: Memo,
        snapshot: Snapshot,
        selection: Selection,
        *,
        rules: str | None = None,
        as_of: Snapshot | None = None,
        read_model: ReadModel | None = None,
    ) -> None:
        super().__init__(snapshot, selection, rules=rules, as_of=as_of, read_model=read_model)
        self.memo, self.scope = memo, (self.snapshot.size, rules)

    @cached_property
    def every_run(self) -> list[Run]:
        return every_run(self.memo, self.snapshot)

    def plan(self, run: Run) -> list[PlannedEpisode]:
        """Gives a run's planned episodes."""
        key = "plan", self.snapshot.size, run.id
        return self.memo.get(key, lambda: read_plan(self.snapshot, run.id))

    def kept(self, run: Run) -> list[Episode] | None:
        """Gives a run's episodes if they are cached, and otherwise None."""
        episodes: list[Episode] | None = self.memo.peek(("episodes", self.scope, run.id))
        return episodes

    def episodes(self, run: Run) -> list[Episode]:
        """Gives all of a run's episodes, and caches them."""
        read = super().episodes
        return self.memo.get(("episodes", self.scope, run.id), lambda: read(run))

    def some(self, run: Run, numbers: Sequence[int]) -> list[Episode]:
        """Gives the episodes with these numbers, without reading the rest."""
        if (kept := self.kept(run)) is not None:
            return [kept[number] for number in numbers]
        return self.part(run, self.plan(run), numbers)
