"""Checks on single items: whether each goes with the rest of its battery."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np

from evalledger.projections.analyses.diagnostics.data import (
    FEWEST_SUBJECTS,
    Diagnosis,
    GradedEpisode,
    too_few,
    undefined,
)
from evalledger.projections.groups import grouped
from evalledger.projections.scoring.items import weight_of
from evalledger.projections.statistics import Estimate
from evalledger.projections.statistics.clustered import correlation_of_independent, numbered


def item_rest(cases: Sequence[GradedEpisode]) -> Iterator[Diagnosis]:
    """Over subjects, each item's correlation with the mean of the others, lowest first."""
    scored = [(case, case.score) for case in cases if case.score is not None]
    subjects = len({case.judged_run.subject for case, _ in scored})
    if subjects < FEWEST_SUBJECTS or len({case.plan.item for case, _ in scored}) < 2:
        lone = undefined("one item has no rest to go with", subjects)
        found = too_few(subjects, FEWEST_SUBJECTS) if subjects < FEWEST_SUBJECTS else lone
        yield Diagnosis(None, "r", "subjects", found)
        return
    cells = grouped(((case.plan.item, case.judged_run.subject), score) for case, score in scored)
    weights = {case.plan.item: weight_of(case.plan) for case in cases}
    places = grouped((item, place) for place, (item, _) in enumerate(cells))
    subject, item = numbered([s for _, s in cells]), numbered([i for i, _ in cells])
    score = np.array([fmean(scores) for scores in cells.values()])
    weight = np.array([weights[name] for name, _ in cells])
    # Against each item's own mean, or a subject that lacks a hard item would look better for it.
    part = weight * (score - (np.bincount(item, score) / np.bincount(item))[item])
    others = np.bincount(subject)[subject] > 1
    rest_weight = np.where(others, np.bincount(subject, weight)[subject] - weight, 1)
    # Rounded, since a rest that does not vary is left as noise about 0.
    rest = (np.bincount(subject, part)[subject] - part) / rest_weight
    rest = np.round(rest / (np.abs(score).max() or 1), 12)
    each = {}
    for name, listed in places.items():
        own = [place for place in listed if others[place]]
        enough = len(own) >= FEWEST_SUBJECTS
        each[name] = (
            correlation_of_independent(score[own], rest[own])
            if enough
            else too_few(len(own), FEWEST_SUBJECTS)
        )
    for name in sorted(
        each, key=lambda n: (each[n].value is None, round(each[n].value or 0, 9), n)
    ):
        yield Diagnosis(name, "r", "subjects", each[name], _reading(each[name]))


def _reading(found: Estimate) -> str | None:
    if found.high is not None and found.high < 0:
        return "better subjects do worse on it: check its target or rubric"
    return None
