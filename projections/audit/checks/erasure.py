"""Episodes whose grades count, but cannot be checked against their replies."""

from collections.abc import Iterator

from evalledger.ledger.events import ContentErased, Event, PiecesErased
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import locate
from evalledger.projections.audit.audited_run import AuditedRun
from evalledger.projections.audit.checks.base import Finding
from evalledger.projections.audit.checks.wording import (
    citing,
    episodes_in_words,
    mean_in_words,
)
from evalledger.projections.groups import grouped


def check(audited: AuditedRun) -> Iterator[Finding]:
    """Reports what is erased or withheld. An episode with no score counts too: why has it none?"""
    context = audited.scored.context
    for metric, results in audited.results.items():
        if withheld := context.withheld(metric):
            needs = f"it needs the protected {', '.join(withheld)} of {context.rules.label}"
            yield Finding("unchecked", f"{needs}, which the bundle withholds", metric=metric)
        groups = grouped((audited.unreplayed.get(e.number), (e, m)) for e, m in results)
        others = mean_in_words(m.score for _, m in groups.get(None, ()))
        for absence in ("erased", "withheld"):
            if not (group := groups.get(absence)):
                continue
            which = episodes_in_words([episode for episode, _ in group], len(results))
            message = f"the text of {which} is {absence}, so their grades cannot be checked"
            if None in groups:
                own = mean_in_words(m.score for _, m in group)
                message += f". Their mean is {own}, and that of the others {others}"
            erasures = _erasures(audited) if absence == "erased" else []
            message += _when(audited, erasures)
            finding = Finding("unchecked", message, metric=metric)
            yield citing(finding, audited.query.present, erasures)


def _erasures(audited: AuditedRun) -> list[Entry[Event]]:
    """Those in the run's streams or, without any, those of text that runs share."""
    kinds: tuple[type[Event], ...] = ContentErased, PiecesErased
    by_run = grouped((locate(e.stream)[0], e) for e in audited.query.present.entries(*kinds))
    return by_run.get(audited.run.id) or by_run.get(None) or []


def _when(audited: AuditedRun, erasures: list[Entry[Event]]) -> str:
    history = audited.query.snapshot.size
    if not erasures or history == audited.query.present.size:
        return ""
    when = dict.fromkeys("before" if entry.position <= history else "after" for entry in erasures)
    return f". Erased {' and '.join(when)} the publication"
