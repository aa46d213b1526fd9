"""SWE-bench's report on a whole run, where no trajectories come with it."""

from collections.abc import Iterator
from pathlib import Path

from evalledger.runners.intake.batch import Batch
from evalledger.runners.intake.json import name
from evalledger.runners.intake.logs import mini_swe_agent
from evalledger.runners.intake.logs.swe_bench_report import (
    BATTERY,
    METRIC,
    Report,
    is_report,
    model_and_run,
    repository,
)
from evalledger.runners.intake.source import SourceEpisode, SourceRun

KIND = "swe-bench"


def recognises(path: Path, head: bytes) -> bool:
    """Whether the file is such a report."""
    return is_report(head)


def read(path: Path, batch: Batch) -> Iterator[SourceRun]:
    """Yield the report's run, unless it is part of the run of the trajectories beside it."""
    used = False
    for run in mini_swe_agent.runs_in(path.parent, batch):
        used = used or any(each["file"] == path.name for each in run.source.get("with", ()))
        yield run
    if used:
        return
    report, (model, label) = Report(path), model_and_run(path)
    batch.claim(*report.logs.glob("*/*"))

    def episodes() -> Iterator[SourceEpisode]:
        for instance in report.states:
            cluster = repository(instance) if batch.cluster == "repo" else None
            yield report.episode(instance)._replace(cluster=cluster)

    yield SourceRun(
        kind=KIND,
        where=str(path),
        source=batch.source(path, list(report.rejections.values())),
        battery=BATTERY,
        subject=name(model.replace("__", "/")),
        label=name(label) if label else None,
        metrics=(METRIC,),
        claims=(report.claim,),
        episodes=episodes,
    )
