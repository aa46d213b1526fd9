"""Reads the short answer that a reply gives."""

import re


def read_exact(reply: str) -> str | None:
    return re.split(r"(?i)answer(?: is|:)", reply)[-1].strip(" \n.*[]") or None


def exact_target(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty")
    return text.strip()


def same_text(read: str, target: str) -> bool:
    return read.casefold().strip(" .") == target.casefold().strip(" .")
