"""An audit's findings as prose, since each is a few sentences long."""

from collections.abc import Iterable, Iterator
from textwrap import fill

from evalledger.cli.terminal.output import one_line
from evalledger.projections.groups import grouped
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.layout import first_few

_WIDTH = 100


def finding_lines(rows: Iterable[Row]) -> Iterator[str]:
    """A paragraph for each finding. Metrics that share one are named together."""
    alike = grouped((tuple(v for k, v in row.items() if k != "metric"), row) for row in rows)
    for group in alike.values():
        row, metrics = group[0], [each["metric"] for each in group if each["metric"]]
        about = ", ".join(filter(None, (row["name"], f"run {row['run']}", first_few(metrics))))
        effect = "" if row["effect"] is None else f", effect {row['effect']:+.3f}"
        yield one_line(f"{row['check']} ({row['verdict']}{effect}): {about}")
        yield _indented(f"{row['detail'][:1].upper()}{row['detail'][1:].rstrip('.')}.")
        if row["author"]:
            yield _indented(f"By {row['author']}: {row['reason']}")
        if positions := (row["events"] or "").split():
            yield _indented(f"Events: {first_few(positions, 10)}")


def _indented(text: str) -> str:
    return fill(
        one_line(text), _WIDTH, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
    )
