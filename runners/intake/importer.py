"""From files and folders to runs: each file is read by its format, skipped or refused."""

import os
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NoReturn
from zipfile import BadZipFile, ZipFile

from pydantic import ValidationError

from evalledger.ledger.bundle.archive import LEAVES, MANIFEST
from evalledger.ledger.errors import BadInput, EvalledgerError
from evalledger.ledger.open import ledger_exists, open_snapshot
from evalledger.ledger.store.sqlite import starts_as_zip
from evalledger.runners.files.json import load_json
from evalledger.runners.files.text import head_of, unreadable, while_reading
from evalledger.runners.intake.batch import SETTABLE, Batch, overrides
from evalledger.runners.intake.corrections import recorded_imports
from evalledger.runners.intake.json import sha256
from evalledger.runners.intake.logs import FORMATS, Format
from evalledger.runners.intake.scratch import open_staging
from evalledger.runners.intake.source import SourceRun
from evalledger.runners.intake.tables.read import Say, read_table
from evalledger.runners.intake.tables.roles import TableOptions, by_role
from evalledger.runners.intake.write import Imported, record_sources

# Almost any text reads as a table, so in a folder only these are taken for one.
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".ndjson", ".parquet")
_HIDDEN = (".", "~$")
_MISSHAPEN = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def import_paths(
    location: str | os.PathLike[str],
    paths: Iterable[str | os.PathLike[str]],
    options: TableOptions | None = None,
    say: Say = lambda _: None,
    *,
    skip_bad: bool = False,
) -> list[Imported]:
    """Records every run of these files, or refuses them all. `say` hears how each was read."""
    options = options or TableOptions()
    with read_paths(location, paths, options, say, skip_bad=skip_bad) as sources:
        return record_sources(location, sources, options.rules, overrides(options))


@contextmanager
def read_paths(
    location: str | os.PathLike[str],
    paths: Iterable[str | os.PathLike[str]],
    options: TableOptions,
    say: Say,
    *,
    skip_bad: bool = False,
    leave_out: Collection[Path] = (),
) -> Iterator[list[SourceRun]]:
    """The runs of these files, whose episodes can be read until the block ends."""
    named = dict.fromkeys(map(Path, paths))
    files = (file for path in named for file in files_at(path) if file not in leave_out)
    formats = {file: _format_of(file) for file in files}
    kinds = {file: found.KIND if found else None for file, found in formats.items()}
    with open_staging() as staging:
        batch = Batch(kinds, overrides(options), say, staging, options.cluster)
        sources: list[SourceRun] = []
        refusals: list[str] = []
        # Logs come first, since they may claim the other files.
        for path in sorted(formats, key=lambda each: formats[each] is None):
            if batch.is_claimed(path):
                continue
            try:
                if format := formats[path]:
                    sources += _read_log(format, path, batch)
                elif path in named or path.suffix.lower() in TABLE_SUFFIXES:
                    sources += _read_other(path, batch, options)
                else:
                    _skip(path, batch)
            except BadInput as error:
                refusals.append(f"{error}{_misread_before(location, path)}")
        if refusals and not (skip_bad and sources):
            hint = ["Nothing was written. --skip-bad imports the other files."] if sources else []
            raise BadInput("\n".join(refusals + hint))
        for refusal in refusals:
            say(f"Refused {refusal}")
        if not sources:
            raise BadInput(f"There is nothing to import in {', '.join(map(str, named))}.")
        _require_used(options, sources)
        if batch.cluster is not None:
            sources = [replace(s, source={**s.source, "cluster": batch.cluster}) for s in sources]
        yield sources


def _misread_before(location: str | os.PathLike[str], path: Path) -> str:
    """A refused file has no corrected reading, so what was once made of it would stay unnoticed."""
    if not path.is_file() or not ledger_exists(location):
        return ""
    with open_snapshot(location) as snapshot:
        imports = recorded_imports(snapshot).values()
    current = [old for old in imports if old.outdated and not old.run.replaced_by]
    digest = sha256(path) if current else None
    if not (ids := [old.run.id for old in current if old.source["sha256"] == digest]):
        return ""
    return (
        " An earlier release imported this file, perhaps wrongly. If the file has to change, "
        f"void that reading with `void --run {' --run '.join(ids)} --reason TEXT`. Then rename "
        "the runs in the file's run column or, if it has none, import it with --set run=NAME."
    )


def files_at(path: Path) -> Iterator[Path]:
    """Hidden files, Excel's lock files and links to folders are left out of a folder."""
    if not path.is_dir():
        yield path
        return
    for folder, folders, names in os.walk(path, onerror=_unlisted):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        files = (Path(folder, name) for name in sorted(names) if not name.startswith(_HIDDEN))
        yield from filter(Path.is_file, files)


def _unlisted(error: OSError) -> NoReturn:
    raise unreadable(Path(error.filename), error)


def _format_of(path: Path) -> Format | None:
    with while_reading(path):
        if not path.is_file():
            return None
    head = head_of(path)
    return next((each for each in FORMATS if each.recognises(path, head)), None)


def _read_log(format: Format, path: Path, batch: Batch) -> list[SourceRun]:
    batch.claim(path)
    try:
        return [batch.kept(run) for run in format.read(path, batch)]
    except _MISSHAPEN as error:
        raise BadInput(
            f"{path}: it begins as {format.KIND} logs do, but {_fault(error)}. If it was edited, "
            "import the original."
        ) from error


def _fault(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"its {'.'.join(map(str, first['loc']))} is unfit ({first['msg']})"
    if isinstance(error, KeyError):
        return f"lacks the field {error}"
    return f"a value has the wrong form ({str(error)[:200]})"


def _read_other(path: Path, batch: Batch, options: TableOptions) -> list[SourceRun]:
    try:
        runs = read_table(path, options, batch.staging, batch.say)
        if len(batch.files) > 1:
            # Rows that disagree show when they are merged. Found now, they refuse this file alone.
            deque((episode for run in runs for episode in run.episodes()), maxlen=0)
        return runs
    except BadInput as error:
        if path.is_file() and (kind := _own_kind(path)):
            raise BadInput(
                f"{path}: this is an evalledger {kind}, which needs no import. Read it as it is: "
                f"`evalledger scores --ledger {path}`. To add its runs to another ledger, import "
                "the files that they came from."
            ) from None
        if path.suffix.lower() != ".json" or not path.is_file():
            raise
        known = ", ".join(format.KIND for format in FORMATS)
        raise BadInput(
            f"{path}: not a log of a known format ({known}). As a table in JSON: {error}"
        ) from None


def _own_kind(path: Path) -> str | None:
    """Which of our own files it is, if any."""
    with suppress(BadZipFile, EvalledgerError, NotImplementedError, OSError, ValueError):
        if not starts_as_zip(path):
            return "ledger" if ledger_exists(path) else None
        with ZipFile(path) as file:
            return "bundle" if {LEAVES, MANIFEST} <= set(file.namelist()) else None
    return None


def _skip(path: Path, batch: Batch) -> None:
    if path.suffix.lower() == ".json":
        # A log that was cut short before it could be recognised is broken, not foreign.
        load_json(path)
    batch.say(f"Skipped {path}: neither a table nor a log of a known format.")


def _require_used(options: TableOptions, sources: list[SourceRun]) -> None:
    logs = {format.KIND for format in FORMATS}
    roles = by_role("--set", options.values.items())
    unused = [f"--set {role}" for role in roles if role not in SETTABLE]
    flags = ("--column", "--score", "--judge-column", "--field")
    columns = by_role("--column", options.columns.items()).keys() - {"cluster"}
    given = (columns, options.scores, options.judge_columns, options.fields)
    unused += [flag for flag, value in zip(flags, given, strict=True) if value]
    if unused and all(source.kind in logs for source in sources):
        raise BadInput(
            f"{unused[0]} is for tables, and these files are logs. Leave it out. A log takes "
            f"--set for {', '.join(SETTABLE)}, and --column for cluster."
        )
