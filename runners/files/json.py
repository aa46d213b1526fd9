"""The one reader of JSON that others wrote: a log, a table's line or a server's reply."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.text import lines_of, while_reading

MAX_JSON_BYTES = 2 * 2**30
# Recorded replies are read with this limit: another needs a new version of the runner.
MAX_DEPTH = 100
TOO_DEEP = f"its JSON is nested deeper than the limit of {MAX_DEPTH} levels."


class TooDeep(ValueError):
    """JSON that is nested more than `MAX_DEPTH` levels."""


def loads(data: str | bytes, decode: Callable[[Any], Any] = json.loads) -> Any:
    """Parse JSON, or raise a `ValueError`. The result does not depend on the caller's stack."""
    try:
        value = decode(data)
    except RecursionError:
        raise TooDeep(TOO_DEEP) from None
    brackets: Any = "[{" if isinstance(data, str) else b"[{"
    level = [value] if sum(map(data.count, brackets)) > MAX_DEPTH else []
    for _ in range(MAX_DEPTH):
        if not level:
            break
        level = [
            child
            for node in level
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
        ]
    if level:
        raise TooDeep(TOO_DEEP)
    return value


def parse_json(data: str | bytes, where: object) -> Any:
    """Parse JSON, or refuse it as bad input at `where`."""
    try:
        return loads(data)
    except TooDeep as error:
        raise BadInput(f"{where}: {error}") from None
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
    except UnicodeError:
        cause = "it is not UTF-8 text"
    except ValueError:
        cause = "a number has too many digits"
    raise BadInput(f"{where}: not valid JSON ({cause}). If it was cut short, copy it again.")


def load_json(path: Path) -> Any:
    """Read a file that holds one JSON value."""
    with while_reading(path):
        require_size(path.stat().st_size, path)
        return parse_json(path.read_bytes(), path)


def json_lines(path: Path) -> Iterator[Any]:
    """Read a file that holds a JSON value on each line."""
    for number, line in enumerate(lines_of(path, "utf-8"), 1):
        if not line.isspace():
            yield parse_json(line, f"{path}, line {number}")


def require_size(size: int, where: object) -> None:
    """Refuse more JSON than can be parsed in memory."""
    if size > MAX_JSON_BYTES:
        raise BadInput(
            f"{where}: {size:,} bytes of JSON is over the limit of {MAX_JSON_BYTES:,}. "
            "Save the log in smaller parts."
        )
