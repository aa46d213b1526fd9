from collections.abc import Iterator
from typing import Annotated

from typer import Option

from evalledger.cli.authors import AuthorOption, decision
from evalledger.cli.options import Filters, RepeatOption, with_flags
from evalledger.cli.terminal.output import count, one_line, out, say
from evalledger.ledger.errors import BadInput, CheckFailed, Stopped
from evalledger.ledger.store.locations import is_url
from evalledger.projections.tables.layout import first_few
from evalledger.runners.decisions import erase as erasing
from evalledger.runners.decisions.erase import Erasure
from evalledger.runners.decisions.erasure_targets import DIGEST, Targets
from evalledger.runners.decisions.text_search import TextSearch

# Each way to name content, with the filters of which it needs one. It takes no others.
_FILTERS = {
    "--item": ("--run", "--subject", "--battery"),
    "--item-text": ("--battery",),
    "--rubric": ("--battery",),
    "--settings": (),
    "--setup": ("--run", "--subject", "--battery"),
    "--event": (),
    "--text": (),
}
_LISTED = 10


@with_flags
def erase(
    filters: Filters,
    item: Annotated[
        str | None, Option(metavar="ID", help="This item's episodes in the chosen runs.")
    ] = None,
    repeat: RepeatOption = None,
    item_text: Annotated[
        str | None, Option(metavar="ID", help="The item's own text, and all its episodes.")
    ] = None,
    rubric: Annotated[bool, Option("--rubric", help="Every edition of a battery's.")] = False,
    settings: Annotated[
        str | None, Option(metavar="MODEL", help="Its system prompts and parameters.")
    ] = None,
    setup: Annotated[
        bool, Option("--setup", help="The chosen runs' addresses and declarations, or source.")
    ] = False,
    event: Annotated[
        list[int] | None,
        Option(metavar="POSITION", help="Its content, such as a reason. Repeatable."),
    ] = None,
    text: Annotated[
        list[str] | None,
        Option("--text", metavar="TEXT", help="All content that holds it. Repeatable."),
    ] = None,
    reason: Annotated[str | None, Option(metavar="TEXT", help="Why. It is public.")] = None,
    author: AuthorOption = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list what would go.")] = False,
) -> None:
    """Destroy text for good, with its copies. Figures and proofs still hold."""
    values = item, item_text, rubric, settings, setup, event, text
    _require_one([flag for flag, value in zip(_FILTERS, values, strict=True) if value], filters)
    if repeat is not None and not item:
        raise BadInput("--repeat goes with --item.")
    decided = None if dry_run else decision(author, reason or "")
    search = TextSearch(text or ())
    if decided and search.occurs_in([decided.author, decided.reason]):
        raise BadInput("--reason and --author are recorded, so leave the text out of them.")

    def select(targets: Targets) -> None:
        if item:
            targets.add_episodes(filters.selection, item, repeat)
        elif item_text:
            targets.add_item(filters.battery or (), item_text)
        elif rubric:
            targets.add_rubrics(filters.battery or ())
        elif settings:
            targets.add_settings(settings)
        elif setup:
            targets.add_setups(filters.selection)
        elif text:
            targets.add_matches(search)
        for position in event or ():
            targets.add_event(position)

    erasure = erasing.prepare(filters.ledger, select)
    if not (erasure.episodes or erasure.pieces or text):
        raise BadInput("The selected episodes hold no text, so none was erased.")
    scrubbed = erasing.erase(filters.ledger, erasure, decided) if decided else True
    for line in _destroyed(erasure, "would be erased" if dry_run else "erased"):
        out(one_line(line))
    if erasure.item_stays and item:
        say("The item's own text belongs to the battery, and stays. --item-text erases that too.")
    if dry_run:
        say("Nothing was erased or written.")
    else:
        _say_what_is_out_of_reach(filters.ledger, scrubbed)
    _require_none_left(erasure)


def _require_one(named: list[str], filters: Filters) -> None:
    if len(named) != 1:
        raise BadInput(f"Say what to erase, with one of {', '.join(_FILTERS)}.")
    allowed = _FILTERS[named[0]]
    chosen = {"--run": filters.run, "--subject": filters.subject, "--battery": filters.battery}
    given = [flag for flag, names in chosen.items() if names]
    if extra := [flag for flag in given if flag not in allowed]:
        raise BadInput(f"{named[0]} reaches every run, so it cannot be narrowed with {extra[0]}.")
    if allowed and not given:
        raise BadInput(f"Erasing cannot be undone. Say where, with {' or '.join(allowed)}.")


def _destroyed(erasure: Erasure, erased: str) -> Iterator[str]:
    for run, plan, already in erasure.episodes:
        what = "already erased" if already else f"text {erased}"
        yield f"{run} {plan.item}#{plan.repeat}: {what}."
    for entry, name, already in erasure.pieces:
        if name != DIGEST:
            what = f"{name} {'already erased' if already else erased}"
            yield f"Position {entry.position}, {entry.event.TYPE} in {entry.stream}: {what}."
    if digests := sum(piece.name == DIGEST and not piece.already for piece in erasure.pieces):
        yield f"The digests of {count(digests, 'request')} that held this text: {erased}."
    if not (erasure.episodes or erasure.pieces or erasure.permanent):
        yield "Nothing in the ledger holds this text."


def _say_what_is_out_of_reach(ledger: str, scrubbed: bool) -> None:
    say("Bundles, exports, backups and the files that the text came from keep what they hold.")
    if is_url(ledger):
        say(
            "PostgreSQL still holds the text in dead rows, its write-ahead log and backups. "
            "Clearing those is the operator's job; `VACUUM FULL content` clears the first."
        )
    if not scrubbed:
        raise Stopped(
            f"The erasure is recorded, but another process is reading {ledger}, so the "
            "text is still in the file's old pages or its journal. Close that process and repeat "
            "this command, which then only scrubs the file."
        )


def _require_none_left(erasure: Erasure) -> None:
    places = dict.fromkeys(f"{e.position} ({e.event.TYPE})" for e in erasure.permanent)
    if places:
        listed = first_few(places, _LISTED)
        raise CheckFailed(
            f"The text stays in {count(len(places), 'event')}, at position {listed}. There it is "
            "part of a name, a number or a rule set, which proofs and figures need. Only "
            "destroying the ledger removes it."
        )
