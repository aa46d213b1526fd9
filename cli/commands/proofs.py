"""The commands that sign the record and hand it to an auditor."""

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, get_app_dir

from evalledger.cli.commands.verify import sound_audit
from evalledger.cli.options import (
    DEFAULT_LEDGER,
    Filters,
    LedgerOption,
    with_flags,
)
from evalledger.cli.terminal.output import count, out, say
from evalledger.ledger.errors import BadInput

if TYPE_CHECKING:
    from evalledger.ledger.proofs.notes import Signer
    from evalledger.ledger.store.snapshot import Snapshot


def key_file() -> Path:
    default = Path(get_app_dir("evalledger"), "signing.key")
    return Path(os.environ.get("EVALLEDGER_KEY") or default).expanduser()


def signer() -> "Signer":
    from evalledger.ledger.proofs.keys import load_signer

    return load_signer(key_file())


def checkpoint_for(snapshot: "Snapshot") -> str:
    """A bundle's reader vouches for nothing, so a bundle keeps the checkpoint that it came with."""
    from evalledger.ledger.prove import sign_checkpoint

    if snapshot.bundle:
        return str(snapshot.bundle.checkpoint.note)
    return sign_checkpoint(snapshot, signer())


def print_signed(text: str) -> None:
    """A signed note is UTF-8 with bare line feeds, whatever the terminal's own habits."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())


def key() -> None:
    """Print the verifier key, for whoever checks your checkpoints."""
    out(str(signer().verifier))


def checkpoint(ledger: LedgerOption = DEFAULT_LEDGER) -> None:
    """Print a signed checkpoint, for someone else to keep."""
    from evalledger.ledger.open import open_snapshot

    with open_snapshot(ledger) as snapshot:
        print_signed(checkpoint_for(snapshot))


def prove(
    position: Annotated[
        int | None, Argument(metavar="POSITION", help="Prove that this event is in the ledger.")
    ] = None,
    since: Annotated[
        int | None,
        Option("--since", metavar="SIZE", help="Prove that the ledger only grew from this size."),
    ] = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Print an inclusion or a consistency proof, with its checkpoint."""
    from evalledger.ledger.open import open_snapshot
    from evalledger.ledger.prove import consistency_proof, inclusion_proof

    with open_snapshot(ledger) as snapshot:
        if position is not None and since is None:
            print_signed(inclusion_proof(snapshot, position, checkpoint_for(snapshot)))
        elif since is not None and position is None:
            print_signed(consistency_proof(snapshot, since, checkpoint_for(snapshot)))
        else:
            raise BadInput("Give either an event's position or --since SIZE.")


class Disclose(StrEnum):
    public = "public"
    shared = "shared"
    all = "all"


InferenceOption = Annotated[
    bool,
    Option("--allow-inference", help="Write it even if its figures determine protected weights."),
]


@with_flags
def bundle(
    filters: Filters,
    file: Annotated[Path, Argument(metavar="FILE")],
    disclose: Annotated[
        Disclose,
        Option(
            "--disclose",
            case_sensitive=False,
            help="public has no text; shared adds it; all adds protected rule fields.",
        ),
    ] = Disclose.shared,
    all_events: Annotated[
        bool,
        Option("--all-events", help="Show every run's names and grades: filters narrow only text."),
    ] = False,
    allow_inference: InferenceOption = False,
) -> None:
    """One file for an auditor. With filters, other runs' events are hashes only."""
    from evalledger.cli.commands import bundle as bundling
    from evalledger.ledger.bundle.write import Contents, require_target, write_bundle
    from evalledger.ledger.open import open_snapshot
    from evalledger.projections.query import Query

    with open_snapshot(filters.ledger) as snapshot:
        require_target(file, Path(filters.ledger))
        query = Query(snapshot, filters.selection)
        if query.filtered and not query.runs:
            raise BadInput("No run fits all of these filters. `evalledger runs` lists them.")
        key = snapshot.bundle.manifest.key if snapshot.bundle else str(signer().verifier)
        manifest = bundling.choose(query, key, disclose.value, all_events=all_events)
        sound_audit(snapshot)
        contents = Contents(snapshot, manifest)
        if disclose != Disclose.all and not allow_inference:
            bundling.refuse_inference(contents)
        write_bundle(contents, file, checkpoint_for(snapshot))
        out(f"{file}: {count(snapshot.size, 'event')}, disclosing {manifest.scope}.")
        for note in bundling.notes(contents):
            say(note)
    say(f"Send the verifier key by another route: {manifest.key}")
