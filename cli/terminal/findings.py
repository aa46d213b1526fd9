"""An audit's findings as prose, since each is a few sentences long."""

from collections.abc import Iterable, Iterator
from textwrap import fill

from evalledger.cli.terminal.output import one_line
from evalledger.projections.groups import grouped
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.layout import first_few

_WIDTH = 100
BEYOND_ANY_RECORD = """No record can show:
  That a provider really sent a reply, or which model was behind an address.
  That a call which a server turned down, or a reply that was cut off, hid no wrong answer.
  That there were no trial runs outside this ledger, on reworded items, or under other names.
  That the items, prompts, rubric and planned rules measure what is claimed."""
FORKS = "  Without a witness, that this is not the best of several copies of the ledger."


def merged_findings(rows: Iterable[Row]) -> Iterator[tuple[Row, list[str]]]:
    """Each finding once, with the metrics that share it."""
    alike = grouped((tuple(v for k, v in row.items() if k != "metric"), row) for row in rows)
    for group in alike.values():
        yield group[0], [each["metric"] for each in group if each["metric"]]


def as_sentence(detail: str) -> str:
    """A finding's facts, with a capital and a full stop."""
    return f"{detail[:1].upper()}{detail[1:].rstrip('.')}."


def finding_lines(rows: Iterable[Row]) -> Iterator[str]:
    """A paragraph for each finding. Metrics that share one are named together."""
    for row, metrics in merged_findings(rows):
        about = ", ".join(filter(None, (row["name"], f"run {row['run']}", first_few(metrics))))
        effect = "" if row["effect"] is None else f", effect {row['effect']:+.3f}"
        yield one_line(f"{row['check']} ({row['verdict']}{effect}): {about}")
        yield _indented(as_sentence(row["detail"]))
        if row["author"]:
            yield _indented(f"By {row['author']}: {row['reason']}")
        if positions := (row["events"] or "").split():
            yield _indented(f"Events: {first_few(positions, 10)}")


def _indented(text: str) -> str:
    return fill(
        one_line(text), _WIDTH, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
    )
