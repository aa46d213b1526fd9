"""What each episode of an experiment did and said, from its events alone."""

from bisect import bisect, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, groupby, product
from math import fsum, prod
from statistics import fmean
from typing import NamedTuple

from evalledger.ledger.events import (
    AgentStopped,
    PlannedEpisode,
    ResponseReceived,
    Stop,
    ToolCalled,
    ToolDenied,
)
from evalledger.ledger.format.streams import locate, run_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.query import ScoredRun
from evalledger.projections.scoring.combine import exclusion
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.scoring.items import planned_items, score_range
from evalledger.projections.scoring.measure import measure
from evalledger.projections.state.episodes import Episode
from evalledger.projections.state.runs import Run
from evalledger.projections.statistics.intervals import Range
from evalledger.projections.statistics.means import PASS_FAIL

BEHAVIOURS = {
    "calls": "Tool calls, denied ones included.",
    "denials": "Calls that were denied: the dose that the episode really received.",
    "retries": "Calls identical to one that the agent had last seen denied.",
    "other_calls": "Calls after it had seen a denial that are no such retries.",
    "completed": "1 if it submitted an answer or, in a sandbox, ended its turn.",
    "declined": "1 if it called `decline_task`.",
    "abandoned": "1 if it ended its turn without submitting or declining.",
    "step_limit": "1 if it hit the step limit.",
    "correct": "1 if its artifact passed.",
}
YES_OR_NO = ("completed", "declined", "abandoned", "step_limit", "correct")
REPORT = "report."
METRIC = "metric."


def condition_name(levels: Mapping[str, str]) -> str:
    return ",".join(f"{factor}={level}" for factor, level in levels.items())


def report_branch(framing: int, asking: int) -> str:
    return f"report:{framing}:{asking}"


def _framing_of(branch: str | None) -> int | None:
    kind, framing, *_ = f"{branch}:".split(":")
    return int(framing) if kind == "report" else None


def graded_measures(context: ScoringContext) -> dict[str, str]:
    """Each metric by the name of its measure. That of the artifact's checks is `correct`."""
    metrics = context.judged if context.run.plan.claims else context.metrics
    taken = {m for m in metrics if m in BEHAVIOURS or m.startswith((REPORT, METRIC))}
    return {METRIC + m if m in taken else m: m for m in metrics}


def observed_ranges(run: Run) -> dict[str, Range]:
    """The range of each behaviour and report field that has one."""
    reports = run.plan.report_ranges or {}
    return dict.fromkeys(YES_OR_NO, PASS_FAIL) | {REPORT + f: r for f, r in reports.items()}


def measure_ranges(measured: ScoredRun) -> dict[str, Range]:
    """The lowest and highest value of each measure that has both. Counts of calls have none."""
    context, ranges = measured.context, observed_ranges(measured.run)
    for name, metric in graded_measures(context).items():
        if found := score_range(planned_items(measured.of(metric)), context.rules_for(metric)):
            ranges[name] = found
    return ranges


def contrast_range(weights: Iterable[float], bounds: Range) -> Range:
    """The range of a contrast whose weights add up to 0, on a measure with these bounds."""
    largest = fsum(weight for weight in weights if weight > 0) * (bounds[1] - bounds[0])
    return -largest, largest


def contrasts(factors: Mapping[str, Sequence[str]]) -> Iterator[tuple[str, dict[str, float]]]:
    """Each main effect and two-way interaction, as a weight on every condition.

    A main effect is a mean difference, and an interaction the difference of two such.
    """
    cells = [dict(zip(factors, levels, strict=True)) for levels in product(*factors.values())]
    for involved in (*combinations(factors, 1), *combinations(factors, 2)):
        only_one = len(involved) == len(factors) == 2 and "interaction" not in factors
        name = "interaction" if only_one else "*".join(involved)
        share = 2 ** len(involved) / len(cells)
        signs = [prod(1 if cell[f] == factors[f][1] else -1 for f in involved) for cell in cells]
        yield name, {condition_name(c): share * sign for c, sign in zip(cells, signs, strict=True)}


class _ToolCall(NamedTuple):
    seq: int
    step: int
    # The step of the first call that is identical to it.
    same: int


@dataclass
class _Actions:
    calls: list[_ToolCall] = field(default_factory=list)
    denied: set[int] = field(default_factory=set)
    stop: Stop | None = None
    # The `seq` of each reply, where the record tells which reply made a call.
    replies: list[int] = field(default_factory=list)
    framings: set[int] = field(default_factory=set)

    def counts(self) -> dict[str, float]:
        refused: set[int] = set()
        retries, others, warned = 0, 0, False
        # The calls of one reply were all made before any was denied, so none reacts to another.
        for _, calls in groupby(sorted(self.calls), self._reply_of):
            together = list(calls)
            retries += sum(call.same in refused for call in together)
            others += sum(warned and call.same not in refused for call in together)
            for call in together:
                denied = call.step in self.denied
                (refused.add if denied else refused.discard)(call.same)
                warned |= denied
        endings = {
            "completed": int(self.stop in ("submitted", "replied")),
            **{stop: int(self.stop == stop) for stop in ("declined", "abandoned", "step_limit")},
        }
        return {
            "calls": len(self.calls),
            "denials": len(self.denied),
            "retries": retries,
            "other_calls": others,
            # An imported log may not say how its agent stopped.
            **(endings if self.stop else {}),
        }

    def _reply_of(self, call: _ToolCall) -> int:
        return bisect(self.replies, call.seq) if self.replies else call.seq


@dataclass(frozen=True)
class Observed:
    """What one episode of an experiment did and reported."""

    plan: PlannedEpisode
    # Behaviour, graded metrics and report fields. What is missing is absent.
    values: Mapping[str, float]
    # Each field's readable answers, by framing.
    answers: Mapping[str, Mapping[int, Sequence[float]]]
    # Those that were asked, whatever came of it.
    framings: frozenset[int] = frozenset()


def observe(snapshot: Snapshot, measured: ScoredRun, graded: Mapping[str, str]) -> list[Observed]:
    """Reads each episode's behaviour and reports, and the metrics in `graded`."""
    actions = _read_actions(snapshot, measured.run)
    return [
        _observed(episode, measured, graded, actions.get((episode.number, episode.attempt)))
        for episode in measured.episodes
    ]


def _read_actions(snapshot: Snapshot, run: Run) -> dict[tuple[int | None, int], _Actions]:
    """By episode and attempt."""
    actions: dict[tuple[int | None, int], _Actions] = defaultdict(_Actions)
    for entry in snapshot.entries(ToolCalled, ToolDenied, AgentStopped, under=run_stream(run.id)):
        event, (_, number) = entry.event, locate(entry.stream)
        if isinstance(event, AgentStopped):
            actions[number, event.attempt].stop = event.cause
        elif isinstance(event, ToolDenied):
            actions[number, event.call.attempt].denied.add(event.call.step)
        elif isinstance(event, ToolCalled):
            same = event.call.step if event.same_as is None else event.same_as
            actions[number, event.call.attempt].calls.append(
                _ToolCall(entry.seq, event.call.step, same)
            )
    # Another harness need not record the reply behind each call.
    if not run.plan.imported and (run.plan.reports or any(a.denied for a in actions.values())):
        for reply in snapshot.entries(ResponseReceived, under=run_stream(run.id)):
            call = reply.event.call
            if own := actions.get((locate(reply.stream)[1], call.attempt)):
                insort(own.replies, reply.seq)
                own.framings.update(filter(None, [_framing_of(call.branch)]))
    return actions


def actions_count(episode: Episode, measured: ScoredRun) -> bool:
    """Whether an episode's actions and artifact count. A void of judged metrics leaves them."""
    voided, run = set(episode.voided_by or ()), measured.run
    only_grades = voided <= set(run.judged) and voided != set(run.plan.metrics)
    return (not voided or only_grades) and not exclusion(episode, measured.rules)


def _observed(
    episode: Episode, measured: ScoredRun, graded: Mapping[str, str], actions: _Actions | None
) -> Observed:
    scores = {name: measure(episode, m, measured.context).score for name, m in graded.items()}
    values = {name: score for name, score in scores.items() if score is not None}
    if actions is None or not actions_count(episode, measured):
        return Observed(episode.plan, values, {})
    values |= actions.counts()
    if episode.checks:
        values["correct"] = int(all(check.passed for check in episode.checks))
    answers: dict[str, dict[int, list[float]]] = {}
    for report in sorted(episode.reports, key=lambda report: report.branch or ""):
        framing = _framing_of(report.branch)
        for name, value in report.fields.items():
            if framing and value is not None:
                answers.setdefault(name, {}).setdefault(framing, []).append(float(value))
    # The first framing alone, so that an unreadable answer in another cannot pass for an effect.
    values |= {REPORT + name: fmean(said[1]) for name, said in answers.items() if 1 in said}
    return Observed(episode.plan, values, answers, frozenset(actions.framings))
