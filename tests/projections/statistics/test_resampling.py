"""Coverage of the effects' intervals. Run as a script, it prints the manual's table."""

import numpy as np
import pytest
from scipy import stats

from evalledger.projections.analyses.experiments import contrast_range, contrasts
from evalledger.projections.statistics import mean_of_items
from evalledger.projections.statistics.bootstrap import correlation_over_seeds, mean_over_seeds

FACTORS = {"a": ("0", "1"), "b": ("0", "1")}
# Each outcome's four cell means, and 30 seeds' draws around them.
OUTCOMES = {
    "normal": ([0, 0.2, 0.5, 1], lambda r, m: m + r.normal(size=(30, 1)) + r.normal(size=(30, 4))),
    "skewed counts": ([1, 1, 2, 4], lambda r, m: r.poisson(m * r.gamma(0.5, 2, size=(30, 1)))),
    "rare events": ([0.01, 0.01, 0.03, 0.06], lambda r, m: r.uniform(size=(30, 4)) < m),
    "ratings": ([6.4, 6.4, 6.7, 6.94], lambda r, m: 1 + r.binomial(6, (m - 1) / 6, size=(30, 4))),
}
RANGES = {"rare events": (0, 1), "ratings": (1, 7)}


def coverage(outcome, trials):
    """For each effect, the share of intervals that hold the truth, and of trials with none."""
    means, draw = OUTCOMES[outcome]
    draws, found = np.random.RandomState(1), {}
    for effect, cells in contrasts(FACTORS):
        weights = np.array(list(cells.values()))
        truth = weights @ means
        bounds = contrast_range(weights, RANGES[outcome]) if outcome in RANGES else None
        samples = (draw(draws, np.array(means)) @ weights for _ in range(trials))
        estimates = [
            mean_of_items(values[:, None], bounds=bounds) if bounds else mean_over_seeds(values, n)
            for n, values in enumerate(samples)
        ]
        held = [e.low <= truth <= e.high for e in estimates if e.low is not None]
        found[effect] = np.mean(held), 1 - len(held) / trials
    return found


def test_intervals_cover_normal_outcomes():
    assert all(0.92 <= held <= 0.98 for held, _ in coverage("normal", 600).values())


@pytest.mark.parametrize("outcome", RANGES)
def test_intervals_cover_near_an_end_of_the_range_and_never_vanish(outcome):
    assert all(held >= 0.93 and not lacking for held, lacking in coverage(outcome, 300).values())


def test_contrasts_are_the_textbook_ones():
    weights = {name: list(cells.values()) for name, cells in contrasts(FACTORS)}
    assert weights == {
        "a": [-0.5, -0.5, 0.5, 0.5],
        "b": [-0.5, 0.5, -0.5, 0.5],
        "interaction": [1, -1, -1, 1],
    }
    assert [name for name, _ in contrasts(FACTORS | {"c": ("0", "1")})][3:] == ["a*b", "a*c", "b*c"]


def test_the_order_of_seeds_changes_nothing():
    values = [0.1, 5, 3, 2.5, 9, 4]
    assert mean_over_seeds(values, 3) == mean_over_seeds(values[::-1], 3)


def test_the_correlation_is_pearsons():
    pairs = np.random.RandomState(2).normal(size=(40, 2)) @ [[1, 0.5], [0, 1]]
    pairs -= pairs.mean(axis=0)
    found = correlation_over_seeds(pairs.reshape(10, 4, 2).tolist(), 0)
    assert found.value == pytest.approx(stats.pearsonr(*pairs.T).statistic)
    assert correlation_over_seeds([[(0, 1)], [(0, -1)]], 0).value is None


@pytest.mark.parametrize("slope", [-3, 3])
@pytest.mark.parametrize("size", [1e-9, 1])
def test_an_exact_line_has_a_correlation_of_one_and_no_more(slope, size):
    for x in size * np.random.RandomState(1).normal(size=(20, 3)):
        found = correlation_over_seeds([[(each, slope * each)] for each in x], 0).value
        assert 1 - 1e-12 < found * np.sign(slope) <= 1


if __name__ == "__main__":
    for name in OUTCOMES:
        print(
            name,
            {effect: np.round(found, 3).tolist() for effect, found in coverage(name, 2000).items()},
        )
