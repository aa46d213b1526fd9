"""What `--witness KEY` showed about a record and what it left open, in words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from evalledger.cli.terminal.output import count
from evalledger.ledger.errors import Inconclusive
from evalledger.ledger.events import (
    CheckpointCosigned,
    PromptSent,
    ResponseReceived,
)
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.audit.witnessed import Cosigned
from evalledger.projections.state.publications import read_publications

# The end of the year 9999. A cosignature has room for later times than a date has.
_LAST_SECOND = 253_402_300_799


def cosigned_lines(cosigned: Sequence[Cosigned]) -> Iterator[str]:
    for each in cosigned:
        time = datetime.fromtimestamp(min(each.time, _LAST_SECOND), UTC)
        yield (
            f"The witness {each.key.label} cosigned the first {count(each.size, 'event')}, "
            f"at {time:%Y-%m-%dT%H:%M:%SZ}."
        )


def events_after(snapshot: Snapshot, size: int) -> int:
    """How many follow the first `size`, without cosignatures, which follow what they cover."""
    later = sum(position > size for position, _ in snapshot.leaves(CheckpointCosigned))
    return snapshot.size - size - later


def uncosigned(snapshot: Snapshot, cosigned: Sequence[Cosigned]) -> Iterator[str]:
    """What the witnesses' keys leave unchecked."""
    if not cosigned and any(snapshot.leaves(CheckpointCosigned)):
        yield "The cosignatures in the record. Give the witness's key with --witness."
    for each in cosigned:
        if after := events_after(snapshot, each.size):
            unseen = count(after, "event")
            yield f"A fork after the last cosignature: {each.key.label} has not seen {unseen}."
    if cosigned and (unanswered := _unanswered(snapshot)):
        yield (
            f"What became of {count(unanswered, 'prompt')} with no reply. A stopped run leaves "
            "these, and so does going back to a copy from before the replies came."
        )


def _unanswered(snapshot: Snapshot) -> int:
    """By episode, so that imported replies, which may have no prompts, make up for none."""
    balance = Counter(entry.stream for entry in snapshot.entries(PromptSent))
    balance.subtract(entry.stream for entry in snapshot.entries(ResponseReceived))
    return (+balance).total()


def require_publications_cosigned(snapshot: Snapshot, cosigned: Sequence[Cosigned]) -> None:
    """Every fork keeps the cosignatures from before it, so those vouch for no later figure."""
    for each in cosigned:
        for publication in read_publications(snapshot):
            if publication.position > each.size:
                raise Inconclusive(
                    f"The record verifies, but {each.key.label} has not cosigned the publication "
                    f"{publication.name!r}, so this may be one of several forks. Ask the "
                    "publisher for `evalledger checkpoint --witness URL`."
                )
