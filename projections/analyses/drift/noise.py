"""The noise floor beside a score: how much it varies between runs that repeat one set-up."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from evalledger.ledger.errors import BadInput
from evalledger.projections.analyses.drift.baselines import Period, RunScore, contrast_of, of_runs
from evalledger.projections.analyses.drift.histories import RunReader, between_resets
from evalledger.projections.analyses.drift.series import Step, key_of, read_series
from evalledger.projections.analyses.graders import added_grading
from evalledger.projections.groups import grouped
from evalledger.projections.query import Query, cached
from evalledger.projections.scoring.items import Domain
from evalledger.projections.state.runs import Run

# At most this many times `baseline_runs` are read, however many of them are unfit.
MOST_READ = 2


class NoiseFloor(NamedTuple):
    """The standard deviation of repeat runs, but no less than a score can resolve."""

    noise: float | None = None
    noise_runs: int | None = None


class NoiseFloors:
    """Each selected run's noise floors. Filters never alter them, as they alter no baseline."""

    def __init__(self, query: Query) -> None:
        self._repeats: dict[str, _Repeats] = {}
        for steps in _sets_of_repeats(query):
            self._repeats |= dict.fromkeys((step.run.id for step in steps), _Repeats(query, steps))

    def overall(self, run: Run, metric: str) -> NoiseFloor:
        return self._floors(run, metric).overall

    def in_domain(self, run: Run, metric: str, domain: Domain) -> NoiseFloor:
        return self._floors(run, metric).domains.get(domain, NoiseFloor())

    def _floors(self, run: Run, metric: str) -> "_Floors":
        repeats = self._repeats.get(run.id)
        return repeats.floors(run, metric) if repeats else _NONE


class _Floors(NamedTuple):
    overall: NoiseFloor
    domains: dict[Domain, NoiseFloor]


_NONE = _Floors(NoiseFloor(), {})


def _sets_of_repeats(query: Query) -> Iterator[list[Step]]:
    """The runs of one model, prompt and panel between two resets. No episode is read."""
    try:
        series = list(read_series(query, {key_of(run) for run in query.runs}))
    except BadInput:
        # Previewed rules may fit the selected runs, and not the rest of their history.
        return
    for _, steps in series:
        for period in between_resets(steps):
            for repeats in grouped((_setup(step), step) for step in period).values():
                if len(repeats) > 1:
                    yield repeats


def _setup(step: Step) -> Hashable:
    return step.run.subject, step.run.plan.prompt, frozenset(step.context.seating.counted)


class _Repeats:
    """Reads only the first few runs, so the cost does not grow with a subject's history."""

    def __init__(self, query: Query, steps: Sequence[Step]) -> None:
        self._query, self._steps = query, {step.run.id: step for step in steps}

    def floors(self, run: Run, metric: str) -> _Floors:
        grader = added_grading(self._steps[run.id].context, metric)
        return self._by_grader.get((metric, grader), _NONE)

    @cached_property
    def _by_grader(self) -> dict[tuple[str, Hashable], _Floors]:
        steps = list(self._steps.values())
        first = steps[: MOST_READ * steps[0].context.rules.baseline_runs]
        return _read_floors(self._query, [step.without_reasons() for step in first])


@cached
def _read_floors(query: Query, steps: Sequence[Step]) -> dict[tuple[str, Hashable], _Floors]:
    wanted = steps[0].context.rules.baseline_runs
    periods = RunReader(query, steps[:wanted]).periods()
    if len(steps) > wanted and any(len(period.baseline) < wanted for period in periods):
        periods = RunReader(query, steps).periods()
    return {
        (p.metric, added_grading(p.runs[0].step.context, p.metric)): _floors_of(p)
        for p in periods
        if len(p.baseline) > 1
    }


def _floors_of(period: Period) -> _Floors:
    """What `drift` gives as the noise of a baseline's first run."""
    first = period.baseline[0]

    def floor(scores: Sequence[RunScore], *, weighted: bool) -> NoiseFloor:
        if len(scores := [each for each in scores if each.score is not None]) < 2:
            return NoiseFloor()
        contrast = contrast_of(period, scores, scores[0], first, weighted=weighted)
        change = (contrast or of_runs(scores, scores[0])).change
        return NoiseFloor(change.noise, len(scores)) if change else NoiseFloor()

    domains = grouped(each for run in period.baseline for each in run.domains.items())
    return _Floors(
        floor([run.overall for run in period.baseline], weighted=True),
        {name: floor(scores, weighted=False) for name, scores in domains.items()},
    )
