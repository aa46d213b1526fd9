"""What each run's calls used: tokens, money and time, with judges apart from the subject."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from math import fsum
from statistics import quantiles
from typing import cast

from evalledger.ledger.events import (
    PROXY,
    PanelConvened,
    PromptSent,
    ProxyRequested,
    ResponseReceived,
)
from evalledger.ledger.format.streams import locate, run_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.query import Query
from evalledger.projections.state.runs import Run
from evalledger.projections.state.ties import recording_of, roles_of_calls
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Publishable, Row, Table
from evalledger.projections.tables.layout import Layout, cell, names

_ROLES = ("subject", "other", "judge")
_UNNAMED = "(unnamed)"
_AMOUNTS = ("tokens_in", "tokens_out", "cost")
# A gateway gave up waiting, and the model behind it may have gone on and been paid for.
TIMED_OUT = (408, 502, 504, 524)


@dataclass
class _Tally:
    """One model's calls in one role."""

    calls: int = 0
    failed: int = 0
    # Calls that the server turned down, and that so used nothing.
    rejected: int = 0
    amounts: dict[str, "array[float]"] = field(
        default_factory=lambda: {name: array("d") for name in _AMOUNTS}
    )
    seconds: "array[float]" = field(default_factory=lambda: array("d"))

    def add(self, reply: ResponseReceived, seconds: float | None) -> None:
        failed = reply.outcome == "error" or bool(reply.transient)
        self.failed += failed
        stated = False
        for name, values in self.amounts.items():
            if (value := getattr(reply, name)) is not None:
                values.append(value)
                stated = True
        status = reply.status or 0
        if status >= 400:
            self.rejected += not stated and status not in TIMED_OUT
        elif seconds is not None and not failed:
            self.seconds.append(seconds)

    def __add__(self, other: "_Tally") -> "_Tally":
        counts = (
            self.calls + other.calls,
            self.failed + other.failed,
            self.rejected + other.rejected,
        )
        amounts = {name: self.amounts[name] + other.amounts[name] for name in _AMOUNTS}
        return _Tally(*counts, amounts, self.seconds + other.seconds)

    def totals(self) -> Iterator[tuple[str, float | None]]:
        """A sum is the total only if no call could add to it."""
        for name, values in self.amounts.items():
            known = (fsum(values) if name == "cost" else int(fsum(values))) if values else None
            yield name, known if len(values) + self.rejected == self.calls else None
            yield f"known_{name}", known


def _tallies(
    snapshot: Snapshot, run: Run, roles: Mapping[int | None, str] = {}
) -> dict[tuple[str, str], _Tally]:
    """By role and model. The subject's model is left blank. `roles` are a log's for some calls."""
    tallies: dict[tuple[str, str], _Tally] = defaultdict(_Tally)
    waiting: dict[tuple[object, ...], str] = {}
    # What each of a recording's open calls asked for.
    asked: dict[str, str] = {}
    # An import's times are those of the import.
    timed = run.plan.imported in (None, PROXY)
    kinds = PromptSent, ResponseReceived, ProxyRequested
    for entry in snapshot.entries(*kinds, under=run_stream(run.id)):
        if type(entry.event) is ProxyRequested:
            asked[entry.stream] = entry.event.model or _UNNAMED
            continue
        event = cast("PromptSent | ResponseReceived", entry.event)
        call = event.call
        who = ("judge", call.judge) if call.judge else ("subject", "")
        role = roles.get(locate(entry.stream)[1], call.role) if roles else call.role
        if not call.judge and role != "subject":
            who = role, asked.get(entry.stream, _UNNAMED)
        # A call's fields hash and compare far faster than the call does.
        tally, key = tallies[who], (entry.stream, *vars(call).values())
        if type(event) is PromptSent:
            tally.calls += 1
            waiting[key] = entry.time
            continue
        # A source may keep a reply without its prompt.
        sent = waiting.pop(key, None)
        asked.pop(entry.stream, None)
        tally.calls += sent is None
        tally.add(
            cast(ResponseReceived, event), _between(sent, entry.time) if sent and timed else None
        )
    return tallies


def _tallies_of_log(snapshot: Snapshot, run: Run, recording: Run) -> dict[tuple[str, str], _Tally]:
    """The calls that were really made, in place of those that the log tells of."""
    logged = _tallies(snapshot, run)
    recorded = _tallies(snapshot, recording, roles_of_calls(snapshot, run, recording))
    tallies = {who: tally for who, tally in recorded.items() if who[0] in _ROLES}
    # Only the harness knows its prices.
    if (subject := ("subject", "")) in tallies and subject in logged:
        tallies[subject].amounts["cost"] = logged[subject].amounts["cost"]
    # These are the judges that were added since.
    for who in logged.keys() - {subject}:
        tallies[who] = tallies.get(who, _Tally()) + logged[who]
    return tallies


def _between(start: str, end: str) -> float:
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()


def _percentile(values: Sequence[float], percent: int) -> float | None:
    if len(values) < 2:
        return next(iter(values), None)
    return quantiles(values, n=100, method="inclusive")[percent - 1]


def _usage(query: Query) -> Iterator[Row]:
    for run in (run for run in query.runs if run.counts):
        panels = query.snapshot.entries(PanelConvened, stream=run_stream(run.id))
        ids = {party.name: party.model for each in panels for party in each.event.judges}
        if recording := recording_of(query.snapshot, run):
            tallies = _tallies_of_log(query.snapshot, run, recording)
        else:
            tallies = _tallies(query.snapshot, run)
        for role, name in sorted(tallies, key=lambda who: (_ROLES.index(who[0]), who[1])):
            tally = tallies[role, name]
            model_ids = {"subject": run.subject.model, "other": name, "judge": ids.get(name, name)}
            yield {
                "run": run.id,
                "subject": run.subject.name,
                "battery": run.plan.battery,
                "role": role,
                "model": name or run.subject.name,
                "model_id": model_ids[role],
                "calls": tally.calls,
                "failed": tally.failed,
                **dict(tally.totals()),
                "seconds_p50": _percentile(tally.seconds, 50),
                "seconds_p95": _percentile(tally.seconds, 95),
            }


def known_cost(rows: Iterable[Row]) -> float | None:
    """What these rows' calls are known to have cost together, if any has a price."""
    costs = [row["known_cost"] for row in rows if row["known_cost"] is not None]
    return fsum(costs) if costs else None


def _notes(row: Row) -> Iterator[str]:
    partial = [name for name in _AMOUNTS if row[name] is None and row[f"known_{name}"] is not None]
    if partial:
        known = ", ".join(f"{name} {cell(row[f'known_{name}'])}" for name in partial)
        yield f"some calls did not say what they used, and the others add up to {known}"


USAGE = Table(
    "usage",
    "One row per run, model and role.",
    (
        c.RUN,
        c.SUBJECT,
        c.BATTERY,
        Column("role", "text", "`subject`, `judge`, or in a recording `other`: any other model."),
        Column("model", "text", "The subject's or judge's name."),
        Column("model_id", "text", "The provider's id for it."),
        Column("calls", "integer", "Requests, with every retry."),
        Column("failed", "integer", "Those that ended in an error."),
        Column("tokens_in", "integer", "Input tokens; null unless every call's are known."),
        Column("tokens_out", "integer", "The same for output tokens."),
        Column("cost", "number", "The same for cost, at the `prices` in force for each call."),
        Column("seconds_p50", "number", "The median time to a reply, without failed calls."),
        Column("seconds_p95", "number", "Its 95th percentile. Both are null for an import."),
        Column("known_tokens_in", "integer", "The input tokens of the calls that state them."),
        Column("known_tokens_out", "integer", "The same for output tokens."),
        Column("known_cost", "number", "The same for cost."),
    ),
    _usage,
    key=["run", "role", "model"],
    layout=Layout(
        names(
            "run, subject, role, model, calls, failed, tokens_in, tokens_out, cost, "
            "seconds_p50, seconds_p95"
        ),
        optional=["failed"],
        derived={"failed": lambda row: row["failed"] or None},
        notes=_notes,
        keys=["run", "model"],
    ),
    publishable=Publishable("cost, calls, failed, tokens_in, tokens_out, seconds_p50, seconds_p95"),
)
