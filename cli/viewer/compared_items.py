"""The items of a comparison: their list, and one item's answers side by side."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter

from evalledger.cli.viewer.answers import Answer, common_task
from evalledger.cli.viewer.request import PAGE, NotFound, Page, PageRequest
from evalledger.cli.viewer.sorting import order_of
from evalledger.cli.viewer.source import CachedQuery
from evalledger.ledger.errors import BadInput
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.comparison import COMPARE, ComparedItem, Comparison

# The parameters that describe the list. An item's page keeps them, for Previous and Next.
LISTING = ("a", "b", "battery", "metric", "domain", "change", "sort")
SORTABLE = {name: itemgetter(name) for name in ("item", "domain", "score_a", "score_b", "delta")}
CHANGES = {
    "worse": "B is worse",
    "better": "B is better",
    "same": "The same",
    "missing": "A score is missing",
}


class ItemList:
    """The comparison that an address describes, and its items on one metric."""

    def __init__(self, request: PageRequest) -> None:
        params, self._request = request.params, request
        self.query = query = request.read(
            replace(request.selection, runs=[params["a"], params["b"]])
        )
        pair = query.scope, params["a"], params["b"], params.get("battery")
        self.summary = request.memo.get(("compare", pair), lambda: list(COMPARE.rows(query)))
        metrics = [row["metric"] for row in self.summary]
        self.metric = metric = params.get("metric", metrics[0])
        if metric not in metrics:
            raise BadInput(f"These runs have no metric {metric!r}. They have {', '.join(metrics)}.")
        if (change := params.get("change")) not in (None, *CHANGES):
            raise BadInput(f"`change` must be one of {', '.join(CHANGES)}, not {change!r}.")
        every = request.memo.get(("paired", pair, metric), lambda: _items(query, metric))
        domain = params.get("domain")
        in_domain = [item for item in every if domain in (None, item.row["domain"])]
        self.counts = Counter(item.change for item in in_domain)
        self.items = [item for item in in_domain if change in (None, item.change)]
        if order := order_of(request, SORTABLE):
            rows = order.apply(item.row | {"compared": item} for item in self.items)
            self.items = [row["compared"] for row in rows]

    def url(self, item: ComparedItem) -> str:
        """Gives an item's address. It names a run, since an id may be another item's elsewhere."""
        first = (item.b or item.a)[0]
        where = self._request.only(LISTING) | {"item": first.item, "of": first.context.run.id}
        return self._request.url("compare", "item", **where)

    def find(self, id: str, run: str | None) -> int:
        """Gives the place in the list of the item with this id in that run, or else in B or A."""
        for side in ("b", "a"):
            for at, item in enumerate(self.items):
                places = getattr(item, side)
                if any(each.item == id and run in (None, each.context.run.id) for each in places):
                    return at
        raise NotFound(f"This comparison lists no item {id!r}.")


def _items(query: CachedQuery, metric: str) -> list[ComparedItem]:
    """The largest difference first, and last those without one."""
    items = Comparison(query, [metric]).items(metric)

    def order(item: ComparedItem) -> tuple[float, ...]:
        delta = item.row["delta"]
        return (1,) if delta is None else (-abs(delta), delta)

    return sorted(items, key=order)


def item_page(request: PageRequest) -> Page:
    """The page of one item's answers on both sides of a comparison."""
    request.accept(*LISTING, "item", "of", "from")
    if lacking := [name for name in ("a", "b", "item") if name not in request.params]:
        raise BadInput(f"The address needs `{lacking[0]}`. Choose an item in a comparison.")
    listed, start = ItemList(request), request.number("from")
    at = listed.find(request.params["item"], request.params.get("of"))
    items, item = listed.items, listed.items[at]
    answers = {
        side: [Answer(listed.query, p.context, p.episode) for p in places[start : start + PAGE]]
        for side, places in (("a", item.a), ("b", item.b))
    }
    back = request.only(LISTING) | {"from": at // PAGE * PAGE or None}
    values = {
        "item": item,
        "change": CHANGES[item.change],
        "metric": listed.metric,
        "judges": next(row["judges"] for row in listed.summary if row["metric"] == listed.metric),
        "answers": answers,
        "names": {side: _name(request, side, listed.summary[0]) for side in "ab"},
        "common": common_task([*answers["a"], *answers["b"]]),
        "back": request.url("compare", **back) + "#items",
        "at": at,
        "carried": {"list": request.url("compare", **request.only(LISTING)), "row": at},
        "listed": len(items),
        "narrowed": CHANGES.get(request.params.get("change", "")),
        "previous": listed.url(items[at - 1]) if at else None,
        "next": listed.url(items[at + 1]) if at + 1 < len(items) else None,
        "more": request.paged(max(item.a, item.b, key=len)[start:], start)["later"],
    }
    return Page("compared_item", f"Item {item.row['item']}", values)


def _name(request: PageRequest, side: str, summary: Row) -> str:
    ids: Sequence[str] = summary[f"run_{side}"].split()
    return ", ".join(dict.fromkeys(run.subject.name for run in request.runs if run.id in ids))
