"""The metrics' definitions, which a report carries only when it is asked to."""

from typing import NamedTuple

from evalledger.ledger.errors import BadInput
from evalledger.ledger.format.streams import battery_stream
from evalledger.projections.groups import grouped
from evalledger.projections.query import Query
from evalledger.runners.graders.definitions import metric_definitions
from evalledger.runners.graders.rubric import Rubric


class Defined(NamedTuple):
    """The definitions under which some runs were graded."""

    battery: str
    runs: list[str]
    meanings: dict[str, str]


def read(query: Query) -> list[Defined]:
    """The definitions in each rubric that counts for a metric of the selected runs."""
    uses = []
    for context in (query.context(run) for run in query.subjects_runs if run.counts):
        editions = grouped((context.for_metric(m).run.rubric, m) for m in context.by_any_panel)
        battery = context.run.plan.battery
        uses += [((battery, e, tuple(m)), context.run.id) for e, m in editions.items() if e]
    found = []
    for (battery, edition, metrics), runs in grouped(uses).items():
        meanings = _meanings(query, battery, edition)
        if shown := {name: meaning for name, meaning in meanings.items() if name in metrics}:
            found.append(Defined(battery, runs, shown))
    if not found:
        raise BadInput("--definitions: no selected run has a rubric with `metrics`. Leave it out.")
    return found


def _meanings(query: Query, battery: str, edition: int) -> dict[str, str]:
    stream = query.snapshot.stream(battery_stream(battery))
    rubric = Rubric.model_validate(stream.require(stream.at(edition), "rubric"))
    if (meanings := metric_definitions(rubric)) is None:
        raise BadInput(
            f"--definitions: the rubric of {battery} repeats a heading or a line that starts a "
            "definition, so they cannot be told from its other text. Leave it out."
        )
    return meanings
