"""Giving a date to a run that was imported without one.

The date is part of a run's id, so the dated run is a new one. It replaces the undated one as a
corrected reading does, or the same evaluation would be on record twice.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from evalledger.projections.state.runs import Run
from evalledger.runners.intake.corrections import Correction, RecordedImport
from evalledger.runners.intake.source import SourceRun


def newly_dated(
    recorded: Mapping[str, RecordedImport],
    sources: Iterable[tuple[SourceRun, str]],
    corrections: Sequence[Correction],
) -> Iterator[Correction]:
    """Yield a correction for each undated run that a source, given with its digest, dates."""
    taken = {id for each in corrections for id in (*each.new, *(run.id for run in each.old))}
    undated: dict[tuple[str | None, ...], list[RecordedImport]] = defaultdict(list)
    for old in recorded.values():
        if old.run.undated and not old.run.replaced_by and old.run.id not in taken:
            undated[_names(old.run)].append(old)
    for source, digest in sources:
        known = recorded.get(source.id)
        if source.occurred is None or source.id in taken or (known and known.run.replaced_by):
            continue
        namesakes = undated[source.battery, source.version, source.subject, source.label]
        if same := next((old for old in namesakes if _same(old, source, digest)), None):
            namesakes.remove(same)
            yield Correction((same.run,), (source.id,))


def _names(run: Run) -> tuple[str | None, ...]:
    return run.plan.battery, run.plan.battery_version, run.subject.name, run.plan.label


def _same(old: RecordedImport, source: SourceRun, digest: str) -> bool:
    """The same episodes, or the same file where an earlier release read it otherwise."""
    if old.source.get("digest") == digest:
        return True
    asked = ("sha256", "sheet", "scores")
    return old.outdated and all(old.source.get(key) == source.source.get(key) for key in asked)
