"""Who is seated. The runner asks this whom to call, and the projections whom to count."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cache

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import Party
from evalledger.projections.rules.rule_set import RuleSet


@dataclass(frozen=True)
class Panel:
    """The judges that a run knows, and those that sit when the rules name no seats."""

    judges: Mapping[str, Party]
    called: tuple[str, ...]

    def party(self, name: str) -> Party:
        return self.judges.get(name) or Party(name=name)


@dataclass(frozen=True)
class Seating:
    """The judges whose grades count, and those who are recused."""

    counted: tuple[str, ...]
    # Each recused judge, and the substitute in its seat if one was left.
    recused: Mapping[str, str | None]
    shared_companies: tuple[str, ...]
    # Whether a pool had too few companies to draw the panel from.
    short: bool = False

    @property
    def empty(self) -> tuple[str, ...]:
        left = tuple(judge for judge, substitute in self.recused.items() if substitute is None)
        return (*left, "a seat of the pool") if self.short and not left else left

    @property
    def called(self) -> tuple[str, ...]:
        """The judges who are asked. A recused one still grades, so that its favour shows."""
        return (*self.counted, *self.recused)

    def keeping(self, judges: Collection[str]) -> "Seating":
        return replace(self, counted=tuple(judge for judge in self.counted if judge in judges))

    def seat(self, judge: str) -> str:
        if judge in self.recused:
            return "recused"
        if judge in self.recused.values():
            return "substitute"
        return "seated" if judge in self.counted else "unseated"


NOBODY = Seating((), {}, ())


def seat(
    rules: RuleSet, subject: Party | list[Party], panel: Panel, lot: str | None = None
) -> Seating:
    """Seats a panel. `lot` names the episode to draw for; without it, all who could be drawn.

    With several subjects, a judge is recused if it would be from any of them.
    """
    subjects = subject if isinstance(subject, list) else [subject]
    seats = rules.seats or tuple(name for name in panel.called if name not in rules.substitutes)
    if rules.recusal == "same_company" and seats:
        known = [panel.judges[n] for n in (*seats, *rules.substitutes) if n in panel.judges]
        _require_companies(rules, [*subjects, *known])

    def conflicted(name: str) -> bool:
        return any(conflicts(rules, each, panel.party(name)) for each in subjects)

    @cache
    def company(name: str) -> str:
        return company_key(company_of(rules, panel.party(name)) or "")

    def crowds(name: str) -> bool:
        return rules.one_seat_per_company and company(name) in {*map(company, counted)} - {""}

    def eligible(name: str) -> bool:
        return name not in counted and not conflicted(name) and not crowds(name)

    substitutes, size = rules.substitutes, rules.panel_size
    if size and lot is None:
        able = tuple(name for name in (*seats, *substitutes) if not conflicted(name))
        apart = {company(name) or name for name in able} if rules.one_seat_per_company else able
        return Seating(able, {}, (), short=len(apart) < size)
    counted: list[str] = []
    if size:
        # Drawn without regard to the subject. Those next in the order are the substitutes.
        order = sorted(seats, key=lambda name: hashlib.sha256(f"{lot}/{name}".encode()).digest())
        for name in (*order, *substitutes):
            if len(counted) < size and not crowds(name):
                counted.append(name)
        seats, substitutes = tuple(counted), (*order, *substitutes)
    counted = [name for name in seats if not conflicted(name)]
    recused: dict[str, str | None] = {}
    for name in filter(conflicted, seats):
        recused[name] = substitute = next(filter(eligible, substitutes), None)
        if substitute is not None:
            counted.append(substitute)
    held = Counter(map(company, counted))
    shared = {
        company(name): company_of(rules, panel.party(name)) or ""
        for name in counted
        if company(name) and held[company(name)] > 1
    }
    return Seating(
        tuple(counted), recused, tuple(sorted(shared.values())), len(seats) < (size or 0)
    )


def company_of(rules: RuleSet, party: Party) -> str | None:
    """A model's company by the rules, else as declared. An exact name beats a pattern."""
    names = [name for name in (party.name, party.model) if name]
    hits = [
        (company, "*" not in pattern)
        for company, patterns in rules.companies.items()
        for pattern in patterns
        if any(_matches(pattern, name) for name in names)
    ]
    found = sorted({c for c, exact in hits if exact} or {c for c, _ in hits})
    if len(found) > 1:
        raise BadInput(
            f"Under {rules.label}, {party.name} matches the patterns of {' and '.join(found)}. "
            "List its exact name under one of those `companies`."
        )
    return found[0] if found else party.company


def company_key(name: str) -> str:
    """Normalises a company's name, so that `Open AI`, `openai` and `Open-AI` are one."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return "".join(filter(str.isalnum, folded)) or folded


def _matches(pattern: str, name: str) -> bool:
    first, *rest = map(re.escape, pattern.split("*"))
    # Atomic groups, so that many stars cannot make the match take exponential time.
    middle = "".join(f"(?>.*?{part})" for part in rest[:-1])
    last = f".*{rest[-1]}" if rest else ""
    return re.fullmatch(first + middle + last, name, re.IGNORECASE) is not None


def _require_companies(rules: RuleSet, parties: list[Party]) -> None:
    if unknown := dict.fromkeys(p.name for p in parties if company_of(rules, p) is None):
        raise BadInput(
            f"{rules.label} recuses by company, but none is known for {', '.join(unknown)}. Set "
            "`company` on the model, list it under `companies` in the rules, or change `recusal`."
        )


def conflicts(rules: RuleSet, subject: Party, judge: Party) -> bool:
    """Whether the rules recuse this judge from this subject."""
    if rules.recusal == "none":
        return False
    if rules.recusal == "same_company":
        theirs, ours = company_of(rules, judge), company_of(rules, subject)
        return theirs is not None and ours is not None and company_key(theirs) == company_key(ours)
    if subject.model and judge.model:
        return subject.model.casefold() == judge.model.casefold()
    return bool(_aliases(subject) & _aliases(judge))


def _aliases(party: Party) -> set[str]:
    return {name.casefold() for name in (party.name, party.model) if name}
