"""The types of grader that a battery can list, and which graders its items get."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from evalledger.projections.rules.rule_set import OVERALL
from evalledger.runners.files.yaml.documents import validate
from evalledger.runners.graders.base import Grader
from evalledger.runners.graders.builtin import ArtifactGrader, ChecklistGrader, RubricGrader
from evalledger.runners.graders.scorers import MatchScorer, PythonScorer
from evalledger.runners.identity import identity
from evalledger.runners.items.item import ResolvedItem

# What `graders` in a battery accepts, each as MODULE:CLASS.
TYPES = [
    "evalledger.runners.graders.builtin:RubricGrader",
]

if TYPE_CHECKING:
    AnyGrader = Grader
    Recorded = Grader
else:
    _LISTED, _BY_TYPE = reduce(or_, map(resolve_name, TYPES)), Field(discriminator="type")
    AnyGrader = Annotated[_LISTED, _BY_TYPE]
    Recorded = Annotated[_LISTED | MatchScorer | PythonScorer, _BY_TYPE]


def to_record(graders: Sequence[Grader]) -> tuple[dict[str, Any], ...]:
    """Returns graders as each item records them, so that other graders make another edition.

    A rubric is left out: it has editions of its own, and can be revised after a run.
    """
    kept = (grader for grader in graders if not isinstance(grader, RubricGrader))
    return tuple({"type": grader.type} | identity(grader) for grader in kept)


def from_record(fields: dict[str, Any], where: str) -> Grader:
    """Rebuilds one of the graders that `to_record` gave."""
    shape: Any = Recorded
    grader: Grader = validate(fields, shape, where)
    return grader


def graders_for(items: Sequence[ResolvedItem], rubric: RubricGrader | None) -> list[Grader]:
    """Returns the graders of one battery's items, in the order of their metrics."""
    graders: list[Grader] = []
    if any(item.elements for item in items):
        graders.append(ChecklistGrader(text=rubric.text if rubric else ""))
    elif rubric:
        graders.append(rubric)
    if any(item.is_checked for item in items):
        graders.append(ArtifactGrader(metric="passed" if graders else OVERALL))
    return graders + [from_record(each, f"Item {items[0].id}") for each in items[0].graders]
