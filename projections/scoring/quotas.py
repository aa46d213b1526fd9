"""What a figure estimates where a limit or quotas chose its items."""

from collections.abc import Iterator

from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.state.runs import Run


def follows_the_draw(rules: RuleSet) -> bool:
    """Whether a domain counts for more when more of its items are drawn."""
    return rules.weighting == "item" and "weighting" not in rules.withheld


def draw_notes(run: Run, rules: RuleSet, *, weighted: bool) -> Iterator[str]:
    """Says so where a figure over several domains is not of the battery as it stands."""
    yield from limit_notes(run)
    yield from quota_notes(run, rules, weighted=weighted)


def limit_notes(run: Run) -> Iterator[str]:
    """Says so where a run has only the first items of its battery."""
    if limit := run.plan.limit:
        yield f"limited to the battery's first {limit:,} item{'s' if limit > 1 else ''}"


def quota_notes(run: Run, rules: RuleSet, *, weighted: bool) -> Iterator[str]:
    """Says so where quotas decide how much each domain counts in a figure over several."""
    if not run.plan.quotas:
        return
    mix = f"drawn with a quota for {', '.join(run.plan.quotas)}"
    estimates = "it estimates the mean over the draw's mix of domains, not the pool's"
    if not weighted:
        yield f"{mix}, and every item counts the same: {estimates}"
    elif "weighting" in rules.protected:
        # The same words under any weighting, or they would give it away.
        yield f"{mix}: unless the protected weighting is by domain, {estimates}"
    elif follows_the_draw(rules):
        yield (
            f"{mix}, and every item counts the same: {estimates}. Under `weighting: domain` a "
            "quota adds no weight"
        )
