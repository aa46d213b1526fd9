"""The runs on each side of a comparison, measured by the judges who count for all of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from evalledger.ledger.errors import BadInput
from evalledger.projections.analyses.graders import added_grading
from evalledger.projections.query import ONLY_VOTES, Query, ScoredRun
from evalledger.projections.scoring.instruments import Instrument
from evalledger.projections.scoring.quotas import follows_the_draw
from evalledger.projections.state.runs import Run, find_side


@dataclass(frozen=True)
class Sides:
    """The runs of side A and of side B."""

    a: Sequence[ScoredRun]
    b: Sequence[ScoredRun]
    # The judges who count for both sides, and those who count for only one.
    judges: tuple[str, ...]
    unshared: tuple[str, ...]

    @property
    def runs(self) -> list[ScoredRun]:
        return [*self.a, *self.b]


RunsBySide = tuple[Sequence[Run], Sequence[Run]]


def find_sides(query: Query) -> RunsBySide:
    """The runs of the two sides that the query's selection names, in that order."""
    if len(query.selection.runs) != 2:
        raise BadInput("`compare` needs two runs: run=[A, B].")
    first, second = (find_side(query.runs, name) for name in query.selection.runs)
    # So that `bot@all bot@latest` sets the last run against those before it.
    return _without(first, second), _without(second, _without(first, second))


def read_sides(query: Query, sides: RunsBySide | None = None) -> Sides:
    """Reads these two sides, or else those that the query's selection names."""
    first, second = sides or find_sides(query)
    for run in (*first, *second):
        if run.pairwise:
            raise BadInput(f"Run {run.id} {ONLY_VOTES}.")
        if not run.counts:
            raise BadInput(f"The import of run {run.id} was interrupted. Repeat it to finish it.")
    _require_repeats(first)
    _require_repeats(second)
    runs = [query.measured(run) for run in (*first, *second)]
    for other in runs[1:]:
        require_comparable(runs[0], other)
    seated = [set(each.context.seating.counted) for each in runs]
    shared, every = set.intersection(*seated), set.union(*seated)
    if shared != every:
        runs = [replace(each, context=each.context.judged_by(shared)) for each in runs]
    names = tuple(sorted(shared)), tuple(sorted(every - shared))
    return Sides(runs[: len(first)], runs[len(first) :], *names)


def _without(side: Sequence[Run], other: Sequence[Run]) -> list[Run]:
    """A side never becomes empty: a run can be set beside itself, though that proves nothing."""
    ids = {run.id for run in other}
    return [run for run in side if run.id not in ids] or list(side)


def _require_repeats(side: Sequence[Run]) -> None:
    """A side's runs are averaged as repeats of each other."""
    for run in side:
        for setting in ("prompt", "limit"):
            if getattr(run.plan, setting) != getattr(side[0].plan, setting):
                raise BadInput(
                    f"Runs {side[0].id} and {run.id} differ in their {setting}, so they are no "
                    "repeats and cannot be one side. Name one run, or give the repeats a --label "
                    "of their own and use LABEL@all."
                )


def require_same_grading(sides: Sides, metric: str) -> None:
    """Refuses a metric whose name stands for different graders, or for different judges."""
    first, *others = (each for each in sides.runs if metric in each.context.metrics)
    for other in others:
        if added_grading(first.context, metric) != added_grading(other.context, metric):
            same = first.run.grader_of(metric) == other.run.grader_of(metric)
            how = "judges, after recusal" if same else "graders"
            raise BadInput(
                f"In runs {first.run.id} and {other.run.id}, {metric} comes from different {how}. "
                "Grade both alike under a new name with `judge FILE --run RUN`, and choose the "
                "metrics to compare with --metric."
            )


def require_comparable(first: ScoredRun, second: ScoredRun) -> None:
    """Refuses two runs whose battery, rules, rubric or judges differ."""
    a, b = Instrument.of(first.context), Instrument.of(second.context)
    pair = f"Runs {first.run.id} and {second.run.id}"
    if unplanned := [each.run.id for each in (first, second) if each.run.plan.open]:
        raise BadInput(
            f"Run {unplanned[0]} has calls in the order of their arrival, and no items to pair. "
            "Record the command with --log, which gives a run with the harness's own items."
        )
    if a.battery != b.battery:
        raise BadInput(
            f"{pair} are of different batteries, {a.battery} and {b.battery}. Choose one with "
            "--battery, run both subjects on one, or import both with --set battery=NAME."
        )
    if first.rules.label != second.rules.label:
        raise BadInput(
            f"{pair} are under different rule sets, {first.rules.label} and {second.rules.label}. "
            f"Preview both under one with --rules {second.rules.label}, or `restate` them."
        )
    if first.run.plan.quotas != second.run.plan.quotas and follows_the_draw(first.rules):
        raise BadInput(
            f"{pair} were drawn with different quotas, and under {first.rules.label} every item "
            "counts the same, so the mix of domains would pass for a difference. Compare them "
            "with --rules FILE, under rules that have `weighting: domain`."
        )
    if differing := sorted({metric for metric, _ in {*a.regraded} ^ {*b.regraded}}):
        both = f"--run {first.run.id} --run {second.run.id}"
        raise BadInput(
            f"{pair} have {', '.join(differing)} from different graders, and one that was added "
            "is never the same as a planned one. Put the grader in a file of its own, give it to "
            f"both with `judge FILE {both}`, then `restate {second.rules.label} {both}`."
        )
    if a.rubric != b.rubric:
        raise BadInput(
            f"{pair} were graded under different rubrics. Grade both under the present one with "
            "`judge STUDY`, then `restate` them."
        )
    editions = dict(a.judges)
    if names := [name for name, edition in b.judges if editions.get(name, edition) != edition]:
        raise BadInput(
            f"{pair} had different judges under one name, with other models or settings behind "
            f"them: {', '.join(names)}. Write rules whose `seats` both runs share (a changed "
            "judge needs a new name), fetch what is missing with `judge STUDY --rules FILE`, and "
            "compare with --rules FILE."
        )
    if first.run.plan.imported and a.items != b.items:
        raise BadInput(
            f"{pair} declare different versions of {a.battery}, and an import cannot tell which "
            "items are unchanged. Import both under one version if they are."
        )
