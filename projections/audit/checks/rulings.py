"""Scores that a person gave in the panel's place."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

from evalledger.projections.audit.audited_run import AuditedRun
from evalledger.projections.audit.checks.base import Finding
from evalledger.projections.audit.checks.wording import (
    citing,
    episodes_in_words,
)
from evalledger.projections.scoring.combine import rulings
from evalledger.projections.scoring.measure import measure


def check(audited: AuditedRun) -> Iterator[Finding]:
    """Reports settled cases: how far from the panel, and whether the rules call for them."""
    context, snapshot = audited.scored.context, audited.query.snapshot
    for metric, results in audited.results.items():
        settled = [(e, m) for e, m in results if m.by_person and m.score is not None]
        if not settled:
            continue
        episodes = [episode for episode, _ in settled]
        facts = [f"a person settled {episodes_in_words(episodes, len(results))}"]
        shifts = [
            (m.score or 0) - fmean(grading.scores[metric] for grading in m.panel.values())
            for _, m in settled
            if m.panel
        ]
        if shifts:
            facts.append(f"On average that is {fmean(shifts):+.3f} from the panel's mean")
        unruled = (measure(replace(e, rulings=()), metric, context) for e in episodes)
        if needless := sum(each.status != "escalated" for each in unruled):
            facts.append(f"{context.rules.label} would not have escalated {needless:,} of them")
        effect = audited.effect(metric, audited.row_without(metric, "rulings"))
        entries = [snapshot.entry(at) for e in episodes for at, _ in rulings(e, context)]
        finding = Finding("qualified", ". ".join(facts), None, metric, effect)
        yield citing(finding, audited.query.present, entries)
