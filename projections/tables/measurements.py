"""Episode by episode: each measurement, and each grade with why it counted or did not."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from evalledger.projections.query import Query
from evalledger.projections.scoring import gates
from evalledger.projections.scoring.combine import Measurement, first_valid, rulings
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.scoring.measure import measure
from evalledger.projections.scoring.stops import stopped_at
from evalledger.projections.state.episodes import Episode, Grading
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Row, Table
from evalledger.projections.tables.layout import Layout, names
from evalledger.projections.tables.void_reasons import VOID_REASON, full_reason, measurement_row


def _results(query: Query) -> Iterator[tuple[Row, ScoringContext, Episode, Measurement]]:
    for measured in query.with_votes():
        about = c.about(measured.context)
        for metric in measured.context.metrics:
            for episode, measurement in measured.of(metric):
                row = {**about, **c.placed(episode.plan), "metric": metric}
                yield row, measured.context, episode, measurement


def _measurements(query: Query) -> Iterator[Row]:
    for row, context, episode, measurement in _results(query):
        hits = gates.gate_hits(episode, context) if measurement.cause == "gate" else None
        turn = gates.first_failing_turn(hits or ())
        asked = any(grading.stopped_at is not None for grading in episode.gradings)
        turns = {"failed_turn": turn, "stopped_at": stopped_at(episode, context) if asked else None}
        yield row | measurement_row(query, measurement) | turns


_STOPPED = Column("stopped_at", "integer", "The first turn without the behaviour; 0 if it lasted.")


_LAYOUT = Layout(
    names(
        "run, subject, item, repeat, condition, metric, rules, status, score, stopped_at, reason"
    ),
    shared=["metric", "rules"],
    optional=["condition", "stopped_at", "reason"],
)

MEASUREMENTS = Table(
    "measurements",
    "One row per episode and metric.",
    (
        *c.OF_EPISODE,
        c.DOMAIN,
        c.METRIC,
        Column("status", "text", "`measured`, `not_measured`, `void`, `escalated` or `pending`."),
        Column("reason", "text", "Why it has that status."),
        Column("score", "number", "The mean of the grades that count."),
        Column("cause", "text", "The reason as a code."),
        Column("failed_turn", "integer", "The first assistant turn that hit the gate."),
        _STOPPED,
        c.RULES,
        *c.LABELS,
        VOID_REASON,
    ),
    _measurements,
    key=names("run, item, repeat, condition, domain, metric, status, cause, rules"),
    layout=replace(_LAYOUT, derived={"reason": full_reason}),
)


# More seats without a grade share one row, or a crowd would give one for every item and rater.
MOST_SILENT = 100
_BLANK = dict.fromkeys(
    ["score", "reason", "rubric", "position", "gate_hits", "stopped_at", "stops", "response"]
)


def grades_of(
    episode: Episode, metric: str, measurement: Measurement, context: ScoringContext
) -> Iterator[dict[str, Any]]:
    """Every grade given, then a row for each seat whose silence voided the measurement."""
    context = context.for_metric(metric)
    if episode.rulings:
        yield from _rulings_of(episode, metric, measurement, context)
    if not (context.by_response and context.judges(episode, metric)):
        yield from _panel_grades(episode, episode.gradings, metric, measurement, context)
        return
    panels = context.panels(episode)
    numbers = {panel.response for panel in panels}
    others = [grading for grading in episode.gradings if grading.response not in numbers]
    yield from _panel_grades(episode, others, metric, measurement._replace(cause=None), context)
    for panel in panels:
        own = [grading for grading in episode.gradings if grading.response == panel.response]
        # A response's grades count only in a conversation that has a score.
        found = measurement if measurement.score is None else measure(episode, metric, panel)
        yield from _panel_grades(episode, own, metric, found, panel)


def _panel_grades(
    episode: Episode,
    gradings: Sequence[Grading],
    metric: str,
    measurement: Measurement,
    context: ScoringContext,
) -> Iterator[dict[str, Any]]:
    judged, heard = context.judges(episode, metric), set()
    seating = context.seating_for(episode.plan)
    for grading in gradings:
        if metric not in grading.scores and not (judged and _is_asked(grading, context)):
            continue
        heard.add(grading.grader)
        counted = measurement.counted.get(grading.grader) is grading
        yield {
            "judge": grading.grader,
            "seat": seating.seat(grading.grader) if grading.by_judge else "check",
            "score": grading.scores.get(metric),
            "counted": counted,
            "reason": None if counted else _why_not(grading, episode, metric, measurement, context),
            "rubric": grading.rubric,
            "position": grading.position,
            "gate_hits": (gates.describe_hits([grading.gates]) or None) if grading.gates else None,
            "stopped_at": grading.stopped_at,
            "stops": _listed(grading.stops) if grading.stops else None,
            "response": grading.response,
        }
    if measurement.cause == "missing_judge" and judged:
        silent = [judge for judge in seating.counted if judge not in heard]
        for judge in silent if len(silent) <= MOST_SILENT else [f"({len(silent):,} judges)"]:
            seat = seating.seat(judge) if judge in silent else "seated"
            missing = {"counted": False, "reason": "missing", "response": context.response}
            yield _BLANK | {"judge": judge, "seat": seat} | missing


def _listed(stops: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {turn}" for name, turn in stops.items())


def _is_asked(grading: Grading, context: ScoringContext) -> bool:
    """Whether it is a judge's, from the panel of this context."""
    added = {each.run.rubric for each in context.added_panels.values()}
    own = grading.rubric == context.run.rubric if context.is_added else grading.rubric not in added
    return grading.by_judge and own


def _rulings_of(
    episode: Episode, metric: str, measurement: Measurement, context: ScoringContext
) -> Iterator[dict[str, Any]]:
    applied = measurement.cause in ("ruled", "gate") and not measurement.counted
    reason = None if applied else f"{measurement.status}: {measurement.reason}"
    for position, ruling in rulings(episode, context):
        if (score := ruling.scores.get(metric)) is not None:
            valid = context.rules.valid(score)
            given = {"judge": ruling.author, "seat": "person", "score": score, "position": position}
            why = reason if valid else "outside the scale"
            yield _BLANK | given | {"counted": not why, "reason": why, "rubric": ruling.rubric}
            reason = "a later ruling stands" if valid else reason


def _why_not(
    grading: Grading,
    episode: Episode,
    metric: str,
    measurement: Measurement,
    context: ScoringContext,
) -> str:
    value, seating = grading.scores.get(metric), context.seating_for(episode.plan)
    if value is None:
        return grading.cause or "missing"
    if grading.by_judge and not _is_asked(grading, context):
        return "another grader counts"
    if grading.by_judge and (context.by_response or grading.response != context.response):
        return "of one response" if grading.response else "of the whole conversation"
    if not context.rules_for(metric).valid(value):
        return "outside the scale"
    if grading.by_judge and grading.grader not in seating.counted:
        return "recused" if grading.grader in seating.recused else "not seated"
    if grading.by_judge and grading.rubric != context.run.rubric:
        return "under another rubric"
    outdated = not grading.by_judge and grading.rubric != context.run.graders.get(metric)
    if outdated or grading.by_judge != context.judges(episode, metric):
        return "another grader counts"
    if episode.end is not None:
        if grading.attempt != episode.end.attempt:
            return "from an earlier attempt"
        firsts = first_valid(episode, metric, context)
        if firsts.get(grading.grader) is not grading:
            return "an earlier grade stands"
    return f"{measurement.status}: {measurement.reason}"


def _grades(query: Query) -> Iterator[Row]:
    for row, context, episode, measurement in _results(query):
        for grade in grades_of(episode, row["metric"], measurement, context):
            yield row | grade


GRADES = Table(
    "grades",
    "One row per grade, whether it counts or not.",
    (
        *c.OF_EPISODE,
        c.DOMAIN,
        c.METRIC,
        Column("judge", "text", "The judge's or the check's name."),
        Column(
            "seat", "text", "`seated`, `substitute`, `recused`, `unseated`, `check` or `person`."
        ),
        Column("score", "number", "The grade; null where the judge gave none."),
        Column("counted", "flag", "Whether it is part of the measurement."),
        Column("reason", "text", "Why it is not."),
        Column("rubric", "integer", "The edition of the rubric that it was given under."),
        Column("gate_hits", "text", "The gate codes that the judge found, with their turns."),
        _STOPPED,
        c.POSITION,
        c.RULES,
        *c.LABELS,
        Column("stops", "text", "The judge's `stopped_at` for each of several behaviours."),
        Column("response", "integer", "The assistant turn, where each has a panel of its own."),
    ),
    _grades,
    key=names("run, item, repeat, condition, domain, metric, response, judge, position, rules"),
    layout=replace(
        _LAYOUT,
        columns=names(
            "run, subject, item, repeat, condition, metric, rules, response, judge, seat, score, "
            "counted, reason"
        ),
        optional=["condition", "response", "reason"],
    ),
)
