"""Definitions of rule sets, items, rubrics and models.

Each is recorded once, and its `seq` in its stream is its edition: an identity for text that needs
no unsalted hash of it.
"""

from typing import Annotated

from pydantic import Field

from evalledger.ledger.events.base import Event, Name
from evalledger.ledger.events.since import Since


class RulesAdopted(Event):
    """A rule set, with its defaults filled in. Content: `rules` (public), `protected` (all)."""

    TYPE = "rules.adopted"
    rules: Name
    format: Annotated[int | None, Since(2)] = Field(None, description="Where its content needs it.")


class ItemDefined(Event):
    """One edition of an item. Content: `item` (shared)."""

    TYPE = "item.defined"
    item: Name


class RubricDefined(Event):
    """One edition of a rubric, with the wording around it. Content: `rubric` (shared)."""

    TYPE = "rubric.defined"
    metrics: tuple[Name, ...]
    grader: Annotated[Name | None, Since(2)] = Field(
        None, description="The id of an added panel, whose grades are thus apart from all others."
    )
    behaviours: Annotated[tuple[Name, ...] | None, Since(2)] = Field(
        None, description="The names of the behaviours that judges follow."
    )
    item: Annotated[Name | None, Since(2)] = Field(
        None, description="Set where it is one item's own. No panel names such an edition itself."
    )
    items: Annotated[tuple[tuple[Name, int], ...] | None, Since(2)] = Field(
        None, description="The items that have their own instead, each with that one's edition."
    )


def own_rubrics(defined: Event | None) -> dict[str, int]:
    """By item, the editions that take the place of this rubric."""
    return dict(defined.items or ()) if isinstance(defined, RubricDefined) else {}


class PromptDefined(Event):
    """One edition of a battery's template and worked examples. Content: `prompt` (shared)."""

    TYPE = "prompt.defined"
    SINCE = 2


class BatteryDefined(Event):
    """One edition of a battery: the editions of all its items."""

    TYPE = "battery.defined"
    items: tuple[int, ...]
    draw: int | None = Field(None, description="How many of them a run draws, if it is a pool.")
    quotas: Annotated[tuple[tuple[Name, int], ...] | None, Since(2)] = Field(
        None, description="Domains in order of name, each with the fewest items that a run draws."
    )


class ModelDefined(Event):
    """One edition of what stands behind a name. Content: `settings` (shared)."""

    TYPE = "model.defined"
    api: Name
    model: Name | None = None


class NameDefined(Event):
    """A name for imported text that cannot be one, such as a prompt. Content: `text` (shared)."""

    TYPE = "name.defined"
    SINCE = 2
    name: Name
