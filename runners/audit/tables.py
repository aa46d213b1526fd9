"""The audit as two tables. They need a replay, so they are here and not in `projections/`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache

from evalledger.projections.audit.shown import whole_table
from evalledger.projections.query import Query
from evalledger.projections.state.publications import SCORES_TABLE, read_publications
from evalledger.projections.tables import TABLES
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Row, Table
from evalledger.projections.tables.layout import Layout, names
from evalledger.runners.audit.figures import AuditedFigure, audit_figures
from evalledger.runners.audit.verify import verify

# The weakest evidence first.
_ORIGINS = ("import", "python", "proxy", "run")


def figure_rows(figures: Iterable[AuditedFigure]) -> Iterator[Row]:
    """The rows of `audit`."""
    for figure in figures:
        publication, stated, runs = figure.publication, figure.stated, figure.runs
        table = publication.table if publication else SCORES_TABLE
        # The bounds in a row of `drift` are its score's, and its figure is a change.
        bounds = figure.scores or ({} if whole_table(table) == "drift" else stated.cells)
        named = stated.cells.get("subject")
        subjects = [run.subject for run in runs if named in (None, run.subject.name)]
        yield {
            "name": publication and publication.name,
            "run": _listed(stated.runs),
            "subject": named or _listed(each.name for each in subjects),
            "metric": stated.metric,
            "published": None if stated.value is None else float(stated.value),
            "as_planned": None if figure.as_planned is None else float(figure.as_planned),
            **{end: bounds.get(end) for end in ("worst", "best")},
            "origin": min((run.origin for run in runs), key=_ORIGINS.index, default=None),
            "level": figure.level,
            "verdict": figure.verdict,
            "findings": _listed(found.check for found in figure.findings),
            "table": table,
            "figure": None if table == SCORES_TABLE else stated.label,
            "model": _listed(each.model for each in subjects if each.model),
            "battery": _listed(run.plan.battery for run in runs),
            "rules": _listed(run.rules for run in runs),
            "position": publication and publication.size,
            "relaxed": figure.scores.get("relaxed"),
            "scripted": any(run.scripted for run in runs),
        }


def finding_rows(figures: Iterable[AuditedFigure]) -> Iterator[Row]:
    """The rows of `audit --by finding`. Many rows of one table can share a finding."""
    seen = set()
    for figure in figures:
        name = figure.publication and figure.publication.name
        for found in figure.findings:
            finding = found.finding
            metric = finding.metric or figure.stated.metric
            if (name, metric, found) in seen:
                continue
            seen.add((name, metric, found))
            positions = filter(None, (finding.position, *finding.other_positions))
            yield {
                "name": name,
                "run": found.run or _listed(figure.stated.runs),
                "metric": metric,
                "check": found.check,
                "effect": finding.effect,
                "detail": finding.message,
                "verdict": found.verdict,
                "author": finding.author,
                "reason": finding.reason,
                "events": _listed(map(str, positions)),
            }


def _listed(words: Iterable[str]) -> str | None:
    return " ".join(dict.fromkeys(words)) or None


def _audited(query: Query, *, unpublished: bool) -> list[AuditedFigure]:
    if not (unpublished or read_publications(query.snapshot)):
        return []
    return audit_figures(query, verify(query.present), unpublished=unpublished)


def _source(
    rows: Callable[[Iterable[AuditedFigure]], Iterator[Row]],
) -> Callable[[Query], Iterator[Row]]:
    return lambda query: rows(_audited(query, unpublished=bool(query.selection.runs)))


_NAME = Column("name", "text", "The publication's name; null for a figure that is not published.")

AUDIT_BY_FINDING = Table(
    "audit_by_finding",
    "One row per finding of the audit.",
    (
        _NAME,
        c.RUN,
        c.METRIC,
        Column("check", "text", "The check that found it."),
        Column("effect", "number", "By how many points the score is higher because of it."),
        Column("detail", "text", "The facts."),
        Column("verdict", "text", "`fault`, `unchecked` or `qualified`."),
        Column("author", "text", "Who decided, where it was a decision."),
        Column("reason", "text", "The reason that they gave."),
        Column("events", "text", "The positions of its events, for `log --at`."),
    ),
    _source(finding_rows),
    key=names("name, run, metric, check, detail"),
    layout=Layout(
        names("name, run, metric, check, effect, detail, author, reason"),
        shared=["name", "metric"],
        optional=["name", "effect", "author", "reason"],
    ),
)

AUDIT = Table(
    "audit",
    "One row per published figure, with the audit's verdict.",
    (
        _NAME,
        Column("run", "text", "The id of each run that it rests on."),
        c.SUBJECT,
        c.METRIC,
        Column("published", "number", "As published or, if it is not, as it stands."),
        Column("as_planned", "number", "With every later choice undone. Null if not on record."),
        *c.WORST_AND_BEST,
        Column("origin", "text", "Who made the calls: `run`, `proxy`, `python` or `import`."),
        Column("level", "text", "`unregistered`, `registered` or `witnessed`."),
        Column("verdict", "text", "`clean`, `qualified`, `unchecked` or `fault`."),
        Column("findings", "text", "The checks that found something."),
        Column("table", "text", "The table that it is a row of."),
        Column("figure", "text", "Which row, in a table other than `scores`."),
        Column("model", "text", "The model that each subject was declared to run on."),
        c.BATTERY,
        c.RULES,
        Column("position", "integer", "`--as-of` this many events gives the figure again."),
        *c.LABELS,
    ),
    _source(figure_rows),
    key=names("name, run, metric, figure"),
    layout=Layout(
        names(
            "name, run, subject, model, battery, metric, figure, published, as_planned, worst, "
            "best, origin, level, verdict, findings"
        ),
        shared=["name", "battery", "metric", "origin", "level"],
        optional=["model", "metric", "figure", "findings"],
        derived={
            # A subject's name is the publisher's to choose, and may suggest another model.
            "model": lambda row: None if row["model"] == row["subject"] else row["model"],
            "name": lambda row: row["name"] or "(unpublished)",
            "run": lambda row: f"{n:,} runs" if (n := len(row["run"].split())) > 2 else row["run"],
        },
        keys=["name", "run"],
    ),
    by={"finding": AUDIT_BY_FINDING},
)

ALL_TABLES = TABLES | {table.name: table for table in (AUDIT, AUDIT_BY_FINDING)}


def for_export(query: Query) -> list[Table]:
    """Both tables from one audit, which covers published figures alone whatever the filters."""
    recorded = Query(query.present, query.selection, as_of=query.snapshot)
    figures = cache(lambda: _audited(recorded, unpublished=False))
    return [
        replace(AUDIT, source=lambda _: figure_rows(figures())),
        replace(AUDIT_BY_FINDING, source=lambda _: finding_rows(figures())),
    ]
