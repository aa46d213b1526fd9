"""A promptfoo result's target, variables and reasons."""

import re
from collections.abc import Iterator
from typing import Any

from evalledger.runners.intake.details import Details, details
from evalledger.runners.intake.json import Json, plain
from evalledger.runners.providers.credentials import is_named
from evalledger.runners.writer.stand_ins import origins_only

# The assertions whose value is the right answer, the surest first.
_REFERENCES = (
    ("equals",),
    ("factuality", "model-graded-factuality", "similar"),
    ("contains", "icontains"),
)
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_UNRESOLVED = re.compile(r"\{\{|\{%|^(file://|package:)")


def details_of(result: Json, grader: str) -> Details:
    """Gather a result's details. Its assertions' reasons are those of one grader."""
    test = result.get("testCase") or {}
    variables = test.get("vars") or result.get("vars") or {}
    fields = _without_addresses(plain({**(test.get("metadata") or {}), **variables}))
    reasons = origins_only("\n".join(dict.fromkeys(_reasons(result.get("gradingResult") or {}))))
    safe = {key: value for key, value in variables.items() if not is_named(key)}
    return details(_target(test.get("assert") or [], safe), None, fields, {grader: reasons})


def _target(assertions: list[Json], variables: Json) -> Any:
    """None where several must all hold, since a list of targets means any one of them."""
    for kinds in _REFERENCES:
        if found := [each for each in assertions if each.get("type") in kinds]:
            value = found[0].get("value")
            # After a transform, the value is of something else than the reply.
            if len(found) > 1 or found[0].get("transform") or isinstance(value, list):
                return None
            if not isinstance(value, str):
                return value
            text = _VARIABLE.sub(lambda name: _filled(name, variables), value)
            return None if _UNRESOLVED.search(text) else text
    return None


def _filled(name: re.Match[str], variables: Json) -> str:
    value = variables.get(name[1])
    return str(value) if type(value) in (str, int, float) else name[0]


def _without_addresses(value: Any) -> Any:
    """A variable may fill in a provider's address or key."""
    if isinstance(value, dict):
        kept = (key for key in value if not (is_named(key) or key.startswith("__")))
        return {key: _without_addresses(value[key]) for key in kept}
    if isinstance(value, list):
        return list(map(_without_addresses, value))
    return origins_only(value) if isinstance(value, str) else value


def _reasons(grading: Json) -> Iterator[str]:
    if components := grading.get("componentResults"):
        for component in components:
            yield from _reasons(component or {})
    elif (reason := grading.get("reason")) and reason != "No assertions":
        kind = (grading.get("assertion") or {}).get("type")
        yield f"{kind}: {reason}" if kind else str(reason)
