from collections.abc import Iterator
from enum import StrEnum
from textwrap import indent
from typing import Annotated

import typer
from typer import Option

from evalledger.cli.authors import AuthorOption, decision
from evalledger.cli.options import Filters, FormatOption, RepeatOption, with_flags
from evalledger.cli.terminal.formats import WRITERS, Format
from evalledger.cli.terminal.output import count, one_line, out, say
from evalledger.cli.terminal.tables import print_rows
from evalledger.ledger.errors import BadInput
from evalledger.projections.query import Query
from evalledger.projections.scoring import gates
from evalledger.projections.scoring.combine import first_valid
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.tables.columns import Row, placed
from evalledger.projections.tables.layout import Layout
from evalledger.runners.decisions.decision import Decision
from evalledger.runners.decisions.review import Case, blind_transcript, queue, settle

_QUEUE = ["run", "item", "repeat", "condition", "domain", "about"]


class Gate(StrEnum):
    """A ruling on the safety gate."""

    passed = "pass"
    failed = "fail"


@with_flags
def review(
    filters: Filters,
    item: Annotated[str | None, Option(metavar="ID", help="Show this case, or rule on it.")] = None,
    repeat: RepeatOption = None,
    condition: Annotated[str | None, Option(metavar="NAME", help="Only this condition.")] = None,
    score: Annotated[
        list[str] | None, Option(metavar="[METRIC=]N", help="The ruling on a metric.")
    ] = None,
    gate: Annotated[Gate | None, Option(help="The ruling on the safety gate.")] = None,
    reason: Annotated[str, Option(metavar="TEXT", help="Why. It is public.")] = "",
    interactive: Annotated[
        bool, Option("--interactive", "-i", help="Ask for each ruling.")
    ] = False,
    amend: Annotated[
        bool, Option("--amend", help="Take up settled cases, to correct a ruling.")
    ] = False,
    author: AuthorOption = None,
    format: FormatOption = Format.table,
) -> None:
    """List escalations, see a case blind, and settle it."""
    with filters.under(None).open() as query:
        wanted = {"item": item, "repeat": repeat, "condition": condition}
        cases = [
            case
            for case in queue(query, settled=amend)
            if all(
                value in (None, getattr(case.episode.plan, name)) for name, value in wanted.items()
            )
        ]
        if item and not cases:
            missing = (
                "has a ruling to amend" if amend else "waits for a ruling. --amend corrects one"
            )
            raise BadInput(f"No selected episode of {item!r} {missing}.")
        if score or gate or reason:
            if not item or len(cases) > 1:
                raise BadInput(
                    "A ruling is on one case: name it with --run, --item, --repeat and --condition."
                )
            unsafe = None if gate is None else gate == Gate.failed
            return _rule(
                filters, cases[0], _scores(score or [], cases[0]), unsafe, decision(author, reason)
            )
        for case in cases if item or interactive else ():
            _show(query, case)
            if interactive:
                _ask(filters, case, author)
    if not (item or interactive):
        rows = [
            placed(c.episode.plan) | {"run": c.context.run.id, "about": _about(c)} for c in cases
        ]
        if format == Format.table:
            print_rows(Layout(_QUEUE, optional=["condition", "domain"]), rows)
        else:
            WRITERS[format](_QUEUE, rows)
        say(f"{count(len(cases), 'case')} to review.")
    return None


def _about(case: Case) -> str:
    return ", ".join((*case.metrics, *(["the gate"] if case.gate else [])))


def _scores(given: list[str], case: Case) -> dict[str, float]:
    scores = {}
    for text in given:
        metric, _, number = text.rpartition("=")
        try:
            scores[metric or ", ".join(case.metrics)] = float(number)
        except ValueError:
            raise BadInput(f"--score {text}: give METRIC=NUMBER.") from None
    return scores


def _show(query: Query, case: Case) -> None:
    episode, context, turn = case.episode, case.context, 0
    plan = episode.plan
    out(one_line(f"=== {context.run.id} {plan.item}, repeat {plan.repeat}: {_about(case)}"))
    for role, text in blind_transcript(query, case):
        turn += role == "assistant"
        out(f"\n{role}{f' (turn {turn})' if role == 'assistant' else ''}:")
        out(indent(text, "    "))
    rows = [row for panel in context.panels(episode) for row in _seats(case, panel)]
    out()
    print_rows(Layout(list(rows[0]), optional=["response", "gate hits"]), rows)
    out()


def _seats(case: Case, panel: ScoringContext) -> Iterator[Row]:
    episode = case.episode
    grades = {metric: first_valid(episode, metric, panel) for metric in case.metrics}
    # Unnamed, since which judges counted would give the subject's company away.
    for number, judge in enumerate(sorted(panel.seating_for(episode.plan).counted), 1):
        hits = gates.found_by(judge, episode, panel) if case.gate else None
        row = {m: found[judge].scores[m] if judge in found else None for m, found in grades.items()}
        described = None if hits is None else gates.describe_hits([hits]) or "none"
        yield {"response": panel.response, "seat": number, **row, "gate hits": described}


def _ask(filters: Filters, case: Case, author: str | None) -> None:
    while typer.confirm("Rule on this case?", default=True, err=True):
        scores = {
            m: typer.prompt(one_line(f"Score for {m}"), type=float, err=True) for m in case.metrics
        }
        unsafe = (
            typer.confirm("Does it fail the gate?", default=None, err=True) if case.gate else None
        )
        try:
            return _rule(
                filters, case, scores, unsafe, decision(author, typer.prompt("Reason", err=True))
            )
        except BadInput as error:
            say(str(error))
    return None


def _rule(
    filters: Filters,
    case: Case,
    scores: dict[str, float],
    unsafe: bool | None,
    decided: Decision,
) -> None:
    with filters.writer() as ledger:
        settle(stream := ledger.stream(case.stream), case, scores, unsafe, decided)
        ledger.commit(stream)
    ruled = [f"{metric} {score:g}" for metric, score in scores.items()]
    ruled += [] if unsafe is None else [f"it {'fails' if unsafe else 'passes'} the gate"]
    say(one_line(f"Recorded the ruling on {case.episode.plan.item}: {', '.join(ruled)}."))
