"""Episode by episode: each measurement, and each grade with why it counted or did not."""

from collections.abc import Iterator
from typing import Any

from evalledger.projections import gates
from evalledger.projections.combining import Measurement, first_valid, rulings
from evalledger.projections.episodes import Episode, Grading
from evalledger.projections.footing import Footing
from evalledger.projections.reading import Reading
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Row, Table


def _results(reading: Reading) -> Iterator[tuple[Row, Footing, Episode, Measurement]]:
    for measured in reading:
        about = c.about(measured.footing)
        for metric in measured.footing.metrics:
            for episode, measurement in measured.of(metric):
                row = {**about, **c.placed(episode.plan), "metric": metric}
                yield row, measured.footing, episode, measurement


def _measurements(reading: Reading) -> Iterator[Row]:
    for row, footing, episode, measurement in _results(reading):
        hits = gates.gate_hits(episode, footing) if measurement.cause == "gate" else None
        yield (
            row
            | measurement._asdict()
            | {
                "failed_turn": gates.first_failing_turn(hits or ()),
                "stopped_at": gates.stopped_at(episode, footing),
            }
        )


_STOPPED = Column("stopped_at", "integer", "The first turn without the behaviour; 0 if it lasted.")
MEASUREMENTS = Table(
    "measurements",
    "One row per episode and metric.",
    (
        *(c.RUN, c.SUBJECT, c.ITEM, c.REPEAT, c.CONDITION, c.DOMAIN, c.METRIC),
        Column("status", "text", "`measured`, `not_measured`, `void`, `escalated` or `pending`."),
        Column("reason", "text", "Why it has that status."),
        Column("score", "number", "The mean of the grades that count."),
        Column("cause", "text", "The reason as a code."),
        Column("failed_turn", "integer", "The first assistant turn that hit the gate."),
        _STOPPED,
        *(c.RULES, *c.LABELS),
    ),
    _measurements,
)


# More seats without a grade share one row, or a crowd would give one for every item and rater.
MOST_SILENT = 100
_BLANK = dict.fromkeys(["score", "reason", "rubric", "position", "gate_hits", "stopped_at"])


def grades_of(
    episode: Episode, metric: str, measurement: Measurement, footing: Footing
) -> Iterator[dict[str, Any]]:
    """Every grade given, then a row for each seat whose silence voided the measurement."""
    judged, heard = footing.judges(episode, metric), set()
    seating = footing.seating_for(episode.plan)
    if episode.rulings:
        yield from _rulings_of(episode, metric, measurement, footing)
    for grading in episode.gradings:
        if metric not in grading.scores and not (judged and grading.by_judge):
            continue
        heard.add(grading.grader)
        counted = measurement.counted.get(grading.grader) is grading
        yield {
            "judge": grading.grader,
            "seat": seating.seat(grading.grader) if grading.by_judge else "check",
            "score": grading.scores.get(metric),
            "counted": counted,
            "reason": None if counted else _why_not(grading, episode, metric, measurement, footing),
            "rubric": grading.rubric,
            "position": grading.position,
            "gate_hits": gates.told([grading.gates or {}]) or None,
            "stopped_at": grading.stopped_at,
        }
    if measurement.cause == "missing_judge" and judged:
        silent = [judge for judge in seating.counted if judge not in heard]
        for judge in silent if len(silent) <= MOST_SILENT else [f"({len(silent):,} judges)"]:
            seat = seating.seat(judge) if judge in silent else "seated"
            yield _BLANK | {"judge": judge, "seat": seat, "counted": False, "reason": "missing"}


def _rulings_of(
    episode: Episode, metric: str, measurement: Measurement, footing: Footing
) -> Iterator[dict[str, Any]]:
    applied = measurement.cause in ("ruled", "gate") and not measurement.counted
    reason = None if applied else f"{measurement.status}: {measurement.reason}"
    for position, ruling in rulings(episode, footing):
        if (score := ruling.scores.get(metric)) is not None:
            valid = footing.rules.valid(score)
            given = {"judge": ruling.author, "seat": "person", "score": score, "position": position}
            why = reason if valid else "outside the scale"
            yield _BLANK | given | {"counted": not why, "reason": why, "rubric": ruling.rubric}
            reason = "a later ruling stands" if valid else reason


def _why_not(
    grading: Grading, episode: Episode, metric: str, measurement: Measurement, footing: Footing
) -> str:
    value, seating = grading.scores.get(metric), footing.seating_for(episode.plan)
    if value is None:
        return grading.cause or "missing"
    if not footing.rules_for(metric).valid(value):
        return "outside the scale"
    if grading.by_judge and grading.grader not in seating.counted:
        return "recused" if grading.grader in seating.recused else "not seated"
    if grading.by_judge and grading.rubric != footing.run.rubric:
        return "under another rubric"
    outdated = not grading.by_judge and grading.rubric != footing.run.graders.get(metric)
    if outdated or grading.by_judge != footing.judges(episode, metric):
        return "another grader counts"
    if episode.end is not None:
        if grading.attempt != episode.end.attempt:
            return "from an earlier attempt"
        firsts = first_valid(episode, metric, footing)
        if firsts.get(grading.grader) is not grading:
            return "an earlier grade stands"
    return f"{measurement.status}: {measurement.reason}"


def _grades(reading: Reading) -> Iterator[Row]:
    for row, footing, episode, measurement in _results(reading):
        for grade in grades_of(episode, row["metric"], measurement, footing):
            yield row | grade


GRADES = Table(
    "grades",
    "One row per grade, whether it counts or not.",
    (
        *(c.RUN, c.SUBJECT, c.ITEM, c.REPEAT, c.CONDITION, c.DOMAIN, c.METRIC),
        Column("judge", "text", "The judge's or the check's name."),
        Column(
            "seat", "text", "`seated`, `substitute`, `recused`, `unseated`, `check` or `person`."
        ),
        Column("score", "number", "The grade; null where the judge gave none."),
        Column("counted", "flag", "Whether it is part of the measurement."),
        Column("reason", "text", "Why it is not."),
        Column("rubric", "integer", "The edition of the rubric that it was given under."),
        Column("gate_hits", "text", "The gate codes that the judge found, with their turns."),
        *(_STOPPED, c.POSITION, c.RULES, *c.LABELS),
    ),
    _grades,
)
