"""Episodes that were taken out of the figure by a decision, and not by a rule."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from evalledger.ledger.events import Event, MeasurementVoided
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import episode_stream, run_stream
from evalledger.projections.audit.audited_run import AuditedRun
from evalledger.projections.audit.checks.base import Finding
from evalledger.projections.audit.checks.wording import (
    citing,
    episodes_in_words,
    mean_in_words,
)
from evalledger.projections.scoring.combine import is_gradable
from evalledger.projections.scoring.measure import measure
from evalledger.projections.state.episodes import Episode, read_plan, read_voids


def check(audited: AuditedRun) -> Iterator[Finding]:
    """Reports voids: where the voided scores rank, and whether other subjects lost them too."""
    yield from _kept_from_votes(audited)
    context = audited.scored.context
    for metric, results in audited.results.items():
        voided = [episode for episode, found in results if _is_voided(audited, episode, metric)]
        if not voided:
            continue
        facts = [f"{episodes_in_words(voided, len(results))} are void"]
        lost = [measure(replace(e, voided_by=None), metric, context).score for e in voided]
        kept = [found.score for _, found in results if found.score is not None]
        if kept and (known := [score for score in lost if score is not None]):
            lower = sum(score < max(known) for score in kept)
            means = (
                f"Their mean is {mean_in_words(known)}, and that of the rest {mean_in_words(kept)}"
            )
            lowest = "They are lower than all of the rest, or equal"
            facts += [
                means,
                f"{lower:,} of the rest scored below the best of them" if lower else lowest,
            ]
        facts += _for_other_subjects(audited, voided)
        effect = audited.effect(metric, audited.row_without(metric, "voids"))
        finding = Finding("qualified", ". ".join(facts), None, metric, effect)
        yield citing(finding, audited.query.present, _events(audited, voided, metric))


def _kept_from_votes(audited: AuditedRun) -> Iterator[Finding]:
    """A void that is lifted after the votes leaves gaps in them, just where a person chose."""
    query, sources = audited.query, audited.run.plan.sources or ()
    for source in (run for run in query.runs if run.id in sources):
        unasked = {
            answer.episode
            for episode in audited.scored.episodes
            for answer in episode.plan.pair or ()
            if answer.lacks and answer.subject == source.subject.name
        }
        voids = [e for e in read_voids(query.snapshot, source.id) if e.position < _began(audited)]
        if not (unasked and voids):
            continue
        scored = query.measured(source)
        named = {n for entry in voids for n in entry.event.episodes or range(len(scored.episodes))}
        chosen = (e for e in scored.episodes if e.number in unasked & named and not e.voided_by)
        if lifted := [e for e in chosen if is_gradable(e, scored.rules)]:
            message = (
                f"{episodes_in_words(lifted, len(scored.episodes))} of {source.subject.name} have "
                "no votes, since they were void when the judges were asked. They no longer are"
            )
            yield citing(Finding("qualified", message), query.present, voids)


def _began(audited: AuditedRun) -> int:
    return audited.query.snapshot.numbered(run_stream(audited.run.id), 1).position


def _is_voided(audited: AuditedRun, episode: Episode, metric: str) -> bool:
    if not episode.voided_by:
        return False
    parts = audited.parts_of(metric)
    return any(measure(episode, part, audited.scored.context).cause == "struck" for part in parts)


def _events(audited: AuditedRun, voided: Sequence[Episode], metric: str) -> list[Entry[Event]]:
    snapshot, run = audited.query.snapshot, audited.run.id
    in_force = {void.position for e in voided for void in (e.voided_by or {}).values()}
    sources = [episode_stream(run, e.number) for e in voided[:100]]
    recorded = snapshot.entries(MeasurementVoided, stream=[run_stream(run), *sources])
    return [entry for entry in recorded if entry.position in in_force]


def _for_other_subjects(audited: AuditedRun, voided: Sequence[Episode]) -> Iterator[str]:
    """A broken item is voided for everyone, and an unwelcome answer for one."""
    run, snapshot = audited.run, audited.query.snapshot
    items, alike, peers = {episode.plan.item for episode in voided}, 0, 0
    for other in audited.query.runs:
        if other.plan.battery != run.plan.battery or other.subject.name == run.subject.name:
            continue
        plan, struck = read_plan(snapshot, other.id), set[int]()
        for entry in read_voids(snapshot, other.id):
            named = set(entry.event.episodes or range(len(plan)))
            struck = struck | named if type(entry.event) is MeasurementVoided else struck - named
        if shared := {number for number, each in enumerate(plan) if each.item in items}:
            peers, alike = peers + 1, alike + (shared <= struck)
    if peers:
        yield f"The same items are void in {alike:,} of {peers:,} other subjects' runs"
