"""Reading other tools' JSON within limits, and its values as the ledger can hold them."""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.text import lines_of, unreadable
from evalledger.runners.writer.stand_ins import UNFIT, stand_in

Json = Mapping[str, Any]

MAX_JSON_BYTES = 2 * 2**30
# Of a value that is recorded whole, such as a tool's arguments.
MAX_DEPTH = 200
_MAX_NAME = 500


def load_json(path: Path) -> Any:
    try:
        require_size(path.stat().st_size, path)
        return parse_json(path.read_bytes(), path)
    except OSError as error:
        raise unreadable(path, error) from None


def json_lines(path: Path) -> Iterator[Any]:
    for number, line in enumerate(lines_of(path, "utf-8"), 1):
        if not line.isspace():
            yield parse_json(line, f"{path}, line {number}")


def require_size(size: int, where: object) -> None:
    if size > MAX_JSON_BYTES:
        raise BadInput(
            f"{where}: {size:,} bytes of JSON is over the limit of {MAX_JSON_BYTES:,}. "
            "Save the log in smaller parts."
        )


def parse_json(data: bytes | str, where: object) -> Any:
    """The standard parser takes a byte-order mark, a bare NaN and lone surrogates as they come."""
    try:
        return json.loads(data)
    except RecursionError:
        raise BadInput(f"{where}: {_TOO_DEEP}") from None
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
    except UnicodeError:
        cause = "it is not UTF-8 text"
    except ValueError:
        cause = "a number has too many digits"
    raise BadInput(f"{where}: not valid JSON ({cause}). If it was cut short, copy it again.")


_TOO_DEEP = f"its JSON is nested deeper than the limit of {MAX_DEPTH} levels."


def plain(value: Any, depth: int = 0) -> Any:
    """A value as strict JSON holds it: NaN and the infinities become their names."""
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if not isinstance(value, dict | list):
        return value
    if depth >= MAX_DEPTH:
        raise BadInput(_TOO_DEEP)
    if isinstance(value, list):
        return [plain(each, depth + 1) for each in value]
    return {key: plain(each, depth + 1) for key, each in value.items()}


def number(value: Any) -> float | None:
    """None for anything but a finite number or a boolean."""
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None


def name(value: object) -> str:
    """Any id as a name. One that cannot be a name is text, and so is named by its edition."""
    text = str(value)
    return text if 0 < len(text) <= _MAX_NAME and not UNFIT.search(text) else stand_in("name", text)


def moment(text: str) -> datetime:
    """An ISO 8601 time. One without a zone is taken as UTC."""
    time = datetime.fromisoformat(text)
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise unreadable(path, error) from None
