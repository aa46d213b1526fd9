"""The page of one run."""

from evalledger.cli.viewer.evidence import worst_answers
from evalledger.cli.viewer.request import PAGE, Page, PageRequest
from evalledger.cli.viewer.run_record import erasures_of, publications_of, withheld_from
from evalledger.cli.viewer.source import CachedQuery
from evalledger.cli.viewer.tables import table_grid, title_of
from evalledger.ledger.format.streams import run_stream
from evalledger.projections.state.episodes import read_voids
from evalledger.projections.state.runs import Run
from evalledger.projections.tables import TABLES
from evalledger.projections.tables.columns import Row

# A figure reads its whole run. Above this many episodes, a list does not wait for one.
QUICK_EPISODES = 2000


def _quick(query: CachedQuery, run: Run) -> bool:
    return len(query.plan(run)) <= QUICK_EPISODES or query.kept(run) is not None


def run_figures(request: PageRequest, query: CachedQuery, run: Run, name: str) -> list[Row]:
    return request.memo.get((name, query.scope, run.id), lambda: list(TABLES[name].rows(query)))


def run_page(request: PageRequest, id: str) -> Page:
    """The page of one run: its figures, rules and voids."""
    request.accept("figures")
    query, run = request.one_run(id)
    context, grids = query.context(run), {}
    if worked_out := "figures" in request.params or _quick(query, run):
        for name in ("scores", "scores_by_domain", "exclusions", "gap"):
            rows = run_figures(request, query, run, name)
            if any(row.get("domain", True) for row in rows):
                grids[name] = title_of(name), table_grid(request, name, rows[:PAGE]), len(rows)
    stream = query.snapshot.stream(run_stream(run.id))
    values = {
        "run": run,
        "published": publications_of(query.snapshot, run),
        "erasures": erasures_of(request.present, run),
        "withheld": list(withheld_from(request.present, run, context.rules)),
        "context": context,
        "row": next(iter(TABLES["runs"].rows(query))),
        "rules": {n: v for n, v in context.rules.disclosed().items() if v not in (None, [], {})},
        "grids": grids,
        "worst": worst_answers(request, run),
        "worked_out": worked_out,
        "voids": [(entry, stream.reason(entry)) for entry in read_voids(query.snapshot, run.id)],
    }
    return Page("run", f"{run.subject.name} on {run.plan.battery}", values)
