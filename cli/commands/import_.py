from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalledger.cli.options import DEFAULT_LEDGER, LedgerOption, View
from evalledger.cli.terminal.output import count, say
from evalledger.cli.terminal.tables import beneath, print_scores
from evalledger.cli.terminal.ties import tied_in_words
from evalledger.ledger.errors import BadInput, Stopped
from evalledger.runners.intake import TableOptions, import_paths
from evalledger.runners.intake.tables.roles import by_role
from evalledger.runners.intake.write import Imported
from evalledger.runners.proxy.logs import attach_log
from evalledger.runners.studies.rules import load_rules

# Figures hold a run in memory, which an import of any size must not need.
MAX_SHOWN_EPISODES = 20_000
_STATES = {
    "new": "Imported {}.",
    "finished": "Finished the interrupted import of {}.",
    "present": "Already recorded, so nothing was added: {}.",
}
_ADDED = {
    "target": "the target",
    "choices": "the choices",
    "field": "fields",
    "answer": "the answers that were read",
    "explanation": "explanations",
}


class DateOrder(StrEnum):
    """Whether the day or the month comes first."""

    dmy = "dmy"
    mdy = "mdy"


class DecimalMark(StrEnum):
    """The mark before a number's decimals."""

    point = "point"
    comma = "comma"


def import_(
    paths: Annotated[
        list[Path], Argument(metavar="PATH", help="Logs, tables, or folders of them.")
    ],
    column: Annotated[
        list[str] | None,
        Option(
            metavar="ROLE=HEADER",
            help="The column for a role: run, time, battery, battery_version, subject, item, "
            "repeat, domain, cluster, judge, score, status, prompt, response, target, model, "
            "harness, temperature, claimed or verified. A header that spells its role needs no "
            "flag. Only with one: choices, explanation, tokens_in, tokens_out or cost. "
            "A log takes cluster=KEY. Votes take model_a, model_b, winner, item and cluster.",
        ),
    ] = None,
    score: Annotated[
        list[str] | None,
        Option(metavar="HEADER", help="A column that is a metric, named by its header."),
    ] = None,
    judge_column: Annotated[
        list[str] | None, Option(metavar="HEADER", help="A column that holds one judge's grades.")
    ] = None,
    field: Annotated[
        list[str] | None,
        Option(metavar="HEADER", help="A column to keep with its item, for scorers and rubrics."),
    ] = None,
    set_: Annotated[
        list[str] | None,
        Option("--set", metavar="ROLE=VALUE", help="A role's value for every row or log."),
    ] = None,
    rules: Annotated[
        str, Option(metavar="FILE|NAME@VERSION", help="The rule set to record runs with.")
    ] = "strict@1",
    date_order: Annotated[
        DateOrder | None, Option(help="How to read a date such as 03/04/2026.")
    ] = None,
    decimal: Annotated[DecimalMark | None, Option(help="The decimal mark.")] = None,
    encoding: Annotated[
        str, Option(metavar="NAME", help="The tables' encoding, such as cp1252.")
    ] = "utf-8",
    skip_bad: Annotated[
        bool, Option("--skip-bad", help="Import the other files if some are refused.")
    ] = False,
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="The sheet of a workbook that has several.")
    ] = None,
    keep_summaries: Annotated[
        bool, Option("--keep-summaries", help="Rows labelled Total, Mean and so on are data.")
    ] = False,
    recording: Annotated[
        str | None, Option(metavar="RUN", help="Tie the log to the calls that `record` recorded.")
    ] = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Record history from other tools' logs and from tables of scores."""
    rule_set = load_rules(rules)
    options = TableOptions(
        columns=by_role("--column", [_pair("--column", "HEADER", text) for text in column or ()]),
        values=by_role("--set", [_pair("--set", "VALUE", text) for text in set_ or ()]),
        scores=score or (),
        judge_columns=judge_column or (),
        fields=field or (),
        rules=rule_set,
        date_order=date_order.value if date_order else None,
        decimal=decimal.value if decimal else None,
        encoding=encoding,
        sheet=sheet,
        keep_summaries=keep_summaries,
    )
    try:
        tied = attach_log(ledger, recording, paths, options, say, skip_bad) if recording else None
        runs = tied.runs if tied else import_paths(ledger, paths, options, say, skip_bad=skip_bad)
    except KeyboardInterrupt:
        raise Stopped(
            "The import was interrupted. An unfinished run counts for nothing; give the same "
            "command again to finish it."
        ) from None
    _say_what_was_added(runs)
    if tied:
        say(tied_in_words(tied))
    for name, text in {name: text for run in runs for name, text in run.names.items()}.items():
        say(f"{name}: {'[erased]' if text is None else text}")
    for run in runs:
        if run.replaces:
            say(
                f"{run.run} corrects {', '.join(run.replaces)}, which read the same files "
                "otherwise or without a date. `evalledger restatements` shows what changed."
            )
    asked = rule_set if isinstance(rule_set, str) else rule_set.label
    for label, kept in Counter(run.rules for run in runs if run.rules != asked).items():
        say(
            f"The rule set stays {label} for {count(kept, 'run')} recorded with it. "
            f"`evalledger scores --rules {rules}` previews the other, and `restate` adopts it."
        )
    if unscored := [run.run for run in runs if not run.scored]:
        say(
            f"No scores yet for {count(len(unscored), 'run')}. To grade the responses, put "
            "`scorers: {correct: {match: exact}}` or a rubric in a file, then:\n"
            f"  evalledger judge FILE --run {' --run '.join(unscored)}"
        )
    voted = [run.run for run in runs if run.source and run.source.compared]
    if voted:
        say(f"For the subjects' strengths: evalledger ranks --run {' --run '.join(voted)}")
    runs = [run for run in runs if run.run not in voted]
    shown = [run.run for run in runs if run.scored and run.episodes <= MAX_SHOWN_EPISODES]
    if large := len(runs) - len(shown) - len(unscored):
        say(
            f"`evalledger scores` and `evalledger claims` give the figures of the "
            f"{count(large, 'run')} with over {MAX_SHOWN_EPISODES:,} episodes."
        )
    if shown:
        with View(ledger, run=shown).open() as query:
            print_scores(query)
            beneath("claims", query, "Claimed by the source")


def _say_what_was_added(runs: list[Imported]) -> None:
    gained = [run for run in runs if run.additions.added]
    for state, sentence in _STATES.items():
        alike = [r for r in runs if r.state == state and not (state == "present" and r in gained)]
        if episodes := [run.episodes for run in alike]:
            held = f"{count(len(episodes), 'run')} with {count(sum(episodes), 'episode')}"
            say(sentence.format(held))
    if added := sum((run.additions.added for run in gained), Counter[str]()):
        parts = [
            f"{what} of {count(added[k], 'episode')}" for k, what in _ADDED.items() if added[k]
        ]
        say(f"Added to {count(len(gained), 'run')} already recorded: {', '.join(parts)}.")
    if differing := sum(run.additions.differing for run in runs):
        say(
            f"A field or an explanation of {count(differing, 'episode')} is on record otherwise, "
            "and stays as it is. To record this file's, import it with --set run=NAME."
        )
    if erased := sum(run.additions.erased for run in runs):
        say(f"Text that could undo an erasure was left out of {count(erased, 'episode')}.")


def _pair(flag: str, what: str, text: str) -> tuple[str, str]:
    role, equals, value = text.partition("=")
    if not equals:
        raise BadInput(f"{flag} {text}: write it as {flag} ROLE={what}.")
    return role, value.strip()
