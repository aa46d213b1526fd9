"""Whether B is worse than A, no worse, or the evidence cannot say."""

from typing import Literal, NamedTuple

from evalledger.projections.analyses.comparison.difference import Difference
from evalledger.projections.statistics.estimate import TAIL, rounded

Verdict = Literal["worse", "no_worse", "inconclusive"]
MORE_DATA = "More items or repeats would settle it, and `power` says how many"


class Conclusion(NamedTuple):
    """The verdict of a comparison, with its reason."""

    verdict: Verdict
    # Why and, where it is inconclusive, what would settle it.
    why: str


def decide(
    found: Difference, margin: float, *, proof: bool, metrics: int = 1, gap_hint: str = ""
) -> Conclusion:
    """Gives the verdict. With `proof`, the whole interval has to clear the margin.

    Any one of several `metrics` fails a gate, so each gets its share of the 2.5% for that.
    """
    delta = found.measured.mean
    if delta is None:
        return _undecided(f"no item has a score on both sides. {gap_hint}")
    if found.worst is None or found.worst.mean is None:
        return _undecided(
            f"{_gaps(found)}, which could hide any difference, since the rules have no `scale`. "
            f"Declare one. {gap_hint}"
        )
    upper, lower = found.upper_limit(TAIL / metrics), found.lower_limit()
    if upper is not None and rounded(upper) < 0:
        return Conclusion("worse", f"B is lower by {-delta:.3g}, which chance does not explain")
    possible = _largest_drop(lower)
    if _clears(lower if proof else found.worst.mean, margin):
        return Conclusion("no_worse", f"B minus A is {delta:+.3g}, and {possible}")
    if found.gaps and _clears(found.measured.interval().low if proof else delta, margin):
        return _undecided(
            f"{_gaps(found)}, which could make B minus A {found.worst.mean:+.3g}, so {possible}. "
            f"{gap_hint}"
        )
    hint = MORE_DATA if found.bounds or lower is not None else "Declare a `scale` in the rules"
    hint += f". {gap_hint}" if found.gaps else ""
    if proof:
        return _undecided(f"{possible}, and the margin is {margin:.3g}. {hint}")
    return _undecided(
        f"B is lower by {-delta:.3g}, which is not within the margin of {margin:.3g}, but may be "
        f"chance; {possible}. {hint}"
    )


def _clears(limit: float | None, margin: float) -> bool:
    return limit is not None and (rounded(limit + margin) > 0 or rounded(limit) >= 0)


def _undecided(why: str) -> Conclusion:
    return Conclusion("inconclusive", why.rstrip(". "))


def _gaps(found: Difference) -> str:
    return "1 score is missing" if found.gaps == 1 else f"{found.gaps:,} scores are missing"


def _largest_drop(lower: float | None) -> str:
    if lower is None:
        return "there is no interval to limit a drop"
    return f"a drop of up to {-lower:.3g} is not ruled out" if lower < 0 else "a drop is ruled out"
