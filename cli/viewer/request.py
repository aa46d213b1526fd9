"""One request: what its URL asks for, and the URLs that lead on from it."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from evalledger.cli.options import read_moment
from evalledger.cli.viewer.source import CachedQuery, Memo, every_run
from evalledger.cli.viewer.status import Status
from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import RulesAdopted
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.query import Selection
from evalledger.projections.read_model.model import ReadModel
from evalledger.projections.rules.rule_set import BUILT_IN
from evalledger.projections.state.runs import Run

PAGE = 50
# These go along with every link.
SCOPE = ("rules", "as_of")
SELECTION = ("run", "subject", "battery")


class NotFound(BadInput):
    """The address names something that the ledger does not have."""


class Page(NamedTuple):
    """A template, and the values to render it with."""

    template: str
    title: str
    values: Mapping[str, Any]


class PageRequest:
    """A request's parameters, and the ledger as they describe it."""

    def __init__(
        self,
        present: Snapshot,
        memo: Memo,
        path: str,
        params: Mapping[str, str],
        read_model: ReadModel | None = None,
        status: Status | None = None,
    ) -> None:
        self.status = status or Status()
        self.present, self.memo, self.path, self._read_model = present, memo, path, read_model
        # A form sends its blank fields too.
        self.params = {name: value for name, value in params.items() if value}
        self.scope = {name: self.params[name] for name in SCOPE if name in self.params}

    def accept(self, *names: str) -> None:
        """Refuses any other filter: one that was ignored would seem to have found everything."""
        if unknown := self.params.keys() - {*names, *SCOPE}:
            raise BadInput(f"This page has no filter {min(unknown)!r}. Take it out of the address.")

    def number(self, name: str, default: int = 0) -> int:
        """Reads a parameter as a whole number."""
        text = self.params.get(name, str(default))
        if not (text.isdecimal() and len(text) < 16):
            raise BadInput(f"`{name}` must be a whole number, not {text!r}.")
        return int(text)

    @cached_property
    def selection(self) -> Selection:
        runs, subjects, batteries = (
            [self.params[n]] if n in self.params else [] for n in SELECTION
        )
        return Selection(runs, subjects, batteries)

    @cached_property
    def snapshot(self) -> Snapshot:
        moment = self.scope.get("as_of")
        return self.present.as_of(read_moment(moment)) if moment else self.present

    @cached_property
    def rule_sets(self) -> list[str]:
        recorded = (entry.event.rules for entry in self.present.entries(RulesAdopted))
        return list(dict.fromkeys([*recorded, *BUILT_IN]))

    @cached_property
    def runs(self) -> list[Run]:
        return every_run(self.memo, self.present)

    @cached_property
    def query(self) -> CachedQuery:
        return self.read(self.selection)

    def read(self, selection: Selection) -> CachedQuery:
        """Makes a query of these runs, under the request's rules and time."""
        rules = self.scope.get("rules")
        if rules and rules not in self.rule_sets:
            known = ", ".join(self.rule_sets)
            raise BadInput(f"{rules!r} is no rule set of this ledger. It has {known}.")
        return CachedQuery(
            self.memo,
            self.present,
            selection,
            rules=rules,
            as_of=self.snapshot,
            read_model=self._read_model,
        )

    def one_run(self, id: str) -> tuple[CachedQuery, Run]:
        """Finds a run by its id, with a query of that run alone."""
        if all(run.id != id for run in self.runs):
            raise NotFound(f"There is no run {id!r}.")
        query = self.read(Selection([id]))
        for run in query.runs:
            if run.id == id:
                return query, run
        if heirs := [run.id for run in query.runs]:
            raise NotFound(f"At this point in history, its file is read as {', '.join(heirs)}.")
        raise NotFound(f"Run {id} had not been planned after {self.snapshot.size:,} events.")

    def url(self, *parts: object, **params: object) -> str:
        """Builds an address that keeps the request's rules and time."""
        path = "/" + "/".join(quote(str(part), safe="") for part in parts)
        return _address(path, self.scope | params)

    def table(self, name: str, /, **params: object) -> str:
        """Builds the address of a table's page."""
        return self.url("tables", name, **params)

    def here(self, changes: Mapping[str, object]) -> str:
        """Builds this page's address, with some parameters changed."""
        return _address(self.path, {**self.params, **changes})

    def at(self, path: str, params: Mapping[str, str]) -> "PageRequest":
        """Makes the request for another page, of the same state of the ledger."""
        return PageRequest(self.present, self.memo, path, params, self._read_model, self.status)

    def only(self, names: Collection[str]) -> dict[str, str]:
        """Gives the parameters that have these names."""
        return {name: value for name, value in self.params.items() if name in names}

    def paged(self, rows: Sequence[Any], start: int, size: int = PAGE) -> dict[str, Any]:
        """Links to the pages before and after. `rows` go past this page if there is another."""
        return {
            "earlier": self.here({"from": max(start - size, 0) or None}) if start else None,
            "later": self.here({"from": start + size}) if len(rows) > size else None,
        }


def _address(path: str, params: Mapping[str, object]) -> str:
    given = {name: value for name, value in params.items() if value is not None}
    return f"{path}?{urlencode(given, safe='@:')}" if given else path
