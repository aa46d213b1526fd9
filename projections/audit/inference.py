"""Whether figures give protected weights away.

Each figure is an equation in the weights. Its slopes at the true weights are one row of a linear
system, and whatever stays the same in every direction that the rows leave free is determined.
Only ratios of weights bear on a figure, so the unknowns are their logarithms.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import exp, fsum, isclose
from statistics import fmean
from typing import Any, Literal, NamedTuple

import numpy as np

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import TablePublished, TableRequest
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.query import Query, ScoredRun
from evalledger.projections.rules.rule_set import OVERALL, RuleSet
from evalledger.projections.scoring.changes import close
from evalledger.projections.scoring.context import TOTAL, ScoringContext
from evalledger.projections.scoring.methods import METHODS
from evalledger.projections.state.publications import Publication
from evalledger.projections.state.runs import Run
from evalledger.projections.statistics.estimate import Floats, generator
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.published import derive_rows
from evalledger.projections.tables.scores import score_row

Field = Literal["weighting", "weights"]
FIELDS: tuple[Field, ...] = ("weighting", "weights")
# Columns of `scores`.
SCORE = ("n", "score", "worst", "best")
ESTIMATE = (*SCORE, "ci_low", "ci_high")
# With this step a slope is right to about 1e-9 of its figure, well under what counts as none.
STEP, NO_SLOPE, NO_FREEDOM = 1e-4, 1e-7, 1e-6
# A slope is a share of its figure, or of this if the figure is nearer to 0.
SMALL = 1e-3


class Weights(NamedTuple):
    """Protected weights. Rule sets with equal ones share them: a reader would try that first."""

    field: Field
    values: tuple[tuple[str, float], ...]

    @property
    def positive(self) -> dict[str, float]:
        """A weight of 0 is as unknown as any other, and has no logarithm. A small one stands in."""
        small = min(weight for _, weight in self.values if weight) / 10
        return {name: weight or small for name, weight in self.values}


Unknown = tuple[Weights, str]


def protected_weights(context: ScoringContext, name: Field) -> Weights | None:
    """A field's weights, if they are protected and not already withheld."""
    rules = context.rules
    values = rules.weighting
    if name == "weights":
        values = {metric: (rules.weights or {}).get(metric, 1) for metric in context.dimensions}
    if name not in rules.protected or rules.withheld or isinstance(values, str) or not values:
        return None
    return Weights(name, tuple(sorted(values.items())))


@dataclass
class Equations:
    """What a reader can work out from the figures that have been added."""

    _rows: list[dict[Unknown, float]] = field(default_factory=list)
    # The sets of weights that some figure is a mean over, and the rule sets that have them.
    _means: dict[tuple[Weights, tuple[str, ...]], set[str]] = field(default_factory=dict)
    _evident: set[tuple[str, Field]] = field(default_factory=set)

    def add_figure(
        self,
        measured: ScoredRun,
        metric: str,
        columns: Sequence[str],
        fields: Sequence[Field],
        derive: Callable[[ScoredRun, str], Row] = score_row,
    ) -> None:
        """Adds these columns of a row, for a reader who knows all else that they rest on."""
        context, rules = measured.context, measured.rules
        if rules.withheld or not set(fields) & set(rules.protected):
            return

        def under(changes: Mapping[str, Any]) -> dict[str, Any]:
            changed = ScoringContext.of(context.run, rules.model_copy(update=changes))
            row = derive(ScoredRun(changed, measured.episodes, measured.method), metric)
            return {column: row[column] for column in columns}

        true = under({})
        if "weighting" in rules.protected and isinstance(rules.weighting, str):
            other = under({"weighting": _other_weighting(rules)})
            if not all(close(true[column], other[column]) for column in columns):
                self._evident.add((rules.label, "weighting"))
        bearing = (name for name in fields if name == "weighting" or metric == OVERALL)
        unknown = [found for name in bearing if (found := protected_weights(context, name))]
        point: dict[str, Any] = {weights.field: weights.positive for weights in unknown}
        # The number of items leaves out those of a domain whose weight is 0.
        if "weighting" in point and under({"weighting": point["weighting"]})["n"] != true["n"]:
            self._evident.add((rules.label, "weighting"))
        size = max(abs(true[column] or 0) for column in columns if column != "n") or 1
        rows: dict[str, dict[Unknown, float]] = {column: {} for column in columns}
        for weights in unknown:
            at = weights.positive
            for name in self._add_mean(weights, measured):
                up, down = (
                    under(point | {weights.field: at | {name: at[name] * exp(step)}})
                    for step in (STEP, -STEP)
                )
                for column, row in rows.items():
                    if up[column] is not None and down[column] is not None:
                        row[weights, name] = (up[column] - down[column]) / (2 * STEP * size)
        self._rows += rows.values()

    def add_publication(self, snapshot: Snapshot, publication: Publication) -> None:
        """Adds all that was published, for a reader who knows all else that it rests on."""
        method, event = METHODS[publication.method], publication.event
        then = Query(snapshot, method=method).at(publication.size)
        runs = {run.id: run for run in then.runs if run.id in publication.runs}
        if isinstance(event, TablePublished):
            self._add_table(then, event.request, runs.values())
            return
        pinned = (*ESTIMATE, "icc_2_k", "icc_2_1")
        columns = [name for name in pinned if name not in method.unpublished]
        for found in event.figures:
            if then.rules_of(run := runs[found.run]).protected:
                self.add_figure(then.measured(run), found.metric, columns, FIELDS)

    def _add_table(self, query: Query, request: TableRequest, runs: Iterable[Run]) -> None:
        """Nothing is known of how a table uses a weight, so it is derived with each one moved."""
        contexts = [query.context(run) for run in runs]
        contexts = [each for each in contexts if each.rules.protected and not each.rules.withheld]
        if not contexts:
            return

        def under(changes: Mapping[str, Mapping[str, Any]]) -> dict[tuple[int, str], Any]:
            rows = derive_rows(
                query, request, lambda run, rules: rules.model_copy(update=changes.get(run.id))
            )
            return {(n, name): row.cells[name] for n, row in enumerate(rows) for name in row.cells}

        true = under({})
        unknown = self._unknowns(query, contexts)
        for rules in {each.rules.label: each.rules for each in contexts}.values():
            if "weighting" not in rules.protected:
                continue
            # Another kind of weighting shows in any figure, and a weight of 0 in the counts.
            named = isinstance(rules.weighting, str)
            own = [each for each in contexts if each.rules == rules]
            weights = protected_weights(own[0], "weighting")
            instead = weights.positive if weights else _other_weighting(rules)
            other = under({each.run.id: {"weighting": instead} for each in own})
            if any(_shows(true.get(c), other.get(c), figures=named) for c in true | other):
                self._evident.add((rules.label, "weighting"))

        def at(moved: Unknown, step: float) -> dict[tuple[int, str], Any]:
            changes: dict[str, dict[str, Any]] = {}
            for weights, ids in unknown.items():
                point = weights.positive
                if weights == moved[0]:
                    point[moved[1]] *= exp(step)
                for id in ids:
                    changes.setdefault(id, {})[weights.field] = point
            return under(changes)

        rows: dict[tuple[int, str], dict[Unknown, float]] = {}
        for moved in ((weights, name) for weights in unknown for name in weights.positive):
            up, down = at(moved, STEP), at(moved, -STEP)
            for cell, value in true.items():
                if all(isinstance(each.get(cell), float) for each in (true, up, down)):
                    slope = (up[cell] - down[cell]) / (2 * STEP * max(abs(value), SMALL))
                    rows.setdefault(cell, {})[moved] = slope
        self._rows += rows.values()

    def _unknowns(
        self, query: Query, contexts: Sequence[ScoringContext]
    ) -> dict[Weights, set[str]]:
        """Each set of protected weights with the runs under it, whose means are noted."""
        found: dict[Weights, set[str]] = {}
        for context in contexts:
            for weights in filter(None, (protected_weights(context, name) for name in FIELDS)):
                self._add_mean(weights, query.measured(context.run))
                found.setdefault(weights, set()).add(context.run.id)
        return found

    def _add_mean(self, weights: Weights, measured: ScoredRun) -> tuple[str, ...]:
        """Notes and returns the names of the weights that this run's figures are means over."""
        domains = {episode.plan.domain for episode in measured.episodes}
        names = tuple(n for n in weights.positive if weights.field == "weights" or n in domains)
        self._means.setdefault((weights, names), set()).add(measured.rules.label)
        return names

    def add_totals(self, context: ScoringContext, shown: Iterable[Mapping[str, float]]) -> None:
        """Adds statistics given by metric, wherever the total's is the mean of the others."""
        weights, bounds = protected_weights(context, "weights"), context.rules.bounds
        if weights is None or bounds is None:
            return
        at, stretch = weights.positive, TOTAL.max / (bounds[1] - bounds[0])
        self._means.setdefault((weights, tuple(at)), set()).add(context.rules.label)
        for values in shown:
            if not {OVERALL, *at} <= values.keys():
                continue
            true, total = _mean(values, dict(weights.values)), values[OVERALL] / stretch
            # A level is rescaled from the bottom of the scale, and a difference from 0.
            if any(isclose(total, true - origin, abs_tol=1e-9) for origin in (bounds[0], 0)):
                mean, size = _mean(values, at), fsum(at.values()) * max(map(abs, bounds))
                self._rows.append({(weights, m): at[m] * (values[m] - mean) / size for m in at})

    def determined(self) -> list[tuple[str, Field]]:
        """Each rule set and field of which a weight's share, or the ratio of two, is determined."""
        found, free = set(self._evident), self._free_directions()
        for (weights, names), labels in self._means.items():
            at, moves = weights.positive, np.array([free[weights, name] for name in names])
            if len(names) > 1 and _any_fixed(moves, np.array([at[name] for name in names])):
                found |= {(label, weights.field) for label in labels}
        return sorted(found)

    def require_undetermined(self, source: str) -> None:
        """Raises BadInput if the figures give any protected weight away."""
        if found := self.determined():
            what = " and ".join(f"`{name}` of {label}" for label, name in found)
            raise BadInput(
                f"Nothing was written: {source} determine the protected {what}, wholly or in "
                "part. Fewer runs may not. To hand it out all the same, add --allow-inference."
            )

    def _free_directions(self) -> dict[Unknown, Floats]:
        """How each unknown moves in a few random directions that change no figure."""
        unknowns = list(dict.fromkeys((w, name) for w, names in self._means for name in names))
        directions = generator(0).normal(size=(len(unknowns), 4))
        if unknowns and self._rows:
            slopes = [[row.get(each, 0) for each in unknowns] for row in map(_centred, self._rows)]
            _, sizes, axes = np.linalg.svd(np.array(slopes, dtype=float), full_matrices=False)
            fixed = axes[sizes > NO_SLOPE]
            directions -= fixed.T @ (fixed @ directions)
        return dict(zip(unknowns, directions, strict=True))


def _other_weighting(rules: RuleSet) -> str:
    return "item" if rules.weighting == "domain" else "domain"


def _shows(first: Any, second: Any, *, figures: bool) -> bool:
    """Whether two cells differ in a count or a code or, with `figures`, in anything."""
    if isinstance(first, float) and isinstance(second, float):
        return figures and not close(first, second)
    return bool(first != second)


def _mean(values: Mapping[str, float], weights: Mapping[str, float]) -> float:
    return fsum(weight * values[name] for name, weight in weights.items()) / fsum(weights.values())


def _centred(row: Mapping[Unknown, float]) -> dict[Unknown, float]:
    """Scaling all of a field's weights moves nothing, so their slopes add up to exactly 0."""
    slopes: dict[Weights, list[float]] = {}
    for (weights, _), slope in row.items():
        slopes.setdefault(weights, []).append(slope)
    means = {weights: fmean(own) for weights, own in slopes.items()}
    return {unknown: slope - means[unknown[0]] for unknown, slope in row.items()}


def _any_fixed(moves: Floats, weights: Floats) -> bool:
    """Whether some weight always moves as another does, or as the sum of all the others."""
    for index, own in enumerate(moves):
        others = np.delete(moves, index, axis=0)
        together = np.average(others, axis=0, weights=np.delete(weights, index))
        if (np.abs(np.vstack([others, together]) - own) < NO_FREEDOM).all(axis=1).any():
            return True
    return False
