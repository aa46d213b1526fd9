"""An item's turns under a run's template. The runner sends these, and transcripts show them.

Old runs replay through this, so what it makes of a recorded item must never change.
"""

from collections.abc import Mapping
from typing import Any

from evalledger.projections.state.placeholders import end_of_line_with, fill, names_in


def item_values(id: str, domain: str | None, item: Mapping[str, Any]) -> dict[str, Any]:
    """Returns what `${name}` can stand for, given an item as the record has it."""
    target, turns = item.get("target"), item.get("turns")
    own = {
        "id": id,
        "domain": domain,
        "target": list(target) if isinstance(target, tuple) else target,
        "choices": list(item.get("choices", ())) or None,
    }
    question = {"prompt": turns[0]} if turns else {}
    return {**question, **item.get("fields", {}), **{k: v for k, v in own.items() if v is not None}}


def turns_as_sent(
    id: str, domain: str | None, item: Mapping[str, Any], template: str | None, preface: str | None
) -> tuple[str, ...]:
    """Fills the template in place of the first turn. Choices that it lacks go under the question.

    A factor's `preface` is recorded as the start of that turn, and stays in front of the template.
    """
    turns = tuple(item.get("turns", ()))
    question = turns[0] if turns else ""
    if template is None:
        if not item.get("choices"):
            return turns
        return (question + fill("\n\n${choices}", {"choices": list(item["choices"])}), *turns[1:])
    if preface:
        question = question.removeprefix(preface).removeprefix("\n\n")
    values = item_values(id, domain, {**item, "turns": (question,)})
    used = {name: values[name] for name in names_in(template)}
    if item.get("choices") and values["choices"] not in used.values():
        end = end_of_line_with(template, [name for name in used if used[name] == question])
        after = template[end:].lstrip("\n")
        template = template[:end] + "\n\n${choices}" + (after and f"\n\n{after}")
    first = fill(template, values)
    return (f"{preface}\n\n{first}" if preface else first, *turns[1:])
