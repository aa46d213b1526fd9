from evalledger.cli.authors import AuthorOption, ReasonOption, decision
from evalledger.cli.options import Filters, with_flags
from evalledger.cli.terminal.output import say
from evalledger.runners.decisions.reset import reset_by_hand


@with_flags
def reset(filters: Filters, reason: ReasonOption, author: AuthorOption = None) -> None:
    """Start a new baseline: with a subject's next run, or at --run."""
    decided = decision(author, reason)
    with filters.under(None).open() as query:
        streams, runs = reset_by_hand(query, decided)
    if not runs:
        return say("This reset is already on record. Nothing was written.")
    with filters.writer() as ledger:
        ledger.commit(*streams)
    for run in runs:
        where = f"{'at' if filters.run else 'after'} run {run.id}"
        say(f"A new baseline of {run.subject.name} on {run.plan.battery} starts {where}.")
    return None
