"""Recording changes of substrate, and resets of baselines."""

from collections.abc import Collection

from evalledger.ledger.application import Ledger
from evalledger.ledger.content import Content
from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import BaselineReset, SubstrateChanged
from evalledger.ledger.streams import Stream, subject_stream
from evalledger.projections.drift.series import Key, Step, in_order, key_of, read_series
from evalledger.projections.history import Run, the_only
from evalledger.projections.reading import Reading
from evalledger.runners.decisions.deciding import Decision
from evalledger.runners.definitions import Definitions, with_definitions

# Other rules, or a restatement, can make these resets go away.
_BY_RULE = {"rules", "judges", "rubric"}


def note_changes(ledger: Ledger, keys: Collection[Key]) -> None:
    """Adds what these series show and the log lacks. It is for readers: no table relies on it."""

    def write(definitions: Definitions) -> None:
        with ledger.snapshot() as snapshot:
            steps = [step for _, series in read_series(Reading(snapshot), keys) for step in series]
        for step in steps:
            if step.changes or step.resets:
                _note(definitions.stream(subject_stream(step.run.subject.name)), step)
        if any(stream.pending() for stream in definitions.streams):
            ledger.commit(*definitions.streams)

    with_definitions(ledger, write)


def _note(stream: Stream, step: Step) -> None:
    if step.previous is None:
        return
    (subject, battery), run, after = key_of(step.run), step.run.id, step.previous.id
    if changed := tuple(step.changes):
        stream.record_once(
            SubstrateChanged(subject=subject, battery=battery, run=run, after=after, what=changed)
        )
    if derived := {cause: words for cause, words in step.resets.items() if cause != "person"}:
        rules = step.footing.rules.label if _BY_RULE.intersection(derived) else None
        reset = BaselineReset(
            subject=subject, battery=battery, run=run, after=after, causes=(*derived,), rules=rules
        )
        if all(entry.event != reset for entry in stream.of(BaselineReset)):
            stream.record(reset, reason=Content.of("; ".join(derived.values()), "public"))


def reset_by_hand(reading: Reading, decision: Decision) -> tuple[list[Stream], list[Run]]:
    """The streams to commit, and the run at or after which each new baseline starts.

    It is tied to a run rather than to the clock, since imported runs carry their own dates.
    """
    named = reading.selection.runs
    if not named and not reading.selection.subjects:
        raise BadInput("Say whose baseline to reset: --subject, or --run for its new first run.")
    if not reading.runs:
        raise BadInput("No run fits these filters, so there is no baseline to reset.")
    definitions, marked = Definitions(reading.snapshot.stream), []
    for (subject, battery), runs in in_order(reading.runs).items():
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
