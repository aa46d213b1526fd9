"""One subject's runs of one battery in order of date, and what changed from each to the next."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from evalledger.ledger.events import BaselineReset, Party, ResetCause, Substrate
from evalledger.ledger.format.streams import Stream, model_stream
from evalledger.projections.groups import grouped
from evalledger.projections.query import Query
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.scoring.instruments import Instrument
from evalledger.projections.state.runs import Run

Streams = Callable[[str], Stream]
# A subject's name and a battery's.
Key = tuple[str, str]


@dataclass(frozen=True)
class Step:
    """A finished run, and how it differs from the one before: each code with its words."""

    context: ScoringContext
    previous: Run | None
    changes: Mapping[Substrate, str]
    resets: Mapping[ResetCause, str]

    @property
    def run(self) -> Run:
        return self.context.run

    def without_reasons(self) -> "Step":
        """The same for the read model, which must not hold what a person wrote about a reset."""
        return replace(self, resets=dict.fromkeys(self.resets, ""))


def key_of(run: Run) -> Key:
    return run.subject.name, run.plan.battery


def in_order(runs: Sequence[Run]) -> dict[Key, list[Run]]:
    """Groups runs by series, in order of date and then of recording. A limited run is in none."""
    full = (run for run in runs if not run.plan.limit and not run.pairwise)
    return grouped((key_of(run), run) for run in sorted(full, key=lambda run: run.date))


def tied(one: Run, other: Run) -> bool:
    """Whether nothing on record says which of two runs came first."""
    return one.date == other.date and one.from_files and other.from_files


def read_series(query: Query, keys: Collection[Key]) -> Iterator[tuple[Key, list[Step]]]:
    """Reads these series in full, whatever the query's filters."""
    streams = cache(query.snapshot.stream)
    decided = list(_decided(query, streams))
    standing = [run for run in query.every_run if not run.superseded]
    for key, runs in sorted(in_order(standing).items()):
        if key in keys:
            yield key, list(_steps(query, runs, decided, streams))


def _decided(query: Query, streams: Streams) -> Iterator[tuple[BaselineReset, str]]:
    """People's resets. The others on record are derived afresh."""
    for entry in query.snapshot.entries(BaselineReset):
        if entry.event.author is not None:
            reason = streams(entry.stream).reason(entry)
            yield entry.event, f"by {entry.event.author}: {reason}"


def _steps(
    query: Query,
    runs: Sequence[Run],
    decided: Sequence[tuple[BaselineReset, str]],
    streams: Streams,
) -> Iterator[Step]:
    before: ScoringContext | None = None
    # A reset beside an unfinished or undated run waits for the next one that has a place.
    waiting: list[str] = []
    for run in runs:
        waiting += [words for reset, words in decided if run.answers_to(reset.run or "")]
        if run.state == "finished" and run.undated:
            yield Step(query.context(run), None, {}, {})
        elif run.state == "finished":
            context = query.context(run)
            changes = dict(_changes(before.run, run, streams)) if before else {}
            resets = dict(_resets(before, context, changes)) if before else {}
            if waiting:
                resets["person"] = "; ".join(waiting)
            yield Step(context, before.run if before else None, changes, resets)
            before, waiting = context, []
        waiting += [
            w for reset, w in decided if not reset.run and run.answers_to(reset.after or "")
        ]


def format_value(value: str | float | None) -> str:
    return "undeclared" if value is None else value if isinstance(value, str) else f"{value:.15g}"


def _changes(before: Run, run: Run, streams: Streams) -> Iterator[tuple[Substrate, str]]:
    """Undeclared is a value like any other: nothing shows that it equals a declared one."""
    a, b = before.subject, run.subject
    pairs: dict[Substrate, tuple[Any, Any]] = {
        "model": (a.model, b.model) if a.model != b.model else (a.api, b.api),
        "harness": (before.plan.harness, run.plan.harness),
        "temperature": (before.plan.temperature, run.plan.temperature),
    }
    for what, (old, new) in pairs.items():
        if old != new:
            yield what, f"{what} {format_value(old)} → {format_value(new)}"
    if before.plan.prompt != run.plan.prompt:
        yield "prompt", "prompt"
    if a.edition == b.edition or a.edition is None or b.edition is None:
        return
    first, second = _settings(a, streams), _settings(b, streams)
    if first is None or second is None:
        if all(old == new for old, new in pairs.values()):
            party = a if first is None else b
            stream = streams(model_stream(party.name))
            absence = stream.absence(stream.at(party.edition or 0), "settings")
            yield "params", f"system prompt or params ({absence})"
        return
    if first.pop("system", None) != second.pop("system", None):
        yield "system_prompt", "system prompt"
    if first != second:
        yield "params", "params"


def _settings(party: Party, streams: Streams) -> dict[str, Any] | None:
    """Without the temperature, which is compared by itself."""
    stream = streams(model_stream(party.name))
    settings: dict[str, Any] | None = stream.read(stream.at(party.edition or 0), "settings")
    if settings is not None:
        settings.get("params", {}).pop("temperature", None)
    return settings


def _resets(
    before: ScoringContext, now: ScoringContext, changes: Mapping[Substrate, str]
) -> Iterator[tuple[ResetCause, str]]:
    if "harness" in changes:
        yield "harness", changes["harness"]
    if "temperature" in changes:
        yield "temperature", changes["temperature"]
    a, b = Instrument.of(before), Instrument.of(now)
    if a.items != b.items or (before.run.plan.draw is None) != (now.run.plan.draw is None):
        yield "items", "new instrument: the items changed"
    if (a.rubric, a.regraded) != (b.rubric, b.regraded):
        yield "rubric", "new instrument: the rubric changed"
    if names := sorted({name for name, _ in set(a.judges) ^ set(b.judges)}):
        yield "judges", f"new instrument: the judges changed ({', '.join(names)})"
    if before.rules.label != now.rules.label:
        yield "rules", f"rules {before.rules.label} → {now.rules.label}"
