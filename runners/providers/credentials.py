"""Finding a credential that is written out in settings which are recorded."""

import re
from collections.abc import Iterator
from typing import Any

# Names are compared in snake case.
_NAME = re.compile(
    r"(password|passwd|passphrase|secret|credential|authorization|authentication|cookie)s?$"
    r"|(^|_)(o?auth|bearer|jwt|pwd|creds|token)$|^key$|connection_?string$|access_key_id$"
    r"|(api|access|secret|private|subscription|account|auth|license|client|app|master|admin"
    r"|signing|encryption|service|functions?)_?keys?$"
    r"|(api|access|auth|bearer|refresh|session|security)_?tokens?$"
)
# What a tokenizer, a cache or a database calls a token or a key.
_ORDINARY = re.compile(
    r"(^|_)(bos|eos|eot|eod|pad|unk|sep|cls|mask|stop|start|end|begin|special|prefix|suffix|middle"
    r"|think|thinking|reasoning|image|audio|video|first|last|max|min|per)_token$"
    r"|(^|_)(cache|idempotency|routing|partition|sort|primary|public|answer|input|output)_key$"
)
# Beside a credential, these say what kind it is and whom it is for.
_ABOUT = re.compile(
    r"(^|_)(type|kind|method|mode|scheme|provider|user|username|email|name|header|region|scopes?"
    r"|audience|id|url|uri|endpoint|host|env|file|path)$"
)
_NO_CREDENTIAL = re.compile(r"\s*|none|basic|bearer|oauth2?|sso|iam|api[-_ ]?key|<.*>|\[.*\]", re.I)
# Such as `api_key_prod`, or `stop_tokens`. Only a value that looks random gives it away.
_MENTION = re.compile(r"(key|token|secret|password|signature|(^|_)(pat|pass|sas))s?(_|$)")
# At least twelve letters and digits in a row, with some of each.
_RANDOM = r"(?=[A-Za-z]{0,99}\d)(?=\d{0,99}[A-Za-z])[A-Za-z0-9]{12}"
# One part of a name such as support-v2, pageContent or EVAL-12.
_WORD = re.compile(r"([A-Z]?[a-z]{2,12}){1,2}\d{0,2}|[A-Z]{1,8}|\d{1,8}|\w{0,4}")
_PLACEHOLDER = re.compile(r"\$\{[A-Za-z_]\w*\}")
# Credentials under any name: in a URL or a connection string, after a scheme, or by their prefix.
_WITHIN = re.compile(
    r"://[^/\s:@]{0,200}:[^/\s@\0]{1,200}@"
    r"|(?i:[?&;](api[-_]?|access[-_]?|account|sharedaccess|subscription-)?"
    r"(key|token|secret|password|pwd|sig)=)[^&;\s\0]"
    r"|(?i:(key|token|secret|password|signature|authorization)[\"']?[:=] ?[\"']?(bearer |basic )?)"
    rf"[\w-]{{0,40}}{_RANDOM}|://{_RANDOM}\w{{0,200}}@"
    r"|^(Bearer|Basic) (?![A-Za-z]{1,15}$)[\w.~+/=-]+$|-----BEGIN [A-Z ]{0,20}PRIVATE KEY"
    r"|(?<![\w-])(sk-|gsk_|hf_|ghp_|xai-|AIza|AKIA)(?=[\w-]{0,200}\d)[\w-]*[A-Za-z0-9]{16}"
)


def snake_case(name: str) -> str:
    """Spell a setting's name in snake case, without any number at its end."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name)
    return re.sub(r"[\W_]+", "_", spaced).lower().rstrip("_0123456789")


def is_named(name: str) -> bool:
    """Whether a setting or a variable has a name that a credential may have."""
    name = snake_case(name)
    return bool(_NAME.search(name) or name.endswith("_key")) and not _ORDINARY.search(name)


def literals(settings: dict[str, Any], within: bool = False) -> Iterator[str]:
    """The keys, at any depth, that hold a credential and not a `${NAME}`.

    `within` says that the settings themselves stand under a credential's name.
    """
    kind = str(settings.get("type")).lower()
    if (kind == "object" and "properties" in settings) or (
        kind == "string" and settings.keys() <= {"type", "title", "description", "enum"}
    ):
        return  # A JSON Schema, whose keys name the parts of a reply.
    # In {key: author, value: Ann}, the name of the value is "author".
    paired = not within and not settings.keys().isdisjoint(("value", "values", "match", "range"))
    label = settings.get("key", settings.get("name")) if paired else None
    for key, value in settings.items():
        name = snake_case(label if key == "value" and isinstance(label, str) else str(key))
        if name.endswith("schema") or (paired and key == "key" and _is_a_label(value)):
            continue
        if _NAME.search(name):
            secret = is_named(name)
        elif within:
            secret = not _ABOUT.search(name)
        elif is_named(name):  # Such as `search_key`, which may as well name a column.
            secret = not _is_words(str(value))
        else:
            doubtful = _MENTION.search(name) and not (_ORDINARY.search(name) or _ABOUT.search(name))
            secret = bool(doubtful) and _looks_random(str(value))
        yield from _literals_under(str(key), value, secret)


def _is_words(text: str) -> bool:
    parts = re.split(r"[\W_]+", text)
    return len(parts) <= 4 and parts[0] != "sk" and all(map(_WORD.fullmatch, parts))


def _looks_random(text: str) -> bool:
    return bool(re.search(_RANDOM, _PLACEHOLDER.sub(" ", text)))


def _is_a_label(value: Any) -> bool:
    return isinstance(value, str) and not _WITHIN.search(value)


def _literals_under(key: str, value: Any, secret: bool) -> Iterator[str]:
    if isinstance(value, dict):
        yield from literals(value, secret)
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _literals_under(key, each, secret)
    elif isinstance(value, str):
        written, variables = _PLACEHOLDER.subn("\0", value)
        harmless = (variables or _NO_CREDENTIAL.fullmatch(value)) and not _looks_random(value)
        if _WITHIN.search(written) or (secret and not harmless):
            yield key
    elif secret and isinstance(value, int) and value >= 1000 and is_named(key):
        yield key
