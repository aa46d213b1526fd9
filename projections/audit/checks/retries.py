"""Answers that were given, and then replaced by another attempt's."""

from collections.abc import Iterator

from evalledger.projections.audit.audited_run import AuditedRun
from evalledger.projections.audit.checks.base import Finding
from evalledger.projections.audit.checks.wording import (
    citing,
    episodes_in_words,
)
from evalledger.projections.audit.planned import discarded_answers
from evalledger.projections.tables.layout import cell


def check(audited: AuditedRun) -> Iterator[Finding]:
    """Reports episodes that were tried again after an answer. A failure is no answer."""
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
            between = f"between {cell(first['worst'])} and {cell(first['best'])}"
            message += f". They have no grades, so by first answers the score is {between}"
        yield citing(Finding("qualified", message, None, metric, effect), snapshot, answers)
