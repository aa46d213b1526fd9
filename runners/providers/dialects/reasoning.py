"""Telling the answer from the reasoning that a server left at the start of a reply's text."""

import re

from evalledger.runners.providers import untrusted
from evalledger.runners.providers.types import Request
from evalledger.runners.providers.versions import Runner

# Recorded runs are read with these tables: an addition needs a new version of the runner.
_THINK = {"<think>": "</think>"}
# Models' own markers, which mean reasoning whatever the prompt says.
_MARKERS = _THINK | {
    "<seed:think>": "</seed:think>",
    "<mm:think>": "</mm:think>",
    "[THINK]": "[/THINK]",
    "\u25c1think\u25b7": "\u25c1/think\u25b7",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
# A prompt may ask for these as part of the answer.
_PLAIN = {f"<{word}>": f"</{word}>" for word in ("thinking", "thought", "reasoning", "reason")}
_FIRST_CHARACTERS = {tag[0] for pair in (_MARKERS | _PLAIN).items() for tag in pair}
# What stands before a tag that is quoted, or is a word in a sentence.
_MENTION = re.compile(r"(?:(?:^|[\s(:])[\"'\u2018\u201c]|[^\W\d] |[,:] )\Z")


def visible(text: str, request: Request, runner: Runner) -> str:
    """The text after any reasoning. Further on, tags are something that the model chose to show."""
    # One character is found far sooner than a tag.
    if not any(character in text for character in _FIRST_CHARACTERS):
        return text
    if not runner.reads_any_reasoning:
        return _after_blocks(text, _THINK)
    tags = {
        opening: closing
        for opening, closing in (_MARKERS | _PLAIN).items()
        if (opening in text or closing in text)
        and (opening in _MARKERS or not any(opening in each for each in request.texts))
    }
    rest = _after_blocks(text, tags)
    if rest == text:
        ends = [
            text.index(closing) + len(closing)
            for opening, closing in tags.items()
            if _ends_reasoning(text, opening, closing, request)
        ]
        rest = _after_blocks(text[min(ends) :].lstrip(), tags) if ends else text
    return rest


def _after_blocks(text: str, tags: dict[str, str]) -> str:
    blocks = "|".join(rf"{re.escape(a)}.*?(?:{re.escape(z)}|\Z)" for a, z in tags.items())
    found = re.match(rf"(?:\s*+(?:{blocks}))++\s*", text, re.DOTALL) if tags else None
    return text[found.end() :] if found else text


def _ends_reasoning(text: str, opening: str, closing: str, request: Request) -> bool:
    """Whether a closing tag ends a block that the chat template opened, and is not just shown."""
    before, found, _ = text.partition(closing)
    if not found or opening in before:
        return False
    in_code = before.count("```") % 2 or before.rpartition("\n")[2].count("`") % 2
    if in_code or _MENTION.search(before[-2:]) or _is_json(text):
        return False
    # It may be copied from the prompt. A judge could so be made to end on a forged verdict.
    shown = [each for each in request.texts if closing in each]
    return not shown or (request.schema is None and all(opening in each for each in shown))


def _is_json(text: str) -> bool:
    return untrusted.parse(text.encode(errors="replace")) is not None
