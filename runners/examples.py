"""The shipped templates, and the demo that runs them."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from evalledger.ledger.errors import BadInput
from evalledger.ledger.open import ledger_exists, open_snapshot
from evalledger.ledger.store.locations import display_name
from evalledger.projections.state.runs import did_you_mean, read_runs
from evalledger.runners.engine.run import Progress, run_study
from evalledger.runners.studies.study import Study, load_study

TEMPLATES = Path(__file__).with_name("templates")
# Each study of the demo, with how many runs it gets.
DEMO = {
    "panel/study.yaml": 1,
    "denial/study.yaml": 1,
    "checklist/study.yaml": 4,
    "checklist/new-model.yaml": 1,
    "checklist/new-harness.yaml": 3,
    "conversation/study.yaml": 1,
}


def write_template(name: str, folder: Path) -> list[Path]:
    """Copy a template's files into a folder, overwriting none."""
    known = [path.name for path in TEMPLATES.iterdir() if path.is_dir()]
    if name not in known:
        raise BadInput(f"There is no template {name!r}. {did_you_mean(name, known)}")
    source = TEMPLATES / name
    shipped = sorted(path for path in source.rglob("*") if path.suffix in (".yaml", ".csv"))
    files = {path: folder / path.relative_to(source) for path in shipped}
    for target in files.values():
        if target.exists():
            raise BadInput(f"{target} exists, and would be overwritten. Name another folder.")
    try:
        for path, target in files.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)
    except OSError as error:
        raise BadInput(f"Cannot write to {folder}: {error.strerror}.") from error
    return list(files.values())


def _demo_study(file: str) -> Study:
    study = load_study(TEMPLATES / file)
    return replace(study, file=study.file.model_copy(update={"name": f"demo-{study.file.name}"}))


def record_demo(location: str | os.PathLike[str], progress: Progress) -> None:
    """Records whatever of the demo the ledger lacks, so that it can be run again."""
    studies = [_demo_study(file) for file in DEMO]
    if ledger_exists(location):
        with open_snapshot(location) as snapshot:
            recorded = {run.plan.study for run in read_runs(snapshot)}
        if recorded - {study.file.name for study in studies}:
            raise BadInput(
                f"{display_name(location)} holds other runs, and the demo's scripted ones "
                "would stay in it for ever. Name a new file with --ledger."
            )
    for study, times in zip(studies, DEMO.values(), strict=True):
        run_study(location, study, times=times, resume=True, progress=progress)
