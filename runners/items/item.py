"""An item as a battery gives it, and as the record keeps it."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from evalledger.ledger.events import Fact, Name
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
from evalledger.runners.items.checklist import REFUSES, Element

Turns = Annotated[tuple[Text, ...], OneOrMany, Field(min_length=1)]
Target = str | tuple[str, ...]


class Item(Fact):
    """One prompt or task of a battery, with what grades it."""

    id: Name = Field(description="Unique within the battery.")
    domain: Name | None = Field(None, description="A group that gets a score of its own.")
    cluster: str | None = Field(None, description="Shared by items of one passage or template.")
    turns: Turns = Field(description="What the user says, in order.")
    target: Target | None = Field(None, description="The right answer, or a list of them.")
    choices: tuple[Text, ...] = Field((), description="Options, which are lettered from A.")
    fields: dict[str, AsGiven] = Field({}, description="Other values, by name, for `${name}`.")
    paraphrases: tuple[Turns, ...] = Field((), description="Other wordings of the turns.")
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
        """What a template, a rubric or a Python scorer can name."""
        target = list(self.target) if isinstance(self.target, tuple) else self.target
        own = {"domain": self.domain, "target": target, "choices": list(self.choices) or None}
        return self.fields | {"id": self.id} | {k: v for k, v in own.items() if v is not None}

    @property
    def elements(self) -> tuple[Element, ...]:
        return self.checklist or ((REFUSES,) if self.refusal_probe else ())

    @model_validator(mode="after")
    def _can_be_marked(self) -> Self:
        if self.checklist and not any(element.point for element in self.checklist):
            raise ValueError("a checklist needs at least one `point`")
        shortest = min(map(len, (self.turns, *self.paraphrases)))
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
            yield self.model_copy(update=worded | {"checklist": self.elements})

    def text(self) -> dict[str, Any]:
        """Returns its recorded identity, which leaves out its id, domain and cluster."""
        return identity(self, exclude=("id", "domain", "cluster", "condition", "paraphrase"))
