"""The commands by which people restate, strike and publish figures."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

from typer import Argument, Option

from evalledger.cli.commands.tables import ByItemOption, rows_of, write
from evalledger.cli.options import (
    AuthorOption,
    Filters,
    Format,
    FormatOption,
    MetricsOption,
    ReasonOption,
    RepeatOption,
    author_of,
    decision,
    with_flags,
)
from evalledger.cli.terminal.output import count, say
from evalledger.ledger.errors import BadInput

if TYPE_CHECKING:
    from evalledger.projections.query import Query


def _published(query: "Query", runs: Collection[str]) -> str:
    """The names of the publications that hold a figure of these runs."""
    from evalledger.ledger.events import FiguresPublished

    found = (entry.event for entry in query.snapshot.entries(FiguresPublished))
    return ", ".join(each.name for each in found if any(f.run in runs for f in each.figures))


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
    from evalledger.projections.state.runs import did_you_mean
    from evalledger.projections.tables.restatements import by_item, proposed, recorded_as, summary
    from evalledger.runners.decisions import restate as restating

    table = f"restatements_by_{by}" if by else "restatements"
    decided = None if dry_run else decision(author, reason)
    with filters.under(rules).open() as query:
        adopted = query.require_preview()
        runs = restating.to_restate(query, adopted, rubric, every=every)
        if not runs:
            say(f"The runs are already under {adopted.label}. Nothing was written.")
            return None if format == Format.table else write(table, [], format)
        # Worked out first: rules that cannot be applied to a run must not be adopted for it.
        restatement = proposed(query, runs, rubric)
        rows = summary(restatement)
        if decided:
            with filters.writer() as ledger:
                entry = restating.restate(ledger, query, runs, adopted, decided, rubric)
            made = recorded_as(entry, decided.reason)
            rows = [row | made for row in rows]
            restatement.about.update(made)
        write(table, by_item(restatement) if by else rows, format)
        stale = _published(query, {run.id for run in runs})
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


@with_flags
def void(
    filters: Filters,
    reason: ReasonOption,
    item: Annotated[str | None, Option(metavar="ID", help="By default, the whole run.")] = None,
    repeat: RepeatOption = None,
    condition: Annotated[str | None, Option(metavar="NAME", help="Only this condition.")] = None,
    metric: MetricsOption = None,
    lift: Annotated[bool, Option("--lift", help="Undo such a void.")] = False,
    author: AuthorOption = None,
) -> None:
    """Strike an item or a run by hand, or lift that."""
    from evalledger.runners.decisions.void import in_condition, record_void

    decided = decision(author, reason)
    if item is not None and not item.strip():
        raise BadInput("--item is empty. To strike a whole run, leave the flag out.")
    if not (filters.run or (item and (filters.subject or filters.battery))):
        raise BadInput("Say what to strike: --run, or --item with --subject or --battery.")
    if repeat is not None and not item:
        raise BadInput("--repeat needs --item.")
    with filters.under(None).open() as query:
        found = query.find(item, repeat) if item else [(run, run.episodes) for run in query]
        found = found if condition is None else in_condition(found, condition)
        rulings = [record_void(query, *each, metric or (), decided, lift=lift) for each in found]
        struck = (run.run.id for (run, _), (_, n) in zip(found, rulings, strict=True) if n)
        stale = _published(query, set(struck))
    changed = sum(number for _, number in rulings)
    if lift and not changed:
        raise BadInput("Nobody has struck these. A void that follows from a rule needs `restate`.")
    if not changed:
        return say("Nothing is left to strike here. Nothing was written.")
    with filters.writer() as ledger:
        ledger.commit(*(stream for stream, _ in rulings))
    if stale:
        say(f"This bears on figures published as: {stale}. `publications` shows them then and now.")
    return say(f"{'Lifted the void on' if lift else 'Struck'} {count(changed, 'measurement')}.")


@with_flags
def publish(
    filters: Filters,
    name: Annotated[str, Argument(metavar="NAME", help="Used once.")],
    checkpoint: Annotated[
        Path | None, Option(metavar="FILE", help="Where to write it; by default NAME.checkpoint.")
    ] = None,
    allow_low_coverage: Annotated[
        bool, Option("--allow-low-coverage", help="Publish all the same, and record that.")
    ] = False,
    allow_escalations: Annotated[
        bool, Option("--allow-escalations", help="Publish though rulings are outstanding.")
    ] = False,
    author: AuthorOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Record figures as published, and sign a checkpoint."""
    from evalledger.cli.commands.proofs import checkpoint_for, signer
    from evalledger.projections.audit.publications import Caveat
    from evalledger.runners.decisions.publish import publication

    flags: dict[Caveat, bool] = {
        "low_coverage": allow_low_coverage,
        "escalations": allow_escalations,
    }
    allowed = [caveat for caveat, given in flags.items() if given]
    path = checkpoint or Path(re.sub(r"[^\w.-]+|^\.", "-", name.strip())[:200] + ".checkpoint")
    with filters.under(None).open() as query:
        stream = publication(query, name, author_of(author), allowed)
    signer()
    with filters.writer() as ledger, _new_file(path) as file:
        ledger.commit(stream)
        with ledger.snapshot() as snapshot:
            file.write(checkpoint_for(snapshot).encode())
    with filters.under(None).open() as query:
        rows = [row for row in rows_of("publications", query) if row["name"] == name.strip()]
    write("publications", rows, format)
    say(f"Hand out {path} with the figures. Auditors need your `evalledger key` by another route.")


@contextmanager
def _new_file(path: Path) -> Iterator[BinaryIO]:
    """Made before anything is recorded, and never over another file."""
    try:
        file = path.open("xb")
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}. Name another file with --checkpoint.") from None
    try:
        with file:
            yield file
    except BaseException:
        path.unlink()
        raise
