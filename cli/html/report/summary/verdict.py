"""The audit's verdict."""

from collections import Counter
from collections.abc import Sequence

from evalledger.cli.html.report.summary.sentence import Sentence, joined, listed
from evalledger.cli.terminal.output import count
from evalledger.projections.scoring.changes import close
from evalledger.projections.tables.columns import Row
from evalledger.runners.audit.figures import VERDICTS

_MEANINGS = {
    "fault": "contradicted by the record",
    "unchecked": "resting on what is erased or withheld",
    "qualified": "following from the record, with findings to weigh",
    "clean": "as planned, and following from the raw replies",
}


def audit(rows: Sequence[Row], elsewhere: int, published: Sequence[Row] = ()) -> Sentence:
    """From `audit` and `publications`. `elsewhere` counts figures that this report leaves out."""
    others = f"Outside this report: {count(elsewhere, 'published figure')}." if elsewhere else None
    if not rows:
        claim = f"Nothing{' here' if elsewhere else ''} is published, so no figure was audited."
        return Sentence(claim, joined(others))
    verdicts = Counter(row["verdict"] for row in rows)
    present = [verdict for verdict in VERDICTS if verdicts[verdict]]
    tally = "; ".join(f"{verdicts[each]:,} {each} ({_MEANINGS[each]})" for each in present)
    checks = listed((check for row in rows for check in (row["findings"] or "").split()), 6)
    moved = sum(not close(row["value"], row["value_now"]) for row in published)
    detail = joined(
        f"Of {count(len(rows), 'published figure')}: {tally}.",
        checks and f"Checks with findings: {checks}.",
        f"It judges them as published, and {moved:,} changed since." if moved else None,
        "Figures that are not published were not audited.",
        others,
    )
    return Sentence(f"The audit's verdict is {present[0]}.", detail, "audit", rows)
