"""The projections' tables, each read once, and what the page needs to label their rows."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from evalledger.cli.formats import Row
from evalledger.projections.footing import Footing
from evalledger.projections.history import read_runs
from evalledger.projections.reading import Reading
from evalledger.projections.tables import TABLES

# The columns by which `data-key` names a row, as far as its table has them.
_KEYS = (
    *("run", "instrument", "rules", "metric", "domain", "item", "repeat", "condition", "judge"),
    *("check", "target", "statistic", "over", "finding", "measure", "effect", "behaviour"),
    *("status", "cause", "position", "name", "role", "strength"),
)
_FURTHER_KEYS = {"exclusions": ("reason",), "passes": ("k",), "blocks": ("provider",)}


def key_of(row: Row, table: str) -> Row:
    names = {*_KEYS, *_FURTHER_KEYS.get(table, ())}
    return {name: row[name] for name in TABLES[table].names if name in names}


def grouped(rows: Iterable[Row], *columns: str) -> list[list[Row]]:
    """In the order of their first rows."""
    groups: dict[tuple[Any, ...], list[Row]] = defaultdict(list)
    for row in rows:
        groups[tuple(row[column] for column in columns)].append(row)
    return list(groups.values())


def _score_labels(reading: Reading) -> dict[tuple[str, str], Row]:
    return {
        (row["run"], row["metric"]): {name: row[name] for name in ("relaxed", "low_coverage")}
        for row in TABLES["scores"].rows(reading)
    }


class Sources:
    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.footings = {
            run.id: Footing.of(run, reading.rules_of(run)) for run in reading.runs if run.counts
        }
        self._tables: dict[str, list[Row]] = {}

    def table(self, name: str) -> list[Row]:
        if name not in self._tables:
            rows = TABLES[name].rows(self.reading) if self._worth_reading(name) else ()
            self._tables[name] = [row | self._labels(row, name) for row in rows]
        return self._tables[name]

    def _worth_reading(self, name: str) -> bool:
        """These go over every measurement, even where there is nothing to show."""
        if name == "scores_by_domain":
            return any(e.plan.domain for measured in self.reading for e in measured.episodes)
        if name == "drift":
            runs = read_runs(self.reading.snapshot)
            series = Counter((run.subject.name, run.plan.battery) for run in runs)
            return max(series.values(), default=0) > 1
        return True

    def _labels(self, row: Row, table: str) -> Row:
        """A figure that rests on a score with low coverage carries that score's warning."""
        if "low_coverage" in row or table in ("runs", "blocks", "exclusions"):
            return {}
        whose = row.get("run") or row["instrument"]
        label = "low_coverage" if "run" in row else "pools_low_coverage"
        return {label: (whose, row["rules"], row.get("metric")) in self._thin}

    @cached_property
    def _thin(self) -> set[tuple[str, str, str | None]]:
        return {
            (whose, row["rules"], metric)
            for row in self.table("scores")
            if row["low_coverage"]
            for whose in (row["run"], row["instrument"])
            for metric in (row["metric"], None)
        }

    def restatements(self) -> Iterator[Row]:
        """Each row with `then`: the labels that its two figures had as scores at the time."""
        reading = self.reading
        for rows in grouped(self.table("restatements"), "position"):
            if (position := rows[0]["position"]) is None:
                before, after = reading.at(reading.snapshot.size), reading
            else:
                before, after = reading.at(position - 1), reading.at(position)
            sides = {"before": _score_labels(before), "after": _score_labels(after)}
            for row in rows:
                key, neither = (row["run"], row["metric"]), {"relaxed": None}
                yield row | {"then": {side: of.get(key, neither) for side, of in sides.items()}}

    def bounds(self, row: Row) -> tuple[float, float] | None:
        return self.footings[row["run"]].rules_for(row["metric"]).bounds
