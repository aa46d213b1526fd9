"""How well a panel agrees, over every run made with one instrument under one rule set."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from evalledger.projections.query import Query
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.scoring.figures import by_domain, panel_grades
from evalledger.projections.scoring.instruments import Instrument
from evalledger.projections.scoring.items import Domain
from evalledger.projections.statistics import agreement
from evalledger.projections.statistics.intraclass import INCOMPLETE
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Publishable, Row, Table
from evalledger.projections.tables.layout import Layout, names, percent


@dataclass
class _Pool:
    contexts: list[ScoringContext] = field(default_factory=list)
    units: list[dict[str, float]] = field(default_factory=list)
    planned: int = 0


def _reliability(query: Query, *, per_domain: bool) -> Iterator[Row]:
    pools: dict[tuple[Instrument, str, str, Domain], _Pool] = defaultdict(_Pool)
    for measured in query:
        for metric in measured.context.by_any_panel:
            instrument, results = (
                Instrument.of_metric(measured.context, metric),
                measured.of(metric),
            )
            panel = measured.context.for_metric(metric)
            for domain, group in (by_domain(results) if per_domain else {None: results}).items():
                pool = pools[instrument, measured.rules.label, metric, domain]
                pool.contexts.append(measured.context)
                pool.units += panel_grades(group, metric)
                pool.planned += sum(panel.is_added or metric not in e.checked for e, _ in group)
    for (instrument, _, metric, domain), pool in pools.items():
        known = pool.planned and not any(context.run.plan.open for context in pool.contexts)
        coverage = len(pool.units) / pool.planned if known else None
        about = c.pooled(pool.contexts) | {"metric": metric, "domain": domain, "coverage": coverage}
        about["instrument"] = instrument.id
        seed = min(context.run.plan.seed for context in pool.contexts)
        for statistic, found in agreement(pool.units, seed=seed).items():
            row = about | c.estimated(found) | {"statistic": statistic, "k": found.k}
            apart = pool.contexts[0].for_metric(metric).by_response
            yield row | {"reason": "each response has a panel of its own"} if apart else row


_STATISTIC = (
    c.RULES,
    Column(
        "statistic",
        "text",
        "`icc_2_k`, `icc_2_1`, `icc_3_k`, `alpha_interval` or `mean_spread`. "
        "On an incomplete panel `icc_3_k` holds ICC(Q,k), as `method` says.",
    ),
    Column("value", "number", "Null where it is undefined."),
    *c.INTERVAL,
    Column("n", "integer", "Episodes."),
    Column("k", "number", "Judges per episode; their harmonic mean where that varies."),
    c.COVERAGE,
    *c.POOLED,
    *c.HOW,
    *c.LABELS,
)


def _notes(row: Row) -> Iterator[str | None]:
    yield row["reason"]
    if row["statistic"] == "icc_2_k":
        yield row["method"]
    elif row["value"] is not None and row["method"].startswith(INCOMPLETE):
        yield INCOMPLETE


_LAYOUT = Layout(
    names(
        "battery, metric, domain, rules, instrument, date, statistic, value, "
        "95% interval, n, k, coverage"
    ),
    shared=["battery", "metric", "rules", "instrument", "date", "coverage"],
    optional=["domain"],
    derived={
        "coverage": lambda row: percent(row["coverage"]),
        "k": lambda row: row["k"] and f"{row['k']:.3g}",
    },
    notes=_notes,
    keys=["statistic", "domain", "metric"],
)
_PUBLISHED = Publishable("value, ci_low, ci_high, n, k, coverage", weighted=False)

RELIABILITY_BY_DOMAIN = Table(
    "reliability_by_domain",
    "One row per battery, metric, domain and statistic.",
    (c.BATTERY, c.METRIC, c.DOMAIN, *_STATISTIC),
    partial(_reliability, per_domain=True),
    key=["metric", "domain", "rules", "statistic", "instrument"],
    layout=_LAYOUT,
    publishable=_PUBLISHED,
)
RELIABILITY = Table(
    "reliability",
    "One row per battery, metric and statistic.",
    (c.BATTERY, c.METRIC, *_STATISTIC),
    partial(_reliability, per_domain=False),
    key=["metric", "rules", "statistic", "instrument"],
    layout=_LAYOUT,
    by={"domain": RELIABILITY_BY_DOMAIN},
    publishable=_PUBLISHED,
)
