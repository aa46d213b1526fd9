"""The projections' tables, each read once, and what the page needs to label their rows."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from evalledger.ledger.bundle.disclosure import runs_named
from evalledger.ledger.format.content import Tier
from evalledger.projections import groups
from evalledger.projections.analyses.drift.series import in_order
from evalledger.projections.audit.inference import FIELDS
from evalledger.projections.query import Query
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.state.publications import SCORES_TABLE
from evalledger.projections.state.runs import read_runs
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.scores import score_row
from evalledger.runners.audit.tables import ALL_TABLES


def key_of(row: Row, table: str) -> Row:
    """The columns by which `data-key` names a row."""
    return {name: row[name] for name in ALL_TABLES[table].key}


def grouped(rows: Iterable[Row], *columns: str) -> list[list[Row]]:
    """Groups rows by these columns, in the order of each group's first row."""
    return list(groups.grouped((tuple(row[c] for c in columns), row) for row in rows).values())


def protects_weights(rules: RuleSet) -> bool:
    """Whether figures under these rules are equations in something secret."""
    return not set(FIELDS).isdisjoint(rules.protected)


def _score_labels(query: Query, rows: Sequence[Row]) -> Iterator[Row]:
    """For each row, the labels that its run and metric have as a score in this query."""
    wanted = {row["run"] for row in rows}
    runs = {
        id: query.measured(run)
        for run in query.runs
        for id in wanted.intersection((run.id, *run.replaces))
    }
    for row in rows:
        measured, metric = runs[row["run"]], row["metric"]
        score = score_row(measured, metric) if metric in measured.context.metrics else {}
        yield {name: score.get(name) for name in ("relaxed", "low_coverage")}


class Sources:
    """The tables behind a report, each read once."""

    def __init__(self, query: Query) -> None:
        self.query = query
        self.contexts = {run.id: query.context(run) for run in query.runs if run.counts}
        self._tables: dict[str, list[Row]] = {}

    def table(self, name: str) -> list[Row]:
        """Gives a table's rows, with the labels that the page shows beside them."""
        if name not in self._tables:
            rows = ALL_TABLES[name].rows(self.query) if self._worth_reading(name) else ()
            if name == "publications":
                # A report may be for one client, and such a figure tells of the other runs.
                shown = self.query.run_ids
                rows = (row for row in rows if shown.issuperset(row["rests_on"].split()))
            self._tables[name] = [row | self._labels(row, name) for row in rows]
        return self._tables[name]

    def _worth_reading(self, name: str) -> bool:
        """These go over every measurement, even where there is nothing to show."""
        if name == "scores_by_domain":
            return any(e.plan.domain for measured in self.query for e in measured.episodes)
        if name == "drift":
            return any(len(runs) > 1 for runs in in_order(read_runs(self.query.snapshot)).values())
        return True

    def _labels(self, row: Row, table: str) -> Row:
        """A figure that rests on a score with low coverage carries that score's warning."""
        if table.startswith("scores"):
            return {"label": self._distinct_labels.get(row["run"])}
        if table in ("gates", "stops"):
            # They rest on no score, and have a coverage of their own.
            needed = self.contexts[row["run"]].rules.min_coverage
            return {"low_coverage": row["coverage"] is not None and row["coverage"] < needed}
        if table.startswith("stops_by_"):
            return {}
        if table in ("runs", "blocks", "exclusions", "restatements", "publications", "usage"):
            return {}
        whose = row.get("run") or row["instrument"]
        label = "low_coverage" if "run" in row else "pools_low_coverage"
        return {label: self.has_low_coverage(whose, row["rules"], row.get("metric"))}

    def has_low_coverage(self, whose: str, rules: str, metric: str | None) -> bool:
        """Whether a run's score has, or any of an instrument's. Without a metric, in any."""
        return (whose, rules, metric) in self._low_coverage

    @cached_property
    def _distinct_labels(self) -> dict[str, str | None]:
        """The labels from their sources, of runs that these tell from a subject's others."""
        return {
            run.id: run.plan.label
            for runs in in_order(self.query.runs).values()
            if 1 < len(runs) == len({run.plan.label for run in runs})
            for run in runs
        }

    @cached_property
    def _low_coverage(self) -> set[tuple[str, str, str | None]]:
        return {
            (whose, row["rules"], metric)
            for row in self.table("scores")
            if row["low_coverage"]
            for whose in (row["run"], row["instrument"])
            for metric in (row["metric"], None)
        }

    @cached_property
    def all_scripted(self) -> bool:
        """Whether a scripted model took part in every run."""
        return all(row["scripted"] for row in self.table("runs"))

    def labels(self, disclose: Tier) -> list[Row]:
        """Rows of `calibration`. With the labels, they could give protected weights away."""
        return [
            row
            for row in self.table("calibration")
            if disclose == "all" or not protects_weights(self.contexts[row["run"]].rules)
        ]

    def restatements(self) -> Iterator[Row]:
        """Each row with `then`: the labels that its two figures had as scores at the time."""
        query = self.query
        shown = query.run_ids
        for rows in grouped(self.table("restatements"), "position"):
            if (position := rows[0]["position"]) is None:
                before, after = query.at(query.snapshot.size), query
            else:
                before, after = query.at(position - 1), query.at(position)
                # A report may be for one client, and these tell of the other runs.
                if not runs_named(query.snapshot.entry(position).event) <= shown:
                    blank = dict.fromkeys(("reason", "rank_before", "rank_after"))
                    rows = [row | blank for row in rows]
            earlier = [row | {"run": row["replaces"] or row["run"]} for row in rows]
            sides = zip(_score_labels(before, earlier), _score_labels(after, rows), strict=True)
            for row, (first, second) in zip(rows, sides, strict=True):
                yield row | {"then": {"before": first, "after": second}}

    def publications(self) -> Iterator[Row]:
        """Each row with the labels that it had when it was published, and `now`: today's."""
        for rows in grouped(self.table("publications"), "name"):
            if rows[0]["table"] != SCORES_TABLE:
                yield from (row | {"now": {"relaxed": self._relaxed_now(row)}} for row in rows)
                continue
            then = _score_labels(self.query.at(rows[0]["position"]), rows)
            for row, labels, now in zip(rows, then, _score_labels(self.query, rows), strict=True):
                yield row | labels | {"now": now}

    def _relaxed_now(self, row: Row) -> str | None:
        ids = row["rests_on"].split()
        behind = (each for each in self.contexts.values() if any(map(each.run.answers_to, ids)))
        return next((context.relaxed for context in behind if context.relaxed), None)

    def bounds(self, row: Row) -> tuple[float, float] | None:
        """Gives the scale of a row's metric, if it has one."""
        return self.contexts[row["run"]].rules_for(row["metric"]).bounds
