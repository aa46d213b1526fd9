"""Holding what a battery names against the columns that it has, so that none is lost unseen."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace

from evalledger.ledger.errors import BadInput
from evalledger.projections.state.placeholders import names_in
from evalledger.projections.state.prompts import item_values
from evalledger.projections.state.runs import did_you_mean
from evalledger.runners.files.tables.layout import header_key
from evalledger.runners.items.item import Item
from evalledger.runners.items.misspelled import misspelled
from evalledger.runners.studies.columns import slips
from evalledger.runners.studies.item_files import Listing
from evalledger.runners.studies.media import is_binary, is_media_header, names_file

_CHOICE = re.compile(r"(?:choice|option|answer|ending|sol|distractor)(?:[a-j]|\d\d?)|op[a-e]")
_CONTEXT = re.compile(
    r"(?:context|passage|paragraph|article|document|story|premise|hypothesis|instruction|option"
    r"|choice|ending|(?:answer|multiple)(?:choice|option)|incorrectanswer)s?(?:text|\d)?|ctx"
    r"|question|input|(?:chat)?history|messages|conversation"
)
# A shorter text may be in a question by chance.
_MIN_QUOTED = 20
_IGNORE = "If it is meant to be left out, add `ignore: [{}]` to the battery."


def is_blank(value: object) -> bool:
    return value is None or value == [] or (isinstance(value, str) and not value.strip())


def field_names(items: Iterable[Item]) -> list[str]:
    """Returns the fields that any of the items has, in the order of their file."""
    return list(dict.fromkeys(name for item in items for name in item.fields))


def require_known(listing: Listing, names: Iterable[str], user: str) -> None:
    """Refuses a name that no item has. `user` says what names it, with {} for the name."""
    known = {name for item in listing.items for name in item.values}
    for name in names:
        if name not in known:
            spelled = (each for each in known if header_key(each) == header_key(name))
            same = next(spelled, "prompt" if name == "question" and "prompt" in known else name)
            raise BadInput(
                f"{listing.source}: {user.format(name)}, and there is no such column or field. "
                f"{did_you_mean(same, known)}"
            )


def require_filled(listing: Listing, template: str, key: str) -> None:
    """Refuses a template that some item could not fill. `key` is the template's, in the battery."""
    names = names_in(template)
    require_known(listing, names, f"`{key}` uses ${{{{{{}}}}}}")
    for item in listing.items:
        values = item.values
        if blank := [name for name in names if is_blank(values.get(name))]:
            raise BadInput(
                f"{listing.where(item)}: {blank[0]!r} is blank, and `{key}` needs it. Fill it in, "
                "or remove the item."
            )


def require_spelled(listing: Listing, template: str, key: str, ignore: Collection[str]) -> None:
    """Refuses `{name}` and its like, since each item would be sent without that value."""
    ignored = {header_key(name) for name in ignore}
    names = ["prompt", "target", *field_names(listing.items)]
    if problem := misspelled(template, [n for n in names if header_key(n) not in ignored]):
        raise BadInput(f"{listing.source}: `{key}` {problem}")


def require_questions(listing: Listing, template: str | None, ignore: Collection[str]) -> None:
    """Refuses an item that has no question to send, or whose question the template leaves out."""
    header = (listing.roles and listing.roles.one("prompt")) or "prompt"
    names = names_in(template or "")
    if template and not names and len(listing.items) > 1 and not listing.items[0].turns:
        raise BadInput(
            f"{listing.source}: `prompt` names no column, so every item would be asked the same. "
            f"Place each as ${{HEADER}}, from {', '.join(field_names(listing.items))}."
        )
    for item in listing.items:
        if template is None and not item.turns:
            raise BadInput(
                f"{listing.where(item)}: the question is blank. Give the item one, or give the "
                "battery a `prompt` that is made from its fields."
            )
        if template and item.turns and header_key(header) not in map(header_key, ignore):
            values = item_values(item.id, item.domain, vars(item))
            if all(values[name] != item.turns[0] for name in names):
                name = header if header in values else "prompt"
                raise BadInput(
                    f"{listing.where(item)}: `prompt` leaves out the question. Put ${{{name}}} in "
                    f"it. {_IGNORE.format(header)}"
                )


def require_sendable(listing: Listing, used: Collection[str], ignore: Collection[str]) -> None:
    """Refuses images and the like, and a column without which the questions make no sense."""
    ignored = {header_key(name) for name in ignore}
    names = field_names(listing.items)
    keys = {header_key(name) for name in names}
    roles = listing.roles.headers if listing.roles else {}
    sent = {
        *used,
        *(h for r in ("prompt", "choices", "target", "system") for h in roles.get(r, ())),
    }
    for item in listing.items:
        if is_binary([*item.turns, *item.choices]):
            raise BadInput(f"{listing.where(item)}: this holds a file. Only text can be sent.")
    for name in names:
        key = header_key(name)
        if key in ignored and name not in sent:
            continue
        is_media = is_media_header(key)
        is_choice = _CHOICE.fullmatch(key) or (key in [*"abcdefghij"] and {"a", "b"} <= keys)
        is_needed = name not in sent and (is_choice or _CONTEXT.fullmatch(key))
        for item in listing.items:
            if is_blank(value := item.fields.get(name)):
                continue
            # Any two of these will do: a template may well ask about a file's name.
            signs = is_media + (name not in sent) + names_file(value)
            if is_binary(value) or signs >= 2:
                raise BadInput(
                    f"{listing.where(item)}: {name!r} is an image or another file, and only text "
                    f"can be sent. Remove the items that need it. {_IGNORE.format(name)}"
                )
            if is_needed and not _is_quoted(value, item):
                listed = ", or list the choices' columns as in `columns: {choices: [A, B, C, D]}`"
                raise BadInput(
                    f"{listing.source}: nothing uses {name!r}, so the questions would be asked "
                    f"without it. Put ${{{name}}} in the battery's `prompt`"
                    f"{listed if is_choice else ''}. {_IGNORE.format(name)}"
                )


def _is_quoted(value: object, item: Item) -> bool:
    """Whether the item's question was already written out with this text in it."""
    if not isinstance(value, str):
        return False
    text = value.strip()
    return any(text == turn or (len(text) >= _MIN_QUOTED and text in turn) for turn in item.turns)


def require_target(listing: Listing, used: Collection[str]) -> None:
    """Refuses to guess which of two columns holds the right answers, where they are needed."""
    if "target" in used and listing.roles and (rivals := listing.roles.ambiguous.get("target")):
        raise BadInput(
            f"{listing.source}: {' or '.join(rivals)} could be the target. Name one in the "
            f"battery, as in `columns: {{target: {rivals[0]}}}`."
        )


def require_no_slip(listing: Listing, used: Collection[str], ignore: Collection[str]) -> None:
    """Refuses a header that is nearly one of ours, since its values would be lost."""
    if listing.roles:
        unused = unused_fields(listing, used, ignore)
        for header, ours in slips(unused, as_in_format_1=listing.roles.as_in_format_1):
            raise BadInput(
                f"{listing.source}: unknown column {header!r}. Did you mean {ours!r}? "
                f"{_IGNORE.format(header)}"
            )


def unused_fields(
    listing: Listing, used: Collection[str], ignore: Collection[str]
) -> tuple[str, ...]:
    """Returns the columns that have no role, that nothing names, and that are not ignored."""
    ignored = {header_key(name) for name in ignore}
    taken, names = {*used}, field_names(listing.items)
    if roles := listing.roles:
        taken |= roles.taken
        if (target := roles.one("target")) and not {"target", target} & {*used}:
            taken, names = taken - {target}, list(dict.fromkeys([*names, target]))
    return tuple(name for name in names if name not in taken and header_key(name) not in ignored)


def without_notes(listing: Listing, used: Collection[str]) -> Listing:
    """Reads a file as the first release did, if nothing needs more, so that its editions stay."""
    if not (listing.roles and listing.roles.as_in_format_1) or {*used} - {"id", "domain", "prompt"}:
        return listing
    bare: dict[str, object] = {"fields": {}, "target": None}
    return replace(listing, items=tuple(item.model_copy(update=bare) for item in listing.items))
