"""YAML to dicts, lists and text, with the line of everything kept aside.

The tree is built from the parser's events, so that each limit is checked before the work that it
bounds. `yaml.compose` would also refuse an anchor's name that is used twice, and lose an alias's
line. JSON is read as YAML, for its line numbers. A scalar gets its type later, from its field.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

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
# What JSON strings may hold and PyYAML refuses or folds: surrogate pairs, DEL, C1 and separators.
_JSON_ONLY = re.compile(
    r"\\\\|(\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|[\x7f-\x9f\u2028\u2029])", re.IGNORECASE
)

Key = str | int
# The keys that lead to a value. The last is None for a mapping's key itself.
_Place = tuple[Key | None, ...]


class Unquoted(str):
    """Text that was typed without quotes, and so may have been meant as a number or a flag."""

    __slots__ = ()


@dataclass
class Tree:
    """A document's data, and the line of each key and entry in it."""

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


def parse(content: bytes, where: str, *, is_json: bool = False) -> Tree:
    """Read a document in UTF-8, or in UTF-16 with a byte-order mark."""
    try:
        text = content.decode(json.detect_encoding(content))
        return _Builder(_JSON_ONLY.sub(_yaml_escape, text) if is_json else text, where).build()
    except yaml.MarkedYAMLError as error:
        raise BadInput(_syntax_message(error, where)) from None
    except UnicodeDecodeError as error:
        before, reason = error.object[: error.start], error.reason
    except yaml.reader.ReaderError as error:
        before, reason = text.encode()[: error.position], error.reason
    line = before.count(b"\n") + 1
    raise BadInput(
        f"{where}, line {line}: this is not readable text ({reason}). "
        "Save the file as UTF-8, without control characters."
    )


def _yaml_escape(match: re.Match[str]) -> str:
    if not match[1]:
        return match[0]
    character = json.loads('"' + match[1].replace("\\U", "\\u") + '"')
    return f"\\U{ord(character):08x}"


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
    def __init__(self, text: str, where: str) -> None:
        self.events: Iterator[Any] = yaml.parse(text, Loader=_LOADER)
        self.where = where
        # The lines that may end in a comment, by their number from 0.
        self.commented = {n: line for n, line in enumerate(_LINE_BREAK.split(text)) if "#" in line}
        self.tree = Tree()
        # Each finished anchor's value, and its values, characters and depth with aliases expanded.
        self.anchors: dict[str, tuple[object, int, int, int]] = {}
        self.values = self.characters = self.deepest = 0

    def refusal(self, mark: Any, message: str) -> BadInput:
        return BadInput(f"{self.where}, line {mark.line + 1}: {message}")

    def build(self) -> Tree:
        for event in self.events:
            if isinstance(event, yaml.NodeEvent) and (data := self.value(event, ())) is not None:
                if self.tree.data is not None:
                    message = "a second document starts here. Remove the '---' above it."
                    raise self.refusal(event.start_mark, message)
                self.tree.data = data
        return self.tree

    def value(self, event: Any, keys: _Place) -> object:
        """Reads the value that starts with this event."""
        if getattr(event, "tag", None) not in _TAGS:
            message = "YAML tags are not supported. Quote text that starts with '!'."
            raise self.refusal(event.start_mark, message)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.refusal(
                    event.start_mark,
                    "this alias names no finished anchor above it. Define the anchor first with "
                    "&name, or quote text that starts with '*'.",
                )
            value, values, characters, depth = self.anchors[event.anchor]
            self.count(event, values, characters, len(keys) + depth)
            return value
        self.anchors.pop(event.anchor, None)
        values, characters, deepest, self.deepest = self.values, self.characters, self.deepest, 0
        is_scalar = isinstance(event, yaml.ScalarEvent)
        value = self.scalar(event, keys) if is_scalar else self.collection(event, keys)
        if event.anchor:
            size = self.values - values, self.characters - characters, self.deepest - len(keys)
            self.anchors[event.anchor] = (value, *size)
        self.deepest = max(self.deepest, deepest)
        return value

    def count(self, event: Any, values: int, characters: int, depth: int) -> None:
        self.values += values
        self.characters += characters
        self.deepest = max(self.deepest, depth)
        if depth > MAX_DEPTH:
            raise self.refusal(event.start_mark, TOO_DEEP)
        if self.values > MAX_VALUES or self.characters > MAX_CHARACTERS:
            raise self.refusal(
                event.start_mark,
                f"with its aliases expanded, the document passes the limit of {MAX_VALUES:,} "
                f"values or {MAX_CHARACTERS:,} characters. Split it, or use fewer aliases.",
            )

    def scalar(self, event: Any, keys: _Place) -> str | None:
        text: str = event.value
        self.count(event, 1, len(text), len(keys))
        rest = self.commented.get(event.end_mark.line, "")[event.end_mark.column :]
        if rest and not event.style and may_be_cut(text, rest, keys):
            # The text is not quoted, since it may be a credential.
            raise self.refusal(
                event.end_mark,
                "' #' starts a comment, which would cut this text short. Put quotes around the "
                "whole text or, if it is a comment, put two spaces before the '#' and one after.",
            )
        if not _is_plain(event) or keys[-1:] == (None,):
            return text
        return None if text in ("", "null", "~") else Unquoted(text)

    def collection(self, start: Any, keys: _Place) -> object:
        self.count(start, 1, 0, len(keys) + 1)
        is_list = isinstance(start, yaml.SequenceStartEvent)
        entries: dict[Key, object] = {}
        lines: dict[Key, int] = {}
        merged: list[Any] = []
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            key = len(entries) if is_list else self.key(event, keys, lines)
            if key is None:
                merged += self.merged(next(self.events), keys)
            else:
                lines[key] = event.start_mark.line + 1
                entries[key] = self.value(event if is_list else next(self.events), (*keys, key))
        for source in merged:
            for key, line in self.tree.lines[id(source)][1].items():
                if key not in entries:
                    entries[key], lines[key] = source[key], line
        value = list(entries.values()) if is_list else entries
        self.tree.lines[id(value)] = value, lines
        return value

    def key(self, event: Any, keys: _Place, lines: dict[Key, int]) -> str | None:
        """None for `<<`, which merges."""
        key = self.value(event, (*keys, None))
        if not isinstance(key, str):
            message = "a key must be text. Quote text that starts with '{' or '['."
            raise self.refusal(event.start_mark, message)
        if key == "<<" and _is_plain(event):
            return None
        if key in lines:
            raise self.refusal(
                event.start_mark,
                f"the key {safe_key(key)!r} is also on line {lines[key]}. "
                "Remove or rename one of them.",
            )
        return str(key)

    def merged(self, event: Any, keys: _Place) -> list[Any]:
        value = self.value(event, (*keys, 0))
        sources = value if isinstance(value, list) else [value]
        if not all(isinstance(source, dict) for source in sources):
            raise self.refusal(event.start_mark, "'<<' merges mappings only. Write <<: *name.")
        return sources


def _is_plain(event: Any) -> bool:
    return isinstance(event, yaml.ScalarEvent) and not event.style and event.tag not in _TEXT_TAGS


def safe_key(key: str) -> str:
    """Show a key up to any `:` or `=`, since `{api_key:abc}` is one key with a secret in it."""
    name = key.split(":")[0].split("=")[0][:60]
    kept = name if name == key else key[: len(name) + 1] + "..."
    return kept if kept.isprintable() else repr(kept)[1:-1]
