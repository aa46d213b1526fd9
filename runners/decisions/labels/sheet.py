"""The blind sheet of a draw: what a judge was shown, and an empty column for the label."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from evalledger.ledger.events import SampleDrawn
from evalledger.ledger.events.definitions import own_rubrics
from evalledger.ledger.format.streams import battery_stream, episode_stream
from evalledger.projections.groups import grouped
from evalledger.projections.query import Query, ScoredRun
from evalledger.projections.rules.rule_set import OVERALL
from evalledger.projections.scoring.items import planned_items, score_range
from evalledger.projections.state.items import description
from evalledger.projections.state.labels import random_order
from evalledger.projections.state.placeholders import fill, names_in
from evalledger.projections.state.prompts import item_values
from evalledger.projections.statistics.intervals import Range
from evalledger.projections.statistics.means import PASS_FAIL
from evalledger.runners.decisions.blind import BlindReader
from evalledger.runners.decisions.labels.draw import needs_label
from evalledger.runners.graders.rubric import SHOWN
from evalledger.runners.items.checklist import Element

# Excel holds 32,767 UTF-16 units in a cell, and a character may take two.
MAX_CELL_CHARACTERS = 16_000
_ALWAYS = ("key", "item", "label")
_HOW_TO_SCORE = (
    "The label is the weight of the points met, less that of the traps met, as a percentage of "
    "the weight of all points. It is never under 0."
)


class Sheet(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[dict[str, str]]


def row_key(run: str, episode: int) -> str:
    """Names an episode in a way that no spreadsheet takes for a number or a date."""
    return f"run-{run}-{episode}"


def range_of(scored: ScoredRun, metric: str) -> Range | None:
    """The range that the metric's labels must lie in."""
    return score_range(planned_items(scored.of(metric)), scored.context.rules_for(metric))


def describe_range(bounds: Range | None) -> str:
    if bounds is None:
        return "a number"
    return f"{bounds[0]:g} to {bounds[1]:g}" + (", or fail and pass" if bounds == PASS_FAIL else "")


def blind_sheet(query: Query, scored: ScoredRun, draw: SampleDrawn) -> Sheet:
    """A row for each drawn episode and metric, in the order of the draw."""
    run, snapshot = scored.run, query.snapshot
    reader = BlindReader(snapshot, run)
    episodes = grouped((episode.plan.item, episode) for episode in scored.episodes)
    repeated = any(episode.plan.repeat != 1 for episode in scored.episodes)
    scales = {metric: describe_range(range_of(scored, metric)) for metric in draw.metrics}
    rows = []
    for item in random_order(snapshot, run.id)[: draw.items]:
        rubrics = {metric: _rubric(query, scored, metric, item) for metric in draw.metrics}
        for episode in episodes[item]:
            stream = snapshot.stream(episode_stream(run.id, episode.number))
            defined = reader.shared.item(episode.plan) or {}
            described, turns = description(stream, defined), list(reader.turns(episode))
            shown = dict(_shown(turns, described))
            values = {"prompt": dict(turns).get("user", "")}
            values |= item_values(item, episode.plan.domain, described)
            rows += [
                {
                    "key": row_key(run.id, episode.number),
                    "item": item,
                    "repeat": str(episode.plan.repeat) if repeated else "",
                    "condition": episode.plan.condition or "",
                    "metric": metric,
                    "scale": scales[metric],
                    "label": "",
                    **shown,
                    "rubric": _filled(rubrics[metric], values),
                    "checklist": _checklist(defined) if metric == OVERALL else "",
                }
                for metric in draw.metrics
                if needs_label(scored, episode, metric)
            ]
    return _fitted(rows)


def _rubric(query: Query, scored: ScoredRun, metric: str, item: str) -> Mapping[str, Any]:
    panel = scored.context.for_metric(metric)
    if metric not in panel.judged or panel.run.rubric is None:
        return {}
    battery = battery_stream(scored.run.plan.battery)
    defined = query.snapshot.numbered(battery, panel.run.rubric)
    edition = own_rubrics(defined.event if defined else None).get(item, panel.run.rubric)
    return query.snapshot.content(battery, edition, "rubric") or {}


def _filled(rubric: Mapping[str, Any], values: Mapping[str, Any]) -> str:
    """With the item's values, as the judge had it. The subject's work has columns of its own."""
    text = str(rubric.get("text", ""))
    if not rubric.get("is_template"):
        return text
    absent = {name: f"[{name}]" for name in names_in(text)}
    return fill(text, absent | {name: value for name, value in values.items() if name not in SHOWN})


def _checklist(item: Mapping[str, Any]) -> str:
    elements = [Element.model_validate(each) for each in item.get("checklist", ())]
    lines = [
        f"{'Point' if each.point else 'Trap'}, weight {each.weight:g}: {each.text}"
        for each in elements
    ]
    return "\n".join([*lines, _HOW_TO_SCORE]) if lines else ""


def _shown(
    turns: Sequence[tuple[str, str]], described: Mapping[str, Any]
) -> Iterator[tuple[str, str]]:
    if [role for role, _ in turns] in (["user", "assistant"], ["assistant"]):
        said = dict(turns)
        yield from (("prompt", said.get("user", "")), ("response", said["assistant"]))
        turns = []
    else:
        yield from (("prompt", ""), ("response", ""))
    yield "conversation", "\n\n".join(f"{role}: {text}" for role, text in turns)
    target = described.get("target")
    targets = target if isinstance(target, list) else [] if target is None else [target]
    yield "target", "\n".join(map(str, targets))


def _fitted(rows: Sequence[dict[str, str]]) -> Sheet:
    """Leaves out empty columns, and continues a long text in further ones."""
    parts = {}
    for name in rows[0] if rows else _ALWAYS:
        longest = max((len(row[name]) for row in rows), default=0) or int(name in _ALWAYS)
        for number, start in enumerate(range(0, longest, MAX_CELL_CHARACTERS), 1):
            header = name if number == 1 else f"{name} {number}"
            parts[header] = name, slice(start, start + MAX_CELL_CHARACTERS)
    cut = [{header: row[name][part] for header, (name, part) in parts.items()} for row in rows]
    return Sheet(list(parts), cut)
