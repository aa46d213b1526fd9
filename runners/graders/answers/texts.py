"""The form in which two short texts are compared."""

import re
import unicodedata

_QUOTES = "\"'`\u2018\u2019“”«»"
_AROUND = _QUOTES + " *_,;:!?¡¿。…"
_PAIRS = ("()", "[]", "{}", "$$")
_ALIKE = str.maketrans("\u2018\u2019“”\u2212\u2013\u2010", "''\"\"---", "\u200b\ufeff")


def trimmed(text: str) -> str:
    """The text without the punctuation around it. That of `C++`, `-5`, `.5` and `f(x)` stays."""
    text = " ".join(text.split())
    inner = text
    for _ in range(4):  # enough for **"[Yes]".**
        if inner[:1].isalnum() and inner[-1].isalnum():
            break
        starred = re.fullmatch(r"\w+\*\.?", inner)  # as in A*
        inner = inner.rstrip(".") if starred else inner.lstrip(_AROUND).rstrip(_AROUND + ".")
        if inner[:1] + inner[-1:] in _PAIRS and not {inner[0], inner[-1]} & set(inner[1:-1]):
            inner = inner[1:-1]
    return inner or text


def key(text: str) -> str:
    """Equal for texts that differ only in case, spacing, Unicode form and punctuation around."""
    # NFKC alone would turn 10² into 102, and 1½ into 11/2.
    text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", re.sub(r"[⁰¹²³⁴-⁹⁻]+", r"^\g<0>", text))
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    # A space matters only between two words or numbers.
    return re.sub(r"(?<=\W) | (?=[^\w.])", "", trimmed(folded.translate(_ALIKE)))
