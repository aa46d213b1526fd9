"""Reading a table of labels, all of it before anything is recorded."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import MAX_SCORE
from evalledger.projections.query import ScoredRun
from evalledger.projections.rules.rule_set import OVERALL
from evalledger.projections.state.episodes import Episode
from evalledger.projections.state.runs import did_you_mean
from evalledger.projections.statistics.intervals import Range
from evalledger.projections.statistics.means import PASS_FAIL
from evalledger.runners.decisions.decision import require_name
from evalledger.runners.decisions.labels.draw import metrics_to_label
from evalledger.runners.decisions.labels.rows import EpisodeFinder
from evalledger.runners.decisions.labels.sheet import describe_range, range_of
from evalledger.runners.files.tables.spellings import MISSING, name_key, parse_flag
from evalledger.runners.files.tables.table import Row, Table

EXPECTED = ("key", "item", "metric", "label")
_PEOPLE = ("labeller", "labeler", "rater", "annotator")


class ReadLabel(NamedTuple):
    episode: Episode
    metric: str
    person: str
    value: float
    line: int


@dataclass
class ReadLabels:
    labels: list[ReadLabel] = field(default_factory=list)
    # The range of each metric that has a label.
    scales: dict[str, Range | None] = field(default_factory=dict)
    blank: int = 0
    of_other_subjects: int = 0


def read_sheet(table: Table, scored: ScoredRun, metric: str | None, author: str) -> ReadLabels:
    """The labels in a column `label`, or in a column for each metric.

    `metric` keeps only that one's. `author` gave the labels whose row names nobody.
    """
    author = require_name(author, "--author")
    defaults = metrics_to_label(scored, [metric] if metric else [])
    item, columns = table.find("item"), _label_columns(table, scored, defaults, metric)
    if item is None or not columns:
        raise BadInput(
            f"{table.path}: labels need the columns `item` and `label`. It has: "
            f"{', '.join(table.headers[:12])}."
        )
    finder, found = EpisodeFinder(scored, table, item), ReadLabels()
    subject, person = table.find("subject"), next(filter(None, map(table.find, _PEOPLE)), None)
    # A row of totals names no item of the run, and is refused for that.
    for row in table.rows(summaries=None):
        if subject and name_key(row.name(subject) or "") not in (
            "",
            name_key(scored.run.subject.name),
        ):
            found.of_other_subjects += 1
            continue
        for header, fixed in columns.items():
            if (row.name(header) or "").lower() in MISSING:
                found.blank += 1
                continue
            episode, own = finder.find(row), fixed or _metric(table, row, scored)
            if metric not in (None, own):
                continue
            if episode.end is None:
                raise row.refusal(item, "has not been run yet, so it has no answer to label.")
            if own not in found.scales:
                found.scales[own] = range_of(scored, own)
            _require_same_scale(table, row, found.scales[own])
            name = person and row.group(person)
            name = require_name(name, row.where) if name else author
            value = _value(row, header, found.scales[own])
            found.labels.append(ReadLabel(episode, own, name, value, row.line))
    if not found.labels:
        whose = f" for {scored.run.subject.name}" if found.of_other_subjects else ""
        raise BadInput(
            f"{table.path} has no label{whose}. Fill in its column `label`, and save it."
        )
    found.labels = list(_distinct(table, found.labels))
    return found


def _label_columns(
    table: Table, scored: ScoredRun, defaults: Sequence[str], only: str | None
) -> Mapping[str, str | None]:
    """Each column of labels, with its metric unless the rows name that."""
    if (label := table.find("label")) is None:
        # A column `score` is more likely the judge's, and would agree with the judge perfectly.
        metrics = [m for m in ([only] if only else scored.context.metrics) if m != OVERALL]
        return {header: metric for metric in metrics if (header := table.find(metric))}
    if table.find("metric"):
        return {label: None}
    if len(defaults) > 1:
        raise BadInput(
            f"{table.path} does not say which metric its labels are for: {', '.join(defaults)}. "
            "Add a column `metric`, or give --metric."
        )
    return {label: defaults[0]}


def _metric(table: Table, row: Row, scored: ScoredRun) -> str:
    header, metrics = table.find("metric") or "", scored.context.metrics
    written = (row.name(header) or "").removeprefix("'")
    alike = [metric for metric in metrics if name_key(metric) == name_key(written)]
    if written in metrics or len(alike) == 1:
        return written if written in metrics else alike[0]
    if not written and len(metrics) == 1:
        return metrics[0]
    hint = did_you_mean(written, metrics)
    raise row.refusal(header, f"is not a metric of run {scored.run.id}. {hint}")


def _require_same_scale(table: Table, row: Row, bounds: Range | None) -> None:
    """The run may have been restated while people had the sheet."""
    header, scale = table.find("scale"), describe_range(bounds)
    stated = ((header and row.name(header)) or "").removeprefix("'").lower()
    if header and " to " in stated and stated.split(",")[0] != scale.split(",")[0]:
        raise row.refusal(header, f"is not the metric's present scale, which is {scale}.")


def _value(row: Row, header: str, bounds: Range | None) -> float:
    text, scale = row.name(header) or "", describe_range(bounds)
    try:
        passed = parse_flag(text)
    except ValueError:
        value = row.number(header)
    else:
        # On a scale of 1 to 5, reading `pass` as 1 would make it the lowest grade.
        if text.isalpha() and bounds != PASS_FAIL:
            raise row.refusal(header, f"is a word, but this metric's labels are {scale}.")
        value = float(passed)
    lowest, highest = bounds or (-MAX_SCORE, MAX_SCORE)
    if value is None or not lowest <= value <= highest:
        raise row.refusal(header, f"is outside the scale, which is {scale}.")
    return value


def _distinct(table: Table, labels: Sequence[ReadLabel]) -> Iterator[ReadLabel]:
    """Each label once. Two that disagree are refused, since rows have no order in time."""
    seen: dict[tuple[int, str, str], ReadLabel] = {}
    for label in labels:
        first = seen.setdefault((label.episode.number, label.metric, label.person), label)
        if first.value != label.value:
            raise BadInput(
                f"{table.path}, line {label.line}: item {label.episode.plan.item} has the label "
                f"{label.value:g} here, and {first.value:g} on line {first.line}. Keep one, or "
                "say who gave each in a column `labeller`."
            )
        if first is label:
            yield label
