"""The log that a recorded command wrote: finding it, importing it and tying it to the calls."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import PROXY
from evalledger.ledger.open import open_snapshot
from evalledger.ledger.store.locations import Location
from evalledger.projections.rules.rule_set import RuleSet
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


class ExpectedLog:
    """A file or folder where a command is about to write. What is there already is not its log."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._before = self._files()

    def _files(self) -> dict[Path, tuple[int, int]]:
        stats = {file: file.stat() for file in files_at(self.path) if file.is_file()}
        return {file: (stat.st_mtime_ns, stat.st_size) for file, stat in stats.items()}

    def old_files(self) -> set[Path]:
        """Those that the command has left as they were. Raises BadInput if there is no other."""
        if not (files := self._files()):
            raise BadInput(f"The command wrote no log at {self.path}.")
        old = {file for file, stamp in files.items() if self._before.get(file) == stamp}
        if len(old) == len(files):
            raise BadInput(f"The command wrote no log at {self.path}: what is there is older.")
        return old

    def attach(
        self, location: Location, recording: str, options: TableOptions, say: Say, status: int
    ) -> Tied:
        """Imports what is new or changed, and ties it. Raises BadInput if that is no sound log."""
        old = self.old_files()
        options = replace(options, defaults=_known_from_calls(location, recording))
        with read_paths(location, [self.path], options, say, leave_out=old) as sources:
            for source in sources:
                _require_finished(source, status)
            imported = _import_under_free_name(location, recording, sources, options)
            return tie(location, recording, imported, trusted=True)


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
    id = the_only(find_runs(runs, recording, " among those that `record` made"), recording).id
    with read_paths(location, paths, options, say, skip_bad=skip_bad) as sources:
        imported = _import(location, id, sources, options.rules, overrides(options))
        return tie(location, id, imported, trusted=False)


def _known_from_calls(location: Location, recording: str) -> dict[str, str]:
    """A table need not say whose answers it has, or when they were given. Its calls do."""
    with open_snapshot(location) as snapshot:
        run = next(run for run in read_runs(snapshot, replaced=True) if run.id == recording)
    subject = {"subject": run.subject.name} if run.subject.model else {}
    return subject | {"time": run.date.isoformat()}


def _require_finished(source: SourceRun, exit_status: int) -> None:
    """Inspect exits with 0 after an error, and promptfoo with 100 after any wrong answer."""
    if source.kind == TABLE and exit_status:
        raise BadInput(f"{source.where} may lack rows, since the command failed.")
    if (status := source.source.get("status", "success")) != "success":
        raise BadInput(f"{source.where} says that the evaluation did not finish: {status}.")


def _import_under_free_name(
    location: Location, recording: str, sources: Sequence[SourceRun], options: TableOptions
) -> list[Imported]:
    """A script writes the same table each time, and nothing in it may tell its runs apart."""
    try:
        return _import(location, recording, sources, options.rules, overrides(options))
    except NameTaken:
        labels = (" ".join(filter(None, (source.label, recording))) for source in sources)
        renamed = [replace(s, label=label) for s, label in zip(sources, labels, strict=True)]
        given = overrides(options) | {"label": recording}
        return _import(location, recording, renamed, options.rules, given)


def _import(
    location: Location,
    recording: str,
    sources: Sequence[SourceRun],
    rules: RuleSet | str,
    given: Mapping[str, Any],
) -> list[Imported]:
    imported = record_sources(location, sources, rules, given)
    with open_snapshot(location) as snapshot:
        tied = {run.id: run.recording for run in read_runs(snapshot)}
    if taken := [each.run for each in imported if tied[each.run] not in (None, recording)]:
        raise NameTaken(
            f"This log is run {taken[0]}, which is tied to the recording {tied[taken[0]]}. "
            "If another command wrote the same log, add --set run=NAME."
        )
    return imported
