"""The table of `effects --by subject`."""

from collections.abc import Iterator

from evalledger.projections.analyses.subject_effects import subject_effects
from evalledger.projections.query import Query
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Publishable, Row, Table
from evalledger.projections.tables.layout import Layout, names


def _rows(query: Query) -> Iterator[Row]:
    for sides, measure, metric, effect, estimate, seeds in subject_effects(query):
        a, b = sides.a[0].run, sides.b[0].run
        judged = metric in sides.a[0].context.judged
        yield {
            **c.pooled([each.context for each in sides.runs]),
            **c.drawn(sides.a[0].context, weighted=False),
            **c.estimated(estimate),
            "subject_a": a.subject.name,
            "subject_b": b.subject.name,
            "run_a": a.id,
            "run_b": b.id,
            "measure": measure,
            "metric": metric,
            "effect": effect,
            "dropped": seeds - estimate.n,
            "coverage": estimate.n / seeds,
            "judges": ", ".join(sides.judges) or None if judged else None,
        }


EFFECTS_BY_SUBJECT = Table(
    "effects_by_subject",
    "One row per pair of subjects in one experiment, measure and effect.",
    (
        Column("subject_a", "text", "The subject that ran the experiment first."),
        Column("subject_b", "text", "The other."),
        Column("run_a", "text", "A's first run. Its later runs of the same model are repeats."),
        Column("run_b", "text", "The same for B."),
        Column("measure", "text", "A behaviour, a metric, or `report.FIELD`."),
        Column("effect", "text", "`subject` for the mean, or `subject*EFFECT` for an effect."),
        Column("value", "number", "B minus A. Null where it is undefined."),
        *c.INTERVAL,
        Column("n", "integer", "Seeds (items) with a value in every cell of both."),
        Column("dropped", "integer", "The other seeds that either planned."),
        Column("coverage", "number", "`n` as a share of the planned seeds."),
        Column(
            "judges", "text", "For a judged metric, those who count for both. No other is used."
        ),
        c.BATTERY,
        c.RULES,
        *c.POOLED,
        *c.HOW,
        *c.LABELS,
        c.DRAWN,
    ),
    _rows,
    key=["subject_a", "subject_b", "run_a", "run_b", "measure", "effect", "rules"],
    layout=Layout(
        names(
            "subject_a, run_a, subject_b, run_b, runs, rules, measure, effect, value, "
            "95% interval, n, dropped, reason"
        ),
        shared=names("subject_a, run_a, subject_b, run_b, runs, rules"),
        optional=["reason"],
        notes=lambda row: [
            "each value is B minus A",
            "associations in one set-up; they say nothing of what a self-report signifies",
        ],
        keys=["subject_a", "subject_b"],
    ),
    publishable=Publishable("value, ci_low, ci_high, n, dropped, coverage", weighted=False),
)
