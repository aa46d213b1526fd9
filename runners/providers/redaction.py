"""Keeping credentials out of whatever a server sends back."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from evalledger.runners.providers import untrusted
from evalledger.runners.providers.apis import decode
from evalledger.runners.providers.calls import Raw
from evalledger.runners.providers.deployed import Paths

MARK = "[redacted]"
# What local servers' manuals tell people to type where no key is needed.
_PLACEHOLDER = re.compile(r"not[-_ ](needed|required|used)|lm-studio|(no|api)[-_ ]key", re.I)


class Redactor:
    """Removes secrets from a `Raw`.

    A secret that could occur by chance ("x", "1", "EMPTY") is removed only from the words of
    an error. Removing it from an answer would change what is graded.
    """

    def __init__(self, secrets: Iterable[str], doubtful: Iterable[str] = ()) -> None:
        known = set(filter(None, secrets))
        distinctive = set(filter(_is_distinctive, known))
        ordinary = (known | set(filter(None, doubtful))) - distinctive
        self._anywhere = re.compile(_any_of(distinctive).encode()) if distinctive else None
        self._in_errors = re.compile(rf"(?<!\w)(?:{_any_of(ordinary)})(?!\w)") if ordinary else None

    def clean(self, api: str, raw: Raw, paths: Paths | None = None) -> Raw:
        if self._anywhere:
            mark, hide = MARK.encode(), self._anywhere.sub
            headers = {
                name: hide(mark, text.encode()).decode() for name, text in raw.headers.items()
            }
            raw = Raw(raw.status, hide(mark, raw.body), headers, raw.fault)
        if self._in_errors is None or raw.fault == "connect":  # Nothing was sent to be echoed.
            return raw
        reply = decode(api, raw, paths=paths)
        if reply.native is not None:
            return raw
        body = untrusted.parse(raw.body)
        before = untrusted.text_of(raw.body) if body is None else body
        after = _without(self._in_errors, before)
        if after == before:
            return raw
        return replace(raw, body=after.encode() if body is None else untrusted.dump(after))


def _without(secret: re.Pattern[str], value: Any) -> Any:
    """Only texts change, so that the error is still JSON and is classed as before."""
    if isinstance(value, str):
        return secret.sub(MARK, value)
    if isinstance(value, list):
        return [_without(secret, each) for each in value]
    if isinstance(value, dict):
        return {key: _without(secret, each) for key, each in value.items()}
    return value


def _is_distinctive(secret: str) -> bool:
    if len(secret) < 8 or _PLACEHOLDER.fullmatch(secret):
        return False
    return len(secret) >= 16 or not (secret.isalpha() or secret.isdigit())


def _any_of(secrets: set[str]) -> str:
    # Longest first, so that a secret which begins with another goes whole.
    longest_first = sorted(secrets, key=lambda secret: (-len(secret), secret))
    return "|".join("".join(map(_spellings, secret)) for secret in longest_first)


def _spellings(character: str) -> str:
    """A character as it is, percent-encoded, or escaped in JSON that may be inside JSON."""
    units = character.encode("utf-16-be").hex(" ", 2).split()
    forms = [
        "".join(rf"\\{{1,2}}u(?i:{unit})" for unit in units),
        "(?i:" + "".join(f"%{byte:02x}" for byte in character.encode()) + ")",
        (r"\\{0,3}" if character in '"\\/' else "") + re.escape(character),
    ]
    return f"(?:{'|'.join(forms)})"
