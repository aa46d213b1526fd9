"""What witnesses have said of the ledger."""

from pydantic import Field

from evalledger.ledger.events.base import Event, Fact, Name


class Cosignature(Fact):
    """One signature line that a witness returned."""

    name: Name
    value: Name = Field(description="In base64: the key's id, the time and the Ed25519 signature.")


class CheckpointCosigned(Event):
    """A witness cosigned the checkpoint of the first `size` events."""

    TYPE = "checkpoint.cosigned"
    SINCE = 2
    size: int = Field(ge=1)
    cosignatures: tuple[Cosignature, ...] = Field(min_length=1)
    run: Name | None = Field(None, description="Set where this run's prompts waited for it.")
