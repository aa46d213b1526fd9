"""What witnesses have cosigned, checked offline against keys that the auditor holds."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from evalledger.ledger.errors import CheckFailed
from evalledger.ledger.events import Call, CheckpointCosigned, PromptSent, ResponseReceived
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import cosignature_streams, run_stream
from evalledger.ledger.proofs import merkle
from evalledger.ledger.proofs.checkpoints import Checkpoint, checkpoint_text
from evalledger.ledger.proofs.cosignatures import WitnessKey, time_of
from evalledger.ledger.proofs.notes import Note, Signature
from evalledger.ledger.store.snapshot import Snapshot


@dataclass(frozen=True)
class Cosigned:
    """The longest part of a history that a witness cosigned, and when by its own clock."""

    key: WitnessKey
    size: int
    time: int


def latest_cosigned(snapshot: Snapshot, key: WitnessKey, held: Sequence[Checkpoint]) -> Cosigned:
    """Checks every cosignature in a key's name. Raises CheckFailed if one is bad, or none exists.

    The `held` checkpoints must already be known to be of this history.
    """
    latest = (0, 0)
    for where, size, note in _notes(snapshot, held):
        if not (claimed := key.claimed(note)):
            continue
        if not key.accepts(note):
            raise CheckFailed(
                f"The cosignature of {key.label} in {where} does not fit this history. It was "
                "forged, or the events before it were rewritten."
            )
        latest = max(latest, (size, max(map(time_of, claimed))))
    if not latest[0]:
        raise CheckFailed(
            f"The witness {key.label} cosigned nothing in this record or in the checkpoints given. "
            "Check the key, or ask the publisher for `evalledger checkpoint --witness URL`."
        )
    return Cosigned(key, *latest)


def is_witnessed(snapshot: Snapshot, run: str, witnesses: Sequence[WitnessKey]) -> bool:
    """Whether one of the keys cosigned this history between each prompt of a run and its reply.

    One witness must have seen them all, since two could each have been shown another fork.
    """
    return any(_saw_every_call(snapshot, run, key) for key in witnesses)


def _saw_every_call(snapshot: Snapshot, run: str, key: WitnessKey) -> bool:
    positions, sizes, id = [0], [0], snapshot.id
    for entry in snapshot.entries(CheckpointCosigned, under=cosignature_streams(run)):
        if key.accepts(_note(snapshot, id, entry)):
            positions.append(entry.position)
            sizes.append(entry.event.size)
    covered = list(accumulate(sizes, max))
    asked: dict[tuple[str, Call], int] = {}
    last = 0
    calls: Iterator[Entry[PromptSent | ResponseReceived]] = snapshot.entries(
        PromptSent, ResponseReceived, under=run_stream(run)
    )
    for each in calls:
        call = each.stream, each.event.call
        if isinstance(each.event, PromptSent):
            last = asked[call] = each.position
        # The cosignature must itself be on record before the reply. Otherwise a finished copy
        # could be picked first, and its prefixes be shown to the witness afterwards.
        elif not 0 < asked.pop(call, 0) <= covered[bisect_left(positions, each.position) - 1]:
            return False
    return 0 < last <= covered[-1]


def _notes(snapshot: Snapshot, held: Sequence[Checkpoint]) -> Iterator[tuple[str, int, Note]]:
    for checkpoint in held:
        yield checkpoint.name, checkpoint.size, checkpoint.note
    id = snapshot.id
    for entry in snapshot.entries(CheckpointCosigned):
        yield f"event {entry.position}", entry.event.size, _note(snapshot, id, entry)


def _note(snapshot: Snapshot, id: str, entry: Entry[CheckpointCosigned]) -> Note:
    """The checkpoint that an event's cosignatures must fit, built from this history's own tree."""
    size = entry.event.size
    if size >= entry.position:
        raise CheckFailed(f"Event {entry.position} is a cosignature of events that came after it.")
    try:
        lines = [Signature.parse(f"— {c.name} {c.value}") for c in entry.event.cosignatures]
    except ValueError as error:
        raise CheckFailed(f"Event {entry.position} holds no cosignature: {error}.") from None
    return Note(checkpoint_text(id, size, merkle.root(size, snapshot.subtree)), tuple(lines))
