"""What an erasure has to destroy: the content that was named, and every copy of it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import (
    AddressesRecorded,
    ContentErased,
    EscalationSettled,
    Event,
    ItemDefined,
    ModelDefined,
    PanelConvened,
    PiecesErased,
    PlannedEpisode,
    PromptDefined,
    PromptSent,
    RubricDefined,
    RulesAdopted,
    RunPlanned,
    RunStopped,
)
from evalledger.ledger.format.erasures import ERASURE_TYPES, REASON
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import (
    battery_stream,
    episode_stream,
    locate,
    model_stream,
    run_stream,
)
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.query import Query, Selection, no_episode
from evalledger.projections.state.episodes import read_plan, read_voids
from evalledger.projections.state.prompts import turns_as_sent
from evalledger.projections.state.runs import Run, did_you_mean, read_runs
from evalledger.projections.state.transcripts import SharedText, messages
from evalledger.runners.decisions.erased_calls import calls_quoting
from evalledger.runners.decisions.text_search import TextSearch

# The content that is the digest of a request's bytes.
DIGEST = "request"
# What a corrected import puts before a reason that it carries over.
_CARRIED = re.compile(r"^(As decided for run \w+: )+")


class Episode(NamedTuple):
    """An episode's run, and its number in that run's plan."""

    run: str
    number: int

    @property
    def stream(self) -> str:
        return episode_stream(self.run, self.number)


class Targets:
    """Collects the content to erase. Call `add_copies` last."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        # An episode's text goes as a whole, since its turns and verdicts quote one another.
        self.episodes: set[Episode] = set()
        # Other content, by its event's position and its name.
        self.pieces: dict[tuple[int, str], Entry[Event]] = {}
        # Events that hold a text that was searched for, and where it cannot be erased.
        self.permanent: list[Entry[Event]] = []
        self.runs = {run.id: run for run in read_runs(snapshot, replaced=True)}
        self.plan = cache(partial(read_plan, snapshot))

    def add_episodes(self, selection: Selection, item: str, repeat: int | None) -> None:
        """Add an item's episodes, found by the plans: an unfinished import is in no table."""
        plans = dict(self._planned(Query(self.snapshot, selection).runs))
        found = {e for e, p in plans.items() if p.item == item and repeat in (None, p.repeat)}
        if not found:
            raise no_episode(item, repeat, {plan.item for plan in plans.values()})
        self.episodes |= found

    def add_item(self, batteries: Sequence[str], item: str) -> None:
        """Add an item and its episodes, in which an imported run keeps the item's text."""
        self.add_episodes(Selection(batteries=batteries), item, None)
        defined = self.snapshot.entries(ItemDefined, stream=[*map(battery_stream, batteries)])
        editions = [entry for entry in defined if entry.event.item == item]
        self._add_all([*editions, *(each for e in editions for each in self._as_example(e))])
        rubrics = self.snapshot.entries(RubricDefined, stream=[*map(battery_stream, batteries)])
        self._add_all(entry for entry in rubrics if entry.event.item == item)

    def add_rubrics(self, batteries: Sequence[str]) -> None:
        """Add every rubric of these batteries."""
        Selection(batteries=batteries).apply([*self.runs.values()])
        streams = [*map(battery_stream, batteries)]
        if not self._add_all(self.snapshot.entries(RubricDefined, stream=streams)):
            raise BadInput(f"No rubric of {' or '.join(batteries)} is on record.")

    def add_settings(self, model: str) -> None:
        """Add every edition of a model's settings."""
        if not self._add_all(self.snapshot.entries(ModelDefined, stream=model_stream(model))):
            known = (e.stream.partition("/")[2] for e in self.snapshot.entries(ModelDefined))
            raise BadInput(
                f"No settings of {model!r} are on record. {did_you_mean(model, known)} "
                "A run that was made elsewhere keeps its system prompt in its episodes: use --text."
            )

    def add_setups(self, selection: Selection) -> None:
        """Add the content that was stored with the selected runs' plans, and later addresses."""
        for run in Query(self.snapshot, selection).runs:
            streams = [*map(run_stream, (run.id, *run.replaces))]
            self._add_all(self.snapshot.entries(RunPlanned, AddressesRecorded, stream=streams))

    def add_event(self, position: int) -> None:
        """Add one event's content, and the copies of its reason."""
        if not 1 <= position <= self.snapshot.size:
            size = self.snapshot.size
            raise BadInput(f"--event {position}: the ledger's events are numbered 1 to {size:,}.")
        entry = self.snapshot.entry(position)
        if isinstance(entry.event, RulesAdopted):
            raise BadInput(
                f"--event {position} is the rule set {entry.event.rules}. It cannot be erased: "
                "without it, no figure under it could be derived or checked."
            )
        if not self._add_all([entry]):
            raise BadInput(f"--event {position}: this {entry.event.TYPE} has no content to erase.")
        if REASON in entry.content:
            self._add_all(self._with_the_reason_of(entry))

    def add_matches(self, search: TextSearch) -> None:
        """Add all content that holds a text, and list where it cannot be erased."""
        for entry, name in search.matches(self.snapshot):
            if name is None or isinstance(entry.event, RulesAdopted):
                self.permanent.append(entry)
            else:
                self._add(entry, name)
        self._add_all(self._items_sent_with(search))

    def add_copies(self) -> None:
        """Add whatever may quote or reveal the content that was added so far."""
        named = {(entry.stream, entry.seq) for entry in self.pieces.values()}
        self.episodes |= {*self._episodes_of_items(named)}
        for run, numbers in _by_run(self.episodes).items():
            self.episodes |= {*self._in_replaced_runs(self.runs[run], numbers)}
        self.episodes |= {*self._votes_on(self.episodes)}
        for run, numbers in _by_run(self.episodes).items():
            if (log := self.runs[run]).recording and not log.replaced_by:
                calls = calls_quoting(self.snapshot, log, numbers)
                self.episodes |= {Episode(log.recording, call) for call in calls}
        for run, numbers in _by_run(self.episodes).items():
            self._add_all(self._reasons_about(run, numbers))
        self._add_all(self._stop_messages())
        self._add_all(self._graders_with_rubrics(named))
        self._add_all(self._unused_imported_items())
        # A short secret can be found from a request's digest by trying every value.
        whole = {episode.stream for episode in self.episodes}
        for entry in (*self._requests_made_with(named), *self._requests_with_own_rubrics()):
            if DIGEST in entry.content and entry.stream not in whole:
                self.pieces[entry.position, DIGEST] = entry

    def item_of(self, episode: Episode) -> Entry[Event] | None:
        """The event that defines its item, if there is one."""
        edition = self.plan(episode.run)[episode.number].edition
        battery = battery_stream(self.runs[episode.run].plan.battery)
        return None if edition is None else self.snapshot.numbered(battery, edition)

    def _add(self, entry: Entry[Event], name: str) -> None:
        run, number = locate(entry.stream)
        if run is not None and number is not None and name in entry.private:
            self.episodes.add(Episode(run, number))
        else:
            self.pieces[entry.position, name] = entry

    def _add_all(self, entries: Iterable[Entry[Event]]) -> bool:
        """Whether they name any content."""
        pieces = [(entry, name) for entry in entries for name in entry.content]
        for entry, name in pieces:
            self._add(entry, name)
        return bool(pieces)

    def _planned(self, runs: Iterable[Run]) -> Iterator[tuple[Episode, PlannedEpisode]]:
        for run in runs:
            for number, plan in enumerate(self.plan(run.id)):
                yield Episode(run.id, number), plan

    def _as_example(self, defined: Entry[ItemDefined]) -> Iterator[Entry[Event]]:
        """The prompts of other runs in which this item is a worked example."""
        read, id = partial(self.snapshot.content, defined.stream), defined.event.item
        if item := read(defined.seq, "item"):
            for entry in self.snapshot.entries(PromptDefined, stream=defined.stream):
                prompt = read(entry.seq, "prompt") or {}
                # A template that the item could not fill has not made an example of it.
                with suppress(KeyError):
                    asked = turns_as_sent(id, "", item, prompt.get("template"), None)[:1]
                    if any((turn["text"],) == asked for turn in prompt.get("examples", ())):
                        yield entry

    def _items_sent_with(self, search: TextSearch) -> Iterator[Entry[Event]]:
        """Items whose request held a text that is partly the template's, and so is in neither."""
        for run in self.runs.values():
            shared = SharedText(self.snapshot, run)
            if not shared.prompt or search.occurs_in(shared.prompt.get("template")):
                continue
            for episode, plan in self._planned([run]):
                if (item := shared.item(plan)) and search.occurs_in([*shared.turns(plan, item)]):
                    yield from filter(None, [self.item_of(episode)])

    def _episodes_of_items(self, editions: Collection[tuple[str, int]]) -> Iterator[Episode]:
        streams = {stream for stream, _ in editions}
        for run in self.runs.values():
            if (battery := battery_stream(run.plan.battery)) in streams:
                plans = self._planned([run])
                yield from (e for e, plan in plans if (battery, plan.edition) in editions)

    def _in_replaced_runs(self, run: Run, numbers: Collection[int]) -> Iterator[Episode]:
        """An earlier reading of the same file may have other ids, so its text is compared too."""
        if not run.replaces:
            return
        names = {(plan.item, plan.repeat) for plan in map(self.plan(run.id).__getitem__, numbers)}
        own = {text for number in numbers for text in self._said(run, number)}
        # What the other episodes say as well, such as a system prompt, identifies nothing.
        for number in {*range(len(self.plan(run.id)))} - {*numbers}:
            own -= self._said(run, number)
        for episode, plan in self._planned(self.runs[id] for id in run.replaces):
            old = self.runs[episode.run]
            if (plan.item, plan.repeat) in names or own & self._said(old, episode.number):
                yield episode

    def _votes_on(self, answers: Collection[Episode]) -> Iterator[Episode]:
        """A judge who chose between two answers may quote either."""
        for run in (run for run in self.runs.values() if run.plan.sources):
            names = (party.name for party in run.plan.compared or ())
            sources = dict(zip(names, run.plan.sources or (), strict=False))
            for episode, plan in self._planned([run]):
                if any((sources.get(a.subject), a.episode) in answers for a in plan.pair or ()):
                    yield episode

    def _said(self, run: Run, number: int) -> set[str]:
        stream = self.snapshot.stream(episode_stream(run.id, number))
        said = messages(stream, self.plan(run.id)[number], SharedText(self.snapshot, run))
        return {text for message in said for text in (message.text, message.error) if text}

    def _reasons_about(self, run: str, numbers: set[int]) -> Iterator[Entry[Event]]:
        """Whoever rules on an episode, or voids it, is likely to quote it."""
        for ruling in self.snapshot.entries(EscalationSettled, under=run_stream(run)):
            if locate(ruling.stream)[1] in numbers:
                yield ruling
        for void in read_voids(self.snapshot, run):
            if REASON in void.content and numbers.intersection(void.event.episodes or ()):
                yield void

    def _with_the_reason_of(self, decision: Entry[Event]) -> Iterator[Entry[Event]]:
        """One command gives its reason to each of its events, and a corrected import repeats it."""
        if (given := self.snapshot.content(decision.stream, decision.seq, REASON)) is None:
            return
        erasing = decision.event.TYPE in ERASURE_TYPES
        kinds = (ContentErased, PiecesErased) if erasing else (type(decision.event),)
        others: list[Entry[Event]] = list(self.snapshot.entries(*kinds))
        for other in others:
            text = self.snapshot.content(other.stream, other.seq, REASON) or ""
            carried = _CARRIED.sub("", text) == _CARRIED.sub("", given)
            if carried and (text != given or other.time == decision.time):
                yield other

    def _stop_messages(self) -> Iterator[Entry[Event]]:
        """The reply that stops a study is quoted in every run that it stops."""
        ids = {episode.run for episode in self.episodes}
        studies = {self.runs[id].plan.study for id in ids} - {None}
        ids |= {run.id for run in self.runs.values() if run.plan.study in studies}
        stops = [e for e in self.snapshot.entries(RunStopped) if locate(e.stream)[0] in ids]
        if stops:
            begun = (self.snapshot.leaves(stream=episode.stream) for episode in self.episodes)
            first = min((at for leaves in begun for at, _ in leaves), default=self.snapshot.size)
            yield from (stop for stop in stops if stop.position > first)

    def _graders_with_rubrics(
        self, editions: Collection[tuple[str, int]]
    ) -> Iterator[Entry[Event]]:
        """The definition of a panel that `judge` added repeats its rubric."""
        for run in self.runs.values():
            stream, battery = run_stream(run.id), battery_stream(run.plan.battery)
            for panel in self.snapshot.entries(PanelConvened, stream=stream) if run.added else ():
                if panel.event.grader and (battery, panel.event.rubric) in editions:
                    yield from filter(None, [self.snapshot.numbered(stream, panel.event.grader)])

    def _unused_imported_items(self) -> Iterator[Entry[Event]]:
        """An import's item is a copy of what its episodes were asked, and goes with the last."""
        imported = (e for e in self.episodes if self.runs[e.run].plan.imported)
        items = {(item.stream, item.seq): item for item in map(self.item_of, imported) if item}
        for episode in {*self._episodes_of_items(items)} - self.episodes:
            erasures = self.snapshot.erasures(episode.stream)
            if not erasures.whole and (item := self.item_of(episode)):
                items.pop((item.stream, item.seq), None)
        yield from items.values()

    def _requests_with_own_rubrics(self) -> Iterator[Entry[Event]]:
        """The judges' calls about the items whose own rubrics are among the pieces."""
        items = {
            (entry.stream, entry.event.item)
            for entry in self.pieces.values()
            if isinstance(entry.event, RubricDefined) and entry.event.item
        }
        for episode, plan in self._planned(self.runs.values() if items else ()):
            if (battery_stream(self.runs[episode.run].plan.battery), plan.item) in items:
                sent = self.snapshot.entries(PromptSent, stream=episode.stream)
                yield from (entry for entry in sent if entry.event.call.role == "judge")

    def _requests_made_with(self, editions: Collection[tuple[str, int]]) -> Iterator[Entry[Event]]:
        """The calls that were built from these settings, prompts, rubrics and briefings."""
        for run in self.runs.values():
            stream, battery = run_stream(run.id), battery_stream(run.plan.battery)
            subject = (model_stream(run.subject.name), run.subject.edition) in editions
            shown = (run, *filter(None, map(self.runs.get, run.plan.sources or ())))
            prompted = any((battery, each.plan.prompt) in editions for each in shown)
            judges = {
                judge.name
                for panel in self.snapshot.entries(PanelConvened, stream=stream)
                for judge in panel.event.judges
                if prompted
                or (battery, panel.event.rubric) in editions
                or (stream, panel.seq) in editions
                or (model_stream(judge.name), judge.edition) in editions
            }
            if subject or prompted or judges:
                for entry in self.snapshot.entries(PromptSent, under=stream):
                    call = entry.event.call
                    if call.judge in judges if call.role == "judge" else subject or prompted:
                        yield entry


def _by_run(episodes: Iterable[Episode]) -> dict[str, set[int]]:
    numbers = defaultdict(set)
    for run, number in episodes:
        numbers[run].add(number)
    return numbers
