"""Holm's correction and Bradley-Terry's strengths, against reference libraries."""

import math

import choix
import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.multitest import multipletests

from evalledger.projections.statistics.bradley_terry import Vote, fit, groups_that_met
from evalledger.projections.statistics.ranks import holm, rank_ranges, separated

SHARES = {"AB": [1, 1, 1, 0.5, 0, 1], "AC": [1, 1, 1, 1, 0.5, 1], "BC": [1, 0.5, 0, 1, 0.5, 1]}
VOTES = [Vote(*pair, y, item) for pair, ys in SHARES.items() for item, y in enumerate(ys)]


@pytest.mark.parametrize("seed", range(20))
def test_holm_is_that_of_statsmodels(seed):
    p = (np.random.RandomState(seed).random_sample(seed + 1) ** 5).round(3)
    rejected, adjusted, *_ = multipletests(p, 0.05, "holm")
    assert [value for _, value in sorted(holm(dict(enumerate(p))).items())] == pytest.approx(
        adjusted
    )
    assert separated(dict(enumerate(p))) == {*np.flatnonzero(rejected)}


def test_a_range_leaves_out_only_the_ranks_of_those_shown_better_or_worse():
    ranges = rank_ranges("abcd", [("a", "c"), ("a", "d"), ("b", "d")])
    assert ranges == {"a": (1, 2), "b": (1, 3), "c": (2, 4), "d": (3, 4)}


def test_the_worked_example_with_imaginary_ties():
    found = fit(VOTES, always_tie=True)
    assert found.values == pytest.approx([0.887025, -0.112777, -0.774249], abs=1e-6)
    assert math.sqrt(found.difference("A", "B")[1]) == pytest.approx(0.758051, abs=1e-6)


def test_the_worked_example_needs_none_and_is_a_clustered_logistic_regression():
    found = fit(VOTES)
    lead, variance, df = found.difference("A", "B")
    assert not found.imaginary_ties
    assert (lead, math.sqrt(variance), df) == pytest.approx((1.254363, 0.940731, 5), abs=1e-6)
    design = [[(v.subject == name) - (v.rival == name) for name in "AC"] for v in VOTES]
    model = sm.GLM([v.share for v in VOTES], np.array(design, float), sm.families.Binomial())
    clusters = {"groups": np.array([v.cluster for v in VOTES]), "use_correction": False}
    reference = model.fit(cov_type="cluster", cov_kwds=clusters)
    assert math.sqrt(variance) == pytest.approx(reference.bse[0] * math.sqrt(6 / 5))
    assert found.p_ahead("A", "B") == pytest.approx(2 * stats.t.sf(1.254363 / 0.940731, 5), 1e-5)
    assert found.p_ahead("B", "A") == 1


def test_an_unbeaten_group_gets_one_imaginary_tie_for_each_pair_that_met():
    wins = [(0, 1), (1, 0), (2, 3), (3, 2), (0, 2), (0, 2), (1, 3)]
    found = fit([Vote(str(a), str(b), 1, item) for item, (a, b) in enumerate(wins)])
    ties = [order for pair in {frozenset(w) for w in wins} for order in ((*pair,), (*pair,)[::-1])]
    assert found.imaginary_ties
    assert found.values == pytest.approx(choix.ilsr_pairwise(4, wins * 2 + ties), abs=1e-6)


def test_one_tie_with_the_leader_does_not_put_a_newcomer_above_anyone():
    votes = [Vote("A", "B", item % 10 > 0, item) for item in range(200)]
    found = fit([*votes, Vote("A", "new", 0.5, 0)])
    assert found.p_ahead("A", "B") < 1e-9
    assert (found.p_ahead("new", "B"), found.estimate("new").low) == (1, None)


def test_groups_are_joined_through_any_chain_of_votes():
    assert groups_that_met([("d", "e"), ("c", "b"), ("a", "b")]) == [["a", "b", "c"], ["d", "e"]]
