"""`erase`: an episode's text, destroyed for good."""

from evalledger.cli.options import (
    AuthorOption,
    Filters,
    ItemOption,
    ReasonOption,
    RepeatOption,
    decision,
    with_flags,
)
from evalledger.cli.terminal import out, say
from evalledger.ledger.errors import BadInput, Stopped
from evalledger.ledger.locations import is_url


@with_flags
def erase(
    filters: Filters,
    item: ItemOption,
    reason: ReasonOption,
    repeat: RepeatOption = None,
    author: AuthorOption = None,
) -> None:
    """Destroy an episode's text for good. Figures and proofs still hold."""
    from evalledger.runners.decisions import erasing

    if not (filters.run or filters.subject or filters.battery):
        raise BadInput("Erasing cannot be undone. Say where, with --run, --subject or --battery.")
    done = erasing.erase(filters.ledger, filters.selection, item, repeat, decision(author, reason))
    for targets, what in ((done.erased, "text erased"), (done.already, "already erased")):
        for target in targets:
            out(f"{target.run} {item}#{target.repeat}: {what}.")
    if any(target.defined for target in (*done.erased, *done.already)):
        say("The item's own text belongs to the battery, and stays.")
    say("Bundles, exports and backups that were made earlier keep what they hold.")
    if is_url(filters.ledger):
        say(
            "PostgreSQL still holds the text in dead rows, its write-ahead log and backups. "
            "Clearing those is the operator's job; `VACUUM FULL content` clears the first."
        )
    if not done.scrubbed:
        raise Stopped(
            f"The erasure is recorded, but another process is reading {filters.ledger}, so the "
            "text is still in the file's old pages or its journal. Close that process and repeat "
            "this command, which then only scrubs the file."
        )
