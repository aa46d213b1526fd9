"""Recording changes of substrate, and the resets of baselines that follow from them."""

from collections.abc import Collection

from evalledger.ledger.application import Ledger
from evalledger.ledger.events import BaselineReset, SubstrateChanged
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.streams import Stream, subject_stream
from evalledger.projections.analyses.drift.series import Key, Step, key_of, read_series
from evalledger.projections.query import Query
from evalledger.runners.writer.definitions import Definitions, with_definitions

# Other rules, or a restatement, can make these resets go away.
_BY_RULE = {"rules", "judges", "rubric"}


def record_changes(ledger: Ledger, keys: Collection[Key]) -> None:
    """Record the changes that these series show and the log lacks. No table relies on them."""

    def write(definitions: Definitions) -> None:
        with ledger.snapshot() as snapshot:
            steps = [step for _, series in read_series(Query(snapshot), keys) for step in series]
        for step in steps:
            if step.changes or step.resets:
                _record_step(definitions.stream(subject_stream(step.run.subject.name)), step)
        if any(stream.pending() for stream in definitions.streams):
            ledger.commit(*definitions.streams)

    with_definitions(ledger, write)


def _record_step(stream: Stream, step: Step) -> None:
    if step.previous is None:
        return
    (subject, battery), run, after = key_of(step.run), step.run.id, step.previous.id
    if changed := tuple(step.changes):
        stream.record_once(
            SubstrateChanged(subject=subject, battery=battery, run=run, after=after, what=changed)
        )
    if derived := {cause: words for cause, words in step.resets.items() if cause != "person"}:
        rules = step.context.rules.label if _BY_RULE.intersection(derived) else None
        reset = BaselineReset(
            subject=subject, battery=battery, run=run, after=after, causes=(*derived,), rules=rules
        )
        if all(entry.event != reset for entry in stream.of(BaselineReset)):
            stream.record(reset, reason=Content.of("; ".join(derived.values()), "public"))
