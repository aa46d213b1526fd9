"""Starting a drift baseline afresh."""

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import BaselineReset
from evalledger.ledger.format.streams import Stream, subject_stream
from evalledger.projections.analyses.drift.series import in_order
from evalledger.projections.query import Query
from evalledger.projections.state.runs import Run, the_only
from evalledger.runners.decisions.decision import Decision
from evalledger.runners.writer.definitions import Definitions


def reset_by_hand(query: Query, decision: Decision) -> tuple[list[Stream], list[Run]]:
    """Build the resets of baselines, and list the run at or after which each starts.

    It is tied to a run rather than to the clock, since imported runs carry their own dates.
    """
    named = query.selection.runs
    if not named and not query.selection.subjects:
        raise BadInput("Say whose baseline to reset: --subject, or --run for its new first run.")
    if not query.runs:
        raise BadInput("No run fits these filters, so there is no baseline to reset.")
    query.require_answers()
    definitions, marked = Definitions(query.snapshot.stream), []
    for (subject, battery), runs in in_order(query.runs).items():
        run = the_only(runs, ", ".join(named)) if named else runs[-1]
        reset = BaselineReset(
            subject=subject,
            battery=battery,
            run=run.id if named else None,
            after=None if named else run.id,
            causes=("person",),
            author=decision.author,
        )
        stream = definitions.stream(subject_stream(subject))
        recorded = ((e.event, stream.read(e, "reason")) for e in stream.of(BaselineReset))
        if (reset, decision.reason) not in recorded:
            stream.record(reset, reason=decision.content)
            marked.append(run)
    return definitions.streams, marked
