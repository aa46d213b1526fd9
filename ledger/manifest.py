"""What a bundle says about itself."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from evalledger.ledger.checkpoints import Checkpoint
from evalledger.ledger.content import Tier
from evalledger.ledger.events import Fact, Name


class Manifest(Fact):
    format: int = Field(ge=1)
    # The verifier key that the checkpoint claims. Only a key held elsewhere shows who signed.
    key: str
    disclose: Tier
    # The runs whose content is there, or None for all.
    runs: tuple[Name, ...] | None

    @property
    def scope(self) -> str:
        runs = "every run" if self.runs is None else f"{len(self.runs):,} of the runs"
        return f"`{self.disclose}` for {runs}"


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest
    checkpoint: Checkpoint
