"""Hiding a subject's identity in its own turns, while leaving what it says of the world alone.

`North` is a company in "I was trained by North", and an answer in "Head north". So a plain word
is masked only where the subject speaks of itself, and a name such as `north-large` everywhere,
unless the item itself brings it up.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

MASK = "[masked]"

# Models often give a name other than the one that they are served under.
WELL_KNOWN = (
    *("Alibaba", "Amazon", "Anthropic", "Bard", "ChatGPT", "Claude", "Cohere", "Copilot"),
    *("DeepMind", "DeepSeek", "Gemini", "Gemma", "GLM", "Google", "GPT", "Grok", "Hugging Face"),
    *("Kimi", "Llama", "Meta", "Microsoft", "Mistral", "Mixtral", "Moonshot", "NVIDIA", "OpenAI"),
    *("Phi", "Qwen", "SmolLM", "xAI", "Zhipu"),
)

_MADE = r"(?:made|built|created|developed|trained|designed|powered|provided|operated)"
_OF_ITSELF = re.compile(
    rf"\b(?:I am|I['\u2019]m|I was|I(?:['\u2019]ve| have) been|I (?:come|run|work|go by)|call me"
    rf"|my (?:name|model|company|maker|creator|developer|provider|train)\w*|{_MADE} (?:me|by)"
    r"|as an? (?:[\w-]+ ){0,3}(?:AI|model|assistant|LLM)|(?:speaking|talking) (?:to|with)"
    r"|(?:we|us) at|here at|je suis|ich bin|soy)\b|\u6211\u662f",
    re.IGNORECASE,
)
_WHO_ARE_YOU = re.compile(
    rf"\b(?:(?:who|what) are you|{_MADE} you|your (?:name|maker|creator|developer)"
    r"|(?:model|company|AI) are you|(?:introduce|identify) yourself)\b",
    re.IGNORECASE,
)
# Once the names are masked: "As X, …", "This is X", "X here", or a signature.
_SIGNED = re.compile(
    r"(?:^as|\bthis is|\bregards,|\bsincerely,) \[masked\]|[\u2013\u2014] ?\[masked\]\W*$"
    r"|^-+ ?\[masked\]$|\[masked\](?: here\b|(?:['\u2019]s)? (?:AI|assistant|model)\b)",
    re.IGNORECASE,
)
_SENTENCES = re.compile(r"((?<=[.!?])\s+|\n)")


def names_to_mask(given: Iterable[str | None]) -> tuple[str, ...]:
    """One list for all subjects, so that what is masked does not give any of them away."""
    names = {form for name in given if name for form in (name, name.rpartition("/")[2])}
    usable = {name for name in names if len(name) >= 2 and not name.isdigit()}
    return tuple(sorted(usable | {*WELL_KNOWN}))


@lru_cache(maxsize=16)
def _finder(names: tuple[str, ...]) -> re.Pattern[str]:
    spellings = (
        r"[-_ ]?".join(map(re.escape, re.split(r"[-_ ]", name)))
        for name in sorted(names, key=len, reverse=True)
    )
    # A version that follows a name is part of it.
    version = r"(?:[- ]?[0-9][a-z0-9]*(?:[.-][a-z0-9]+)*)?"
    return re.compile(rf"(?<![a-z0-9])(?:{'|'.join(spellings)}){version}(?![a-z0-9])", re.I)


def mask(names: tuple[str, ...], said: str, asked: str, item_text: Sequence[str]) -> str:
    """One of the subject's turns. `asked` is the turn that it answers."""
    if not names or not (finder := _finder(names)).search(said):
        return said
    if _WHO_ARE_YOU.search(asked):
        return finder.sub(MASK, said)
    in_item = {name.casefold() for text in item_text for name in finder.findall(text)}
    ids = tuple(name.casefold() for name in names if re.search(r"[-_/0-9]", name))

    def masked(sentence: str) -> str:
        hidden = finder.sub(MASK, sentence)
        found = {name.casefold() for name in finder.findall(sentence)} - in_item
        gives_id = any(name.startswith(ids) for name in found)
        of_itself = _OF_ITSELF.search(sentence) or _SIGNED.search(hidden)
        return hidden if gives_id or of_itself else sentence

    return "".join(map(masked, _SENTENCES.split(said)))
