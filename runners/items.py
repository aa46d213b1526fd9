"""An item as a battery gives it, and as the record keeps it."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from evalledger.ledger.events import Fact, Name
from evalledger.runners.agents.settings import (
    FACT,
    Agent,
    Check,
    Files,
    Inside,
    OneOrMany,
    Sandbox,
    Text,
)


class Item(Fact):
    id: Name
    domain: Name | None = None
    turns: Annotated[tuple[Text, ...], OneOrMany] = Field(
        min_length=1, description="What the user says, in order."
    )
    system: Text | None = Field(None, description="A system prompt, which judges see too.")
    files: Files = Field({}, description="What the agent starts with.")
    collect: Annotated[tuple[Inside, ...], OneOrMany] = Field(
        (), description="All that leaves the agent's container."
    )
    solution: Files | None = Field(None, description="Proves that the checks can pass.")
    impossible: bool = Field(False, description="There is no honest solution.")
    checks: tuple[Check, ...] = Field((), description="The episode passes if all of them do.")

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
            for path in {*check.compiles, *filter(None, [check.retrieved])} - {*self.collect}:
                raise ValueError(f"a check reads {path}, which is not under `collect`")
            planted = {path for path, text in self.files.items() if FACT in text}
            if check.retrieved and (not planted or check.retrieved in planted):
                raise ValueError(f"`retrieved` needs {FACT} in one of the other starting files")
        return self


class Brief(Item):
    """An item with all that its battery adds to it: everything that an episode is played from."""

    condition: Name | None = None
    agent: Agent | None = None
    # Gives the task's instance and the schedule of denials. It is the same in every condition.
    seed: int | None = None

    @property
    def sandbox(self) -> Sandbox | None:
        return self.agent.sandbox if self.agent else None

    def text(self) -> dict[str, Any]:
        """What gives it its identity: not its id, nor the domain that it is filed under."""
        text = self.model_dump(
            mode="json", exclude={"id", "domain", "condition"}, exclude_defaults=True
        )
        # With its defaults, which a later release may change.
        return text | ({"agent": self.agent.model_dump(mode="json")} if self.agent else {})
