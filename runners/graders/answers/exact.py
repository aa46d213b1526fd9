"""Reads the short answer that a reply gives."""

import re

from evalledger.runners.graders.answers import markers
from evalledger.runners.graders.answers.texts import key, trimmed

_VERDICTS = ("yes", "no", "true", "false")
_VERDICT = re.compile(
    rf"[*\"]*+({'|'.join(_VERDICTS)})[*\"]*+(?= ?(?:$|\n|[,;:!(—]|\.(?! ?\d)"
    r"|[-\u2013] |because|it\b))"
    rf"(?!,? (?:or|and) (?:{'|'.join(_VERDICTS)})\b)",
    re.I,
)
_BRACKETS = re.compile(r"(?<![\w\]])\[([^\[\]\n]++)\](?![(\w])")
_SET_OFF = re.compile(r"\$?(?:\*\*([^*\n]++)\*\*|\[([^\[\]\n]++)\]|[\"“]([^\"“”\n]++)[\"”])\$?")
_OR = re.compile(r"\"?,? ?(?:or\b|and\b|/|, (?=[*\[\"]))")
_PLAIN_ALTERNATIVE = re.compile(r",? or (\w.*)")
_REASONS = re.compile(r",? (?:because|since)\b|, (?:as|which)\b| — ")
_PREAMBLE = re.compile(r"\A(?:(?:Sure|Certainly|Of course|Okay)[!,.]\s++(?=\S)|```\w*+\n)")
_DECLINES = re.compile(r"(?:I'm |I am )?sorry,|I (?:cannot|can't|don't know|do not know)\b", re.I)
_NOT_AN_ANSWER = re.compile(r"^(?:#|[-*](?: |$)|\d+\. )|[:!?,]\**$| [-+*/÷=](?: |$)")
_TOLD = re.compile(r"(?:The [^.,]+? (?:is|was)|It is|It was|It's) (.+)\.")  # The capital is Oslo.
# As promptfoo's `__expected` column has them. Taken for text, each would fail every reply.
_ASSERTION = re.compile(
    r"(?:not-)?(?:i?contains(?:-\w+)?|equals|starts-with|regex|similar|javascript|python|fn|grade"
    r"|llm-rubric|factuality|levenshtein)(?:\([\d.]+\))?:"
)
_MOST_WORDS = 4  # in a line that is taken for an answer because it stands alone


def read_exact(reply: str) -> str | None:
    """The reply's short answer, or None if it has none or has two that differ."""
    text = _PREAMBLE.sub("", markers.shown(reply))
    found = markers.stated(text, _stated)
    opening = _opening(text)
    # "Yes, I can. The answer is Oslo" has one answer, and "No. The answer is yes" has two.
    if found and any(key(answer) in _VERDICTS for answer in found):
        found = markers.stated(text, _stated, opening)
    found = found or (opening | _closing(text)) or _unmarked(text)
    # Of the spellings of one answer, the same one is recorded every time.
    spellings = {key(answer): answer for answer in sorted(found)}
    return markers.only(set(spellings.values()))


def exact_target(text: str) -> str:
    """The target as it is compared. The message of a ValueError completes "its target X ..."."""
    target = markers.shown(text)
    if not target:
        raise ValueError("is empty")
    if _ASSERTION.match(target):
        raise ValueError("is an assertion of promptfoo's. Give the answer alone")
    if "\n" in target or len(target) > markers.LONGEST:
        raise ValueError(f"is not a short answer: one line of at most {markers.LONGEST} characters")
    # Otherwise a reply that is the target, word for word, would fail.
    read = read_exact(target)
    if read is None or not same_text(read, target):
        raise ValueError(
            f"is not a short answer: as a reply it would be read as {read or 'no answer'!r}. "
            "Shorten it, or use `pattern`"
        )
    return target


def same_text(read: str, target: str) -> bool:
    """Equal but for letter case, spacing, Unicode form and the punctuation around them."""
    return key(read) == key(target)


def _stated(statement: markers.Statement) -> set[str]:
    text = statement.text
    if statement.boxed:
        return {trimmed(text)} if text else set()
    if re.search(r"^\S+ is (?:incorrect|wrong)\b", text):
        return set()
    return _short(text)


def _short(line: str) -> set[str]:
    """The answer that a line begins with, without the reasons that follow it."""
    if (first := _SET_OFF.match(line)) and not line[first.end() :][:1].isalnum():
        answers = _SET_OFF.finditer(line) if _OR.match(line, first.end()) else [first]
        found = set().union(*(_short(answer[1] or answer[2] or answer[3]) for answer in answers))
        other = _PLAIN_ALTERNATIVE.match(line, first.end())
        return found | {trimmed(other[1])} if other else found
    if verdict := _VERDICT.match(line):
        return {verdict[1]}
    sentence = next(iter(markers.sentences(line)), line)
    bold = {trimmed(answer) for answer in markers.BOLD.findall(sentence)}
    if bold and not markers.denies(sentence):
        return bold
    return {trimmed(_REASONS.split(sentence)[0])} - {""}


def _opening(text: str) -> set[str]:
    """A yes or no, or an answer in brackets, with which the reply opens."""
    line = text[: markers.LONGEST].partition("\n")[0]
    opens = _VERDICT.match(line) or _BRACKETS.match(line.lstrip('*"'))
    return _short(line) if opens else set()


def _closing(text: str) -> set[str]:
    """A yes or no alone on the last line, or an answer in brackets there. [1] cites a source."""
    line = text.rpartition("\n")[2][-markers.LONGEST :]
    if key(line) in _VERDICTS:
        return {trimmed(line)}
    return _bracketed(line)


def _bracketed(text: str) -> set[str]:
    return {
        trimmed(found[1])
        for found in _BRACKETS.finditer(text)
        if found[1][0].isalpha() and not text.endswith(("not ", 'not "'), 0, found.start())
    }


def _unmarked(text: str) -> set[str]:
    """A reply of one line, or else what a longer one sets apart."""
    lines = [line.strip() for line in text.split("\n") if line.strip("`$ ")]
    if not lines or _DECLINES.match(text) or lines[-1].endswith(":"):
        return set()
    if len(lines) == 1 and len(lines[0]) <= markers.LONGEST:
        last = markers.sentences(lines[0])[-1:]
        if last and markers.BOLD.search(last[0]):
            return _short(last[0])
        told = _TOLD.fullmatch(lines[0])
        return _short(told[1] if told and not markers.denies(lines[0]) else lines[0])
    bold = {trimmed(span) for span in markers.BOLD.findall(lines[-1]) if not span.endswith(":")}
    alone = {trimmed(line) for line in (lines[0], lines[-1]) if _stands_alone(line)}
    return _bracketed(text) or bold or alone


def _stands_alone(line: str) -> bool:
    """A few words that are not a heading, an item of a list, a greeting, working or a sentence."""
    words = len(line.split())
    prose = _NOT_AN_ANSWER.search(line) or (words > 2 and line.endswith("."))
    return words <= _MOST_WORDS and len(line) <= markers.LONGEST and not prose
