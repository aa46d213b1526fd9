"""A corrected import replaces only other imports, so that no run can be made to disappear."""

from collections.abc import Iterable

from evalledger.ledger.events import RunsReplaced
from evalledger.projections.audit.checks.base import Finding
from evalledger.projections.query import Query
from evalledger.projections.state.runs import read_runs


def check(query: Query) -> Iterable[Finding]:
    """Applies every correction, which raises CheckFailed if one names the wrong runs."""
    if any(query.snapshot.leaves(RunsReplaced)):
        read_runs(query.snapshot)
    return ()
