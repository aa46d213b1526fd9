"""The ways in which a number is written, and their values."""

import re
import unicodedata
from dataclasses import dataclass
from fractions import Fraction

_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_UNITS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen"),
    *("eighteen", "nineteen"),
)
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_WORDS = {word: value for value, word in enumerate(_UNITS)} | {
    f"{tens} {_UNITS[unit] if unit else ''}".strip(): 20 + 10 * place + unit
    for place, tens in enumerate(_TENS)
    for unit in range(10)
}
_MOST_DIGITS = 400  # also the largest exponent, so that no number is costly to build

NUMERAL = re.compile(
    rf"""
    (?P<minus>(?<![\w)%])-)?[$€£¥₹]?(?P<inner>(?<=[$€£¥₹])-)?
    (?: (?:(?P<whole>\d++)\ (?:and\ )?)?(?P<over>\d++)\ ?/\ ?(?P<under>\d++)(?![.,]\d)
      | (?P<digits>(?:\d|(?<![\w.])\.\d)(?:\d|[.,:]\d)*+)
        (?:(?:e|\ ?[x*]\ ?10\^)(?P<power>[-+]?\d++))? )
    (?:\ (?P<scale>{"|".join(_SCALES)})\b)?
    """,
    re.I | re.X,
)
_DECIMAL = re.compile(r"(?:[1-9]\d{0,2}(?:,\d{3})+|\d*)(?:\.\d+)?")
_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻"
_SUPERSCRIPTS = str.maketrans(_RAISED, "0123456789-")
_FRACTIONS = "¼½¾⅐⅑⅒⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"
# Each begins with the texts of which a match needs one. Looking for those first is far quicker.
_REWRITES = (
    ("{\\", r"\{,\}|(?<=\d)(?:,\\!|\\,)(?=\d{3})", ","),
    ("\\~", r"\\[,;! ]|~", " "),
    (" ", r"\d(?<![\d.,]\d)\d{0,2}(?: \d{3}(?![\d/]))++", lambda m: m[0].replace(" ", ",")),
    ("\u2010\u2011\u2013", "[\u2010\u2011\u2013]", "-"),
    # SymPy and many models set a sign apart from its number. In these places it is no dash.
    (("- ",), r"(\{ ?|= |(?<!\S)\$)- (?=\d|\\[dt]?frac)", r"\1-"),
    ("\\" + _FRACTIONS, rf"(?<=\d) ?(?=\\[dt]?frac|[{_FRACTIONS}])", " "),
    ("\\", r"\\[dt]?frac\{(-?\d++)\}\{(\d++)\}", r"\1/\2"),
    (
        _FRACTIONS,
        f"[{_FRACTIONS}]",
        lambda m: unicodedata.normalize("NFKC", m[0]).replace("\u2044", "/"),
    ),
    (_RAISED, f"[{_RAISED}]+", lambda m: "^" + m[0].translate(_SUPERSCRIPTS)),
    ("^", r"\^\{(-?\d++)\}", r"^\1"),
    # Degrees and square units.
    ("^", r"\^\\circ|\^\{\\circ\}|(?<=[a-z]{2})\^[23]\b|(?<= m)\^[23]\b", ""),
    ("\\\u00d7·", r"\\times|\\cdot|[\u00d7·]", "*"),
    ("\\÷", r"\\div|÷", "/"),
    ("\\≈", r"\\approx|≈", "="),
    (("negative", "minus"), r"(?i)\b(?:negative|(?<!\d )minus) (?=\$?\d)", "-"),
    (("  ",), r" {2,}", " "),
)
# What makes a number a part of an expression, such as `T - 18`, `2^8` or `3\pi`.
_BEFORE = re.compile(
    r"(?:[+^/√±<>≤≥]|[\d)%] ?(?:[-x]|\*(?!\*))|\b[A-Za-z] ?[-*]|\\[a-z]++ ?[{(]?|\}\{|\^\{"
    r"|(?:sqrt|\b(?:log|ln|exp|sin|cos|tan))\(|\broot of) ?\$?$"
)
_AFTER = re.compile(
    r"%? ?(?:[+^√π±]|[-*/x] ?[$(]?\.?\d|[-*] [a-z]\b|\\(?:pi|sqrt|frac|pm)|pi\b)|[abixyznk]\b|!\S"
    rf"|_[\d{{]| (?:squared|cubed|to the power|and a half|{'|'.join(_SCALES)})\b"
)
# $2.5M may be 2.5 or 2,500,000, as the question has it.
_SHORT_SCALE = re.compile(r"-?[$€£¥₹][\d.,]++(?:[KMBm]|bn)\b")


@dataclass(frozen=True)
class Numeral:
    """A number in a text. It has no value if it is malformed or a part of an expression."""

    value: Fraction | None
    start: int
    end: int


def plain(text: str) -> str:
    """Writes LaTeX's and Unicode's forms of numbers and operators as a keyboard would."""
    lower = text.lower()
    for signs, pattern, replacement in _REWRITES:
        if any(sign in lower for sign in signs):
            text = re.sub(pattern, replacement, text)
            lower = text.lower()
    return text


def value_of(numeral: re.Match[str]) -> Fraction | None:
    if len(numeral[0]) > _MOST_DIGITS:
        return None
    power = int(numeral["power"] or 0) + _SCALES.get((numeral["scale"] or "").casefold(), 0)
    if numeral["over"] and int(numeral["under"]):
        value = int(numeral["whole"] or 0) + Fraction(int(numeral["over"]), int(numeral["under"]))
    elif numeral["digits"] and _DECIMAL.fullmatch(numeral["digits"]) and abs(power) <= _MOST_DIGITS:
        value = Fraction(numeral["digits"].replace(",", ""))
    else:
        return None
    return (-value if numeral["minus"] or numeral["inner"] else value) * Fraction(10) ** power


def numerals(text: str) -> list[Numeral]:
    """The numbers of a plain text. The digit of a name, such as CO2, is none."""
    found = []
    for match in NUMERAL.finditer(text):
        start, end = match.span()
        before = text[max(0, start - 12) : start]
        if not re.search(r"[A-Za-z_]$", before) or not match[0][0].isdigit():
            operand = _BEFORE.search(before) or _AFTER.match(text, end)
            unclear = operand or _SHORT_SCALE.match(text, start)
            found.append(Numeral(None if unclear else value_of(match), start, end))
    return found


def spelled(text: str) -> Fraction | None:
    """The value of a text that is only a number in words, up to ninety-nine."""
    value = _WORDS.get(text.strip(" .!*\"'").lower().replace("-", " "))
    return None if value is None else Fraction(value)
