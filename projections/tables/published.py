"""A table's rows as a publication holds them. Publishing, verifying and auditing all start here."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from math import isfinite
from typing import Any, NamedTuple

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import TablePublished, TableRequest

# The package lists every table, and one of them imports this module. So it is read only in calls.
from evalledger.projections import tables
from evalledger.projections.query import Query, Selection
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.state.episodes import Episode
from evalledger.projections.state.publications import MEASURED_UNDER, SCORES_TABLE, Publication
from evalledger.projections.state.runs import Run
from evalledger.projections.tables.columns import RESTS_ON, Kind, Publishable, Row, Table
from evalledger.projections.tables.scores import score_if_any

# Gives the rules to use for a run in place of these.
Changed = Callable[[Run, RuleSet], RuleSet]

_TYPES: dict[Kind, Callable[[Any], Any]] = {
    "text": str,
    "integer": int,
    "flag": bool,
    # An event holds no infinite number, so that is written as a code.
    "number": lambda value: float(value) if isfinite(value) else str(float(value)),
}


class DerivedRow(NamedTuple):
    """A row's publishable cells without its nulls, and what it rests on."""

    runs: tuple[str, ...]
    metric: str | None
    cells: Row


class Among(Query):
    """Some runs of another query, which still says what each run's episodes and rules are."""

    def __init__(
        self,
        whole: Query,
        ids: Collection[str],
        changed: Changed = lambda _, rules: rules,
    ) -> None:
        selection = Selection(list(ids))
        super().__init__(whole.present, selection, as_of=whole.snapshot, method=whole.method)
        self._whole, self._changed = whole, changed
        self._known = {run.id: run for run in whole.runs}

    @cached_property
    def runs(self) -> list[Run]:
        ids = set(self.selection.runs)
        return [run for run in self._known.values() if ids & {run.id, *run.replaces}]

    def rules_of(self, run: Run) -> RuleSet:
        return self._changed(run, self._whole.rules_of(run))

    def context(self, run: Run) -> ScoringContext:
        # Drift reads its baselines from the snapshot, and they too must be the other query's.
        return super().context(self._known.get(run.id, run))

    def episodes(self, run: Run) -> list[Episode]:
        return self._whole.episodes(self._known.get(run.id, run))


def publishable_tables() -> dict[str, tuple[Table, Publishable]]:
    """The tables that `table.published` can hold, by name."""
    return {name: (t, t.publishable) for name, t in tables.TABLES.items() if t.publishable}


def find_publishable(name: str) -> tuple[Table, Publishable]:
    """The table of this name, and what it declares. One that declares nothing is refused."""
    if name not in (known := publishable_tables()):
        listed = ", ".join([SCORES_TABLE, *known])
        raise BadInput(f"{name!r} is not among the tables that can be published: {listed}.")
    return known[name]


def require_options(table: str, given: Iterable[str], taken: Collection[str]) -> None:
    """Refuses an option that would be on record without bearing on the rows."""
    if unknown := set(given).difference(taken):
        raise BadInput(f"--{min(unknown).replace('_', '-')} is not for the table {table}.")


def derive_rows(
    query: Query,
    request: TableRequest,
    changed: Changed = lambda _, rules: rules,
) -> list[DerivedRow]:
    """The rows that a request gives, from a query that holds its runs among any others."""
    table, declared = find_publishable(request.table)
    given = {**request.options, "sides": request.sides, "metric": request.metrics or None}
    require_options(table.name, [n for n in given if given[n] is not None], declared.options)
    among, kinds = Among(query, request.runs, changed), {c.name: c.kind for c in table.columns}
    types = {name: _TYPES[kinds[name]] for name in (*table.key, *declared.names)}
    rows = declared.source(among, request) if declared.source else table.source(among)
    return [
        DerivedRow(
            tuple(row.get(RESTS_ON) or ([row["run"]] if "run" in kinds else request.runs)),
            row.get("metric"),
            {name: plain(row[name]) for name, plain in types.items() if row[name] is not None},
        )
        for row in rows
    ]


def headline_values(query: Query, publication: Publication) -> dict[str, float | None]:
    """By label, the headline of each published row as this query gives it, or None if it does not.

    It is here, and not in `state/`, since it needs the tables. The query may be a subclass with its
    own `runs`, `rules_of` and `episodes`. It must hold the publication's runs, and may hold others.
    """
    event, among = publication.event, Among(query, publication.runs)
    if not isinstance(event, TablePublished):
        return _scores(among, publication)
    ids = set(publication.runs)
    # A corrected import answers for the run that it replaced.
    then = {run.id: id for run in among.runs for id in run.replaces if id in ids}
    key = [name for name in event.key if name not in MEASURED_UNDER]

    def identity(cells: Mapping[str, Any], runs: Iterable[str]) -> Hashable:
        own = {**cells, "run": then.get(cells.get("run", ""), cells.get("run"))}
        # A run's own row stays its row as its history grows. A pool of other runs is another.
        pool = None if "run" in key else frozenset(then.get(id, id) for id in runs)
        return *map(own.get, key), pool

    try:
        rows = derive_rows(query, event.request)
    except BadInput:
        # Such as two sides that are no longer under the same rules.
        rows = []
    found: dict[Hashable, list[Any]] = {}
    for row in rows:
        found.setdefault(identity(row.cells, row.runs), []).append(row.cells.get(event.headline))
    return {f.label: _only(found.get(identity(f.cells, f.runs), [])) for f in publication.figures}


def _scores(query: Query, publication: Publication) -> dict[str, float | None]:
    found = {}
    for figure in publication.figures:
        runs = (run for run in query.runs if run.answers_to(figure.runs[0]))
        rows = [score_if_any(query.measured(run), figure.metric or "") for run in runs]
        found[figure.label] = _only([row["score"] for row in rows])
    return found


def _only(values: Sequence[Any]) -> float | None:
    """A run that turned out to be several has no one figure."""
    return values[0] if len(values) == 1 and isinstance(values[0], int | float) else None
