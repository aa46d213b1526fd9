"""Finding a text anywhere in a ledger, however it was spelled or escaped when it was stored."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any
from urllib.parse import unquote

from evalledger.ledger.errors import BadInput, CheckFailed
from evalledger.ledger.events import Event
from evalledger.ledger.format.content import unseal
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.store.queries import events_with_content
from evalledger.ledger.store.snapshot import Snapshot, read_leaf

# In UTF-8, so that a name of two Chinese characters is long enough.
MIN_BYTES = 4
# A raw reply is JSON inside a string, and a tool's arguments are JSON inside that.
_ESCAPE = re.compile(r'\\+(u[0-9a-fA-F]{4}|[nrt"/])')
_SPACES = {"n": " ", "r": " ", "t": " "}


class TextSearch:
    """Searches for texts, ignoring case, spacing and Unicode's several spellings of a letter."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._wanted = [_fold(text) for text in texts]
        if any(len(text.encode(errors="replace")) < MIN_BYTES for text in self._wanted):
            raise BadInput(
                f"--text needs at least {MIN_BYTES} letters: a shorter one is part of too many "
                "other words. Give more of it."
            )

    def occurs_in(self, value: Any) -> bool:
        """Whether any string in a JSON value holds one of the texts."""
        spellings = (_fold(each) for text in _strings(value) for each in _spellings(text))
        return any(wanted in spelling for spelling in spellings for wanted in self._wanted)

    def matches(self, snapshot: Snapshot) -> Iterator[tuple[Entry[Event], str | None]]:
        """Each piece of content that holds a text, and with None each event that itself does."""
        with closing(events_with_content(snapshot.connection)) as rows:
            for (position, _, _, _, leaf, _), pieces in rows:
                entry = read_leaf(position, leaf)
                fields = entry.event.model_dump(mode="json", exclude_none=True)
                if self.occurs_in([entry.stream.partition("/")[2], *fields.values()]):
                    yield entry, None
                for name, salt, packed in pieces:
                    try:
                        data = unseal(entry.content.get(name, ""), (salt, packed))
                    except CheckFailed as error:
                        raise CheckFailed(f"Position {position}: {error}. Run `verify`.") from error
                    # A short number would turn up in digests by chance.
                    if name != "request" and self.occurs_in(json.loads(data)):
                        yield entry, name


def _strings(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            pending += [*value, *value.values()]
        elif isinstance(value, list):
            pending += value
        elif value is not None and not isinstance(value, bool):
            yield str(value)


def _spellings(text: str) -> Iterator[str]:
    yield text
    if "\\" in text:
        halves = _ESCAPE.sub(_unescape, text).encode("utf-16", "surrogatepass")
        yield (text := halves.decode("utf-16", "replace"))
    if "%" in text:
        yield unquote(text)


def _unescape(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _SPACES.get(code, code)


def _fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
