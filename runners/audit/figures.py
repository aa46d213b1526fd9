"""The audit of each figure: its value as planned, its findings and its verdict."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, cast

from evalledger.ledger.errors import BadInput, CheckFailed
from evalledger.ledger.events import TablePublished
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import Stream, locate
from evalledger.ledger.proofs.cosignatures import WitnessKey
from evalledger.ledger.verify import Fault
from evalledger.projections.audit.audited_run import AuditedRun
from evalledger.projections.audit.audited_table import AuditedTable
from evalledger.projections.audit.checks import FIGURE_CHECKS, ROW_CHECKS
from evalledger.projections.audit.checks.base import Finding
from evalledger.projections.audit.planned import AsPlanned
from evalledger.projections.audit.shown import shown_runs
from evalledger.projections.audit.siblings import Siblings
from evalledger.projections.audit.witnessed import is_witnessed
from evalledger.projections.groups import grouped
from evalledger.projections.query import Query
from evalledger.projections.scoring.changes import close
from evalledger.projections.state.publications import (
    SCORES_TABLE,
    Publication,
    PublicationEvent,
    StatedFigure,
    publication_of,
    read_publications,
)
from evalledger.projections.state.runs import Run, read_runs
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.published import headline_values
from evalledger.runners.audit.replays import Replays
from evalledger.runners.audit.verify import Verification, history_of

Verdict = Literal["fault", "unchecked", "qualified", "clean"]
Level = Literal["unregistered", "registered", "witnessed"]
# The gravest and the weakest first.
VERDICTS: tuple[Verdict, ...] = ("fault", "unchecked", "qualified", "clean")
LEVELS: tuple[Level, ...] = ("unregistered", "registered", "witnessed")


class Found(NamedTuple):
    """A finding, with the check that made it and the run that it is about."""

    check: str
    run: str | None
    finding: Finding

    @property
    def verdict(self) -> Verdict:
        kind = self.finding.kind
        return kind if kind == "fault" or kind == "qualified" else "unchecked"


@dataclass(frozen=True)
class AuditedFigure:
    """One figure, and all that the audit says about it."""

    # None if it is not published, and only asked about.
    publication: Publication | None
    stated: StatedFigure
    runs: Sequence[Run]
    findings: Sequence[Found]
    as_planned: float | None = None
    level: Level | None = None
    # Its row of `scores`, if that is its table.
    scores: Row = field(default_factory=dict)

    @property
    def verdict(self) -> Verdict:
        return gravest(found.verdict for found in self.findings)


def gravest(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=VERDICTS.index, default="clean")


class _CheckedRun(NamedTuple):
    """What is kept of a run once its episodes are let go."""

    run: Run
    findings: list[Found]
    rows: Mapping[str, Row]
    as_planned: Mapping[str, float | None]
    # Whether each discarded answer has its grades, without which nothing is as planned.
    first_answers_graded: bool
    level: Level

    def bearing_on(self, metric: str | None) -> list[Found]:
        """A row of another table may rest on any metric."""
        wanted = (None, metric) if metric in self.rows else (None, *self.rows)
        return [found for found in self.findings if found.finding.metric in wanted]


def audit_figures(
    query: Query,
    verification: Verification,
    witnesses: Sequence[WitnessKey] = (),
    *,
    unpublished: bool = False,
) -> list[AuditedFigure]:
    """The selected runs' published figures and, if asked, their others as they stand."""
    if query.preview:
        raise BadInput("An audit reads the rules on record. Leave out the rules to preview.")
    if faults := verification.integrity.faults:
        return list(_damaged(query, faults[0]))
    auditor = _Auditor(query, verification.replays, verification.integrity.findings, witnesses)
    found = [
        figure
        for publication in read_publications(query.snapshot)
        for figure in auditor.of_publication(publication, _selected(query, publication))
    ]
    return [*found, *auditor.unpublished(found)] if unpublished else found


def audit_draft(query: Query, stream: Stream) -> list[AuditedFigure]:
    """The figures of a publication that is not yet recorded. Raises CheckFailed at any fault."""
    draft = publication_of(cast("Entry[PublicationEvent]", stream.entries[-1]))
    figures = list(_Auditor(query, Replays()).of_publication(draft, draft.figures))
    faults = (found for figure in figures for found in figure.findings if found.verdict == "fault")
    # On record, it would make the ledger fail `verify` for ever.
    if fault := next(faults, None):
        raise CheckFailed(f"A replay fails, so nothing was published. {fault.finding.message}")
    return figures


def _selected(query: Query, publication: Publication) -> list[StatedFigure]:
    ids = query.run_ids if query.filtered else None
    return [each for each in publication.figures if ids is None or ids & {*each.runs}]


def _damaged(query: Query, fault: Fault) -> Iterator[AuditedFigure]:
    """Nothing derived from a damaged record can be trusted, so its figures are only listed."""
    findings = [Found("record", None, Finding("fault", str(fault), fault.position))]
    with suppress(CheckFailed):
        runs = {run.id: run for run in read_runs(query.snapshot, replaced=True)}
        for publication in read_publications(query.snapshot):
            for figure in _selected(query, publication):
                known = [runs[id] for id in figure.runs if id in runs]
                yield AuditedFigure(publication, figure, known, findings)


@dataclass
class _Auditor:
    _query: Query
    _replays: Replays
    # What the checks of integrity found, which is no fault.
    _verified: Sequence[Finding] = ()
    _witnesses: Sequence[WitnessKey] = ()

    @cached_property
    def _publications(self) -> list[Publication]:
        return read_publications(self._query.snapshot)

    def of_publication(
        self, publication: Publication, figures: Sequence[StatedFigure]
    ) -> Iterator[AuditedFigure]:
        if not figures:
            return
        history = history_of(self._query.present, publication)
        ids = {id for figure in figures for id in figure.runs}
        checked = self._check(history, ids, publication.runs, publication.table)
        is_scores = publication.table == SCORES_TABLE
        planned = {} if is_scores else headline_values(AsPlanned(history), publication)
        withheld = [
            Found("erasure", None, finding)
            for finding in self._verified
            if finding.kind == "unchecked" and finding.position == publication.position
        ]
        of_rows = grouped(self._check_rows(history, publication))
        for figure in figures:
            runs = [checked[id] for id in figure.runs]
            if is_scores:
                yield _score(publication, figure, runs[0])
                continue
            findings = [found for run in runs for found in run.bearing_on(figure.metric)]
            known = all(run.first_answers_graded for run in runs)
            yield AuditedFigure(
                publication,
                figure,
                [run.run for run in runs],
                findings + of_rows.get(figure.label, []) + withheld[:1],
                planned[figure.label] if known else None,
                min((run.level for run in runs), key=LEVELS.index, default=None),
            )

    def unpublished(self, audited: Sequence[AuditedFigure]) -> Iterator[AuditedFigure]:
        """The selected runs' scores as they stand, where those are not among the audited."""
        query = self._query
        published = [figure.stated for figure in audited if figure.scores]
        ids = [run.id for run in query.subjects_runs if run.counts]
        history = Query(query.present, as_of=query.snapshot, keep=False)
        for id, checked in self._check(history, ids, ids, SCORES_TABLE).items():
            for metric, row in checked.rows.items():
                same = (
                    each.cells["rules"] == row["rules"] and close(each.value, row["score"])
                    for each in published
                    if (each.runs, each.metric) == ((id,), metric)
                )
                if not any(same):
                    stated = StatedFigure((id,), metric, "", row["score"], {})
                    yield _score(None, stated, checked)

    def _check(
        self, history: Query, ids: Collection[str], together: Collection[str], table: str
    ) -> dict[str, _CheckedRun]:
        """Runs every check on each of these runs, with one run's episodes in memory at a time."""
        published = shown_runs(self._publications, table).union(together)
        siblings, checked = Siblings(history), {}
        for run in (run for run in history.runs if run.id in ids):
            replayed = self._replays.of(history, run)
            audited = AuditedRun(history, run, siblings, published, table, replayed.unreadable)
            findings = [Found("replay", run.id, each) for each in replayed.findings]
            findings += [Found("replay", run.id, each) for each in self._unrepeated(run)]
            for name, check in FIGURE_CHECKS.items():
                findings += [Found(name, run.id, each) for each in check(audited)]
            planned = {metric: audited.as_planned(metric) for metric in audited.rows}
            graded = not any(map(audited.lacks_first_grades, audited.rows))
            level = self._level(history, run)
            checked[run.id] = _CheckedRun(run, findings, audited.rows, planned, graded, level)
        return checked

    def _check_rows(self, history: Query, publication: Publication) -> Iterator[tuple[str, Found]]:
        """What no one run shows, by the label of its row."""
        if isinstance(event := publication.event, TablePublished):
            audited = AuditedTable(history, publication, event, self._publications)
            for name, check in ROW_CHECKS.items():
                for figure, finding in check(audited):
                    cited = finding._replace(position=finding.position or publication.position)
                    yield figure.label, Found(name, figure.cells.get("run"), cited)

    def _unrepeated(self, run: Run) -> list[Finding]:
        """The first search in this run that `verify` could not repeat on this machine."""
        entry, findings = self._query.present.entry, self._verified
        slow = (each for each in findings if each.kind == "unrepeated")
        return [f for f in slow if locate(entry(f.position or 1).stream)[0] == run.id][:1]

    def _level(self, history: Query, run: Run) -> Level:
        if is_witnessed(history.snapshot, run.id, self._witnesses):
            return "witnessed"
        return "registered" if run.registered else "unregistered"


def _score(
    publication: Publication | None, stated: StatedFigure, run: _CheckedRun
) -> AuditedFigure:
    metric = stated.metric or ""
    findings, planned = run.bearing_on(metric), run.as_planned[metric]
    return AuditedFigure(
        publication, stated, [run.run], findings, planned, run.level, run.rows[metric]
    )
