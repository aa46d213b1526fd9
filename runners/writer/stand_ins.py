"""Text that stands where the ledger wants a name, such as a prompt in a subject's name.

A name is public for ever, so it may hold neither the text nor a hash from which that could be
guessed. A format writes a stand-in, which is fit to be a name or a part of one, and the import
puts a number in its place before anything is recorded.
"""

import hashlib
import re

from evalledger.runners.providers.credentials import is_named

# Unicode keeps these two for a program's own use.
OPEN, _CLOSE = "\ufdd0", "\ufdd1"
STAND_IN = re.compile(f"{OPEN}([a-z]+):([^{OPEN}{_CLOSE}]*)#([0-9a-f]{{16}}){_CLOSE}")
UNFIT = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_ADDRESS = re.compile(
    r"(?P<scheme>\b(?:http|ws)s?://)(?P<user>[^/?#\s]*@)?(?P<host>[^/?#\s\"']*)"
    r"(?P<path>/[^?#\s\"']*)?(?P<query>[?#][^\s\"']*)?",
    re.IGNORECASE,
)


def stand_in(kind: str, text: str, excerpt: str | None = None) -> str:
    """Make the stand-in for a text. The ledger keeps `excerpt`: by default, how it begins."""
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]
    excerpt = re.sub(
        f"[{OPEN}{_CLOSE}]", "", UNFIT.sub(" ", text[:80] if excerpt is None else excerpt)
    )
    return f"{OPEN}{kind}:{excerpt}#{digest}{_CLOSE}"


def spelled_out(name: str) -> str:
    """Write each stand-in as the start of its text and its hash, as format 1's item ids are."""
    return STAND_IN.sub(r"\2#\3", name)


def origins_only(text: str) -> str:
    """Cut each address to its origin, since any other part may hold a credential."""
    return _ADDRESS.sub(r"\g<scheme>\g<host>", text)


def without_credentials(name: str, *, paths_too: bool = False) -> str:
    """An address with a user or a query becomes its origin and a stand-in for the rest."""

    def replaced(found: re.Match[str]) -> str:
        path, origin = (found["path"] or "").rstrip("/"), found["scheme"] + found["host"]
        if not (found["user"] or found["query"] or (paths_too and path)):
            return found[0]
        # With a new key, it is still the same address.
        pairs = (found["query"] or "")[1:].split("&")
        kept = [pair for pair in pairs if pair and not _is_credential(pair.partition("=")[0])]
        rest = f"{origin}{path}?{'&'.join(sorted(kept))}"
        return f"{origin} {stand_in('address', rest, origin)}" if path or kept else origin

    pieces = re.split(f"({OPEN}.*?{_CLOSE})", name)
    pieces[::2] = (_ADDRESS.sub(replaced, piece) for piece in pieces[::2])
    return "".join(pieces)


def _is_credential(parameter: str) -> bool:
    # Azure's names for a function's key and for a signature.
    return is_named(parameter) or parameter in ("code", "sig")
