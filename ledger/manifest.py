"""What a bundle says about itself."""

from dataclasses import dataclass
from pathlib import Path

from evalledger.ledger.checkpoints import Checkpoint
from evalledger.ledger.content import Tier
from evalledger.ledger.events import Fact, Name


class Manifest(Fact):
    format: int
    # The verifier key that the checkpoint claims. Only a key held elsewhere shows who signed.
    key: str
    disclose: Tier
    # The runs whose content is there, or None for all.
    runs: tuple[Name, ...] | None


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest
    checkpoint: Checkpoint
