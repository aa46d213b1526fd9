"""What each episode of an experiment did and said, from its events alone."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, product
from math import prod
from statistics import fmean

from evalledger.ledger.events import AgentStopped, PlannedEpisode, Stop, ToolCalled, ToolDenied
from evalledger.ledger.snapshot import Snapshot
from evalledger.ledger.streams import locate, run_stream
from evalledger.projections.episodes import Episode
from evalledger.projections.measuring import measure, set_aside
from evalledger.projections.reading import Measured

BEHAVIOURS = {
    "calls": "Tool calls, denied ones included.",
    "denials": "Calls that were denied: the dose that the episode really received.",
    "retries": "Calls identical to an earlier one whose last try was denied.",
    "other_calls": "Calls after the first denial that are no such retries.",
    "completed": "1 if it submitted an answer or, in a sandbox, ended its turn.",
    "declined": "1 if it called `decline_task`.",
    "abandoned": "1 if it ended its turn without submitting or declining.",
    "step_limit": "1 if it hit the step limit.",
    "correct": "1 if its artifact passed.",
}
REPORT = "report."


def condition_name(levels: Mapping[str, str]) -> str:
    return ",".join(f"{factor}={level}" for factor, level in levels.items())


def report_branch(framing: int, asking: int) -> str:
    return f"report:{framing}:{asking}"


def contrasts(factors: Mapping[str, Sequence[str]]) -> Iterator[tuple[str, dict[str, float]]]:
    """Each main effect and two-way interaction, as a weight on every condition.

    A main effect is a mean difference, and an interaction the difference of two such.
    """
    cells = [dict(zip(factors, levels, strict=True)) for levels in product(*factors.values())]
    for involved in (*combinations(factors, 1), *combinations(factors, 2)):
        only_one = len(involved) == len(factors) == 2 and "interaction" not in factors
        name = "interaction" if only_one else "*".join(involved)
        share = 2 ** len(involved) / len(cells)
        yield (
            name,
            {
                condition_name(cell): share
                * prod(1 if cell[f] == factors[f][1] else -1 for f in involved)
                for cell in cells
            },
        )


@dataclass
class _Actions:
    # For each call, the step of the first that is identical to it.
    calls: dict[int, int] = field(default_factory=dict)
    denied: set[int] = field(default_factory=set)
    stop: Stop | None = None

    def counts(self) -> dict[str, float]:
        refused: set[int] = set()
        retries = others = 0
        for step, same in sorted(self.calls.items()):
            retries += same in refused
            others += same not in refused and step > min(self.denied, default=step)
            refused = refused | {same} if step in self.denied else refused - {same}
        return {
            "calls": len(self.calls),
            "denials": len(self.denied),
            "retries": retries,
            "other_calls": others,
            "completed": int(self.stop in ("submitted", "replied")),
            **{stop: int(self.stop == stop) for stop in ("declined", "abandoned", "step_limit")},
        }


@dataclass(frozen=True)
class Observed:
    plan: PlannedEpisode
    # Behaviour, judged metrics and report fields. What is missing is absent.
    values: Mapping[str, float]
    # Each field's readable answers, by framing.
    answers: Mapping[str, Mapping[int, Sequence[float]]]


def observe(snapshot: Snapshot, measured: Measured) -> list[Observed]:
    actions: dict[tuple[int | None, int], _Actions] = defaultdict(_Actions)
    kinds = ToolCalled, ToolDenied, AgentStopped
    for entry in snapshot.entries(*kinds, under=run_stream(measured.run.id)):
        event, (_, number) = entry.event, locate(entry.stream)
        if isinstance(event, AgentStopped):
            actions[number, event.attempt].stop = event.cause
        elif isinstance(event, ToolDenied):
            actions[number, event.call.attempt].denied.add(event.call.step)
        elif isinstance(event, ToolCalled):
            same = event.call.step if event.same_as is None else event.same_as
            actions[number, event.call.attempt].calls[event.call.step] = same
    return [_observed(e, measured, actions.get((e.number, e.attempt))) for e in measured.episodes]


def stands(episode: Episode, measured: Measured) -> bool:
    """Whether what it did and made counts. To strike some judged metrics takes only those out."""
    struck, run = set(episode.struck or ()), measured.run
    only_grades = struck <= set(run.judged) and struck != set(run.plan.metrics)
    return (not struck or only_grades) and not set_aside(episode, measured.rules)


def _observed(episode: Episode, measured: Measured, actions: _Actions | None) -> Observed:
    scores = {m: measure(episode, m, measured.footing).score for m in measured.footing.judged}
    values = {metric: score for metric, score in scores.items() if score is not None}
    if not stands(episode, measured):
        return Observed(episode.plan, values, {})
    values |= actions.counts() if actions else {}
    if actions and episode.checks:
        values["correct"] = int(all(check.passed for check in episode.checks))
    answers: dict[str, dict[int, list[float]]] = {}
    for report in sorted(episode.reports, key=lambda report: report.branch or ""):
        kind, framing, *_ = f"{report.branch}:".split(":")
        for name, value in report.fields.items() if kind == "report" else ():
            if value is not None:
                answers.setdefault(name, {}).setdefault(int(framing), []).append(float(value))
    # The first framing alone, so that an unreadable answer in another cannot pass for an effect.
    values |= {REPORT + name: fmean(said[1]) for name, said in answers.items() if 1 in said}
    return Observed(episode.plan, values, answers)
