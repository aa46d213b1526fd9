"""The ledger behind the viewer: a fresh snapshot for each request, and a disposable cache."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence, Sized
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

from evalledger.cli.verification import Held
from evalledger.cli.viewer.checker import Checker
from evalledger.cli.viewer.status import Status, Version
from evalledger.ledger.errors import EvalledgerError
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
    """The ledger or bundle that the viewer shows, and what is known of its soundness."""

    def __init__(self, location: str, bundled: Snapshot | None, held: Held) -> None:
        self._location, self._bundled, self._memo = location, bundled, Memo()
        self._checker = Checker((location, bundled and bundled.bundle, held), self._version)

    def close(self) -> None:
        self._checker.close()

    @contextmanager
    def open(self) -> Iterator[tuple[Snapshot, Memo, Status]]:
        """Gives a fresh snapshot, with the cache and the status that belong to its state."""
        # First the check, then the snapshot, then its version. If that is still the version from
        # before the check, the check and the snapshot have read the same bytes.
        check = self._checker.last
        with self._snapshot() as snapshot:
            version = Version.of(snapshot)
            self._checker.noticed(version)
            status = Status.of(check, snapshot, version)
            # Any write empties the cache, so that no erased text outlives its erasure. So does a
            # verification, which vouches for nothing that was worked out before it.
            state, memo = (version, status.sound), self._memo
            if memo.state != state:
                self._memo = memo = Memo(state)
            yield snapshot, memo, status

    def status(self) -> tuple[int, Status]:
        """The number of events and the status, even of a record that cannot be opened."""
        try:
            with self.open() as (snapshot, _, status):
                return snapshot.size, status
        except EvalledgerError as error:
            return 0, Status.unreadable(error)

    def _version(self) -> Version:
        with self._snapshot() as snapshot:
            return Version.of(snapshot)

    @contextmanager
    def _snapshot(self) -> Iterator[Snapshot]:
        if self._bundled is None:
            with open_snapshot(self._location) as snapshot:
                yield snapshot
        else:
            with self._bundled.database.reading() as connection:
                yield replace(self._bundled, connection=connection)


@contextmanager
def open_source(location: str, held: Held) -> Iterator[Source]:
    """Loads a bundle once. A ledger is opened for each request, so as not to block `erase`."""
    with ExitStack() as stack:
        first = stack.enter_context(open_snapshot(location))
        # Flags that cannot go together are refused now, and not on a page.
        held.signed(first)
        if first.bundle is None:
            stack.close()
        yield stack.enter_context(closing(Source(location, first if first.bundle else None, held)))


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
