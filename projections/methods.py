"""The versions of the formulas behind a published figure, as data.

A publication names its method, and `verify` derives it under that one for ever. To correct a
formula that a publication pins: give `Method` a field for the function, move the old one
unchanged to `statistics/superseded.py`, and add a version with its erratum. Nothing else may ask
which version is in use. Figures that no publication pins are corrected in place.
"""

from collections.abc import Callable
from dataclasses import dataclass

from evalledger.projections.statistics import Estimate, weighted_mean


@dataclass(frozen=True)
class Method:
    version: int
    # A score and its interval, from each domain's weight and items.
    mean: Callable[..., Estimate]
    # What later versions corrected.
    erratum: str | None = None


METHODS = {method.version: method for method in (Method(1, weighted_mean),)}
PRESENT = METHODS[max(METHODS)]
