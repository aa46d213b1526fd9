"""A narrowed bundle: which events it shows. Every other event is only its leaf's hash.

Its writer and its reader ask the same question, so a reader also knows what must not be missing.
A type of event that is not provided for here stays hidden.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from sqlalchemy import func, select

from evalledger.ledger import events as e
from evalledger.ledger.bundle.disclosure import Disclosure, runs_named
from evalledger.ledger.errors import CheckFailed
from evalledger.ledger.format.erasures import ERASURE_TYPES, Erasures
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import battery_stream, locate, rules_stream, run_stream
from evalledger.ledger.manifest import Manifest
from evalledger.ledger.store.schema import HIDDEN, events
from evalledger.ledger.store.snapshot import Snapshot

_STREAMS = (
    select(events.c.stream, func.count(), func.max(events.c.seq))
    .where(events.c.stream != HIDDEN)
    .group_by(events.c.stream)
)


class Narrowing:
    """Selects a narrowed bundle's events: all of its runs', and any others that bear on them."""

    def __init__(self, snapshot: Snapshot, manifest: Manifest) -> None:
        self._snapshot, self._runs = snapshot, frozenset(manifest.runs or ())
        self._subjects: set[str] = set()
        used = set(Disclosure.of(snapshot, manifest).used)
        for run in self._runs:
            for plan in snapshot.entries(e.RunPlanned, stream=run_stream(run)):
                self._subjects.add(plan.event.subject.name)
                used.add((battery_stream(plan.event.battery), plan.event.edition))
            # A restatement that was interrupted leaves searches under rules that no run is under.
            searches = snapshot.entries(e.TextSearched, under=run_stream(run))
            used |= {(rules_stream(search.event.rules), 1) for search in searches}
        self._used = {(stream, seq) for stream, seq in used if seq is not None}
        self._streams = snapshot.connection.execute(_STREAMS).all()
        self._shown: set[tuple[str, int]] = set()
        for stream in (stream for stream, *_ in self._streams if locate(stream)[0] is None):
            entries: Iterator[Entry[e.Event]] = snapshot.entries(stream=stream)
            for entry in entries:
                if self._bears_on_runs(entry):
                    self._shown.add((stream, entry.seq))

    def _bears_on_runs(self, entry: Entry[e.Event]) -> bool:
        if entry.event.TYPE in ERASURE_TYPES:
            pieces = Erasures([entry]).named_by(entry)
            return any((entry.stream, seq) in self._shown for seq, _ in pieces)
        named = runs_named(entry.event)
        match entry.event:
            case e.LedgerCreated():
                return True
            # A run's figures rest on these, and they give only the ids of any other runs.
            case e.RunsRestated() | e.RunsReplaced():
                return bool(named & self._runs)
            case (
                e.FiguresPublished() | e.TablePublished() | e.SubstrateChanged() | e.BaselineReset()
            ):
                return bool(named) and named <= self._runs
            case e.CheckpointCosigned(run=run):
                return run is None or run in self._runs
            case e.SignalRecorded(subject=subject):
                return subject in self._subjects
        return (entry.stream, entry.seq) in self._used

    def shows(self, stream: str, seq: int) -> bool:
        return locate(stream)[0] in self._runs or (stream, seq) in self._shown

    def require_whole(self, path: Path) -> None:
        """Refuses a bundle that hides what it must show. A signature cannot reveal that."""
        if fault := next(self._faults(), None):
            raise CheckFailed(f"{path} was altered: {fault}. Ask for it again.")

    def _faults(self) -> Iterator[str]:
        shown = Counter(stream for stream, _ in self._shown)
        for stream, present, last in self._streams:
            if locate(stream)[0] in self._runs:
                if present != last:
                    yield f"it hides an event of {stream}"
            elif present != shown[stream]:
                yield f"it shows an event of {stream} that bears on none of its runs"
        for stream, seq in sorted(self._used - self._shown):
            yield f"it hides event {seq} of {stream}, which its runs use"
        for run in sorted(self._runs):
            yield from _missing_from(self._snapshot, run)
            for tied in self._snapshot.entries(e.RunTied, stream=run_stream(run)):
                if tied.event.recording not in self._runs:
                    yield f"it hides the recording of run {run}"


def _missing_from(snapshot: Snapshot, run: str) -> Iterator[str]:
    stream = run_stream(run)
    if not any(snapshot.leaves(e.RunPlanned, stream=stream)):
        yield f"it hides the plan of run {run}"
    if any(snapshot.leaves(e.RunFinished, stream=stream)):
        parts = snapshot.entries(e.EpisodesPlanned, stream=stream)
        planned = sum(len(part.event.episodes) for part in parts)
        if snapshot.count_streams(e.EpisodeFinished, under=stream) < planned:
            yield f"it hides the end of an episode of the finished run {run}"
