"""Answers that were given, and then replaced by another attempt's."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from evalledger.projections.audit.audited_run import AuditedRun
from evalledger.projections.audit.checks.base import Finding
from evalledger.projections.audit.checks.wording import (
    bounds_in_words,
    citing,
    counts_in_words,
    episodes_in_words,
)
from evalledger.projections.audit.planned import discarded_answers
from evalledger.projections.audit.second_tries import lost_tries
from evalledger.projections.groups import grouped

# An unreliable server alone brings this many episodes, or this share of them, to a second try.
FEW_TRIES, SHARE_OF_TRIES = 2, 0.25


def check(audited: AuditedRun) -> Iterator[Finding]:
    """Reports any episode that was tried again after an answer, and many after a possible one."""
    yield from _after_answers(audited)
    if audited.run.origin == "run":
        yield from _after_lost_tries(audited)


def _after_answers(audited: AuditedRun) -> Iterator[Finding]:
    snapshot, episodes = audited.query.snapshot, audited.scored.episodes
    discarded = [
        (e, found) for e in episodes if (found := discarded_answers(snapshot, audited.run, e))
    ]
    if not discarded:
        return
    answers = [answer for _, found in discarded for answer in found]
    which = episodes_in_words([episode for episode, _ in discarded], len(episodes))
    facts = f"{which} were tried again after an answer. Answers that do not count: {len(answers):,}"
    for metric in audited.results:
        first, message, effect = audited.row_without(metric, "retries"), facts, None
        if not audited.lacks_first_grades(metric):
            effect = audited.effect(metric, first)
        elif first and first["worst"] is not None:
            message += (
                f". They have no grades, so by first answers the score is {bounds_in_words(first)}"
            )
        yield citing(Finding("qualified", message, None, metric, effect), snapshot, answers)


def _after_lost_tries(audited: AuditedRun) -> Iterator[Finding]:
    snapshot = audited.query.snapshot
    by_model = grouped((each.judge, each) for each in lost_tries(snapshot, audited.scored))
    for metric, results in audited.results.items():
        for judge, tries in by_model.items():
            # An episode that has no score even now is a gap, and an unseated judge moves nothing.
            counts = {
                e.number
                for e, m in results
                if m.score is not None and (judge is None or judge in m.panel)
            }
            lost = [each for each in tries if each.episode in counts]
            numbers = {each.episode for each in lost}
            if len(numbers) <= max(FEW_TRIES, SHARE_OF_TRIES * len(results)):
                continue
            which = episodes_in_words([e for e, _ in results if e.number in numbers], len(results))
            message = (
                f"{f'the judge {judge}' if judge else 'the subject'} was asked again in {which}. "
                f"Tries that do not count: {counts_in_words(Counter(each.cause for each in lost))}"
            )
            unfinished = [replace(e, end=None) if e.number in numbers else e for e, _ in results]
            if (row := audited.row_of(metric, unfinished))["worst"] is not None:
                message += f". Whatever those held, the score is {bounds_in_words(row)}"
            first, *others = sorted(each.position for each in lost)
            yield Finding("qualified", message, first, metric, other_positions=tuple(others))
