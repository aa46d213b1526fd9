"""Values that were derived from some runs, kept until an event bears on one of those runs.

A key holds all that its value follows from: our code, the function, its arguments, and for each
run among them its state, its rules and the point in history since which its streams are unchanged.
Nothing is therefore ever invalidated: after a change, the key is another one.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import closing, contextmanager, suppress
from dataclasses import fields, is_dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from evalledger.ledger.store.cache_folder import private_cache
from evalledger.ledger.store.locations import is_url
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.read_model.encoding import code_digest, encode
from evalledger.projections.read_model.progress import Point, Progress
from evalledger.projections.read_model.store import Store
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.state.runs import Run

T = TypeVar("T")

# New values wait in memory for one commit, up to this many bytes.
MAX_PENDING = 16 * 2**20
_PROGRESS = "progress"


class ReadModel:
    """The cache, as it applies to one snapshot of a whole ledger."""

    def __init__(self, present: Snapshot, folder: Path) -> None:
        self._present, self._folder = present, folder
        self._pending: dict[str, bytes] = {}
        self._held, self._restart, self._moved = 0, False, False
        name = present.database.name
        self._written: int | None = None
        # A copy elsewhere has the same roots, even if its leaves were edited or its text withheld.
        self._place: object = name
        if not is_url(name):
            file = Path(name).resolve()
            found = file.stat()
            self._place, self._written = (str(file), found.st_ino), found.st_mtime_ns

    @cached_property
    def _store(self) -> Store:
        return Store(self._folder, _digest(repr(self._place)))

    @cached_property
    def _progress(self) -> Progress:
        before = None
        with suppress(LookupError):
            before = self._store.get(_PROGRESS)
        now = None
        if before and before.end.size == self._store.position():
            now = before.caught_up(self._present, self._written)
        self._restart, self._moved = now is None, now is not before
        return now or Progress.starting_at(Point.of(self._present), self._written)

    def keys(self, snapshot: Snapshot, rules_of: Callable[[Run], RuleSet]) -> "Keys":
        """The keys of values at a point in this ledger's history."""
        return Keys(self._progress, Point.of(snapshot), rules_of)

    def get(self, key: str, derive: Callable[[], T]) -> T:
        """The value under a key, which is derived and kept if there is none."""
        with suppress(LookupError):
            kept: T = self._store.get(key)
            return kept
        value = derive()
        self._pending[key] = encode(key, value)
        self._held += len(self._pending[key])
        if self._held > MAX_PENDING:
            self._save()
        return value

    def close(self) -> None:
        if self._pending or self._moved:
            self._save()
        if "_store" in vars(self):
            self._store.close()

    def _save(self) -> None:
        values = self._pending | {_PROGRESS: encode(_PROGRESS, self._progress)}
        self._store.save(self._present.size, values, restart=self._restart)
        self._pending, self._held, self._restart, self._moved = {}, 0, False, False


class Keys:
    """Makes keys from every field of the arguments, so that a new field needs no line here."""

    def __init__(self, progress: Progress, at: Point, rules_of: Callable[[Run], RuleSet]) -> None:
        self._progress, self._at, self._rules_of = progress, at, rules_of
        # By identity. Each record is held, or another could be given its id.
        self._digests: dict[int, tuple[object, str]] = {}
        self._text = json.JSONEncoder(default=self._plain, check_circular=False).encode

    def of(self, *parts: object) -> str:
        return _digest(self._text([self._progress.token, *parts]))

    def _plain(self, value: object) -> object:
        if id(value) in self._digests:
            return self._digests[id(value)][1]
        if isinstance(value, BaseModel) or is_dataclass(value):
            digest = _digest(self._text([type(value).__name__, *self._parts(value)]))
            self._digests[id(value)] = value, digest
            return digest
        if isinstance(value, Set):
            return sorted(map(self._text, value))
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, datetime):
            return value.isoformat()
        raise TypeError(f"A {type(value).__name__} cannot be part of a key.")

    def _parts(self, record: Any) -> list[object]:
        if isinstance(record, BaseModel):
            return [vars(record)]
        parts = [getattr(record, field.name) for field in fields(record) if field.compare]
        if isinstance(record, Run):
            since = self._progress.unchanged_since(record.id)
            parts += [self._rules_of(record), since if since.size <= self._at.size else self._at]
        return parts


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


@contextmanager
def open_read_model(present: Snapshot) -> Iterator[ReadModel | None]:
    """None if the cache is off, and for a bundle, whose reader should rely on the bundle alone."""
    model = None
    if not present.bundle and (folder := private_cache("read-model")):
        with suppress(OSError):
            # Now, while the files are still those that were imported.
            code_digest()
            model = ReadModel(present, folder)
    if model is None:
        yield None
    else:
        with closing(model):
            yield model
