"""Reads the option that a reply chooses."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from string import ascii_uppercase

from evalledger.runners.graders.answers import markers
from evalledger.runners.graders.answers.texts import key

# Each option's text, as it is compared, with the letters of the options that have it.
Options = dict[str, set[str]]

_LETTER = re.compile(
    r"""
    ["']?(?:(?i:(?:the\ )?(?:option|choice|letter))s?:?\ )?
    (?: [(\[]\ ?(?P<wrapped>[A-Za-z])\ ?(?:[)\]]|(?=[,.:/]|\ (?:or|and)\b))
      | (?P<small>[a-z])(?=\)|\.?$)
      | (?P<bare>[A-Z])(?![\w(+°]|['.-]\w|\ ?[=+])
        # "A plant" and "I think" are English.
        (?!(?<=[AI])\ (?!(?:is|or|and|because|since|as|with|but)\b)[\w"]) )
    """,
    re.X,
)
_JOINED = re.compile(
    r"[\"')]? ?(?:[,/&]|\(?(?:or|and)\b)(?: (?:or|and|possibly|maybe|perhaps|also)\b)* ?"
)
_ONLY_LETTERS = re.compile(r"\(?[A-Z]\)?(?:[ ;|]++\(?[A-Z]\)?)++\.?")
_OR = re.compile(r"\bor (?:possibly |maybe |perhaps )?")
_REJECTED = re.compile(r"[\"')]? (?:is|are|was|would be) (?:not|incorrect|wrong|false)\b")
_CHOOSES = re.compile(
    r"\b(?:is|it's|be|choose|select|pick|go with|(?:closest|nearest|corresponds) to|matches"
    r"|option(?=:)|choice(?=:))(?::\s*+|\s++)",
    re.I,
)
_PRAISED = re.compile(
    r"(?:\(([A-Z])\)|(?<![\w°])([A-Z])) is (?:the )?"
    r"(?:correct|right|best|closest|answer|most (?:likely|appropriate|accurate))\b"
)
_LABELLED = re.compile(
    r"^ ?(?:- )?(?:(?i:option) )?\(?([A-Z])(?:\)|[.:](?!\S)| - |,? because| ?$)", re.M
)


def read_choice(reply: str, choices: Sequence[str]) -> str | None:
    """The capital letter of the reply's answer, or None if it has none or has two."""
    text = markers.shown(reply)
    options: Options = {}
    for letter, choice in zip(ascii_uppercase, choices, strict=False):
        options.setdefault(_key(choice), set()).add(letter)
    # The letters with which it opens, each on a line of its own.
    lines = (_undressed(line[: markers.LONGEST]) for line in text.split("\n") if line.strip())
    opening = set(filter(None, takewhile(bool, map(_lone_letter, lines))))
    found = (
        markers.stated(text, lambda statement: _stated(statement, options), opening)
        or opening | set(_in_prose(_undressed(text), options))
        or _by_text(_undressed(text), options)
    )
    chosen = markers.only(found)
    return chosen if chosen in _letters(choices) else None


def choice_target(text: str, choices: Sequence[str], numbered_from: int | None) -> str:
    """The letter of a target. The message of a ValueError completes "its target X ..."."""
    text, letters = text.strip(), _letters(choices)
    if len(choices) > len(letters):
        raise ValueError(f"is among {len(choices)} choices, and only 26 can be lettered")
    same = [letters[place] for place, choice in enumerate(choices) if choice.strip() == text]
    # A table with an empty cell often saves 2 as 2.0.
    if whole := re.fullmatch(r"(\d{1,9})(?:\.0+)?", text):
        number = int(whole[1])
        if numbered_from in (0, 1):
            first, last = numbered_from, numbered_from + len(letters) - 1
            if not first <= number <= last:
                raise ValueError(f"is not among the choices, numbered {first} to {last}")
            return letters[number - first]
        if not same or number <= len(letters):
            raise ValueError(
                "is a number: set `numbered_from` to 0 or 1 if it counts the choices, "
                "or else give the choice's letter"
            )
    letter = _lone_letter(text)
    if letter is not None and letter in letters:
        if same and letter not in same:
            raise ValueError(
                f"is both a letter and the text of choice {same[0]}: "
                f"write ({letter}) or ({same[0]})"
            )
        return letter
    if len(same) > 1:
        raise ValueError(f"is the text of choices {' and '.join(same)}: give a letter")
    if not same:
        texts = " or the exact text of a choice" if choices else ", and the item lists no choices"
        raise ValueError(f"is not a letter from A to {letters[-1]}{texts}")
    return same[0]


def _letters(choices: Sequence[str]) -> list[str]:
    return list(ascii_uppercase[: len(choices) or None])


def _undressed(text: str) -> str:
    return re.sub(r"[*`]|\$(?!\d)", "", text).strip()


def _key(text: str) -> str:
    return key(_undressed(markers.shown(text)))


def _lone_letter(text: str) -> str | None:
    lone = re.fullmatch(r"[(\[]?([A-Za-z])[)\]]?\.?", text)
    return lone[1].upper() if lone else None


def _letter(match: re.Match[str]) -> str:
    return (match["wrapped"] or match["small"] or match["bare"]).upper()


def _by_own_text(text: str, options: Options) -> set[str]:
    """The options whose text is this line, or its first sentence up to the reasons."""
    if not options or not text:
        return set()
    sentence = next(iter(markers.sentences(text)), "")
    tried = (text, sentence, re.split(r",? (?:because|since)\b|, (?:as|which)\b", sentence)[0])
    keys = (_key(part) for part in dict.fromkeys(tried) if part)
    return next((options[found] for found in keys if found in options), set())


def _named(text: str, options: Options) -> set[str]:
    """The options that a text begins by naming, by letter or else by their own text."""
    text = re.sub(r"^(?:either|both) ", "", _undressed(text))
    match = _LETTER.match(text)
    # "B cells" may be an option, but a letter alone is always a letter.
    if not _lone_letter(text) and (found := _by_own_text(text, options)):
        return found
    if _ONLY_LETTERS.fullmatch(text):
        return set(re.findall("[A-Z]", text))
    if not match or _REJECTED.match(text, match.end()):
        return set()
    found = {_letter(match)}
    rest = text[match.end() :].lstrip(".):- ")
    if own := _by_own_text(rest, options) or set(re.findall(r"^([A-Z])\.?$", rest)):
        return found if found <= own else found | own
    while (joined := _JOINED.match(text, match.end())) and (
        following := _LETTER.match(text, joined.end())
    ):
        match = following
        if not _REJECTED.match(text, match.end()):
            found.add(_letter(match))
    # In "(B) Oslo or (C) Rome", the second letter is further on.
    sentence = next(iter(markers.sentences(text)), "")
    others = (_LETTER.match(sentence, word.end()) for word in _OR.finditer(sentence))
    labels = (
        m for m in others if m and (m["wrapped"] or sentence.startswith((". ", ")"), m.end()))
    )
    return found | {_letter(label) for label in labels}


def _stated(statement: markers.Statement, options: Options) -> set[str]:
    found = _named(statement.text, options)
    listed = _LABELLED.match(_undressed(statement.below))
    return found | {listed[1]} if found and listed else found


def _before(match: re.Match[str]) -> str:
    return match.string[max(0, match.start() - 30) : match.start()]


def _asserted(match: re.Match[str]) -> bool:
    """Whether the clause that leads up to a match neither denies it nor supposes it."""
    clause = re.split(r"[,.;\n]|\bbut\b", _before(match))[-1]
    return not markers.denies(clause) and not re.search(r"(?i)\b(?:if|whether)\b", clause)


def _in_prose(text: str, options: Options) -> Iterator[str]:
    """The letters that a reply without a marker chooses."""
    chosen = set()
    for verb in _CHOOSES.finditer(text):
        match = _LETTER.match(text, verb.end())
        if match and not match["small"] and _asserted(verb):
            said = text[verb.end() : verb.end() + 200].partition("\n")[0]
            # A bare letter that runs on is a name, as in "is T cells".
            if match[0] != match["bare"] or not re.match(r". (?!or |and |because |\()", said):
                chosen.add(said)
    for said in chosen:
        yield from _named(said, options)
    for praised in _PRAISED.finditer(text):
        if _asserted(praised):
            yield praised[1] or praised[2]
            yield from re.findall(r"\b([A-Z])\)?,? (?:or|and) (?:option )?$", _before(praised))
    # One lettered line is a choice, and several are a list of the options.
    lines = list(_LABELLED.finditer(text))
    if len({line[1] for line in lines}) == 1:
        line = text[lines[0].start() :][:200].partition("\n")[0].lstrip(" -")
        if not _REJECTED.search(markers.sentences(line)[0]):
            yield from _named(line, options)


def _by_text(text: str, options: Options) -> set[str]:
    """The option that the first or last sentence is, or ends in after "is"."""
    parts = [part[: markers.LONGEST] for part in markers.sentences(text)]
    if len(text) <= markers.LONGEST and _key(text) in options:
        return options[_key(text)]
    found: set[str] = set()
    for part in parts[:1] + parts[-1:]:
        found |= _by_own_text(part, options)
        for verb in _CHOOSES.finditer(part):
            if _asserted(verb) and not part.endswith("?"):
                found |= _by_own_text(part[verb.end() :], options)
    return found
