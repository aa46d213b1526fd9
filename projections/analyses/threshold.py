"""Whether a run reaches a score on its own suite, whatever its missing episodes would have got."""

from collections.abc import Mapping
from typing import Any, Literal

from evalledger.projections.statistics.estimate import rounded

_FILL = "`exclusions` says why, and how to fill them"


Outcome = Literal["pass", "fail", "inconclusive"]


def reaches(row: Mapping[str, Any], threshold: float, *, scaled: bool) -> tuple[Outcome, str]:
    """Holds a row of `scores` to a threshold, and says why. `scaled`: its range is declared."""
    score, worst, best, gaps = row["score"], row["worst"], row["best"], row["gaps"]
    missing = f"{gaps or 0:,} of its {row['planned']:,} episodes have no score"
    if score is None:
        return "inconclusive", f"nothing was measured. {_FILL}"
    if not gaps:
        worst = best = score
    elif not scaled and threshold > 1:
        # The few scores on record may be the 0s and 1s of a longer scale.
        worst = best = None
    if worst is None or best is None:
        hint = "Declare a `scale` in the rules, or fill them: `exclusions` says how"
        return "inconclusive", f"{missing}, and could have had any. {hint}"
    if rounded(best - threshold) < 0:
        return "fail", f"{'at best ' if gaps else ''}{best:.6g} is below {threshold:g}"
    if rounded(worst - threshold) >= 0:
        return "pass", f"{'at worst ' if gaps else ''}{worst:.6g} reaches {threshold:g}"
    between = f"so it lies between {worst:.6g} and {best:.6g}, on both sides of {threshold:g}"
    return "inconclusive", f"{missing}, {between}. {_FILL}"
