"""Keeping credentials out of whatever a server sends back."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from evalledger.runners.providers import untrusted
from evalledger.runners.providers.codec import decode
from evalledger.runners.providers.settings import Paths
from evalledger.runners.providers.types import RawResponse

MARK = "[redacted]"
# What local servers' manuals tell people to type where no key is needed.
_PLACEHOLDER = re.compile(
    r"not[-_ ](needed|required|used)|lm-studio|(no|api)[-_ ]key|empty|none|ollama|dummy", re.I
)
# What stands before a key where a request is quoted.
_LABEL = (
    r"(?i:bearer|key|token|password|secret|authorization)[\\\"']{0,4}(?: is|:|=| )[ \\\"'`]{0,5}"
)


class Redactor:
    """Removes secrets from a `RawResponse`.

    A secret that could occur by chance ("x", "1", "paris") is removed from errors and from
    around an answer. Removing it from the answer would change what is graded, so there it goes
    only if it is plainly an echo. A `doubtful` value may be no secret at all, such as a region.
    """

    def __init__(self, secrets: Iterable[str], doubtful: Iterable[str] = ()) -> None:
        known, others = set(filter(None, secrets)), set(filter(None, doubtful))
        distinctive = {*filter(_is_distinctive, known), *filter(_looks_random, others)}
        ordinary = (known | others) - distinctive
        self._anywhere = re.compile(_any_of(distinctive).encode()) if distinctive else None
        self._maybe = re.compile(_any_of(ordinary).encode()) if ordinary else None
        self._words = re.compile(_any_of(ordinary, _as_word))
        self._echoes = {
            json.dumps(secret)[1:-1].encode(): _echo_of(secret)
            for secret in sorted(known - distinctive)
            if len(secret) >= 4 and not _PLACEHOLDER.fullmatch(secret)
        }

    def clean(
        self, api: str, raw: RawResponse, paths: Paths | None = None, asked: bytes = b""
    ) -> RawResponse:
        """Redact a response. `asked` is the request, any word of which an answer may repeat."""
        if self._anywhere:
            mark, hide = MARK.encode(), self._anywhere.sub
            headers = {
                name: hide(mark, text.encode()).decode() for name, text in raw.headers.items()
            }
            raw = RawResponse(raw.status, hide(mark, raw.body), headers, raw.fault)
        if self._maybe is None or raw.fault == "connect":  # Nothing was sent to be echoed.
            return raw
        echoes = [echo for secret, echo in self._echoes.items() if secret not in asked]

        def without_echoes(text: str) -> str:
            for echo in echoes:
                text = echo.sub(rf"\g<label>{MARK}", text)
            return text

        raw = replace(raw, headers={k: without_echoes(text) for k, text in raw.headers.items()})
        if not self._maybe.search(raw.body):
            return raw
        if decode(api, raw, paths=paths).native is None:
            return _changed(raw, lambda text: self._words.sub(MARK, text))
        return self._around_answer(api, _changed(raw, without_echoes), paths)

    def without_keys(self, body: bytes) -> bytes:
        """Remove the secrets that cannot occur by chance."""
        return self._anywhere.sub(MARK.encode(), body) if self._anywhere else body

    def without_echoes(self, body: bytes, asked: bytes, *, failed: bool = False) -> bytes:
        """Redact a body of any shape, and leave its other bytes as they are."""
        body = self.without_keys(body)
        if self._maybe is None or not self._maybe.search(body):
            return body
        if failed:
            return _changed(RawResponse(None, body), partial(self._words.sub, MARK)).body
        text = body.decode(errors="surrogateescape")
        for secret, echo in self._echoes.items():
            text = text if secret in asked else echo.sub(rf"\g<label>{MARK}", text)
        return text.encode(errors="surrogateescape")

    def _around_answer(self, api: str, raw: RawResponse, paths: Paths | None) -> RawResponse:
        reply = decode(api, raw, paths=paths)
        # A model's message goes back to it in later turns, signatures and all.
        native = untrusted.texts_in(None if paths else reply.native)
        kept = {reply.text, reply.finish, reply.served, *(text for _, text in native)}
        cleaned = _changed(raw, lambda text: text if text in kept else self._words.sub(MARK, text))
        again = decode(api, cleaned, paths=paths)
        return cleaned if (again.outcome, again.text) == (reply.outcome, reply.text) else raw


def _changed(raw: RawResponse, change: Callable[[str], str]) -> RawResponse:
    """Only texts change, so that the body is still JSON and is classed as before."""
    body = untrusted.parse(raw.body)
    before = untrusted.text_of(raw.body) if body is None else body
    after = untrusted.map_texts(change, before)
    if after == before:
        return raw
    return replace(raw, body=after.encode() if body is None else untrusted.dump(after))


def _is_distinctive(secret: str) -> bool:
    if len(secret) < 8 or _PLACEHOLDER.fullmatch(secret):
        return False
    return len(secret) >= 16 or not (secret.isalpha() or secret.isdigit())


def _is_mixed(text: str) -> bool:
    return any(map(str.isalpha, text)) and any(map(str.isdigit, text))


def _looks_random(value: str) -> bool:
    return any(map(_is_mixed, re.findall(r"[A-Za-z0-9]{12,}", value)))


def _echo_of(secret: str) -> re.Pattern[str]:
    """Letters with digits, such as sk-1234, are no chance. A word or a number needs a label."""
    label = "" if len(secret) >= 5 and _is_mixed(secret) else _LABEL
    return re.compile(f"(?P<label>{label}){_as_word(secret)}")


def _spelled(secret: str) -> str:
    return "".join(map(_spellings, secret))


def _as_word(secret: str) -> str:
    start, end = secret[0].isalnum(), secret[-1].isalnum()
    return (r"(?<!\w)" if start else "") + _spelled(secret) + (r"(?!\w)" if end else "")


def _any_of(secrets: set[str], pattern: Callable[[str], str] = _spelled) -> str:
    # Longest first, so that a secret which begins with another goes whole.
    return "|".join(map(pattern, sorted(secrets, key=lambda secret: (-len(secret), secret))))


def _spellings(character: str) -> str:
    """A character as it is, percent-encoded, or escaped in JSON that may be inside JSON."""
    units = character.encode("utf-16-be").hex(" ", 2).split()
    forms = [
        "".join(rf"\\{{1,2}}u(?i:{unit})" for unit in units),
        "(?i:" + "".join(f"%{byte:02x}" for byte in character.encode()) + ")",
        (r"\\{0,3}" if character in '"\\/' else "") + re.escape(character),
    ]
    if character in "\n\r\t":
        forms.append(r"\\{1,2}" + json.dumps(character)[2])
    return f"(?:{'|'.join(forms)})"
