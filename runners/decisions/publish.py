"""Recording figures as published, at a position from which anyone can derive them again."""

from collections.abc import Collection

from evalledger.ledger.errors import BadInput, CheckFailed
from evalledger.ledger.events import FiguresPublished
from evalledger.ledger.format.streams import Stream, publication_stream
from evalledger.projections.audit.publications import Caveat, published_rows
from evalledger.projections.audit.verify import audit
from evalledger.projections.query import Query
from evalledger.projections.scoring.methods import PRESENT
from evalledger.projections.state.runs import UNGRADED
from evalledger.runners.decisions.decision import require_name


def publication(query: Query, name: str, author: str, allowed: Collection[Caveat]) -> Stream:
    """Build a publication's stream. An unfinished run is left out unless it is named."""
    name, author = require_name(name, "NAME"), require_name(author, "--author")
    stream = query.snapshot.stream(publication_stream(name))
    if stream.entries:
        raise BadInput(f"{name!r} is already published, and stays as it is. Choose another name.")
    if faults := audit(query.snapshot).faults:
        raise CheckFailed(f"The ledger does not verify, so nothing was published: {faults[0]}")
    named = bool(query.selection.runs)
    runs = [run for run in query.runs if run.counts and (named or run.state == "finished")]
    if not runs:
        raise BadInput(
            "There is no finished run to publish. Finish one with `run STUDY --resume`, or name "
            "an unfinished one with --run."
        )
    if not any(run.metrics for run in runs):
        raise BadInput(f"Run {runs[0].id} has nothing to publish: {UNGRADED}.")
    found = published_rows(query, [run for run in runs if run.metrics])
    for caveat, cases in found.caveats.items():
        if caveat not in allowed:
            listed = "".join(f"\n  {case}" for case in cases[:10])
            raise BadInput(
                f"Not published, because of {caveat.replace('_', ' ')}:{listed}\nTo publish all "
                f"the same, and have that on record, add --allow-{caveat.replace('_', '-')}."
            )
    stream.record(
        FiguresPublished(
            name=name,
            author=author,
            size=query.snapshot.size,
            method=PRESENT.version,
            figures=found.figures,
            left_out=found.left_out,
            unfinished=found.unfinished,
            despite=tuple(found.caveats),
        )
    )
    return stream
