"""Recording where a run's models are reached, whenever work on the run goes on.

An address is content, since it may be private. Whether it has changed is in the event itself.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from evalledger.ledger.events import Address, AddressesRecorded, AddressPart, RunPlanned
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.streams import Stream
from evalledger.runners.providers import Model
from evalledger.runners.providers.transport.fingerprint import Fingerprint

# What `Model.address` gives, with the model's fingerprint under `digests`.
Endpoint = dict[str, Any]
# What can still be compared where a part has no digest.
_WRITTEN: dict[AddressPart, str] = {"host": "url", "command": "program", "files": "script"}


def endpoints(models: Mapping[str, Model], found: Mapping[str, Fingerprint]) -> dict[str, Endpoint]:
    """What is recorded of where each model is reached."""
    return {
        name: model.address() | {"digests": found.get(name, {})} for name, model in models.items()
    }


def record_addresses(stream: Stream, now: Mapping[str, Endpoint], *, always: bool) -> list[Address]:
    """Adds these addresses to a run's stream, if they are news or `always`. Returns the moves."""
    addresses, news = [], False
    for name, endpoint in sorted(now.items()):
        earlier = list(_recorded(stream, name))
        addresses.append(_numbered(name, endpoint, earlier))
        news |= not earlier or bool(addresses[-1].changed)
    if news or always:
        stream.record(AddressesRecorded(models=tuple(addresses)), endpoints=Content.of(dict(now)))
    return [address for address in addresses if address.changed]


def _recorded(stream: Stream, name: str) -> Iterator[tuple[int, Endpoint | None]]:
    """A model's addresses so far, each with its number. One that was erased is None."""
    for entry in stream.entries:
        match entry.event:
            case RunPlanned(imported=None) if "setup" in entry.content:
                setup = stream.read(entry, "setup")
                if setup is None or name in setup["endpoints"]:
                    yield 1, setup and setup["endpoints"][name]
            case AddressesRecorded(models=models):
                text = stream.read(entry, "endpoints")
                yield from ((m.number, text and text[name]) for m in models if m.name == name)


def _numbered(name: str, now: Endpoint, earlier: list[tuple[int, Endpoint | None]]) -> Address:
    if not earlier:
        return Address(name=name, number=1)
    # A later record of a number may hold parts that an earlier one lacked.
    known = dict(earlier)
    last, _ = earlier[-1]
    if not (changed := _differences(known[last], now)):
        return Address(name=name, number=last)
    same = (number for number, then in known.items() if not _differences(then, now))
    return Address(name=name, number=next(same, max(known) + 1), changed=changed)


def _differences(then: Endpoint | None, now: Endpoint) -> tuple[AddressPart, ...]:
    if then is None:
        return ("unknown",)
    before = then.get("digests", {})

    def differs(part: AddressPart, digest: str) -> bool:
        if part in before:
            return bool(before[part] != digest)
        return part in _WRITTEN and _written(then, part) != _written(now, part)

    return tuple(part for part, digest in now["digests"].items() if differs(part, digest))


def _written(endpoint: Endpoint, part: AddressPart) -> list[str]:
    """Up to a URL's path, which only format 1 recorded."""
    return str(endpoint.get(_WRITTEN[part])).partition("?")[0].split("/")[:3]


def describe_move(run: str, address: Address) -> str:
    """Tells whoever moved a model what an audit will make of it."""
    parts = " and ".join(address.changed or ())
    what = "an earlier one was erased" if parts == "unknown" else f"its {parts} changed"
    return (
        f"Run {run} has a new address for {address.name} on record: {what}. "
        "`audit` reports a model that answered from two addresses, or not from its registered one."
    )
