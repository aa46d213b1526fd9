"""The process that verifies and audits for the viewer. A thread would slow every page.

Its standard input is a connection to the viewer. It is sent what to check, and answers with an
`Outcome` and then the audit.
"""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection

from evalledger.cli.terminal.output import count
from evalledger.cli.verification import CheckedRecord, Held
from evalledger.cli.viewer.status import Audited, Outcome, State
from evalledger.ledger.errors import EvalledgerError, Inconclusive, Withheld
from evalledger.ledger.manifest import Bundle
from evalledger.ledger.open import open_snapshot
from evalledger.ledger.store.locations import without_passwords
from evalledger.projections.groups import grouped
from evalledger.projections.query import Query
from evalledger.runners.audit.figures import AuditedFigure, audit_figures, gravest
from evalledger.runners.audit.tables import figure_rows, finding_rows

_NICENESS = 5


def _answers(location: str, bundle: Bundle | None, held: Held) -> Iterator[object]:
    answered = False
    try:
        # The very database that the pages read: the bundle's file may be another one by now.
        with open_snapshot(bundle.unpacked if bundle else location) as opened:
            snapshot = replace(opened, bundle=bundle or opened.bundle)
            record = CheckedRecord(snapshot, held)
            yield _outcome(record, snapshot.size)
            answered = True
            yield _by_runs(audit_figures(Query(snapshot), record.verification, held.witnesses))
    except EvalledgerError as error:
        if not answered:
            yield Outcome.of_error(error)
        yield without_passwords(str(error))


def _outcome(record: CheckedRecord, size: int) -> Outcome:
    if faults := record.verification.found.faults:
        return Outcome("failed", faults=faults, size=size)
    state, summary = _anchoring(record)
    try:
        record.require_checkable()
        record.require_cosigned()
    except (Withheld, Inconclusive) as error:
        state, summary = "incomplete", f"{error} {summary}"
    return Outcome(state, summary, [*record.checked(), *record.not_checked()], size=size)


def _anchoring(record: CheckedRecord) -> tuple[State, str]:
    if not (anchors := " and ".join(record.anchors())):
        return "consistent", "Without a kept checkpoint or key, a rewritten history would pass too."
    if later := record.unanchored_events():
        return "consistent", f"It fits {anchors}. That leaves out {count(later, 'later event')}."
    return "verified", f"Against {anchors}."


def _by_runs(figures: list[AuditedFigure]) -> list[Audited]:
    groups = grouped(((f.publication and f.publication.name, f.stated.runs), f) for f in figures)
    return [
        Audited(
            gravest(figure.verdict for figure in group),
            list(figure_rows(group)),
            list(finding_rows(group)),
            {run.id: run.subject.name for run in group[0].runs},
        )
        for group in groups.values()
    ]


def _end_with(viewer: Connection) -> None:
    """However the viewer ends, its side of the connection closes."""
    with suppress(EOFError, OSError):
        viewer.recv()
    os._exit(0)


def _main() -> None:
    os.nice(_NICENESS)
    # As in the commands themselves.
    gc.set_threshold(50_000)
    viewer = Connection(os.dup(0))
    with suppress(EOFError, ConnectionError):
        job = viewer.recv()
        threading.Thread(target=_end_with, args=[viewer], daemon=True).start()
        for answer in _answers(*job):
            viewer.send(answer)


if __name__ == "__main__":
    _main()
