from typing import Annotated

from typer import Option

from evalledger.cli.authors import AuthorOption, ReasonOption, decision
from evalledger.cli.options import Filters, MetricsOption, RepeatOption, with_flags
from evalledger.cli.terminal.output import count, say
from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import PREFERENCE
from evalledger.projections.tables.publications import publication_names
from evalledger.runners.decisions.void import in_condition, record_void


@with_flags
def void(
    filters: Filters,
    reason: ReasonOption,
    item: Annotated[str | None, Option(metavar="ID", help="By default, the whole run.")] = None,
    repeat: RepeatOption = None,
    condition: Annotated[str | None, Option(metavar="NAME", help="Only this condition.")] = None,
    metric: MetricsOption = None,
    lift: Annotated[bool, Option("--lift", help="Undo such a void.")] = False,
    author: AuthorOption = None,
) -> None:
    """Void an item or a run by hand, or lift that."""
    decided = decision(author, reason)
    if item is not None and not item.strip():
        raise BadInput("--item is empty. To void a whole run, leave the flag out.")
    if not (filters.run or (item and (filters.subject or filters.battery))):
        raise BadInput("Say what to void: --run, or --item with --subject or --battery.")
    if repeat is not None and not item:
        raise BadInput("--repeat needs --item.")
    with filters.under(None).open() as query:
        found = (
            query.find(item, repeat)
            if item
            else [(run, run.episodes) for run in query.with_votes()]
        )
        # A metric of the subjects' own says nothing of the votes on the same items.
        if metric and PREFERENCE not in metric:
            found = [each for each in found if not each[0].run.pairwise] or found
        found = found if condition is None else in_condition(found, condition)
        rulings = [record_void(query, *each, metric or (), decided, lift=lift) for each in found]
        voided = (run.run.id for (run, _), (_, n) in zip(found, rulings, strict=True) if n)
        stale = publication_names(query, set(voided))
    changed = sum(number for _, number in rulings)
    if lift and not changed:
        raise BadInput("Nobody has voided these. A void that follows from a rule needs `restate`.")
    if not changed:
        return say("Nothing is left to void here. Nothing was written.")
    with filters.writer() as ledger:
        ledger.commit(*(stream for stream, _ in rulings))
    if stale:
        say(f"This bears on figures published as: {stale}. `publications` shows them then and now.")
    return say(f"{'Lifted the void on' if lift else 'Voided'} {count(changed, 'measurement')}.")
