"""Reads the number that a reply gives as its answer."""

import re
from fractions import Fraction
from itertools import pairwise

from evalledger.runners.graders.answers import markers
from evalledger.runners.graders.answers.numerals import (
    NUMERAL,
    Numeral,
    numerals,
    plain,
    spelled,
    value_of,
)

# None among them is an answer that is not a number, such as `T - 18`.
Values = set[Fraction | None]

_MOST_NUMBERS = 50  # a sentence with more is a list
_CALCULATOR = re.compile(r"<<[^<>\n]*+>>")  # GSM8K's notes, such as <<3*4=12>>
_CUT_OFF = re.compile(r"(?:<<[^>\n]{0,80}|[-+/=(,:]|\s\*|\b(?:the|an?|and|of|to|is|so))$")
_ASIDE = re.compile(r"\((?!or )(?=[^()]*[a-z]{2})[^()]*+\)")
_STEP = re.compile(r"Step(?<!\wStep) \d++")
_EQUALS = re.compile(r"\b(?:is|are|equals|equal to):? (?:about |approximately )?\**$")
_CONCLUSION = re.compile(r"\b(?:so|therefore|thus|hence|leaving|which (?:is|means|leaves))\b", re.I)
_OPENS = re.compile(r"(?:so|therefore|thus|the|\W)*+", re.I)
_LABEL = re.compile(r"st\b|nd\b|rd\b|th\b|-[a-z]", re.I)  # 7th grade, a 32-page paper
_ALTERNATIVE = re.compile(r"[^,;.]{0,20}?,? \(?or (?:\w+ ){0,2}|,? (?:and|to) |, ")
_BOUND = re.compile(
    r"(?:\bnot|n't|(?<!\w\w )(?:more|less|fewer|greater) than)(?: be| have| need)? \W{0,2}$"
)
# A clause sets the scene up to the next comma, and a phrase up to a comma or the verb.
_CLAUSE = {"if", "when", "because", "since", "given", "while", "assuming", "who", "than"}
_PHRASE = {"for", "in", "after", "before", "per", "from", "over", "to", "with", "at", "on", "by"}
_PHRASE |= {"of", "during", "across", "among", "within", "every", "into"}
_VERBS = {"is", "are", "was", "were", "be", "will", "would", "equals", "has", "have", "had", "can"}
_VERBS |= {"he", "she", "it", "they", "we", "you", "there", "costs", "needs", "takes"}
_QUANTITY_OF = {"total", "sum", "profit", "loss", "average", "up", "left", "comes", "amounts"}


def read_number(reply: str) -> Fraction | None:
    """The reply's answer, or None if it has none or has two that differ."""
    text = plain(_STEP.sub("Step", _CALCULATOR.sub("", markers.shown(reply))))
    # A number alone on the first line is an answer, which the rest goes on to explain.
    opening = _bare(text.partition("\n")[0])
    found = markers.stated(text, _stated, opening)
    if not found:
        found = _closing(markers.sentences(text)) if not _CUT_OFF.search(text[-100:]) else set()
        found = opening | (found - {None}) if opening else found
    return markers.only(found)


def number_target(text: str) -> Fraction:
    """The value of a target. The message of a ValueError completes "its target X ..."."""
    written = plain(markers.shown(text.rpartition("####")[2])).removeprefix("+")
    numeral = NUMERAL.fullmatch(written.rstrip("%$€£ ").removesuffix("."))
    if numeral is None:
        words = "is not a number. For an answer in words, use `match: exact`"
        raise ValueError("is not one number" if numerals(written) else words)
    value = value_of(numeral)
    if value is None:
        raise ValueError(
            "is not a number that can be read in one way: write it as 1250.5, 1,250.5 or 1/3, "
            "in at most 400 digits"
        )
    return value


def same_number(read: Fraction, target: Fraction) -> bool:
    """Equal, or one is a fraction that no decimal can write and the other is it, rounded."""
    # A spreadsheet or a program may have saved 0.3 as 0.30000000000000004.
    noise = min(abs(target) / 10**15, Fraction(1, 10**9))
    return abs(read - target) <= noise or _rounds(read, target) or _rounds(target, read)


def _places(number: Fraction) -> int | None:
    """How many decimal places write the number, or None if they never end."""
    tried = range(number.denominator.bit_length())
    return next((places for places in tried if 10**places % number.denominator == 0), None)


def _rounds(decimal: Fraction, exact: Fraction) -> bool:
    """Whether `decimal` is `exact` to at least two places and two significant digits."""
    places = _places(decimal)
    if not places or _places(exact) is not None:
        return False
    while places < 2 or abs(exact) * 10**places < 10:
        places += 1
    return round(exact, places) == decimal


def _bare(line: str) -> Values:
    numeral = NUMERAL.fullmatch(line.strip("*%[] ").removesuffix("."))
    value = value_of(numeral) if numeral else spelled(line)
    return set() if value is None else {value}


def _stated(statement: markers.Statement) -> Values:
    sentence = next(iter(markers.sentences(statement.text)), "")
    if statement.boxed:
        return _bare(sentence) or _quantity(sentence) or {None}
    return _bare(sentence) or _quantity(sentence, marked=True)


def _closing(parts: list[str]) -> Values:
    """The last sentence with a number, which two sentences of courtesy may follow."""
    for back in range(1, min(len(parts), 3) + 1):
        sentence = parts[-back]
        if len(sentence) > markers.LONGEST or (sentence.endswith("?") and numerals(sentence)):
            break
        found = _quantity(sentence, " ".join(parts[-back - 3 : -back])[-markers.LONGEST :])
        if re.search(r"\b(?:cannot|can't|unable|impossible|don't know)\b", sentence):
            return found if _CONCLUSION.search(sentence) and "=" in sentence else set()
        if found or markers.denies(sentence):
            return found
    return set()


def _outcome(sentence: str, found: list[Numeral]) -> list[Numeral]:
    """What is concluded, and then what is worked out, replaces what led to it."""
    for turn in _CONCLUSION.finditer(sentence):
        found = [n for n in found if n.start >= turn.end()] or found
    rest = sentence[found[0].start :]
    if "=" in rest:
        solutions = re.search(r"\d,? (?:or|and) \w ?=", rest)  # x = 3 or x = 4
        return [] if solutions else [n for n in found if n.start > sentence.rindex("=")]
    # In "the sum of 3 and 4 is 7", the subject holds what was given.
    for place, numeral in enumerate(found):
        if equals := _EQUALS.search(sentence, max(0, numeral.start - 30), numeral.start):
            subject = sentence[found[0].start : equals.start()]
            if not re.search(r", | and \D", subject) and not _CLAUSE & set(subject.split()):
                return found[place:]
            break
    return found


def _quantity(sentence: str, working: str = "", marked: bool = False) -> Values:
    """The number that a sentence is about. Each rule applies if those above leave several."""
    if len(NUMERAL.findall(sentence)) > _MOST_NUMBERS:
        return {None}
    if re.search(r"\d", without := _ASIDE.sub("", sentence)):
        sentence = without
    found = [n for n in numerals(sentence) if not _is_ruled_out(sentence, n)]
    if not found:
        return {None} if re.search(r"\d", sentence) and marked else set()
    # An answer that follows its marker at once is not changed by the reasons given for it.
    if marked and found[0].value is not None and not sentence[: found[0].start].strip("*$[(\"' "):
        reasons = re.search(r"[,;:] (?!or\b|\W?\d)| (?:because|since|as)\b", sentence)
        if reasons and reasons.start() >= found[0].end and "=" not in sentence[: reasons.start()]:
            return _quantity(sentence[: reasons.start()])
    worked = "=" in sentence[found[0].start :]
    found = _outcome(sentence, found)
    if not found:
        return {None}
    bold = [span.span() for span in markers.BOLD.finditer(sentence)]
    main = [n for n in found if any(start < n.start < end for start, end in bold)]
    if not main:
        found = [n for n in found if not _is_label(sentence, n)] or found
        main = [n for n in found if not _sets_the_scene(sentence[: n.start])]
    result = _last_result(sentence if worked else working) & {n.value for n in found}
    return _alternatives(sentence, found, main or found) or _settle(sentence, main, found, result)


def _alternatives(sentence: str, found: list[Numeral], main: list[Numeral]) -> Values:
    """The numbers of "4 or 5", "4 to 6" and "4 red and 6 blue"."""
    for first, second in pairwise(found):
        between = sentence[first.end : second.start].replace("*", "")
        both = first in main and second in main and re.search(r"\band\b", between)
        listed = both or _ALTERNATIVE.fullmatch(between)
        if listed and first in main and first.value != second.value:
            return {first.value, second.value}
    return set()


def _settle(sentence: str, main: list[Numeral], found: list[Numeral], result: Values) -> Values:
    values = {n.value for n in main}
    if len(values) == 1:
        return values | result
    if result:
        return result
    # In "3 cakes need 14 eggs", the subject is what was given.
    if len(main) == 2 and _OPENS.fullmatch(sentence, 0, main[0].start):
        between = sentence[main[0].end : main[1].start]
        if re.fullmatch(r"(?: [a-z]+){2,} ", between):
            return {main[1].value}
    return values or {n.value for n in found}


def _last_result(working: str) -> Values:
    after = working.rpartition("=")[2] if "=" in working else ""
    return {n.value for n in numerals(after)[:1]}


def _is_ruled_out(sentence: str, numeral: Numeral) -> bool:
    return _BOUND.search(sentence, max(0, numeral.start - 24), numeral.start) is not None


def _is_label(sentence: str, numeral: Numeral) -> bool:
    return sentence.endswith("#", 0, numeral.start) or bool(_LABEL.match(sentence, numeral.end))


def _sets_the_scene(before: str) -> bool:
    """Whether the number that comes next is a circumstance, as the 3 of "for 3 cakes" is."""
    words = re.findall(r"[a-z]+", re.split(r"[,;:=] ", before[-200:])[-1].lower())
    named = re.search(r"\w [A-Z][a-z]+ $", before[-30:])  # as in World War 2
    if named or _CLAUSE.intersection(words):
        return True
    for place in reversed(range(len(words))):
        if words[place] in _VERBS:
            return False
        if words[place] in _PHRASE and (place == 0 or words[place - 1] not in _QUANTITY_OF):
            return True
    return False
