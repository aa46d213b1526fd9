"""What a publication says. `publish` and `verify` both get it from here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import FiguresPublished, PublishedFigure
from evalledger.ledger.format.leaves import UPGRADE, Entry
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.ledger.verify import Fault
from evalledger.projections.query import Query
from evalledger.projections.scoring.changes import close
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.scoring.methods import METHODS, PRESENT, Method
from evalledger.projections.state.runs import Run, read_runs
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.scores import score_row

Caveat = Literal["low_coverage", "escalations"]


class PublishedRows(NamedTuple):
    rows: list[Row]
    left_out: tuple[str, ...]
    unfinished: tuple[str, ...]
    method: Method

    @property
    def figures(self) -> tuple[PublishedFigure, ...]:
        names = PublishedFigure.model_fields.keys() - self.method.unpublished
        return tuple(PublishedFigure(**{name: row[name] for name in names}) for row in self.rows)

    @property
    def caveats(self) -> dict[Caveat, list[str]]:
        """What a publisher has to allow in so many words, each with the figures it concerns."""
        found: dict[Caveat, list[str]] = {"escalations": [], "low_coverage": []}
        for row in self.rows:
            which = f"{row['run']} {row['subject']}, {row['metric']}"
            if row["escalated"]:
                found["escalations"].append(f"{which}: {row['escalated']} without a ruling")
            if row["low_coverage"]:
                counted = f"{which}: {row['measured']} of {row['planned']} measured"
                found["low_coverage"].append("; ".join(filter(None, (counted, row["notes"]))))
        return {caveat: cases for caveat, cases in found.items() if cases}


def published_rows(query: Query, runs: Sequence[Run]) -> PublishedRows:
    """These runs' figures, and the runs of their batteries that a reader should know about."""
    batteries, ids = {run.plan.battery for run in runs}, {run.id for run in runs}
    kin = [run for run in read_runs(query.snapshot) if run.plan.battery in batteries]
    rows = [
        score_row(measured, metric)
        for measured in map(query.measured, runs)
        for metric in measured.context.metrics
    ]
    return PublishedRows(
        rows,
        left_out=tuple(run.id for run in kin if run.id not in ids),
        unfinished=tuple(run.id for run in kin if run.state != "finished"),
        method=query.method,
    )


class Unchecked(NamedTuple):
    """A published figure that can be neither confirmed nor refuted from what is at hand."""

    message: str


class Erratum(NamedTuple):
    """A sound publication under an earlier method, and what the present one gives for it."""

    message: str


def check_publication(
    snapshot: Snapshot, entry: Entry[FiguresPublished]
) -> Iterator[PublishedFigure | Unchecked | Erratum | Fault]:
    """Yields each figure that follows from the record, and what is wrong with the rest."""
    published = entry.event

    def fault(message: str) -> Fault:
        return Fault(f"publication {published.name!r}: {message}", entry.position)

    if published.method > PRESENT.version:
        raise BadInput(
            f"{published.name!r} uses method {published.method}, of a newer release. {UPGRADE}"
        )
    if published.method not in METHODS or not 0 < published.size < entry.position:
        yield fault(f"no figure has method {published.method} and position {published.size}")
        return
    query = Query(snapshot, method=METHODS[published.method]).at(published.size)
    ids, sound = {figure.run for figure in published.figures}, []
    runs = {run.id: run for run in query.runs if run.id in ids and run.counts}
    try:
        derived = published_rows(query, list(runs.values()))
    except BadInput as error:
        yield fault(f"the record gives no figure: {error}")
        return
    figures = {(figure.run, figure.metric): figure for figure in derived.figures}
    contexts = {id: ScoringContext.of(run, query.rules_of(run)) for id, run in runs.items()}
    known = [row for row in derived.rows if not contexts[row["run"]].withheld(row["metric"])]
    for claimed in published.figures:
        where = f"{claimed.metric} of run {claimed.run}"
        if (found := figures.get((claimed.run, claimed.metric))) is None:
            yield fault(f"the record has no {where}")
        elif withheld := contexts[claimed.run].withheld(claimed.metric):
            needs = f"{', '.join(withheld)} of {found.rules}"
            yield Unchecked(f"{published.name}: {where} needs the withheld {needs}")
        elif wrong := list(_differences(claimed, found)):
            yield fault(f"{where}: {'; '.join(wrong)}")
        else:
            sound.append(claimed)
    yield from sound
    if sound and query.method != PRESENT:
        yield Erratum(_erratum(published.name, sound, query, runs))
    for run, metric in sorted(figures.keys() - {(f.run, f.metric) for f in published.figures}):
        yield fault(f"it omits {metric} of run {run}")
    for caveat in sorted(derived._replace(rows=known).caveats.keys() - set(published.despite)):
        yield fault(f"it does not declare its {caveat.replace('_', ' ')}")
    stated = tuple(
        tuple(run for run in listed if not snapshot.hides(run))
        for listed in (published.left_out, published.unfinished)
    )
    if (derived.left_out, derived.unfinished) != stated:
        yield fault("it misstates which runs it leaves out, or which had not finished")


def _erratum(
    name: str, figures: Sequence[PublishedFigure], query: Query, runs: Mapping[str, Run]
) -> str:
    old = query.method
    lines = [f"{name} was published under method {old.version}. {old.erratum}"]
    for published in figures:
        measured = replace(query.measured(runs[published.run]), method=PRESENT)
        now = score_row(measured, published.metric)
        changes = [
            f"{field} {_number(now[field])} (published: {_number(said)})"
            for field, said in published
            if field not in old.unpublished and not _same(said, now[field])
        ]
        if now["gaps"] and now["worst"] is not None and "worst" in old.unpublished:
            changes.append(f"worst {_number(now['worst'])} and best {_number(now['best'])}")
        gives = ", ".join(changes) or "the same"
        lines.append(f"{published.run} {published.metric}: method {PRESENT.version} gives {gives}.")
    return "\n  ".join(lines)


def _number(value: float | None) -> str:
    return "none" if value is None else f"{value:.6g}"


def _same(said: Any, value: Any) -> bool:
    return bool(said == value or (isinstance(said, float) and close(said, value)))


def _differences(claimed: PublishedFigure, found: PublishedFigure) -> Iterator[str]:
    for name, said in claimed:
        if not _same(said, value := getattr(found, name)):
            yield f"{name} is published as {said}, but the record gives {value}"
