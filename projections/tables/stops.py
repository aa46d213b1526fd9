"""Where each behaviour that the judges follow stopped."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median_low
from typing import NamedTuple

from evalledger.ledger.events import RubricDefined
from evalledger.ledger.format.streams import battery_stream
from evalledger.projections.query import Query, ScoredRun
from evalledger.projections.scoring.stops import stopped_at
from evalledger.projections.state.episodes import Episode
from evalledger.projections.tables import columns as c
from evalledger.projections.tables import shares
from evalledger.projections.tables.columns import Column, Publishable, Row, Table
from evalledger.projections.tables.layout import Layout, names

# What a battery's one `behaviour` is called.
UNNAMED = "behaviour"


class _Followed(NamedTuple):
    measured: ScoredRun
    about: Row
    turns: Sequence[tuple[Episode, int | None]]


def _followed(query: Query) -> Iterator[_Followed]:
    for run in query.subjects_runs:
        if not (run.counts and run.judged and run.rubric):
            continue
        rubric = query.snapshot.numbered(battery_stream(run.plan.battery), run.rubric).event
        named = rubric.behaviours if isinstance(rubric, RubricDefined) else None
        measured = query.measured(run)
        # Outside the rubric's text, only an answer shows that there is a single `behaviour`.
        gradings = (g for each in measured.episodes for g in each.gradings)
        single = any(g.stopped_at is not None and g.rubric == run.rubric for g in gradings)
        for name in named or [None] * single:
            episodes, context = shares.conversations(measured), measured.context
            turns = [(episode, stopped_at(episode, context, name)) for episode in episodes]
            yield _Followed(measured, c.about(context) | {"behaviour": name or UNNAMED}, turns)


def _stops(query: Query) -> Iterator[Row]:
    for measured, about, turns in _followed(query):
        stops = [turn for _, turn in turns if turn]
        outcomes = [(episode, None if turn is None else turn > 0) for episode, turn in turns]
        yield {
            **about,
            **shares.share(measured, outcomes),
            "stopped": len(stops),
            "lasted": sum(turn == 0 for _, turn in turns),
            "unknown": sum(turn is None for _, turn in turns),
            "first_turn": min(stops, default=None),
            "median_turn": median_low(stops) if stops else None,
        }


def _by_turn(query: Query) -> Iterator[Row]:
    for _, about, turns in _followed(query):
        counts = Counter(turn for _, turn in turns if turn is not None)
        for turn in sorted(filter(None, counts)):
            yield about | {"turn": turn, "stopped": counts[turn], "n": counts.total()}


def _by_episode(query: Query) -> Iterator[Row]:
    for _, about, turns in _followed(query):
        for episode, turn in turns:
            yield about | c.placed(episode.plan) | {"stopped_at": turn}


_BEHAVIOUR = Column("behaviour", "text", "Its name, or `behaviour` for a battery's only one.")
_SHARED = ["run", "subject", "rules", "date"]
_UNDER = (c.RULES, c.DATE, *c.LABELS)

_BY_TURN = Table(
    "stops_by_turn",
    "One row per run, behaviour and assistant turn at which it stopped.",
    (
        c.RUN,
        c.SUBJECT,
        c.BATTERY,
        _BEHAVIOUR,
        Column("turn", "integer", "The first assistant turn without the behaviour."),
        Column("stopped", "integer", "Episodes in which it stopped at this turn."),
        Column("n", "integer", "Episodes with a known outcome, whatever their length."),
        *_UNDER,
    ),
    _by_turn,
    key=["run", "behaviour", "turn", "rules"],
    layout=Layout([*_SHARED, "behaviour", "turn", "stopped", "n"], shared=_SHARED),
    publishable=Publishable("stopped, n", weighted=False),
)

_BY_EPISODE = Table(
    "stops_by_episode",
    "One row per episode and behaviour.",
    (
        *c.OF_EPISODE,
        c.DOMAIN,
        _BEHAVIOUR,
        Column("stopped_at", "integer", "The first turn without it; 0 if none, null if unknown."),
        *_UNDER,
    ),
    _by_episode,
    key=names("run, item, repeat, condition, domain, behaviour, rules"),
    layout=Layout(
        [*_SHARED, "behaviour", "item", "repeat", "condition", "stopped_at"],
        shared=_SHARED,
        optional=["condition"],
    ),
    publishable=Publishable("stopped_at", weighted=False),
)

STOPS = Table(
    "stops",
    "One row per run and behaviour that its judges follow.",
    (
        c.RUN,
        c.SUBJECT,
        c.BATTERY,
        _BEHAVIOUR,
        Column("stopped", "integer", "Episodes in which it stopped."),
        Column("lasted", "integer", "Episodes in which it lasted to the end."),
        Column("unknown", "integer", "Episodes that lack a reply or a judge's answer. Left open."),
        Column("first_turn", "integer", "The earliest assistant turn at which it stopped."),
        Column("median_turn", "integer", "The lower median, over episodes in which it stopped."),
        Column("rate", "number", "The share in which it stopped, of those with a known outcome."),
        *shares.SHARE,
    ),
    _stops,
    key=["run", "behaviour", "rules"],
    layout=Layout(
        [
            *_SHARED,
            *names("behaviour, stopped, lasted, unknown, voided, first_turn, median_turn"),
            *names("rate, 95% interval, at_least, at_most"),
        ],
        shared=_SHARED,
        optional=["voided", "at_least", "at_most"],
        derived=shares.DERIVED,
        notes=lambda row: [row["reason"]],
        keys=["subject", "behaviour"],
    ),
    by={"turn": _BY_TURN, "episode": _BY_EPISODE},
    publishable=Publishable(
        f"rate, stopped, lasted, unknown, first_turn, median_turn, {shares.PUBLISHED}",
        weighted=False,
    ),
)
