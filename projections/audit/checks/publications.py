"""Each published figure follows from the record, and each publication states what it must."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import FiguresPublished, PublishedFigure
from evalledger.ledger.format.leaves import UPGRADE, Entry
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.audit.checks.base import Finding
from evalledger.projections.audit.publications import published_rows
from evalledger.projections.query import Query
from evalledger.projections.scoring.changes import close
from evalledger.projections.scoring.methods import METHODS, PRESENT
from evalledger.projections.state.runs import Run
from evalledger.projections.tables.scores import score_row


def check(query: Query) -> Iterator[Finding]:
    """Derives each publication again, under its own method and from the events before it."""
    for entry in query.snapshot.entries(FiguresPublished):
        yield from _check_one(query.snapshot, entry)


def _check_one(snapshot: Snapshot, entry: Entry[FiguresPublished]) -> Iterator[Finding]:
    published, at = entry.event, entry.position

    def fault(message: str) -> Finding:
        return Finding("fault", f"publication {published.name!r}: {message}", at)

    if published.method > PRESENT.version:
        raise BadInput(
            f"{published.name!r} uses method {published.method}, of a newer release. {UPGRADE}"
        )
    if published.method not in METHODS or not 0 < published.size < at:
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
    contexts = {id: query.context(run) for id, run in runs.items()}
    known = [row for row in derived.rows if not contexts[row["run"]].withheld(row["metric"])]
    for claimed in published.figures:
        where = f"{claimed.metric} of run {claimed.run}"
        if (found := figures.get((claimed.run, claimed.metric))) is None:
            yield fault(f"the record has no {where}")
        elif withheld := contexts[claimed.run].withheld(claimed.metric):
            needs = f"{', '.join(withheld)} of {found.rules}"
            yield Finding("unchecked", f"{published.name}: {where} needs the withheld {needs}", at)
        elif wrong := list(_differences(claimed, found)):
            yield fault(f"{where}: {'; '.join(wrong)}")
        else:
            sound.append(claimed)
            yield Finding("derived", f"{published.name}: {where}", at)
    if sound and query.method != PRESENT:
        yield Finding("erratum", _erratum(published.name, sound, query, runs), at)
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
    return bool(stated == value or (isinstance(stated, float) and close(stated, value)))


def _differences(claimed: PublishedFigure, found: PublishedFigure) -> Iterator[str]:
    for name, stated in claimed:
        if not _same(stated, value := getattr(found, name)):
            yield f"{name} is published as {stated}, but the record gives {value}"
