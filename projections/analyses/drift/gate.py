"""Whether a series may pass a pipeline: nothing drifted, and no drift could have gone unseen.

A drift verdict fails on any run that was selected. Gaps and the alarm are about how the subject
stands, so they are those of the last selected run: a later complete run settles an earlier gap.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

from evalledger.projections.analyses.drift.baselines import far_fewer
from evalledger.projections.analyses.drift.gaps import FULL_RUN
from evalledger.projections.analyses.drift.histories import PARTIAL_HISTORY, Assessed, History
from evalledger.projections.analyses.drift.series import tied
from evalledger.projections.analyses.drift.verdicts import DriftResult, drifts_in_another_order
from evalledger.projections.state.runs import UNGRADED, Run

_LATER = "A run with a later date or time settles it"


class GateOutcome(NamedTuple):
    """One reason for which a drift gate passes, fails or cannot say."""

    result: Literal["pass", "fail", "withheld", "inconclusive"]
    run: Run
    # The metric, and the domain, where it is about one.
    about: str
    # Why and, where it is inconclusive, what would settle it.
    why: str


def outcomes(
    history: History,
    metrics: Collection[str] = (),
    *,
    by_domain: bool = False,
    latest: bool = False,
) -> Iterator[GateOutcome]:
    """All the reasons that bear on whether one series passes."""
    last = history.selected[-1]
    if last.plan.limit:
        why = "it is limited, and so is in no series. Run the whole battery"
        yield GateOutcome("inconclusive", last, "", why)
    elif last.state != "finished":
        yield GateOutcome("inconclusive", last, "", _unfinished(last))
    elif not last.metrics:
        yield GateOutcome("inconclusive", last, "", UNGRADED)
    selected = {run.id for run in history.selected}
    for metric, series in history.by_metric.items():
        if metrics and metric not in metrics:
            continue
        yield from _last_run(history, series, by_domain, latest)
        for each in reversed(series):
            if each.run.id in selected:
                yield from _failures(each, by_domain)


def _unfinished(run: Run) -> str:
    if not run.counts:
        return "its import was interrupted. Repeat it to finish it"
    hint = "`run --resume` finishes it" if run.plan.imported is None else "Run it again"
    return f"it is {run.state}, so it could hide a drift. {hint}, or a later run settles it"


def _findings(each: Assessed, by_domain: bool) -> Iterator[tuple[str, DriftResult]]:
    yield each.period.metric, each.overall
    for domain, finding in each.domains.items() if by_domain else ():
        if domain is not None:
            yield f"{each.period.metric} {domain}", finding


def _failures(each: Assessed, by_domain: bool) -> Iterator[GateOutcome]:
    metric = each.period.metric
    if each.observation.unfit == PARTIAL_HISTORY:
        why = f"{PARTIAL_HISTORY}. Ask for one made with --subject"
        yield GateOutcome("withheld", each.run, metric, why)
    elif each.observation.step.context.withheld(metric):
        why = "it needs protected rules. Ask for a bundle with --disclose all"
        yield GateOutcome("withheld", each.run, metric, why)
    for about, finding in _findings(each, by_domain):
        if finding.verdict == "drift" and finding.change:
            why = f"drift of {finding.change.delta:+.3g} from its baseline"
            yield GateOutcome("fail", each.run, about, why)


def _last_run(
    history: History, series: Sequence[Assessed], by_domain: bool, latest: bool
) -> Iterator[GateOutcome]:
    last, metric = history.selected[-1], series[0].period.metric
    current = _since_reset(history, series, last)
    if current and (alarm := current[-1].alarm):
        yield GateOutcome("fail", last, metric, f"{alarm.words}. It holds until a `reset`")
    own = next((each for each in series if each.run.id == last.id), None)
    if own is None:
        if last.state == "finished" and current and len(current[-1].period.baseline) > 1:
            why = "it lacks this metric of its baseline. Measure it, or drop it with `reset --run`"
            yield GateOutcome("inconclusive", last, metric, why)
        return
    doubts = [*_doubts(own, by_domain), *_shrunk(own, series)]
    if own.overall.verdict == "inconclusive" and drifts_in_another_order(
        own.period, own.observation
    ):
        why = "it has the date of a baseline run, and in the other order they show a drift"
        doubts.append((metric, f"{why}. {_LATER}"))
    doubts += _of_the_same_date(own, series if latest else history.assessed)
    yield from (GateOutcome("inconclusive", last, *doubt) for doubt in doubts[:1])
    if not doubts:
        yield GateOutcome("pass", last, metric, _passed(own))


def _since_reset(history: History, series: Sequence[Assessed], last: Run) -> list[Assessed]:
    """The dated runs from the reset before `last`, up to it."""
    ids: set[str] = set()
    for step in history.steps:
        if step.run.date > last.date:
            break
        if step.resets:
            ids.clear()
        if not step.run.undated:
            ids.add(step.run.id)
        if step.run.id == last.id:
            break
    return [each for each in series if each.run.id in ids]


def _doubts(own: Assessed, by_domain: bool) -> Iterator[tuple[str, str]]:
    return ((about, each.doubt) for about, each in _findings(own, by_domain) if each.doubt)


def _shrunk(own: Assessed, series: Sequence[Assessed]) -> Iterator[tuple[str, str]]:
    """Fewer items make a new instrument, whose baseline would pass whatever it scored."""
    step, now = own.observation.step, len(own.observation.planned)
    if step.previous is None or not step.resets or "person" in step.resets:
        return
    for before in (len(e.observation.planned) for e in series if e.run.id == step.previous.id):
        if far_fewer(now, before):
            why = f"it plans {now:,} items, and the run before it {before:,}. {FULL_RUN}"
            yield own.period.metric, why


def _of_the_same_date(own: Assessed, others: Sequence[Assessed]) -> Iterator[tuple[str, str]]:
    """Any of these may be the last run, so this one settles nothing for them."""
    metric = own.period.metric
    for other in others:
        if other is own or other.period.metric != metric or not tied(other.run, own.run):
            continue
        if (drifted := other.overall.verdict == "drift") or other.overall.doubt:
            state = "drifted" if drifted else "could hide a drift"
            yield metric, f"run {other.run.id} of the same date {state}. {_LATER}"


def _passed(own: Assessed) -> str:
    finding, period = own.overall, own.period
    if finding.verdict == "baseline":
        place = period.baseline.index(own.observation) + 1
        return f"it is run {place} of the {period.rules.baseline_runs} that form the baseline"
    if finding.verdict == "stable" or finding.change is None or period.margin is None:
        return finding.verdict
    least = finding.change.detectable(period.margin)
    return f"no drift is shown, though one run can miss a change of under {least:.3g}"
