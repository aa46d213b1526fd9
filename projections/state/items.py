"""An episode's target, choices and other fields, whether a battery or a source gave them."""

from typing import Any

from evalledger.ledger.events import ItemDescribed
from evalledger.ledger.format.streams import Stream

DESCRIBED = ("target", "choices", "fields")


def description(stream: Stream, defined: dict[str, Any] | None) -> dict[str, Any]:
    """Returns those that can be read. `defined` is the item's text in its battery, if any."""
    found = dict(defined or {})
    for entry in stream.of(ItemDescribed):
        found |= stream.read(entry, "item") or {}
    return {name: found[name] for name in DESCRIBED if name in found}
