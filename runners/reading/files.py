"""Opening a user's file, and saying why when it will not open."""

import re
from collections.abc import Generator
from pathlib import Path

from evalledger.ledger.errors import BadInput

MAX_LINE_CHARACTERS = 64_000_000

# Undecodable bytes are let through as surrogates, so that the error can name their line.
_UNDECODED = re.compile("[\udc80-\udcff]")


def unreadable(path: Path, error: OSError) -> BadInput:
    cause = (error.strerror or "cannot be read").lower()
    return BadInput(f"{path}: {cause}. Give the name of a file that you can read.")


def lines_of(path: Path, encoding: str) -> Generator[str, None, None]:
    """The file's lines, with every kind of line ending read as a line feed."""
    number = 0
    try:
        with path.open(encoding=encoding, errors="surrogateescape") as file:
            while line := file.readline(MAX_LINE_CHARACTERS + 1):
                number += 1
                if len(line) > MAX_LINE_CHARACTERS:
                    raise BadInput(
                        f"{path}, line {number}: longer than the limit of "
                        f"{MAX_LINE_CHARACTERS:,} characters. Write one row on each line."
                    )
                if not line.isascii() and _UNDECODED.search(line):
                    raise _undecodable(path, number, encoding)
                if "\0" in line:
                    raise BadInput(
                        f"{path}, line {number}: holds a NUL character. Remove it or, if the file "
                        "is UTF-16, say so with --encoding utf-16-le."
                    )
                yield line.removeprefix("\ufeff") if number == 1 else line
    except OSError as error:
        raise unreadable(path, error) from None
    except UnicodeError:
        raise _undecodable(path, number + 1, encoding) from None
    except LookupError:
        raise BadInput(
            f"{path}: no encoding is called {encoding!r}. Give --encoding a name such as cp1252."
        ) from None


def _undecodable(path: Path, line: int, encoding: str) -> BadInput:
    return BadInput(
        f"{path}, line {line}: this is not {encoding.removesuffix('-sig')} text. Save the file as "
        "UTF-8, or name its encoding with --encoding (such as cp1252 or utf-16)."
    )
