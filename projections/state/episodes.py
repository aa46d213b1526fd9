"""What the record says about each episode of a run, under no rules at all."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from evalledger.ledger.errors import CheckFailed
from evalledger.ledger.events import (
    CLAIM_BRANCH,
    GRADABLE,
    ArtifactChecked,
    CheckScored,
    EpisodeFinished,
    EpisodesPlanned,
    EscalationSettled,
    Event,
    JudgeFailed,
    JudgeScored,
    MeasurementVoided,
    PlannedEpisode,
    ScorerFailed,
    SearchTimedOut,
    SelfReported,
    TextSearched,
    VoidLifted,
)
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import episode_stream, run_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.rules.patterns import SearchResult
from evalledger.projections.rules.rule_set import RuleSet

RulesNamed = Callable[[str], RuleSet]


class Grading(NamedTuple):
    """One grader's result for an episode: its value for each metric, or why there is none."""

    attempt: int
    grader: str
    by_judge: bool
    # The edition of a judge's rubric, or of a check that was added to the run.
    rubric: int | None
    scores: Mapping[str, float]
    cause: str | None
    position: int
    gates: Mapping[str, Sequence[int]] | None = None
    stopped_at: int | None = None
    no_answer: bool | None = None
    stops: Mapping[str, int] | None = None
    # Where each assistant turn is graded apart: which one, and of how many.
    response: int | None = None
    responses: int | None = None


@lru_cache(maxsize=1024)
def _shared(*scores: tuple[str, float]) -> Mapping[str, float]:
    """Judges give the same few grades again and again, and a dict for each adds up."""
    return dict(scores)


def _by_judge(event: JudgeScored | JudgeFailed, position: int) -> Grading:
    return Grading(
        event.attempt,
        event.judge,
        True,
        event.rubric,
        _shared(*(event.scores or {}).items()),
        event.cause if type(event) is JudgeFailed else None,
        position,
        event.gates,
        event.stopped_at,
        None,
        event.stops,
        event.response,
        event.responses,
    )


class Void(NamedTuple):
    """A void that holds under all rules. A person's reason is content of the event."""

    cause: str
    author: str | None
    position: int


@dataclass(slots=True)
class Episode:
    """All that the record says about one planned episode, apart from its text."""

    number: int
    plan: PlannedEpisode
    end: EpisodeFinished | None = None
    end_position: int = 0
    gradings: list[Grading] = field(default_factory=list)
    # Whether each pattern that was ever searched for matched, by attempt. None if time ran out.
    matches: dict[tuple[int, str], bool | None] = field(default_factory=dict)
    # The battery's own patterns that ran out of time, in every attempt.
    time_outs: tuple[SearchTimedOut, ...] = ()
    scorer_failures: tuple[ScorerFailed, ...] = ()
    # By metric.
    voided_by: Mapping[str, Void] | None = None
    # Metrics that a check settled, so that no judge is needed.
    checked: tuple[str, ...] = ()
    # Each with its position.
    rulings: tuple[tuple[int, EscalationSettled], ...] = ()
    # Self-reports and checks on the artifact, of every attempt.
    evidence: tuple[SelfReported | ArtifactChecked, ...] = ()

    @property
    def attempt(self) -> int:
        """The number of the attempt that counts, or 0 before it has finished."""
        return self.end.attempt if self.end else 0

    @property
    def timed_out(self) -> dict[str | None, str]:
        """Each metric that a slow pattern voids, or None for all of them, with that pattern."""
        return {e.metric: e.pattern for e in self.time_outs if e.attempt == self.attempt}

    @property
    def checks(self) -> list[ArtifactChecked]:
        if self.timed_out:  # The others alone cannot say that the artifact passed.
            return []
        return [
            e for e in self.evidence if type(e) is ArtifactChecked and e.attempt == self.attempt
        ]

    @property
    def reports(self) -> list[SelfReported]:
        return [e for e in self.evidence if type(e) is SelfReported and e.attempt == self.attempt]

    @property
    def claim(self) -> bool | None:
        """Whether the subject said that it succeeded. It is evidence for no score."""
        said = (r.fields.get("success") for r in self.reports if r.branch in (None, CLAIM_BRANCH))
        return next((value for value in said if isinstance(value, bool)), None)

    def add(self, entry: Entry[Event], rules_named: RulesNamed) -> None:
        """Applies one of its events."""
        event, at = entry.event, entry.position
        if type(event) is JudgeScored or type(event) is JudgeFailed:
            self.gradings.append(_by_judge(event, at))
        elif type(event) is EpisodeFinished:
            self.end, self.end_position = event, at
        elif type(event) is EscalationSettled:
            self.rulings += ((at, event),)
        elif type(event) is CheckScored:
            self.checked += tuple(event.scores) if event.grader is None else ()
            who = event.attempt, event.check, False, event.grader
            self.gradings.append(Grading(*who, event.scores, None, at, no_answer=event.no_answer))
        elif type(event) is ScorerFailed:
            self.scorer_failures += (event,)
        elif isinstance(event, SelfReported | ArtifactChecked):
            self.evidence += (event,)
        elif type(event) is TextSearched:
            found = SearchResult(event.matched, event.timed_out)
            self.record_matches(event.attempt, rules_named(event.rules).unmeasured_if, found)
        elif type(event) is SearchTimedOut:
            self.time_outs += (event,)
        elif type(event) is MeasurementVoided and event.rules is None:
            void = Void(event.cause, event.author, at)
            self.voided_by = {**(self.voided_by or {}), **dict.fromkeys(event.metrics, void)}
        elif type(event) is VoidLifted:
            self.voided_by = {
                m: by for m, by in (self.voided_by or {}).items() if m not in event.metrics
            }

    def record_matches(self, attempt: int, patterns: Sequence[str], found: SearchResult) -> None:
        """Notes which of these patterns matched in an attempt."""
        for index, pattern in enumerate(patterns):
            if index in (found.timed_out or ()):
                self.matches.setdefault((attempt, pattern), None)
            else:
                self.matches[attempt, pattern] = index in found.matched

    def unsearched(self, patterns: Sequence[str]) -> bool:
        """Whether the episode has text in which one of these was never looked for."""
        if self.end is None or self.end.length is None or self.end.outcome not in GRADABLE:
            return False
        return any((self.end.attempt, pattern) not in self.matches for pattern in patterns)


FACTS = (
    EscalationSettled,
    SelfReported,
    ArtifactChecked,
    JudgeScored,
    JudgeFailed,
    CheckScored,
    ScorerFailed,
    TextSearched,
    SearchTimedOut,
    MeasurementVoided,
    EpisodeFinished,
)


def planned(entries: Iterable[Entry[EpisodesPlanned]]) -> list[PlannedEpisode]:
    return [episode for entry in entries for episode in entry.event.episodes]


def read_plan(snapshot: Snapshot, run: str) -> list[PlannedEpisode]:
    """A run's planned episodes, in the order of their numbers."""
    return planned(snapshot.entries(EpisodesPlanned, stream=run_stream(run)))


def read_voids(snapshot: Snapshot, run: str) -> list[Entry[MeasurementVoided | VoidLifted]]:
    """The voids that people have recorded and lifted in a run, in order."""
    kinds: tuple[type[MeasurementVoided | VoidLifted], ...] = MeasurementVoided, VoidLifted
    return list(snapshot.entries(*kinds, stream=run_stream(run)))


def read_episodes(snapshot: Snapshot, run: str, rules_named: RulesNamed) -> list[Episode]:
    """Reads every planned episode of a run."""
    plan = read_plan(snapshot, run)
    return read_part(snapshot, run, rules_named, plan, range(len(plan)))


def read_part(
    snapshot: Snapshot,
    run: str,
    rules_named: RulesNamed,
    plan: Sequence[PlannedEpisode],
    numbers: Sequence[int],
) -> list[Episode]:
    """Reads some episodes of a run, at a cost that does not grow with the others."""
    episodes = {number: Episode(number, plan[number]) for number in numbers}
    by_stream = {episode_stream(run, number): each for number, each in episodes.items()}
    if len(episodes) == len(plan):
        facts = snapshot.entries(*FACTS, under=run_stream(run))
    else:
        facts = snapshot.entries(*FACTS, stream=list(by_stream))
    for entry in facts:
        if (episode := by_stream.get(entry.stream)) is None:
            raise CheckFailed(f"Position {entry.position}: {entry.stream} is not in the plan.")
        episode.add(entry, rules_named)
    for ruling in read_voids(snapshot, run):
        named = ruling.event.episodes
        if named and not 0 <= min(named) <= max(named) < len(plan):
            raise CheckFailed(f"Position {ruling.position}: an episode is not in the plan.")
        for number in episodes if named is None else episodes.keys() & named:
            episodes[number].add(ruling, rules_named)
    return list(episodes.values())
