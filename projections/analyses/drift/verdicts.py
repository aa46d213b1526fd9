"""A verdict on each run between two resets, overall or in each of its domains."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from evalledger.projections.analyses.drift.baselines import (
    Contrast,
    Observation,
    Period,
    RunScore,
    contrast_of,
    of_runs,
)
from evalledger.projections.analyses.drift.gaps import FILL, FULL_RUN, hidden_by_gaps
from evalledger.projections.analyses.drift.series import format_value, tied
from evalledger.projections.scoring.instruments import Instrument
from evalledger.projections.scoring.items import Domain
from evalledger.projections.statistics.change import (
    ALPHA,
    Change,
    Verdict,
    continuity,
    detection_limit,
    holm,
)

NO_FLOOR = "no noise floor without repeat runs: make some with `run --times N`"


@dataclass(frozen=True)
class DriftResult:
    """The verdict on one run, overall or in one domain, and what it rests on."""

    verdict: Verdict
    scored: RunScore
    # The baseline runs' own scores.
    baseline: Sequence[float]
    contrast: Contrast | None = None
    p: float | None = None
    # How many were tested together.
    tests: int = 1
    reasons: tuple[str, ...] = ()
    # Why a drift could have gone unseen for a cause other than noise, and what would settle that.
    doubt: str | None = None

    @property
    def change(self) -> Change | None:
        return self.contrast.change if self.contrast else None

    @property
    def signal(self) -> float | None:
        change = self.change
        return abs(change.delta) / change.noise if change and self.p is not None else None


def overall(period: Period, run: Observation) -> DriftResult:
    """The verdict on a run's overall score."""
    baseline = [each.overall for each in _baseline_for(period, run)]
    found = _measure(period, run, run.overall, baseline, weighted=True)
    return _decide(period, {None: found})[None]


def drifts_in_another_order(period: Period, run: Observation) -> bool:
    """Whether only the order of import kept a run of the same date from being called drift."""
    for other in period.baseline if run not in period.baseline else ():
        if tied(other.step.run, run.step.run):
            swapped = [run if each is other else each for each in period.baseline]
            if overall(replace(period, runs=[*swapped, other]), other).verdict == "drift":
                return True
    return False


def in_domains(period: Period, run: Observation) -> dict[Domain, DriftResult]:
    """The verdict on each of a run's domains, the strongest signal first."""
    earlier, found = _baseline_for(period, run), {}
    for name, scored in run.domains.items():
        baseline = [each.domains[name] for each in earlier if name in each.domains]
        found[name] = _measure(period, run, scored, baseline, weighted=False)
    decided = _decide(period, found).items()
    return dict(sorted(decided, key=lambda pair: (pair[1].signal is None, -(pair[1].signal or 0))))


def _baseline_for(period: Period, run: Observation) -> Sequence[Observation]:
    """No run is judged against later ones."""
    if run in period.baseline:
        return period.baseline
    return [each for each in period.baseline if period.places[each] < period.places[run]]


def _measure(
    period: Period, run: Observation, new: RunScore, baseline: Sequence[RunScore], *, weighted: bool
) -> DriftResult:
    baseline = [each for each in baseline if each.score is not None]
    scores = [each.score for each in baseline if each.score is not None]
    verdict: Verdict = "baseline" if run in period.baseline else "inconclusive"
    obstacle = run.unfit or ("nothing was measured" if new.score is None else None)
    doubt = f"{obstacle}. {FILL}" if obstacle and new.incomplete and run.fillable else obstacle
    if not baseline:
        doubt = doubt or (NO_FLOOR if weighted else None)
        return DriftResult(verdict, new, scores, reasons=(obstacle or NO_FLOOR,), doubt=doubt)
    # The baseline's own noise stands beside a run that cannot be judged.
    against, weighed = (baseline[0], period.baseline[0]) if obstacle else (new, run)
    contrast = contrast_of(period, baseline, against, weighed, weighted=weighted)
    if contrast is None:
        obstacle = obstacle or "too few items are shared with every run of the baseline"
        doubt = doubt or f"{obstacle}. {FULL_RUN}"
        contrast = of_runs(baseline, baseline[0])._replace(n=0)
    change = contrast.change
    if change and (obstacle or verdict == "baseline"):
        contrast = contrast._replace(change=change._replace(items=None))
    if obstacle:
        unjudged = contrast._replace(n=0)
        return DriftResult(verdict, new, scores, unjudged, reasons=(obstacle,), doubt=doubt)
    p = change.p if change and verdict != "baseline" else None
    reasons = tuple(_caveats(period, run, contrast, len(baseline)))
    if p is not None:
        doubt = hidden_by_gaps(period, run, new, baseline, contrast, weighted=weighted)
    elif verdict != "baseline" and weighted:
        doubt = NO_FLOOR
    return DriftResult(verdict, new, scores, contrast, p, reasons=reasons, doubt=doubt)


def _caveats(period: Period, run: Observation, contrast: Contrast, runs: int) -> Iterator[str]:
    if contrast.change is None:
        yield NO_FLOOR
        return
    if runs < (wanted := period.rules.baseline_runs):
        yield f"the baseline has only {runs} of its {wanted} runs"
    if contrast.raised:
        yield contrast.raised
    if not run.pairable:
        yield "items are not paired: a table has no item column, and this run has no prompts"
    if period.judges:
        yield f"only the judges who count for it and its baseline: {', '.join(period.judges)}"


def _decide(period: Period, found: Mapping[Domain, DriftResult]) -> dict[Domain, DriftResult]:
    tested = {name: finding.p for name, finding in found.items() if finding.p is not None}
    decided = {name: replace(each, tests=len(tested) or len(found)) for name, each in found.items()}
    for name, p in zip(tested, holm([*tested.values()]), strict=True):
        finding, margin = decided[name], period.margin
        if finding.change is None or margin is None:
            continue
        verdict, reasons = finding.change.verdict(p, margin), finding.reasons
        if verdict != "drift" and finding.doubt:
            verdict, reasons = "inconclusive", (finding.doubt, *reasons)
        elif verdict == "inconclusive":
            reasons = (_undecided(p, margin), *reasons)
        decided[name] = replace(finding, verdict=verdict, p=p, reasons=reasons)
    return decided


def _undecided(p: float, margin: float) -> str:
    if not margin:
        return "the baseline's scores have no range to take a margin from: set `drift_margin`"
    if p < ALPHA:
        return "a change beyond the noise, but too close to the margin to call"
    return "no change is shown, but one as large as the margin cannot be ruled out"


def continuity_of(period: Period, run: Observation) -> float | None:
    """How closely a run's profile over domains resembles its baseline's."""
    baseline, before, after = _baseline_for(period, run), [], []
    # A run that is its own baseline would only be found to resemble itself.
    if run.unfit or period.margin is None or baseline == [run]:
        return None
    for name, scored in run.domains.items():
        scores = (each.domains[name].score for each in baseline if name in each.domains)
        if (known := [s for s in scores if s is not None]) and scored.score is not None:
            before.append(fmean(known))
            after.append(scored.score)
    return continuity(before, after, period.margin)


def advice(period: Period, history: Sequence[Period]) -> str | None:
    """What to try where no number of baseline runs would reveal a change of the margin."""
    spread, margin = period.spread, period.margin
    if spread is None or margin is None or detection_limit(spread) <= margin:
        return None
    here = _conditions(period)
    quieter = [
        (other.spread, other)
        for other in history
        if other.spread is not None and other.spread < spread
        if _conditions(other) != here and _comparable(other, period) and not _at_floor(other)
    ]
    if not quieter:
        paired = "" if period.paired else ", or draw more items"
        return (
            "noise is high, and the history shows no quieter set-up to go back to: look at the "
            f"agent itself{paired}"
        )
    lowest, best = min(quieter, key=lambda pair: pair[0])
    differing = (f"{k} {format_value(v)}" for k, v in _conditions(best).items() if v != here[k])
    return (
        f"noise is high: repeats differ by {spread:.3g}, but by {lowest:.3g} over "
        f"{len(best.baseline)} runs under {' and '.join(differing)}. Try that again"
    )


def _at_floor(period: Period) -> bool:
    """A set-up in which everything fails has no noise either, and is nothing to go back to."""
    scale = period.rules.scale
    return all(run.overall.score == (scale.min if scale else 0) for run in period.baseline)


def _conditions(period: Period) -> dict[str, str | float | None]:
    plan = period.runs[0].step.run.plan
    return {"harness": plan.harness, "temperature": plan.temperature}


def _comparable(one: Period, other: Period) -> bool:
    a, b = (each.runs[0].step.context for each in (one, other))
    same = Instrument.of_metric(a, one.metric) == Instrument.of_metric(b, other.metric)
    return same and a.rules.label == b.rules.label
