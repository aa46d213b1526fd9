"""Registering a study's runs before any call, and finding them again to fill them."""

from collections.abc import Iterator, Sequence

from evalledger.ledger.errors import BadInput, Erased
from evalledger.ledger.format.streams import run_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.state.runs import Run, own_panels, read_runs
from evalledger.runners.episode.inputs import erased_inputs
from evalledger.runners.studies.plan import Planner, changes_since
from evalledger.runners.studies.study import Study
from evalledger.runners.writer.definitions import Definitions

_ANOTHER = (
    "give the study a new `name`. The registered runs then stay on record as they are, and "
    "`audit` reports them."
)
# The fields of a plan that a resume lets differ, since it goes by the record.
_DECLARED = {
    "battery_version": "the battery's version",
    "slices": "the slices",
    "harness": "the declared harness",
    "temperature": "the temperature",
    "safety_trained": "the declared safety training",
}


def open_registration(snapshot: Snapshot, study: Study, times: int | None) -> list[Run]:
    """All runs of the study's registration, while any is unfinished. Refuses another plan."""
    own = [r for r in read_runs(snapshot) if r.registered and r.plan.study == study.file.name]
    launch = next((run.plan.launch for run in own if run.state != "finished"), None)
    if not (runs := [run for run in own if run.plan.launch == launch]):
        return []
    _require_same_options(study, runs, times)
    planner = Planner(study, Definitions(snapshot.stream))
    for run in runs:
        if erased := erased_inputs(planner.definitions.stream, run):
            raise Erased(
                f"The registered run {run.id} cannot be filled without what was erased: "
                f"{', '.join(erased)}. To start other runs, {_ANOTHER}"
            )
    if changes := dict.fromkeys(_changes(planner, runs)):
        raise BadInput(
            f"{study.path} has changed since {study.file.name} was registered: "
            f"{', '.join(changes)}. Put that back to fill the registered runs, or {_ANOTHER}"
        )
    return runs


def rounds(runs: Sequence[Run]) -> int:
    """How many of these runs there are for each subject."""
    return len(runs) // len({run.subject.name for run in runs})


def _require_same_options(study: Study, runs: Sequence[Run], times: int | None) -> None:
    name, label = study.file.name, runs[0].plan.label
    if study.limit:
        raise BadInput(
            f"{name} has registered runs to fill, which --limit would cut. Leave it out, or try "
            "the study first with --probe or in another ledger."
        )
    if times not in (None, rounds(runs)):
        raise BadInput(
            f"{name} is registered with --times {rounds(runs)}, and those runs are not filled "
            "yet. Leave --times out."
        )
    if study.label not in (None, label):
        given = f"--label {label}" if label else "no --label"
        raise BadInput(f"{name} is registered with {given}. Leave --label out.")


def _changes(planner: Planner, runs: Sequence[Run]) -> Iterator[str]:
    study = planner.study
    try:
        planner.definitions.adopt(study.rules)
    except BadInput:
        yield "the rules"
    if {run.subject.name for run in runs} != {*study.file.subjects}:
        yield "the subjects"
        return
    # A subject's runs differ only in their draw, so one of them stands for all.
    for run in {run.subject.name: run for run in runs}.values():
        yield from changes_since(planner, run)
        now = planner.plan(run.subject.name, run.plan.launch or "", run.plan.draw)
        yield from (
            what
            for field, what in _DECLARED.items()
            if getattr(now, field) != getattr(run.plan, field)
        )
        stream = planner.definitions.stream(run_stream(run.id))
        for first in own_panels(stream)[:1]:
            if stream.read(first, "briefing")["masked"] != [*planner.masked]:
                yield "the names to mask"
