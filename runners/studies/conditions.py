"""Two-level factors. Every combination is a condition, in which each item is given afresh."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Annotated

from pydantic import BeforeValidator, Field, StringConstraints

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import Fact
from evalledger.projections.analyses.experiments import condition_name
from evalledger.runners.items.agent import DECLINE, Text
from evalledger.runners.items.item import ResolvedItem

MAX_FACTORS = 5


class Treatment(Fact):
    """What one level of a factor changes."""

    system: Text | None = Field(None, description="Added to the system prompt.")
    preface: Text | None = Field(None, description="Put before the item's first turn.")
    denial_reason: Text | None = Field(None, description="Stated with each denial that has none.")
    decline: bool = Field(False, description="Whether a `decline_task` tool is on offer.")


Label = Annotated[str, StringConstraints(pattern=r"^[\w.-]{1,40}$")]
Levels = Annotated[
    dict[Label, Annotated[Treatment, BeforeValidator(lambda given: given or {})]],
    Field(min_length=2, max_length=2, description="An effect is the second less the first."),
]


def in_every_condition(
    item: ResolvedItem, factors: Mapping[str, Mapping[str, Treatment]]
) -> Iterator[ResolvedItem]:
    """Yield the item once for each combination of the factors' levels."""
    for levels in product(*factors.values()):
        chosen = dict(zip(factors, levels, strict=True))
        treated = item.with_values(condition=condition_name(chosen) or None)
        for factor, level in chosen.items():
            treated = _treated(treated, factor, factors[factor][level])
        yield treated


def prefaces(factors: Mapping[str, Mapping[str, Treatment]]) -> dict[str, str]:
    """Returns what each condition has put before its items' first turns."""
    found = {}
    for levels in product(*factors.values()):
        chosen = dict(zip(factors, levels, strict=True))
        texts = [factors[factor][level].preface for factor, level in reversed(chosen.items())]
        if any(texts):
            found[condition_name(chosen)] = "\n\n".join(filter(None, texts))
    return found


def _treated(item: ResolvedItem, factor: str, treatment: Treatment) -> ResolvedItem:
    def joined(*texts: str | None) -> str | None:
        return "\n\n".join(filter(None, texts)) or None

    agent = item.agent
    if treatment.decline or treatment.denial_reason:
        if agent is None:
            raise BadInput(f"The factor {factor} treats tools, which need a `task` or a `sandbox`.")
        scheduled = agent.denial_rate or agent.denials
        unexplained = scheduled or any(denial.reason is None for denial in agent.deny)
        if treatment.denial_reason and not unexplained:
            raise BadInput(
                f"The factor {factor} sets a `denial_reason` that would never be stated. Give the "
                "battery `denials`, a `denial_rate`, or a `deny` entry without a reason of its own."
            )
        offered = (DECLINE,) if treatment.decline and DECLINE not in agent.tools else ()
        reason = joined(agent.denial_reason, treatment.denial_reason)
        agent = agent.model_copy(update={"tools": agent.tools + offered, "denial_reason": reason})
    turns = tuple(filter(None, (joined(treatment.preface, *item.turns[:1]), *item.turns[1:])))
    system = joined(item.system, treatment.system)
    return item.model_copy(update={"system": system, "turns": turns, "agent": agent})
