"""The runs and rule sets of a snapshot, without their episodes."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from difflib import get_close_matches
from typing import Literal, NamedTuple

from pydantic import ValidationError

from evalledger.ledger.errors import BadInput, CheckFailed
from evalledger.ledger.events import (
    OWN_HARNESS,
    PROXY,
    AddressesRecorded,
    Ends,
    Event,
    GraderAdded,
    PanelConvened,
    Party,
    ProxyRequested,
    RulesAdopted,
    RunFinished,
    RunPlanned,
    RunsReplaced,
    RunsRestated,
    RunStopped,
    RunTied,
)
from evalledger.ledger.events.proxy import UNKNOWN_SUBJECT
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import Stream, locate, rules_stream, run_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.groups import grouped
from evalledger.projections.rules.panel import Panel
from evalledger.projections.rules.rule_set import BUILT_IN, Redacted, RuleSet

State = Literal["registered", "unfinished", "stopped", "finished"]
Origin = Literal["run", "proxy", "python", "import"]
OPEN_PLAN = "its plan is open, so nothing says which calls it should have made"
UNGRADED = "it has no score here yet. `judge FILE --run RUN` grades its responses"
# What stands as the subject of a pairwise run.
PAIRWISE = "pairwise"


class AddedGrader(NamedTuple):
    """A scorer or a panel that was added to a recorded run."""

    event: GraderAdded
    convened: PanelConvened | None = None


@dataclass(frozen=True)
class Run:
    """A run's plan and present state: its rules, its panel and its graders."""

    id: str
    plan: RunPlanned
    date: datetime
    rules: str
    state: State = "unfinished"
    panel: Panel = Panel({}, ())  # noqa: RUF009
    rubric: int | None = None
    judged: tuple[str, ...] = ()
    # The rubric to which the next restatement moves it, and the position that made it so.
    latest_rubric: int | None = None
    convened_at: int = 0
    # The position of each restatement, with the rule set that the run was under until then.
    earlier: tuple[tuple[int, str], ...] = ()
    # By metric, the edition of the added grader that counts, and the one that a restatement adopts.
    graders: Mapping[str, int] = field(default_factory=dict)
    latest_graders: Mapping[str, int] = field(default_factory=dict)
    added: Mapping[int, AddedGrader] = field(default_factory=dict)
    # The misread imports that this run stands for, and the runs that stand for this one.
    replaces: tuple[str, ...] = ()
    replaced_by: tuple[str, ...] = ()
    # For a log, the recording that holds its calls. For a recording, the logs that are tied to it.
    recording: str | None = None
    logs: tuple[str, ...] = ()

    @property
    def superseded(self) -> bool:
        """Whether other runs stand for it. A recording with grades of its own stays in view."""
        return bool(self.replaced_by or (self.logs and not self.added and not self.judged))

    @property
    def metrics(self) -> tuple[str, ...]:
        """The planned ones, then those that added graders brought."""
        return tuple(dict.fromkeys((*self.plan.metrics, *self.graders)))

    def lower_is_better(self, metric: str) -> bool:
        """Whether its source says so of a metric, and no added grader has taken that over."""
        return metric in (self.plan.lower_is_better or ()) and metric not in self.graders

    def grader_of(self, metric: str) -> str | None:
        """The id of the added grader that counts in a metric, or None for the planned one."""
        return self.added[self.graders[metric]].event.id if metric in self.graders else None

    @property
    def scales(self) -> dict[str, Ends | None]:
        """The metrics that the rules' scale is not for, each with its own if it has one."""
        added = {metric: self.added[seq].event.scale for metric, seq in self.graders.items()}
        return (self.plan.scales or {}) | added

    @property
    def judges(self) -> dict[str, Party]:
        """The judges of its own panel, and of any that was added."""
        panels = (added.convened.judges for added in self.added.values() if added.convened)
        return {party.name: party for judges in panels for party in judges} | {**self.panel.judges}

    def answers_to(self, id: str) -> bool:
        """Whether this is its id, or that of an import that it corrected."""
        return id == self.id or id in self.replaces

    def restated_after(self, position: int) -> int | None:
        """The position of its first restatement since."""
        return next((until for until, _ in self.earlier if position < until), None)

    @property
    def subject(self) -> Party:
        return self.plan.subject

    @property
    def pairwise(self) -> bool:
        """Whether it holds votes between subjects' answers. It then has no score of its own."""
        return self.plan.compared is not None

    @property
    def registered(self) -> bool:
        """Whether `register` fixed its plan."""
        return bool(self.plan.registered)

    @property
    def counts(self) -> bool:
        """Whether it is in figures. An import is only once it has finished."""
        return not self.from_files or self.state == "finished"

    @property
    def from_files(self) -> bool:
        """Whether it was read from a source, so that the order of recording says nothing."""
        return self.plan.imported not in (None, OWN_HARNESS, PROXY)

    @property
    def origin(self) -> Origin:
        """Who made its calls: evalledger, a harness that used the Python API, or another tool."""
        if self.recording:
            return "proxy"
        if self.plan.imported is None:
            return "run"
        if self.plan.imported == PROXY:
            return "proxy"
        return "import" if self.from_files else "python"

    @property
    def undated(self) -> bool:
        """Whether it was imported without a date. Its `date` is then that of the import."""
        return self.from_files and self.plan.occurred is None

    @property
    def scripted(self) -> bool:
        called = [*map(self.panel.party, self.panel.called)]
        for added in map(self.added.__getitem__, self.graders.values()):
            called += added.convened.judges if added.convened else ()
        return any(party.api == "scripted" for party in (self.subject, *called))


def read_runs(snapshot: Snapshot, *, replaced: bool = False) -> list[Run]:
    """Every run, in the order of planning. `replaced` adds those that others stand for."""
    kinds = RunPlanned, PanelConvened, GraderAdded, AddressesRecorded, RunStopped, RunFinished
    entries = snapshot.entries(*kinds, RunTied)
    streams = grouped((entry.stream, entry) for entry in entries)
    runs = {run.id: _with_model(run, snapshot) for run in map(run_from, streams.values())}
    for restated in snapshot.entries(RunsRestated):
        for moved in (each for each in restated.event.runs if not snapshot.hides(each.run)):
            run = _named_by(restated, moved.run, runs)
            earlier = (*run.earlier, (restated.position, run.rules))
            rules = restated.event.rules
            if restated.position > run.convened_at:
                run = replace(run, latest_rubric=moved.rubric)
            if not {*(moved.graders or {}).values()} <= run.added.keys():
                raise CheckFailed(f"Position {restated.position}: {run.id} has no such grader.")
            run = replace(run, graders={**run.graders, **(moved.graders or {})})
            runs[run.id] = replace(run, rules=rules, rubric=moved.rubric, earlier=earlier)
    places = {id: place for place, id in enumerate(runs)}
    for correction in snapshot.entries(RunsReplaced):
        # A narrowed bundle hides an old run that other subjects' episodes were mixed into.
        if not all(map(snapshot.hides, correction.event.old)):
            _replace_runs(correction, runs, places)
    for log in [run for run in runs.values() if run.recording and not run.replaced_by]:
        recording = runs.get(log.recording or "")
        # Otherwise a tie could make any unwelcome run disappear.
        if not log.from_files or recording is None or recording.plan.imported != "proxy":
            raise CheckFailed(f"{log.id} is tied to {log.recording}, which is no recording here.")
        runs[recording.id] = replace(recording, logs=(*recording.logs, log.id))
    ordered = sorted(runs.values(), key=lambda run: places[run.id])
    return [run for run in ordered if replaced or not run.superseded]


def _with_model(run: Run, snapshot: Snapshot) -> Run:
    """A recording is planned at its first call, which may ask no model, as a list of them does."""
    if run.plan.imported != PROXY or run.subject.model:
        return run
    calls = snapshot.entries(ProxyRequested, under=run_stream(run.id))
    if (model := next(filter(None, (call.event.model for call in calls)), None)) is None:
        return run
    name = model if run.subject.name == UNKNOWN_SUBJECT else run.subject.name
    subject = run.subject.model_copy(update={"name": name, "model": model})
    return replace(run, plan=run.plan.model_copy(update={"subject": subject}))


def _named_by(entry: Entry[Event], id: str, runs: Mapping[str, Run]) -> Run:
    if id not in runs:
        raise CheckFailed(f"Position {entry.position}: there is no run {id}.")
    return runs[id]


def _replace_runs(entry: Entry[RunsReplaced], runs: dict[str, Run], places: dict[str, int]) -> None:
    """A corrected import takes the old one's place in time, or a drift series would reorder."""
    event = entry.event
    old, new = ([_named_by(entry, id, runs) for id in ids] for ids in (event.old, event.new))
    # Otherwise this event could make any unwelcome run disappear.
    imports = all(run.from_files for run in (*old, *new))
    if not imports or {*event.old} & {*event.new} or any(r.replaced_by for r in (*old, *new)):
        raise CheckFailed(f"Position {entry.position}: only an import is replaced, by another.")
    earlier = tuple(id for run in old for id in (run.id, *run.replaces))
    for run in old:
        runs[run.id] = replace(run, replaced_by=event.new)
    for run in new:
        date = run.plan.occurred or min(run.date, old[0].date)
        recording = next(filter(None, (each.recording for each in (run, *old))), None)
        replaces = (*run.replaces, *earlier)
        runs[run.id] = replace(run, date=date, replaces=replaces, recording=recording)
        places[run.id] = min(places[run.id], places[old[0].id])


def run_from(entries: Sequence[Entry[Event]]) -> Run:
    """Builds a run from the events of its own stream."""
    first, (id, _) = entries[0], locate(entries[0].stream)
    if not isinstance(first.event, RunPlanned) or id is None:
        raise CheckFailed(f"{first.stream} does not begin with its plan.")
    date = first.event.occurred or datetime.fromisoformat(first.time)
    run = Run(id, first.event, date, first.event.rules)
    run = replace(run, state="registered") if run.registered else run
    for entry in entries[1:]:
        match entry.event:
            case PanelConvened(grader=int(edition)) as convened:
                if edition not in run.added:
                    raise CheckFailed(f"Position {entry.position}: {id} has no such grader.")
                with_panel = run.added[edition]._replace(convened=convened)
                run = replace(run, added={**run.added, edition: with_panel})
            case PanelConvened() as convened:
                run = replace(convene(run, convened), convened_at=entry.position)
            case GraderAdded() as added:
                editions = dict.fromkeys(added.metrics, entry.seq)
                new = {metric: entry.seq for metric in editions if metric not in run.metrics}
                latest = {**run.latest_graders, **editions}
                run = replace(run, graders={**run.graders, **new}, latest_graders=latest)
                run = replace(run, added={**run.added, entry.seq: AddedGrader(added)})
            case AddressesRecorded() if run.state == "registered":
                # A drift series needs the time of its calls, which may be long after its plan.
                run = replace(run, state="unfinished", date=datetime.fromisoformat(entry.time))
            case RunStopped() if run.state != "finished":
                run = replace(run, state="stopped")
            case RunFinished():
                run = replace(run, state="finished")
            case RunTied() as tied:
                if run.recording:
                    raise CheckFailed(f"Position {entry.position}: {id} is tied a second time.")
                run = replace(run, recording=tied.recording)
    return run


def own_panels(stream: Stream) -> list[Entry[PanelConvened]]:
    """The panels in a run's stream that grade its planned metrics, the first one first."""
    return [entry for entry in stream.of(PanelConvened) if entry.event.grader is None]


def convene(run: Run, convened: PanelConvened) -> Run:
    """The run after a panel was convened for it."""
    judges = {party.name: party for party in (*convened.judges, *convened.reserve)}
    run = replace(run, latest_rubric=convened.rubric)
    if run.judged:
        # Grading later adds judges to the record, but must move no figure by itself.
        return replace(run, panel=Panel({**judges, **run.panel.judges}, run.panel.called))
    panel = Panel(judges, tuple(party.name for party in convened.judges))
    return replace(run, panel=panel, rubric=convened.rubric, judged=convened.metrics)


def adopted(stream: Stream) -> RuleSet | None:
    """The rule set that a stream records, if any."""
    for entry in stream.of(RulesAdopted):
        protected = stream.read(entry, "protected")
        kind = Redacted if protected is None and "protected" in entry.content else RuleSet
        try:
            return kind.model_validate(stream.read(entry, "rules") | (protected or {}))
        except (ValidationError, TypeError) as error:
            raise CheckFailed(f"The rule set {entry.event.rules} is missing or damaged.") from error
    return None


def require_same(rules: RuleSet, recorded: RuleSet | None) -> None:
    """Refuses a rule set that differs from the one on record under its label."""
    if recorded is None:
        return
    known = (name for name in RuleSet.model_fields if name not in recorded.withheld)
    if fields := [name for name in known if getattr(rules, name) != getattr(recorded, name)]:
        raise BadInput(
            f"{rules.label} already stands for a rule set that differs in {', '.join(fields)}. "
            "A rule set never changes: give this one a new version."
        )


def recorded_rules(snapshot: Snapshot, label: str) -> RuleSet | None:
    """The recorded or built-in rule set with this label, if any."""
    return adopted(snapshot.stream(rules_stream(label))) or BUILT_IN.get(label)


def read_rules(snapshot: Snapshot, label: str) -> RuleSet:
    """The recorded or built-in rule set with this label, which must exist."""
    if (rules := recorded_rules(snapshot, label)) is None:
        known = {entry.event.rules for entry in snapshot.entries(RulesAdopted)} | {*BUILT_IN}
        raise BadInput(
            f"{label} is neither a file nor a rule set of this ledger: {', '.join(sorted(known))}."
        )
    return rules


def find_runs(runs: Sequence[Run], name: str, among: str = "") -> list[Run]:
    """Finds runs by id, else by label, else by subject, else by an id's start."""
    by_id = [run for run in runs if run.answers_to(name)]
    if exact := by_id or [run for run in runs if run.plan.label == name]:
        return exact
    stem, which = _relative(name)
    if which and all(run.subject.name != name for run in runs):
        # One label can cover several subjects and batteries, and a gate must miss none of them.
        if named := [run for run in runs if run.plan.label == stem]:
            return preferring_full(named) if which == "all" else latest(named)
        if named := [run for run in runs if run.subject.name == stem]:
            named = [run for run in named if not run.plan.limit] or named
            return named if which == "all" else [max(reversed(named), key=lambda run: run.date)]
    found = [run for run in runs if run.subject.name == name]
    found = found or [run for run in runs if name and run.id.startswith(name.lower())]
    if not found:
        raise BadInput(f"No run is called {name!r}{among}. `evalledger runs` lists them.")
    return [the_only(found, name)]


def _relative(name: str) -> tuple[str, str | None]:
    stem, mark, which = name.rpartition("@")
    return (stem, which) if mark and which in ("latest", "all") else (name, None)


def is_relative(name: str) -> bool:
    """Whether it is `NAME@latest` or `NAME@all`, whose runs change as history grows."""
    return _relative(name)[1] is not None


def find_side(runs: Sequence[Run], name: str) -> list[Run]:
    """Finds one side of a comparison: one run, unless the name asks for several."""
    found = find_runs(runs, name)
    repeats = is_relative(name) and len({run.subject.name for run in found}) == 1
    return found if repeats else [the_only(found, name)]


def preferring_full(runs: Sequence[Run]) -> list[Run]:
    """Without the limited runs of any subject and battery that has a full one."""
    full = {(run.subject.name, run.plan.battery) for run in runs if not run.plan.limit}
    return [r for r in runs if not r.plan.limit or (r.subject.name, r.plan.battery) not in full]


def latest(runs: Sequence[Run]) -> list[Run]:
    """Each subject's last run of each battery, by date and then by the order of recording."""
    ordered = sorted(preferring_full(runs), key=lambda run: run.date)
    last = {(run.subject.name, run.plan.battery): run.id for run in ordered}
    ids = set(last.values())
    return [run for run in runs if run.id in ids]


def the_only(found: Sequence[Run], name: str) -> Run:
    """The one run that a name fits. Several are refused."""
    if len(found) > 1:
        listed = ", ".join(f"{run.id} ({run.subject.name})" for run in found[:8])
        if len({run.subject.name for run in found}) > 1:
            hint = "choose with --subject"
        elif len({run.plan.battery for run in found}) > 1:
            hint = "choose with --battery"
        else:
            hint = "NAME@latest"
        raise BadInput(f"{name!r} fits {len(found)} runs: {listed}. Give one's id, or {hint}.")
    return found[0]


def require_known(names: Iterable[str], known: Collection[str], lacks: str) -> None:
    """Refuses a name that is not known. `lacks` opens the message: "No run has the subject"."""
    if unknown := set(names).difference(known):
        name = min(unknown)
        raise BadInput(f"{lacks} {name!r}. {did_you_mean(name, known)}")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that helps with a name that was not found."""
    names = sorted(set(known))
    if close := get_close_matches(name, names, n=1):
        return f"Did you mean {close[0]!r}?"
    more = ", …" if len(names) > 10 else ""
    return f"Known: {', '.join(names[:10]) or 'none'}{more}."
