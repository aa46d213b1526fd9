"""ICC(Q,k), the consistency of a panel whose judges differ between units."""

import numpy as np
from pytest import approx

from evalledger.projections.statistics import agreement
from evalledger.projections.statistics.components import fit
from evalledger.projections.statistics.grades import Grades
from evalledger.projections.statistics.intraclass import incomplete_consistency, non_overlap


def q_of(*panels):
    return non_overlap(Grades.of([dict.fromkeys(judges, 1.0) for judges in panels]))


def test_q_is_the_share_of_judges_that_two_units_do_not_have_in_common():
    assert q_of("ab", "ab", "ab") == approx(0)
    assert q_of("ab", "cd", "ef") == approx(1 / 2)
    # The pairs share 2 of 3 * 2, 1 of 3 * 2, and 0 judges.
    assert q_of("abc", "ab", "cd") == approx((1 / 3 + 1 / 2 + 1 / 2) / 3 - (2 / 6 + 1 / 6) / 3)


def test_on_a_full_table_it_is_shrout_and_fleiss_icc_3_k():
    table = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    units = [dict(zip("abcd", row, strict=True)) for row in table]
    value, _ = incomplete_consistency(grades := Grades.of(units), fit(grades))
    assert value == approx(0.91, abs=0.005)
    assert value == approx(agreement(units, seed=1)["icc_3_k"].value, abs=1e-12)


def test_it_is_the_squared_correlation_of_the_panels_mean_with_the_truth():
    """A substitute who is harsh moves only some units, so that counts as error."""
    random = np.random.RandomState(3)
    truth, leniency = random.randn(4000), random.randn(40)
    panels = [random.permutation(40)[:2] for _ in truth]
    units = [
        {str(j): t + leniency[j] + 0.5 * random.randn() for j in panel}
        for t, panel in zip(truth, panels, strict=True)
    ]
    found = agreement(units, seed=1)["icc_3_k"]
    means = [np.mean([*unit.values()]) for unit in units]
    assert found.value == approx(np.corrcoef(truth, means)[0, 1] ** 2, abs=0.02)
    assert found.low < found.value < found.high
