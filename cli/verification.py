"""What verifying a ledger checked and what it could not check, in words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from evalledger.cli.cosignatures import (
    cosigned_lines,
    events_after,
    require_publications_cosigned,
    uncosigned,
)
from evalledger.cli.terminal.output import count, one_line
from evalledger.ledger.errors import BadInput, CheckFailed, Withheld
from evalledger.ledger.proofs.checkpoints import Checkpoint
from evalledger.ledger.proofs.cosignatures import WitnessKey
from evalledger.ledger.proofs.keys import read_verifier, read_witnesses
from evalledger.ledger.proofs.notes import Verifier
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.ledger.verify import Keeper
from evalledger.projections.audit.verify import Integrity, check_integrity
from evalledger.projections.audit.witnessed import Cosigned, latest_cosigned
from evalledger.runners.audit.verify import verify


def require_sound(snapshot: Snapshot, keep: Keeper | None = None) -> Integrity:
    """Checks a record's integrity, with no replay, and raises CheckFailed if it has any fault."""
    found = check_integrity(snapshot, keep=keep)
    _require_no_fault(snapshot, found)
    return found


def _require_no_fault(snapshot: Snapshot, found: Integrity) -> None:
    if found.faults:
        listed = "".join(f"\n  {fault}" for fault in found.faults)
        raise CheckFailed(
            f"The {'bundle' if snapshot.bundle else 'ledger'} does not verify.{listed}"
        )


@dataclass(frozen=True)
class Held:
    """What an auditor got by another route than the record."""

    checkpoints: Sequence[Checkpoint] = ()
    key: Verifier | None = None
    witnesses: Sequence[WitnessKey] = ()

    @classmethod
    def read(
        cls, checkpoints: list[Path] | None, key: str | None, witnesses: list[str] | None = None
    ) -> "Held":
        """From the values of --checkpoint, --key and --witness."""
        return cls(
            [Checkpoint.read(path) for path in checkpoints or ()],
            None if key is None else read_verifier(key),
            read_witnesses(witnesses),
        )

    def signed(self, snapshot: Snapshot) -> list[Checkpoint]:
        """The checkpoints that a record must fit: these, and a bundle's own."""
        signed = [*self.checkpoints, *([snapshot.bundle.checkpoint] if snapshot.bundle else [])]
        if self.key and not signed:
            raise BadInput(
                "--key checks a checkpoint's signature. Give one with --checkpoint FILE."
            )
        return signed


class CheckedRecord:
    """A record after `verify`. Making one raises CheckFailed if it does not fit what is held."""

    def __init__(self, snapshot: Snapshot, held: Held) -> None:
        self._snapshot, self._held = snapshot, held
        self._signed = signed = held.signed(snapshot)
        # What takes no time comes first.
        for checkpoint in signed:
            if held.key:
                checkpoint.require_signature(held.key)
            checkpoint.require_origin(snapshot.id)
        self.verification = verify(snapshot)
        self._cosigned: list[Cosigned] = []
        if not self.verification.integrity.faults:
            # Only now has every stored hash of the tree been worked out again from the leaves.
            for checkpoint in signed:
                checkpoint.require_prefix(snapshot.size, snapshot.subtree)
            self._cosigned = [latest_cosigned(snapshot, key, signed) for key in held.witnesses]

    def require_sound(self) -> None:
        """Raises CheckFailed if the record has any fault."""
        _require_no_fault(self._snapshot, self.verification.found)

    def anchors(self) -> list[str]:
        """What came by another route and was found to fit, to follow "verified against"."""
        key = self._held.key
        signer = f"signed by {key.label}" if key else "with no key to check who signed"
        names = ", ".join(checkpoint.name for checkpoint in self._trusted())
        witnesses = [f"the witness {each.key.label}" for each in self._cosigned]
        return [f"{names}, {signer}", *witnesses] if names else witnesses

    def unanchored_events(self) -> int:
        """How many events came after all of those. A cosignature follows what it covers."""
        sizes = [each.size for each in self._trusted()] + [each.size for each in self._cosigned]
        return events_after(self._snapshot, max(sizes, default=0))

    def _trusted(self) -> Sequence[Checkpoint]:
        """Without a key, a bundle's own checkpoint could be anyone's."""
        return self._signed if self._held.key else self._held.checkpoints

    def checked(self) -> Iterator[str]:
        """What was checked."""
        yield from _checked(self.verification.found, self._signed, self._held.key)
        episodes = self.verification.episodes
        if driven := episodes["driven"]:
            yield f"Read the raw replies of {count(driven, 'episode')} again, with the same grades."
        yield from cosigned_lines(self._cosigned)

    def not_checked(self) -> Iterator[str]:
        """What was not, as one text if there is anything."""
        snapshot, held = self._snapshot, self._held
        gaps = [
            *_unanchored(snapshot, self._signed, bool(held.checkpoints), held.key),
            *uncosigned(snapshot, self._cosigned),
            *_unread(snapshot, self.verification.found),
            *_unreplayed(self.verification.episodes),
        ]
        if gaps:
            yield "Not checked:" + "".join(f"\n  {gap}" for gap in gaps)

    def require_checkable(self) -> None:
        """Raises Withheld if a published figure, or a search behind one, went unchecked."""
        found = self.verification.found
        if unrepeated := found.messages("unrepeated"):
            raise Withheld(
                f"The record verifies, but {count(len(unrepeated), 'result')} of `unmeasured_if` "
                f"cannot be checked on this machine. {one_line(unrepeated[0])}"
            )
        if unchecked := found.messages("unchecked"):
            raise Withheld(
                f"The record verifies, but {count(len(unchecked), 'published figure')} cannot be "
                "checked without content that is withheld. Ask for a bundle with --disclose all."
            )

    def require_cosigned(self) -> None:
        """Raises Inconclusive if a witness whose key is held has not seen a publication."""
        require_publications_cosigned(self._snapshot, self._cosigned)

    def lines(self) -> Iterator[str]:
        """All that `verify` prints. It ends with the error that gives its exit status, if any."""
        self.require_sound()
        yield from self.checked()
        yield from self.not_checked()
        self.require_checkable()
        self.require_cosigned()


def verification_lines(snapshot: Snapshot, held: Held) -> Iterator[str]:
    """Verifies a record and yields what to print. Raises Withheld if a figure went unchecked."""
    yield from CheckedRecord(snapshot, held).lines()


def _checked(found: Integrity, signed: Sequence[Checkpoint], key: Verifier | None) -> Iterator[str]:
    record = found.record
    shown = record.size - record.hidden
    yield f"Verified {count(shown, 'event')} and {count(record.pieces, 'piece')} of content."
    if record.hidden:
        yield f"The root also covers {count(record.hidden, 'hidden event')}, by their hashes."
    yield f"Root: {record.root.hex()}"
    for checkpoint in signed:
        by = f", signed by {key.label}" if key else ""
        yield f"The first {count(checkpoint.size, 'event')} match {checkpoint.name}{by}."
    derived, unchecked = found.messages("derived"), found.messages("unchecked")
    if derived:
        yield f"Derived {count(len(derived), 'published figure')} again, with the same result."
    elif not unchecked and record.hidden:
        yield "No publication is in this bundle, so no figure was derived again."
    elif not unchecked:
        yield "No figure is published, so none was derived again."
    yield from found.messages("erratum")


def _unanchored(
    snapshot: Snapshot, signed: Sequence[Checkpoint], held: bool, key: Verifier | None
) -> Iterator[str]:
    if not held:
        but = " but the bundle's own" if signed else ""
        yield (
            f"Whether history was cut short or rewritten: no checkpoint was given{but}. "
            "Give one that was kept elsewhere with --checkpoint."
        )
    if signed and not key:
        yield "Who signed: no signature was checked against a key held elsewhere. Give --key."
    # A bundle's own checkpoint is no older than the bundle.
    kept = signed[:-1] if snapshot.bundle else signed
    if kept and (after := snapshot.size - max(checkpoint.size for checkpoint in kept)):
        yield f"What happened after the latest checkpoint given: it lacks {count(after, 'event')}."


def _unread(snapshot: Snapshot, found: Integrity) -> Iterator[str]:
    if found.record.hidden:
        yield (
            f"{count(found.record.hidden, 'event')} that are only hashes. The runs shown have no "
            "gaps, but a hash could stand for a later grade, void or restatement of one, another "
            "run of its subject, or a publication. A bundle made with --all-events settles that."
        )
    if found.record.erased:
        yield f"{count(found.record.erased, 'piece')} of content, erased with a recorded reason."
    if snapshot.bundle and found.record.withheld:
        pieces, scope = count(found.record.withheld, "piece"), snapshot.bundle.manifest.scope
        yield f"{pieces} of content, withheld: the bundle discloses {scope}."
    if unsearched := found.messages("unsearched"):
        yield (
            f"{count(len(unsearched), 'result')} of `unmeasured_if`, whose text is withheld or "
            "erased. Figures take these as recorded."
        )
    for figure in found.messages("unchecked"):
        yield f"Not checkable: {figure}"


def _unreplayed(episodes: Counter[str]) -> Iterator[str]:
    causes = {
        "stepped": "that another harness graded",
        "erased": "whose text is erased",
        "withheld": "whose text is withheld",
    }
    for how, cause in causes.items():
        if episodes[how]:
            yield f"The grades of {count(episodes[how], 'published episode')} {cause}."
