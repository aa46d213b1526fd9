"""`--limit` and `--label`: a study cut to its first items, and a name for its runs."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import TypeAdapter, ValidationError

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import Name
from evalledger.projections.state.runs import Run, is_relative
from evalledger.runners.studies.study import Study


def limited(study: Study, limit: int | None) -> Study:
    """Cuts a study to its first items, in every wording and condition. Nothing is drawn.

    A limit that a full run would keep to anyway cuts nothing.
    """
    if limit is None or limit >= len({study.items[i].id for i, _ in study.deal(study.file.seed)}):
        return study
    kept = set(list(dict.fromkeys(item.id for item in study.items))[:limit])
    items = tuple(item for item in study.items if item.id in kept)
    battery = study.battery.model_copy(update={"draw": None})
    return replace(study, items=items, battery=battery, limit=limit)


def labelled(study: Study, label: str | None, runs: Sequence[Run]) -> Study:
    """Names a study's new runs. `--run` must never take a label for a subject or an id."""
    taken = {run.plan.label for run in runs if run.plan.label and not run.plan.imported}
    if clash := taken.intersection(study.subjects):
        raise BadInput(f"The subject {min(clash)!r} is the label of a run. Give it another name.")
    if label is None:
        return study
    try:
        label = TypeAdapter(Name).validate_python(label.strip())
    except ValidationError:
        raise BadInput("--label needs a name: one line of 1 to 500 characters.") from None
    if label in {*study.file.subjects, *(run.subject.name for run in runs)}:
        raise BadInput(f"--label {label!r} is the name of a subject. Choose another.")
    if any(run.answers_to(label) for run in runs):
        raise BadInput(f"--label {label!r} is the id of a run. Choose another.")
    if is_relative(label):
        raise BadInput("--label cannot end in @latest or @all, which choose among a label's runs.")
    return replace(study, label=label)


def can_resume(study: Study, runs: Sequence[Run]) -> bool:
    """Whether any run is of this plan. Refuses to pass over an unfinished one of another."""
    own = [
        run
        for run in runs
        if run.plan.study == study.file.name and run.subject.name in study.subjects
    ]

    def fits(run: Run) -> bool:
        return run.plan.limit == study.limit and study.label in (None, run.plan.label)

    for run in own:
        if run.plan.launch == own[-1].plan.launch and run.state != "finished" and not fits(run):
            limit = f"--limit {run.plan.limit}" if run.plan.limit else "no --limit"
            label = f"--label {run.plan.label}" if run.plan.label else "no --label"
            raise BadInput(
                f"Run {run.id} was planned with {limit} and {label}. Give the same to resume it, "
                "or start new runs without --resume."
            )
    # With nothing on record, resuming is what keeps two commands from both starting the runs.
    return not own or any(map(fits, own))
