from collections import defaultdict
from collections.abc import Sequence
from operator import itemgetter
from typing import Annotated

from typer import Option

from evalledger.cli.options import FormatOption, MetricsOption, View, with_flags
from evalledger.cli.terminal.formats import Format
from evalledger.cli.terminal.output import count, one_line, out
from evalledger.cli.terminal.tables import print_rows, write
from evalledger.ledger.errors import BadInput
from evalledger.projections.groups import grouped
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.diagnostics import CHECKS, Reference, diagnose
from evalledger.projections.tables.layout import Layout, cell, describe_relaxed, first_few

# How many items' correlations are shown among all the other checks.
FEW_ITEMS = 10


@with_flags
def diagnostics(
    view: View,
    metric: MetricsOption = None,
    check: Annotated[
        list[str] | None,
        Option(metavar="NAME", help=f"Only this check: {', '.join(CHECKS)}. May be repeated."),
    ] = None,
    reference: Annotated[
        str | None, Option(metavar="JUDGE", help="Add the others' agreement with this judge.")
    ] = None,
    independent: Annotated[
        bool, Option("--independent", help="The reference is independent human ratings.")
    ] = False,
    format: FormatOption = Format.table,
) -> None:
    """Judges' biases, and how reliable the instrument is."""
    if independent and reference is None:
        raise BadInput("--independent describes a reference. Name one with --reference JUDGE.")
    against = None if reference is None else Reference(reference, independent)
    checks = [name.casefold().replace("-", "_") for name in check or ()]
    with view.open() as query:
        rows = list(diagnose(query, metric or (), checks, against))
    if format != Format.table:
        return write("diagnostics", rows, format)
    instruments = grouped(((row["instrument"], row["rules"]), row) for row in rows)
    for number, own in enumerate(instruments.values()):
        if number:
            out()
        _show(own, every_item=bool(checks))
    return None if rows else out("These checks apply to none of the selected runs.")


def _show(rows: Sequence[Row], *, every_item: bool) -> None:
    first = rows[0]
    heading = "battery {battery}, rules {rules}, instrument {instrument}".format_map(first)
    out(one_line(f"{heading}, {count(first['runs'], 'run')} to {cell(first['date'])}"))
    if first["relaxed"]:
        out(one_line(f"* {describe_relaxed(first['relaxed'], first['rules'])}"))
    if first["scripted"]:
        out("* scripted models, not real ones")
    for check, (title, target) in CHECKS.items():
        if own := [row for row in rows if row["check"] == check]:
            out()
            valued = sorted((r for r in own if r["value"] is not None), key=itemgetter("value"))
            cut = check == "item_rest" and not every_item and len(valued) > FEW_ITEMS
            _section(valued[:FEW_ITEMS] if cut else own, f"{title} [{check}]", target)
            if cut:
                out(f"* the lowest {FEW_ITEMS} of {len(valued):,}; `--check {check}` lists all")


def _section(rows: Sequence[Row], title: str, target: str) -> None:
    """Findings without a value are said once for each reason, under those that have one."""
    found = [row for row in rows if row["value"] is not None]
    shared = rows[0]["check"] == "reference"
    layout = Layout(
        ["metric", target, "statistic", "over", "value", "95% interval", "n", "reading"],
        shared=["metric", "statistic", "over"],
        optional=["metric", "95% interval", "reading"],
        derived={
            target: lambda row: row["target"],
            "reading": lambda row: None if shared else row["note"],
        },
        notes=lambda row: [row["reason"], row["note"] if shared else None],
        keys=["metric", "target"],
    )
    if found:
        print_rows(layout, (row | {"relaxed": None, "scripted": None} for row in found), title)
    else:
        out(title)
    missing: dict[str, dict[str, None]] = defaultdict(dict)
    valued = {row["target"] for row in found}
    for row in rows:
        if row["value"] is None:
            label = row["target"] or f"over {row['over']}"
            # Where it has other figures, say which one it lacks.
            if row["target"] in valued or (found and row["target"] is None):
                label = f"{row['metric']} {label}"
            missing[row["reason"]][label] = None
    for reason, targets in missing.items():
        out(one_line(f"* no figure ({first_few(targets)}): {reason}"))
