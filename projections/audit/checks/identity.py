"""Replies that may have come from another model than the one that the figure names."""

from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from evalledger.ledger.events import Address, AddressesRecorded, Party, ResponseReceived
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import run_stream
from evalledger.projections.analyses.findings import serves
from evalledger.projections.audit.audited_run import AuditedRun
from evalledger.projections.audit.checks.base import Finding
from evalledger.projections.tables.layout import first_few

_PLANNED = 1


@dataclass
class _Replies:
    """One model's replies in a run, by the address they came from and the model they name."""

    role: str
    party: Party
    # Each change of address, with its position.
    moves: list[tuple[int, Address]]
    by_address: Counter[int] = field(default_factory=Counter)
    by_served: Counter[str] = field(default_factory=Counter)
    first_served: dict[str, int] = field(default_factory=dict)

    def add(self, reply: Entry[ResponseReceived]) -> None:
        made = bisect(self.moves, reply.position, key=lambda move: move[0])
        self.by_address[self.moves[made - 1][1].number if made else _PLANNED] += 1
        if served := reply.event.served:
            self.by_served[served] += 1
            self.first_served.setdefault(served, reply.position)


def check(audited: AuditedRun) -> Iterator[Finding]:
    """Reports a subject or counted judge that was served as another model, or that moved."""
    run, snapshot = audited.run, audited.query.snapshot
    recorded = list(snapshot.entries(AddressesRecorded, stream=run_stream(run.id)))

    def replies_of(role: str, party: Party) -> _Replies:
        addresses = ((entry.position, each) for entry in recorded for each in entry.event.models)
        moves = [(at, each) for at, each in addresses if each.name == party.name and each.changed]
        return _Replies(role, party, moves)

    # A call names its judge, and the subject's names none.
    models: dict[str | None, _Replies] = {None: replies_of("the subject", run.subject)}
    context = audited.scored.context
    for panel in map(context.for_metric, context.by_any_panel):
        for name in panel.seating.counted:
            models[name] = replies_of("the judge", panel.run.panel.party(name))
    for entry in snapshot.entries(ResponseReceived, under=run_stream(run.id)):
        # An address that gave only errors, as a mistyped one does, gave no answer to choose from.
        is_reply = entry.event.outcome != "error" and not entry.event.transient
        is_reply &= entry.event.call.role != "other"
        if is_reply and (replies := models.get(entry.event.call.judge)):
            replies.add(entry)
    for replies in models.values():
        yield from _served(replies)
        yield from _moved(replies, run.registered)
    if context.rules.recusal != "none":
        yield from _own_judges(*models.values())


def _own_judges(subject: _Replies, *judges: _Replies) -> Iterator[Finding]:
    """Recusal goes by what the study declares, and a judge can be given any company."""
    for judge in judges:
        if shared := [name for name in judge.by_served if name in subject.by_served]:
            message = (
                f"the rules recuse judges, but the judge {judge.party.name} counts and was served "
                f"as {shared[0]}, like the subject"
            )
            yield Finding("qualified", message, judge.first_served[shared[0]])


def _served(replies: _Replies) -> Iterator[Finding]:
    served, declared = replies.by_served, replies.party.model
    if declared:
        others = [name for name in served if not serves(name, declared)]
        snapshots = [name for name in served if not serves(declared, name)]
        # An alias can move on to another snapshot, and a run that straddles that is of neither.
        if not others and not all(serves(name, snapshots[0]) for name in snapshots):
            others = snapshots
    else:
        others = list(served) if len(served) > 1 else []
    if others:
        listed = first_few([f"{name} ({served[name]:,})" for name in others])
        stated = f"is declared as {declared}" if declared else "declares no model"
        message = (
            f"{replies.role} {replies.party.name} {stated}, and of its "
            f"{replies.by_address.total():,} replies these were served as: {listed}"
        )
        first, *rest = (replies.first_served[name] for name in others)
        yield Finding("qualified", message, first, other_positions=tuple(rest))


def _moved(replies: _Replies, registered: bool) -> Iterator[Finding]:
    counts, who = replies.by_address, f"{replies.role} {replies.party.name}"
    if len(counts) > 1:
        split = ", ".join(f"{count:,}" for count in counts.values())
        facts = f"{who} replied from {len(counts)} addresses ({split} replies, in order)"
    elif registered and counts and _PLANNED not in counts:
        facts = f"{who} replied from another address than the registered one"
    else:
        return
    parts = dict.fromkeys(part for _, address in replies.moves for part in address.changed or ())
    changed = ("unknown, since an address was erased" if p == "unknown" else p for p in parts)
    first, *rest = (position for position, _ in replies.moves)
    message = f"{facts}. What changed: {', '.join(changed)}"
    yield Finding("qualified", message, first, other_positions=tuple(rest))
