"""One process's work: some episodes of recorded runs, run within a study's limits."""

import asyncio
import gc
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from itertools import zip_longest

from evalledger.ledger.application import Ledger, SharedCommits
from evalledger.ledger.format.streams import Stream, episode_stream
from evalledger.projections.query import Query
from evalledger.projections.scoring.context import ScoringContext
from evalledger.runners.engine.dispatcher import INTERRUPTED, Dispatcher, StopReason
from evalledger.runners.engine.episode import run_episode
from evalledger.runners.engine.limits import RunConfig, Spending
from evalledger.runners.engine.spec import RunSpec, read_spec
from evalledger.runners.episode.calls import first_error
from evalledger.runners.episode.containers import Containers
from evalledger.runners.studies.plan import settled_among
from evalledger.sandbox import Unavailable

Job = Callable[[Dispatcher], Awaitable[None]]
# The numbers of the episodes to run, by run.
Todo = Mapping[str, Sequence[int]]
WATCH_SECONDS = 0.5


def episode_jobs(
    ledger: Ledger, todo: Todo, done: Callable[[str], None], *, fresh: bool = False
) -> Iterator[Job]:
    """Returns a job for each episode to run.

    Runs take turns, so that no subject meets a provider's bad hour alone.

    `fresh` says that nothing can be on record yet, which saves looking.
    """

    async def job(spec: RunSpec, number: int, dispatcher: Dispatcher) -> None:
        id = episode_stream(spec.run, number)
        stream = Stream(id) if fresh else ledger.stream(id)
        # Another runner, or a worker that was lost, may have finished it meanwhile.
        if not settled_among(stream.entries).get(id):
            with dispatcher.watch.episode(spec.subject.name, stream):
                await run_episode(spec, number, stream, dispatcher)
                await dispatcher.durable(stream)
        done(spec.run)

    with ledger.snapshot() as snapshot:
        streams, query = cache(snapshot.stream), Query(snapshot)
        contexts = [
            ScoringContext.of(run, query.rules_of(run)) for run in query.runs if run.id in todo
        ]
        specs = [read_spec(streams, context) for context in contexts]
    queues = [map(partial(partial, job, each), todo[each.run]) for each in specs]
    return (queued for turn in zip_longest(*queues) for queued in turn if queued)


def work(
    ledger: Ledger,
    config: RunConfig,
    jobs: Iterable[Job],
    spending: Spending,
    containers: Containers | None = None,
    recalled: Callable[[], bool] | None = None,
) -> Dispatcher:
    """Does the jobs, a few at a time, until they are done or the dispatcher has halted."""
    client, commits = config.model_client(), SharedCommits(ledger)
    dispatcher = Dispatcher(ledger, client, commits, config, spending, containers)
    queue = dispatcher.watch.ordered(jobs)

    async def worker() -> None:
        for job in queue:
            await job(dispatcher)

    async def watch() -> None:
        while recalled and not await asyncio.to_thread(recalled):
            await asyncio.sleep(WATCH_SECONDS)
        if recalled:
            dispatcher.stop("recalled", "The run was stopped elsewhere.")

    async def main() -> None:
        async with client, dispatcher.cosigner or nullcontext(), asyncio.TaskGroup() as group:
            workers = [group.create_task(worker()) for _ in range(config.concurrency)]
            watcher = group.create_task(watch())
            done = group.create_task(asyncio.wait(workers))
            drained = group.create_task(dispatcher.drained.wait())
            await asyncio.wait([done, drained], return_when=asyncio.FIRST_COMPLETED)
            for task in (*workers, watcher, drained):
                task.cancel()

    try:
        with _fewer_collections():
            asyncio.run(main())
    except KeyboardInterrupt:
        dispatcher.halt = INTERRUPTED
    except BaseExceptionGroup as group:
        if not isinstance(error := first_error(group), Unavailable):
            raise error from None
        dispatcher.halt = StopReason("sandbox", str(error))
    commits.flush()
    return dispatcher


@contextmanager
def _fewer_collections() -> Iterator[None]:
    """At Python's default pace the collector keeps scanning calls that are still in flight."""
    before = gc.get_threshold()
    gc.set_threshold(max(before[0], 20_000))
    try:
        yield
    finally:
        gc.set_threshold(*before)
