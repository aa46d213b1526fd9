"""Finding the log that a replayed command writes, and reading it as the recorded one was read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel, ValidationError

from evalledger.ledger.errors import BadInput, CheckFailed
from evalledger.ledger.format.streams import run_stream
from evalledger.ledger.open import open_snapshot
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.rules.rule_set import AS_RECORDED
from evalledger.projections.state.runs import Run, read_runs
from evalledger.runners.files.tables.spellings import DateOrder, DecimalMark
from evalledger.runners.intake import TableOptions
from evalledger.runners.intake.importer import read_paths
from evalledger.runners.intake.source import SourceRun
from evalledger.runners.intake.tables.roles import IDENTITY, SUBSTRATE
from evalledger.runners.intake.tables.runs import KIND as TABLE
from evalledger.runners.intake.write import record_sources
from evalledger.runners.proxy.comparison import LogRun, unreadable
from evalledger.runners.proxy.logs import ExpectedLog

# An outcome or a verdict that `--set` gave to every row is not the harness's, so is not repeated.
_NAMING_ROLES = (*IDENTITY, *SUBSTRATE, "time", "repeat", "domain", "judge")


class _Source(BaseModel):
    """What an import noted about its file, and about how it was read."""

    file: str = ""
    columns: dict[str, str] = {}
    values: dict[str, str] = {}
    scores: dict[str, str] = {}
    judge_columns: list[str] = []
    sheet: str | None = None
    cluster: str | None = None
    encoding: str = TableOptions.encoding
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    keep_summaries: bool = False

    @property
    def options(self) -> TableOptions:
        columns = {"cluster": self.cluster, "score": self.scores.get("score"), **self.columns}
        return TableOptions(
            columns={role: header for role, header in columns.items() if header is not None},
            values={role: value for role, value in self.values.items() if role in _NAMING_ROLES},
            scores=[header for metric, header in self.scores.items() if metric != "score"],
            judge_columns=self.judge_columns,
            sheet=self.sheet,
            encoding=self.encoding,
            decimal=self.decimal,
            date_order=self.date_order,
            keep_summaries=self.keep_summaries,
        )


class NewLog:
    """Made before the command starts. Without a `path`, it watches the current folder."""

    def __init__(self, snapshot: Snapshot, recorded: Sequence[Run], path: Path | None) -> None:
        self._kinds = {run.plan.imported for run in recorded}
        # A harness dates its log when it starts. A table's dates may be part of its data.
        self._dates = {run.plan.occurred for run in recorded if run.plan.imported != TABLE}
        self._sources = [_source_of(snapshot, run) for run in recorded]
        self._expected, self._named = ExpectedLog(path or Path.cwd()), path is not None

    @contextmanager
    def runs(self) -> Iterator[list[LogRun]]:
        """Its runs, in a scratch ledger that lasts for the block. Raises BadInput for no log."""
        with TemporaryDirectory() as folder:
            scratch, notes = Path(folder, "replay.db"), list[str]()
            with read_paths(
                scratch,
                [self._expected.path],
                self._sources[0].options,
                notes.append,
                skip_bad=not self._named,
                leave_out=self._expected.old_files(),
            ) as found:
                if not (logs := self._logs_among(found)):
                    raise BadInput("\n".join(["No new file is of the recorded kind.", *notes]))
                for log in logs:
                    if log.occurred and log.occurred in self._dates:
                        raise BadInput(f"{log.where} has the recorded log's date, so is a copy.")
                record_sources(scratch, logs, AS_RECORDED, {})
            with open_snapshot(scratch) as snapshot:
                yield [LogRun(snapshot, run) for run in read_runs(snapshot)]

    def _logs_among(self, found: Sequence[SourceRun]) -> list[SourceRun]:
        """A script may write other tables beside its log, which then has its recorded name."""
        logs = [each for each in found if each.kind in self._kinds]
        names = {source.file for source in self._sources}
        same = [each for each in logs if each.source.get("file") in names]
        return same if same and not self._named else logs


def _source_of(snapshot: Snapshot, run: Run) -> _Source:
    stream = snapshot.stream(run_stream(run.id))
    if (source := stream.read(stream.at(1), "source")) is None:
        raise unreadable(stream.absence(stream.at(1), "source"), f"The source of run {run.id}")
    try:
        return _Source.model_validate(source)
    except ValidationError:
        raise CheckFailed(f"Run {run.id} does not say how its log was read.") from None
