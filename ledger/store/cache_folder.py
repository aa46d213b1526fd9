"""The user's cache folder."""

import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_dir

VARIABLE, OFF = "EVALLEDGER_CACHE", "off"


def private_cache(name: str) -> Path | None:
    """A folder in the cache. None if that is off, or someone else could read or write in it."""
    # RuntimeError is for a home folder that cannot be found.
    with suppress(OSError, RuntimeError):
        if (named := os.environ.get(VARIABLE) or user_cache_dir("evalledger")) != OFF:
            folder = Path(named).expanduser().absolute() / name
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            found = folder.stat()
            if found.st_uid == os.getuid() and not found.st_mode & 0o077:
                return folder
    return None
