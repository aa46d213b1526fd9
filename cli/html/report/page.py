"""Puts the report together."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from evalledger.cli.html import plots
from evalledger.cli.html.environment import environment
from evalledger.cli.html.report import definitions, evidence, method, panels, ranking
from evalledger.cli.html.report.anchors import anchor
from evalledger.cli.html.report.audit import Audit
from evalledger.cli.html.report.columns import PROSE, arranged
from evalledger.cli.html.report.sources import Sources, grouped, key_of
from evalledger.cli.html.report.summary import alarms, verdict
from evalledger.cli.html.report.summary.changes import clear_effects
from evalledger.cli.html.report.summary.questions import questions, warnings
from evalledger.cli.html.report.summary.sentence import pieces
from evalledger.cli.html.report.terms import Explained
from evalledger.cli.terminal.output import plain
from evalledger.ledger.errors import EvalledgerError
from evalledger.ledger.format.content import Tier
from evalledger.ledger.proofs.checkpoints import Checkpoint
from evalledger.projections.query import Query
from evalledger.projections.scoring.methods import PRESENT
from evalledger.projections.tables.diagnostics import CHECKS


@dataclass(frozen=True)
class Verification:
    """What `verify` printed, and the error with which it ended, if any."""

    text: str
    error: EvalledgerError | None = None
    held: Sequence[Checkpoint] = ()
    keyed: bool = False
    witnesses: int = 0


def _render(template: str, **context: Any) -> str:
    pages = environment()
    pages.filters |= {"grouped": grouped, "key": key_of, "shade": plots.shade, "anchor": anchor}
    pages.filters |= {"clear_effects": clear_effects, "consequences": method.consequences}
    pages.filters["pieces"] = pieces
    pages.globals |= {"unexplained": Explained().new, "arranged": arranged, "PROSE": PROSE}
    return plain(pages.get_template(template).render(**context))


def refusal(verification: Verification) -> str:
    """Renders the page for a record that does not verify, which has no figures."""
    return _render("report/refusal.html", verification=verification)


def report(
    query: Query,
    verification: Verification,
    audit: Audit,
    disclose: Tier,
    *,
    with_definitions: bool,
) -> str:
    """Renders the whole report."""
    sources, snapshot = Sources(query), query.snapshot
    cases = list(evidence.cases(sources, only_capped=disclose == "public"))
    contexts = [{"rules": each.rules.label, "context": each} for each in sources.contexts.values()]
    rankings, labels = ranking.read(sources, disclose), sources.labels(disclose)
    drift, more_drift = panels.first_series(list(panels.drift(sources)))
    restatements = list(sources.restatements())
    return _render(
        "report/report.html",
        questions=questions(sources, rankings, restatements, labels),
        warnings=partial(warnings, sources=sources),
        audit=audit,
        verdict=verdict.sentence(audit),
        gravest=verdict.gravest(audit),
        all_scripted=sources.all_scripted,
        poor=alarms.POOR,
        query=query,
        snapshot=snapshot,
        latest=datetime.fromisoformat(snapshot.time_at(snapshot.size)) if snapshot.size else None,
        undated=sum(run.undated for run in query.runs),
        verification=verification,
        disclose=disclose,
        method_version=PRESENT.version,
        definitions=definitions.read(query) if with_definitions else [],
        table=sources.table,
        checks=CHECKS,
        scores=list(panels.scores(sources)),
        labels=labels,
        rankings=rankings,
        heat_maps=list(panels.heat_maps(sources)),
        effects=list(panels.effects(sources)),
        drift=drift,
        more_drift=more_drift,
        restatements=restatements,
        publications=list(sources.publications()),
        capped=[row for case in cases for row in case.rows if row["kind"] == "capped"],
        cases=len(cases),
        evidence=[] if disclose == "public" else evidence.gather(sources, cases),
        most_characters=evidence.MOST_CHARACTERS,
        methods=[
            method.describe([row["context"] for row in rows], protected=disclose == "all")
            for rows in grouped(contexts, "rules")
        ],
    )
