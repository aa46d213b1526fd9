from collections.abc import Sequence
from typing import Annotated

from typer import Option

from evalledger.cli.options import MetricsOption, RepeatOption, View, with_flags
from evalledger.cli.signing import checkpoint_for
from evalledger.cli.terminal.output import count, one_line, out
from evalledger.cli.terminal.tables import print_rows
from evalledger.cli.terminal.transcript import print_checklist, print_marking
from evalledger.ledger.errors import BadInput
from evalledger.ledger.format.streams import episode_stream, run_stream
from evalledger.ledger.prove import inclusion_proof
from evalledger.projections.query import Query, ScoredRun, require_metrics
from evalledger.projections.scoring.combine import STATUSES
from evalledger.projections.scoring.figures import figure
from evalledger.projections.scoring.items import weight_of
from evalledger.projections.scoring.measure import measure
from evalledger.projections.state.episodes import Episode, read_voids
from evalledger.projections.state.transcripts import SharedText
from evalledger.projections.tables.columns import placed
from evalledger.projections.tables.layout import (
    Layout,
    bounds_beside,
    cell,
    describe_relaxed,
    interval,
    names,
)
from evalledger.projections.tables.measurements import grades_of
from evalledger.projections.tables.scores import score_row
from evalledger.projections.tables.void_reasons import full_reason, measurement_row


@with_flags
def explain(
    view: View,
    metric: MetricsOption = None,
    item: Annotated[str | None, Option(metavar="ID", help="Go down to this item's events.")] = None,
    repeat: RepeatOption = None,
    proof: Annotated[
        bool, Option("--proof", help="Add an inclusion proof for each grade.")
    ] = False,
) -> None:
    """How a figure came about."""
    with view.open() as query:
        found = (
            query.find(item, repeat)
            if item
            else [(run, run.episodes) for run in query.with_votes()]
        )
        if not found:
            raise BadInput("No run fits these filters at this point. `evalledger runs` lists them.")
        known = {name for measured, _ in found for name in measured.context.metrics}
        require_metrics(metric or (), known)
        for run in (measured.run for measured, _ in found if not measured.context.metrics):
            out(f"{run.id} has no scores yet. `evalledger judge FILE --run {run.id}` grades it.\n")
        positions: set[int] = set()
        for measured, episodes in found:
            for name in measured.context.metrics:
                if not metric or name in metric:
                    _figure(query, measured, name)
                    positions |= _measurements(query, measured, episodes, name)
            for episode in episodes if item else ():
                _events(query, measured, episode)
        if proof:
            _proofs(query, sorted(positions))


def _figure(query: Query, measured: ScoredRun, metric: str) -> None:
    row, run, seating = score_row(measured, metric), measured.run, measured.context.seating
    statuses = ", ".join(f"{row[status]} {status}" for status in STATUSES if row[status])
    statuses += f"; {row['settled']:,} settled by a person" if row["settled"] else ""
    bounds = " and ".join(f"{name} {cell(row[name])}" for name in bounds_beside(row, "score"))
    lines = [
        f"{run.id} {run.subject.name}, {metric} = {cell(row['score'])} {interval(row) or ''}",
        *filter(None, [bounds and f"{bounds}, whatever is in its {count(row['gaps'], 'gap')}"]),
        f"from the first {count(query.snapshot.size, 'event')}, under {row['rules']}, "
        f"method {row['method_version']}: {row['method']}",
        f"over {count(row['n'], 'item')}; {count(row['planned'], 'episode')} planned: {statuses}",
        *filter(None, (row["reason"], row["notes"], row["scripted"] and "scripted models")),
        *filter(None, [row["relaxed"] and describe_relaxed(row["relaxed"], row["rules"])]),
        *(f"restated from {rules} at position {position}" for position, rules in run.earlier),
    ]
    if run.pairwise:
        lines.insert(1, "this is the share of the votes for the answer that was shown first")
    if "weighting" in measured.rules.protected:
        lines.append("the domains' weights are protected")
    elif measured.rules.weighting != "item":
        shares = figure(measured.of(metric), measured.rules).weights.items()
        lines.append("weights: " + ", ".join(f"{d or 'no domain'} {w:.6g}" for d, w in shares))
    if metric in measured.context.judged:
        size = measured.rules.panel_size
        how = f"{size} drawn for each {measured.rules.panel_per} from" if size else "seats"
        lines.append(f"{how}: {', '.join(seating.counted) or 'none'}")
    for judge, substitute in seating.recused.items():
        seat = f"{substitute} takes the seat" if substitute else "the seat is empty"
        lines.append(f"{judge} is recused ({measured.rules.recusal}); {seat}")
    stream = query.snapshot.stream(run_stream(run.id))
    for entry in read_voids(query.snapshot, run.id):
        what = f"position {entry.position}, {entry.event.TYPE} by {entry.event.author}"
        lines.append(f"{what}: {stream.reason(entry)}")
    out("\n  ".join(map(one_line, lines)) + "\n")


def _measurements(
    query: Query, measured: ScoredRun, episodes: Sequence[Episode], metric: str
) -> set[int]:
    """Prints them, and gives the positions of their grades."""
    rows, positions = [], set()
    weighted = any(episode.plan.weight for episode in measured.episodes)
    for episode in episodes:
        found = measure(episode, metric, measured.context)
        grades = list(grades_of(episode, metric, found, measured.context))
        positions |= {grade["position"] for grade in grades if grade["position"]}
        listed = [
            f"{grade['judge']} {'-' if grade['score'] is None else format(grade['score'], 'g')}"
            + (f" @{grade['position']}" if grade["position"] else "")
            + ("" if grade["counted"] else f" ({grade['reason'].partition(':')[0]})")
            for grade in grades
        ]
        more = {
            "grades": ", ".join(listed) or None,
            "weight": weight_of(episode.plan) if weighted else None,
        }
        rows.append(placed(episode.plan) | measurement_row(query, found) | more)
    columns = names("item, repeat, condition, domain, weight, status, score, grades, reason")
    optional = names("condition, domain, weight, reason")
    print_rows(Layout(columns, optional=optional, derived={"reason": full_reason}), rows)
    out("@N is a grade's position in the ledger. A grade with a remark does not count.\n")
    return positions


def _events(query: Query, measured: ScoredRun, episode: Episode) -> None:
    out(f"Events of {episode.plan.item}, repeat {episode.plan.repeat}:")
    stream = episode_stream(measured.run.id, episode.number)
    for position, leaf in query.snapshot.leaves(stream=stream):
        out(f"@{position} {leaf.decode()}")
    recorded = query.snapshot.stream(stream)
    print_marking(recorded, SharedText(query.snapshot, measured.run).item(episode.plan))
    print_checklist(recorded)
    out()


def _proofs(query: Query, positions: list[int]) -> None:
    checkpoint = checkpoint_for(query.present)
    for position in positions:
        out(f"Inclusion proof for @{position}:")
        out(inclusion_proof(query.present, position, checkpoint))
