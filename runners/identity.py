"""What makes two definitions the same, in every release.

An item, a rubric or a model's settings is recorded once, and found again by comparing. If a field
that a later release adds took part, an unchanged study would get a new edition.
"""

from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

from pydantic import BaseModel

# By a class's name, the fields that format 1 recorded even at their defaults. Never add to these.
# Any other field is recorded only where it differs from its default, which must never change.
_ALWAYS: Mapping[str, str] = {
    "ModelSettings": "system params structured",
    "Paths": "reply refusal served",
    "Rubric": "text wording reply_schema metrics follows_behaviour",
    "JudgeSettings": "scale masked gates gate_wording",
    "Agent": "tools max_steps sandbox deny denial_rate denial_reason denied questions",
    "Offer": "name description parameters",
    "Sandbox": "image memory_mb cpus pids scratch_mb seconds output_bytes file_bytes",
    "Denial": "tool pattern reason",
    "Question": "text fields",
    "ReportField": "type min max ask",
    "RuleSet": """
        name version scale seats substitutes panel_size recusal companies one_seat_per_company
        missing_judge empty_seat unmeasured unmeasured_if weighting min_coverage bands weights
        gates escalation refusals related baseline_runs drift_margin protected""",
    "Scale": "min max",
    "Bands": "starts metrics",
    "Gates": "codes ceiling",
    "Escalation": "spread",
    "Refusals": "threshold ceiling caveat",
}


def identity(
    definition: BaseModel, include: Collection[str] | None = None, exclude: Collection[str] = ()
) -> dict[str, Any]:
    """The JSON that is recorded for a definition, and compared with what is on record."""
    names = {*(type(definition).model_fields if include is None else include)} - {*exclude}
    kept: dict[str, Any] = _pruned(definition, definition.model_dump(mode="json", include=names))
    return kept


def _pruned(value: Any, dumped: Any) -> Any:
    if isinstance(value, BaseModel):
        always, defaults = _fields(type(value))
        return {
            name: _pruned(getattr(value, name), part)
            for name, part in dumped.items()
            if name in always or getattr(value, name) != defaults[name]
        }
    if isinstance(value, tuple | list):
        return list(map(_pruned, value, dumped))
    if isinstance(value, dict):
        return dict(zip(dumped, map(_pruned, value.values(), dumped.values()), strict=True))
    return dumped


@cache
def _fields(kind: type[BaseModel]) -> tuple[set[str], dict[str, Any]]:
    """The names that are always recorded, and every field's default."""
    always = {name for base in kind.__mro__ for name in _ALWAYS.get(base.__name__, "").split()}
    fields = kind.model_fields.items()
    return always, {name: field.get_default(call_default_factory=True) for name, field in fields}
