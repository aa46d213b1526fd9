"""How a run puts its items to the subject. It is no part of any item's identity."""

from pydantic import Field

from evalledger.ledger.events import Fact
from evalledger.runners.items.chat import GivenTurn


class Prompt(Fact):
    """A battery's template and worked examples, as the record keeps them."""

    template: str | None = None
    examples: tuple[GivenTurn, ...] = ()
    # By condition, where there is a template: the start of the first turn, which stays outside it.
    prefaces: dict[str, str] = Field({})
