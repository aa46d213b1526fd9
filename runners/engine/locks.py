"""Locks that let one command at a time run or judge a run. Its cluster's workers share them.

Without them a second would repeat the first's calls, and whichever wrote later would stop.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import BadInput
from evalledger.ledger.store.database import Locks, lock_key
from evalledger.projections.state.runs import Run


class RunLocks:
    """The locks that one command holds on runs."""

    def __init__(self, ledger_id: str, locks: Locks) -> None:
        self._ledger_id, self._locks = ledger_id, locks
        self._taken: dict[int, bool] = {}

    def take(self, *names: str) -> bool:
        """Takes the lock with these names, and returns False if another process has it."""
        key = lock_key(self._ledger_id, *names)
        if key not in self._taken:
            self._taken[key] = self._locks.take(key)
        return self._taken[key]

    def take_launch(self, launch: str, subject: str) -> bool:
        """Takes the lock on a subject's runs of one launch, so `--times 1000` needs only one."""
        return self.take("launch", launch, subject)

    def take_run(self, run: Run) -> bool:
        return self.take_launch(run.plan.launch or run.id, run.subject.name)


@contextmanager
def run_locks(ledger: Ledger) -> Iterator[RunLocks]:
    """Yields a ledger's locks, and releases them at the end."""
    with closing(ledger.database.locks()) as locks:
        yield RunLocks(ledger.id, locks)


def busy(what: str) -> BadInput:
    """Returns the error for work that another process has locked."""
    return BadInput(
        f"Another process is already working on {what}. Wait for it to end, or stop it first. "
        "Nothing was sent or written."
    )
