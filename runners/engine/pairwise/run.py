"""Fetching the votes that a pairwise run lacks. Repeating the command resumes it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import cache, partial

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import Erased
from evalledger.ledger.events import (
    PREFERENCE,
    ContentErased,
    EpisodeFinished,
    PanelConvened,
)
from evalledger.ledger.format.streams import episode_stream, locate, run_stream
from evalledger.ledger.store.locations import Location
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.query import Query, Selection
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.scoring.combine import first_valid
from evalledger.projections.state.episodes import Episode
from evalledger.projections.state.runs import PAIRWISE
from evalledger.runners.engine.dispatcher import Dispatcher
from evalledger.runners.engine.judge import judges_config, require_not_halted
from evalledger.runners.engine.limits import Spending
from evalledger.runners.engine.locks import busy, run_locks
from evalledger.runners.engine.pairwise.episode import judge_pair, read_sources
from evalledger.runners.engine.pairwise.plan import PairwiseRun, plan_pairs
from evalledger.runners.engine.run import Progress, RunSummary, no_progress
from evalledger.runners.engine.spec import read_panel
from evalledger.runners.engine.unusable import require_verdicts
from evalledger.runners.engine.worker import Job, work
from evalledger.runners.episode.calls import Calls
from evalledger.runners.graders.panel import PanelSession
from evalledger.runners.providers.transport.fingerprint import fingerprints
from evalledger.runners.studies.graders_file import Graders
from evalledger.runners.writer.addresses import describe_move, endpoints, record_addresses
from evalledger.runners.writer.definitions import Definitions
from evalledger.runners.writer.run import RunWriter

# By number, each episode that is unfinished or lacks a vote, with the judges to ask.
Todo = Mapping[int, Sequence[str]]


def lacking_votes(snapshot: Snapshot, planned: PairwiseRun) -> Todo:
    """A recused judge is not asked: its favour already shows in the subjects' own runs."""
    context, run = planned.context, planned.context.run
    episodes = [Episode(number, plan) for number, plan in enumerate(planned.episodes)]
    if not planned.is_new:
        episodes = Query(snapshot).episodes(run)
    erasures = snapshot.entries(ContentErased, under=run_stream(run.id))
    erased, todo = {locate(entry.stream)[1] for entry in erasures}, {}
    for episode in (each for each in episodes if each.number not in erased):
        shown = not any(answer.lacks for answer in episode.plan.pair or ())
        open_ = (
            shown
            and not episode.voided_by
            and (not episode.end or episode.end.outcome == "answered")
        )
        seated = context.seating_for(episode.plan).counted if open_ else ()
        # Before it has finished, no grade counts.
        voted = first_valid(episode, PREFERENCE, context)
        if (judges := [judge for judge in seated if judge not in voted]) or not episode.end:
            todo[episode.number] = judges
    return todo


def judge_pairs(
    location: Location,
    graders: Graders,
    selection: Selection,
    rules: RuleSet | None,
    progress: Progress = no_progress,
) -> RunSummary:
    """Has a file's judges choose between the selected runs' answers, in both orders."""
    with closing(Ledger(location)) as ledger, run_locks(ledger) as locks:
        # Before planning, or two commands would each plan a run.
        if not locks.take("judge", PAIRWISE, graders.study.battery.name if graders.study else ""):
            raise busy("these votes")
        with ledger.snapshot() as snapshot:
            definitions = Definitions(snapshot.stream)
            planned = plan_pairs(snapshot, graders, selection, rules, definitions)
            todo, id = lacking_votes(snapshot, planned), planned.context.run.id
            config = judges_config(graders, {name for names in todo.values() for name in names})
            config.model_client()
            called = endpoints(config.models, fingerprints(config.models, ledger.id))
            moved = record_addresses(definitions.stream(run_stream(id)), called, always=False)
        ledger.commit(*definitions.streams)
        spending = Spending.from_now(ledger, [id])
        start = spending.position
        dispatcher = work(ledger, config, _jobs(ledger, planned, todo, progress), spending)
        require_not_halted(ledger, config, dispatcher, spending)
        ledger.commit(RunWriter(ledger.stream(run_stream(id))).finish())
        with ledger.snapshot() as snapshot:
            require_verdicts(snapshot, [id], after=start)
    remarks = [describe_move(id, address) for address in moved]
    return RunSummary([id], dispatcher.calls, dispatcher.spent, remarks=remarks)


def _jobs(ledger: Ledger, planned: PairwiseRun, todo: Todo, progress: Progress) -> Iterator[Job]:
    context, run, done = planned.context, planned.context.run, set[int]()
    with ledger.snapshot() as snapshot:
        sources, streams = read_sources(snapshot, run), cache(snapshot.stream)
        panel = read_panel(streams, run, next(streams(run_stream(run.id)).of(PanelConvened)))

    async def job(number: int, runtime: Dispatcher) -> None:
        stream = ledger.stream(episode_stream(run.id, number))
        with runtime.watch.episode(PAIRWISE, stream):
            calls = Calls(stream, planned.episodes[number], run.plan.seed, runtime)
            session = PanelSession(panel, todo[number], step=None)
            try:
                await judge_pair(context, sources, ledger.stream, calls, [session])
            except Erased:
                # One of its answers was erased after the plan was made.
                stream.record_once(EpisodeFinished(outcome="unknown"))
            await runtime.durable(stream)
        done.add(number)
        progress(run.id, PAIRWISE, len(done), len(todo))

    return (partial(job, number) for number in todo)
