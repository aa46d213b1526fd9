"""Writing to a terminal. Recorded text is always text, never a control sequence."""

import re
import sys

# Controls other than tab and line feed, marks that reverse the text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Escapes the characters that a terminal would act on."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """Escapes line breaks too."""
    return plain(text).replace("\n", "\\n").replace("\t", " ")


def out(text: str = "") -> None:
    """Prints a result to standard output."""
    print(plain(text))


def say(text: str) -> None:
    """Prints a message to standard error, so that results stay clean."""
    sys.stdout.flush()
    print(plain(text), file=sys.stderr)


def count(number: int, noun: str) -> str:
    """Counts in words, such as "1 run" or "1,200 runs"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
