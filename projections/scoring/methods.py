"""The versions of the formulas behind a published figure, as data.

A publication names its method, and `verify` derives it under that one for ever. To correct a
formula that a publication pins: give `Method` a field for the function, move the old one
unchanged to `statistics/superseded.py`, and add a version with its erratum. Nothing else may ask
which version is in use. The columns that a table declares `Publishable` are pinned too. Figures
that no publication pins are corrected in place.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from evalledger.projections.scoring.combine import Measurement
from evalledger.projections.state.episodes import Grading
from evalledger.projections.statistics import Estimate, superseded, weighted_mean
from evalledger.projections.statistics.intervals import Range
from evalledger.projections.statistics.means import Clusters, Strata, Weights


@dataclass(frozen=True)
class Method:
    """One version of the formulas that a publication pins."""

    version: int
    # A score and its interval. The flag says that its items are all or nothing.
    mean: Callable[[Strata, Range | None, Clusters, bool, Weights | None], Estimate]
    # The gradings of an episode that count for the panel's agreement.
    agreeing: Callable[[Measurement], Mapping[str, Grading]]
    # Fields of a published figure that came after it.
    unpublished: frozenset[str] = frozenset()
    # Whether tables other than `scores` could be published under it.
    any_table: bool = True
    # What later versions corrected.
    erratum: str | None = None


def _first_mean(
    strata: Strata, bounds: Range | None, _: Clusters, __: bool, weights: Weights | None
) -> Estimate:
    if weights:
        return Estimate(None, None, None, 0, "", "method 1 cannot weigh items")
    return superseded.weighted_mean(strata, bounds=bounds)


_FIRST = Method(
    version=1,
    mean=_first_mean,
    agreeing=lambda measurement: measurement.counted,
    unpublished=frozenset({"worst", "best"}),
    any_table=False,
    erratum="Its intervals were too narrow near the ends of a scale, its agreement left out "
    "escalated episodes, and it gave no worst and best for missing scores.",
)
_SECOND = Method(version=2, mean=weighted_mean, agreeing=lambda measurement: measurement.panel)
METHODS = {method.version: method for method in (_FIRST, _SECOND)}
PRESENT = METHODS[max(METHODS)]
