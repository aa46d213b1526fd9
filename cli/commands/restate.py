from typing import Annotated

from typer import Argument, Option

from evalledger.cli.authors import AuthorOption, decision
from evalledger.cli.options import ByItemOption, Filters, FormatOption, with_flags
from evalledger.cli.terminal.formats import Format
from evalledger.cli.terminal.output import count, say
from evalledger.cli.terminal.tables import write
from evalledger.projections.state.runs import did_you_mean
from evalledger.projections.tables.publications import publication_names
from evalledger.projections.tables.restatements import proposed, recorded_as
from evalledger.runners.decisions.restate import restate as record_restatement
from evalledger.runners.decisions.restate import to_restate


@with_flags
def restate(
    filters: Filters,
    rules: Annotated[str, Argument(metavar="RULES", help="A file, or NAME@VERSION.")],
    reason: Annotated[str, Option(metavar="TEXT", help="Why. It is public.")] = "",
    author: AuthorOption = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show it, and write nothing.")] = False,
    every: Annotated[bool, Option("--all", help="Every run, whatever its rules.")] = False,
    rubric: Annotated[
        int | None, Option(metavar="EDITION", help="By default, each run's latest rubric.")
    ] = None,
    by: ByItemOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Move runs to another rule set, and show what changes."""
    table = f"restatements_by_{by}" if by else "restatements"
    decided = None if dry_run else decision(author, reason)
    with filters.under(rules).open() as query:
        adopted = query.require_preview()
        runs = to_restate(query, adopted, rubric, every=every)
        if not runs:
            say(f"The runs are already under {adopted.label}. Nothing was written.")
            return None if format == Format.table else write(table, [], format)
        # Worked out first: rules that cannot be applied to a run must not be adopted for it.
        restatement = proposed(query, runs, rubric)
        rows = restatement.summary()
        if decided:
            with filters.writer() as ledger:
                entry = record_restatement(ledger, query, runs, adopted, decided, rubric)
            made = recorded_as(entry, decided.reason)
            rows = [row | made for row in rows]
            restatement.about.update(made)
        write(table, restatement.by_item() if by else rows, format)
        stale = publication_names(query, {run.id for run in runs})
    if stale:
        say(f"This {'would supersede' if dry_run else 'supersedes'} figures published as: {stale}.")
    judges = {name for run in runs for name in run.panel.judges}
    for name in adopted.seats or () if judges else ():
        if name not in judges:
            say(f"No selected run has a grade from {name!r}. {did_you_mean(name, judges)}")
    if any(row["n_after"] < row["n_before"] for row in rows):
        fetch = (
            "; `judge STUDY` fetches missing grades"
            if any(r.judged and not r.plan.imported for r in runs)
            else ""
        )
        say(f"Fewer items are measured. `exclusions` says why{fetch}.")
    done = f"Restated {count(len(runs), 'run')} under {adopted.label}."
    return say("Nothing was written." if dry_run else done)
