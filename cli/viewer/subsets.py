"""Filters that keep the episodes behind a figure, where no column of a list tells them apart."""

from collections.abc import Callable, Iterator
from typing import get_args

from evalledger.cli.viewer.filters import blanks, matcher
from evalledger.cli.viewer.request import PageRequest
from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import PlannedEpisode
from evalledger.projections.analyses.calibration import Calibration
from evalledger.projections.analyses.findings import served_otherwise
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.scoring.gates import Outcome, gate_outcome
from evalledger.projections.scoring.instruments import Instrument
from evalledger.projections.scoring.measure import measure
from evalledger.projections.state.episodes import Episode
from evalledger.projections.state.labels import read_labelling
from evalledger.projections.tables.shares import is_conversation

PLANNED = ("item", "repeat", "condition", "domain")
_OF_RUNS = ("among", "under", "instrument", "metric", "by")
_OF_PLANS = (*PLANNED, "slice", "probe", "voted_on")
_OF_EPISODES = ("status", "gate", "code", "labelled", "served_otherwise")
FILTERS = (*_OF_RUNS, *_OF_PLANS, *_OF_EPISODES)

_CHOICES = {"gate": get_args(Outcome), "probe": ("yes",), "labelled": ("yes",)}
_NEEDS = {"slice": "by", "code": "gate"}


def require_sense(request: PageRequest) -> None:
    """Refuses a filter that would be ignored, since the list would then seem to fit it."""
    params = request.params
    for name, choices in _CHOICES.items():
        if params.get(name, choices[0]) not in choices:
            raise BadInput(f"`{name}` must be {' or '.join(choices)}, not {params[name]!r}.")
    for name, needed in _NEEDS.items():
        if name in (*params, *blanks(request)) and needed not in params:
            raise BadInput(f"`{name}` needs `{needed}` in the address too.")


def without(request: PageRequest, name: str) -> str:
    """Gives the page's address without a filter, and without those that need it."""
    gone = [name, *(other for other, needed in _NEEDS.items() if needed == name)]
    blank = ",".join(column for column in blanks(request) if column not in gone)
    return request.here({"blank": blank or None} | dict.fromkeys([*gone, "from"]))


def metrics_of(request: PageRequest, context: ScoringContext) -> list[str]:
    """Gives a run's metrics that are asked for, or none if the run is not."""
    params, run = request.params, context.run
    if (
        params.get("under") not in (None, context.rules.label)
        or run.id not in params.get("among", run.id).split()
        or ("by" in params and params["by"] not in (run.plan.slices or ()))
    ):
        return []
    metrics = [name for name in context.metrics if params.get("metric", name) == name]
    if params.get("instrument") in (None, Instrument.of(context).id):
        return metrics
    # A metric that was added to a run has an instrument of its own.
    return [m for m in metrics if Instrument.of_metric(context, m).id == params["instrument"]]


def plan_test(request: PageRequest, context: ScoringContext) -> Callable[[PlannedEpisode], bool]:
    """Makes the test that the plan alone can answer, before an episode is read."""
    params, fields = request.params, context.run.plan.slices or ()
    fits, in_slice = matcher(request, PLANNED), matcher(request, ["slice"])

    def test(plan: PlannedEpisode) -> bool:
        if "by" in params:
            slices = dict(zip(fields, plan.slices or (), strict=False))
            if not in_slice({"slice": slices.get(params["by"])}):
                return False
        if "probe" in params and not plan.probe:
            return False
        if "voted_on" in params and all(a.subject != params["voted_on"] for a in plan.pair or ()):
            return False
        return fits(vars(plan))

    return test


def episode_tests(
    request: PageRequest, context: ScoringContext
) -> Iterator[Callable[[Episode], bool]]:
    """Makes the tests that need an episode's events."""
    params, run, query = request.params, context.run, request.query
    metrics = metrics_of(request, context)
    if status := params.get("status"):
        yield lambda episode: any(measure(episode, m, context).status == status for m in metrics)
    if outcome := params.get("gate"):
        yield lambda episode: bool(context.rules.gates) and is_conversation(episode, run)
        yield lambda episode: gate_outcome(episode, context, params.get("code")) == outcome
    if "labelled" in params:
        key = "labelled", query.scope, run.id, *metrics
        labelled = request.memo.get(key, lambda: _labelled(request, context, metrics))
        yield lambda episode: episode.number in labelled
    if name := params.get("served_otherwise"):
        key = "served otherwise", query.scope, run.id, name
        served = request.memo.get(key, lambda: served_otherwise(query.snapshot, run, name))
        yield lambda episode: episode.number in served


def _labelled(request: PageRequest, context: ScoringContext, metrics: list[str]) -> set[int]:
    query = request.query
    labelling = read_labelling(query.snapshot, context.run.id)
    return {
        number
        for metric in labelling.metrics.intersection(metrics)
        for number in Calibration(query.measured(context.run), metric, labelling).human
    }
