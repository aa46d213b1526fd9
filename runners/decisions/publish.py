"""Recording figures as published, at a position from which anyone can derive them again."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from evalledger.ledger.errors import BadInput, CheckFailed
from evalledger.ledger.events import Caveat, FiguresPublished, TablePublished, TableRequest
from evalledger.ledger.format.streams import Stream, publication_stream
from evalledger.projections.analyses.comparison.sides import find_sides
from evalledger.projections.audit.checks import INTEGRITY, publications
from evalledger.projections.audit.publications import PublishedRows, PublishedTable, published_rows
from evalledger.projections.audit.verify import check_integrity
from evalledger.projections.query import ONLY_LIMITED, Query
from evalledger.projections.scoring.methods import PRESENT
from evalledger.projections.state.publications import SCORES_TABLE
from evalledger.projections.state.runs import UNGRADED, Run
from evalledger.projections.tables.published import find_publishable, require_options
from evalledger.runners.decisions.decision import require_name


def publication(
    query: Query,
    name: str,
    author: str,
    allowed: Collection[Caveat],
    table: str = SCORES_TABLE,
    metrics: Sequence[str] = (),
    options: Mapping[str, bool | float] | None = None,
) -> Stream:
    """Build a publication's stream. An unfinished run is left out unless it is named."""
    name, author = require_name(name, "NAME"), require_name(author, "--author")
    stream, options = query.snapshot.stream(publication_stream(name)), dict(options or {})
    if stream.entries:
        raise BadInput(f"{name!r} is already published, and stays as it is. Choose another name.")
    taken = () if table == SCORES_TABLE else find_publishable(table)[1].options
    require_options(table, [*options, *(["metric"] if metrics else [])], taken)
    # No new figure rests on an earlier publication, and deriving them all would slow each one more.
    checks = [check for check in INTEGRITY if check is not publications.check]
    if faults := check_integrity(query.snapshot, checks).faults:
        raise CheckFailed(f"The ledger does not verify, so nothing was published: {faults[0]}")
    about: dict[str, Any] = {
        "name": name,
        "author": author,
        "size": query.snapshot.size,
        "method": PRESENT.version,
    }
    if table == SCORES_TABLE:
        scores = _scores(query)
        stream.record(FiguresPublished(figures=scores.figures, **about, **_notes(scores, allowed)))
        return stream
    found = _table(query, table, metrics, options)
    stream.record(
        TablePublished(
            request=found.request,
            key=tuple(found.table.key),
            headline=found.declared.names[0],
            groups=found.groups,
            rows=found.stated,
            **about,
            **_notes(found, allowed),
        )
    )
    return stream


def _selected(query: Query) -> list[Run]:
    named = bool(query.selection.runs)
    runs = [run for run in query.runs if run.counts and (named or run.state == "finished")]
    if not runs:
        raise BadInput(
            "There is no finished run to publish. Finish one with `run STUDY --resume`, or name "
            "an unfinished one with --run."
        )
    return runs


def _scores(query: Query) -> PublishedRows:
    query.require_answers()
    runs = [run for run in _selected(query) if not run.pairwise]
    if not any(run.metrics for run in runs):
        raise BadInput(f"Run {(runs or query.runs)[0].id} has nothing to publish: {UNGRADED}.")
    return published_rows(query, [run for run in runs if run.metrics])


def _table(
    query: Query, table: str, metrics: Sequence[str], options: dict[str, bool | float]
) -> PublishedTable:
    """Runs go on record by id, since what a name such as `bot@latest` stands for changes."""
    sides = _sides(query) if "sides" in find_publishable(table)[1].options else None
    ids = dict.fromkeys((*sides[0], *sides[1]) if sides else (run.id for run in _selected(query)))
    try:
        request = TableRequest(
            table=table, runs=tuple(ids), sides=sides, metrics=tuple(metrics), options=options
        )
    except ValidationError as error:
        flag = "metric" if (where := error.errors()[0]["loc"])[0] == "metrics" else where[1]
        raise BadInput(f"--{flag} has a value that cannot go on record.") from None
    everything = Query(query.present, as_of=query.snapshot)
    found = PublishedTable(everything, request)
    if not found.rows:
        raise BadInput(f"The table {table} has no rows for these runs, so nothing was published.")
    # A run that gives no row would only keep the publication out of a bundle without that run.
    if idle := ids.keys() - {id for group in found.groups for id in group}:
        runs = tuple(id for id in ids if id not in idle)
        found = PublishedTable(everything, request.model_copy(update={"runs": runs}))
    return found


def _sides(query: Query) -> tuple[tuple[str, ...], tuple[str, ...]]:
    if len(query.selection.runs) != 2:
        raise BadInput("A comparison needs its two sides, in order: --run A --run B.")
    a, b = find_sides(query)
    # On record they are named by id, which would let them pass.
    if query.selection.stand_ins([*a, *b]):
        raise BadInput(f"Not published: {ONLY_LIMITED}.")
    return tuple(run.id for run in a), tuple(run.id for run in b)


def _notes(found: PublishedRows | PublishedTable, allowed: Collection[Caveat]) -> dict[str, Any]:
    """What a publication has to mention. A caveat that was not allowed stops it."""
    caveats = found.caveats
    for caveat, cases in caveats.items():
        if caveat not in allowed:
            listed = "".join(f"\n  {case}" for case in cases[:10])
            raise BadInput(
                f"Not published, because of {caveat.replace('_', ' ')}:{listed}\nTo publish all "
                f"the same, and have that on record, add --allow-{caveat.replace('_', '-')}."
            )
    return {"left_out": found.left_out, "unfinished": found.unfinished, "despite": tuple(caveats)}
