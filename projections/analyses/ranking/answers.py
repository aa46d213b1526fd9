"""What has become of the answers that a panel voted on. A vote counts only while both do."""

from collections.abc import Mapping
from typing import NamedTuple

from evalledger.ledger.events import PREFERENCE, PairedAnswer
from evalledger.projections.query import ScoredRun
from evalledger.projections.scoring.combine import Measurement, is_gradable
from evalledger.projections.scoring.items import Results
from evalledger.projections.scoring.measure import whole_void

_VOID = Measurement("void", None, "struck", "one of its answers is void", by_person=True)
_LOST = Measurement("not_measured", None, "unknown", "one of its answers no longer counts")


class StandingVotes(NamedTuple):
    """A run's votes, with how many that were cast have lost an answer in each way."""

    results: Results
    voided: int
    lost: int


def standing_votes(votes: ScoredRun, sources: Mapping[str, ScoredRun]) -> StandingVotes:
    """The same whether an answer was voided or ruled out before the votes, or after them."""
    results, voided, lost = [], 0, 0
    for episode, found in votes.of(PREFERENCE):
        pair = (each for each in episode.plan.pair or () if each.subject in sources)
        fates = [_fate(answer, sources[answer.subject]) for answer in pair]
        if _VOID in fates:
            voided, found = voided + (found.score is not None), _VOID
        elif _LOST in fates and found.score is not None:
            lost, found = lost + 1, _LOST
        results.append((episode, found))
    return StandingVotes(results, voided, lost)


def _fate(answer: PairedAnswer, source: ScoredRun) -> Measurement | None:
    """None while the answer counts."""
    if answer.episode is None or answer.episode >= len(source.episodes):
        return _LOST
    episode = source.episodes[answer.episode]
    if whole_void(episode.voided_by or {}, source.run):
        return _VOID
    counts = episode.attempt == answer.attempt and is_gradable(episode, source.rules)
    return None if counts else _LOST
