"""Digests of all that decides who answers a model's calls, so that a change in it can be seen.

Keys are left out, since a new key is no new model. What remains may still be private, as a host or
a path may be, so each digest is salted and slow to guess from.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import httpx

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import AddressPart
from evalledger.runners.providers import credentials
from evalledger.runners.providers.model import Model, is_web_address
from evalledger.runners.providers.transport.routes import proxy_for
from evalledger.runners.providers.variables import VARIABLE, filled_url, plain_variables, value_of

Fingerprint = dict[AddressPart, str]

# A command's other files may be logs that it writes, or weights that take minutes to read.
_SOURCES = {".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".pl", ".toml", ".yaml", ".yml"}
_KEY = "key"
_USER = re.compile(r"://[^/\s]*@")


def fingerprints(models: Mapping[str, Model], salt: str) -> dict[str, Fingerprint]:
    """Digests each part of each address, apart from those whose variable or file is missing."""

    @cache
    def digest(text: str) -> str:
        return hashlib.scrypt(text.encode(), salt=salt.encode(), n=2**12, r=8, p=1, dklen=16).hex()

    found: dict[str, Fingerprint] = {name: {} for name in models}
    for name, model in models.items():
        for part, read in _parts(model).items():
            with suppress(BadInput, OSError):
                value = read(model)
                found[name][part] = digest(json.dumps(value)) if value else ""
    return found


def _parts(model: Model) -> dict[AddressPart, Callable[[Model], Any]]:
    if model.script:
        return {"files": _files}
    if model.command:
        return {"command": _arguments, "files": _files, "variables": _variables}
    return {"host": _host, "path": _path, "headers": _headers, "variables": _variables}


def _is_key(name: str) -> bool:
    return credentials.is_named(name) or name.lower() in ("sig", "signature", "code")


def _value(variable: str, *, with_keys: bool) -> str:
    if not _is_key(variable):
        return value_of("", variable)
    return os.environ.get(variable, _KEY).strip() if with_keys else _KEY


def _url(model: Model, *, with_keys: bool) -> httpx.URL:
    if model.base_url is None:
        return model.url(None)
    filled = filled_url(model.base_url, partial(_value, with_keys=with_keys))
    if is_web_address(filled):
        return model.url(filled)
    if with_keys:
        raise BadInput("A variable of the address is not set.")
    # A variable with a key's name holds more of the URL than a key.
    return _url(model, with_keys=True)


def _host(model: Model) -> list[str]:
    url = _url(model, with_keys=True)
    # A proxy can answer in the host's place only where there is no TLS.
    hops = url, proxy_for(url) if url.scheme == "http" else None
    return [f"{hop.scheme}://{hop.netloc.decode()}" for hop in hops if hop]


def _path(model: Model) -> list[Any]:
    url = _url(model, with_keys=False)
    return [url.path, sorted(pair for pair in url.params.multi_items() if not _is_key(pair[0]))]


def _headers(model: Model) -> list[tuple[str, str]]:
    return sorted(
        (header.lower(), VARIABLE.sub(lambda match: _value(match[1], with_keys=False), value))
        for header, value in model.headers.items()
        if not _is_key(header)
    )


def _variables(model: Model) -> list[str]:
    """Those in `params`, which are otherwise recorded only by name."""
    return [value_of("", name, in_json=True) for name in plain_variables(model.params)]


def _arguments(model: Model) -> list[str]:
    kept = []
    for before, word in pairwise(("", *(model.command or ()))):
        name, equals, _ = word.partition("=")
        if before.startswith("-") and "=" not in before and _is_key(before.lstrip("-")):
            continue
        kept.append(name if equals and _is_key(name.lstrip("-")) else _USER.sub("://", word))
    return kept


def _files(model: Model) -> list[str]:
    """A script of replies, or a command's own program and the source files that it names."""
    if model.script:
        return [_file_digest(model.script)]
    program, *rest = model.command or ()
    named = (model.folder / word.rpartition("=")[2] for word in rest)
    own = [model.folder / program] if "/" in program else []
    sources = [path for path in named if path.suffix in _SOURCES and path.is_file()]
    return [*map(_file_digest, (*own, *sources))]


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
