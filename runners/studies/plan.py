"""Recording a study's whole plan before its first call, and finding it again to resume."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import BadInput, Erased
from evalledger.ledger.events import (
    BatteryDefined,
    ContentErased,
    EpisodeFinished,
    EpisodesPlanned,
    Event,
    ItemDefined,
    ModelDefined,
    PanelConvened,
    Party,
    PlannedEpisode,
    PromptDefined,
    RubricDefined,
    RunPlanned,
)
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import Stream, battery_stream, model_stream, run_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.state.episodes import planned
from evalledger.projections.state.runs import Run, read_runs
from evalledger.runners.episode.inputs import erased_inputs
from evalledger.runners.files.yaml.documents import validate
from evalledger.runners.graders.checklist import FULL_MARKS
from evalledger.runners.graders.mask import names_to_mask
from evalledger.runners.graders.rubric import JudgeSettings
from evalledger.runners.identity import identity
from evalledger.runners.items.agent import Reports
from evalledger.runners.items.tasks import draw
from evalledger.runners.providers import Model
from evalledger.runners.providers.settings import settings_of
from evalledger.runners.providers.transport.fingerprint import Fingerprint
from evalledger.runners.providers.versions import RUNNER
from evalledger.runners.studies.groups import slices_of
from evalledger.runners.studies.study import Study
from evalledger.runners.writer.addresses import endpoints
from evalledger.runners.writer.definitions import Definitions, with_definitions
from evalledger.runners.writer.run import RunWriter, new_id


def with_edition(definitions: Definitions, party: Party, model: Model) -> Party:
    """The party with the edition of its model's settings, which is defined if it is new."""
    defined = ModelDefined(api=model.api, model=party.model)
    edition = definitions.edition(model_stream(party.name), defined, settings=settings_of(model))
    return party.model_copy(update={"edition": edition})


@dataclass
class Planner:
    """Turns a study into events, with each text defined once and named by its edition."""

    study: Study
    definitions: Definitions
    fingerprints: Mapping[str, Fingerprint] = field(default_factory=dict)
    # How many runs are being registered together, if they are.
    registered: int | None = None

    def party(self, name: str) -> Party:
        """A model as a subject or judge, with the edition of its settings."""
        return with_edition(self.definitions, self.study.party(name), self.study.models[name])

    @property
    def _battery(self) -> str:
        return battery_stream(self.study.battery.name)

    @cached_property
    def rubric(self) -> int | None:
        if not self.study.judged:
            return None
        # Each is an event apart, so that it can be erased or disclosed with its item.
        own = tuple((item, self._rubric(item)) for item in sorted(self.study.own_rubrics))
        return self._rubric(None, own or None)

    def _rubric(self, item: str | None, items: tuple[tuple[str, int], ...] | None = None) -> int:
        rubric = identity(self.study.rubric_for(item))
        defined = RubricDefined(
            metrics=self.study.judged, behaviours=rubric.get("behaviours"), item=item, items=items
        )
        return self.definitions.edition(self._battery, defined, rubric=rubric)

    @cached_property
    def prompt(self) -> int | None:
        if not (prompt := identity(self.study.prompt)):
            return None
        return self.definitions.edition(self._battery, PromptDefined(), prompt=prompt)

    @cached_property
    def items(self) -> list[int]:
        return [
            self.definitions.edition(self._battery, ItemDefined(item=item.id), item=item.text())
            for item in self.study.items
        ]

    def episodes(self, draw: int | None) -> Iterator[PlannedEpisode]:
        """Yield one run's planned episodes."""
        for index, repeat in self.study.deal(draw):
            item = self.study.items[index]
            fields: dict[str, Any] = {
                "item": item.id,
                "repeat": repeat,
                "condition": item.condition,
                "domain": item.domain,
                "cluster": item.cluster,
                "weight": None if item.weight == 1 else item.weight,
                "edition": self.items[index],
                "paraphrase": item.paraphrase,
                "probe": item.refusal_probe or None,
                "slices": slices_of(item, self.study.battery.slices) or None,
            }
            # A model keeps the names that it was given, and a plan is held whole.
            yield PlannedEpisode(**{k: v for k, v in fields.items() if v is not None})

    @cached_property
    def edition(self) -> int:
        """The whole pool's, whichever items a run draws."""
        items, quotas = tuple(sorted(self.items)), tuple(self.study.quotas.items())
        defined = BatteryDefined(items=items, draw=self.study.draw_size, quotas=quotas or None)
        return self.definitions.edition(self._battery, defined)

    def plan(self, subject: str, launch: str, draw: int | None) -> RunPlanned:
        """Build the event that opens a subject's run."""
        study, model = self.study, self.study.models[subject]
        harness = model.declares.get("harness")
        fields = {
            "subject": self.party(subject),
            "harness": None if harness is None else str(harness),
            # What is sent outranks what is declared.
            "temperature": model.params.get("temperature", model.declares.get("temperature")),
            "battery": study.battery.name,
            "battery_version": study.battery.version,
            "edition": self.edition,
            "draw": draw,
            "quotas": study.quotas or None,
            "safety_trained": model.declares.get("safety_trained"),
            "metrics": study.metrics,
            "scales": study.scales or None,
            "full_marks": FULL_MARKS if study.items[0].checklist else None,
            "rules": study.rules.label,
            "seed": study.file.seed,
            "factors": {name: (*levels,) for name, levels in study.file.factors.items()} or None,
            "claims": bool(study.task or study.items[0].checks) or None,
            "reports": reports.measured or None if (reports := study.battery.reports) else None,
            "report_ranges": (reports and _ranges(reports)) or None,
            "study": study.file.name,
            "launch": launch,
            "label": study.label,
            "limit": study.limit,
            "prompt": self.prompt,
            "slices": study.battery.slices or None,
            "runner": RUNNER.version,
            "registered": self.registered,
        }
        return validate(fields, RunPlanned, f"{study.path}, models.{subject}")

    def panel(self, called: Iterable[str], reserve: Iterable[str]) -> PanelConvened:
        """Build the event that convenes these judges."""
        return PanelConvened(
            rubric=self.rubric,
            metrics=self.study.judged,
            judges=tuple(map(self.party, called)),
            reserve=tuple(map(self.party, reserve)),
            runner=RUNNER.version,
        )

    @property
    def masked(self) -> tuple[str, ...]:
        """The names that judges are not shown."""
        study = self.study
        subjects = map(study.party, study.file.subjects)
        names = [name for party in subjects for name in (party.name, party.model, party.company)]
        return names_to_mask([*names, *study.file.mask])

    def briefing(self) -> Content:
        """Build the judges' settings, with the names to mask."""
        return Content.of(identity(JudgeSettings.under(self.study.rules, self.masked)))

    def run(self, id: str, subject: str, launch: str, draw: int | None) -> Stream:
        """Build the stream of a new run, with its whole plan."""
        study, writer = self.study, RunWriter(Stream(run_stream(id)))
        called = study.judges_for(subject)
        models = {name: study.models[name] for name in (subject, *called)}
        setup = {
            "declares": study.models[subject].declares,
            "endpoints": endpoints(models, self.fingerprints),
        }
        reserve = [name for name in study.panel.judges if name not in called]
        writer.open(
            self.plan(subject, launch, draw),
            study.rules,
            self.panel(called, reserve) if study.judged else None,
            where=str(study.path),
            briefing=self.briefing() if study.judged else None,
            setup=Content.of(setup),
        )
        return writer.plan(self.episodes(draw))


def _ranges(reports: Reports) -> dict[str, tuple[float | None, float | None]]:
    ends = {
        name: (0, 1) if field.type == "boolean" else (field.min, field.max)
        for name, field in reports.fields.items()
    }
    return {name: both for name, both in ends.items() if None not in both}


def draft_runs(
    study: Study,
    definitions: Definitions,
    times: int,
    size: int = 0,
    launch: str | None = None,
    fingerprints: Mapping[str, Fingerprint] | None = None,
    registered: bool = False,
) -> dict[str, Stream]:
    """Build each subject's runs without writing them.

    A draw follows from the seed and the ledger's size. All subjects of a round share it.
    """
    definitions.adopt(study.rules)
    together = times * len(study.subjects) if registered else None
    planner, launch = (
        Planner(study, definitions, fingerprints or {}, together),
        launch or new_id(),
    )
    draws = [study.draw_size and draw(study.file.seed, size, time) for time in range(times)]
    ids = [(new_id(), subject, seed) for seed in draws for subject in study.subjects]
    return {id: planner.run(id, subject, launch, seed) for id, subject, seed in ids}


def plan_runs(
    ledger: Ledger,
    study: Study,
    times: int,
    launch: str,
    fingerprints: Mapping[str, Fingerprint] | None = None,
    registered: bool = False,
) -> list[str]:
    """Record the plans of new runs, and return their ids."""

    def write(definitions: Definitions) -> list[str]:
        size = ledger.recorder.max_notification_id() or 0
        runs = draft_runs(study, definitions, times, size, launch, fingerprints, registered)
        ledger.commit(*definitions.streams, *runs.values())
        return list(runs)

    return with_definitions(ledger, write)


def runs_of(snapshot: Snapshot, study: Study) -> list[Run]:
    """List the recorded runs of a study's subjects."""
    return [
        run
        for run in read_runs(snapshot)
        if run.plan.study == study.file.name and run.subject.name in study.subjects
    ]


def settled(snapshot: Snapshot, run: str) -> dict[str, bool]:
    """For each finished episode's stream, whether no call of it is worth another try."""
    return settled_among(snapshot.entries(EpisodeFinished, ContentErased, under=run_stream(run)))


def settled_among(entries: Iterable[Entry[Event]]) -> dict[str, bool]:
    """Do as `settled` for entries that are already read."""
    found = {}
    for entry in entries:
        if isinstance(entry.event, EpisodeFinished):
            found[entry.stream] = not entry.event.transient
        elif isinstance(entry.event, ContentErased):
            found[entry.stream] = True
    return found


def resumable(snapshot: Snapshot, study: Study) -> list[Run]:
    """The study's unfinished runs, and those of its last launch that met passing errors."""
    runs = runs_of(snapshot, study)
    wanted = [
        run
        for run in runs
        if run.state != "finished"
        or (run.plan.launch == runs[-1].plan.launch and not all(settled(snapshot, run.id).values()))
    ]
    planner = Planner(study, Definitions(snapshot.stream))
    planner.definitions.adopt(study.rules)
    erased = {run.id: erased_inputs(planner.definitions.stream, run) for run in wanted}
    changes = {run.id: erased[run.id] or changes_since(planner, run) for run in wanted}
    fitting = [run for run in wanted if not changes[run.id]]
    # An older run that was given up under other settings must not stand in a newer one's way.
    for run in wanted:
        if erased[run.id] and run.plan.launch == runs[-1].plan.launch:
            raise Erased(
                f"Run {run.id} cannot be resumed without what was erased: "
                f"{', '.join(erased[run.id])}. Start new runs without --resume."
            )
        if changes[run.id] and run.plan.launch == runs[-1].plan.launch:
            raise BadInput(
                f"{study.path} has changed since run {run.id} was planned: "
                f"{', '.join(changes[run.id])}. Put that back to resume it, or start new runs "
                "without --resume."
            )
    return fitting


def changes_since(planner: Planner, run: Run) -> list[str]:
    """Names what the study now has otherwise than a run was planned with."""
    study = planner.study
    same = {
        "the items or repeats": run.plan.battery == study.battery.name
        and _same_items(planner, run),
        "the rubric": run.plan.battery != study.battery.name or run.rubric == planner.rubric,
        "the prompt or examples": run.plan.battery != study.battery.name
        or run.plan.prompt == planner.prompt,
        "the rules": study.rules.label in (run.rules, run.plan.rules),
        "the judges": set(run.panel.called) == set(study.judges_for(run.subject.name))
        or (study.rules.label != run.plan.rules and set(run.panel.called) <= set(study.called)),
        "the seed": run.plan.seed == study.file.seed,
    }
    for party in (run.subject, *map(run.panel.party, run.panel.called)):
        known = party.name in study.models
        same[f"the model {party.name}"] = known and party == planner.party(party.name)
    return [what for what, unchanged in same.items() if not unchanged]


def _same_items(planner: Planner, run: Run) -> bool:
    """Apart from erased items, whose episodes are closed. The study may have dropped them."""
    battery = planner.definitions.stream(battery_stream(run.plan.battery))
    now = planner.edition
    items = {entry.seq: entry for entry in battery.of(ItemDefined)}
    pools = {entry.seq: entry.event for entry in battery.of(BatteryDefined)}
    then = pools[run.plan.edition or 0]
    erased = {seq for seq in then.items if battery.erasures.of(items[seq], "item")}
    # One id may have several editions in a run, as paraphrases have.
    ids = {items[seq].event.item for seq in erased}
    ignored = erased | {s for s in pools[now].items if items[s].event.item in ids} - {*then.items}
    recorded = planned(planner.definitions.stream(run_stream(run.id)).of(EpisodesPlanned))
    plans = recorded, [*planner.episodes(run.plan.draw)]
    old, new = ([episode for episode in plan if episode.edition not in ignored] for plan in plans)
    return (
        (then.draw, then.quotas) == (pools[now].draw, pools[now].quotas)
        and {*then.items} ^ {*pools[now].items} <= ignored
        and _without_clusters(old) == _without_clusters(new)
        # A run that records no runner took a column of clusters for the user's own notes.
        and (run.plan.runner is None or _clusters(old) == _clusters(new))
    )


def _without_clusters(plan: Iterable[PlannedEpisode]) -> set[PlannedEpisode]:
    return {episode.model_copy(update={"cluster": None}) for episode in plan}


def _clusters(plan: Iterable[PlannedEpisode]) -> set[frozenset[str]]:
    """Each as its items, since the numbers shift when an erased item is dropped."""
    members: dict[str | None, set[str]] = defaultdict(set)
    for episode in plan:
        members[episode.cluster].add(episode.item)
    return {frozenset(items) for number, items in members.items() if number}
