"""Whether the scores that a run lacks could hide a drift."""

from collections.abc import Sequence

from evalledger.projections.analyses.drift.baselines import (
    Contrast,
    Observation,
    Period,
    RunScore,
    contrast_of,
    far_fewer,
    shared_items,
)
from evalledger.projections.statistics.estimate import rounded

FILL = "`exclusions` says why, and how to fill them. A later complete run settles it too"
FULL_RUN = "Run all the items, or accept the new set with `reset --run`"


def hidden_by_gaps(
    period: Period,
    run: Observation,
    new: RunScore,
    baseline: Sequence[RunScore],
    measured: Contrast,
    *,
    weighted: bool,
) -> str | None:
    """Says why missing scores or omitted items could hide a drift, and what would settle it."""
    gaps, omitted = sum(item.gaps for item in new.incomplete.values()), []
    if period.paired:
        items = shared_items(baseline)
        gaps = sum(new.incomplete[item].gaps for item in items if item in new.incomplete)
        omitted = [item for item in items if item not in run.planned]
    elif weighted and far_fewer(len(run.planned), usual := _smallest_plan(period)):
        return f"it plans {len(run.planned):,} items, and its baseline {usual:,}. {FULL_RUN}"
    if not (gaps or omitted) or period.margin is None:
        return None
    count, hint = gaps + len(omitted), FULL_RUN if len(omitted) > gaps else FILL
    missing = f"it lacks {count:,} {'score' if count == 1 else 'scores'}"
    if new.bounds is None or any(each.bounds != new.bounds for each in baseline):
        return f"{missing}, which without a `scale` in the rules could hide any change. {hint}"
    for end, score in zip(new.bounds, (new.worst, new.best), strict=True):
        filled = _filled(new, end, omitted) if period.paired else new._replace(score=score)
        found = contrast_of(period, baseline, filled, period.baseline[0], weighted=weighted)
        if found and _matters(found, measured, period.margin):
            return f"{missing}, which could make the change {found.delta:+.3g}. {hint}"
    return None


def _smallest_plan(period: Period) -> int:
    return min(len(each.planned) for each in period.baseline)


def _filled(new: RunScore, end: float, omitted: Sequence[str]) -> RunScore:
    whole = {name: item.filled(end).score or 0.0 for name, item in new.incomplete.items()}
    return new._replace(items={**new.items, **whole, **dict.fromkeys(omitted, end)})


def _matters(filled: Contrast, measured: Contrast, margin: float) -> bool:
    """Gaps wider than the margin matter even within the noise: the alarm would find that change."""
    if filled.change and filled.change.verdict(filled.change.p, margin) == "drift":
        return True
    return rounded(min(abs(filled.delta), abs(filled.delta - measured.delta)) - margin) > 0
