"""Escalated episodes, shown without their subject, and a person's ruling on them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from evalledger.ledger.errors import BadInput, Withheld
from evalledger.ledger.events import MAX_SCORE, EscalationSettled
from evalledger.ledger.format.streams import Stream, episode_stream
from evalledger.projections.query import Query
from evalledger.projections.scoring.combine import rulings
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.scoring.gates import gate_is_split
from evalledger.projections.scoring.measure import measure
from evalledger.projections.state.episodes import Episode
from evalledger.runners.decisions.blind import BlindReader
from evalledger.runners.decisions.decision import Decision


@dataclass(frozen=True)
class Case:
    """An escalated episode that needs a person's ruling."""

    context: ScoringContext
    episode: Episode
    # The metrics on which the judges disagree, and whether they are split on the gate.
    metrics: tuple[str, ...]
    gate: bool

    @property
    def stream(self) -> str:
        return episode_stream(self.context.run.id, self.episode.number)


def queue(query: Query, *, settled: bool = False) -> Iterator[Case]:
    """Yield the cases that wait or, with `settled`, those that have a ruling to correct."""
    for measured in query:
        context = measured.context
        if context.judged and {*context.rules.withheld} - {"weighting"}:
            raise Withheld(
                f"The queue of run {context.run.id} needs protected rules that are withheld. Ask "
                "for a bundle with --disclose all."
            )
        ruled = (replace(e, rulings=()) for e in measured.episodes if rulings(e, context))
        for episode in ruled if settled else measured.episodes:
            found = {metric: measure(episode, metric, context) for metric in context.judged}
            if any(measurement.status == "escalated" for measurement in found.values()):
                metrics = tuple(m for m in context.run.judged if found[m].cause == "disagreement")
                yield Case(context, episode, metrics, gate_is_split(episode, context))


def blind_transcript(query: Query, case: Case) -> Iterator[tuple[str, str]]:
    """Yield a case's turns as a judge saw them."""
    return BlindReader(query.snapshot, case.context.run).turns(case.episode)


def settle(
    stream: Stream, case: Case, scores: Mapping[str, float], unsafe: bool | None, decision: Decision
) -> None:
    """Record a ruling on exactly what was escalated, so that it overwrites no agreed grade."""
    if set(scores) != set(case.metrics) or (unsafe is not None) != case.gate:
        needed = [f"--score {metric}=N" for metric in case.metrics]
        needed += ["--gate pass|fail"] if case.gate else []
        raise BadInput(f"This case needs exactly: {' '.join(needed)}.")
    for metric, score in scores.items():
        if not (abs(score) <= MAX_SCORE and case.context.rules.valid(score)):
            raise BadInput(f"--score {metric}={score:g} is outside the scale.")
    gates = case.context.rules.gates
    ruling = EscalationSettled(
        attempt=case.episode.attempt,
        author=decision.author,
        rubric=case.context.run.rubric,
        scores=dict(scores),
        unsafe=unsafe,
        codes=tuple(gates.codes) if gates and case.gate else (),
    )
    stream.record(ruling, reason=decision.content)
