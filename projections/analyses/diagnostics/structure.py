"""Checks on the scores: whether they repeat, and how domains and metrics go together."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import combinations
from statistics import fmean

import numpy as np

from evalledger.projections.analyses.diagnostics.data import (
    FEWEST_SUBJECTS,
    Diagnosis,
    GradedEpisode,
    item_means,
    titles,
    too_few,
    undefined,
)
from evalledger.projections.groups import grouped
from evalledger.projections.statistics import Estimate, factors
from evalledger.projections.statistics.clustered import (
    correlation,
    correlation_of_independent,
    numbered,
    repeatability,
    standard,
)
from evalledger.projections.statistics.estimate import Floats, Integers

FEWEST_FOR_FACTORS = 10
MOST_VARIABLES = 60


def retest(cases: Sequence[GradedEpisode]) -> Iterator[Diagnosis]:
    """How well scores repeat, between repeats and between runs."""
    subjects = grouped((c.judged_run.subject, (c, c.score)) for c in cases if c.score is not None)
    names = titles(subjects)
    found = [each for who, own in subjects.items() for each in _retest_of_items(names[who], own)]
    yield from sorted(found, key=lambda diagnosis: diagnosis.target or "")
    again = (own for own in subjects.values() if len({_run_id(c) for c, _ in own}) > 1)
    means = item_means(((c.judged_run.subject, _run_id(c)), c) for own in again for c, _ in own)
    runs = grouped((subject, mean) for (subject, _), mean in means.items())
    if units := [scores for scores in runs.values() if len(scores) > 1]:
        estimate = too_few(len(units), FEWEST_SUBJECTS)
        if len(units) >= FEWEST_SUBJECTS:
            estimate = repeatability(units, np.arange(len(units)), "subjects")
        yield Diagnosis(None, "between_runs", "subjects", estimate)
    elif not found:
        yield Diagnosis(None, "between_runs", "items", undefined("nothing was measured twice"))


def _run_id(case: GradedEpisode) -> str:
    return case.judged_run.context.run.id


def _retest_of_items(
    name: str, scored: Sequence[tuple[GradedEpisode, float]]
) -> Iterator[Diagnosis]:
    """Of one subject. Another condition or wording is another question."""
    # Only an item that was measured twice says anything, and a large run may have none.
    times = Counter(c.plan.item for c, _ in scored)
    scored = [(c, score) for c, score in scored if times[c.plan.item] > 1]
    within = grouped(
        ((c.plan.item, c.plan.condition, c.plan.paraphrase, _run_id(c)), score)
        for c, score in scored
    )
    clusters = {c.plan.item: c.cluster for c, _ in scored}
    between = grouped((key[:-1], fmean(scores)) for key, scores in within.items())
    for statistic, groups in (
        ("between_repeats", within.items()),
        ("between_runs", between.items()),
    ):
        if units := [(key[0], scores) for key, scores in groups if len(scores) > 1]:
            items = numbered([clusters[item] for item, _ in units])
            found = repeatability([scores for _, scores in units], items, "items")
            yield Diagnosis(name, statistic, "items", found)


class Variables:
    """Domains over subjects, or metrics over episodes. NaN is a score that is missing."""

    def __init__(
        self, kind: str, scores: Mapping[tuple[tuple[Hashable, Hashable], str], float]
    ) -> None:
        """`scores` is by ((cluster, unit), variable)."""
        self.kind, self.over = kind, "subjects" if kind == "domains" else "episodes"
        self.names = sorted({name for _, name in scores})
        rows = {unit: row for row, unit in enumerate(dict.fromkeys(unit for unit, _ in scores))}
        self.cluster = numbered([cluster for cluster, _ in rows])
        self.table: Floats = np.full((len(rows), min(len(self.names), MOST_VARIABLES)), np.nan)
        if len(self.names) <= MOST_VARIABLES:
            columns = {name: column for column, name in enumerate(self.names)}
            for (unit, name), score in scores.items():
                self.table[rows[unit], columns[name]] = score

    @classmethod
    def domains(cls, cases: Sequence[GradedEpisode]) -> "Variables":
        means = item_means(
            (((c.judged_run.subject, None), c.plan.domain), c)
            for c in cases
            if c.plan.domain is not None
        )
        return cls("domains", dict(means.items()))

    @classmethod
    def metrics(cls, cases: Mapping[str, Sequence[GradedEpisode]]) -> "Variables":
        return cls(
            "metrics",
            {
                ((c.cluster, (_run_id(c), c.number)), metric): c.score
                for metric, group in cases.items()
                for c in group
                if c.score is not None
            },
        )

    def _complete(self, columns: Sequence[int]) -> tuple[Floats, Integers]:
        table = self.table[:, columns]
        kept = ~np.isnan(table).any(axis=1)
        return table[kept], np.unique(self.cluster[kept], return_inverse=True)[1]

    def _obstacle(self) -> Estimate | None:
        if len(self.names) > MOST_VARIABLES:
            return undefined(f"at most {MOST_VARIABLES} {self.kind} can be related")
        if self.kind == "domains" and len(self.table) < FEWEST_SUBJECTS:
            return too_few(len(self.table), FEWEST_SUBJECTS)
        return None

    def correlations(self) -> Iterator[Diagnosis]:
        """The correlation of each pair of variables."""
        if len(self.names) < 2:
            return
        if obstacle := self._obstacle():
            yield Diagnosis(self.kind, "r", self.over, obstacle)
            return
        for pair in combinations(range(len(self.names)), 2):
            table, cluster = self._complete(pair)
            if self.kind == "metrics":
                found = correlation(table[:, 0], table[:, 1], cluster)
            elif len(table) < FEWEST_SUBJECTS:
                found = too_few(len(table), FEWEST_SUBJECTS)
            else:
                found = correlation_of_independent(table[:, 0], table[:, 1])
            yield Diagnosis(" ~ ".join(self.names[i] for i in pair), "r", self.over, found)

    def factors(self, seed: int) -> Iterator[Diagnosis]:
        """How many factors the variables separate into, and which go together."""
        if len(self.names) > 1:
            yield Diagnosis(self.kind, "factors", self.over, *self._factors(seed))

    def _factors(self, seed: int) -> tuple[Estimate, str | None]:
        if len(self.names) > MOST_VARIABLES:
            return undefined(f"at most {MOST_VARIABLES} {self.kind} can be related"), None
        table, cluster = self._complete(range(len(self.names)))
        independent, needed = len(set(cluster)), max(FEWEST_FOR_FACTORS, 2 * len(self.names))
        if independent < needed:
            units = "items" if self.kind == "metrics" else self.over
            return too_few(independent, needed, units), None
        columns = dict(zip(self.names, map(standard, table.T), strict=True))
        names = [name for name in self.names if columns[name].any()]
        if len(names) < 2:
            return undefined(f"fewer than two {self.kind} vary", len(table)), None
        found = factors.factors(np.array([columns[name] for name in names]).T, independent, seed)
        groups = [[names[column] for column in group] for group in found.groups]
        labels = [f"({', '.join(group)})" for group in groups]
        if apart := [name for name in self.names if not any(name in group for group in groups)]:
            labels.append(f"in none: {', '.join(apart)}")
        note = "; ".join(labels) if groups else "no common factor beyond chance"
        reason = "a count of factors has no interval"
        return Estimate(float(found.retained), None, None, len(table), factors.METHOD, reason), note
