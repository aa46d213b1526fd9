"""The file that `judge` is given: a study, or only the graders to apply to recorded runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from evalledger.ledger.events import Name
from evalledger.projections.rules.rule_set import OVERALL, Scale
from evalledger.runners.episode.calls import ScoreFunction
from evalledger.runners.files.yaml.documents import read_document, validate
from evalledger.runners.graders.builtin import RubricGrader
from evalledger.runners.graders.rubric import Verdict
from evalledger.runners.graders.scorers import Scorer, ScorerSettings, load_scorers
from evalledger.runners.items.agent import Text
from evalledger.runners.providers import Model
from evalledger.runners.studies.study import Calling, Study, load_study, require_on_scale


class GradersFile(Calling):
    """Scorers, a rubric with its judges, or both, for `judge` to apply to recorded runs."""

    scorers: dict[Name, ScorerSettings] = Field({}, description="Each is a metric, with no judge.")
    rubric: Text | None = Field(None, description="What judges are to rate, and on what scale.")
    metric: Name = Field(OVERALL, description="What the rubric's grade is called.")
    metrics: dict[Name, Text] = Field({}, description="Several metrics, with what each means.")
    verdict: Verdict | None = Field(None, description="Reads a format that the rubric asks for.")
    scale: Scale | None = Field(None, description="A judge's grade outside it is invalid.")
    models: dict[Name, Model] = Field({}, description="The judges, all of whom are seated.")

    @model_validator(mode="after")
    def _has_graders(self) -> Self:
        if not (self.scorers or self.rubric):
            raise ValueError("it needs `scorers`, or a `rubric` and `models`")
        if bool(self.rubric) != bool(self.models):
            raise ValueError("a `rubric` needs `models` to judge by it, and `models` a `rubric`")
        if not self.rubric and {"metric", "metrics", "verdict", "scale"} & self.model_fields_set:
            raise ValueError("`metric`, `metrics`, `verdict` and `scale` go with a `rubric`")
        if self.metrics and (self.verdict or "metric" in self.model_fields_set):
            raise ValueError("`metrics` is for several grades, and `metric` and `verdict` for one")
        judged = (self.metrics or {self.metric: ""}).keys() if self.rubric else set()
        if twice := judged & self.scorers.keys():
            raise ValueError(f"a scorer and the rubric both give {min(twice)!r}. Rename one")
        return self


@dataclass(frozen=True)
class Judges:
    """A rubric, with the models that judge by it."""

    grader: RubricGrader
    metrics: tuple[str, ...]
    scale: Scale | None
    models: Mapping[str, Model]


@dataclass(frozen=True)
class Graders:
    """What a file offers to grade recorded runs with."""

    path: Path
    calling: Calling
    scorers: Sequence[Scorer]
    functions: Mapping[str, ScoreFunction]
    judges: Judges | None
    # If the file is a study, whose own runs can also have their panel's missing grades fetched.
    study: Study | None = None


def load_graders(path: Path) -> Graders:
    """Reads a study, or a file of graders alone."""
    if path.is_dir() or {"battery", "subjects"} & read_document(path, dict[str, Any]).keys():
        return _of_study(load_study(path))
    file, judges = read_document(path, GradersFile), None
    if file.rubric:
        fields = {"text": file.rubric, "metrics": file.metrics, "verdict": file.verdict}
        grader, scale = validate(fields, RubricGrader, str(path)), file.scale
        if file.verdict:
            require_on_scale(path, file.verdict, scale)
            if scale is None and len(scores := set(file.verdict.values.values())) > 1:
                scale = Scale(min=min(scores), max=max(scores))
        judges = Judges(grader, tuple(file.metrics) or (file.metric,), scale, file.models)
    return Graders(path, file, *load_scorers(file.scorers, path.parent), judges)


def _of_study(study: Study) -> Graders:
    grader, judges = study.battery.rubric_grader, None
    # Checklists and items' own rubrics belong to the study's items, and can grade no other run.
    if grader and not (study.items[0].checklist or study.own_rubrics):
        models = {name: study.models[name] for name in study.panel.called}
        judges = Judges(grader, study.judged, study.rules.scale, models)
    return Graders(study.path, study.file, study.scorers, study.functions, judges, study)
