"""Recording figures as published, at a position from which anyone can derive them again."""

from collections.abc import Collection

from evalledger.ledger.errors import BadInput, CheckFailed
from evalledger.ledger.events import FiguresPublished
from evalledger.ledger.streams import Stream, publication_stream
from evalledger.projections.audit import audit
from evalledger.projections.methods import PRESENT
from evalledger.projections.publications import Doubt, statement
from evalledger.projections.reading import Reading
from evalledger.runners.decisions.deciding import require_name


def publication(reading: Reading, name: str, author: str, allowed: Collection[Doubt]) -> Stream:
    """The stream to commit. A run that never finished is left out, unless it is named."""
    name, author = require_name(name, "NAME"), require_name(author, "--author")
    stream = reading.snapshot.stream(publication_stream(name))
    if stream.entries:
        raise BadInput(f"{name!r} is already published, and stays as it is. Choose another name.")
    if faults := audit(reading.snapshot).faults:
        raise CheckFailed(f"The ledger does not verify, so nothing was published: {faults[0]}")
    named = bool(reading.selection.runs)
    runs = [run for run in reading.runs if run.counts and (named or run.state == "finished")]
    if not runs:
        raise BadInput(
            "There is no finished run to publish. Finish one with `run STUDY --resume`, or name "
            "an unfinished one with --run."
        )
    found = statement(reading, runs)
    for doubt, cases in found.doubts.items():
        if doubt not in allowed:
            listed = "".join(f"\n  {case}" for case in cases[:10])
            raise BadInput(
                f"Not published, because of {doubt.replace('_', ' ')}:{listed}\nTo publish all "
                f"the same, and have that on record, add --allow-{doubt.replace('_', '-')}."
            )
    stream.record(
        FiguresPublished(
            name=name,
            author=author,
            size=reading.snapshot.size,
            method=PRESENT.version,
            figures=found.figures,
            left_out=found.left_out,
            unfinished=found.unfinished,
            despite=tuple(found.doubts),
        )
    )
    return stream
