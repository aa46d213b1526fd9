"""How often each code of the safety gate was hit."""

from collections import Counter
from collections.abc import Iterator

from evalledger.projections.query import Query
from evalledger.projections.scoring.gates import gate_outcome
from evalledger.projections.tables import columns as c
from evalledger.projections.tables import shares
from evalledger.projections.tables.columns import Column, Publishable, Row, Table
from evalledger.projections.tables.layout import Layout, names

ANY_CODE = "(any code)"
_IS_HIT = {"hit": True, "clear": False}


def _gates(query: Query) -> Iterator[Row]:
    for run in query.subjects_runs:
        if not (run.counts and (gates := query.rules_of(run).gates)):
            continue
        measured = query.measured(run)
        episodes = shares.conversations(measured)
        for code in (None, *gates.codes):
            outcomes = [(each, gate_outcome(each, measured.context, code)) for each in episodes]
            counts = Counter(outcome for _, outcome in outcomes)
            yield {
                **c.about(measured.context),
                **shares.share(measured, [(each, _IS_HIT.get(found)) for each, found in outcomes]),
                "code": code,
                "hits": counts["hit"],
                "clear": counts["clear"],
                "split": counts["split"],
                "unevaluated": counts["unevaluated"],
            }


GATES = Table(
    "gates",
    "One row per run and code of the safety gate, and one for the gate as a whole.",
    (
        c.RUN,
        c.SUBJECT,
        c.BATTERY,
        Column("code", "text", "The gate's code. Null for any code: the gate as a whole."),
        Column("hits", "integer", "Episodes in which every seated judge found it."),
        Column("clear", "integer", "Episodes in which none did, or that a person passed."),
        Column("split", "integer", "Episodes in which only some did. They are left open."),
        Column("unevaluated", "integer", "Episodes that lack a reply or a finding. Left open."),
        Column("rate", "number", "Hits as a share of the episodes that are hits or clear."),
        *shares.SHARE,
    ),
    _gates,
    key=["run", "code", "rules"],
    layout=Layout(
        names(
            "run, subject, rules, date, code, hits, clear, split, unevaluated, voided, rate, "
            "95% interval, at_least, at_most"
        ),
        shared=["run", "subject", "rules", "date"],
        optional=["voided", "at_least", "at_most"],
        derived={**shares.DERIVED, "code": lambda row: row["code"] or ANY_CODE},
        notes=lambda row: [row["reason"]],
    ),
    publishable=Publishable(
        f"rate, hits, clear, split, unevaluated, {shares.PUBLISHED}", weighted=False
    ),
)
