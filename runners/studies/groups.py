"""The names that group a battery's items: domains, clusters and slices. Each has one spelling."""

import json
from collections import Counter
from collections.abc import Sequence
from unicodedata import normalize

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import Name
from evalledger.runners.files.tables.spellings import name_key
from evalledger.runners.files.text import quote
from evalledger.runners.files.yaml.documents import validate
from evalledger.runners.items.item import Item
from evalledger.runners.studies.fields import require_known
from evalledger.runners.studies.item_files import Listing
from evalledger.runners.writer.clusters import ClusterNumbers


def grouped(items: tuple[Item, ...], battery: str) -> tuple[Item, ...]:
    """Returns the items with their clusters numbered, and refuses a second spelling of a name."""
    items = _with_domains_composed(items)
    spelled: dict[str, Item] = {}
    for item in items:
        first = spelled.setdefault(normalize("NFKC", item.domain or "").casefold().strip(), item)
        if first.domain != item.domain:
            raise BadInput(
                f"Battery {battery}: item {first.id} has the domain {first.domain!r} and "
                f"item {item.id} has {item.domain!r}. Spell it one way."
            )
    return _with_clusters_numbered(items, battery)


def _with_domains_composed(items: tuple[Item, ...]) -> tuple[Item, ...]:
    """macOS may store an accent apart from its letter.

    A domain that is spelled one way throughout stays so, since recorded plans and rules name it.
    """
    composed = {item.domain: normalize("NFC", item.domain) for item in items if item.domain}
    spellings = Counter(composed.values())
    return tuple(
        item.model_copy(update={"domain": composed[item.domain]})
        if item.domain and spellings[composed[item.domain]] > 1
        else item
        for item in items
    )


def _with_clusters_numbered(items: tuple[Item, ...], battery: str) -> tuple[Item, ...]:
    names = {item.id: normalize("NFC", item.cluster or "").strip() for item in items}
    _require_one_spelling(names, f"Battery {battery}", "cluster")
    # By id, so that the order of the file changes no plan.
    numbers = ClusterNumbers()
    numbered = {id: numbers.of(names[id]) for id in sorted(names)}
    return tuple(item.model_copy(update={"cluster": numbered[item.id]}) for item in items)


def _require_one_spelling(names: dict[str, str], where: str, what: str) -> None:
    spelled: dict[str, str] = {}
    for id, name in names.items():
        if names[first := spelled.setdefault(name_key(name), id)] != name:
            raise BadInput(
                f"{where}: item {first} has the {what} {quote(names[first])} and item {id} has "
                f"{quote(name)}. They differ only in case, spacing or decimals. Spell it one way."
            )


def slices_of(item: Item, slices: Sequence[str]) -> tuple[str | None, ...]:
    """Returns an item's public name in each slice, or None where it is blank."""
    values = map(item.values.get, slices) if slices else ()
    texts = (v if isinstance(v, str) else "" if v is None else json.dumps(v) for v in values)
    return tuple(normalize("NFC", text).strip() or None for text in texts)


def require_slices(listing: Listing, slices: Sequence[str]) -> None:
    """Refuses a slice that is no column, or whose values cannot be names."""
    require_known(listing, slices, "`slices` lists {!r}")
    for name in slices:
        if slices.count(name) > 1:
            raise BadInput(f"{listing.source}: `slices` lists {name!r} twice.")
        names = {}
        for item in listing.items:
            where = f"{listing.where(item)}, the slice {name!r}"
            if isinstance(item.values.get(name), list | dict):
                raise BadInput(f"{where}: an item has one value in a slice, and this is several.")
            (value,) = slices_of(item, [name])
            names[item.id] = validate(value, Name, where) if value else ""
        _require_one_spelling(names, listing.source, name)
