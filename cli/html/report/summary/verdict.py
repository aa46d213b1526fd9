"""The audit's verdict."""

from collections import Counter

from evalledger.cli.html.report.audit import Audit
from evalledger.cli.html.report.summary.sentence import Sentence, joined, listed, named
from evalledger.cli.terminal.output import count
from evalledger.runners.audit.figures import VERDICTS

_MEANINGS = {
    "fault": "contradicted by the record",
    "unchecked": "resting on what is erased or withheld",
    "qualified": "following from the record, with findings to weigh",
    "clean": "as planned, and following from the raw replies",
}


def gravest(audit: Audit) -> str | None:
    """The verdict with which `audit` would exit."""
    present = {row["verdict"] for row in audit.figures}
    return next((verdict for verdict in VERDICTS if verdict in present), None)


def sentence(audit: Audit) -> Sentence:
    """The gravest verdict, and what it does not cover."""
    rows, elsewhere = audit.figures, audit.elsewhere
    others = f"Outside this report: {count(elsewhere, 'published figure')}." if elsewhere else None
    if not rows:
        here = " here" if elsewhere or audit.narrowed else ""
        hidden = "The bundle may hide a publication of these runs." if audit.narrowed else None
        claim = f"Nothing{here} is published, so no figure was audited."
        return Sentence(claim, joined(others, hidden))
    verdicts = Counter(row["verdict"] for row in rows)
    present = (each for each in VERDICTS if verdicts[each])
    tally = "; ".join(f"{verdicts[each]:,} {each} ({_MEANINGS[each]})" for each in present)
    checks = listed((named(check) for row in rows for check in (row["findings"] or "").split()), 6)
    moved = f", but {count(audit.moved, 'published figure')} changed since" if audit.moved else ""
    detail = joined(
        f"Of {count(len(rows), 'figure')} as published: {tally}.",
        checks and f"Checks with findings: {checks}.",
        "Figures that are not published were not audited.",
        others,
    )
    return Sentence(f"The audit's verdict is {gravest(audit)}{moved}.", detail, "audit", rows)
