"""Drawing a run's items at random, for people to label."""

from collections.abc import Sequence

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import SampleDrawn
from evalledger.projections.query import Query, ScoredRun
from evalledger.projections.scoring.combine import exclusion
from evalledger.projections.scoring.measure import measure
from evalledger.projections.state.episodes import Episode
from evalledger.projections.state.labels import random_order
from evalledger.projections.state.runs import UNGRADED, require_known
from evalledger.runners.decisions.decision import require_name


def metrics_to_label(scored: ScoredRun, named: Sequence[str]) -> tuple[str, ...]:
    """The named metrics, or else those that judges grade, or else all. A total is only derived."""
    context = scored.context
    if not context.metrics:
        raise BadInput(f"Run {scored.run.id} has no metric to label: {UNGRADED}.")
    require_known(named, context.metrics, f"Run {scored.run.id} has no metric")
    judged = [metric for metric in context.by_any_panel if metric in scored.run.metrics]
    return tuple(dict.fromkeys(named or judged or scored.run.metrics))


def needs_label(scored: ScoredRun, episode: Episode, metric: str) -> bool:
    """Whether it has an answer that counts, or will once the judges' grades are settled."""
    found = measure(episode, metric, scored.context)
    if excluded := exclusion(episode, scored.context.rules_for(metric)):
        return found.score is not None and found.cause != excluded.cause
    return found.cause != "struck"


def new_draw(
    query: Query, scored: ScoredRun, size: int, metrics: Sequence[str], author: str
) -> SampleDrawn:
    """Draw until `size` items have an answer to label.

    The items that are passed over belong to the draw too. It is thus a uniform draw of whatever
    counts in the score later on, under any rules.
    """
    run, metrics = scored.run, metrics_to_label(scored, metrics)
    if run.state != "finished":
        raise BadInput(f"Run {run.id} has not finished. Finish it with `run STUDY --resume`.")
    answered = {
        episode.plan.item
        for episode in scored.episodes
        if any(needs_label(scored, episode, metric) for metric in metrics)
    }
    if size > len(answered):
        raise BadInput(
            f"--size {size} is more than the {len(answered):,} items of run {run.id} that have an "
            "answer to label."
        )
    order = random_order(query.snapshot, run.id)
    places = [place for place, item in enumerate(order, 1) if item in answered]
    author = require_name(author, "--author")
    return SampleDrawn(author=author, size=size, items=places[size - 1], metrics=metrics)
