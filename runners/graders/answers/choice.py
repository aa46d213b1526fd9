"""Reads the option that a reply chooses."""

import re
from collections.abc import Sequence
from string import ascii_uppercase


def read_choice(reply: str, choices: Sequence[str]) -> str | None:
    found = re.findall(r"(?:^|(?i:answer)(?: is|:) )\(?([A-Z])(?:[).]|$)", reply.strip())
    return found[-1] if found and found[-1] in ascii_uppercase[: len(choices) or 26] else None


def choice_target(text: str, choices: Sequence[str], numbered_from: int | None) -> str:
    letters = list(ascii_uppercase[: len(choices) or 26])
    if numbered_from is not None and text.isdecimal():
        if 0 <= int(text) - numbered_from < len(letters):
            return letters[int(text) - numbered_from]
    elif text.strip("() ").upper() in letters:
        return text.strip("() ").upper()
    elif text.isdecimal():
        raise ValueError("is a number: set `numbered_from` to 0 or 1")
    elif text in choices:
        return letters[choices.index(text)]
    raise ValueError("is not one of the choices")
