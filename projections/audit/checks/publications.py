"""Each published figure follows from the record, and each publication states what it must."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import FiguresPublished, PublishedFigure, TablePublished
from evalledger.ledger.format.leaves import UPGRADE
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.audit.checks.base import Finding
from evalledger.projections.audit.publications import PublishedRows, PublishedTable, published_rows
from evalledger.projections.query import Query
from evalledger.projections.scoring.changes import close
from evalledger.projections.scoring.methods import METHODS, PRESENT
from evalledger.projections.state.publications import (
    PublicationEvent,
    label,
    read_publications,
    table_figures,
)
from evalledger.projections.state.runs import Run
from evalledger.projections.tables.published import publishable_tables
from evalledger.projections.tables.scores import score_row


def check(query: Query) -> Iterator[Finding]:
    """Derives each publication again, under its own method and from the events before it."""
    for publication in read_publications(query.snapshot):
        yield from _check_one(query.snapshot, publication.event, publication.position)


def _fault(published: PublicationEvent, at: int, message: str) -> Finding:
    return Finding("fault", f"publication {published.name!r}: {message}", at)


def _check_one(snapshot: Snapshot, published: PublicationEvent, at: int) -> Iterator[Finding]:
    if published.method > PRESENT.version:
        raise BadInput(
            f"{published.name!r} uses method {published.method}, of a newer release. {UPGRADE}"
        )
    method, of_table = METHODS.get(published.method), isinstance(published, TablePublished)
    if not method or (of_table and not method.any_table) or not 0 < published.size < at:
        impossible = f"no figure has method {published.method} and position {published.size}"
        yield _fault(published, at, impossible)
        return
    query = Query(snapshot, method=method, keep=False).at(published.size)
    if isinstance(published, TablePublished):
        yield from _check_table(query, published, at)
    else:
        yield from _check_scores(query, published, at)


def _check_scores(query: Query, published: FiguresPublished, at: int) -> Iterator[Finding]:
    fault = partial(_fault, published, at)
    ids, sound = {figure.run for figure in published.figures}, []
    runs = {run.id: run for run in query.runs if run.id in ids and run.counts}
    try:
        derived = published_rows(query, list(runs.values()))
    except BadInput as error:
        yield fault(f"the record gives no figure: {error}")
        return
    figures = {(figure.run, figure.metric): figure for figure in derived.figures}
    contexts = {id: query.context(run) for id, run in runs.items()}
    known = [row for row in derived.rows if not contexts[row["run"]].withheld(row["metric"])]
    for claimed in published.figures:
        where = f"{claimed.metric} of run {claimed.run}"
        if (found := figures.get((claimed.run, claimed.metric))) is None:
            yield fault(f"the record has no {where}")
        elif withheld := contexts[claimed.run].withheld(claimed.metric):
            needs = f"{', '.join(withheld)} of {found.rules}"
            yield Finding("unchecked", f"{published.name}: {where} needs the withheld {needs}", at)
        elif wrong := list(_differences(dict(claimed), dict(found))):
            yield fault(f"{where}: {'; '.join(wrong)}")
        else:
            sound.append(claimed)
            yield Finding("derived", f"{published.name}: {where}", at)
    if sound and query.method != PRESENT:
        yield Finding("erratum", _erratum(published.name, sound, query, runs), at)
    for run, metric in sorted(figures.keys() - {(f.run, f.metric) for f in published.figures}):
        yield fault(f"it omits {metric} of run {run}")
    yield from map(fault, _unmentioned(query.snapshot, published, derived._replace(rows=known)))


def _check_table(query: Query, published: TablePublished, at: int) -> Iterator[Finding]:
    name, table, fault = published.name, published.request.table, partial(_fault, published, at)
    if table not in publishable_tables():
        raise BadInput(f"{name!r} is of the table {table}, of a newer release. {UPGRADE}")
    try:
        derived = PublishedTable(query, published.request)
    except BadInput as error:
        yield fault(f"the record gives no rows: {error}")
        return
    key = tuple(derived.table.key)
    if (published.key, published.headline) != (key, derived.declared.names[0]):
        yield fault(f"it misstates the key or the headline of {table}")
        return
    lacking = list(derived.declared.lacks(query, derived.runs))

    def needs(runs: Sequence[str], metric: str | None) -> str:
        withheld = ", ".join(derived.withheld(runs, metric))
        return " and ".join([*lacking, *filter(None, [withheld and f"the withheld {withheld}"])])

    rows = {tuple(map(row.cells.get, key)): row for row in derived.rows}
    for claimed in table_figures(published):
        where = f"{table} of {claimed.label}"
        found = rows.pop(tuple(map(claimed.cells.get, key)), None)
        # What a row needs is the record's to say, wherever the record has the row.
        if absent := needs((found or claimed).runs, (found or claimed).metric):
            yield Finding("unchecked", f"{name}: {where} needs {absent}", at)
        elif found is None:
            yield fault(f"the record has no {where}, or not so many")
        elif (claimed.runs, claimed.metric) != (found.runs, found.metric):
            yield fault(f"{where}: it misstates the runs or the metric that it rests on")
        elif wrong := list(_differences(claimed.cells, found.cells)):
            yield fault(f"{where}: {'; '.join(wrong)}")
        else:
            yield Finding("derived", f"{name}: {where}", at)
    for row in rows.values():
        omits = f"it omits {table} of {label(row.cells, key)}"
        if absent := needs(row.runs, row.metric):
            yield Finding("unchecked", f"{name}: whether {omits} needs {absent}", at)
        else:
            yield fault(omits)
    yield from map(fault, _unmentioned(query.snapshot, published, derived))


def _unmentioned(
    snapshot: Snapshot, published: PublicationEvent, derived: PublishedRows | PublishedTable
) -> Iterator[str]:
    for caveat in sorted(derived.caveats.keys() - set(published.despite)):
        yield f"it does not declare its {caveat.replace('_', ' ')}"
    stated = tuple(
        tuple(run for run in listed if not snapshot.hides(run))
        for listed in (published.left_out, published.unfinished)
    )
    if (derived.left_out, derived.unfinished) != stated:
        yield "it misstates which runs it leaves out, or which had not finished"


def _erratum(
    name: str, figures: Sequence[PublishedFigure], query: Query, runs: Mapping[str, Run]
) -> str:
    old = query.method
    lines = [f"{name} was published under method {old.version}. {old.erratum}"]
    for published in figures:
        measured = replace(query.measured(runs[published.run]), method=PRESENT)
        now = score_row(measured, published.metric)
        changes = [
            f"{field} {_number(now[field])} (published: {_number(stated)})"
            for field, stated in published
            if field not in old.unpublished and not _same(stated, now[field])
        ]
        if now["gaps"] and now["worst"] is not None and "worst" in old.unpublished:
            changes.append(f"worst {_number(now['worst'])} and best {_number(now['best'])}")
        gives = ", ".join(changes) or "the same"
        lines.append(f"{published.run} {published.metric}: method {PRESENT.version} gives {gives}.")
    return "\n  ".join(lines)


def _number(value: float | None) -> str:
    return "none" if value is None else f"{value:.6g}"


def _same(stated: Any, value: Any) -> bool:
    numbers = isinstance(stated, float) and isinstance(value, int | float)
    return bool(stated == value or (numbers and close(stated, value)))


def _differences(claimed: Mapping[str, Any], found: Mapping[str, Any]) -> Iterator[str]:
    for name in {**claimed, **found}:
        if not _same(stated := claimed.get(name), value := found.get(name)):
            yield f"{name} is published as {stated}, but the record gives {value}"
