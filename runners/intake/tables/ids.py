"""One item under two spellings of its id, as when a program writes 1 and another 1.0."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from pathlib import Path

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.tables.spellings import name_key, without_zero_fraction
from evalledger.runners.files.text import quote
from evalledger.runners.intake.scratch import Staging

_MAX_RECENT = 20_000


def _key(item: str) -> str:
    """Also without the zeros that a spreadsheet drops from a number, as in 007 and 1.10."""
    key = name_key(item)
    whole, mark, fraction = key.replace(",", ".").partition(".")
    if (whole + fraction).isdecimal():
        return whole.lstrip("0") + mark + fraction.rstrip("0")
    return key


class ItemSpellings:
    """Finds ids such as 1.1 and 1.10, or aB and Ab, which may be one item or two."""

    def __init__(self, path: Path, staging: Staging) -> None:
        self._path, self._staging = path, staging
        self._number = staging.new_number()
        # Most ids come again, for each subject or judge, and asking the scratch file is slow.
        self._recent: set[tuple[str, str]] = set()
        # Each pair of ids that are spelled alike, and their lines.
        self.alike: dict[tuple[str, str], tuple[int, int]] = {}

    def add(self, battery: str, item: str, line: int) -> None:
        """Keep an id, and list any earlier one that is spelled alike."""
        if (battery, item) in self._recent:
            return
        if len(self._recent) == _MAX_RECENT:
            self._recent.clear()
        self._recent.add((battery, item))
        scope = ascii(("spellings", self._number, battery))
        first = self._staging.remember(scope, _key(item), item, line)
        if first and first[0] != item:
            pair = first[0], item
            self.alike.setdefault(pair, (first[1], line))
            if without_zero_fraction(item) == without_zero_fraction(first[0]):
                raise self._refusal(pair)

    def require_distinct(self, ratings: Iterable[tuple[str, Hashable, str | None]]) -> None:
        """Refuse alike ids unless each row's item, rater and prompt show them to differ.

        One rater who has both ids of a pair, or a prompt for each, shows that spelling matters.
        """
        ids = {item for pair in self.alike for item in pair}
        raters: dict[str, set[Hashable]] = defaultdict(set)
        prompts: dict[str, set[int]] = defaultdict(set)
        for item, rater, prompt in ratings:
            if item in ids:
                raters[item].add(rater)
                prompts[item].update([hash(prompt)] if prompt else [])
        if not any(
            raters[a] & raters[b] or (prompts[a] and prompts[b] and not prompts[a] & prompts[b])
            for a, b in self.alike
        ):
            raise self._refusal(next(iter(self.alike)))

    def _refusal(self, pair: tuple[str, str]) -> BadInput:
        first, second = self.alike[pair]
        return BadInput(
            f"{self._path}, lines {first} and {second}: the items {quote(pair[0])} and "
            f"{quote(pair[1])} differ only in case, spacing or zeros, and would count as two. "
            "Spell them alike, or rename one."
        )
