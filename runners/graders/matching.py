"""Setting a reply's final answer beside an item's targets, in each way that `match` names."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Context, Inexact
from fractions import Fraction
from typing import Any, Literal, NamedTuple

from evalledger.projections.rules.patterns import captures, checked
from evalledger.runners.graders.answers.choice import choice_target, read_choice
from evalledger.runners.graders.answers.exact import exact_target, read_exact, same_text
from evalledger.runners.graders.answers.number import number_target, read_number, same_number
from evalledger.runners.writer.searches import Search

Match = Literal["choice", "number", "exact", "pattern"]


class Marked(NamedTuple):
    """The answer that was read, if the reply gives one, and whether it is a target."""

    answer: str | None
    is_right: bool = False


@dataclass(frozen=True)
class Matcher:
    """One scorer's way of reading, for one item."""

    match: Match
    # Finds the answer. Without it, the targets of `match: pattern` are patterns themselves.
    pattern: str | None
    numbered_from: int | None
    choices: Sequence[str]

    def read_target(self, target: str) -> Any:
        """Raises ValueError, with the end of a sentence about the target, if it cannot be read."""
        if self.match == "number":
            return number_target(target)
        if self.match == "choice":
            return choice_target(target, self.choices, self.numbered_from)
        if self.match == "exact" or self.pattern:
            return exact_target(target)
        try:
            return checked(target)
        except ValueError as error:
            raise ValueError(f"is no usable pattern: {error}") from None

    def require_usable(self, target: str) -> None:
        """As `read_target`, and refuses a position among choices that are sent with letters."""
        self.read_target(target)
        if not self.choices or self.match not in ("number", "exact"):
            return
        positions = map(str, range(len(self.choices) + 1))
        if target.strip() in positions and int(target) not in [*map(read_number, self.choices)]:
            raise ValueError(
                "is none of its choices. If it counts them, use `match: choice` with "
                "`numbered_from` 0 or 1"
            )

    def mark(self, reply: str, targets: Sequence[str], search: Search) -> Marked | None:
        """Returns None if a pattern ran out of time, which `search` then records."""
        wanted = [self.read_target(target) for target in targets]
        if self.match == "choice":
            letter = read_choice(reply, self.choices)
            return Marked(letter, letter in wanted)
        if self.match == "number":
            if (number := read_number(reply)) is None:
                return Marked(None)
            return Marked(_written(number), any(same_number(number, each) for each in wanted))
        if self.pattern:
            if (found := search.using(captures, self.pattern, [reply])) is None:
                return None
            agree = found and found[0].strip() and all(same_text(e, found[0]) for e in set(found))
            answer = found[0].strip() if agree else None
        else:
            answer = read_exact(reply)
        if answer is None:
            return Marked(None)
        if self.match == "exact" or self.pattern:
            return Marked(answer, any(same_text(answer, each) for each in wanted))
        # The whole answer, or the target 4 would pass 147.
        whole = [search(rf"\A(?:{each})\Z", [answer]) for each in wanted]
        return None if None in whole else Marked(answer, any(whole))


def _written(number: Fraction) -> str:
    """As a decimal where that is exact, such as 12.5, and otherwise as a fraction."""
    with suppress(Inexact):
        return f"{Context(prec=50, traps=[Inexact]).divide(number.numerator, number.denominator):f}"
    return str(number)
