"""What a bundle says about itself."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from evalledger.ledger.events import Fact, Name
from evalledger.ledger.events.since import Since, format_needed
from evalledger.ledger.format.content import Tier
from evalledger.ledger.proofs.checkpoints import Checkpoint


class Manifest(Fact):
    """A bundle's `manifest.json`: its signer, and which events and content it holds."""

    format: int = Field(ge=1)
    # The verifier key that the checkpoint claims. Only a key held elsewhere shows who signed.
    key: str
    disclose: Tier
    # The runs whose content is there, or None for all.
    runs: tuple[Name, ...] | None
    # Whether events that do not bear on those runs are only hashes.
    narrowed: Annotated[Literal[True] | None, Since(2)] = None
    # Those of the runs whose subject has hidden runs of the same battery.
    partial_history: Annotated[tuple[Name, ...] | None, Since(2)] = None
    # The positions of events that are shown without their content, which tells of what is absent.
    withheld: Annotated[tuple[int, ...] | None, Since(2)] = None

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.format < format_needed(self) or (self.narrowed and self.runs is None):
            raise ValueError("its format is too low for its fields, or it is narrowed to no runs")
        return self

    @property
    def scope(self) -> str:
        runs = "every run" if self.runs is None else f"{len(self.runs):,} of the runs"
        hidden = ", with other runs' events as hashes only" if self.narrowed else ""
        but = ", less the events that its manifest lists as `withheld`" if self.withheld else ""
        return f"`{self.disclose}` for {runs}{but}{hidden}"


@dataclass(frozen=True)
class Bundle:
    """An open bundle's file, manifest and checkpoint."""

    path: Path
    manifest: Manifest
    checkpoint: Checkpoint
    # The temporary database that it is loaded into.
    unpacked: Path
    # How many of its events are only hashes.
    hidden: int = 0
