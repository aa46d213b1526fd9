"""Where a ledger is: a file, or a PostgreSQL URL whose password is never shown."""

import os
import re

Location = str | os.PathLike[str]


def is_url(location: Location) -> bool:
    return "://" in os.fspath(location)


def shown(location: Location) -> str:
    """By pattern and not by parsing, so that a malformed URL gives nothing away either."""
    text = os.fspath(location)
    if not is_url(text):
        return text
    text = re.sub(r"(password=)[^&]*", r"\1***", text, flags=re.IGNORECASE)
    return re.sub(r"(://[^:/@]*):.*@", r"\1:***@", text, flags=re.DOTALL)
