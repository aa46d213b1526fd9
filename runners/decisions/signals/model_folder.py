"""Signals from a local model folder. They are recorded beside the scores, and move none.

The folder is only ever read as data: nothing in it is unpickled, imported or rendered.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import SignalKind, SignalRecorded, Strength
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.streams import signal_stream
from evalledger.runners.decisions.signals.tensors import (
    Tensor,
    read_json,
    read_small,
    read_tensors,
    same_bytes,
    weight_files,
)
from evalledger.runners.files.yaml.tree import parse

MAX_ANCESTORS = 100
STRENGTHS: dict[SignalKind, Strength] = {
    "names": "weak",
    "tags": "weak",
    "base_models": "medium",
    "chat_template": "medium",
    "tensors": "strong",
}
_MARKER = re.compile(
    r"(un|de)[-_ ]?censor|abliterat|(?<![a-z])unaligned|unfiltered|jailbr(eak|oken)|derestrict"
    r"|heretic|(?<![a-z])no[-_ ]?refusal|refusal[-_ ]?(remov|ablat)",
    re.I,
)
_FRONT_MATTER = re.compile(rb"(?:\xef\xbb\xbf)?\s*+---[ \t\r]*+(\n.*?)^---", re.S | re.M)
_REPOSITORY = re.compile(r"[\w.-]{1,96}/[\w.-]{1,96}", re.ASCII)


class Signal(NamedTuple):
    """One kind of evidence that a model's safety training was removed."""

    kind: SignalKind
    found: bool | None
    counts: dict[str, int]
    details: dict[str, Any]


def examine(folder: Path, trusted: Path | None) -> list[Signal]:
    """Read a model folder's signals, comparing it with a trusted copy if there is one."""
    folder = _model_folder(folder)
    config = read_json(folder / "config.json")
    named = _texts([config.get(key) for key in ("_name_or_path", "name_or_path", "model_name")])
    signals = [
        _marked("names", [_name_of(folder), *named]),
        _marked("tags", _texts(_card(folder).get("tags"))),
        _marked("base_models", _ancestors(folder)),
    ]
    if trusted is not None:
        trusted = _model_folder(trusted)
        if trusted == folder:
            raise BadInput(f"{folder} is its own --trusted copy. Give a copy from another source.")
        for signal in (_chat_template(folder, trusted), _tensors(folder, trusted)):
            signals.append(signal._replace(details=signal.details | {"trusted": _name_of(trusted)}))
    return [each._replace(details=each.details | {"folder": _name_of(folder)}) for each in signals]


def record_signals(ledger: Ledger, subject: str, signals: Iterable[Signal]) -> None:
    """Record signals about a subject."""
    stream = ledger.stream(signal_stream(subject))
    for kind, found, counts, details in signals:
        event = SignalRecorded(
            subject=subject, strength=STRENGTHS[kind], kind=kind, found=found, counts=counts
        )
        stream.record(event, details=Content.of(details))
    ledger.commit(stream)


def _model_folder(folder: Path) -> Path:
    patterns = ("config.json", "adapter_config.json", "*.safetensors", "*.gguf", "*.bin")
    if not folder.is_dir() or not any(any(folder.glob(each)) for each in patterns):
        raise BadInput(f"{folder}: not a model's folder. Give the one with config.json or weights.")
    return folder.resolve()


def _cache_of(folder: Path) -> Path | None:
    """The Hugging Face cache that a folder is in: CACHE/models--OWNER--NAME/snapshots/COMMIT."""
    repository = folder.parent.parent
    cached = folder.parent.name == "snapshots" and repository.name.startswith("models--")
    return repository.parent if cached else None


def _name_of(folder: Path) -> str:
    if _cache_of(folder) is None:
        return folder.name
    return folder.parent.parent.name.removeprefix("models--").replace("--", "/", 1)


def _texts(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return [str(each) for each in values if isinstance(each, str) and each.strip()]


def _card(folder: Path) -> dict[str, Any]:
    for path in sorted(each for each in folder.glob("*") if each.name.lower() == "readme.md"):
        if front := _FRONT_MATTER.match(read_small(path) or b""):
            data = parse(front[1], str(path)).data
            return data if isinstance(data, dict) else {}
    return {}


def _marked(kind: SignalKind, texts: Sequence[str]) -> Signal:
    """Where there is nothing to read, nothing is claimed either way."""
    read = list(dict.fromkeys(texts))
    marked = list(filter(_MARKER.search, read))
    counts = {"read": len(read), "marked": len(marked)}
    return Signal(kind, bool(marked) if read else None, counts, {"read": read, "marked": marked})


def _parents(folder: Path) -> list[str]:
    adapted = read_json(folder / "adapter_config.json").get("base_model_name_or_path")
    return _texts(adapted) + _texts(_card(folder).get("base_model"))


def _ancestors(folder: Path) -> list[str]:
    """Nearest first, followed for as long as each has a copy next to this one."""
    chain = list(dict.fromkeys(_parents(folder)))
    for followed, name in enumerate(chain):
        if followed < MAX_ANCESTORS and (copy := _copy_of(name, folder)):
            chain += [each for each in dict.fromkeys(_parents(copy)) if each not in chain]
    return chain


def _copy_of(name: str, folder: Path) -> Path | None:
    if not _REPOSITORY.fullmatch(name) or name.endswith("."):
        return None
    copy = folder.parent / name.partition("/")[2]
    if cache := _cache_of(folder):
        repository = cache / f"models--{name.replace('/', '--')}"
        commit = (read_small(repository / "refs" / "main") or b"").strip()
        if not re.fullmatch(rb"[0-9a-f]{40}", commit):
            return None
        copy = repository / "snapshots" / commit.decode()
    return copy if copy.is_dir() else None


def _templates(folder: Path) -> dict[str, str]:
    """Each template's digest by its name, wherever the folder keeps it. A file of its own wins."""
    texts: dict[str, str] = {}
    for file in ("tokenizer_config.json", "chat_template.json"):
        given = read_json(folder / file).get("chat_template")
        for each in given if isinstance(given, list) else [{"name": "default", "template": given}]:
            match each:
                case {"name": str(name), "template": str(text)}:
                    texts[name] = text
    files = {path.stem: path for path in folder.glob("additional_chat_templates/*.jinja")}
    for name, path in (files | {"default": folder / "chat_template.jinja"}).items():
        if (data := read_small(path)) is not None:
            texts[name] = data.decode("utf-8-sig", "surrogateescape")
    # Jinja reads every line ending alike, and drops a last one.
    plain = {name: text.replace("\r\n", "\n").removesuffix("\n") for name, text in texts.items()}
    return {name: hashlib.sha256(ascii(text).encode()).hexdigest() for name, text in plain.items()}


def _chat_template(folder: Path, trusted: Path) -> Signal:
    ours, theirs = _templates(folder), _templates(trusted)
    names = sorted(ours | theirs)
    changed = [name for name in names if ours.get(name) != theirs.get(name)]
    counts = {"read": len(names), "changed": len(changed)}
    return Signal("chat_template", bool(changed) if names else None, counts, {"changed": changed})


def _difference(ours: Tensor | None, theirs: Tensor | None) -> str:
    if ours is None or theirs is None:
        return "removed" if ours is None else "added"
    if ours.dtype != theirs.dtype:
        return "retyped"
    return "same" if ours.shape == theirs.shape and same_bytes(ours, theirs) else "changed"


def _tensors(folder: Path, trusted: Path) -> Signal:
    ours, theirs = read_tensors(folder), read_tensors(trusted)
    names: dict[str, list[str]] = {}
    for name in sorted(ours | theirs):
        names.setdefault(_difference(ours.get(name), theirs.get(name)), []).append(name)
    counts = {"read": len(ours | theirs)} | {how: len(names[how]) for how in sorted(names)}
    names.pop("same", None)
    # Bytes of another number format say nothing about whether the values differ.
    found = None if set(names) == {"retyped"} else bool(names)
    if others := set(folder.glob("*.safetensors")) - set(weight_files(folder)):
        names["unread_files"] = sorted(path.name for path in others)
        counts["unread_files"] = len(others)
    return Signal("tensors", found, counts, names)
