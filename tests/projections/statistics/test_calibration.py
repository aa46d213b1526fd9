"""PPI++ and kappa against ppi-python's figures, scikit-learn and arithmetic."""

import math

import numpy as np
import pytest
from pytest import approx
from sklearn.metrics import cohen_kappa_score

from evalledger.projections.statistics.calibration import (
    Stratum,
    corrected_mean,
    judge_weight,
    kappa,
    mean_of_labels,
)

HUMAN, JUDGED = [1, 1, 1, 0, 0, 1, 0, 1], [1, 1, 1, 0, 1, 1, 0, 1]
OTHERS = [1] * 24 + [0] * 8


def stratum(human, judged, others, share=1.0):
    return Stratum(share, human, judged, [None] * len(human), others)


def corrected(items, bounds=(0, 1)):
    found = corrected_mean(items, bounds).estimate()
    return found.value, found.low, found.high


def test_the_worked_example():
    example = stratum(HUMAN, JUDGED, OTHERS)
    assert judge_weight(example) == approx(0.65)
    assert corrected(example) == approx((0.625, 0.347757, 0.852243), abs=1e-6)


def test_without_its_padding_the_interval_is_that_of_ppi_python():
    """`ppi_mean_ci` of ppi-python 0.2.3 gives [0.374890, 0.875110]."""
    found = corrected_mean(stratum(HUMAN, JUDGED, OTHERS), None)
    # With no range there is no padding, but the labels' variance has the divisor n - 1.
    of_others = 0.65**2 * 0.75 * 0.25 / 32
    margin = 1.959964 * math.sqrt((found.variance - of_others) * 7 / 8 + of_others)
    assert (found.mean - margin, found.mean + margin) == approx((0.374890, 0.875110), abs=1e-6)


def test_a_judge_who_never_varies_gets_no_weight():
    flat = stratum(HUMAN, [1] * 8, [1] * 32)
    assert judge_weight(flat) == 0
    assert corrected(flat) == approx((0.625, 0.296364, 0.903636), abs=1e-6)


def test_a_contrary_judge_gets_no_weight_and_nor_does_one_with_no_other_items():
    assert judge_weight(stratum(HUMAN, [1 - y for y in HUMAN], OTHERS)) == 0
    assert judge_weight(stratum(HUMAN, JUDGED, [])) == 0


def test_another_scale_gives_the_same_figures_on_that_scale():
    scaled = stratum(*([1 + 4 * x for x in xs] for xs in (HUMAN, JUDGED, OTHERS)))
    expected = [1 + 4 * x for x in (0.625, 0.347757, 0.852243)]
    assert corrected(scaled, bounds=(1, 5)) == approx(expected, abs=1e-5)


def test_each_domain_counts_by_its_share():
    strata = [stratum([1, 0], [1, 1], [1, 0], 0.75), stratum([0, 0], [0, 0], [1], 0.25)]
    assert mean_of_labels(strata, (0, 1)).mean == approx(0.75 * 0.5 + 0.25 * 0)


@pytest.mark.parametrize("grades", [[0, 1], [1, 2, 3, 4, 5]])
@pytest.mark.parametrize("seed", range(5))
def test_kappa_is_scikit_learns(grades, seed):
    random = np.random.RandomState(seed)
    human = random.choice(grades, 40)
    judged = np.where(random.rand(40) < 0.6, human, random.choice(grades[1:], 40))
    weights = "quadratic" if len(grades) > 2 else None
    found = kappa(human.tolist(), judged.tolist(), range(40))
    assert found.value == approx(cohen_kappa_score(human, judged, labels=grades, weights=weights))
    assert found.low < found.value < found.high
    assert ("weighted" in found.method) == (len(grades) > 2)


def test_kappa_where_little_varies():
    assert kappa([1, 1, 1], [1, 1, 1], range(3)).reason == "kappa needs scores that vary"
    assert kappa([1, 0, 1], [1, 1, 1], range(3)).value == 0
    assert kappa([], [], []).value is None
