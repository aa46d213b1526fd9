"""YAML to dicts, lists and text, with the line of everything kept aside.

The tree is built from the parser's events, without recursion, so that each limit is checked
before the work that it bounds. No scalar is given a type here: the field that receives it decides.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.yaml.comments import may_be_cut

MAX_DEPTH = 50
MAX_VALUES = 2_000_000
MAX_CHARACTERS = 256_000_000
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep. Flatten it."

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_CORE = "tag:yaml.org,2002:"
_TEXT_TAGS = {"!", _CORE + "str"}
_TAGS = {None, *_TEXT_TAGS, *(_CORE + name for name in ("int", "float", "bool", "map", "seq"))}
_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_MERGE = object()
_NO_KEY = object()

Key = str | int


class Unquoted(str):
    """Text that was typed without quotes, and so may have been meant as a number or a flag."""

    __slots__ = ()


@dataclass
class Tree:
    data: object = None
    # By id(). The entry holds the container too, so that its id cannot be used again.
    lines: dict[int, tuple[object, dict[Key, int]]] = field(default_factory=dict)

    def line_of(self, keys: Sequence[Key]) -> int:
        """The line of the last of these nested keys that the document has."""
        node: Any = self.data
        line = 1
        for key in keys:
            _, lines = self.lines.get(id(node), (None, {}))
            if key not in lines:
                break
            node, line = node[key], lines[key]
        return line


class _Node(NamedTuple):
    """A finished value, and its size with every alias in it expanded."""

    value: object
    values: int
    characters: int
    depth: int


@dataclass(slots=True)
class _Open:
    """A mapping or list whose end has not been read yet."""

    value: Any
    anchor: str | None
    line: int
    values_before: int
    characters_before: int
    depth: int = 1
    key: object = _NO_KEY
    lines: dict[Key, int] = field(default_factory=dict)
    merges: list[Any] = field(default_factory=list)


def parse(content: bytes, where: str) -> Tree:
    text = content.decode(json.detect_encoding(content), errors="replace")
    commented = {n: line for n, line in enumerate(_LINE_BREAK.split(text)) if "#" in line}
    builder = _Builder(where, commented)
    try:
        for event in yaml.parse(content, Loader=_LOADER):
            builder.take(event)
    except yaml.MarkedYAMLError as error:
        raise BadInput(_syntax_message(error, where)) from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise BadInput(
            f"{where}, line {line}: this is not readable text ({error.reason}). "
            "Save the file as UTF-8, without control characters."
        ) from None
    return builder.tree


def _syntax_message(error: yaml.MarkedYAMLError, where: str) -> str:
    # PyYAML's own message can quote the line, which may hold a credential.
    mark, start = error.problem_mark, error.context_mark
    place = f"{where}, line {mark.line + 1}, column {mark.column + 1}" if mark else where
    if "nesting depth" in str(error.problem):  # libyaml looks ahead, and can notice first.
        return f"{place}: {TOO_DEEP}"
    context = f" {error.context} that starts on line {start.line + 1}" if start else ""
    return (
        f"{place}: not valid YAML: {error.problem}{context}. Use plain spaces, not tabs or "
        "no-break spaces, close quotes and brackets, and put single quotes around text that holds "
        "': ' or a backslash or starts with a symbol."
    )


class _Builder:
    def __init__(self, where: str, commented: dict[int, str]) -> None:
        self.where = where
        # The lines that may end in a comment, by their number from 0.
        self.commented = commented
        self.tree = Tree()
        self.stack: list[_Open] = []
        self.anchors: dict[str, _Node] = {}
        self.values = self.characters = 0
        self.line = 1

    def refusal(self, message: str) -> BadInput:
        return BadInput(f"{self.where}, line {self.line}: {message}")

    def take(self, event: Any) -> None:
        self.line = event.start_mark.line + 1
        if getattr(event, "tag", None) not in _TAGS:
            raise self.refusal("YAML tags are not supported. Quote text that starts with '!'.")
        if isinstance(event, yaml.ScalarEvent):
            self.scalar(event)
        elif isinstance(event, yaml.CollectionStartEvent):
            value: object = {} if isinstance(event, yaml.MappingStartEvent) else []
            opened = _Open(value, event.anchor, self.line, self.values, self.characters)
            self.count(1, 0, 1)
            self.anchors.pop(event.anchor or "", None)
            self.stack.append(opened)
        elif isinstance(event, yaml.CollectionEndEvent):
            self.close(self.stack.pop())
        elif isinstance(event, yaml.AliasEvent):
            node = self.anchors.get(event.anchor or "")
            if node is None:
                raise self.refusal(
                    "this alias names no finished anchor above it. Define the anchor first with "
                    "&name, or quote text that starts with '*'."
                )
            self.count(node.values, node.characters, node.depth)
            self.place(node.value, node.depth)

    def count(self, values: int, characters: int, depth: int) -> None:
        self.values += values
        self.characters += characters
        if len(self.stack) + depth > MAX_DEPTH:
            raise self.refusal(TOO_DEEP)
        if self.values > MAX_VALUES or self.characters > MAX_CHARACTERS:
            raise self.refusal(
                f"with its aliases expanded, the document passes the limit of {MAX_VALUES:,} "
                f"values or {MAX_CHARACTERS:,} characters. Split it, or use fewer aliases."
            )

    def scalar(self, event: yaml.ScalarEvent) -> None:
        value: object = event.value
        if not event.style:
            self.require_whole(event.value, event.end_mark)
        if not event.style and event.tag not in _TEXT_TAGS:
            top = self.stack[-1] if self.stack else None
            if top and top.key is _NO_KEY and isinstance(top.value, dict):
                value = _MERGE if value == "<<" else value
            else:
                value = None if value in ("", "null", "~") else Unquoted(value)
        self.count(1, len(event.value), 0)
        if event.anchor and value is not _MERGE:
            self.anchors[event.anchor] = _Node(value, 1, len(event.value), 0)
        self.place(value, 0)

    def require_whole(self, text: str, end: Any) -> None:
        rest = self.commented.get(end.line, "")[end.column :]
        if rest and may_be_cut(text, rest, (each.key for each in self.stack)):
            self.line = end.line + 1
            # The text is not quoted, since it may be a credential.
            raise self.refusal(
                "' #' starts a comment, which would cut this text short. Put quotes around the "
                "whole text or, if it is a comment, put two spaces before the '#' and one after."
            )

    def close(self, done: _Open) -> None:
        for source in done.merges:
            for key, line in self.tree.lines[id(source)][1].items():
                if key not in done.value:
                    done.value[key], done.lines[key] = source[key], line
        self.tree.lines[id(done.value)] = (done.value, done.lines)
        if done.anchor:
            size = self.values - done.values_before, self.characters - done.characters_before
            self.anchors[done.anchor] = _Node(done.value, *size, done.depth)
        self.line = done.line
        self.place(done.value, done.depth)

    def place(self, value: object, depth: int) -> None:
        if not self.stack:
            if self.tree.data is None:
                self.tree.data = value
            elif value is not None:
                raise self.refusal("a second document starts here. Remove the '---' above it.")
            return
        top = self.stack[-1]
        top.depth = max(top.depth, depth + 1)
        if isinstance(top.value, list):
            top.lines[len(top.value)] = self.line
            top.value.append(value)
        elif top.key is _NO_KEY:
            top.key = value if value is _MERGE else self.new_key(top, value)
        elif top.key is _MERGE:
            sources = value if isinstance(value, list) else [value]
            if not all(isinstance(source, dict) for source in sources):
                raise self.refusal("'<<' merges mappings only. Write <<: *name.")
            top.merges += sources
            top.key = _NO_KEY
        else:
            top.value[top.key] = value
            top.key = _NO_KEY

    def new_key(self, mapping: _Open, key: object) -> str:
        if not isinstance(key, str):
            raise self.refusal("a key must be text. Quote text that starts with '{' or '['.")
        if key in mapping.lines:
            raise self.refusal(
                f"the key {shown_key(key)!r} is also on line {mapping.lines[key]}. "
                "Remove or rename one of them."
            )
        mapping.lines[key] = self.line
        return str(key)


def shown_key(key: str) -> str:
    """A key for a message. `{api_key:abc}`, lacking a space, is one key with a secret in it."""
    name = key.split(":")[0].split("=")[0][:60]
    shown = name if name == key else key[: len(name) + 1] + "..."
    return shown if shown.isprintable() else repr(shown)[1:-1]
