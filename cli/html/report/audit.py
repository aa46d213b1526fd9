"""The rows of `audit` for the figures in a report."""

from collections.abc import Sequence
from typing import NamedTuple

from evalledger.cli.html.report.sources import Sources, protects_weights
from evalledger.ledger.events import RulesAdopted
from evalledger.ledger.format.content import Tier
from evalledger.ledger.proofs.cosignatures import WitnessKey
from evalledger.projections.query import Query
from evalledger.projections.scoring.changes import close
from evalledger.projections.state.publications import read_publications
from evalledger.projections.tables.columns import Row
from evalledger.runners.audit.figures import audit_figures
from evalledger.runners.audit.tables import figure_rows, finding_rows
from evalledger.runners.audit.verify import Verification


class Audit(NamedTuple):
    """The published figures of the report's runs, and the findings about them."""

    figures: Sequence[Row] = ()
    findings: Sequence[Row] = ()
    # How many more figures the record publishes.
    elsewhere: int = 0
    # Why the findings are only named, if they are.
    withheld: str | None = None
    # How many of the figures are no longer what was published.
    moved: int = 0
    # Whether a narrowed bundle hides events, any of which could be a publication.
    narrowed: bool = False


def read(
    query: Query, verified: Verification, witnesses: Sequence[WitnessKey], disclose: Tier
) -> Audit:
    """Audits under the rules on record, whatever the report previews."""
    recorded = Query(query.present, query.selection, as_of=query.snapshot)
    shown = query.run_ids
    # A report may be for one client, and a figure that rests on other runs tells of those.
    figures = [
        figure
        for figure in audit_figures(recorded, verified, witnesses)
        if not query.filtered or shown.issuperset(figure.stated.runs)
    ]
    published = sum(len(each.figures) for each in read_publications(query.present))
    found = Audit(
        list(figure_rows(figures)),
        elsewhere=published - len(figures),
        moved=_moved(Sources(recorded)),
        narrowed=bool(query.snapshot.hidden),
    )
    if withheld := _withheld(query, disclose):
        blank = dict.fromkeys(("as_planned", "worst", "best"))
        return found._replace(figures=[row | blank for row in found.figures], withheld=withheld)
    return found._replace(findings=list(finding_rows(figures)))


def _moved(sources: Sources) -> int:
    """A figure that needs withheld rules has no value now, which is not a change."""
    withheld = {id for id, context in sources.contexts.items() if context.rules.withheld}
    return sum(
        not close(row["value"], row["value_now"])
        for row in sources.table("publications")
        if row["value_now"] is not None or withheld.isdisjoint(row["rests_on"].split())
    )


def _withheld(query: Query, disclose: Tier) -> str | None:
    """A finding quotes scores under earlier rules, and those of runs that were left out."""
    adopted = (query.rules_named(each.event.rules) for each in query.present.entries(RulesAdopted))
    if disclose != "all" and any(map(protects_weights, adopted)):
        return "they could give protected weights away"
    return "they could tell of runs that the filters leave out" if query.filtered else None
