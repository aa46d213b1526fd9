"""Worked examples, which are sent before each item as turns of the user and the assistant."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import Field

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import Fact
from evalledger.projections.state.placeholders import fill
from evalledger.projections.state.prompts import turns_as_sent
from evalledger.runners.files.tables.spellings import name_key
from evalledger.runners.files.yaml.documents import FileOr
from evalledger.runners.graders.base import Grader
from evalledger.runners.graders.matching import Matcher
from evalledger.runners.graders.scorers import MatchScorer
from evalledger.runners.items.agent import Text
from evalledger.runners.items.chat import GivenTurn
from evalledger.runners.items.item import Item, Items
from evalledger.runners.studies.fields import require_filled, require_spelled
from evalledger.runners.studies.item_files import Listing


class Examples(Fact):
    """Solved items that are shown to the subject before each question."""

    items: FileOr[Items] = Field(description="A list, or a file like that of the items.")
    count: int | None = Field(None, ge=0, description="How many of the first. By default all.")
    reply: Text = Field("${target}", description="The template of the assistant's turn.")


def first_examples(listing: Listing, count: int | None) -> Listing:
    """Cuts the examples to those that are sent."""
    if (count or 0) > len(listing.items):
        raise BadInput(
            f"{listing.source}: `count` asks for {count} examples, and there are "
            f"{len(listing.items)}."
        )
    return replace(listing, items=listing.items[:count])


def example_turns(
    examples: Listing,
    template: str | None,
    reply: str,
    items: Sequence[Item],
    graders: Sequence[Grader],
) -> tuple[GivenTurn, ...]:
    """Returns each example's question and answer, and refuses one that is among the items."""
    require_filled(examples, reply, "examples.reply")
    require_spelled(examples, reply, "examples.reply", ())
    asked = {_question(item, template): item.id for item in items}
    systems = {None, *(item.system for item in items)}
    turns = []
    for example in examples.items:
        if example.history or len(example.turns) > 1:
            raise BadInput(f"{examples.where(example)}: an example is one question and its answer.")
        if example.system not in systems:
            raise BadInput(
                f"{examples.where(example)}: this example's system prompt is no item's, and only "
                "the item's is sent. Remove it."
            )
        if same := asked.get(_question(example, template)):
            raise BadInput(
                f"{examples.where(example)}: this example is also item {same}, and would give its "
                "answer away. Remove one of the two."
            )
        question, *_ = turns_as_sent(example.id, example.domain, vars(example), template, None)
        try:
            values = example.values | {"target": _answer(example, graders)}
        except ValueError as error:
            raise BadInput(f"{examples.where(example)}: its target {error}") from None
        turns.append(GivenTurn(role="user", text=question))
        turns.append(GivenTurn(role="assistant", text=fill(reply, values)))
    return tuple(turns)


def _answer(example: Item, graders: Sequence[Grader]) -> str | None:
    """Its first target. A choice is shown by its letter, whatever the file has for it."""
    target = (
        next(iter(example.target), None) if isinstance(example.target, tuple) else example.target
    )
    for each in graders:
        if target and isinstance(each, MatchScorer) and each.match == "choice":
            return str(
                Matcher("choice", None, each.numbered_from, example.choices).read_target(target)
            )
    return target


def _question(item: Item, template: str | None) -> str:
    """The same for two items that differ only in id, case, spacing or the order of choices."""
    text = vars(item) | {"choices": sorted(item.choices)}
    text["fields"] = {
        name: text["choices"] if value == list(item.choices) else value
        for name, value in item.fields.items()
    }
    return name_key(turns_as_sent("", item.domain, text, template, None)[0])
