"""Which recorded runs an import corrects.

A file is known by its hash. Where today's reader makes something else of the same bytes than an
earlier one did, the new reading is recorded as a run of its own, and one `runs.replaced` event
makes it count in place of the old. So it is where `--column cluster=` groups the same items
otherwise. An edited file is no correction, and is refused.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import eq
from typing import Any

from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.state.runs import Run
from evalledger.projections.state.sources import Source, hashes, read_sources
from evalledger.runners.intake.source import READER, SourceRun


@dataclass(frozen=True)
class RecordedImport:
    """An imported run that is on record."""

    run: Run
    # What the ledger keeps about its files. Empty where that is withheld or erased.
    source: Source

    @property
    def outdated(self) -> bool:
        return bool(self.source) and self.source.get("reader", 1) < READER


@dataclass(frozen=True)
class Correction:
    """Recorded runs, and the runs that replace them."""

    old: tuple[Run, ...]
    # The ids of the runs that count instead.
    new: tuple[str, ...]


def recorded_imports(snapshot: Snapshot) -> dict[str, RecordedImport]:
    """Read every imported run by its id, the replaced ones too."""
    return {run.id: RecordedImport(run, source) for run, source in read_sources(snapshot)}


class Corrections:
    """Finds the recorded imports that the runs being imported correct."""

    def __init__(
        self,
        recorded: Mapping[str, RecordedImport],
        sources: Sequence[SourceRun],
        overrides: Mapping[str, Any],
    ) -> None:
        self._recorded, self._overrides = recorded, overrides
        self._read = {digest for source in sources for digest in hashes(source.source)}
        # Each run's id, with the misread run of the same name that it follows.
        self._follows: dict[str, RecordedImport] = {}

    def revised(self, source: SourceRun, digest: str) -> SourceRun:
        """The source under the first of its ids that no misread or replaced run holds."""
        misread = None
        while (old := self._recorded.get(source.id)) and (
            old.source.get("digest") != digest or self._regrouped_since(source)
        ):
            if not old.run.replaced_by:
                if not self._misread(old, source):
                    break
                misread = old
            source = replace(source, revision=source.revision + 1)
        if misread:
            self._follows[source.id] = misread
        return source

    def _regrouped_since(self, source: SourceRun) -> bool:
        """Whether the user asks for clusters again that a later import had replaced."""
        following = self._recorded.get(replace(source, revision=source.revision + 1).id)
        return following is not None and "cluster" in source.source

    def _misread(self, old: RecordedImport, source: SourceRun) -> bool:
        regrouped = source.source.get("cluster") not in (None, old.source.get("cluster"))
        otherwise = old.outdated or (regrouped and bool(old.source))
        return otherwise and not _forgotten(old, source) and self._same_files(old, source)

    def _same_files(self, old: RecordedImport, source: SourceRun) -> bool:
        return hashes(old.source) <= self._read and _same_columns(old.source, source.source)

    def among(self, sources: Sequence[SourceRun], digests: set[str]) -> list[Correction]:
        """List the corrections by `sources`, as `revised` gave them, which have these digests."""
        replaced = {id: [old] for id, old in self._follows.items()}
        known = {*(source.id for source in sources), *(o.run.id for o in self._follows.values())}
        # Runs that no source is named as. With the same rows, the name was the user's choice.
        strays = [
            old
            for old in self._recorded.values()
            if old.source and old.run.id not in known and not old.run.replaced_by
            if old.source["digest"] not in digests and _fits(old.run, self._overrides)
        ]
        for old, heir in self._heirs(strays, sources):
            replaced.setdefault(heir.id, []).append(old)
        return list(_grouped(replaced))

    def _heirs(
        self, strays: Sequence[RecordedImport], sources: Sequence[SourceRun]
    ) -> Iterator[tuple[RecordedImport, SourceRun]]:
        unknown = [s for s in sources if s.id not in self._follows and not self._finished(s.id)]
        for old in strays:
            file = old.source["sha256"]
            renamed = [s for s in unknown if s.source["sha256"] == file and old.outdated]
            siblings = [each for each in strays if each.source["sha256"] == file]
            if len(renamed) == len(siblings):
                # A file's runs come in one order, whatever they are called.
                renamed = [renamed[siblings.index(old)]]
            renamed = [s for s in renamed if not _forgotten(old, s)]
            # Such as a shard, which now is part of another file's run.
            wholes = [s for s in sources if file in hashes(s.source) - {s.source["sha256"]}]
            yield from ((old, s) for s in renamed or wholes if self._same_files(old, s))

    def _finished(self, id: str) -> bool:
        return id in self._recorded and self._recorded[id].run.state == "finished"


def _fits(run: Run, overrides: Mapping[str, Any]) -> bool:
    """With another name from `--set`, the user asks for one more run."""
    plan = run.plan
    named = {"subject": plan.subject.name, "battery": plan.battery, "label": plan.label}
    named_too = {"version": plan.battery_version, "occurred": plan.occurred}
    return all(overrides.get(k, v) == v for k, v in {**named, **named_too}.items())


def as_tied(
    source: SourceRun,
    digest: str,
    recorded: Mapping[str, RecordedImport],
    overrides: Mapping[str, Any],
) -> SourceRun:
    """The source under the names that `record` gave this same log, or it would count twice."""
    same = [
        old.run
        for old in recorded.values()
        if old.run.recording and old.source.get("digest") == digest and _fits(old.run, overrides)
        if all(old.source.get(key) == source.source.get(key) for key in ("file", "sha256"))
        if not (source.occurred and old.run.plan.occurred not in (None, source.occurred))
    ]
    # Several runs of one file may have the same rows, and then only their names tell them apart.
    if not same or any(run.id == source.id for run in same):
        return source
    plan = max(same, key=lambda run: _names_in_common(run, source)).plan
    source = replace(source, occurred=source.occurred or plan.occurred)
    return replace(source, subject=plan.subject.name, battery=plan.battery, label=plan.label)


def _names_in_common(run: Run, source: SourceRun) -> int:
    names = run.subject.name, run.plan.battery, run.plan.label
    return sum(map(eq, names, (source.subject, source.battery, source.label)))


def _forgotten(old: RecordedImport, source: SourceRun) -> bool:
    """Whether the old run has something that only `--set` can have given, and would lose it."""
    plan = old.run.plan
    declared = zip(
        (plan.subject.model, plan.harness, plan.temperature, plan.occurred),
        (source.model, source.harness, source.temperature, source.occurred),
        strict=True,
    )
    return any(then is not None and now is None for then, now in declared)


def _same_columns(old: Source, new: Source) -> bool:
    """Whether a table is asked the same question. More of its columns may have a role now."""
    columns = {role: header for role, header in old.get("columns", {}).items() if role != "cluster"}
    return (
        all(old.get(key) == new.get(key) for key in ("sheet", "scores"))
        and list(old.get("judge_columns", ())) == list(new.get("judge_columns", ()))
        and columns.items() <= new.get("columns", {}).items()
        and new.get("values", {}).items() <= old.get("values", {}).items()
    )


def _grouped(replaced: Mapping[str, Sequence[RecordedImport]]) -> Iterator[Correction]:
    """Runs that replace the same run are one correction, since a run is replaced only once."""
    groups: list[tuple[dict[str, Run], list[str]]] = []
    for id, olds in replaced.items():
        runs, ids = {old.run.id: old.run for old in olds}, [id]
        for group in [group for group in groups if group[0].keys() & runs.keys()]:
            groups.remove(group)
            runs, ids = group[0] | runs, group[1] + ids
        groups.append((runs, ids))
    for runs, ids in groups:
        yield Correction(tuple(runs.values()), tuple(ids))


def newly_dated(
    recorded: Mapping[str, RecordedImport],
    sources: Iterable[tuple[SourceRun, str]],
    corrections: Sequence[Correction],
) -> Iterator[Correction]:
    """Yield a correction for each undated run that a source, given with its digest, dates.

    The date is part of a run's id, so the dated run is a new one. It replaces the undated one, or
    the same evaluation would be on record twice.
    """
    taken = {id for each in corrections for id in (*each.new, *(run.id for run in each.old))}
    undated: dict[tuple[str | None, ...], list[RecordedImport]] = defaultdict(list)
    for old in recorded.values():
        if old.run.undated and not old.run.replaced_by and old.run.id not in taken:
            plan = old.run.plan
            undated[plan.battery, plan.battery_version, old.run.subject.name, plan.label].append(
                old
            )
    for source, digest in sources:
        known = recorded.get(source.id)
        if source.occurred is None or source.id in taken or (known and known.run.replaced_by):
            continue
        namesakes = undated[source.battery, source.version, source.subject, source.label]
        if same := next((old for old in namesakes if _same_evaluation(old, source, digest)), None):
            namesakes.remove(same)
            yield Correction((same.run,), (source.id,))


def _same_evaluation(old: RecordedImport, source: SourceRun, digest: str) -> bool:
    """The same episodes, or the same file where an earlier release read it otherwise."""
    if old.source.get("digest") == digest:
        return True
    asked = ("sha256", "sheet", "scores")
    return old.outdated and all(old.source.get(key) == source.source.get(key) for key in asked)
