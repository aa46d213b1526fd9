"""Imported sources' own headline figures beside ours, and why they differ."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from math import isclose
from statistics import fmean, median, mode

from evalledger.ledger.events import ClaimRecorded
from evalledger.ledger.format.streams import run_stream
from evalledger.projections.query import Query, ScoredRun
from evalledger.projections.rules.rule_set import AS_RECORDED
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.scoring.figures import figure, filled, item_scores
from evalledger.projections.scoring.items import Results, planned_items, score_range, summary_of
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Row, Table
from evalledger.projections.tables.layout import Layout, bounds_of, names
from evalledger.projections.tables.passes import pass_at_k, pass_hat_k

# The weights are the source's own, and are not on record.
_WEIGHTED = "weighted mean"
_MEANS = ("mean", "accuracy", _WEIGHTED)
# A mean over items, each of whose repeats the source reduced to one score in this way.
_REDUCERS: dict[str, Callable[[Sequence[float]], float]] = {
    "max of repeats": max,
    "min of repeats": min,
    "median of repeats": median,
    "mode of repeats": mode,
}
_COUNTED = re.compile(r"(pass@|pass\^|at least )([1-9][0-9]{0,8})")


def _known(statistic: str) -> bool:
    return statistic in _MEANS or statistic in _REDUCERS or bool(_COUNTED.fullmatch(statistic))


def _ours(measured: ScoredRun, claim: ClaimRecorded, results: Results) -> float | None:
    if claim.statistic in _MEANS:
        return figure(results, measured.context.rules_for(claim.metric)).estimate.value
    if not _known(claim.statistic):
        return None
    if (counted := _COUNTED.fullmatch(claim.statistic)) is None:
        return _reduced(measured, results, _REDUCERS[claim.statistic])
    k = int(counted[2])
    if counted[1] == "at least ":
        return _reduced(measured, results, lambda scores: float(sum(s >= 1 for s in scores) >= k))
    chance = pass_at_k if counted[1] == "pass@" else pass_hat_k
    return chance(measured, claim.metric, k, results).value


def _worst_and_best(
    measured: ScoredRun, claim: ClaimRecorded, results: Results, value: float | None
) -> Row:
    items = planned_items(results)
    ends = score_range(items, measured.context.rules_for(claim.metric))
    if ends and not any(item.gaps for item in items):
        return {"worst": value, "best": value}
    # A mode can fall as a score rises, so the ends of the range do not bound it.
    if ends is None or _REDUCERS.get(claim.statistic) is mode:
        return {"worst": None, "best": None}
    worst, best = (_ours(measured, claim, filled(results, end)) for end in ends)
    return {"worst": worst, "best": best}


def _reduced(
    measured: ScoredRun, results: Results, reduce: Callable[[Sequence[float]], float]
) -> float | None:
    """One score for each item, and then their mean as the rules weight it."""
    items = [i._replace(scores=[reduce(i.scores)]) for i in planned_items(results) if i.scores]
    return summary_of(items, measured.rules, None).mean


def _scores(results: Results) -> list[float]:
    return [m.score for _, m in results if m.status == "measured" and m.score is not None]


def _divisor(claim: ClaimRecorded, recorded: Results) -> int:
    """100 for a percentage. A mean of scores from 0 to 1 can be above 1 in no other way."""
    if claim.percent is not None:
        return 100 if claim.percent else 1
    scores = _scores(recorded)
    fractions = bool(scores) and all(0 <= score <= 1 for score in scores)
    return 100 if fractions and _known(claim.statistic) and 1 < (claim.value or 0) <= 100 else 1


def _matches(claim: ClaimRecorded, divisor: int, value: float | None) -> bool | None:
    if claim.value is None or value is None:
        return None
    rounding = 0 if claim.decimals is None else 0.5 * 10**-claim.decimals
    return isclose(claim.value, value * divisor, rel_tol=1e-6, abs_tol=rounding + 1e-12)


def _rule_differences(results: Results, recorded: Results, rules: str) -> Iterator[str]:
    left_out: dict[str, list[float]] = {}
    added: Counter[str] = Counter()
    for (_, ours), (_, theirs) in zip(results, recorded, strict=True):
        if theirs.score is not None and ours.score is None:
            left_out.setdefault(ours.reason or ours.status, []).append(theirs.score)
        elif ours.score != theirs.score:
            added[ours.reason or "other grades count"] += 1
    for reason, scores in left_out.items():
        how = "as scored" if any(scores) else "as zero"
        yield f"the source counts {_episodes(len(scores))} {how} that {rules} leaves out ({reason})"
    for reason, count in added.items():
        yield f"{rules} scores {_episodes(count)} differently ({reason})"


def _with_zeros(claim: ClaimRecorded, recorded: Results) -> tuple[float | None, int]:
    """The statistic if answered episodes without a score are zeros, and how many those are."""
    items = item_scores(recorded)
    unscored = [e for e, m in recorded if m.status == "not_measured" and m.reason == "no score"]
    for episode in unscored:
        items.setdefault(episode.plan.item, []).append(0)
    reduce = fmean if claim.statistic in _MEANS else _REDUCERS.get(claim.statistic)
    return fmean(map(reduce, items.values())) if reduce and unscored else None, len(unscored)


def _source_differences(
    claim: ClaimRecorded, divisor: int, recorded: Results, reproduced: bool | None, kind: str | None
) -> Iterator[str]:
    scores = _scores(recorded)
    mean, stated = claim.statistic in _MEANS, claim.n or 0
    with_zeros, unscored = _with_zeros(claim, recorded)
    # What a log planned and does not hold has no score, and an unknown outcome.
    held = sum(m.cause != "unknown" for _, m in recorded)
    if reproduced:
        if stated > held:
            yield f"it matches, but the file holds {held:,} of {_episodes(stated)}"
    elif struck := sum(m.cause == "struck" for _, m in recorded):
        yield f"every rule set leaves out {_episodes(struck)} struck from the record"
        if stated > held:
            yield f"the file holds {held:,} of {_episodes(stated)}"
    elif scores and claim.statistic == _WEIGHTED:
        yield "the source weights its tests, where we count each item once"
    elif scores and reproduced is None:
        yield f"{claim.statistic} needs scores of 0 or 1, and enough repeats of an item"
    elif mean and scores and _matches(claim, divisor, fmean(scores)):
        yield "the source averages episodes, where we average each item's repeats first"
    elif mean and scores and _matches(claim, divisor, sum(scores) / len(recorded)):
        yield f"the source counts {_episodes(len(recorded) - len(scores))} without a score as zero"
    elif scores and _matches(claim, divisor, with_zeros):
        yield f"the source counts {_episodes(unscored)} without a score as zero"
    elif kind == "inspect" and _unusual(claim, scores, unscored):
        yield (
            "the task may map values to numbers in its own way (`value_to_float`), which its log "
            "does not record"
        )
    elif stated > len(scores):
        yield f"the source covers {_episodes(stated)}, and holds scores for {len(scores):,}"
    elif not scores:
        yield "the source holds no scores to check it against"
    else:
        yield "the source's own scores do not give its figure"


def _unusual(claim: ClaimRecorded, scores: Sequence[float], unscored: int) -> bool:
    """Whether the values are other than right and wrong, or those two may be swapped."""
    if not scores:
        return unscored > 0
    return not {0, 1}.issuperset(scores) or bool(_matches(claim, 1, 1 - fmean(scores)))


def _episodes(count: int) -> str:
    return f"{count:,} episode{'' if count == 1 else 's'}"


def _row(measured: ScoredRun, claim: ClaimRecorded) -> Row:
    source = ScoredRun(ScoringContext.of(measured.run, AS_RECORDED), measured.episodes)
    results, recorded = measured.of(claim.metric), source.of(claim.metric)
    value, as_recorded = _ours(measured, claim, results), _ours(source, claim, recorded)
    divisor, label = _divisor(claim, recorded), measured.rules.label
    agrees, reproduced = _matches(claim, divisor, value), _matches(claim, divisor, as_recorded)
    why = ["the claim is a percentage"] if divisor > 1 else []
    if claim.value is None:
        why.append("the source gives no number")
    elif not _known(claim.statistic):
        why.append(f"{claim.statistic} is the source's own statistic, and is not recomputed")
    else:
        why += _source_differences(claim, divisor, recorded, reproduced, measured.run.plan.imported)
        if value != as_recorded:
            differences = list(_rule_differences(results, recorded, label))
            why += differences or [f"{label} weighs or caps the same scores"]
    return {
        **c.about(measured.context),
        "metric": claim.metric,
        "statistic": claim.statistic,
        "claimed": claim.value,
        "claimed_n": claim.n,
        "percent": divisor > 1,
        "value": value,
        **_worst_and_best(measured, claim, results, value),
        "measured": len(_scores(results)),
        "agrees": agrees,
        "as_recorded": as_recorded,
        "reproduced": reproduced,
        "why": "; ".join(why) or None,
    }


def _claims(query: Query) -> Iterator[Row]:
    for run in query.runs:
        if run.plan.imported and run.counts:
            entries = list(query.snapshot.entries(ClaimRecorded, stream=run_stream(run.id)))
            if entries:
                measured = query.measured(run)
                yield from (_row(measured, entry.event) for entry in entries)


CLAIMS = Table(
    "claims",
    "Each figure that an imported source states, beside ours.",
    (
        *c.OF_METRIC,
        c.RULES,
        c.DATE,
        Column("statistic", "text", "What the source computed, such as `accuracy` or `pass^2`."),
        Column("claimed", "number", "The source's figure, as it wrote it."),
        Column("claimed_n", "integer", "The episodes that the source says it covers."),
        Column("percent", "flag", "Whether the claim is a percentage. Ours are fractions."),
        Column("value", "number", "The same statistic under the run's rule set."),
        Column("measured", "integer", "Episodes that count in it."),
        Column("agrees", "flag", "Whether `value` matches the claim."),
        Column("as_recorded", "number", "The same statistic under `as-recorded@1`."),
        Column("reproduced", "flag", "Whether `as_recorded` matches the claim."),
        Column("why", "text", "Why the figures differ, or cannot be compared."),
        *c.LABELS,
        Column("worst", "number", "`value` with every gap at the bottom of the range."),
        Column("best", "number", "`value` with every gap at the top of the range."),
    ),
    _claims,
    key=["run", "metric", "rules", "statistic"],
    layout=Layout(
        names(
            "run, subject, battery, rules, metric, statistic, claimed, value, worst, best, "
            "as_recorded, agrees"
        ),
        optional=["worst", "best"],
        derived=bounds_of("value"),
        shared=["subject", "battery", "rules", "metric", "statistic"],
        notes=lambda row: [row["why"]],
        keys=["run", "metric", "statistic"],
    ),
)
