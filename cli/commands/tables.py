"""The table commands."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from enum import StrEnum
from math import isfinite
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from evalledger.cli import gates
from evalledger.cli.options import Format, FormatOption, MetricsOption, View, with_flags
from evalledger.cli.terminal.formats import WRITERS, Row
from evalledger.cli.terminal.layouts import LAYOUTS
from evalledger.cli.terminal.output import out
from evalledger.ledger.errors import BadInput

if TYPE_CHECKING:
    from evalledger.projections.query import Query


class By(StrEnum):
    domain = "domain"


ByOption = Annotated[By | None, Option("--by", case_sensitive=False, help="Split each figure.")]


class ByItem(StrEnum):
    item = "item"


ByItemOption = Annotated[ByItem | None, Option("--by", help="List each change.")]
LowCoverageOption = Annotated[
    bool, Option("--fail-on-low-coverage", help="Exit 1 if too much of a plan is unmeasured.")
]


def rows_of(name: str, query: "Query") -> Iterable[Row]:
    from evalledger.projections.tables import TABLES

    return TABLES[name].rows(query)


def write(name: str, rows: Iterable[Row], format: Format, title: str | None = None) -> None:
    from evalledger.projections.tables import TABLES

    if format == Format.table:
        LAYOUTS[name].show(rows, title)
    else:
        names = TABLES[name].names
        WRITERS[format](names, ({column: row[column] for column in names} for row in rows))


def beneath(name: str, query: "Query", title: str, metrics: Sequence[str] = ()) -> None:
    """A table that explains the one above it, where it has anything to say."""
    wanted = (row for row in rows_of(name, query) if not metrics or row["metric"] in metrics)
    write_beneath(name, (row | {"relaxed": None, "scripted": None} for row in wanted), title)


def write_beneath(name: str, rows: Iterable[Row], title: str) -> None:
    if rows := list(rows):
        out()
        write(name, rows, Format.table, title)


def print_scores(
    query: "Query",
    format: Format = Format.table,
    by: By | None = None,
    metrics: Sequence[str] = (),
) -> list[Row]:
    name = f"scores_by_{by}" if by else "scores"
    rows = of_metrics(list(rows_of(name, query)), metrics)
    write(name, rows, format, "Scores")
    if format == Format.table:
        beneath("exclusions", query, "In no figure", metrics)
        beneath("blocks", query, "Blocked by a provider")
    return rows


def of_metrics(rows: list[Row], metrics: Sequence[str]) -> list[Row]:
    require_metrics(metrics, {row["metric"] for row in rows})
    return [row for row in rows if not metrics or row["metric"] in metrics]


def require_metrics(metrics: Sequence[str], known: set[str]) -> None:
    from evalledger.projections.state.runs import did_you_mean

    for name in set(metrics) - known:
        raise BadInput(f"No selected run has the metric {name!r}. {did_you_mean(name, known)}")


def show_scores(location: str, runs: Sequence[str]) -> None:
    with View(location, run=list(runs)).open() as query:
        print_scores(query)


@with_flags
def scores(
    view: View,
    by: ByOption = None,
    metric: MetricsOption = None,
    fail_below: Annotated[
        float | None,
        Option(metavar="SCORE", help="Exit 1 if a score is lower, and 5 if gaps leave that open."),
    ] = None,
    fail_on_low_coverage: LowCoverageOption = False,
    format: FormatOption = Format.table,
) -> None:
    """Each run's score, with its interval and coverage."""
    if fail_below is not None and not isfinite(fail_below):
        raise BadInput("--fail-below needs a number.")
    with view.open() as query:
        rows = print_scores(query, format, by, metric or ())
        results = gates.coverage(rows) if fail_on_low_coverage else []
        if fail_below is not None:
            results += gates.threshold(query, rows, fail_below)
    gates.conclude(results)


@with_flags
def compare(
    view: View,
    run_a: Annotated[
        str, Argument(metavar="RUN_A", help="The baseline: a run, NAME@latest or NAME@all.")
    ],
    run_b: Annotated[str, Argument(metavar="RUN_B")],
    metric: MetricsOption = None,
    by: ByItemOption = None,
    fail_on_regression: Annotated[
        bool,
        Option("--fail-on-regression", help="Exit 1 if B is worse, and 5 if that is inconclusive."),
    ] = False,
    margin: Annotated[
        float | None, Option(metavar="POINTS", help="Demand proof that any drop is smaller.")
    ] = None,
    shared_items: Annotated[
        bool, Option("--shared-items", help="Compare only the items that both sides planned.")
    ] = False,
    fail_on_low_coverage: LowCoverageOption = False,
    format: FormatOption = Format.table,
) -> None:
    """The difference of two runs, B minus A, and whether B is worse."""
    from evalledger.projections.tables.comparison import Comparison, Options

    if margin is not None and not (isfinite(margin) and margin >= 0):
        raise BadInput("--margin is the largest drop that you accept, in points: 0 or more.")
    with replace(view, run=[run_a, run_b]).open() as query:
        comparison = Comparison(query, Options(metric or (), margin, shared_items))
        rows = list(comparison.rows())
        items = list(comparison.by_item()) if by else []
    if not by or format == Format.table:
        write("compare", rows, format)
    if by and format == Format.table:
        changed = [row for row in items if row["delta"]]
        write_beneath("compare_by_item", changed, "Changed")
        out(f"{len(items) - len(changed):,} of {len(items):,} paired scores are the same.")
    elif by:
        write("compare_by_item", items, format)
    results = gates.coverage(rows) if fail_on_low_coverage else []
    gates.conclude(results + (gates.regression(comparison, rows) if fail_on_regression else []))


def _plain(name: str, help: str) -> Callable[..., None]:
    def command(view: View, format: FormatOption = Format.table) -> None:
        with view.open() as query:
            write(name, rows_of(name, query), format)

    command.__doc__ = help
    return with_flags(command)


def _splittable(name: str, help: str, *splits: str) -> Callable[..., None]:
    def command(view: View, by: str | None = None, format: FormatOption = Format.table) -> None:
        table = f"{name}_by_{by}" if by else name
        with view.open() as query:
            write(table, rows_of(table, query), format)

    choices = StrEnum("By", splits)  # type: ignore[misc]
    option = Option("--by", case_sensitive=False, help="Split the table.")
    command.__annotations__["by"] = Annotated[choices | None, option]
    command.__doc__ = help
    return with_flags(command)


COMMANDS = {
    "runs": _plain("runs", "The runs, and how far each has got."),
    "scores": scores,
    "reliability": _splittable("reliability", "How well the judges agree.", "domain"),
    "gap": _splittable(
        "gap", "Claims of success beside the artifacts.", "domain", "strength", "item"
    ),
    "measurements": _plain("measurements", "Each episode's status and score."),
    "grades": _plain("grades", "Every grade, and why it counts or does not."),
    "exclusions": _plain("exclusions", "What was not measured, and why."),
    "claims": _plain("claims", "Imported sources' own figures beside ours."),
    "blocks": _plain("blocks", "Calls that providers blocked."),
    "passes": _plain("passes", "pass@k and pass^k, for runs with repeats."),
    "effects": _plain("effects", "An experiment's effects, paired by seed."),
    "cells": _plain("cells", "An experiment's mean in each condition."),
    "framing": _plain("framing", "How self-reports vary with their wording."),
    "associations": _plain("associations", "How self-reports move with behaviour."),
    "behaviour": _plain("behaviour", "What each agent's episode did."),
    "compare": compare,
    "restatements": _splittable("restatements", "Each restatement, before and after.", "item"),
    "publications": _plain("publications", "What was published, and what superseded it."),
    "rules": _plain("rules", "The rule sets on record."),
}
