"""A query: some runs of a snapshot, each under a rule set. Every table starts from one."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, wraps
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import PlannedEpisode
from evalledger.ledger.format.streams import episode_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.rules.patterns import SearchResult, search
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.scoring.combine import Measurement
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.scoring.gates import require_same_meanings
from evalledger.projections.scoring.measure import measure
from evalledger.projections.scoring.methods import PRESENT, Method
from evalledger.projections.state.episodes import Episode, read_episodes, read_part, read_plan
from evalledger.projections.state.runs import (
    Run,
    did_you_mean,
    find_runs,
    is_relative,
    latest,
    preferring_full,
    read_rules,
    read_runs,
    recorded_rules,
    require_known,
    require_same,
    the_only,
)
from evalledger.projections.state.transcripts import responses

if TYPE_CHECKING:
    from evalledger.projections.read_model.model import Keys, ReadModel

P = ParamSpec("P")
T = TypeVar("T")

# Runs stay in memory for the next table up to about this size, and are read again beyond it.
KEPT_BYTES = 300_000_000
_EPISODE_BYTES, _GRADING_BYTES = 2300, 500
# Their measurements stay up to this many, of which an episode has one for each metric.
KEPT_MEASUREMENTS = 100_000
ONLY_VOTES = "holds votes between subjects, and has no answers or score of its own. See `ranks`"
ONLY_LIMITED = (
    "a limited run cannot pass for a full one. Run the whole battery, or name the limited run by "
    "its id or label"
)


@dataclass(frozen=True)
class Selection:
    """Filters on runs. A run must fit one name in each list that has any."""

    runs: Sequence[str] = ()
    subjects: Sequence[str] = ()
    batteries: Sequence[str] = ()
    # Only each subject's last run of each battery.
    latest: bool = False

    @property
    def relative(self) -> bool:
        """Whether other runs fit it at another point in history."""
        return self.latest or any(map(is_relative, self.runs))

    def stand_ins(self, runs: Sequence[Run]) -> list[Run]:
        """The limited runs that were not asked for by id or label, and have no full one beside."""

        def named(run: Run) -> bool:
            others = (name for name in self.runs if name != run.subject.name)
            return any(name == run.plan.label or run.id.startswith(name.lower()) for name in others)

        limited = (run for run in preferring_full(runs) if run.plan.limit and not run.pairwise)
        return [run for run in limited if not named(run)]

    def apply(self, runs: Sequence[Run]) -> list[Run]:
        """The runs that fit. A name that fits none is refused."""
        require_known(self.subjects, {run.subject.name for run in runs}, "No run has the subject")
        require_known(self.batteries, {run.plan.battery for run in runs}, "No run has the battery")
        kept = [
            run
            for run in runs
            if (not self.subjects or run.subject.name in self.subjects)
            and (not self.batteries or run.plan.battery in self.batteries)
        ]
        kept = latest(kept) if self.latest else kept
        among = "" if len(kept) == len(runs) else " among those that the other filters leave"
        # `run` names each of its runs by id, and there may be thousands.
        named = {run.id for run in kept}.intersection(self.runs)
        others = [name for name in self.runs if name not in named]
        named |= {run.id for name in others for run in find_runs(kept, name, among)}
        return [run for run in kept if not self.runs or run.id in named]


EVERYTHING = Selection()


@dataclass(frozen=True)
class ScoredRun:
    """A run's episodes under a rule set."""

    context: ScoringContext
    episodes: Sequence[Episode]
    method: Method = PRESENT

    @property
    def run(self) -> Run:
        return self.context.run

    @property
    def rules(self) -> RuleSet:
        return self.context.rules

    def of(self, metric: str) -> list[tuple[Episode, Measurement]]:
        """Each episode with its measurement of one metric, but for calls to other models."""
        own = (episode for episode in self.episodes if not episode.plan.aside)
        return [(episode, measure(episode, metric, self.context)) for episode in own]


@dataclass(frozen=True)
class _KeptRun(ScoredRun):
    """Nearly every table goes over every measurement, so each is worked out once."""

    _found: dict[str, list[tuple[Episode, Measurement]]] = field(default_factory=dict, init=False)

    def of(self, metric: str) -> list[tuple[Episode, Measurement]]:
        if metric not in self._found:
            self._found[metric] = super().of(metric)
        return self._found[metric]


class Query:
    """The selected runs of a snapshot. Iterating gives each of a subject that counts."""

    def __init__(
        self,
        snapshot: Snapshot,
        selection: Selection = EVERYTHING,
        *,
        rules: RuleSet | str | None = None,
        as_of: Snapshot | None = None,
        method: Method = PRESENT,
        keep: bool = True,
        read_model: "ReadModel | None" = None,
    ) -> None:
        """`rules` previews every run under one rule set. `as_of` is an earlier snapshot.

        Without `keep`, a run's episodes are read each time, and memory holds one run at most.
        A `read_model` serves the `cached` functions. No query that is made from this one has it.
        """
        self.snapshot = as_of or snapshot
        # Names are looked up in the whole ledger: a run that did not exist yet is no mistake.
        self.rules_named = cache(lambda label: read_rules(snapshot, label))
        # Why the decision at a position was made. No `cached` function may return this.
        self.reason_at = cache(lambda position: snapshot.reason(snapshot.entry(position)))
        self.preview = self.rules_named(rules) if isinstance(rules, str) else rules
        if self.preview:
            require_same(self.preview, recorded_rules(snapshot, self.preview.label))
        self.present, self.selection, self.method = snapshot, selection, method
        self._kept: dict[str, list[Episode]] = {}
        # The latest run that there was no room for, until the next is read.
        self._last: dict[str, list[Episode]] = {}
        self._held, self._keep = 0, keep
        self._kept_runs: dict[str, ScoredRun] = {}
        self._room = KEPT_MEASUREMENTS
        # A preview's patterns are searched for against the clock, and may be in time on a next try.
        searches = self.preview and self.preview.unmeasured_if
        self._read_model = None if searches else read_model
        self._keys: Keys | None = None

    def derived(self, derive: Callable[[], T], *named_by: object) -> T:
        """What `derive` gives, from the read model if there is one. See `cached`."""
        if self._read_model is None:
            return derive()
        self._keys = self._keys or self._read_model.keys(self.snapshot, self.rules_of)
        return self._read_model.get(self._keys.of(self.method.version, *named_by), derive)

    @cached_property
    def every_run(self) -> list[Run]:
        """Whatever the filters, and with those that other runs stand for."""
        return read_runs(self.snapshot, replaced=True)

    @cached_property
    def runs(self) -> list[Run]:
        present = self._listed(self.present)
        if self.snapshot.size == self.present.size:
            return self.selection.apply(present)
        then = self._listed(self.snapshot)
        # A corrected import may have another subject or battery than the run that it replaced.
        chosen: list[Run] = []
        if self.selection.relative or {run.id for run in then} - {run.id for run in present}:
            with suppress(BadInput):
                chosen = self.selection.apply(then)
        with suppress(BadInput) if chosen else nullcontext():
            chosen += self.selection.apply(present)
        ids = {id for run in chosen for id in (run.id, *run.replaces)}
        return [run for run in then if run.id in ids]

    def _listed(self, snapshot: Snapshot) -> list[Run]:
        """A recording that its log stands for can still be asked for by its id."""
        own, named = snapshot.size == self.snapshot.size, set(self.selection.runs)
        runs = self.every_run if own else read_runs(snapshot, replaced=True)
        return [run for run in runs if not run.superseded or (run.logs and run.id in named)]

    @property
    def subjects_runs(self) -> list[Run]:
        """The runs that measure a subject, and so not the pairwise ones."""
        return [run for run in self.runs if not run.pairwise]

    def require_answers(self) -> None:
        """Refuses a selection that holds only votes."""
        if self.runs and not self.subjects_runs:
            raise BadInput(f"Run {self.runs[0].id} {ONLY_VOTES}.")

    @property
    def run_ids(self) -> set[str]:
        """The ids of the runs, and of the imports that they corrected."""
        return {id for run in self.runs for id in (run.id, *run.replaces)}

    @property
    def filtered(self) -> bool:
        selection = self.selection
        return bool(selection.runs or selection.subjects or selection.batteries or selection.latest)

    def at(self, size: int) -> "Query":
        """The same runs after the first `size` events, each under the rules it had then."""
        earlier, selection = self.present.as_of(size), self.selection
        if selection.relative and self.runs:
            selection = Selection([run.id for run in self.runs])
        return Query(self.present, selection, as_of=earlier, method=self.method, keep=self._keep)

    def run_named(self, name: str) -> Run:
        return the_only(find_runs(self.runs, name), name)

    def subjects_run_named(self, name: str) -> Run:
        """The same, where a pairwise run will not do."""
        if (run := self.run_named(name)).pairwise:
            raise BadInput(f"Run {run.id} {ONLY_VOTES}.")
        return run

    def require_preview(self) -> RuleSet:
        if self.preview is None:
            raise BadInput("Name a rule set: a file, or NAME@VERSION.")
        return self.preview

    def rules_of(self, run: Run) -> RuleSet:
        """The rule set that is previewed, or else the run's own."""
        return self.preview or self.rules_named(run.rules)

    def context(self, run: Run) -> ScoringContext:
        """The run under those rules, without reading its episodes."""
        return ScoringContext.of(run, self.rules_of(run))

    def episodes(self, run: Run) -> list[Episode]:
        """Reads all of a run's episodes."""
        if run.id in self._kept:
            return self._kept[run.id]
        if run.id in self._last:
            return self._last[run.id]
        self._last = {}
        episodes = self._searched(run, read_episodes(self.snapshot, run.id, self.rules_named))
        held = self._held + sum(_EPISODE_BYTES + _GRADING_BYTES * len(e.gradings) for e in episodes)
        # A lone run is in memory whenever a table is made of it, so keeping it costs little.
        if (self._keep and held <= KEPT_BYTES) or (
            len(self.runs) == 1 and self.runs[0].id == run.id
        ):
            self._kept[run.id], self._held = episodes, held
        elif self._keep:
            self._last = {run.id: episodes}
        return episodes

    def planned(self, run_id: str) -> list[PlannedEpisode]:
        """A run's planned episodes, in the order of their numbers."""
        if run_id in self._kept:
            return [episode.plan for episode in self._kept[run_id]]
        return read_plan(self.snapshot, run_id)

    def part(
        self, run: Run, plan: Sequence[PlannedEpisode], numbers: Sequence[int]
    ) -> list[Episode]:
        """Reads the episodes with these numbers, and no others."""
        return self._searched(
            run, read_part(self.snapshot, run.id, self.rules_named, plan, numbers)
        )

    def _searched(self, run: Run, episodes: list[Episode]) -> list[Episode]:
        if self.preview and self.preview != self.rules_named(run.rules):
            require_same_meanings(self.snapshot, run.id, self.preview)
            for episode, attempt, found in self.searches(run, episodes, self.preview):
                episode.record_matches(attempt, self.preview.unmeasured_if, found)
        return episodes

    def measured(self, run: Run) -> ScoredRun:
        """The run with its episodes, under its rules."""
        # An audit also measures a run as it would have been, under the same id.
        if (known := self._kept_runs.get(run.id)) and known.run is run:
            return known
        context, episodes = self.context(run), self.episodes(run)
        size = len(episodes) * len(context.metrics)
        if not self._keep or size > self._room:
            return ScoredRun(context, episodes, self.method)
        self._room -= size
        self._kept_runs[run.id] = _KeptRun(context, episodes, self.method)
        return self._kept_runs[run.id]

    @property
    def scored_runs(self) -> list[Run]:
        """The runs that have scores."""
        return [run for run in self.subjects_runs if run.counts]

    def __iter__(self) -> Iterator[ScoredRun]:
        return map(self.measured, self.scored_runs)

    def with_votes(self) -> Iterator[ScoredRun]:
        """The pairwise runs too, for whatever is about episodes and not about a subject's score."""
        return (self.measured(run) for run in self.runs if run.counts)

    def find(self, item: str, repeat: int | None = None) -> list[tuple[ScoredRun, list[Episode]]]:
        """An item's episodes, in each run that has any."""
        found, known = [], set()
        for measured in self.with_votes():
            known |= {episode.plan.item for episode in measured.episodes}
            plans = ((episode, episode.plan) for episode in measured.episodes)
            if hits := [e for e, p in plans if p.item == item and repeat in (None, p.repeat)]:
                found.append((measured, hits))
        if not found:
            raise no_episode(item, repeat, known)
        return found

    def searches(
        self, run: Run, episodes: Sequence[Episode], rules: RuleSet
    ) -> Iterator[tuple[Episode, int, SearchResult]]:
        """What adopting these rules has to record: each episode's attempt, and its matches."""
        for episode in episodes:
            if episode.end is not None and episode.unsearched(rules.unmeasured_if):
                stream = self.snapshot.stream(episode_stream(run.id, episode.number))
                if (texts := responses(stream, episode.end.attempt)) is not None:
                    yield episode, episode.end.attempt, search(rules.unmeasured_if, texts)


def cached(function: Callable[Concatenate[Query, P], T]) -> Callable[Concatenate[Query, P], T]:
    """Lets a query's read model keep a function's results.

    The function may read only the runs that are in its arguments: their own streams, and their
    rules. Its result is plain data, and holds no text that could be erased.
    """

    @wraps(function)
    def keeping(query: Query, /, *args: P.args, **kwargs: P.kwargs) -> T:
        name = function.__module__, function.__qualname__
        return query.derived(lambda: function(query, *args, **kwargs), name, args, kwargs)

    return keeping


def require_metrics(metrics: Sequence[str], known: Collection[str]) -> None:
    """Refuses a metric that no selected run has."""
    require_known(metrics, known, "No selected run has the metric")


def no_episode(item: str, repeat: int | None, items: Collection[str]) -> BadInput:
    """The error for an item, or a repeat of one, that no selected run has."""
    if item in items:
        return BadInput(f"The item {item!r} has no repeat {repeat}.")
    return BadInput(f"No selected run has the item {item!r}. {did_you_mean(item, items)}")
