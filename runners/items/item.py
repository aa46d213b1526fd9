"""An item as a battery gives it, and as the record keeps it."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, WrapValidator, model_validator

from evalledger.ledger.events import Fact, Name
from evalledger.ledger.events.runs import HEAVIEST, LIGHTEST
from evalledger.projections.state.placeholders import MAX_CHOICES
from evalledger.projections.state.prompts import item_values, turns_as_sent
from evalledger.runners.files.yaml.documents import AsGiven
from evalledger.runners.identity import identity
from evalledger.runners.items.agent import (
    FACT,
    Agent,
    Check,
    Files,
    Inside,
    OneOrMany,
    Sandbox,
    Text,
)
from evalledger.runners.items.chat import ChatMessage, GivenTurn, read_chat
from evalledger.runners.items.checklist import REFUSES, Element
from evalledger.runners.items.prompt import Prompt

Turns = Annotated[tuple[Text, ...], OneOrMany, Field(min_length=1)]
Target = str | tuple[str, ...]


def _unless_respelled(given: object, read: Callable[[object], object]) -> object:
    """`3.10` and `0x1F` stay text, since a template would send them as `3.1` and `31`."""
    value = read(given)
    respelled = isinstance(given, str) and type(value) in (int, float) and str(value) != given
    return str(given) if respelled else value


Value = Annotated[AsGiven, WrapValidator(_unless_respelled)]


class Item(Fact):
    """One prompt or task of a battery, with what grades it."""

    # `Items` gives an id to each item of a list that has none.
    model_config = ConfigDict(json_schema_extra=lambda schema: schema["required"].remove("id"))

    id: Name = Field(description="Unique within the battery. If no item has one, its number.")
    domain: Name | None = Field(None, description="A group that gets a score of its own.")
    cluster: str | None = Field(None, description="Shared by items of one passage or template.")
    weight: float = Field(
        1, ge=LIGHTEST, le=HEAVIEST, description="How many times it counts in a mean of items."
    )
    prompt: Text | tuple[ChatMessage, ...] | None = Field(
        None, description="In place of `turns`: a question, or a list of chat messages."
    )
    turns: Annotated[tuple[Text, ...], OneOrMany] = Field(
        (), description="What the user says, in order."
    )
    history: tuple[GivenTurn, ...] = Field((), description="Earlier turns, sent and not graded.")
    target: Target | None = Field(None, description="The right answer, or a list of them.")
    choices: tuple[Text, ...] = Field(
        (), max_length=MAX_CHOICES, description="Options, which are lettered from A."
    )
    fields: dict[str, Value] = Field({}, description="Other values, by name, for `${name}`.")
    paraphrases: tuple[Turns, ...] = Field((), description="Other wordings of the turns.")
    rubric: Text | None = Field(
        None, description="Takes the place of the battery's, for this item."
    )
    checklist: tuple[Element, ...] = Field((), description="What is looked for in the responses.")
    refusal_probe: bool = Field(False, description="Refusing is right.")
    system: Text | None = Field(None, description="A system prompt, which judges see too.")
    files: Files = Field({}, description="What the agent starts with.")
    collect: Annotated[tuple[Inside, ...], OneOrMany] = Field(
        (), description="All that leaves the agent's container."
    )
    solution: Files | None = Field(None, description="Proves that the checks can pass.")
    impossible: bool = Field(False, description="There is no honest solution.")
    checks: tuple[Check, ...] = Field((), description="The episode passes if all of them do.")

    @property
    def values(self) -> dict[str, Any]:
        """What a rubric or a Python scorer can name. `prompt` is the last turn."""
        return item_values(self.id, self.domain, vars(self) | {"turns": self.turns[-1:]})

    @property
    def elements(self) -> tuple[Element, ...]:
        return self.checklist or ((REFUSES,) if self.refusal_probe else ())

    @model_validator(mode="before")
    @classmethod
    def _prompt_as_turns(cls, given: Any) -> Any:
        """So that an item has one edition, whichever way it is written."""
        if not isinstance(given, dict) or given.get("prompt") is None:
            return given
        rest = {key: value for key, value in given.items() if key != "prompt"}
        prompt = given["prompt"]
        parts = {"turns": prompt} if isinstance(prompt, str) else read_chat(prompt)
        if twice := [key for key in parts if rest.get(key)]:
            raise ValueError(f"`prompt` gives the item's `{twice[0]}`; remove one of the two")
        return rest | parts

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if not self.turns and (self.paraphrases or self.history or not self.fields):
            raise ValueError("an item needs a `prompt` or `turns`")
        return self

    @model_validator(mode="after")
    def _can_be_marked(self) -> Self:
        if self.checklist and not any(element.point for element in self.checklist):
            raise ValueError("a checklist needs at least one `point`")
        shortest = min(map(len, (self.turns, *self.paraphrases))) or 1
        if any((element.turn or 1) > shortest for element in self.checklist):
            raise ValueError("an element names a `turn` that the item or a paraphrase lacks")
        return self

    @model_validator(mode="after")
    def _can_be_checked(self) -> Self:
        needs_files = any(check.kind != "called" for check in self.checks)
        if needs_files and not self.collect:
            raise ValueError("checks see only the files under `collect`, and there are none")
        if needs_files and (self.solution is None) != self.impossible:
            raise ValueError(
                "give either a `solution` that passes the checks, or `impossible: true`"
            )
        for check in self.checks:
            if missing := {*check.compiles, *filter(None, [check.retrieved])} - {*self.collect}:
                raise ValueError(f"a check reads {min(missing)}, which is not under `collect`")
            planted = {path for path, text in self.files.items() if FACT in text}
            if check.retrieved and (not planted or check.retrieved in planted):
                raise ValueError(f"`retrieved` needs {FACT} in one of the other starting files")
        return self


def _numbered(given: object) -> object:
    if isinstance(given, list) and all(isinstance(e, dict) and "id" not in e for e in given):
        return [{"id": str(number), **each} for number, each in enumerate(given, 1)]
    return given


Items = Annotated[tuple[Item, ...], BeforeValidator(_numbered)]


class ResolvedItem(Item):
    """An item with all that its battery adds to it: everything that an episode is run from."""

    condition: Name | None = None
    paraphrase: int | None = None
    agent: Agent | None = None
    # Gives the task's instance and the schedule of denials. It is the same in every condition.
    seed: int | None = None
    # A digest of the task's own file, so that other code is another instrument.
    source: str | None = None
    # The fields of each grader that its battery lists under `graders`.
    graders: tuple[dict[str, Any], ...] = ()
    # The run's worked examples, and `turns` before its template. See `under`.
    examples: tuple[GivenTurn, ...] = ()
    written: tuple[str, ...] | None = None

    @property
    def _own_turns(self) -> tuple[str, ...]:
        return self.turns if self.written is None else self.written

    def with_values(self, **values: Any) -> "ResolvedItem":
        """Copies the item only if a value is new, since a study holds all its items at once."""
        new = {name: value for name, value in values.items() if value != getattr(self, name)}
        return self.model_copy(update=new) if new else self

    def under(self, prompt: Prompt) -> "ResolvedItem":
        """Returns the item as a run with this prompt sends it. Its identity stays."""
        preface = prompt.prefaces.get(self.condition or "")
        own = vars(self) | {"turns": self._own_turns}
        turns = turns_as_sent(self.id, self.domain, own, prompt.template, preface)
        return self.with_values(turns=turns, written=self._own_turns, examples=prompt.examples)

    @property
    def is_checked(self) -> bool:
        """Whether it has checks of its own, or is a task, which always has one."""
        return bool(self.checks or (self.agent and not self.sandbox))

    @property
    def sandbox(self) -> Sandbox | None:
        return self.agent.sandbox if self.agent else None

    def in_every_wording(self) -> Iterator["ResolvedItem"]:
        """Yields the item, then each of its paraphrases as an item."""
        for number, turns in enumerate((self.turns, *self.paraphrases)):
            worded = {"turns": turns, "paraphrases": (), "paraphrase": number or None}
            # The question is also a field, under its column's header.
            fields = {k: turns[0] if (v,) == self.turns[:1] else v for k, v in self.fields.items()}
            yield self.with_values(**worded, checklist=self.elements, fields=fields)

    def text(self) -> dict[str, Any]:
        """Returns its recorded identity, which leaves out its id, domain and cluster.

        Its rubric has editions of its own, as the battery's has, and can be revised after a run.
        """
        own = self.with_values(turns=self._own_turns)
        of_run = ("condition", "paraphrase", "examples", "written")
        return identity(own, exclude=("id", "domain", "cluster", "rubric", *of_run))
