"""Where a ledger is: a file, or a PostgreSQL URL whose password is never shown."""

import os
import re

Location = str | os.PathLike[str]


# With a URL's usual slips and libpq's `key=value` form, which must not become a file's name.
_SERVER = re.compile(r"://|^postgres(ql)?(\+\w+)?:|(^|\s)(host|dbname|password)\s*=", re.IGNORECASE)


def is_url(location: Location) -> bool:
    return bool(_SERVER.search(os.fspath(location)))


def display_name(location: Location) -> str:
    """By pattern and not by parsing, so that a malformed URL gives nothing away either."""
    text = os.fspath(location)
    if not is_url(text):
        return text
    text = re.sub(r"(password\s*=)[^&]*", r"\1***", text, flags=re.IGNORECASE)
    return re.sub(r"(:/*[^:/@]*):.*@", r"\1:***@", text, flags=re.DOTALL)


def without_passwords(message: str) -> str:
    """For a message that quotes an argument, where a URL was given in a file's place."""
    return re.sub(r"\bpostgres(ql)?(\+\w+)?:\S+", lambda url: display_name(url[0]), message)
