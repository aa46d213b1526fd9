"""How a table declares itself, and the columns that many tables share.

A table is a file in this folder, and a line in `projections/catalog.py`. It is then a command, a
Parquet file, a page of the viewer and a name for `ledger.table()`:

    def _sizes(query: Query) -> Iterator[Row]:
        for scored in query:
            yield c.about(scored.context) | {"episodes": len(scored.episodes)}

    SIZES = Table(
        "sizes",
        "One row per run.",
        (c.RUN, c.SUBJECT, Column("episodes", "integer", "How many are planned.")),
        _sizes,
        key=["run"],
    )

    Entry("sizes", "sizes", "How large each run is.")  # in the catalog

With `publishable=Publishable("episodes")`, `publish NAME --table sizes` puts its rows on record.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple
from urllib.parse import quote

from evalledger.ledger.events import PlannedEpisode, TableRequest
from evalledger.projections.query import Query
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.scoring.instruments import Instrument
from evalledger.projections.scoring.methods import PRESENT
from evalledger.projections.scoring.quotas import draw_notes
from evalledger.projections.state.runs import Run
from evalledger.projections.statistics import Estimate
from evalledger.projections.tables.layout import Layout, names
from evalledger.projections.tables.layout import Row as Row

Kind = Literal["text", "integer", "number", "flag", "time"]


class Column(NamedTuple):
    """A column's name, type and description."""

    name: str
    kind: Kind
    description: str


# Beside its columns, a source's row may hold the ids of the runs that it rests on. Without them
# it rests on its `run`, and without that on every selected run.
RESTS_ON = "rests_on"


@dataclass(frozen=True)
class Publishable:
    """What `publish --table` records of a table, beside its key. All of it is public for ever."""

    # Such as "rate, ci_low, ci_high": numbers, flags and codes, never prose. The first is the
    # headline. A release that changes this list, or a formula behind it, needs a new method.
    columns: str
    # The rows, where they depend on a request's `sides`, `metric` or options, and which it takes.
    source: Callable[[Query, TableRequest], Iterable[Row]] | None = None
    options: Sequence[str] = ()
    # Whether its figures need the rules' `weighting`, which a bundle may withhold.
    weighted: bool = True
    # What these runs' rows are derived from, other than rules, and the record at hand lacks.
    lacks: Callable[[Query, Sequence[Run]], Iterable[str]] = lambda *_: ()

    @property
    def names(self) -> list[str]:
        return names(self.columns)


@dataclass(frozen=True)
class Table:
    """A table: its columns, the function that gives its rows, and how it is shown."""

    name: str
    description: str
    columns: tuple[Column, ...]
    source: Callable[[Query], Iterable[Row]]
    # The columns that name a row.
    key: Sequence[str]
    # Without one, a terminal shows every column.
    layout: Layout | None = None
    # The values of `--by`. Each gives a table of its own, named NAME_by_VALUE.
    by: Mapping[str, "Table"] = field(default_factory=dict)
    # Whether it has a Parquet file and a page in the viewer. A comparison needs two runs named.
    exported: bool = True
    # Whether the viewer offers that page. A filter on a table of text would read all of it.
    browsable: bool = True
    publishable: Publishable | None = None

    def __post_init__(self) -> None:
        # Every table of episodes can be joined to every other. It is last, so no column moves.
        if {*OF_EPISODE} <= {*self.columns} and EPISODE_KEY not in self.columns:
            object.__setattr__(self, "columns", (*self.columns, EPISODE_KEY))

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def rows(self, query: Query) -> Iterable[Row]:
        """Exactly the declared columns, in their order."""
        names = self.names
        return ({name: row[name] for name in names} for row in self.source(query))


RUN = Column("run", "text", "The run's id.")
SUBJECT = Column("subject", "text", "The name of what was measured.")
BATTERY = Column("battery", "text", "The battery's name.")
METRIC = Column("metric", "text", "`score` where a battery has one metric.")
DOMAIN = Column("domain", "text", "The item's domain, if it has one.")
RULES = Column("rules", "text", "The rule set, as NAME@VERSION.")
DATE = Column("date", "time", "When the run was planned, or its source's own date.")
ITEM = Column("item", "text", "The item's id.")
REPEAT = Column("repeat", "integer", "Which repeat of the item.")
CONDITION = Column("condition", "text", "The experimental condition, if there is one.")
EPISODE_KEY = Column(
    "episode_key", "text", "The item, repeat and condition in one. Join on it and `run`."
)
LABEL = Column("label", "text", "The run's name: its `--label`, or its source's own.")
ABSENT = Column("absent", "text", "`erased` or `withheld`, where the text is.")
POSITION = Column("position", "integer", "The event's place in the ledger, from 1.")
COVERAGE = Column("coverage", "number", "Measured episodes as a share of those planned.")
OF_METRIC = (RUN, SUBJECT, BATTERY, METRIC)
OF_EPISODE = (RUN, SUBJECT, ITEM, REPEAT, CONDITION)
INTERVAL = (
    Column("ci_low", "number", "The lower end of the 95% interval."),
    Column("ci_high", "number", "The upper end of the 95% interval."),
)
WORST_AND_BEST = (
    Column(
        "worst", "number", "The score with every gap at the bottom of the range, if it has one."
    ),
    Column("best", "number", "The score with every gap at the top of the range, if it has one."),
)
POOLED = (
    Column("runs", "integer", "How many runs are pooled."),
    Column("date", "time", "The latest of their dates."),
    Column("instrument", "text", "Runs are pooled only where this is the same."),
    Column("method_version", "integer", "The version of the formulas."),
)
HOW = (
    Column("method", "text", "The estimator and its interval."),
    Column("reason", "text", "Why the value or its interval is missing."),
)
DRAWN = Column("drawn", "text", "Says so where `--limit` or quotas chose its items.")
LABELS = (
    Column("relaxed", "text", "The default protections that the rule set gives up."),
    Column("scripted", "flag", "Whether a scripted model, not a real one, took part."),
)


def about(context: ScoringContext) -> Row:
    """The columns that say which run a row is about, and under what."""
    run = context.run
    return {
        "run": run.id,
        "subject": run.subject.name,
        "battery": run.plan.battery,
        "rules": context.rules.label,
        "date": run.date,
        "relaxed": context.relaxed,
        "scripted": run.scripted,
    }


def drawn(context: ScoringContext, *, weighted: bool) -> Row:
    """The column `drawn`. `weighted` says whether the figure follows the rules' `weighting`."""
    return {"drawn": "; ".join(draw_notes(context.run, context.rules, weighted=weighted)) or None}


def pooled(contexts: Sequence[ScoringContext]) -> Row:
    """The same for a row that pools the runs of one instrument and rule set."""
    return about(contexts[0]) | {
        "runs": len(contexts),
        RESTS_ON: tuple(context.run.id for context in contexts),
        "date": max(context.run.date for context in contexts),
        "instrument": Instrument.of(contexts[0]).id,
        "method_version": PRESENT.version,
        "scripted": any(context.run.scripted for context in contexts),
    }


def estimated(estimate: Estimate, value: str = "value") -> Row:
    """The columns that hold an estimate and its interval."""
    return {
        value: estimate.value,
        "ci_low": estimate.low,
        "ci_high": estimate.high,
        "n": estimate.n,
        "method": estimate.method,
        "reason": estimate.reason,
    }


def placed(plan: PlannedEpisode) -> Row:
    """The columns that say which episode a row is about."""
    return {
        "item": plan.item,
        "repeat": plan.repeat,
        "condition": plan.condition,
        "domain": plan.domain,
        "episode_key": episode_key(plan),
    }


def episode_key(plan: PlannedEpisode) -> str:
    """Names an episode within its run, as `q7#1` or `q7#1[tone=warm]`. SQL joins no nulls."""
    condition = f"[{quote(plan.condition, safe='=,')}]" if plan.condition else ""
    return f"{plan.item}#{plan.repeat}{condition}"
