"""Grading recorded runs. The subject is never asked again."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache, partial

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import BadInput, Stopped
from evalledger.ledger.events import EpisodesPlanned, PlannedEpisode
from evalledger.ledger.format.streams import episode_stream, run_stream
from evalledger.ledger.store.locations import Location
from evalledger.projections.query import Selection
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.state.episodes import planned
from evalledger.runners.engine.added import AddedSpec
from evalledger.runners.engine.dispatcher import Dispatcher
from evalledger.runners.engine.episode import grade_later, load_attempt, recorded_item
from evalledger.runners.engine.limits import RunConfig, Spending
from evalledger.runners.engine.locks import RunLocks, busy, run_locks
from evalledger.runners.engine.run import Progress, RunSummary, no_progress
from evalledger.runners.engine.spec import RunSpec, read_panel, read_spec
from evalledger.runners.engine.ungraded import Ungraded, find_pending, items_spec
from evalledger.runners.engine.unusable import require_verdicts, scorer_failures
from evalledger.runners.engine.worker import Job, work
from evalledger.runners.episode.calls import Calls
from evalledger.runners.graders.panel import PanelSession
from evalledger.runners.providers import Model, shortfall
from evalledger.runners.providers.transport.fingerprint import fingerprints
from evalledger.runners.studies.graders_file import Graders
from evalledger.runners.studies.study import require_prices
from evalledger.runners.writer.addresses import describe_move, endpoints, record_addresses
from evalledger.runners.writer.definitions import Definitions

# Scorers wait only for the disk, and episodes that wait together share a commit.
SCORED_AT_ONCE = 256


def judge_runs(
    location: Location,
    graders: Graders,
    selection: Selection,
    rules: RuleSet | None,
    progress: Progress = no_progress,
) -> RunSummary:
    """Gives recorded runs the grades that they lack from a file's graders."""
    with closing(Ledger(location)) as ledger, run_locks(ledger) as locks:
        with ledger.snapshot() as snapshot:
            definitions = Definitions(snapshot.stream)
            pending = find_pending(snapshot, graders, selection, rules, definitions)
        _lock(locks, pending.runs)
        config = judges_config(graders, {name for each in pending.runs for name in each.judges})
        config.model_client()
        known, moves = endpoints(config.models, fingerprints(config.models, ledger.id)), []
        for each in (each for each in pending.runs if each.judges):
            id, called = each.context.run.id, {name: known[name] for name in each.judges}
            moved = record_addresses(definitions.stream(run_stream(id)), called, always=False)
            moves += [describe_move(id, address) for address in moved]
        if any(each.editions or (each.own and each.own.convened) for each in pending.runs):
            ledger.commit(*definitions.streams)
        runs = [each.context.run.id for each in pending.runs]
        spending = Spending.from_now(ledger, runs)
        start = spending.position
        dispatcher = work(ledger, config, _jobs(ledger, pending.runs, progress), spending)
        require_not_halted(ledger, config, dispatcher, spending)
        with ledger.snapshot() as snapshot:
            remarks = [*moves, *scorer_failures(snapshot, runs, after=start)]
            require_verdicts(snapshot, runs, after=start)
    return RunSummary(runs, dispatcher.calls, dispatcher.spent, remarks=remarks)


def require_not_halted(
    ledger: Ledger, config: RunConfig, dispatcher: Dispatcher, spending: Spending
) -> None:
    """Raises Stopped if the judges' work ended early."""
    if dispatcher.halt:
        spent = spending.total(ledger) if config.max_cost else None
        raise Stopped(
            f"{dispatcher.halt.describe(spent)}\nNothing is lost. Repeat the command to go on."
        )


def judges_config(graders: Graders, called: set[str]) -> RunConfig:
    """How to call these of a file's judges. One that cannot judge is refused."""
    known: Mapping[str, Model] = graders.judges.models if graders.judges else {}
    known = graders.study.models if graders.study else known
    models, calling = {name: known[name] for name in sorted(called)}, graders.calling
    require_prices(graders.path, calling, models)
    for name, model in models.items():
        if missing := shortfall(model, system=True, turns=1, tools=False):
            raise BadInput(f"{graders.path}, models.{name}: a judge needs {missing}.")
    at_once = calling.concurrency if models else SCORED_AT_ONCE
    limits = at_once, calling.requests_per_minute, calling.max_cost
    return RunConfig(models, *limits, frozenset(), None, graders.functions)


def _lock(locks: RunLocks, pending: Sequence[Ungraded]) -> None:
    """Against another `judge` and, for the few runs that could be resumed, against `run`."""
    runs = [each.context.run for each in pending]
    last = {(run.plan.study, run.subject.name): run.plan.launch for run in runs}
    for each, run in zip(pending, runs, strict=True):
        if each.editions or (each.own and each.own.convened):
            is_last = run.plan.launch == last[run.plan.study, run.subject.name]
            resumable = not run.plan.imported and (run.state != "finished" or is_last)
            resumable |= bool(run.plan.open)  # `record` holds the same lock.
            alone = locks.take("judge", run.plan.battery, run.subject.name)
            if not alone or (resumable and not locks.take_run(run)):
                raise busy(f"run {run.id}")


@dataclass(frozen=True)
class _Grading:
    """All that one run's episodes are graded from, as it is on record."""

    pending: Ungraded
    plans: Sequence[PlannedEpisode]
    spec: RunSpec | None
    added: Mapping[int, AddedSpec]

    async def grade(self, ledger: Ledger, number: int, runtime: Dispatcher) -> None:
        context, own, spec = self.pending.context, self.pending.own, self.spec
        run, plan = context.run, self.plans[number]
        stream = ledger.stream(episode_stream(run.id, number))
        with runtime.watch.episode(run.subject.name, stream):
            calls = Calls(stream, plan, spec.seed if spec else 0, runtime)
            attempt = load_attempt(context, recorded_item(spec, plan, stream), stream)
            if own and spec and spec.panel and number in own.judges:
                drawn = partial(own.of_response, number)
                session = PanelSession(spec.panel, own.judges[number], step=None, drawn=drawn)
                await grade_later(spec, attempt, calls, session)
            for edition, judges in self.pending.added.get(number, {}).items():
                panel = self.added[edition].panel
                await self.added[edition].grade(
                    attempt, calls, PanelSession(panel, judges, step=None) if panel else None
                )
            await runtime.durable(stream)


def _jobs(ledger: Ledger, pending: Sequence[Ungraded], progress: Progress) -> Iterator[Job]:
    streams = cache(ledger.stream)
    done: Counter[str] = Counter()

    async def job(grading: _Grading, number: int, total: int, runtime: Dispatcher) -> None:
        await grading.grade(ledger, number, runtime)
        run = grading.pending.context.run
        done[run.id] += 1
        progress(run.id, run.subject.name, done[run.id], total)

    for each in pending:
        run, own, numbers = each.context.run, each.own, each.episodes
        if own and own.convened and own.judges:
            spec: RunSpec | None = read_spec(
                streams, own.context, read_panel(streams, run, own.convened)
            )
        else:
            spec = items_spec(streams, each.context) if numbers else None
        plans = planned(streams(run_stream(run.id)).of(EpisodesPlanned))
        added = {edition: AddedSpec.read(streams, run, edition) for edition in each.editions}
        grading = _Grading(each, plans, spec, added)
        yield from (partial(job, grading, number, len(numbers)) for number in numbers)
