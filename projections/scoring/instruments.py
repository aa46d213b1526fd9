"""What a run was measured with. Figures from different instruments are never pooled."""

import hashlib
import json
from typing import NamedTuple

from evalledger.projections.scoring.context import ScoringContext


class Instrument(NamedTuple):
    """The items, rubric and judges of a run."""

    battery: str
    # The battery's edition or, for an import, its declared version.
    items: int | str | None
    rubric: int | None
    # Each judge that the rules could seat, with the edition of its model and settings.
    judges: tuple[tuple[str, int | None], ...]
    # The planned metrics in which a grader that was added later counts instead, each with its id.
    regraded: tuple[tuple[str, str | None], ...] = ()

    @classmethod
    def of(cls, context: ScoringContext) -> "Instrument":
        run, rules = context.run, context.rules
        names = {*(rules.seats or run.panel.called), *rules.substitutes} if run.judged else set()
        judges = tuple((name, run.panel.party(name).edition) for name in sorted(names))
        items = run.plan.battery_version if run.plan.imported else run.plan.edition
        # A recording's items are its calls, which no other run has.
        items = run.id if run.plan.open else items
        items = f"{items}, limited" if run.plan.limit else items
        regraded = tuple((m, run.grader_of(m)) for m in run.plan.metrics if m in run.graders)
        return cls(run.plan.battery, items, run.rubric, judges, regraded)

    @classmethod
    def of_metric(cls, context: ScoringContext, metric: str) -> "Instrument":
        """The same, or for a metric that was added, the items and its own grader."""
        run, whole = context.run, cls.of(context)
        if metric in run.plan.metrics or metric not in run.graders:
            return whole
        return cls(whole.battery, whole.items, None, (), ((metric, run.grader_of(metric)),))

    @property
    def id(self) -> str:
        # Without a field that is empty, so that an instrument keeps the id that it always had.
        fields = self if self.regraded else self[:-1]
        return "i" + hashlib.sha256(json.dumps(fields).encode()).hexdigest()[:8]
