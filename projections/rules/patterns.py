"""Users' regular expressions, within limits on their size and on the time of a search.

Whether a search runs out of time depends on the machine. So a time-out is recorded as a fact, and
whoever repeats a search follows the record instead of their own clock.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from importlib import import_module
from typing import Annotated, Any, NamedTuple, TypeVar

import regex
from pydantic import AfterValidator, StringConstraints

from evalledger.ledger.errors import Withheld

T = TypeVar("T")
# `matches` or `captures`.
Find = Callable[[str, Sequence[str], float | None], T | None]

SEARCH_SECONDS = 2.0
# How much slower, or faster, than the machine that recorded a search this one may be.
SLOWER, FASTER = 30, 1000
# `regex` writes out each counted repetition, at about 270 bytes a part.
MAX_PARTS = 1_000_000
_CACHED_PARTS = 1000
# `\X` stands for several parts, and a set under full case folding for a list of ligatures.
_GRAPHEME_PARTS, _FOLDED_SET_PARTS = 5, 150
# Only the library's own parser can tell a pattern's size, and it is not public.
_CORE: Any = import_module("regex._regex_core")


class NotRepeated(Withheld):
    """A search on record can be neither confirmed nor refuted on this machine."""


def checked(pattern: str) -> str:
    """The pattern, unless it is no regular expression or would take too much memory."""
    try:
        if _size(pattern) > MAX_PARTS:
            raise ValueError(
                f"its repetitions, written out, come to over {MAX_PARTS:,} parts. Use smaller "
                "counts, or do not nest them"
            )
        _compiled(pattern)
    except (regex.error, RecursionError, KeyError) as error:
        raise ValueError(f"not a regular expression ({error})") from None
    return pattern


Pattern = Annotated[str, StringConstraints(min_length=1, max_length=2000), AfterValidator(checked)]


@lru_cache(maxsize=4096)
def _size(pattern: str, flags: int = 0) -> int:
    source = _CORE.Source(pattern)
    info = _CORE.Info(flags, source.char_type, {})
    info.guess_encoding, source.ignore_space = regex.UNICODE, bool(flags & regex.VERBOSE)
    if hasattr(source, "use_unicode_space"):
        source.use_unicode_space(bool(flags & regex.VERSION1))
    try:
        return _parts(_CORE._parse_pattern(source, info))
    except _CORE._UnscopedFlagSet:  # A flag for the whole pattern came up part of the way through.
        return _size(pattern, info.global_flags)


def _parts(node: Any) -> int:
    if isinstance(node, list | tuple):
        return sum(map(_parts, node))
    if not isinstance(node, _CORE.RegexBase):
        return 0
    inner = _parts([part for name, part in vars(node).items() if name != "_key"])
    if isinstance(node, _CORE.GreedyRepeat):
        # The copies that must match are followed by one more, for those that may.
        return 1 + inner * (int(node.min_count) + 1)
    if isinstance(node, _CORE.SetBase | _CORE.Range) and node.case_flags & regex.FULLCASE:
        return _FOLDED_SET_PARTS + inner
    return (_GRAPHEME_PARTS if isinstance(node, _CORE.Grapheme) else 1) + inner


def _compiled(pattern: str) -> "regex.Pattern[str]":
    return regex.compile(pattern, cache_pattern=_size(pattern) <= _CACHED_PARTS)


def first_match(
    pattern: str, texts: Sequence[str], seconds: float | None = None
) -> "regex.Match[str] | None":
    """The first match in any of the texts. Raises TimeoutError if one takes too long."""
    search, timeout = _compiled(pattern).search, seconds or SEARCH_SECONDS
    try:
        return next(filter(None, (search(text, timeout=timeout) for text in texts)), None)
    except MemoryError:  # Endless recursion fills the library's own stack before the time is up.
        raise TimeoutError from None


def matches(pattern: str, texts: Sequence[str], seconds: float | None = None) -> bool | None:
    """Whether it is found in any of the texts, or None if the search ran out of time."""
    try:
        return first_match(pattern, texts, seconds) is not None
    except TimeoutError:
        return None


def captures(pattern: str, texts: Sequence[str], seconds: float | None = None) -> list[str] | None:
    """Each match's first group that took part, or else all of it. None if time ran out."""
    find, timeout = _compiled(pattern).finditer, seconds or SEARCH_SECONDS
    try:
        found = (match for text in texts for match in find(text, timeout=timeout))
        return [next((group for group in m.groups() if group is not None), m[0]) for m in found]
    except (TimeoutError, MemoryError):
        return None


def found_again(find: Find[T], pattern: str, texts: Sequence[str], *, timed_out: bool) -> T | None:
    """Repeats a search of which the record says whether it ran out of time."""
    found = find(pattern, texts, SEARCH_SECONDS * (1 / FASTER if timed_out else SLOWER))
    if timed_out and found is not None:
        raise NotRepeated(f"The search for {pattern} is on record as too slow, but is quick here.")
    if not timed_out and found is None:
        raise NotRepeated(f"The search for {pattern} is on record as done, but is too slow here.")
    return found


class SearchResult(NamedTuple):
    """The indexes of the patterns that matched or timed out, as `text.searched` has them."""

    matched: tuple[int, ...]
    timed_out: tuple[int, ...] | None = None

    @classmethod
    def of(cls, results: Sequence[bool | None]) -> "SearchResult":
        matched = tuple(index for index, result in enumerate(results) if result)
        slow = tuple(index for index, result in enumerate(results) if result is None)
        return cls(matched, slow or None)


def search(patterns: Sequence[str], texts: Sequence[str]) -> SearchResult:
    """Searches the texts for each pattern."""
    return SearchResult.of([matches(pattern, texts) for pattern in patterns])


def search_again(
    patterns: Sequence[str], texts: Sequence[str], timed_out: Sequence[int] | None
) -> SearchResult:
    """Repeats a recorded search. Raises NotRepeated if its time here does not fit the record."""
    slow = timed_out or ()
    return SearchResult.of(
        [found_again(matches, p, texts, timed_out=n in slow) for n, p in enumerate(patterns)]
    )
