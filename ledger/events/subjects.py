"""What is recorded about a subject across its runs: changes, resets and signals."""

from typing import Annotated, Literal

from pydantic import Field

from evalledger.ledger.events.base import Event, Name
from evalledger.ledger.events.since import Since

Substrate = Literal["model", "system_prompt", "params", "harness", "temperature", "prompt"]
ResetCause = Literal["harness", "temperature", "items", "rubric", "judges", "rules", "person"]


class SubstrateChanged(Event):
    """What a run's subject ran on differs from the run before it by date, as then known."""

    TYPE = "substrate.changed"
    subject: Name
    battery: Name
    run: Name
    after: Name = Field(description="The run before it.")
    what: Annotated[tuple[Substrate, ...], Since(2, codes=("prompt",))]


class BaselineReset(Event):
    """Starts a new baseline; a person's holds under all rules. Content: `reason` (public)."""

    TYPE = "baseline.reset"
    subject: Name
    battery: Name
    run: Name | None = Field(None, description="The new baseline's first run, if it is known.")
    after: Name | None = Field(None, description="The last run before the reset.")
    causes: tuple[ResetCause, ...]
    rules: Name | None = None
    author: Name | None = None


Strength = Literal["weak", "medium", "strong"]
SignalKind = Literal["names", "tags", "base_models", "chat_template", "tensors"]


class SignalRecorded(Event):
    """What a local model folder showed. It never moves a score. Content: `details` (shared)."""

    TYPE = "signal.recorded"
    subject: Name
    strength: Strength
    kind: SignalKind
    found: bool | None = Field(None, description="Absent where the folder cannot tell.")
    counts: dict[Name, int]
