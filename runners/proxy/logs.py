"""The log that a recorded command wrote: finding it, importing it and tying it to the calls."""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import PROXY
from evalledger.ledger.open import open_snapshot
from evalledger.projections.state.runs import find_runs, read_runs, the_only
from evalledger.runners.intake import Imported, TableOptions
from evalledger.runners.intake.batch import overrides
from evalledger.runners.intake.check import NameTaken
from evalledger.runners.intake.importer import files_at, read_paths
from evalledger.runners.intake.source import SourceRun
from evalledger.runners.intake.tables.read import Say
from evalledger.runners.intake.tables.runs import KIND as TABLE
from evalledger.runners.intake.write import record_sources
from evalledger.runners.proxy.ties import Tied, tie

Location = str | os.PathLike[str]


class ExpectedLog:
    """A file or folder where a command is about to write. What is there already is not its log."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._before = self._files()

    def _files(self) -> dict[Path, tuple[int, int]]:
        stats = {file: file.stat() for file in files_at(self.path) if file.is_file()}
        return {file: (stat.st_mtime_ns, stat.st_size) for file, stat in stats.items()}

    def attach(self, location: Location, recording: str, options: TableOptions, say: Say) -> Tied:
        """Imports what is new or changed, and ties it. Raises BadInput if that is no sound log."""
        if not (files := self._files()):
            raise BadInput(f"The command wrote no log at {self.path}.")
        old = {file for file, stamp in files.items() if self._before.get(file) == stamp}
        if len(old) == len(files):
            raise BadInput(f"The command wrote no log at {self.path}: what is there is older.")
        return _attach(location, recording, [self.path], options, say, old=old)


def attach_log(
    location: Location,
    recording: str,
    paths: Iterable[Path],
    options: TableOptions,
    say: Say,
    skip_bad: bool = False,
) -> Tied:
    """Imports a log, even that of a failed evaluation, and ties it to an earlier recording."""
    with open_snapshot(location) as snapshot:
        runs = [run for run in read_runs(snapshot, replaced=True) if run.plan.imported == PROXY]
    found = the_only(find_runs(runs, recording, " among those that `record` made"), recording)
    return _attach(location, found.id, [*paths], options, say, skip_bad=skip_bad)


def _attach(
    location: Location,
    recording: str,
    paths: Sequence[Path],
    options: TableOptions,
    say: Say,
    *,
    skip_bad: bool = False,
    old: Collection[Path] | None = None,
) -> Tied:
    """`old` is given where the command was watched, so that the other files are its own."""
    reading = read_paths(location, paths, options, say, skip_bad=skip_bad, leave_out=old or ())
    with reading as sources:
        if old is not None:
            _require_success(sources)
        imported = _import(location, recording, sources, options, watched=old is not None)
        with closing(Ledger(location)) as ledger:
            return tie(ledger, recording, imported, trusted=old is not None)


def _require_success(sources: Sequence[SourceRun]) -> None:
    """Inspect exits with 0 after an error or a Ctrl-C, and only its log tells."""
    for source in sources:
        if (status := source.source.get("status", "success")) != "success":
            raise BadInput(f"{source.where} says that the evaluation did not finish: {status}.")


def _import(
    location: Location,
    recording: str,
    sources: Sequence[SourceRun],
    options: TableOptions,
    *,
    watched: bool,
) -> list[Imported]:
    def recorded(runs: Sequence[SourceRun]) -> list[Imported]:
        imported = record_sources(location, runs, options.rules, given)
        with open_snapshot(location) as snapshot:
            tied = {run.id: run.recording for run in read_runs(snapshot)}
        if taken := [each.run for each in imported if tied[each.run] not in (None, recording)]:
            raise NameTaken(
                f"This log is run {taken[0]}, which is tied to the recording {tied[taken[0]]}. "
                "If another command wrote the same log, add --set run=NAME."
            )
        return imported

    given = overrides(options)
    if not watched or any(source.kind != TABLE for source in sources):
        return recorded(sources)
    with suppress(NameTaken):
        return recorded(sources)
    # A script writes the same table each time, and nothing in it tells its runs apart.
    given["label"] = recording
    labels = (" ".join(filter(None, (source.label, recording))) for source in sources)
    return recorded([replace(s, label=label) for s, label in zip(sources, labels, strict=True)])
