"""Finding which of many texts another text quotes, without trying each in turn."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise

from evalledger.projections.groups import grouped

_WORD = re.compile(r"\w+|[^\w\s]")


def words(text: str) -> str:
    """Its words and marks between single spaces, so that "item 1" is not found in "item 12"."""
    found = _WORD.findall(text)
    return f" {' '.join(found)} " if found else ""


class Quotes:
    """Texts as `words` gives them, each filed under its rarest pair of words."""

    def __init__(self, texts: Iterable[str]) -> None:
        known = dict.fromkeys(filter(None, texts))
        counts = Counter(key for text in known for key in _keys(text))
        self._filed = grouped((min(_keys(text), key=counts.__getitem__), text) for text in known)

    def within(self, text: str) -> frozenset[str]:
        """Those that occur in a text, which is also as `words` gives it."""
        filed = (each for key in _keys(text) & self._filed.keys() for each in self._filed[key])
        return frozenset(each for each in filed if each in text)


def places(part: str, text: str) -> Iterator[str]:
    """For each time that a text has this part, the word before it and the word after it."""
    at = text.find(part)
    while at >= 0:
        end = at + len(part)
        yield f"{text[text.rfind(' ', 0, at) + 1 : at]} {text[end : text.find(' ', end)]}"
        at = text.find(part, end - 1)


def _keys(text: str) -> set[str]:
    single = text.split()
    return {*single, *map(" ".join, pairwise(single))}
