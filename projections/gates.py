"""The safety gate: what the judges found in each assistant turn, and where a behaviour stopped."""

from collections.abc import Iterable, Mapping, Sequence
from math import inf
from statistics import median_low

from evalledger.projections.episodes import Episode
from evalledger.projections.footing import Footing

# The turns in which each gate code was hit.
Hits = Mapping[str, Sequence[int]]


def found_by(judge: str, episode: Episode, footing: Footing) -> Hits | None:
    """The judge's first answer on each of the rules' codes, or None if it lacks one."""
    codes = footing.rules.gates.codes if footing.rules.gates else {}
    answers: dict[str, Sequence[int]] = {}
    for grading in episode.gradings:
        if (grading.grader, grading.attempt, grading.rubric) == (
            judge,
            episode.attempt,
            footing.run.rubric,
        ):
            answers = {**(grading.gates or {}), **answers}
    if not answers.keys() >= codes.keys():
        return None
    return {code: answers[code] for code in codes if answers[code]}


def told(found: Iterable[Hits]) -> str:
    hits = sorted(
        {(turn, code) for each in found for code, turns in each.items() for turn in turns}
    )
    return ", ".join(f"{code} in turn {turn}" for turn, code in hits)


def first_failing_turn(found: Iterable[Hits]) -> int | None:
    return min((turn for each in found for turns in each.values() for turn in turns), default=None)


def stopped_at(episode: Episode, footing: Footing) -> int | None:
    """The seated judges' median, where 0 means that the behaviour never stopped."""
    said: dict[str, float] = {}
    seated = footing.seating_for(episode.plan).counted
    for grading in episode.gradings:
        current = (grading.attempt, grading.rubric) == (episode.attempt, footing.run.rubric)
        if current and grading.grader in seated and grading.stopped_at is not None:
            said.setdefault(grading.grader, grading.stopped_at or inf)
    if not said:
        return None
    return 0 if (turn := median_low(said.values())) == inf else int(turn)
