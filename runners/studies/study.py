"""Study files, read and checked before anything is written or spent."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Self

from pydantic import Field, PositiveFloat, model_validator

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import Ends, Fact, Name, Party
from evalledger.projections.rules.panel import NOBODY, Panel, Seating, seat
from evalledger.projections.rules.rule_set import (
    BUILT_IN,
    STRICT,
    RuleSet,
    Scale,
    require_dimensions,
)
from evalledger.projections.scoring.items import domain_weights
from evalledger.projections.state.runs import did_you_mean
from evalledger.runners.episode.calls import ScoreFunction
from evalledger.runners.files.yaml.documents import FileOr, read_document, validate
from evalledger.runners.graders.base import Grader
from evalledger.runners.graders.builtin import PanelGrader
from evalledger.runners.graders.registry import graders_for
from evalledger.runners.graders.rubric import Rubric, Verdict
from evalledger.runners.graders.scorers import Scorer, load_scorers
from evalledger.runners.items.agent import Sandbox
from evalledger.runners.items.functions import source_digest
from evalledger.runners.items.item import ResolvedItem
from evalledger.runners.items.prompt import Prompt
from evalledger.runners.items.tasks import MakeTask, find_task
from evalledger.runners.providers import Model, shortfall
from evalledger.runners.studies.battery import Battery
from evalledger.runners.studies.conditions import (
    MAX_FACTORS,
    Label,
    Levels,
    in_every_condition,
    prefaces,
)
from evalledger.runners.studies.pools import can_miss_probes, deal
from evalledger.runners.writer.run import require_seats

MAX_EPISODES = 2_000_000


class Calling(Fact):
    """The limits on a command's calls, and what its judges are not to see."""

    concurrency: int = Field(8, ge=1, le=4096, description="Requests in flight.")
    requests_per_minute: PositiveFloat | None = Field(None, description="Over all models.")
    max_cost: PositiveFloat | None = Field(None, description="Stop, resumably, at this spend.")
    mask: tuple[Name, ...] = Field((), description="More names to hide from judges.")


class StudyFile(Calling):
    """A battery, rules, subjects and the models behind every name."""

    name: Name = Field(description="`--resume` finds the study's runs by it.")
    battery: FileOr[Battery] = Field(description="A file, or the battery written in place.")
    rules: FileOr[RuleSet] | None = Field(
        None, description="A file, or the rule set written in place. By default `strict@1`."
    )
    subjects: tuple[Name, ...] = Field(min_length=1, description="Each gets a run of its own.")
    judges: tuple[Name, ...] | None = Field(
        None,
        description="Who grades, besides the rules' seats. Where the rules name no seats, the "
        "default is every model that is no subject.",
    )
    factors: dict[Label, Levels] = Field(
        {}, max_length=MAX_FACTORS, description="Every combination of their levels is run."
    )
    repeats: int = Field(1, ge=1, le=10_000, description="Episodes for each item.")
    seed: int = Field(0, ge=0, lt=2**32, description="For every random draw.")
    models: dict[Name, Model] = Field(description="Each under a name that outlasts its `model`.")

    @model_validator(mode="after")
    def _names_its_models(self) -> Self:
        for key, names in (("subjects", self.subjects), ("judges", self.judges or ())):
            for name in names:
                if name not in self.models:
                    raise ValueError(f"{key}: no model {name!r}. {did_you_mean(name, self.models)}")
                if names.count(name) > 1:
                    raise ValueError(f"{key}: {name!r} is listed twice; use `repeats` or --times")
        return self


@dataclass(frozen=True)
class Study:
    """A study with its battery, items and rules loaded."""

    path: Path
    file: StudyFile
    battery: Battery
    # Each item once for each wording and condition, as `prompt` has it sent.
    items: tuple[ResolvedItem, ...]
    rules: RuleSet
    task: MakeTask | None = None
    # Those of its Python scorers, by metric.
    functions: Mapping[str, ScoreFunction] = field(default_factory=dict)
    prompt: Prompt = field(default_factory=Prompt)
    # Columns of the items that reach neither the subject nor a grader.
    unused_columns: tuple[str, ...] = ()
    # By item, of the whole battery, so that a limited run has the same edition of the rubric.
    own_rubrics: Mapping[str, str] = field(default_factory=dict)
    # If only some subjects are to be run. The others are still no judges, and still masked.
    chosen: tuple[str, ...] = ()
    # A name for its new runs, and how many of the battery's first items `items` was cut to.
    label: str | None = None
    limit: int | None = None

    @property
    def subjects(self) -> tuple[str, ...]:
        return self.chosen or self.file.subjects

    def only(self, names: Collection[str]) -> "Study":
        """The same study, with only these subjects to be run."""
        listed = self.file.subjects
        if unknown := set(names) - {*listed}:
            name = min(unknown)
            raise BadInput(f"{self.path} has no subject {name!r}. {did_you_mean(name, listed)}")
        return replace(self, chosen=tuple(name for name in listed if name in names))

    @property
    def first_item(self) -> ResolvedItem:
        """As it will be sent. For a pool, the first of one draw."""
        return self.items[self.deal(self.file.seed)[0][0]]

    @property
    def models(self) -> dict[str, Model]:
        return self.file.models

    @cached_property
    def graders(self) -> list[Grader]:
        return graders_for(self.items, self.battery.rubric_grader)

    @property
    def metrics(self) -> tuple[str, ...]:
        return tuple(name for grader in self.graders for name in grader.metric_names)

    @property
    def scorers(self) -> list[Scorer]:
        return [grader for grader in self.graders if isinstance(grader, Scorer)]

    @property
    def scales(self) -> dict[str, Ends | None]:
        """A scorer that states no range takes the rules' scale, unless another grader has that."""
        alone = len(self.scorers) == len(self.graders)
        return {each.metric: each.ends for each in self.scorers if each.ends or not alone}

    @cached_property
    def _panel_grader(self) -> PanelGrader | None:
        graders = (each for each in self.graders if isinstance(each, PanelGrader))
        return next((each for each in graders if any(map(each.needs_judges, self.items))), None)

    @property
    def judged(self) -> tuple[str, ...]:
        """The metrics that judges grade."""
        return self._panel_grader.metric_names if self._panel_grader else ()

    def rubric_for(self, item: str | None) -> Rubric:
        """An item's own rubric, or else the battery's."""
        grader, own = self._panel_grader, self.own_rubrics.get(item or "")
        return grader.rubric_with(own) if grader else Rubric(text="")

    @property
    def sandboxes(self) -> set[Sandbox]:
        return {item.sandbox for item in self.items if item.sandbox}

    def party(self, name: str) -> Party:
        """A model as a subject or judge."""
        if name not in self.models:
            raise BadInput(
                f"{self.path}: {self.rules.label} needs the judge {name!r}, which is not under "
                f"`models`. {did_you_mean(name, self.models)}"
            )
        return party_of(self.path, name, self.models[name])

    @property
    def panel(self) -> Panel:
        rules, listed = self.rules, self.file.judges
        if not self.judged:
            return Panel({}, ())
        if listed is None:
            others = [name for name in self.models if name not in self.file.subjects]
            listed = () if rules.seats else tuple(others)
        called = [name for name in (*(rules.seats or ()), *listed) if name not in rules.substitutes]
        judges = {name: self.party(name) for name in (*called, *rules.substitutes)}
        return Panel(judges, tuple(dict.fromkeys(called)))

    def seating(self, subject: str) -> Seating:
        """Who is seated and who is recused for a subject."""
        return seat(self.rules, self.party(subject), self.panel) if self.judged else NOBODY

    def judges_for(self, subject: str) -> tuple[str, ...]:
        """Every judge that is called for this subject, whether it counts or not."""
        return tuple(dict.fromkeys((*self.panel.called, *self.seating(subject).called)))

    @property
    def called(self) -> dict[str, Model]:
        subjects = self.subjects
        names = (*subjects, *(judge for subject in subjects for judge in self.judges_for(subject)))
        return {name: self.models[name] for name in names}

    def deal(self, draw: int | None) -> list[tuple[int, int]]:
        """One run's episodes, each as an index into `items` and a repeat."""
        return list(deal(self.items, self.file.repeats, self.draw_size, draw, self.quotas))

    @property
    def draw_size(self) -> int | None:
        """How many items a run draws, if the battery is a pool."""
        return self.battery.draw.items if self.battery.draw else None

    @property
    def quotas(self) -> dict[str, int]:
        """The fewest items that a run draws, for the domains that have such a number."""
        return dict(sorted(self.battery.draw.at_least.items())) if self.battery.draw else {}

    @property
    def episodes(self) -> int:
        """In each run."""
        items = self.draw_size or len({item.id for item in self.items})
        return items * self.file.repeats * prod(map(len, self.file.factors.values()))

    @property
    def calls_vary(self) -> bool:
        return bool(self.items[0].agent or self.battery.draw or self.rules.panel_size)

    def calls(self, subject: str) -> tuple[int, int]:
        """Count the calls to the subject and to its judges, in a run in which nothing fails.

        An agent is counted at its step limit, and a pool by one draw from it.
        """
        items = [self.items[index] for index, _ in self.deal(self.file.seed)]
        turns = sum(
            item.agent.max_steps + len(item.agent.questions) if item.agent else len(item.turns)
            for item in items
        )
        judged = sum(not item.checklist or any(e.judged for e in item.checklist) for item in items)
        if self.rules.panel_per == "response":
            judged = sum(item.agent.max_steps if item.agent else len(item.turns) for item in items)
        return turns, judged * (self.rules.panel_size or len(self.judges_for(subject)))


def party_of(path: Path, name: str, model: Model) -> Party:
    """One of a file's models, as a subject or judge."""
    fields = {"name": name, "api": model.api, "model": model.model, "company": model.company}
    return validate(fields, Party, f"{path}, models.{name}")


def load_study(path: Path) -> Study:
    """Read a study's file or folder, and the files that it names."""
    path = path / "study.yaml" if path.is_dir() else path
    file = read_document(path, StudyFile)
    battery, rules = file.battery, file.rules or STRICT
    folder = (battery if isinstance(battery, Path) else path).parent
    if isinstance(battery, Path):
        battery = read_document(battery, Battery)
    if isinstance(rules, Path):
        rules = BUILT_IN.get(rules.name) or read_document(rules, RuleSet)
    task = find_task(battery.task, folder) if battery.task else None
    scorers, functions = load_scorers(battery.scorers, folder)
    resolved = battery.resolve(file.seed, task, scorers)
    worded = (each for item in resolved.items for each in item.in_every_wording())
    if battery.task and (source := source_digest(battery.task, folder)):
        worded = (item.model_copy(update={"source": source}) for item in worded)
    apart = prefaces(file.factors) if battery.prompt else {}
    prompt = Prompt(template=battery.prompt, examples=resolved.examples, prefaces=apart)
    treated = (each for item in worded for each in in_every_condition(item, file.factors))
    items = tuple(item.under(prompt) for item in treated)
    own = {item.id: item.rubric for item in resolved.items if item.rubric}
    return Study(
        path, file, battery, items, rules, task, functions, prompt, resolved.unused_columns, own
    )


def require_runnable(study: Study) -> None:
    """Refuses a study that would spend money on measurements which cannot count."""
    if study.episodes > MAX_EPISODES:
        raise BadInput(f"{study.path}: {study.episodes:,} episodes a run is over {MAX_EPISODES:,}.")
    highest = study.graders[0].highest
    if highest and not (study.rules.valid(0) and study.rules.valid(highest)):
        grader = "a checklist gives" if study.items[0].checklist else "checks give"
        raise BadInput(
            f"{study.path}: {grader} scores from 0 to {highest}, which the rules' `scale` does "
            f"not cover. Set `scale: {{min: 0, max: {highest}}}` in the rules, or leave it out."
        )
    rubric = study.battery.rubric_grader
    if study.rules.panel_per == "response" and (study.items[0].checklist or not study.judged):
        raise BadInput(f"{study.path}: `panel_per: response` needs a rubric and no checklist.")
    follows = rubric and (rubric.behaviour or rubric.behaviours)
    scales = follows or (rubric and rubric.metrics) or study.rules.gates
    if scales and (study.items[0].checklist or not study.judged):
        raise BadInput(
            f"{study.path}: metrics, a behaviour and gates need a rubric and no checklist."
        )
    if rubric and rubric.verdict:
        if study.items[0].checklist or study.rules.gates:
            raise BadInput(
                f"{study.path}: a `verdict` is one grade, for no checklist and no gates."
            )
        require_on_scale(study.path, rubric.verdict, study.rules.scale)
    require_dimensions(study.rules, study.judged or study.metrics)
    if study.judged and not study.panel.called:
        raise BadInput(f"{study.path}: nobody grades. Add a judge under `models`.")
    if (study.file.factors or study.battery.reports) and any(i.weight != 1 for i in study.items):
        raise BadInput(
            f"{study.path}: with `factors` or `reports`, every item counts the same. Remove the "
            "items' weights."
        )
    domains = {item.domain for item in study.items}
    domain_weights(study.rules, domains)
    # The first items need not reach every domain.
    named = {
        "related": [name for pair in study.rules.related for name in pair],
        "bands": [name for scheme in study.rules.bands.values() for name in scheme.domains or ()],
    }
    for key, names in () if study.limit else named.items():
        if unknown := [name for name in names if name not in domains]:
            known = did_you_mean(unknown[0], filter(None, domains))
            raise BadInput(f"{study.rules.label}: `{key}` names no domain {unknown[0]!r}. {known}")
    if study.rules.refusals and can_miss_probes(study.items, study.draw_size, study.quotas):
        raise BadInput(
            f"{study.path}: a draw could hold no refusal probe, and escape the ceiling. Give the "
            "probes a domain of their own, and it a quota: `draw: {items: N, at_least: {DOMAIN: "
            "M}}`."
        )
    for subject in study.subjects:
        require_panel(study, subject, study.seating(subject))
    require_prices(study.path, study.file, study.called)
    require_reach(study, study.subjects, {j for s in study.subjects for j in study.judges_for(s)})


def require_on_scale(path: Path, verdict: Verdict, scale: Scale | None) -> None:
    """Refuse a grade that would be invalid whenever a judge gave it."""
    for grade, score in verdict.values.items():
        if scale and score not in scale:
            raise BadInput(
                f"{path}: the verdict {grade} scores {score:g}, which is outside the scale of "
                f"{scale.min:g} to {scale.max:g}."
            )


def require_reach(study: Study, subjects: Collection[str], judges: Iterable[str]) -> None:
    """Refuse a model whose API cannot carry all that it would be asked."""
    system, tools = any(i.system for i in study.items), any(i.agent for i in study.items)
    turns = max(len(item.examples) + len(item.history) + len(item.turns) for item in study.items)
    needs = [(name, system, turns, tools) for name in subjects]
    needs += [(name, True, 1, False) for name in sorted(judges)]
    for name, system, turns, tools in needs:
        if missing := shortfall(study.models[name], system=system, turns=turns, tools=tools):
            raise BadInput(f"{study.path}, models.{name}: {study.battery.name} needs {missing}.")
    # An agent that keeps its own history has never seen these turns.
    for name in subjects if any(item.examples or item.history for item in study.items) else ():
        request = study.models[name].request
        if request is not None and "${messages}" not in str(request):
            raise BadInput(
                f"{study.path}, models.{name}: {study.battery.name} has examples or earlier turns, "
                "which `request` leaves out. Put in ${messages}."
            )


def require_prices(path: Path, calling: Calling, called: Mapping[str, Model]) -> None:
    """Refuse a budget that some model has no prices for."""
    unpriced = [name for name, model in called.items() if model.prices is None]
    if calling.max_cost is not None and unpriced:
        raise BadInput(f"{path}: `max_cost` needs `prices` on {', '.join(unpriced)}.")


def require_panel(study: Study, subject: str, seating: Seating) -> None:
    """Refuse a panel that could not count, or in which the subject would rate itself."""
    require_seats(str(study.path), study.rules, subject, seating)
    own = study.party(subject)
    for judge in map(study.party, seating.counted if study.items[0].checklist else ()):
        if judge.name == own.name or (own.model and judge.model == own.model):
            raise BadInput(f"{study.path}: {subject} would rate itself, as {judge.name}.")
