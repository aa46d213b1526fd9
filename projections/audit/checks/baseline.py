"""What a published difference is measured against: a comparison's other side, or a baseline."""

from collections.abc import Iterator
from statistics import fmean

from evalledger.ledger.events import BaselineReset
from evalledger.projections.audit.audited_table import AuditedTable
from evalledger.projections.audit.checks.base import Finding, RowFinding
from evalledger.projections.audit.checks.missing import LEAST_COVERAGE
from evalledger.projections.audit.checks.ranks import lost_judges
from evalledger.projections.audit.checks.wording import citing
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.drift import drift_rows
from evalledger.projections.tables.layout import cell
from evalledger.projections.tables.published import Among


def check_rows(audited: AuditedTable) -> Iterator[RowFinding]:
    """Reports sides that were not tested alike, and a change that a new baseline absorbs."""
    if audited.publication.table == "compare" and (sides := audited.event.request.sides):
        yield from _sides(audited, *sides)
    elif audited.is_drift:
        yield from _resets(audited)
    elif audited.publication.table in ("ranks", "ranks_by_pair", "effects_by_subject"):
        yield from _prompts(audited)
        if audited.publication.table == "ranks":
            yield from lost_judges(audited)


def _prompts(audited: AuditedTable) -> Iterator[RowFinding]:
    runs = audited.runs
    for figure in audited.publication.figures:
        asked = [runs[id] for id in figure.runs if not runs[id].pairwise]
        if len({run.plan.prompt for run in asked}) > 1:
            message = "the subjects were asked with different templates or worked examples"
            yield figure, Finding("qualified", message)


def _sides(audited: AuditedTable, a: tuple[str, ...], b: tuple[str, ...]) -> Iterator[RowFinding]:
    first, second = audited.runs[a[0]], audited.runs[b[0]]
    options = audited.event.request.options
    plain = {row.metric: row.cells for row in audited.rows_with(options={})} if options else {}
    for figure in audited.publication.figures:
        cells, facts = figure.cells, []
        unflagged = plain.get(figure.metric, cells)
        # One subject under two prompts is a test of the prompts.
        if first.subject.name != second.subject.name and first.plan.prompt != second.plan.prompt:
            facts.append("the two subjects were asked with different templates or worked examples")
        compared, left_out = cells.get("n", 0), unflagged.get("left_out", 0)
        # Each side may lose its own share of the items without a finding.
        if compared < round((2 * LEAST_COVERAGE - 1) * (compared + left_out), 9):
            facts.append(
                f"it compares {compared:,} items, and leaves out {left_out:,} that changed or "
                "that only one side measured"
            )
        elif options.get("shared_items") and unflagged.get("gaps", 0) > cells.get("gaps", 0):
            facts.append("--shared-items leaves out items that only one side was asked")
        wider = cells.get("margin", 0) > unflagged.get("margin", 0)
        if wider and cells["verdict"] == "no_worse" != unflagged["verdict"]:
            facts.append(
                f"it is no_worse by a --margin of {cells['margin']:g}, chosen when the scores were "
                f"known. By the rules' margin of {unflagged.get('margin', 0):g} it is "
                f"{unflagged['verdict']}"
            )
        yield from ((figure, Finding("qualified", fact)) for fact in facts)


def _resets(audited: AuditedTable) -> Iterator[RowFinding]:
    query, publication = audited.query, audited.publication
    rows = list(drift_rows(Among(query, publication.runs)))
    for figure in publication.figures:
        series = [r for r in rows if r["run"] in figure.runs and r["metric"] == figure.metric]
        *earlier, current = _periods(series, figure.cells["run"])
        if not current or (row := current[-1])["score"] is None:
            continue
        levels = ([r["score"] for r in period if r["score"] is not None] for period in earlier)
        means = [fmean(scores) for scores in levels if scores]
        level = max(means, key=lambda mean: abs(mean - row["score"]), default=row["score"])
        if round(abs(level - row["score"]) - (row["margin"] or 0), 9) <= 0:
            continue
        message = (
            f"run {row['run']} scored {cell(row['score'])}, and the runs of an earlier baseline "
            f"{cell(level)} on average. Its row does not show that, since a new baseline starts "
            f"at run {current[0]['run']} ({current[0]['reset']})"
        )
        resets = query.snapshot.entries(BaselineReset)
        own = [each for each in resets if {each.event.run, each.event.after} & {*figure.runs}]
        yield figure, citing(Finding("qualified", message), query.present, own)


def _periods(series: list[Row], last: str) -> list[list[Row]]:
    """The rows up to this run's, split at each reset."""
    periods: list[list[Row]] = [[]]
    for row in series:
        if row["reset"]:
            periods.append([])
        periods[-1].append(row)
        if row["run"] == last:
            return periods
    return [[]]
