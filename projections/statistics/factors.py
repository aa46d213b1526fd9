"""Whether variables separate into factors: Horn's parallel analysis, then varimax."""

from typing import NamedTuple

import numpy as np

from evalledger.projections.statistics.estimate import Floats, generator

DRAWS = 499
LEVEL = 0.95
WEAKEST_LOADING = 0.4
METHOD = "parallel analysis at the 95th percentile, groups by varimax"


class Factors(NamedTuple):
    retained: int
    # The columns that load on each factor. A column that loads on none is in no group.
    groups: list[list[int]]


def factors(table: Floats, independent: int, seed: int) -> Factors:
    """Finds the factors of columns that all vary. Chance is judged for `independent` rows."""
    values, vectors = np.linalg.eigh(np.corrcoef(table, rowvar=False))
    values, vectors = values[::-1], vectors[:, ::-1]
    retained = int(np.cumprod(values > _by_chance(independent, len(values), seed)).sum())
    if not retained:
        return Factors(0, [])
    loadings = np.abs(_varimax(vectors[:, :retained] * np.sqrt(values[:retained])))
    home = np.where(loadings.max(axis=1) >= WEAKEST_LOADING, loadings.argmax(axis=1), -1)
    groups = (np.flatnonzero(home == factor).tolist() for factor in range(retained))
    return Factors(retained, sorted(filter(None, groups)))


def _by_chance(n: int, columns: int, seed: int) -> Floats:
    """Eigenvalues of unrelated columns. Bartlett's decomposition draws them without n rows."""
    random = generator(seed)
    roots = np.tril(random.standard_normal((DRAWS, columns, columns)), -1)
    diagonal = np.arange(columns)
    roots[:, diagonal, diagonal] = np.sqrt(random.chisquare(n - 1 - diagonal, (DRAWS, columns)))
    roots /= np.linalg.norm(roots, axis=2, keepdims=True)
    values = np.linalg.eigvalsh(roots @ roots.transpose(0, 2, 1))[:, ::-1]
    limits: Floats = np.quantile(values, LEVEL, axis=0)
    return limits


def _varimax(loadings: Floats) -> Floats:
    """Kaiser's exact angle for each pair of factors, which cannot stall at an even mix of two."""
    turned, (rows, count) = loadings.copy(), loadings.shape
    for _ in range(100):
        largest = 0.0
        for a, b in zip(*np.triu_indices(count, 1), strict=True):
            plane = turned[:, a] + 1j * turned[:, b]
            angle = float(np.angle((plane**4).sum() - (plane**2).sum() ** 2 / rows)) / 4
            plane *= np.exp(-1j * angle)
            turned[:, a], turned[:, b] = plane.real, plane.imag
            largest = max(largest, abs(angle))
        if largest < 1e-9:
            break
    return turned
