"""Opening a user's file, and saying why when it will not open."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

from evalledger.ledger.errors import BadInput

MAX_LINE_CHARACTERS = 64_000_000
HEAD_BYTES = 65_536

_NAME_IT = "name its encoding (with --encoding for `import`, or `encoding:` in a battery)"


def unreadable(path: Path, error: OSError) -> BadInput:
    """Make the error for a file that will not open."""
    cause = (error.strerror or "cannot be read").lower()
    return BadInput(f"{path}: {cause}. Give the name of a file that you can read.")


@contextmanager
def while_reading(path: Path) -> Iterator[None]:
    """Turn the system's errors into bad input about this file."""
    try:
        yield
    except OSError as error:
        raise unreadable(path, error) from None


def head_of(path: Path, size: int = HEAD_BYTES) -> bytes:
    """Read a file's first bytes."""
    with while_reading(path), path.open("rb") as file:
        return file.read(size)


def empty(path: Path) -> BadInput:
    """Make the error for a file that holds nothing."""
    return BadInput(f"{path}: the file is empty. Fill it in, or name another file.")


def lines_of(path: Path, encoding: str) -> Generator[str, None, None]:
    """The file's lines, with every kind of line ending read as a line feed."""
    number = 0
    try:
        with while_reading(path), path.open(encoding=encoding) as file:
            while line := file.readline(MAX_LINE_CHARACTERS + 1):
                number += 1
                if len(line) > MAX_LINE_CHARACTERS:
                    raise BadInput(
                        f"{path}, line {number}: longer than the limit of "
                        f"{MAX_LINE_CHARACTERS:,} characters. Write one row on each line."
                    )
                if "\0" in line:
                    raise BadInput(
                        f"{path}, line {number}: holds a NUL character. Remove it or, if the file "
                        f"is UTF-16, {_NAME_IT}."
                    )
                yield line.removeprefix("\ufeff") if number == 1 else line
    except UnicodeError as error:
        # Text is decoded a block ahead of the lines that were read.
        ahead = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
        raise BadInput(
            f"{path}, line {number + len((ahead + b'.').splitlines())}: this is not "
            f"{encoding.removesuffix('-sig')} text. Save the file as UTF-8, or {_NAME_IT}, such "
            "as cp1252 or utf-16."
        ) from None
    except LookupError:
        raise BadInput(
            f"{path}: no encoding is called {encoding!r}. Give a name such as cp1252."
        ) from None


def quote(value: object) -> str:
    """Quote a user's value for a message, cut to 60 characters."""
    return repr(value[:60] + "..." if isinstance(value, str) and len(value) > 60 else value)
