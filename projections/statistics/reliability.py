"""How far a panel agrees, from each unit's grades by judge name."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from evalledger.projections.statistics.alpha import alpha
from evalledger.projections.statistics.estimate import Agreement, around, no_interval, t_critical
from evalledger.projections.statistics.grades import Grades, harmonic_mean
from evalledger.projections.statistics.intraclass import NO_PAIRS, NOT_ASKED, correlations


def agreement(
    units: Sequence[Mapping[str, float]], *, seed: int, intervals: bool = True
) -> dict[str, Agreement]:
    """`icc_2_k`, `icc_2_1`, `icc_3_k`, `alpha_interval` and `mean_spread`, in that order.

    A unit with one grade counts in the ICCs, but not in alpha or the spread; `n` shows which.
    """
    grades = Grades.of(units)
    draws_from = seed if intervals else None
    return {
        **correlations(grades, draws_from),
        "alpha_interval": alpha(grades, draws_from),
        "mean_spread": _mean_spread(grades, intervals),
    }


def icc(units: Sequence[Mapping[str, float]]) -> tuple[float | None, float | None]:
    """ICC(2,k) and ICC(2,1), exactly as `agreement` gives them."""
    figures = correlations(Grades.of(units), None)
    return figures["icc_2_k"].value, figures["icc_2_1"].value


def _mean_spread(grades: Grades, intervals: bool) -> Agreement:
    method = "mean of highest minus lowest grade" + (", t interval" if intervals else "")
    sizes = grades.per_unit[grades.per_unit > 1]
    n = len(sizes)
    if not n:
        return Agreement(None, None, None, 0, method, NO_PAIRS)
    spreads = grades.spreads()
    value = math.fsum(spreads.tolist()) / n
    if not intervals:
        interval = NOT_ASKED
    elif n == 1:
        interval = no_interval("one unit is too few for an interval")
    elif np.ptp(spreads) <= grades.noise:
        interval = no_interval("every unit has the same spread, so there is no interval")
    else:
        margin = t_critical(n - 1) * float(spreads.std(ddof=1)) / math.sqrt(n)
        interval = around(value, max(value - margin, 0.0), value + margin)
    low, high, reason = interval
    return Agreement(value, low, high, n, method, reason, harmonic_mean(sizes))
