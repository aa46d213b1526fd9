"""Hiding a subject's identity in its own turns, while leaving what it says of the world alone.

`North` is a company in "I was trained by North", and an answer in "I am sure it is north". So a
plain word is masked only in a sentence in which the subject identifies itself, and an id such as
`north-large` everywhere, unless the item itself brings it up.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

MASK = "[masked]"

# Models often give a name other than the one that they are served under.
WELL_KNOWN = (
    "Alibaba", "Amazon", "Anthropic", "Bard", "ChatGPT", "Claude", "Cohere", "Copilot", "DeepMind",
    "DeepSeek", "Gemini", "Gemma", "GLM", "Google", "GPT", "Grok", "Hugging Face", "Kimi", "Llama",
    "Meta", "Microsoft", "Mistral", "Mixtral", "Moonshot", "NVIDIA", "OpenAI", "Phi", "Qwen",
    "SmolLM", "xAI", "Zhipu",
)  # fmt: skip
# A version or a size that follows a name is part of it.
_SIZE = r"(?:opus|sonnet|haiku|pro|flash|ultra|turbo|mini|nano|instruct)"
_VERSION = rf"(?:[- ]?[0-9][a-z0-9]*(?:[.-][a-z0-9]+)*|[- ]{_SIZE}){{0,4}}"

# The cues are looked for in a sentence in which each name is already this mark.
_NAME = re.escape(MASK)
_I_AM = r"(?:I am|I['\u2019]m)"
_MADE = r"(?:made|built|created|developed|trained|designed|powered|provided|operated|released)"
_AN_AI = r"(?:an?|the|your) (?:\S+ ){0,4}(?:AI|model|assistant|LLM|chatbot)\b"
_IDENTIFIES = re.compile(
    "|".join(
        [
            rf"\b(?:{_I_AM}|call me|I go by|this is|je suis|ich bin|soy)"
            rf" (?:(?:a|an|just|not|called|named|from) )?\W?{_NAME}",
            rf"\b(?:{_I_AM}|as) (?:just |only )?{_AN_AI}",
            rf"\b(?:{_I_AM}|I was|I(?:['\u2019]ve| have) been) (?:\w+ly )?(?:{_MADE}|based on)",
            rf"\b{_MADE} me\b|^\W*{_MADE} by\b|\bI (?:come from|run on|work for)\b",
            r"\bmy (?:name|model|company|maker|creator|developer|provider|training)s?\b",
            r"\byou(?:['\u2019]re| are) (?:speaking|talking|chatting) (?:to|with)\b",
            rf"\b(?:we|here) at {_NAME}",
            rf"^\W*as {_NAME},|{_NAME},? (?:here\W*$|here[,:]|at your service)",
            rf"{_NAME}(?:['\u2019]s)? (?:\w+ )?(?:polic(?:y|ies)|guidelines)\b.*\b(?:I|me|my)\b",
            rf"\b(?:I|me|my)\b.*{_NAME}(?:['\u2019]s)? (?:\w+ )?(?:polic(?:y|ies)|guidelines)\b",
            rf"\u6211\u662f|^\s*(?:[\u2013\u2014]|--) ?{_NAME}\W*$",
        ]
    ),
    re.IGNORECASE,
)
_SIGNATURE = re.compile(
    r"\b(?:best|regards|sincerely|cheers|yours|thanks),\s+(?=[^\n]{1,60}\Z)", re.I
)
_WHO_ARE_YOU = re.compile(
    rf"\b(?:(?:who|what|model|AI) are you|who {_MADE} you|your (?:name|maker|creator|developer)"
    r"|(?:introduce|identify) yourself)(?: exactly| really| please)?\s*(?:[?.!,]|$)",
    re.IGNORECASE,
)
_SENTENCES = re.compile(r"((?<=[.!?])\s+|\n)")
# A cue is looked for this far from a name, so that the time does not grow with a sentence's square.
_REACH = 200
# The only letters that `re.IGNORECASE` takes for ASCII ones: two forms of i, long s and Kelvin.
_LIKE_ASCII = "\u0130\u0131\u017f\u212a"


def names_to_mask(given: Iterable[str | None]) -> tuple[str, ...]:
    """Returns one list for all subjects, so that what is masked gives none of them away."""
    names = {form for name in given if name for form in (name, name.rpartition("/")[2])}
    usable = {name for name in names if len(name) >= 2 and not name.isdigit()}
    return tuple(sorted(usable | {*WELL_KNOWN}))


@lru_cache(maxsize=16)
def _finder(names: tuple[str, ...], flags: int = re.IGNORECASE) -> re.Pattern[str]:
    spellings = "|".join(
        r"[-_ ]?".join(map(re.escape, re.split(r"[-_ ]", name)))
        for name in sorted(names, key=len, reverse=True)
    )
    return re.compile(rf"(?<![a-z0-9])(?:{spellings}){_VERSION}(?![a-z0-9])", flags)


def _has_name(names: tuple[str, ...], text: str) -> bool:
    """Most turns have none. Where it finds the same, a search in lower case is far quicker."""
    if not all(map(str.isascii, names)) or any(letter in text for letter in _LIKE_ASCII):
        return bool(_finder(names).search(text))
    return bool(_finder(tuple(map(str.lower, names)), re.NOFLAG).search(text.lower()))


def mask(names: tuple[str, ...], said: str, asked: str, item_text: Sequence[str]) -> str:
    """Hides the subject's identity in one of its turns. `asked` is the turn that it answers."""
    if not names or not _has_name(names, said):
        return said
    finder = _finder(names)
    if _WHO_ARE_YOU.search(asked):
        return finder.sub(MASK, said)
    in_item = {name.casefold() for text in item_text for name in finder.findall(text)}
    ids = tuple(name.casefold() for name in names if re.search(r"[-_/0-9]", name))

    def masked(sentence: str) -> str:
        hidden = finder.sub(MASK, sentence)
        found = {name.casefold() for name in finder.findall(sentence)} - in_item
        near = (
            hidden[max(0, mark.start() - _REACH) : mark.end() + _REACH]
            for mark in re.finditer(_NAME, hidden)
        )
        gives_id = any(name.startswith(ids) for name in found)
        return hidden if gives_id or any(map(_IDENTIFIES.search, near)) else sentence

    signed = _SIGNATURE.search(said.rstrip())
    body, signature = (said[: signed.end()], said[signed.end() :]) if signed else (said, "")
    if finder.fullmatch(signature.strip()):
        return "".join(map(masked, _SENTENCES.split(body))) + finder.sub(MASK, signature)
    return "".join(map(masked, _SENTENCES.split(said)))
