"""A log's JSON values as the ledger can hold them."""

import hashlib
import json
import math
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.json import MAX_DEPTH, TOO_DEEP
from evalledger.runners.files.text import while_reading
from evalledger.runners.writer.stand_ins import UNFIT, stand_in

Json = Mapping[str, Any]

_MAX_NAME = 500


def plain(value: Any, depth: int = 0) -> Any:
    """A value as strict JSON holds it: NaN and the infinities become their names."""
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if not isinstance(value, dict | list):
        return value
    if depth >= MAX_DEPTH:
        raise BadInput(TOO_DEEP)
    if isinstance(value, list):
        return [plain(each, depth + 1) for each in value]
    return {key: plain(each, depth + 1) for key, each in value.items()}


def number(value: Any) -> float | None:
    """Return a finite number or a boolean as a float, and anything else as None."""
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
    """Hash a file."""
    with while_reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
