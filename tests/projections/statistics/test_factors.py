import numpy as np
import pytest
from pytest import approx

from evalledger.projections.statistics.factors import _by_chance, _varimax, factors


def table_with(loadings):
    """200 rows whose correlations are exactly those that the loadings imply."""
    target = np.array(loadings) @ np.array(loadings).T
    np.fill_diagonal(target, 1)
    noise = np.random.RandomState(1).randn(200, len(target))
    return np.linalg.qr(noise - noise.mean(axis=0))[0] @ np.linalg.cholesky(target).T


@pytest.mark.parametrize(
    ("loadings", "retained", "groups"),
    [
        ([[0.0]] * 4, 0, []),
        ([[0.9], [-0.9], [0.2], [0.9], [0.4]], 1, [[0, 1, 3, 4]]),
        ([[0.8, 0], [0.3, 0.8], [0.8, 0], [0.3, 0.8], [0, 0], [0.3, 0.8]], 2, [[0, 2], [1, 3, 5]]),
        (0.9 * np.eye(3)[[0, 1, 2, 2, 1, 0, 1]], 3, [[0, 5], [1, 4, 6], [2, 3]]),
    ],
)
def test_planted_factors_are_found(loadings, retained, groups):
    assert factors(table_with(loadings), 200, 1) == (retained, groups)


def test_few_independent_rows_raise_the_bar():
    table = table_with([[0.6]] * 4)
    assert (factors(table, 200, 1).retained, factors(table, 6, 1).retained) == (1, 0)


@pytest.mark.parametrize("n", [5, 30])
def test_chance_is_that_of_whole_tables_of_noise(n):
    noise = np.random.RandomState(2).randn(4000, 3, n)
    noise = (noise - noise.mean(axis=2, keepdims=True)) / noise.std(axis=2, keepdims=True)
    values = np.linalg.eigvalsh(noise @ noise.transpose(0, 2, 1) / n)[:, ::-1]
    drawn = np.mean([_by_chance(n, 3, seed) for seed in range(8)], axis=0)
    assert drawn == approx(np.quantile(values, 0.95, axis=0), abs=0.03)


def test_varimax_is_a_rotation_to_where_kaisers_criterion_is_stationary():
    loadings = np.random.RandomState(1).rand(7, 3)
    turned = _varimax(loadings)
    assert turned @ turned.T == approx(loadings @ loadings.T)
    gradient = turned.T @ (turned**3 - turned * (turned**2).mean(axis=0))
    assert gradient == approx(gradient.T, abs=1e-7)
    assert (turned**2).var(axis=0).sum() > (loadings**2).var(axis=0).sum()
