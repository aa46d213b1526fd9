"""Which column of a file of items plays which role."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Annotated

from pydantic import Field

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import Fact
from evalledger.projections.state.runs import did_you_mean
from evalledger.runners.files.tables.layout import header_key
from evalledger.runners.files.tables.table import Table
from evalledger.runners.items.agent import OneOrMany, Text
from evalledger.runners.items.item import Item

_TURN = re.compile(r"(?:turn|prompt)[ _-]*([0-9]+)", re.IGNORECASE)
_TURNS = ("prompt", "turn", "turns")
# For each role, our own headers, of which the first that is found wins.
_OWN = {
    "id": ("id", "item"),
    "domain": ("domain",),
    "cluster": ("cluster",),
    "system": ("system", "system_prompt", "system_message"),
    "target": ("target",),
    "choices": ("choices",),
}
# These roles go only to a column that `columns` names. Under such a header, a file may well hold
# a parcel's weight or a note, and would be scored otherwise than it always was.
ONLY_IF_NAMED = ("weight", "rubric")
# And other tools' headers, which count only where there is just one.
_USUAL = {
    "prompt": ("question", "input", "query", "problem", "messages", "conversation"),
    "target": (
        "answer",
        "answers",
        "ideal",
        "answer_key",
        "expected",
        "correct_answer",
        "expected_answer",
        "expected_output",
    ),
    "choices": ("options",),
}
EXPECTED = (*_TURNS, "turn1", *(h for each in (*_OWN.values(), *_USUAL.values()) for h in each))
# The other keys of an item, which a column may hold as JSON.
_NESTED = [
    key
    for key in Item.model_fields
    if key not in (*_OWN, *_TURNS, *ONLY_IF_NAMED, "fields", "history")
]


class Columns(Fact):
    """The header for each role, where it is not a usual one."""

    id: Text | None = Field(None, description="Without one, the row's number.")
    prompt: Text | None = Field(None, description="The question, or a list of chat messages.")
    target: Text | None = Field(None, description="The right answer, or a list of them.")
    choices: Annotated[tuple[Text, ...], OneOrMany] = Field(
        (), description="One column that holds a list, or a column for each choice."
    )
    domain: Text | None = Field(None, description="Groups that get scores of their own.")
    cluster: Text | None = Field(None, description="Shared by items of one passage or template.")
    system: Text | None = Field(None, description="Each item's system prompt.")
    weight: Text | None = Field(None, description="Each item's weight. No header is usual for it.")
    rubric: Text | None = Field(None, description="Each item's own rubric. A blank has none.")

    @property
    def names_content(self) -> bool:
        """Whether it gives any role that is about what an item asks, or how it is grouped."""
        return any(given for role, given in self if role not in ONLY_IF_NAMED)


@dataclass(frozen=True)
class Roles:
    """A file's headers, by what they are for."""

    # A role may have several, as turns and choices do.
    headers: dict[str, list[str]]
    nested: dict[str, str]
    # Usual headers of which none was taken, since there are several.
    ambiguous: dict[str, list[str]]
    # Those that are kept only as what their role makes of them, and not as fields too.
    own: set[str]

    def one(self, role: str) -> str | None:
        return next(iter(self.headers[role]), None)

    @property
    def taken(self) -> set[str]:
        return {*(h for each in self.headers.values() for h in each), *self.nested.values()}

    @property
    def as_in_format_1(self) -> bool:
        """Whether the first release read such a file, and lost nothing of its questions."""
        named = [*self.headers["id"][:1], *self.headers["prompt"][:1]]
        return len(self.own.intersection(named)) == 2 and not self.headers["choices"]


def find_roles(table: Table, columns: Columns, ignore: Collection[str]) -> Roles:
    """Takes the headers that `columns` names, and looks for the usual ones of the other roles."""
    headers = {
        role: [
            _named(table, role, h) for h in ((given,) if isinstance(given, str) else given or ())
        ]
        for role, given in columns
    }
    named = {header for each in headers.values() for header in each}
    ignored = {header_key(name) for name in ignore}

    def found(names: Collection[str], *, even_ignored: bool = False) -> list[str]:
        wanted = (name for name in names if even_ignored or header_key(name) not in ignored)
        return [h for h in map(table.find, wanted) if h and h not in named]

    numbered = {h: int(match[1]) for h in table.headers if (match := _TURN.fullmatch(h))}
    turns = (*_TURNS, *sorted(numbered, key=numbered.__getitem__))
    headers["prompt"] = headers["prompt"] or found(turns)
    for role, names in _OWN.items():
        headers[role] = headers[role] or found(names)[:1]
    nested = {key: header for key in _NESTED for header in found([key])}
    # In MATH and its like, `solution` is a worked answer and not an agent's files.
    if (header := nested.get("solution")) and not all(
        (row.name(header) or "{").startswith("{") for row in table.rows()
    ):
        del nested["solution"]
    own = {*nested.values()}
    for role, each in headers.items():
        ours = each if role in ONLY_IF_NAMED else turns if role == "prompt" else _OWN[role]
        keys = {*map(header_key, ours)}
        own |= {header for header in each if header_key(header) in keys}
    ambiguous = {}
    for role, names in _USUAL.items():
        # One template may leave out the question that another sends, and the items are the same.
        usual = found(names) or found(names, even_ignored=role == "prompt")
        if not headers[role] and len(usual) > 1:
            ambiguous[role] = usual
        elif not headers[role]:
            headers[role] = usual
    return Roles(headers, nested, ambiguous, own)


def _named(table: Table, role: str, name: str) -> str:
    if (header := table.find(name)) is None:
        raise BadInput(
            f"{table.path}: `columns` gives {name!r} as the {role}, and there is no such column. "
            f"{did_you_mean(name, table.headers)}"
        )
    return header


def slips(headers: Collection[str], *, as_in_format_1: bool) -> Iterator[tuple[str, str]]:
    """Yields each header that looks like one of ours, whose values would be lost, with that one."""
    # Where the id is optional, `qid` and `prompt_id` are more likely another tool's headers.
    ours, parts = (["id"], "system|prompt") if as_in_format_1 else ([], "system")
    for header in headers:
        close = get_close_matches(header.lower(), [*ours, "domain", "system", *_TURNS], 1, 0.8)
        # Stricter, since a note may well be headed `cluster_id`.
        close = close or get_close_matches(header.lower(), ["cluster"], 1, 0.85)
        if close := close or re.findall(parts, header.lower()):
            # A header that is one of ours is left over only if `columns` names another.
            if close[0] == header.lower():
                continue
            yield header, close[0]
