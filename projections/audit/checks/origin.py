"""Grades that were made elsewhere, which a replay can only take as recorded."""

from collections.abc import Iterator
from datetime import datetime

from evalledger.ledger.events import ResponseReceived
from evalledger.ledger.format.streams import run_stream
from evalledger.projections.audit.audited_run import AuditedRun
from evalledger.projections.audit.checks.base import Finding

_SOURCES = {
    "python": "its own harness recorded it through the Python API",
    "import": "it was imported from a file of the kind `{kind}`",
}


def check(audited: AuditedRun) -> Iterator[Finding]:
    """Reports a run that evalledger did not drive, and the metrics of Python scorers."""
    if audited.run.recording:
        yield _tied(audited)
    elif audited.run.origin == "proxy":
        message = (
            "the proxy recorded its calls, and a provider's raw reply stands behind each answer. "
            "But its harness chose what to ask, and no plan or log says which calls are answers"
        )
        planned = audited.query.snapshot.numbered(run_stream(audited.run.id), 1)
        yield Finding("qualified", message, planned.position)
    elif audited.run.origin != "run":
        yield _recorded_elsewhere(audited)
    for metric in audited.results:
        counted = (
            grading
            for part in audited.parts_of(metric)
            for _, measurement in audited.results.get(part, ())
            for grading in measurement.counted.values()
        )
        if first := next((g for g in counted if g.grader == "python" and not g.by_judge), None):
            message = (
                "a Python scorer gave its grades. An audit runs none, and takes them as recorded"
            )
            yield Finding("qualified", message, first.position, metric)


def _tied(audited: AuditedRun) -> Finding:
    run = audited.run
    message = (
        f"its harness made the grades, in a log of the kind `{run.plan.imported}`, and the proxy "
        "recorded the calls. Only replaying the command checks the grades: "
        f"`evalledger replay {run.id} -- COMMAND`"
    )
    planned = audited.query.snapshot.numbered(run_stream(run.id), 1)
    return Finding("qualified", message, planned.position)


def _recorded_elsewhere(audited: AuditedRun) -> Finding:
    run, snapshot = audited.run, audited.query.snapshot
    planned = snapshot.numbered(run_stream(run.id), 1)
    with_text = snapshot.count_streams(ResponseReceived, under=run_stream(run.id))
    facts = [
        _SOURCES[run.origin].format(kind=run.plan.imported),
        "No provider's raw reply stands behind its answers"
        if with_text
        else "It has grades only, and no answers",
    ]
    if run.from_files:
        recorded = f"recorded on {datetime.fromisoformat(planned.time):%Y-%m-%d}"
        dated = run.plan.occurred and f"Its source is dated {run.plan.occurred:%Y-%m-%d}, and was"
        facts.append(f"{dated or 'Its source has no date, and was'} {recorded}")
    return Finding("qualified", ". ".join(facts), planned.position)
