"""Who makes a decision, and why: the flags, and the record of them."""

import getpass
from typing import Annotated

from typer import Option

from evalledger.ledger.errors import BadInput
from evalledger.runners.decisions.decision import Decision

AuthorOption = Annotated[
    str | None, Option("--author", metavar="NAME", help="Who decides; by default the login name.")
]
ReasonOption = Annotated[str, Option("--reason", metavar="TEXT", help="Why. It is public.")]


def author_of(given: str | None) -> str:
    """Gives the name from --author, or else the login name."""
    try:
        return getpass.getuser() if given is None else given.strip()
    except (KeyError, OSError):
        raise BadInput("There is no login name here. Say who decides with --author.") from None


def decision(author: str | None, reason: str) -> Decision:
    """Makes the record of who decided, and why."""
    return Decision(author_of(author), reason)
