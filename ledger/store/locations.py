"""Where a ledger is: a file, or a PostgreSQL URL whose password is never shown."""

import os
import re

Location = str | os.PathLike[str]


# With a URL's usual slips and libpq's `key=value` form, which must not become a file's name.
_SERVER = re.compile(r"://|^postgres(ql)?(\+\w+)?:|(^|\s)(host|dbname|password)\s*=", re.IGNORECASE)


def is_url(location: Location) -> bool:
    """Whether a location names a server, and not a file."""
    return bool(_SERVER.search(os.fspath(location)))


def display_name(location: Location) -> str:
    """A location with its password hidden: by pattern, so that a malformed URL is safe too."""
    text = os.fspath(location)
    if not is_url(text):
        return text
    text = re.sub(r"(password\s*=)[^&]*", r"\1***", text, flags=re.IGNORECASE)
    return re.sub(r"(:/*[^:/@]*):.*@", r"\1:***@", text, flags=re.DOTALL)


def without_passwords(message: str) -> str:
    """Hides the password in any PostgreSQL URL that a message quotes."""
    return re.sub(r"\bpostgres(ql)?(\+\w+)?:\S+", lambda url: display_name(url[0]), message)
