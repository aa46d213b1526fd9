"""The pages of scores, which list together the scores that compare."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import tee

from evalledger.cli.viewer import lists
from evalledger.cli.viewer.listing import LISTED, table_listing
from evalledger.cli.viewer.request import SELECTION, Page, PageRequest
from evalledger.cli.viewer.score_groups import Basis
from evalledger.cli.viewer.sorting import Order
from evalledger.projections.groups import grouped
from evalledger.projections.query import Query, Selection
from evalledger.projections.tables.columns import Row

NAMES = [name for name in LISTED if name.partition("_by_")[0] == "scores"]
_GROUP = ("battery", "metric", "rules", "instrument", "field")


class _WithinGroups(Order):
    """An order that leaves each row in its group, and the groups as they are."""

    def apply(self, rows: Iterable[Row]) -> list[Row]:
        groups = grouped((tuple(map(row.get, _GROUP)), row) for row in rows)
        return [row for own in groups.values() for row in Order.apply(self, own)]


def scores_page(request: PageRequest, name: str) -> Page:
    """The page of `scores`, or of one of its splits. With every column it is a plain table."""
    if "columns" in request.params:
        return lists.table(request, name)
    groups = request.memo.get(
        ("score groups", request.query.scope, *request.only(SELECTION).items()),
        lambda: _runs_by_basis(request.query),
    )
    listing = table_listing(request, name, lambda _: _rows(request, name, groups))
    order = listing.order and _WithinGroups(*listing.order)
    page = lists.table_page(replace(listing, order=order), name)
    siblings = grouped(((basis.battery, basis.metric), basis) for basis in groups)
    values = {
        "description": "Scores that compare stand together. Each leads to its worst answers.",
        "differences": {key: _differences(own) for key, own in siblings.items()},
        "labels": {run.id: run.plan.label for run in request.query.runs},
    }
    return page._replace(values={**page.values, **values})


def _runs_by_basis(query: Query) -> dict[Basis, tuple[str, ...]]:
    """The ids of each group's runs, by battery and then by metric. No episode is read."""
    contexts = map(query.context, query.scored_runs)
    runs = grouped((Basis.of(each, m), each.run.id) for each in contexts for m in each.metrics)
    return {
        basis: tuple(runs[basis])
        for battery in grouped((basis.battery, basis) for basis in runs).values()
        for metric in grouped((basis.metric, basis) for basis in battery).values()
        for basis in metric
    }


def _rows(request: PageRequest, name: str, groups: Mapping[Basis, Sequence[str]]) -> Iterator[Row]:
    """Group after group, so that a page reads only the runs that it shows."""
    read: dict[Sequence[str], Iterable[Row]] = {}
    for basis, ids in groups.items():
        if request.params.get("metric", basis.metric) == basis.metric:
            # A battery's metrics mostly have the same runs, which are then read only once.
            source = read.get(ids) or LISTED[name].source(request.read(Selection(ids)))
            read[ids], rows = tee(source)
            yield from (row for row in rows if row["metric"] == basis.metric)


def _differences(bases: Collection[Basis]) -> list[str]:
    """Names what keeps the groups of one battery and metric apart."""
    parts = [
        {
            "items": each.instrument.items,
            "rubric": each.instrument.rubric,
            "judges": each.instrument.judges,
            "graders": each.instrument.regraded,
            "rules": each.rules,
            "scale": (each.scale, each.lower_is_better),
        }
        for each in bases
    ]
    return [name for name in parts[0] if len({each[name] for each in parts}) > 1]
