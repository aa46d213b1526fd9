"""Finds where a reply states its answer, and settles what several statements come to.

Replay reads every reply again, so a change here changes recorded scores. Each pattern is bounded
or possessive, which keeps the time linear in the length of the reply.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import dropwhile
from typing import TypeVar

Answer = TypeVar("Answer", bound=Hashable)

LONGEST = 1000  # characters of one statement that are read

_BOX = re.compile(r"\\(?:boxed|fbox) ?\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+)\}")
_TAG = re.compile(r"<answer>([^<]*+)</answer>", re.I)
_STYLE = re.compile(r"\\(?:text|math)(?:bf|rm|it|tt|sf)? ?\{([^{}]*+)\}")
_MATH = re.compile(r"(?<!\\)\\[()\[\]]|\\(?:left|right|displaystyle)\b|\\(?=[$%])")
_WITHDRAWN = re.compile(
    r"\b(?:wait|actually|sorry|oops),? (?:that|this)(?:'s| is| was) "
    r"(?:wrong|incorrect|not (?:right|correct))[.,:!]",
    re.I,
)
_CONFIDENCE = re.compile(
    r"\bconfidence\*{0,2}:\*{0,2} ?\d[\d./]*+%?|(?<![\d.])\d[\d.]*+% (?:sure|certain|confident)\b",
    re.I,
)
_MARKER = re.compile(
    r"""
    ^[\#*\ ]{0,8}(?P<heading>final\ )?answer\*{0,2}\ ?$
    | \b(?P<final>final[\ _])?answer(?:\ to\ (?:the|this|your)\ (?:question|problem))?[*"]{0,2}
      (?:\ ?[:=] | \ -\  | \ (?:is|(?:should|would|must|will)\ be)\b(?!\ (?:not|that|based)\b))
    | ^\#{4}(?=\ ?-?\$?\d[\d,./]*+%?\ ?$)  # as in GSM8K, and not a heading
    | \b(?P<again>actually|wait|no),?\ it(?:'s|\ is|\ should\ be)\b(?!\ not\b)
    """,
    re.I | re.M | re.X,
)
# No statement begins before the line that has this, which is far quicker to find.
_FIRST_MARKER = re.compile(r"[Aa](?i:nswer)|####")
_SUPPOSED = re.compile(
    r"(?:\bif|\bwhether|(?:n't|not) (?:think|believe|sure)) the (?:\w+ )?$", re.I
)
_LEAD = re.compile(
    r"(?:[\s:,…]|\.{3}|\*\*(?=[\s:])"  # the last ends a bold marker
    r"|(?:actually|therefore|thus|clearly|indeed|(?:most )?likely|probably)\b)*+",
    re.I,
)
# The point of an initial or a title ends nothing.
_SENTENCE_END = re.compile(
    r"\n|(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|Mt|vs)\.)(?<!Mrs\.) ++(?![a-z])"
)
_DENIAL = re.compile(r"\b(?:not|cannot|neither|never|unable|impossible)\b|n't\b", re.I)
BOLD = re.compile(r"\*\*([^*\n]++)\*\*")


@dataclass(frozen=True)
class Statement:
    """What follows a marker such as "Answer:" on its line, or what a box holds."""

    text: str
    final: bool = False
    boxed: bool = False
    below: str = ""  # the next line, where the marker may head a list


def shown(reply: str) -> str:
    """The reply without its thinking, its confidence, what it takes back, and LaTeX's styles."""
    text = reply.rpartition("</think>")[2].partition("<think>")[0]
    text = text.replace("\u2019", "'").replace("\u2212", "-")
    # These conditions only save time. Of all spaces, only the plain one is printable.
    if "  " in text or not text.replace("\n", "").isprintable():
        text = re.sub("[\u200b\ufeff]", "", re.sub(r"\r\n?", "\n", text))
        text = re.sub(r"[^\S\n](?:[^\S\n]++|(?<! ))", " ", text)
    lower = text.lower()
    if any(word in lower for word in ("wrong", "right", "correct")):
        text = _WITHDRAWN.split(text)[-1]
    if any(word in lower for word in ("confiden", "% sure", "% certain")):
        text = _CONFIDENCE.sub("", text)
    text = _TAG.sub(lambda tag: f"\\boxed{{{tag[1].strip()}}}", text)
    return (_MATH.sub("", _STYLE.sub(r"\1", text)) if "\\" in text else text).strip()


def sentences(text: str) -> list[str]:
    """The sentences and lines that hold a letter or a digit."""
    return [part.strip() for part in _SENTENCE_END.split(text) if re.search(r"[^\W_]", part)]


def denies(text: str) -> bool:
    return _DENIAL.search(text) is not None


def statements(text: str) -> Iterator[Statement]:
    """Every box, and what follows every marker."""
    for box in _BOX.finditer(text):
        if not text.endswith(("not ", "not $"), 0, box.start()):
            yield Statement(box[1].strip()[:LONGEST], boxed=True)
    text = _BOX.sub(lambda box: f"**{box[1].strip()}**", text)
    if not (first := _FIRST_MARKER.search(text)):
        return
    markers = list(_MARKER.finditer(text, text.rfind("\n", 0, first.start()) + 1))
    ends = [marker.start() for marker in markers[1:]] + [len(text)]
    any_yet = final = False
    for marker, end in zip(markers, ends, strict=False):
        supposed = _SUPPOSED.search(text, max(0, marker.start() - 30), marker.start())
        # "Wait, it is" matters only as a second thought.
        if supposed or (marker["again"] and not any_yet):
            continue
        after = text[marker.end() : end]
        lines = _LEAD.sub("", after, count=1).split("\n")
        line, below, *_ = [*dropwhile(lambda line: not line.strip("$*` "), lines), "", ""]
        final = final or bool(marker["final"] or marker["heading"])
        if line:
            listed = "" if after.partition("\n")[0].strip(":* ") else below[:LONGEST]
            yield Statement(line.strip()[:LONGEST], final, below=listed)
            any_yet = True
        # "Final answer: The answer is 4" is one statement.
        final = final and line.strip().lower() in ("", "the", "the correct")


def stated(
    text: str, read: Callable[[Statement], Iterable[Answer]], opening: Iterable[Answer] = ()
) -> set[Answer]:
    """The answers that the reply states. What it calls its final answer replaces the others.

    `opening` is what the reply opens with. It counts only against a statement that differs.
    """
    final: set[Answer] = set()
    others: set[Answer] = set()
    for statement in dict.fromkeys(statements(text)):
        (final if statement.final else others).update(read(statement))
    return final or (others and others | set(opening))


def only(answers: set[Answer]) -> Answer | None:
    """Two answers that differ are no answer: a correction and a run-on look alike."""
    return next(iter(answers)) if len(answers) == 1 else None
