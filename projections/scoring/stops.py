"""Where a behaviour stopped: the first assistant turn that no longer shows it."""

from math import inf
from statistics import median_low

from evalledger.projections.scoring.combine import is_gradable, lacks_a_seat, verdicts
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.state.episodes import Episode


def stopped_at(episode: Episode, context: ScoringContext, name: str | None = None) -> int | None:
    """The seated judges' median turn, with 0 for never. None if the record cannot say.

    `name` is one of a battery's `behaviours`. Without it, this is its one `behaviour`.
    """
    if not is_gradable(episode, context.rules):
        return None
    # A response without an answer hides every later stop, since it may be the first.
    turns = (_median(episode, panel, name) for panel in context.panels(episode))
    return next((turn for turn in turns if turn != 0), 0)


def _median(episode: Episode, context: ScoringContext, name: str | None) -> int | None:
    seated = context.seating_for(episode.plan).counted
    answers = [_first_answer(judge, episode, context, name) for judge in seated]
    turns = [turn or inf for turn in answers if turn is not None]
    incomplete = len(turns) < len(seated) and context.rules.missing_judge == "void"
    if not turns or incomplete or lacks_a_seat(episode, context):
        return None
    return 0 if (turn := median_low(turns)) == inf else int(turn)


def _first_answer(
    judge: str, episode: Episode, context: ScoringContext, name: str | None
) -> int | None:
    said = verdicts(judge, episode, context)
    turns = ((each.stops or {}).get(name) if name else each.stopped_at for each in said)
    return next((turn for turn in turns if turn is not None), None)
