"""Reads the number that a reply gives as its answer."""

import re
from fractions import Fraction

_NUMBER = re.compile(r"-?\d[\d,]{0,40}(?:\.\d{1,40})?")


def read_number(reply: str) -> Fraction | None:
    found = _NUMBER.findall(reply)
    return Fraction(found[-1].replace(",", "")) if found else None


def number_target(text: str) -> Fraction:
    text = text.rpartition("####")[2].strip(" \n$%")
    if not _NUMBER.fullmatch(text):
        raise ValueError("is not a number")
    return Fraction(text.replace(",", ""))


def same_number(read: Fraction, target: Fraction) -> bool:
    return read == target
