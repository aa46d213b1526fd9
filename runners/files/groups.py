"""Taking a stream a few items at a time, in bounded memory.

Python is markedly quicker at one step for a hundred items than at every step for each in turn.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

MAX_ITEMS = 100
MAX_CHARACTERS = 200_000


def in_groups(items: Iterable[T], characters: Callable[[T], int]) -> Iterator[list[T]]:
    """Yield the items in order. An error in reading one comes after the items before it."""
    group: list[T] = []
    held = 0
    try:
        for item in items:
            group.append(item)
            held += characters(item)
            if len(group) == MAX_ITEMS or held >= MAX_CHARACTERS:
                yield group
                group, held = [], 0
    except Exception:
        if group:
            yield group
        raise
    if group:
        yield group
