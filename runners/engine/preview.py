"""What a study would send and cost. Its episodes are begun, and stopped at their first call."""

import asyncio
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from evalledger.ledger.events import SandboxStarted
from evalledger.ledger.format.streams import Stream, episode_stream, run_stream
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.state.runs import run_from
from evalledger.runners.engine.episode import run_subject
from evalledger.runners.engine.spec import RunSpec, read_spec
from evalledger.runners.episode.calls import Calls, PendingCall, ScoreFunction
from evalledger.runners.episode.containers import Containers
from evalledger.runners.items.item import ResolvedItem
from evalledger.runners.items.tasks import MakeTask
from evalledger.runners.providers import Model, Reply, Request, Turn, encode
from evalledger.runners.providers.types import Usage
from evalledger.runners.studies.plan import draft_runs
from evalledger.runners.studies.study import Study
from evalledger.runners.writer.definitions import Definitions

# Bytes of a request's body to a token, for the low estimate and for the high one.
SPARSE, DENSE = 6, 2
# The longest reply that is assumed of a model whose request has no cap, in tokens.
UNCAPPED = 4096
# Episodes of a run whose requests are built. The rest are taken to be like them.
SAMPLE = 1000
_ANY_TIME = "1970-01-01T00:00:00Z"
_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "n_predict")


class Estimate(NamedTuple):
    """The range of what one model's calls would cost, which is unknown without its prices."""

    model: str
    # The most tokens in a reply, if its requests say.
    cap: int | None
    low: float | None
    high: float | None


class Preview(NamedTuple):
    """The first request of a study, and what each of its models would cost."""

    subject: str
    item: str
    # As it goes to the transport, which alone adds keys and fills in secrets.
    body: bytes
    estimates: Sequence[Estimate]


class _Held(Exception):
    """Carries the body of a request that was not sent."""


@dataclass
class _Offline:
    """A `Runtime` that reaches nothing."""

    containers: Containers | None = None
    task: MakeTask | None = None
    scorers: Mapping[str, ScoreFunction] = field(default_factory=dict)

    async def send(self, call: PendingCall) -> Reply:
        raise _Held(call.body)

    async def durable(self, stream: Stream) -> None:
        """Nothing is kept."""


async def _first_body(spec: RunSpec, number: int, item: ResolvedItem) -> bytes:
    stream = Stream(episode_stream(spec.run, number))
    if item.sandbox:
        # An attempt that has had its container starts none.
        stream.record(SandboxStarted(attempt=1, image="none", controls={}))
    try:
        await run_subject(
            spec, Calls(stream, spec.episodes[number], spec.seed, _Offline()), item, 1
        )
    except _Held as held:
        return bytes(held.args[0])
    return b""


async def _sample(spec: RunSpec) -> list[tuple[ResolvedItem, bytes]]:
    size = min(total := len(spec.episodes), SAMPLE)
    numbers = (n * total // size for n in range(size))
    items = ((number, spec.item(spec.episodes[number])) for number in numbers)
    return [(item, await _first_body(spec, number, item)) for number, item in items]


def _cap(name: str, model: Model) -> int | None:
    """Read from a request, since an API may add a cap of its own."""

    def caps(value: Any) -> Iterator[int]:
        for key, inner in value.items() if isinstance(value, dict) else ():
            if key in _CAPS and type(inner) is int and inner > 0:
                yield inner
            yield from caps(inner)

    return max(caps(json.loads(encode(name, model, Request((Turn("user", "?"),))))), default=None)


@dataclass
class _Tokens:
    """One model's input and output tokens, at the low end and at the high end."""

    longest: int
    low: tuple[float, float] = (0, 0)
    high: tuple[float, float] = (0, 0)

    def add(self, size: int, replies: int, *, certain: bool, weight: float, longest: int) -> None:
        """Adds a call whose request has `size` bytes, and earlier replies of up to `longest`."""
        most = size / DENSE + replies * longest
        self.high = self.high[0] + weight * most, self.high[1] + weight * self.longest
        if certain:
            self.low = self.low[0] + weight * (size / SPARSE + replies), self.low[1] + weight


def _count(
    study: Study,
    subject: str,
    sample: Sequence[tuple[ResolvedItem, bytes]],
    tokens: Mapping[str, _Tokens],
    times: int,
) -> None:
    weight, longest = times * study.episodes / len(sample), tokens[subject].longest
    judges, (_, grades) = study.judges_for(subject), study.calls(subject)
    for item, body in sample:
        told = study.rubric_for(item.id)
        rubric = len((told.wording + told.text).encode())
        size, turns = len(body), len(item.turns)
        steps = item.agent.max_steps + len(item.agent.questions) if item.agent else turns
        for step in range(steps):
            size += len(item.turns[step].encode()) if 0 < step < turns else 0
            tokens[subject].add(size, step, certain=step < turns, weight=weight, longest=longest)
        for judge in judges:
            share = times * grades / len(judges) / len(sample)
            tokens[judge].add(size + rubric, steps, certain=True, weight=share, longest=longest)


def preview(
    study: Study, times: int = 1, streams: Callable[[str], Stream] = Stream, size: int = 0
) -> Preview:
    """Builds a study's requests as a run would, in a ledger of `size` events. Nothing is sent."""
    definitions = Definitions(streams)
    drafts = draft_runs(study, definitions, times=1, size=size)
    own = {run_stream(id): stream for id, stream in drafts.items()}
    caps = {name: _cap(name, model) for name, model in study.called.items()}
    tokens = {name: _Tokens(cap or UNCAPPED) for name, cap in caps.items()}
    firsts = []
    for stream in drafts.values():
        # A draft has no time until it is committed.
        entries = [replace(stream.entries[0], time=_ANY_TIME), *stream.entries[1:]]
        context = ScoringContext.of(run_from(entries), study.rules)
        spec = read_spec(lambda id: own.get(id) or definitions.stream(id), context)
        sample = asyncio.run(_sample(spec))
        firsts.append((spec.subject.name, sample[0][0].id, sample[0][1]))
        _count(study, spec.subject.name, sample, tokens, times)

    def cost(name: str, used: tuple[float, float]) -> float | None:
        return study.models[name].cost(Usage(round(used[0]), round(used[1])))

    ranges = [Estimate(n, caps[n], cost(n, t.low), cost(n, t.high)) for n, t in tokens.items()]
    return Preview(*firsts[0], ranges)
