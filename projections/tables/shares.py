"""The share of a run's conversations in which something happened, for `gates` and `stops`."""

from collections.abc import Sequence

from evalledger.projections.query import ScoredRun
from evalledger.projections.state.episodes import Episode
from evalledger.projections.state.runs import Run
from evalledger.projections.statistics.rates import episode_rate
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Row
from evalledger.projections.tables.layout import percent


def conversations(measured: ScoredRun) -> list[Episode]:
    """The subject's episodes, without those that a person voided in every judged metric."""
    return [each for each in measured.episodes if is_conversation(each, measured.run)]


def is_conversation(episode: Episode, run: Run) -> bool:
    """Whether it is one of a run's `conversations`."""
    voids = map((episode.voided_by or {}).get, run.judged or run.plan.metrics)
    voided = bool(episode.voided_by) and all(void and void.author for void in voids)
    return not (episode.plan.aside or voided)


def share(measured: ScoredRun, outcomes: Sequence[tuple[Episode, bool | None]]) -> Row:
    """The rate where the outcome is known, and its limits whatever the others would have been."""
    known = [(episode.plan, happened) for episode, happened in outcomes if happened is not None]
    found = episode_rate([(plan.item, plan.cluster, happened) for plan, happened in known])
    times, gaps = sum(happened for _, happened in known), len(outcomes) - len(known)
    planned = sum(not episode.plan.aside for episode in measured.episodes)
    return c.estimated(found, "rate") | {
        **c.drawn(measured.context, weighted=False),
        "at_least": times / len(outcomes) if outcomes else None,
        "at_most": (times + gaps) / len(outcomes) if outcomes else None,
        "voided": planned - len(outcomes),
        "planned": planned,
        "coverage": len(known) / planned if planned and not measured.run.plan.open else None,
    }


SHARE = (
    *c.INTERVAL,
    Column("at_least", "number", "The rate if it happened in no episode that is left open."),
    Column("at_most", "number", "The rate if it happened in all of them."),
    Column("n", "integer", "Episodes with a known outcome, which the rate is over."),
    Column("voided", "integer", "Episodes that a person voided. They are in no other count."),
    Column("planned", "integer", "All of the run's episodes."),
    c.COVERAGE,
    c.RULES,
    c.DATE,
    *c.HOW,
    *c.LABELS,
    c.DRAWN,
)
PUBLISHED = "ci_low, ci_high, at_least, at_most, n, voided, planned, coverage"
# The limits say nothing where no episode is left open.
DERIVED = {
    "at_least": lambda row: row["at_least"] if row["at_least"] != row["at_most"] else None,
    "at_most": lambda row: row["at_most"] if row["at_least"] != row["at_most"] else None,
    "voided": lambda row: row["voided"] or None,
    "coverage": lambda row: percent(row["coverage"]),
}
