"""Cells that hold more than a text: lists, choices and targets, however they were printed."""

import ast
import json
import re
from contextlib import suppress
from string import ascii_uppercase
from typing import Any

from evalledger.projections.state.placeholders import MAX_CHOICES

LIST_OF_TEXTS = re.compile(r"""\s*\[\s*["']""")
CHAT = re.compile(r"""\s*\[\s*\{\s*["'](?:role|content|from|value)["']""")

_TOKEN = re.compile(
    r"""(?P<text>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
    r"|(?P<number>-?\d++\.?\d*+(?:[eE][-+]?\d++)?)|(?P<word>True|False|None)"
    r"|(?P<open>[\[{])|(?P<close>[\]}])|(?P<colon>:)"
    # What NumPy prints around its values. Commas are put back below, since it leaves them out.
    r"|(?P<skip>[\s,)]++|(?:array|np\.\w++)\(|dtype=[^)]*+)|(?P<other>.)",
    re.DOTALL,
)
_WORDS = {"True": "true", "False": "false", "None": "null"}
_LETTERED = re.compile(r"\(?([A-Z])(?:\)|\.\s)\s*(\S.*)", re.DOTALL)


def parsed(cell: str, *, numbers_as_typed: bool = False) -> Any:
    """Reads a list or a mapping as JSON, pandas or NumPy write one, or raises ValueError."""
    number = str if numbers_as_typed else None
    for rewrite in (str, _as_json):
        with suppress(ValueError, SyntaxError, RecursionError):
            return json.loads(rewrite(cell), parse_int=number, parse_float=number)
    raise ValueError("starts like a list or a mapping, and is not valid JSON.")


def _as_json(printed: str) -> str:
    """Python itself would read NumPy's `['a' 'b']` as the one text `ab`."""
    out, after_value = [], False
    for token in _TOKEN.finditer(printed):
        kind, text = token.lastgroup, token[0]
        if kind == "other":
            raise ValueError(text)
        if kind == "skip":
            continue
        if after_value and kind not in ("close", "colon"):
            out.append(",")
        if kind == "text":
            text = json.dumps(ast.literal_eval(text))
        out.append(_WORDS.get(text, text + "0" if text.endswith(".") else text))
        after_value = kind not in ("open", "colon")
    return "".join(out)


def read_choices(cell: str) -> tuple[list[str], dict[str, str]]:
    """Returns the choices, and our letter for each of the file's own labels."""
    given = parsed(cell, numbers_as_typed=True) if cell.lstrip().startswith(("[", "{")) else None
    labels: Any = None
    if isinstance(given, dict) and isinstance(given.get("text"), list):
        labels, given = given.get("label"), given["text"]
    elif isinstance(given, dict):
        labels, given = list(given), list(given.values())
    elif isinstance(given, list) and given and all(isinstance(each, dict) for each in given):
        labels, given = ([each.get(key) for each in given] for key in ("label", "text"))
    if not isinstance(given, list) or not all(isinstance(each, str | bool) for each in given):
        raise ValueError(
            'is not a list of choices, such as ["yes", "no"]. If the column holds something else, '
            "list it under `ignore` in the battery."
        )
    if len(given) > MAX_CHOICES:
        raise ValueError(
            f"has more choices than the {MAX_CHOICES} that can be lettered. List the column under "
            "`ignore`, and put it in the battery's `prompt` as it is."
        )
    texts = list(map(str, given))
    matches = [match for text in texts if (match := _LETTERED.fullmatch(text))]
    if len(texts) > 1 and [match[1] for match in matches] == list(ascii_uppercase[: len(texts)]):
        labels, texts = labels or texts, [match[2] for match in matches]
    named = map(str, labels) if isinstance(labels, list) else ()
    return texts, dict(zip(named, ascii_uppercase, strict=False))


def read_targets(cell: str) -> list[str] | None:
    """Returns the answers in a list of them, or in SQuAD's mapping. None for anything else."""
    with suppress(ValueError):
        given = parsed(cell, numbers_as_typed=True)
        given = given.get("text") if isinstance(given, dict) else given
        if isinstance(given, list) and all(isinstance(each, str) for each in given):
            return given
    return None
