"""The agreement to expect from a panel of another size."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from evalledger.projections.statistics.clustered import jackknife
from evalledger.projections.statistics.components import fit
from evalledger.projections.statistics.estimate import (
    Estimate,
    Floats,
    Integers,
    around,
    no_interval,
)
from evalledger.projections.statistics.grades import Grades
from evalledger.projections.statistics.intraclass import correlations, spearman_brown

GROUPS = 20
METHOD = "Spearman-Brown from ICC(2,1), its interval widened by a jackknife over items"


def one_judge(units: Sequence[Mapping[str, float]], item: Integers, seed: int) -> Estimate:
    """`reliability`'s ICC(2,1), whose interval allows for the judges but not for shared items."""
    grades = Grades.of(units)
    found = replace(correlations(grades, seed)["icc_2_1"], method=METHOD)
    if found.value is None or found.low is None or found.high is None:
        return found
    if item.max() + 1 == len(units):
        return found
    group = item % GROUPS
    low, high, reason = jackknife(found.value, _without_each(units, group, grades.noise))
    if low is None or high is None:
        return replace(found, low=None, high=None, reason=reason)
    # Both count the sampling of episodes, so adding them errs on the wide side.
    with np.errstate(all="ignore"):
        centre = np.arctanh(found.value)
        reach = np.hypot(*(np.arctanh([[low, high], [max(found.low, -1), found.high]]) - centre))
    low, high = np.tanh(centre + reach * [-1, 1])
    low, high, reason = around(found.value, low, high)
    return replace(found, low=low, high=high, reason=reason)


def _without_each(units: Sequence[Mapping[str, float]], group: Integers, noise: float) -> Floats:
    sizes = np.array([len(unit) for unit in units])
    value = np.array([grade for unit in units for grade in unit.values()], dtype=float)
    _, judge = np.unique([name for unit in units for name in unit], return_inverse=True)
    found = np.full(group.max() + 1, np.nan)
    for left_out in range(len(found)):
        per_unit, kept = sizes[group != left_out], np.repeat(group != left_out, sizes)
        _, judges, per_judge = np.unique(judge[kept], return_inverse=True, return_counts=True)
        unit = np.repeat(np.arange(len(per_unit)), per_unit)
        if kept.any():
            fitted = fit(Grades(value[kept], unit, judges, per_unit, per_judge, noise))
            if fitted and sum(variances := fitted.variances(fitted.squares)) > 0:
                found[left_out] = variances[0] / sum(variances)
    return found


def stepped(single: Estimate, k: float) -> Estimate:
    """Spearman and Brown's formula. A k below 1 steps down from a panel to its members."""
    if single.value is None:
        return single
    if (value := spearman_brown(single.value, k)) == -np.inf:
        reason = "the judges agree less than chance, so more of them would not help"
        return replace(single, value=None, low=None, high=None, reason=reason)
    if single.low is None or single.high is None:
        interval = no_interval(single.reason or "")
    else:
        interval = around(value, spearman_brown(single.low, k), spearman_brown(single.high, k))
    return Estimate(value, interval.low, interval.high, single.n, single.method, interval.reason)
