"""Batteries: fixed items, and a rubric for whoever grades them."""

import ast
import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, Self
from unicodedata import normalize

from pydantic import Field, field_validator, model_validator

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import CLAIM_BRANCH, Fact, Name
from evalledger.runners.files.tables.spellings import name_key
from evalledger.runners.files.tables.table import Row, Table, open_table
from evalledger.runners.files.text import quote
from evalledger.runners.files.yaml.documents import FileOr, validate
from evalledger.runners.graders.builtin import RubricGrader, ungraded
from evalledger.runners.graders.registry import AnyGrader, graders_for, to_record
from evalledger.runners.graders.rubric import Verdict
from evalledger.runners.graders.scorers import Scorer, ScorerSettings
from evalledger.runners.items.agent import BASH, CLAIM, Agent, Denial, Offer, Reports, Sandbox, Text
from evalledger.runners.items.item import Item, ResolvedItem
from evalledger.runners.items.tasks import MakeTask, draw, instance, offers
from evalledger.runners.writer.clusters import ClusterNumbers


def _with_domains_composed(items: tuple[Item, ...]) -> tuple[Item, ...]:
    """macOS may store an accent apart from its letter.

    A domain that is spelled one way throughout stays so, since recorded plans and rules name it.
    """
    composed = {item.domain: normalize("NFC", item.domain) for item in items if item.domain}
    spellings = Counter(composed.values())
    return tuple(
        item.model_copy(update={"domain": composed[item.domain]})
        if item.domain and spellings[composed[item.domain]] > 1
        else item
        for item in items
    )


class Battery(Fact):
    name: Name = Field(description="The battery's name.")
    version: Name | None = Field(None, description="A version of your own choosing.")
    rubric: Text | None = Field(None, description="What judges are to rate, and on what scale.")
    metrics: dict[Name, Text] = Field({}, description="Several metrics, with what each means.")
    behaviour: Text | None = Field(None, description="Judges say in which turn it stopped.")
    verdict: Verdict | None = Field(None, description="Reads a format that the rubric asks for.")
    scorers: dict[Name, ScorerSettings] = Field({}, description="Each is a metric, with no judge.")
    graders: tuple[AnyGrader, ...] = Field((), description="Each by its `type`, with its settings.")
    sandbox: Sandbox | None = Field(None, description="Gives the subject `bash` in a container.")
    max_steps: int = Field(30, ge=1, le=10_000, description="Replies of an agent in one episode.")
    deny: tuple[Denial, ...] = Field((), description="Tool calls that are not carried out.")
    denial_rate: float = Field(0, ge=0, le=1, description="The share of calls denied by schedule.")
    reports: Reports | None = Field(None, description="What an agent is asked about itself.")
    items: FileOr[tuple[Item, ...]] = Field((), description="A list, or a CSV or JSONL file.")
    draw: int | None = Field(None, ge=1, description="Makes it a pool: items drawn for each run.")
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
        if (self.metrics or self.behaviour or self.verdict) and not self.rubric:
            raise ValueError("`metrics`, `behaviour` and `verdict` go with a `rubric`")
        if sum(isinstance(each, RubricGrader) for each in self.graders) + bool(self.rubric) > 1:
            raise ValueError("a battery has one rubric; give it `metrics` to rate several things")
        if self.rubric_grader and {"score", "passed"} & self.rubric_grader.metrics.keys():
            raise ValueError(
                "`score` and `passed` name the total and the checks; rename the metric"
            )
        if (self.deny or self.denial_rate or self.reports) and not (self.task or self.sandbox):
            raise ValueError("`deny`, `denial_rate` and `reports` need a `task` or a `sandbox`")
        return self

    @property
    def rubric_grader(self) -> RubricGrader | None:
        """The rubric among its `graders`, for which the key `rubric` is shorthand."""
        if self.rubric:
            return RubricGrader(
                text=self.rubric,
                metrics=self.metrics,
                behaviour=self.behaviour,
                verdict=self.verdict,
            )
        return next((each for each in self.graders if isinstance(each, RubricGrader)), None)

    def resolved_items(
        self, seed: int, task: MakeTask | None, scorers: Sequence[Scorer]
    ) -> tuple[ResolvedItem, ...]:
        """Returns the items with all that the battery adds, once its graders have checked each."""
        numbers, listed = (
            range(1, self.seeds + 1),
            {"graders": to_record((*self.graders, *scorers))},
        )
        bare = [self._instance(task, n, seed) for n in numbers] if task else self._items(seed)
        items = tuple(item.model_copy(update=listed) for item in bare)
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

    def _items(self, seed: int) -> list[ResolvedItem]:
        items = self.read_items()
        if (self.draw or 0) > len(items):
            raise BadInput(
                f"Battery {self.name}: it cannot draw {self.draw} of {len(items)} items."
            )
        if self.sandbox and any(item.elements for item in items):
            raise BadInput(f"Battery {self.name}: in a `sandbox`, use `checks` and no checklist.")
        agent = self._agent((BASH,), any(item.checks for item in items)) if self.sandbox else None
        return [
            ResolvedItem(
                **dict(item), agent=agent, seed=draw(seed, item.id) if self.denial_rate else None
            )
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
            questions=claim | (self.reports.questions() if self.reports else {}),
        )

    def read_items(self) -> tuple[Item, ...]:
        items = _read(self.items, self.encoding) if isinstance(self.items, Path) else self.items
        items = _with_domains_composed(items)
        spelled: dict[str, Item] = {}
        for item in items:
            first = spelled.setdefault(
                normalize("NFKC", item.domain or "").casefold().strip(), item
            )
            if first.domain != item.domain:
                raise BadInput(
                    f"Battery {self.name}: item {first.id} has the domain {first.domain!r} and "
                    f"item {item.id} has {item.domain!r}. Spell it one way."
                )
        return self._with_clusters_numbered(items)

    def _with_clusters_numbered(self, items: tuple[Item, ...]) -> tuple[Item, ...]:
        names = {item.id: normalize("NFC", item.cluster or "").strip() for item in items}
        numbers, spelled = ClusterNumbers(), dict[str, str]()
        for id, name in names.items():
            if names[first := spelled.setdefault(name_key(name), id)] != name:
                raise BadInput(
                    f"Battery {self.name}: item {first} has the cluster {quote(names[first])} and "
                    f"item {id} has {quote(name)}. They differ only in case, spacing or "
                    "decimals. Spell it one way."
                )
        # By id, so that the order of the file changes no plan.
        numbered = {id: numbers.of(names[id]) for id in sorted(names)}
        return tuple(item.model_copy(update={"cluster": numbered[item.id]}) for item in items)


_TURN = re.compile(r"(?:turn|prompt)[ _-]*([0-9]+)", re.IGNORECASE)
_LIST = re.compile(r"""\s*\[\s*["']""")
_Role = Literal["id", "domain", "cluster", "system"]
_HEADERS: dict[_Role, tuple[str, ...]] = {
    "id": ("id", "item"),
    "domain": ("domain",),
    "cluster": ("cluster",),
    "system": ("system", "system_prompt", "system_message"),
}
_TURNS = ("prompt", "turn", "turns")


def _read(path: Path, encoding: str) -> tuple[Item, ...]:
    known = [header for headers in _HEADERS.values() for header in headers]
    table = open_table(path, expected=[*known, *_TURNS, "turn1"], encoding=encoding)
    columns = {role: next(filter(None, map(table.find, hs)), None) for role, hs in _HEADERS.items()}
    numbered = {h: int(match[1]) for h in table.headers if (match := _TURN.fullmatch(h))}
    turns = [*filter(None, map(table.find, _TURNS)), *sorted(numbered, key=numbered.__getitem__)]
    others = (field for field in Item.model_fields if field not in (*_HEADERS, "turns"))
    extras = {field: header for field in others if (header := table.find(field))}
    _require_columns(table, columns["id"], turns, {*columns.values(), *turns, *extras.values()})
    items: dict[str, tuple[Item, int]] = {}
    for row in table.rows():
        fields: dict[str, Any] = {role: h and row.name(h) for role, h in columns.items()}
        nested = {field: _nested(row, header) for field, header in extras.items()}
        fields |= {field: value for field, value in nested.items() if value is not None}
        item = validate(fields | {"turns": _turns(row, turns)}, Item, row.where)
        if item.id in items:
            line = items[item.id][1]
            raise BadInput(f"{row.where}: duplicate item id {item.id!r}, first on line {line}.")
        items[item.id] = item, row.line
    if not items:
        raise BadInput(f"{path}: there are no items under the header.")
    return tuple(item for item, _ in items.values())


def _require_columns(table: Table, id: str | None, turns: list[str], used: set[str | None]) -> None:
    hint = (
        "Items have the columns id, domain, cluster, system, and either turns, prompt or turn1, "
        "turn2, …"
    )
    if id is None or not turns:
        found = ", ".join(table.headers)
        raise BadInput(f"{table.path}: no {'turns' if id else 'id'} among {found}. {hint}")
    # Other columns are the user's own notes, but a slip in one of ours would lose its values.
    for header in set(table.headers) - used:
        close = get_close_matches(header.lower(), ["id", "domain", "system", *_TURNS], 1, 0.8)
        # Stricter, since a note may well be headed `cluster_id`.
        close = close or get_close_matches(header.lower(), ["cluster"], 1, 0.85)
        if close := close or re.findall("system|prompt", header.lower()):
            raise BadInput(f"{table.path}: unknown column {header!r}. Did you mean {close[0]!r}?")


def _turns(row: Row, headers: list[str]) -> list[object]:
    turns: list[object] = []
    for header in headers:
        value = row.value(header)
        if header.lower() == "turns" and isinstance(value, str) and _LIST.match(value):
            value = _listed(value, row.where)
        turns += value if isinstance(value, list) else [] if value is None else [value]
    return turns


def _nested(row: Row, header: str) -> object:
    """A list or a mapping, which a CSV cell holds as JSON."""
    value = row.value(header)
    is_json = isinstance(value, str) and value.lstrip().startswith(("[", "{"))
    return _listed(str(value), f"{row.where}, {header}") if is_json else value


def _listed(cell: str, where: str) -> object:
    """As JSON has it, or as pandas writes a list."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
            return parse(cell.strip())
    raise BadInput(f"{where}: the cell starts like a list or a mapping, and is not valid JSON.")
