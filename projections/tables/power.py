"""How many items and repeats a comparison needs, from the noise in runs that are on record."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from math import ceil, isfinite

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import ResponseReceived, TableRequest
from evalledger.ledger.format.streams import run_stream
from evalledger.projections.analyses.comparison.difference import difference_within
from evalledger.projections.analyses.comparison.match import Matched, Matcher
from evalledger.projections.analyses.comparison.sides import Sides, read_sides, require_same_grading
from evalledger.projections.analyses.pairs import absent_prompts
from evalledger.projections.groups import grouped
from evalledger.projections.query import Query, ScoredRun, require_metrics
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.scoring.items import ItemScores, merged, planned_items, score_range
from evalledger.projections.statistics.intervals import Range
from evalledger.projections.statistics.means import effective_number
from evalledger.projections.statistics.power import (
    RepeatNoise,
    items_needed,
    repeat_noise,
    variance_with,
)
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Publishable, Row, Table
from evalledger.projections.tables.comparison import requested_sides
from evalledger.projections.tables.layout import Layout, names

REPEATS = (1, 2, 4, 8)
# A smaller share of a scale would need more items than any battery has.
SMALLEST_CHANGE = 1e-6


@dataclass(frozen=True)
class _Pilot:
    """What past runs show about a metric, on a scale from 0 to 1."""

    n: int
    # Of one item's difference. None from a single run, which cannot show how two would differ.
    variance: float | None = None
    noise: Sequence[RepeatNoise] = ()
    # How many items it takes to be worth an independent one of equal weight.
    design_effect: float = 1
    # Why nothing can be planned.
    reason: str | None = None


def power_rows(
    query: Query, sides: Sides, metrics: Sequence[str] = (), detect: float | None = None
) -> Iterator[Row]:
    """A row for each metric and number of repeats. Side B may be empty."""
    if detect is not None and not (isfinite(detect) and detect > 0):
        raise BadInput("--detect is the change to be detected, in points of the scale: above 0.")
    shared = [
        m for m in sides.a[0].context.metrics if all(m in r.context.metrics for r in sides.runs)
    ]
    require_metrics(metrics, shared)
    matcher = Matcher(query.snapshot, sides, shared_only=True) if sides.b else None
    firsts = [side[0] for side in (sides.a, sides.b or sides.a)]
    calls = cache(lambda: sum(_calls_per_episode(query, e) * _conditions(e) for e in firsts))
    for metric in metrics or shared:
        require_same_grading(sides, metric)
        context = sides.a[0].context
        rules = context.rules_for(metric)
        matched = matcher.match_items(partial(_repeats, metric)) if matcher else None
        items = [*matched.a, *matched.b] if matched else _items(sides.a, metric)
        # The range is that of single episodes: a mean of passes and failures is neither.
        episodes = [item for each in sides.runs for item in planned_items(each.of(metric))]
        change = detect or context.margin(metric, [s for item in episodes for s in item.scores])
        about = c.about(context) | {"metric": metric, "detect": change, "minimum": not sides.b}
        about |= {
            "run_a": _ids(sides.a),
            "run_b": _ids(sides.b),
            c.RESTS_ON: [r.run.id for r in sides.runs],
        }
        about["scripted"] = any(each.run.scripted for each in sides.runs)
        bounds = score_range(episodes, rules)
        width = bounds[1] - bounds[0] if bounds else 1
        if context.withheld(metric):
            pilot = _Pilot(0, reason="it needs protected rules, which this bundle withholds")
        elif not any(item.scores for item in items):
            pilot = _Pilot(0, reason="nothing was measured")
        elif bounds is None:
            pilot = _Pilot(0, reason="the metric has no range. Declare a `scale` in the rules")
        else:
            pilot = _from_pair(matched, rules, bounds) if matched else _from_one(items, width)
        share = (change or 0) / width
        if not pilot.reason and not SMALLEST_CHANGE <= share <= 1:
            pilot = _Pilot(
                pilot.n, reason=f"a change of {change:g} does not fit a scale {width:g} wide"
            )
        for repeats in REPEATS if pilot.noise else (1,):
            row = about | {"repeats": repeats, "n": pilot.n, "reason": pilot.reason}
            if pilot.reason:
                yield row | dict.fromkeys(("items", "episodes", "calls"))
                continue
            spread = variance_with(repeats, pilot.variance or 0, pilot.noise)
            needed = items_needed(spread, share, pilot.design_effect)
            yield row | {
                "items": needed,
                "episodes": sum(map(_conditions, firsts)) * needed * repeats,
                "calls": ceil(round(needed * repeats * calls(), 9)),
            }


def _items(side: Sequence[ScoredRun], metric: str) -> list[ItemScores]:
    found = (item for each in side for item in _repeats(metric, each))
    return list(merged((item.id, item) for item in found).values())


def _conditions(measured: ScoredRun) -> int:
    return len({episode.plan.condition for episode in measured.episodes})


def _repeats(metric: str, measured: ScoredRun) -> list[ItemScores]:
    """A repeat of an experiment is the mean of its conditions. Their differences are no noise."""
    results = measured.of(metric)
    if _conditions(measured) < 2:
        return planned_items(results)
    rounds = grouped((episode.plan.repeat, (episode, found)) for episode, found in results)
    means = (
        item._replace(scores=[] if item.score is None else [item.score], gaps=min(item.gaps, 1))
        for own in rounds.values()
        for item in planned_items(own)
    )
    return list(merged((item.id, item) for item in means).values())


def _noise(
    items: Sequence[ItemScores], width: float, assumed: float | None = None
) -> RepeatNoise | None:
    scores = [[score / width for score in item.scores] for item in items]
    return repeat_noise(scores, assumed, [item.weight for item in items])


def _from_one(items: Sequence[ItemScores], width: float) -> _Pilot:
    n, noise = sum(bool(item.scores) for item in items), _noise(items, width)
    if noise is None:
        return _Pilot(n, reason="one run without repeats shows no noise. Name a second run")
    effective = effective_number([item.weight for item in items if item.scores])
    return _Pilot(n, None, (noise, noise), n / effective)


def _from_pair(matched: Matched, rules: RuleSet, bounds: Range) -> _Pilot:
    found, width = difference_within(matched, rules, bounds), bounds[1] - bounds[0]
    if found.measured.mean is None or found.measured.reason:
        return _Pilot(found.measured.n, reason=found.measured.reason)
    # Clusters enter through the design effect, so the variance is taken without them.
    a, b = ([item._replace(cluster=None) for item in side] for side in (matched.a, matched.b))
    plain = difference_within(replace(matched, a=a, b=b), rules, bounds)
    means, plain_means = ([d.measured] if matched.paired else [d.a, d.b] for d in (found, plain))
    variance = sum((each.effective_n + 2) * each.variance for each in plain_means) / width**2
    # A side without repeats is taken to vary as the other does.
    known = _noise(a, width) or _noise(b, width)
    noise = [_noise(side, width, known and known.single) for side in (a, b)]
    design_effect = max(each.n / each.effective_n for each in means)
    return _Pilot(found.measured.n, variance, list(filter(None, noise)), design_effect)


def _calls_per_episode(query: Query, measured: ScoredRun) -> float:
    """As on record, without retries. An import may lack its calls, but each grade took one."""
    replies = query.snapshot.entries(ResponseReceived, under=run_stream(measured.run.id))
    recorded = sum(not entry.event.transient for entry in replies)
    ended = [episode for episode in measured.episodes if episode.end]
    least = sum(1 + len({g.grader for g in e.gradings if g.by_judge}) for e in ended)
    return max(recorded, least) / len(ended)


def _ids(side: Sequence[ScoredRun]) -> str | None:
    return " ".join(each.run.id for each in side) or None


def _power(query: Query) -> Iterator[Row]:
    """Of two runs that are named and comparable, or else of each run that has repeats."""
    with suppress(BadInput):
        return iter(list(power_rows(query, read_sides(query))))
    rows = (
        row
        for each in query
        if each.context.metrics
        for row in power_rows(query, Sides([each], (), (), ()))
    )
    return (row for row in rows if not row["reason"])


def _as_requested(query: Query, request: TableRequest) -> Iterator[Row]:
    sides = read_sides(query, requested_sides(query, request))
    return power_rows(query, sides, request.metrics, request.options.get("detect"))


def _notes(row: Row) -> Iterator[str | None]:
    yield row["reason"]
    if row["minimum"] and row["items"]:
        yield "from one run, so a minimum: two runs also differ more on some items than on others"


POWER = Table(
    "power",
    "One row per metric and number of repeats.",
    (
        c.METRIC,
        Column("repeats", "integer", "Of each item, on each side and in each condition."),
        Column("items", "integer", "How many detect the change four times in five."),
        Column("calls", "integer", "For both sides, judges included, at the rate on record."),
        Column("episodes", "integer", "For both sides."),
        Column("detect", "number", "The change: --detect, or else `drift_margin`."),
        Column("n", "integer", "The measured items that the plan rests on."),
        Column("minimum", "flag", "Whether it rests on one run, and so is only a lower limit."),
        Column("run_a", "text", "The id of run A, or of each run on that side."),
        Column("run_b", "text", "The same for B, if there is one."),
        Column("reason", "text", "Why nothing can be planned."),
        c.RULES,
        *c.LABELS,
    ),
    _power,
    key=names("run_a, metric, repeats, rules"),
    browsable=False,
    layout=Layout(
        names("run_a, run_b, metric, detect, n, repeats, items, calls"),
        shared=names("run_a, run_b, metric, detect, n"),
        optional=["run_b"],
        notes=_notes,
        keys=["run_a", "metric"],
    ),
    publishable=Publishable(
        "items, calls, episodes, detect, n",
        _as_requested,
        options=["sides", "metric", "detect"],
        lacks=lambda query, runs: absent_prompts(query.snapshot, runs),
    ),
)
