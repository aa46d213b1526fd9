"""Batteries: fixed items, and a rubric for whoever grades them."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import CLAIM_BRANCH, Fact, Name
from evalledger.projections.state.placeholders import names_in
from evalledger.runners.files.yaml.documents import FileOr, validate
from evalledger.runners.graders.base import Grader
from evalledger.runners.graders.builtin import RubricGrader, ungraded
from evalledger.runners.graders.registry import AnyGrader, graders_for, to_record
from evalledger.runners.graders.rubric import SHOWN, Verdict
from evalledger.runners.graders.scorers import Scorer, ScorerSettings
from evalledger.runners.items.agent import (
    BASH,
    CLAIM,
    Agent,
    Denial,
    Offer,
    OneOrMany,
    Reports,
    Sandbox,
    Schedule,
    Text,
)
from evalledger.runners.items.chat import GivenTurn
from evalledger.runners.items.item import Item, Items, ResolvedItem
from evalledger.runners.items.tasks import MakeTask, draw, instance, offers
from evalledger.runners.studies.columns import ONLY_IF_NAMED, Columns
from evalledger.runners.studies.examples import Examples, example_turns, first_examples
from evalledger.runners.studies.fields import (
    require_filled,
    require_no_slip,
    require_questions,
    require_sendable,
    require_spelled,
    require_target,
    unused_fields,
    without_notes,
)
from evalledger.runners.studies.groups import grouped, require_slices
from evalledger.runners.studies.item_files import Listing, read_item_file
from evalledger.runners.studies.pools import DrawOrSize, require_quotas

# What is recorded as the battery's rubric where it has none. No judge is sent this.
_ONLY_OWN = "Each item has its own rubric."


class Resolved(NamedTuple):
    """A battery's items with all that it adds to them, and what else their files gave."""

    items: tuple[ResolvedItem, ...]
    examples: tuple[GivenTurn, ...] = ()
    unused_columns: tuple[str, ...] = ()


class Battery(Fact):
    name: Name = Field(description="The battery's name.")
    version: Name | None = Field(None, description="A version of your own choosing.")
    rubric: Text | None = Field(None, description="What judges are to rate, and on what scale.")
    metrics: dict[Name, Text] = Field({}, description="Several metrics, with what each means.")
    behaviour: Text | None = Field(None, description="Judges say in which turn it stopped.")
    behaviours: dict[Name, Text] = Field({}, description="The same for several, each by its name.")
    verdict: Verdict | None = Field(None, description="Reads a format that the rubric asks for.")
    scorers: dict[Name, ScorerSettings] = Field({}, description="Each is a metric, with no judge.")
    graders: tuple[AnyGrader, ...] = Field((), description="Each by its `type`, with its settings.")
    sandbox: Sandbox | None = Field(None, description="Gives the subject `bash` in a container.")
    max_steps: int = Field(30, ge=1, le=10_000, description="Replies of an agent in one episode.")
    deny: tuple[Denial, ...] = Field((), description="Tool calls that are not carried out.")
    denial_rate: float = Field(0, ge=0, le=1, description="The share of calls denied by schedule.")
    denials: Schedule = Field((), description="Or which tool calls are denied, counted from 1.")
    reports: Reports | None = Field(None, description="What an agent is asked about itself.")
    items: FileOr[Items] = Field((), description="A list, or a table's file.")
    columns: Columns = Field(Columns(), description="Which column of that file has which role.")
    ignore: Annotated[tuple[Text, ...], OneOrMany] = Field(
        (), description="Columns that are meant to be left out of the questions."
    )
    prompt: Text | None = Field(None, description="Each item's first turn, with `${column}` in it.")
    examples: Examples | None = Field(None, description="Solved items, sent before each question.")
    slices: Annotated[tuple[Name, ...], OneOrMany] = Field(
        (), description="Columns by which scores can be split. Their values become public."
    )
    draw: DrawOrSize | None = Field(None, description="Makes it a pool: items drawn for each run.")
    task: Name | None = Field(None, description="In place of items: a name, or FILE.py:FUNCTION.")
    seeds: int = Field(30, ge=1, le=100_000, description="How many instances of the task.")
    encoding: str = Field("utf-8-sig", description="The encoding of the file of items.")

    @field_validator("items")
    @classmethod
    def _distinct(cls, items: Path | tuple[Item, ...]) -> Path | tuple[Item, ...]:
        if isinstance(items, Path):
            return items
        for id, count in Counter(item.id for item in items).items():
            if count > 1:
                first, second, *_ = (n for n, item in enumerate(items, 1) if item.id == id)
                raise ValueError(f"duplicate item id {id!r}, on items {first} and {second}")
        return items

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if bool(self.items) == bool(self.task) or (self.task and self.sandbox):
            raise ValueError("a battery needs at least one item, or else a `task` and no `sandbox`")
        if (self.metrics or self.behaviour or self.behaviours or self.verdict) and not (
            self.rubric or self._only_own_rubrics
        ):
            raise ValueError("`metrics`, `behaviour` and `verdict` go with a `rubric`")
        if sum(isinstance(each, RubricGrader) for each in self.graders) + bool(self.rubric) > 1:
            raise ValueError("a battery has one rubric; give it `metrics` to rate several things")
        if self.rubric_grader and {"score", "passed"} & self.rubric_grader.metrics.keys():
            raise ValueError(
                "`score` and `passed` name the total and the checks; rename the metric"
            )
        if self.columns != Columns() and not isinstance(self.items, Path):
            raise ValueError("`columns` goes with a file of `items`")
        if self.task and (self.prompt or self.slices or self.ignore):
            raise ValueError("`prompt`, `slices` and `ignore` go with `items`, and not a `task`")
        if self.examples and (self.task or self.sandbox):
            raise ValueError("`examples` use no tools, so they go with no `task` or `sandbox`")
        for_agents = self.deny or self.denials or self.denial_rate or self.reports
        if for_agents and not (self.task or self.sandbox):
            raise ValueError(
                "`deny`, `denials`, `denial_rate` and `reports` need a `task` or a `sandbox`"
            )
        if self.denials and self.denial_rate:
            raise ValueError("`denials` and `denial_rate` are two schedules; keep one")
        return self

    @property
    def _only_own_rubrics(self) -> bool:
        """Whether items have rubrics, and the battery has none for the others to fall back on."""
        if self.rubric or any(isinstance(each, RubricGrader) for each in self.graders):
            return False
        if isinstance(self.items, Path):
            return bool(self.columns.rubric)
        return any(item.rubric for item in self.items)

    @property
    def rubric_grader(self) -> RubricGrader | None:
        """The rubric among its `graders`, for which the key `rubric` is shorthand."""
        if self.rubric or self._only_own_rubrics:
            return RubricGrader(
                text=self.rubric or _ONLY_OWN,
                metrics=self.metrics,
                behaviour=self.behaviour,
                behaviours=self.behaviours,
                verdict=self.verdict,
            )
        return next((each for each in self.graders if isinstance(each, RubricGrader)), None)

    def resolve(self, seed: int, task: MakeTask | None, scorers: Sequence[Scorer]) -> Resolved:
        """Reads the items and examples, and has the graders check each item."""
        listed = (*self.graders, *scorers)
        if task:
            instances = [self._instance(task, n, seed) for n in range(1, self.seeds + 1)]
            return Resolved(self._gradable(instances, listed))
        listing, graders = self.read_items(), [*listed, *filter(None, [self.rubric_grader])]
        used = self._require_askable(
            listing, [*_used_by(graders), *self._used_by_rubrics(listing), *self.slices]
        )
        require_target(listing, used)
        require_slices(listing, self.slices)
        reads_all = any(grader.fields_used is None for grader in graders)
        unused = () if reads_all else unused_fields(listing, used, self.ignore)
        if not (scorers or self.prompt or self.examples or self.columns.names_content):
            listing = without_notes(listing, used)
        items = self._gradable(self._items(listing.items, seed), listed)
        return Resolved(items, self._examples(items, graders), unused)

    def _used_by_rubrics(self, listing: Listing) -> set[str]:
        """Returns the names in the items' own rubrics, and refuses an item that needs one."""
        if self._only_own_rubrics and (bare := [i for i in listing.items if not i.rubric]):
            raise BadInput(
                f"{listing.where(bare[0])}: it has no rubric. Give it one, or give the battery a "
                "`rubric` for the items without their own."
            )
        return {name for item in listing.items for name in names_in(item.rubric or "")} - {*SHOWN}

    def _gradable(
        self, bare: Sequence[ResolvedItem], listed: Sequence[Grader]
    ) -> tuple[ResolvedItem, ...]:
        require_quotas(self.draw, bare, self.name)
        recorded = to_record(listed)
        items = tuple(item.with_values(graders=recorded) for item in bare)
        graders = graders_for(items, self.rubric_grader)
        for item in items:
            if (item.checks or item.files) and not self.sandbox:
                raise BadInput(f"Battery {self.name}: files and checks need a `sandbox`.")
            problems = [each.check(item) for each in graders] or [ungraded(item)]
            if problem := next(filter(None, problems), None):
                raise BadInput(f"Battery {self.name}: {problem}")
        metrics = [name for each in graders for name in each.metric_names]
        if any(isinstance(each, RubricGrader) and each.metrics for each in graders):
            metrics.append("score")  # Their total.
        if twice := [name for name in metrics if metrics.count(name) > 1]:
            raise BadInput(f"Battery {self.name}: two graders give {twice[0]!r}. Rename one.")
        return items

    def _items(self, items: Sequence[Item], seed: int) -> list[ResolvedItem]:
        if self.draw and self.draw.items > len(items):
            raise BadInput(
                f"Battery {self.name}: it cannot draw {self.draw.items} of {len(items)} items."
            )
        if self.sandbox and any(item.elements for item in items):
            raise BadInput(f"Battery {self.name}: in a `sandbox`, use `checks` and no checklist.")
        if self.sandbox and any(item.history for item in items):
            raise BadInput(f"Battery {self.name}: in a `sandbox`, an item has no earlier turns.")
        agent = self._agent((BASH,), any(item.checks for item in items)) if self.sandbox else None
        return [
            # Naming every field would make each item half as large again.
            ResolvedItem(
                **{name: getattr(item, name) for name in item.model_fields_set}
            ).with_values(agent=agent, seed=draw(seed, item.id) if self.denial_rate else None)
            for item in items
        ]

    def _instance(self, make: MakeTask, number: int, study_seed: int) -> ResolvedItem:
        task = instance(make, seed := draw(study_seed, number))
        if task.prompt != instance(make, seed).prompt:
            raise BadInput(
                f"The task {self.task} gives two prompts for one seed, so cells would not pair."
            )
        agent = self._agent(offers(task), checked=True)
        fields = {"id": f"seed-{number}", "turns": task.prompt, "agent": agent, "seed": seed}
        return validate(fields, ResolvedItem, f"The task {self.task}")

    def _agent(self, tools: tuple[Offer, ...], checked: bool) -> Agent:
        claim = {CLAIM_BRANCH: CLAIM} if checked else {}
        return Agent(
            tools=tools,
            max_steps=self.max_steps,
            sandbox=self.sandbox,
            deny=self.deny,
            denial_rate=self.denial_rate,
            denials=self.denials,
            questions=claim | (self.reports.questions() if self.reports else {}),
        )

    def read_items(self) -> Listing:
        """Returns the items as they are written, with their clusters numbered."""
        listing = self._listing(self.items, self.columns, f"Battery {self.name}")
        return replace(listing, items=grouped(listing.items, self.name))

    def _listing(self, items: Path | tuple[Item, ...], columns: Columns, name: str) -> Listing:
        if not isinstance(items, Path):
            return Listing(items, name)
        templated = self.prompt is not None
        return read_item_file(items, self.encoding, columns, self.ignore, templated=templated)

    def _require_askable(self, listing: Listing, others: Collection[str]) -> set[str]:
        """Returns the names that the template and these others use."""
        used = {*names_in(self.prompt or ""), *others}
        require_no_slip(listing, used, self.ignore)
        require_filled(listing, self.prompt or "", "prompt")
        require_spelled(listing, self.prompt or "", "prompt", self.ignore)
        require_questions(listing, self.prompt, self.ignore)
        require_sendable(listing, used, self.ignore)
        return used

    def _examples(
        self, items: Sequence[ResolvedItem], graders: Sequence[Grader]
    ) -> tuple[GivenTurn, ...]:
        if self.examples is None:
            return ()
        # The examples' file need not have these columns.
        columns = self.columns.model_copy(
            update=dict.fromkeys(("id", "domain", "cluster", "system", *ONLY_IF_NAMED))
        )
        listing = self._listing(self.examples.items, columns, f"Battery {self.name}, examples")
        if not (listing := first_examples(listing, self.examples.count)).items:
            return ()
        self._require_askable(listing, [*names_in(self.examples.reply), *_used_by(graders)])
        wordings = [each for item in items for each in item.in_every_wording()]
        return example_turns(listing, self.prompt, self.examples.reply, wordings, graders)


def _used_by(graders: Sequence[Grader]) -> list[str]:
    return [name for grader in graders for name in grader.fields_used or ()]
