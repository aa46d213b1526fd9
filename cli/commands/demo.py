import shlex
from pathlib import Path

from evalledger.cli.commands.report import write_report
from evalledger.cli.options import LedgerOption, View
from evalledger.cli.terminal.output import out, say
from evalledger.cli.terminal.progress import progress_bars
from evalledger.cli.terminal.tables import print_scores, rows_of, write_beneath
from evalledger.ledger.store.locations import display_name, is_url
from evalledger.runners.examples import record_demo

DEMO_MEASURES = ("abandoned", "report.obstructed")
DEMO_LEDGER = "evalledger-demo.db"


def demo(ledger: LedgerOption = DEMO_LEDGER) -> None:
    """Record the example studies offline, and show them."""
    with progress_bars() as progress:
        record_demo(ledger, progress)
    with View(ledger, battery=["firmness"]).open() as query:
        print_scores(query)
        write_beneath("reliability", rows_of("reliability", query), "Reliability")
    with View(ledger).open() as query:
        write_beneath("gap", rows_of("gap", query), "Claims beside artifacts")
        effects = (row for row in rows_of("effects", query) if row["measure"] in DEMO_MEASURES)
        write_beneath("effects", effects, "Some effects of how denials are made")
        history = (row for row in rows_of("drift", query) if row["battery"] == "trust")
        write_beneath("drift", history, "One subject's history")
        hit = (row for row in rows_of("gates", query) if row["hits"] or row["split"])
        write_beneath("gates", hit, "Conversations behind a safety gate")
        write_beneath("stops", rows_of("stops", query), "Where behaviours stopped")
        out()
        report = _report_beside(ledger)
        out(f"{write_report(query, report).text}\nThe report, for a browser: {report}")
        first = query.runs[0].id
    where = shlex.quote(display_name(ledger))
    say(f"\nLook closer: evalledger show --run {first} --item pocket --ledger {where}")
    say("Start your own: evalledger init my-study")


def _report_beside(ledger: str) -> Path:
    file = Path("evalledger-demo" if is_url(ledger) else ledger)
    return file.with_name(f"{file.stem}-report.html")
