"""What verifying a ledger checked and what it could not check, in words."""

from collections.abc import Iterator, Sequence

from evalledger.cli.terminal.output import count, one_line
from evalledger.ledger.errors import BadInput, CheckFailed, Withheld
from evalledger.ledger.proofs.checkpoints import Checkpoint
from evalledger.ledger.proofs.notes import Verifier
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.audit.verify import Audit, audit


def require_sound(snapshot: Snapshot) -> Audit:
    """Audits a ledger, and raises CheckFailed if it has any fault."""
    found = audit(snapshot)
    if found.faults:
        listed = "".join(f"\n  {fault}" for fault in found.faults)
        raise CheckFailed(
            f"The {'bundle' if snapshot.bundle else 'ledger'} does not verify.{listed}"
        )
    return found


def audit_lines(
    snapshot: Snapshot, held: Sequence[Checkpoint] = (), key: Verifier | None = None
) -> Iterator[str]:
    """Verifies a record and yields what to print. Raises Withheld if a figure went unchecked."""
    signed = [*held, snapshot.bundle.checkpoint] if snapshot.bundle else held
    if key and not signed:
        raise BadInput("--key checks a checkpoint's signature. Give one with --checkpoint FILE.")
    # What takes no time comes first.
    for checkpoint in signed:
        if key:
            checkpoint.require_signature(key)
        checkpoint.require_origin(snapshot.id)
    found = require_sound(snapshot)
    # Only now has every stored hash of the tree been worked out again from the leaves.
    for checkpoint in signed:
        checkpoint.require_prefix(snapshot.size, snapshot.subtree)
    yield from _checked(found, signed, key)
    if gaps := [*_unanchored(snapshot, signed, bool(held), key), *_unread(snapshot, found)]:
        yield "Not checked:" + "".join(f"\n  {gap}" for gap in gaps)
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


def _checked(found: Audit, signed: Sequence[Checkpoint], key: Verifier | None) -> Iterator[str]:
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


def _unread(snapshot: Snapshot, found: Audit) -> Iterator[str]:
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
    if found.messages("derived"):
        yield "Whether each grade is what its judge replied: `replay RUN` checks that."
    for figure in found.messages("unchecked"):
        yield f"Not checkable: {figure}"
