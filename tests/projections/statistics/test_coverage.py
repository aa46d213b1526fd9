"""How often the 95% intervals hold the truth. Run this file for the table in the docs."""

from functools import partial

import numpy as np
import pytest

from evalledger.projections.statistics import agreement, mean_of_items, rate, weighted_mean


def normal_mean(rng):
    return [(mean_of_items((rng.randn(10, 1) + rng.randn(10, 3)).tolist()), 0)]


def skewed_mean(rng):
    return [(mean_of_items((10 - rng.poisson(0.7, (10, 1)).clip(0, 9)).tolist()), 9.3)]


def plain_rate(rng):
    return [(rate((rng.rand(20, 1) < 0.95).tolist()), 0.95)]


def repeated_rate(rng):
    episodes = (rng.rand(12, 5) < rng.beta(0.4, 1.6, (12, 1))).tolist()
    uneven = [task[: 1 + i % 5] for i, task in enumerate(episodes)]
    return [(rate(episodes), 0.2), (rate(uneven), 0.2), (mean_of_items(uneven), 0.2)]


def domains(rng):
    shapes = [(3, 2), (8, 1), (20, 1)]
    return [(weighted_mean([(1, (sd * rng.randn(n, 1)).tolist()) for n, sd in shapes]), 0)]


def pass_fail_domains(rng):
    def strata(smallest):
        shapes = [(smallest, 0.5), (10, 0.9), (30, 0.97)]
        return [(1, (rng.rand(n, 1) < p).tolist()) for n, p in shapes]

    return [(weighted_mean(strata(4)), 0.79), (weighted_mean(strata(1)), 0.79)]


def repeated_domains(rng):
    strata = [(1, (rng.rand(5, 1) < p).repeat(20, axis=1).tolist()) for p in (0.8, 0.02)]
    return [(weighted_mean(strata), 0.41)]


def panel(n, judges, seats, rng):
    """Vs = 1, Vr = 0.25 and Ve = 0.5. Alpha describes the judges drawn, not all judges."""
    leniency = 0.5 * rng.randn(judges)
    table = rng.randn(n, 1) + leniency + 0.5**0.5 * rng.randn(n, judges)
    seated = [rng.permutation(judges)[:seats] for _ in range(n)]
    found = agreement([{str(j): table[i, j] for j in seated[i]} for i in range(n)], seed=1)
    truth = {
        "icc_2_k": 1 / (1 + 0.75 / seats),
        "icc_2_1": 1 / 1.75,
        "alpha_interval": 1 - (0.5 + leniency.var(ddof=1)) / (1.5 + leniency.var()),
    }
    return [(found[name], truth[name]) for name in truth]


SETTINGS = {
    "mean, 10 normal items": normal_mean,
    "mean, 10 items piled at a bound": skewed_mean,
    "rate, 20 items at 0.95": plain_rate,
    "rate, 12 tasks with repeats (even, uneven, mean of items)": repeated_rate,
    "domains of 3, 8 and 20 items": domains,
    "pass/fail domains (smallest 4, smallest 1)": pass_fail_domains,
    "pass/fail domains of 5 items, 20 identical repeats": repeated_domains,
    "full table, 30 units, 4 judges (ICC(2,k), ICC(2,1), alpha)": partial(panel, 30, 4, 4),
    "4 of 5 judges, 10 units": partial(panel, 10, 5, 4),
    "4 of 5 judges, 30 units": partial(panel, 30, 5, 4),
    "3 of 4 judges, 200 units": partial(panel, 200, 4, 3),
}


def coverage(setting, trials):
    """Among the trials that gave an interval, which must be nearly all."""
    rng = np.random.RandomState(1)
    shares = []
    for results in zip(*(setting(rng) for _ in range(trials)), strict=True):
        held = [f.low <= truth <= f.high for f, truth in results if f.low is not None]
        assert len(held) > 0.95 * trials
        shares.append(sum(held) / len(held))
    return shares


@pytest.mark.parametrize("name", SETTINGS)
def test_intervals_cover_the_truth(name):
    shares = coverage(SETTINGS[name], 100 if "judges" in name else 1000)
    if name == "4 of 5 judges, 10 units":
        # Alpha's bootstrap is known to run narrow here, and its method says so.
        assert shares.pop() >= 0.8
    assert min(shares) >= (0.87 if "judges" in name else 0.9)
    assert "pass/fail" in name or min(shares) < 0.995


if __name__ == "__main__":
    for name, setting in SETTINGS.items():
        print(name, *(f"{share:.1%}" for share in coverage(setting, 1000)), flush=True)
