"""From measurements to items, the unit of every figure, and how they are weighed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from math import fsum
from typing import Any, NamedTuple, TypeVar
from unicodedata import normalize

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import PlannedEpisode
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.scoring.combine import Measurement
from evalledger.projections.state.episodes import Episode
from evalledger.projections.statistics.intervals import Range, Summary
from evalledger.projections.statistics.means import PASS_FAIL, Clusters, Strata, Weights, summarize

Results = Sequence[tuple[Episode, Measurement]]
Domain = str | None
K = TypeVar("K")


class ItemScores(NamedTuple):
    """One item's scores in a run, and how many it lacks."""

    id: str
    domain: Domain
    cluster: str | None
    # One for each measured episode.
    scores: Sequence[float]
    # Planned episodes with no score, apart from those that a person voided.
    gaps: int = 0
    # Against the other items of its domain or, where domains have no weights, of its run.
    weight: float = 1.0

    @classmethod
    def of(cls, plan: PlannedEpisode, gaps: int = 0) -> "ItemScores":
        """A planned item, with no score yet."""
        return cls(plan.item, plan.domain, plan.cluster, (), gaps, weight_of(plan))

    @property
    def score(self) -> float | None:
        return fsum(self.scores) / len(self.scores) if self.scores else None

    @property
    def planned(self) -> int:
        return len(self.scores) + self.gaps

    def filled(self, score: float) -> "ItemScores":
        """The item with this score in each gap, since it can lose only its bad repeats."""
        return self._replace(scores=[*self.scores, *[score] * self.gaps], gaps=0)


def weight_of(plan: PlannedEpisode) -> float:
    """The weight of an episode's item."""
    return plan.weight or 1.0


def planned_items(results: Results) -> list[ItemScores]:
    """Groups measurements by item, including items with no score."""
    scores: dict[tuple[str, Domain, str | None], list[float]] = defaultdict(list)
    gaps: dict[tuple[str, Domain, str | None], int] = defaultdict(int)
    weights: dict[tuple[str, Domain, str | None], float] = {}
    for episode, measurement in results:
        key = episode.plan.item, episode.plan.domain, episode.plan.cluster
        found = scores[key]
        if episode.plan.weight:
            weights[key] = episode.plan.weight
        if measurement.score is not None:
            found.append(measurement.score)
        elif measurement.is_gap:
            gaps[key] += 1
    return [
        ItemScores(*key, found, gaps.get(key, 0), weights.get(key, 1.0))
        for key, found in scores.items()
    ]


def merged(items: Iterable[tuple[K, ItemScores]]) -> dict[K, ItemScores]:
    """Joins the items that share a key, as repeats of one item."""
    found: dict[K, ItemScores] = {}
    for key, item in items:
        if first := found.get(key):
            item = first._replace(scores=[*first.scores, *item.scores], gaps=first.gaps + item.gaps)
        found[key] = item
    return found


def score_range(items: Iterable[ItemScores], rules: RuleSet) -> Range | None:
    """The declared scale, or 0 to 1 for passes and failures. None is guessed from other scores."""
    if rules.bounds:
        return rules.bounds
    scores = {score for item in items for score in item.scores}
    return PASS_FAIL if scores and scores <= {*PASS_FAIL} else None


class WeightedScores(NamedTuple):
    """Items' scores in weighted groups, as the estimators take them."""

    strata: Strata
    clusters: Clusters
    # Each domain's share of the figure.
    shares: Mapping[Domain, float]
    # Domains that the rules give weight to, and in which nothing was measured.
    absent: tuple[Domain, ...] = ()
    # None where no item has a weight of its own.
    weights: Weights | None = None


def weigh(items: Sequence[ItemScores], rules: RuleSet | None) -> WeightedScores:
    """Groups items by the rules' weighting. Their own weights hold with or without rules."""
    domains: dict[Domain, list[ItemScores]] = {
        name: [] for name in sorted({item.domain for item in items}, key=lambda name: name or "")
    }
    for item in items:
        if item.scores:
            domains[item.domain].append(item)
    absent: tuple[Domain, ...] = ()
    if rules is None or rules.weighting == "item":
        shares = _shares({name: _total_weight(group) for name, group in domains.items()})
        groups = [(1.0, [item for group in domains.values() for item in group])]
    else:
        declared = domain_weights(rules, domains)
        shares = _shares({name: declared[name] if group else 0 for name, group in domains.items()})
        groups = [(shares[name], group) for name, group in domains.items() if shares[name]]
        listed: Any = rules.weighting if isinstance(rules.weighting, dict) else declared
        present = {as_listed(name, listed) for name, group in domains.items() if group}
        absent = tuple(name for name, weight in listed.items() if weight and name not in present)
    strata = [(share, [item.scores for item in group]) for share, group in groups]
    clusters = [[item.cluster for item in group] for _, group in groups]
    weights = [[item.weight for item in group] for _, group in groups]
    any_own = any(item.weight != 1 for item in items)
    return WeightedScores(strata, clusters, shares, absent, weights if any_own else None)


def _total_weight(items: Iterable[ItemScores]) -> float:
    return fsum(item.weight for item in items)


def summary_of(items: Sequence[ItemScores], rules: RuleSet | None, bounds: Range | None) -> Summary:
    """The mean of these items as the rules weigh them, and what its interval follows from."""
    if rules is not None and "weighting" in rules.withheld:
        n = sum(bool(item.scores) for item in items)
        return Summary(None, n, "", reason="the weights are withheld")
    weighed = weigh(items, rules)
    return summarize(weighed.strata, bounds, weighed.clusters, weighed.weights)


def domain_weights(rules: RuleSet, domains: Iterable[Domain]) -> dict[Domain, float]:
    """Each domain's weight. One that the rules do not list is refused."""
    if not isinstance(rules.weighting, dict):
        return dict.fromkeys(domains, 1.0)
    weights: dict[Domain, float] = {}
    for domain in domains:
        if (name := as_listed(domain, rules.weighting)) is None or name not in rules.weighting:
            which = f"the domain {domain!r}" if domain else "items without a domain"
            raise BadInput(
                f"{rules.label} has no weight for {which}. Every item needs a domain that is "
                "listed under `weighting`; a weight of 0 leaves one out."
            )
        weights[domain] = rules.weighting[name]
    return weights


def as_listed(domain: Domain, names: Collection[Domain]) -> Domain:
    """One file may store an accent with its letter, and another apart from it."""
    if domain is None or domain in names:
        return domain
    composed = normalize("NFC", domain)
    return next((name for name in names if normalize("NFC", name or "") == composed), domain)


def _shares(weights: Mapping[Domain, float]) -> dict[Domain, float]:
    total = sum(weights.values())
    return {name: weight / total if total else 0.0 for name, weight in weights.items()}
