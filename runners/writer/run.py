"""Opening and ending runs. Studies, imports and the Python API all do it here.

A new source of runs needs only this and `finish_episode`:

    writer = RunWriter(Stream(run_stream(new_id())))
    plan = RunPlanned(
        subject=Party(name="ours"), battery="quiz", metrics=("score",), rules=STRICT.label
    )
    context = writer.open(plan, STRICT, where="my source")
    ledger.commit(writer.plan([PlannedEpisode(item="q1", repeat=1)]))
    ...  # Write each episode's stream, and end it with finish_episode(..., context, ...).
    ledger.commit(writer.finish())

The rule set must be on record too: see `Definitions.adopt`.
"""

import base64
import secrets
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import Self

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import (
    OWN_HARNESS,
    ClaimRecorded,
    EpisodesPlanned,
    PanelConvened,
    PlannedEpisode,
    RunFinished,
    RunPlanned,
    RunStopped,
)
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.streams import Stream, locate, run_stream
from evalledger.projections.rules.panel import Seating
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.state.runs import Run, convene, did_you_mean

EPISODES_PER_EVENT = 1000


def new_id() -> str:
    """Make an id of ten characters. A letter comes first, so no spreadsheet sees a number."""
    return base64.b32encode(secrets.randbits(55).to_bytes(7)).decode()[:10].lower()


class RunWriter:
    """Adds events to one run's stream. Nothing is written until the caller commits the stream."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream

    @classmethod
    def after(cls, id: str, version: int) -> Self:
        """Continue a run whose stream has this many events, without loading them."""
        return cls(Stream.after(run_stream(id), version))

    def open(
        self,
        plan: RunPlanned,
        rules: RuleSet,
        panel: PanelConvened | None = None,
        *,
        where: str,
        claims: Iterable[ClaimRecorded] = (),
        briefing: Content | None = None,
        **content: Content,
    ) -> ScoringContext:
        """Record the opening events, or refuse a run that its rules could not score.

        `where` begins a refusal. `briefing` is stored with the panel, and `content` with the plan.
        """
        id = locate(self.stream.id)[0] or ""
        run = Run(id, plan, plan.occurred or datetime.now(UTC), rules.label)
        try:
            context = _checked(convene(run, panel) if panel else run, rules)
        except BadInput as error:
            raise BadInput(f"{where}: {error}") from None
        # A file's grades are already given, so an empty seat is reported and not refused.
        if not run.from_files:
            require_seats(where, rules, plan.subject.name, context.seating)
        self.stream.record(plan, **content)
        if panel:
            self.stream.record(panel, **({"briefing": briefing} if briefing else {}))
        for claim in claims:
            self.stream.record(claim)
        return context

    def plan(self, episodes: Iterable[PlannedEpisode]) -> Stream:
        """Record every episode that the run is to have."""
        for event in _plan_events(episodes):
            self.stream.record(event)
        return self.stream

    def plan_in_parts(self, episodes: Iterable[PlannedEpisode], recorded: int) -> Iterator[Stream]:
        """Do as `plan` in constant memory, a stream for each part after the `recorded` ones."""
        for event in islice(_plan_events(episodes), recorded, None):
            self.stream = Stream.after(self.stream.id, self.stream.version)
            self.stream.record(event)
            yield self.stream

    def finish(self) -> Stream:
        """Record that every planned episode has ended."""
        self.stream.record_once(RunFinished())
        return self.stream

    def stop(self, cause: str, message: str | None = None) -> Stream:
        """Record that the run ended early."""
        content = {} if message is None else {"message": Content.of(message)}
        self.stream.record(RunStopped(cause=cause), **content)
        return self.stream


def _plan_events(episodes: Iterable[PlannedEpisode]) -> Iterator[EpisodesPlanned]:
    remaining = iter(episodes)
    while part := tuple(islice(remaining, EPISODES_PER_EVENT)):
        yield EpisodesPlanned(episodes=part)


def _checked(run: Run, rules: RuleSet) -> ScoringContext:
    known = run.panel.judges
    unknown = [name for name in rules.seats or () if name not in known]
    # One rule set may serve files and batteries with and without judges. `record_run` has one run.
    if unknown and (known or run.plan.imported == OWN_HARNESS):
        raise BadInput(
            f"{rules.label} seats {unknown[0]!r}, which is not among the run's `judges`, so every "
            f"episode would lack its grade. Correct `seats`. {did_you_mean(unknown[0], known)}"
        )
    return ScoringContext.of(run, rules)


def require_seats(where: str, rules: RuleSet, subject: str, seating: Seating) -> None:
    """Refuse a panel whose grades could not count under these rules."""
    where = f"{where}: under {rules.label}, for {subject},"
    if seating.short and (rules.empty_seat == "void" or not seating.counted):
        raise BadInput(f"{where} the pool has too few companies for {rules.panel_size} seats.")
    if seating.empty and (rules.empty_seat == "void" or not seating.counted):
        shrink = ", or set `empty_seat: shrink`" if seating.counted else ""
        raise BadInput(
            f"{where} {', '.join(seating.empty)} must stand aside ({rules.recusal}) and no "
            "substitute can take the seat. List a judge from another company under "
            f"`substitutes`{shrink}. If all your models are from one vendor, set `recusal: none` "
            "in the rules."
        )
    if rules.one_seat_per_company and seating.shared_companies:
        raise BadInput(
            f"{where} {' and '.join(seating.shared_companies)} would hold more than one seat. "
            "Change the judges, or set `one_seat_per_company: false`."
        )
