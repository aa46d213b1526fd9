"""Checks on the panel: where it disagrees, other sizes of it, and a reference."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from evalledger.projections.analyses.diagnostics.data import (
    FEWEST_SUBJECTS,
    Diagnosis,
    GradedEpisode,
    judges_of,
    too_few,
    undefined,
)
from evalledger.projections.groups import grouped
from evalledger.projections.scoring.items import weight_of
from evalledger.projections.statistics import Estimate, mean_of_items
from evalledger.projections.statistics.clustered import numbered, pair_agreement
from evalledger.projections.statistics.grades import Grades
from evalledger.projections.statistics.intervals import Range
from evalledger.projections.statistics.intraclass import correlations
from evalledger.projections.statistics.panel_size import one_judge, stepped

LISTED_ITEMS = 5
SIZES = (1, 2, 3, 5, 8)
PANEL = "(panel)"
_SPREAD = "mean of highest minus lowest grade"


def disagreement(cases: Sequence[GradedEpisode], scale: Range | None) -> Iterator[Diagnosis]:
    """The items on which the judges disagree most."""
    bounds = 0, scale[1] - scale[0] if scale else np.inf
    spreads = grouped(
        (case.plan.item, max(case.panel.values()) - min(case.panel.values()))
        for case in cases
        if len(case.panel) > 1
    )
    means = {item: round(fmean(values), 9) for item, values in spreads.items()}
    if not any(means.values()):
        reason = "the judges agree on every item" if means else "no episode counts two judges"
        yield Diagnosis(None, "mean_spread", "episodes", undefined(reason, len(means)))
        return
    usual = f"the mean of all {len(means)} items is {fmean(means.values()):.3g}"
    for item in sorted(filter(means.get, means), key=lambda i: (-means[i], i))[:LISTED_ITEMS]:
        found = mean_of_items([[spread] for spread in spreads[item]], bounds=bounds)
        why = found.reason and "its episodes are too few or too alike for an interval"
        found = replace(found, method=found.method.replace("mean of items", _SPREAD), reason=why)
        yield Diagnosis(item, "mean_spread", "episodes", found, usual)


def panel_size(cases: Sequence[GradedEpisode], seed: int) -> Iterator[Diagnosis]:
    """The agreement to expect from panels of several sizes."""
    cases = [case for case in cases if case.panel]
    single = one_judge([c.panel for c in cases], numbered([c.cluster for c in cases]), seed)
    if single.value is None:
        yield Diagnosis(None, "icc_2_k", "episodes", single)
        return
    sizes = [len(case.panel) for case in cases]
    present = max(sorted(set(sizes)), key=sizes.count)
    for k in sorted({*SIZES, max(present - 1, 1), present, present + 1, 2 * present}):
        note = "the usual size of this panel" if k == present else None
        target = "1 judge" if k == 1 else f"{k} judges"
        yield Diagnosis(target, "icc_2_k", "episodes", stepped(single, k), note)


def against_reference(cases: Sequence[GradedEpisode], reference: str) -> Iterator[Diagnosis]:
    """Each judge's and the panel's agreement with a reference, without recused grades."""
    rated = [c for c in cases if reference in c.grades and reference not in c.judged_run.recused]
    if not rated:
        yield Diagnosis(None, "icc_2_1", "episodes", undefined(f"{reference} graded none of these"))
        return
    for judge in judges_of(cases):
        if judge != reference:
            kept = [c for c in rated if judge in c.grades and judge not in c.judged_run.recused]
            yield from _agreement(judge, [(c, c.grades[judge]) for c in kept], reference)
    others = ((c, [g for judge, g in c.panel.items() if judge != reference]) for c in rated)
    yield from _agreement(PANEL, [(c, fmean(grades)) for c, grades in others if grades], reference)


def _agreement(
    target: str, graded: Sequence[tuple[GradedEpisode, float]], reference: str
) -> Iterator[Diagnosis]:
    ours = np.array([grade for _, grade in graded], dtype=float)
    theirs = np.array([case.grades[reference] for case, _ in graded], dtype=float)
    item = numbered([case.plan.item for case, _ in graded])
    cluster = numbered([case.cluster for case, _ in graded])
    for statistic, found in pair_agreement(ours, theirs, cluster).items():
        yield Diagnosis(target, statistic, "episodes", found)
    # The mean over repeats and then over items, as in a score.
    subject = numbered([case.judged_run.subject for case, _ in graded])
    _, cell, repeats = np.unique(subject * len(item) + item, False, True, True)
    weight = np.array([weight_of(case.plan) for case, _ in graded]) / repeats[cell]
    means = [
        np.bincount(subject, weight * v) / np.bincount(subject, weight) for v in (ours, theirs)
    ]
    units = [{"ours": a, "theirs": b} for a, b in zip(*means, strict=True)]
    for statistic, found in _over_subjects(units).items():
        yield Diagnosis(target, statistic, "subjects", found)


def _over_subjects(units: Sequence[dict[str, float]]) -> dict[str, Estimate]:
    if len(units) < FEWEST_SUBJECTS:
        return dict.fromkeys(["icc_2_1", "icc_3_1"], too_few(len(units), FEWEST_SUBJECTS))
    found = correlations(Grades.of(units), seed=0)
    return {
        "icc_2_1": replace(found["icc_2_1"], method="ICC(2,1) of subject means, F interval"),
        "icc_3_1": replace(
            stepped(found["icc_3_k"], 1 / 2), method="ICC(3,1) of subject means, F interval"
        ),
    }
