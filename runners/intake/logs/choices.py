"""The order in which a prompt letters an item's choices."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

_LETTERED = re.compile(r"^[ \t]*\(?([A-Z])[).:][ \t]+", re.MULTILINE)


def lettered_order(choices: Sequence[str], prompt: str) -> list[int] | None:
    """Each letter's place among `choices`, or None if the prompt does not letter them all."""
    if len(choices) > len(ascii_uppercase):
        return None
    # Worked examples come first, so the last use of a letter is the question's.
    starts = {found[1]: found.end() for found in _LETTERED.finditer(prompt)}
    # One choice may be how another begins.
    left = sorted(range(len(choices)), key=lambda at: -len(choices[at].strip()))
    order = []
    for letter in ascii_uppercase[: len(choices)]:
        start = starts.get(letter, len(prompt))
        at = next((at for at in left if prompt.startswith(choices[at].strip(), start)), None)
        if at is None:
            return None
        left.remove(at)
        order.append(at)
    return order
