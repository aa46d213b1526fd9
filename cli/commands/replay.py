from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalledger.cli.options import DEFAULT_LEDGER, LedgerOption, View
from evalledger.cli.terminal.output import count, one_line, out
from evalledger.cli.terminal.replays import print_replayed
from evalledger.cli.terminal.tables import print_scores
from evalledger.ledger.errors import BadInput, CheckFailed, Stopped, Withheld
from evalledger.projections.state.runs import the_only
from evalledger.runners.engine import reexecute
from evalledger.runners.engine.replay import replay as replay_run
from evalledger.runners.proxy.replay import replay_command


def replay(
    run: Annotated[
        str, Argument(metavar="RUN", help="Its id, a prefix of it, its label or its subject.")
    ],
    command: Annotated[
        list[str] | None,
        Argument(
            metavar="[-- COMMAND...]",
            help="For a run that `record` made: the harness, to run on the recorded replies.",
            show_default=False,
        ),
    ] = None,
    log: Annotated[
        Path | None,
        Option(metavar="PATH", help="Where it writes its log; by default the current folder."),
    ] = None,
    execute: Annotated[
        bool, Option("--execute", help="Also run its commands and checks again, in containers.")
    ] = False,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Drive a run again from its record, offline."""
    if command and execute:
        raise BadInput("--execute is for a run of a study. Leave it out, or the command.")
    if log and not command:
        raise BadInput("--log needs the command that writes it: replay RUN --log PATH -- COMMAND.")
    if command:
        _with_command(ledger, run, command, log)
    else:
        _from_record(ledger, run, execute=execute)


def _with_command(ledger: str, run: str, command: list[str], log: Path | None) -> None:
    with View(ledger, run=[run]).open(checking=True) as query:
        # Several runs of one command share a recording, so any of them will do.
        runs = {each.recording or each.id: each for each in query.runs}
        found = replay_command(query, the_only([*runs.values()], run), command, log)
        if found.ended.interrupted:
            raise Stopped("The replay was interrupted, so nothing was checked.")
        if found.agrees and found.logs:
            print_scores(query)
            out()
    print_replayed(found)
    if not found.agrees:
        raise CheckFailed("Running the command on the recorded replies does not give the record.")


def _from_record(ledger: str, run: str, *, execute: bool) -> None:
    with View(ledger, run=[run]).open(checking=True) as query:
        found = replay_run(query, query.run_named(run))
        print_scores(query)
        executed, differences = (
            reexecute.execute(query, query.run_named(run)) if execute else (0, [])
        )
    outcomes = {
        "driven": f"driven again, with {count(found.requests, 'request')}; nothing differs",
        "stepped": "recorded elsewhere, so only derived again from their grades; nothing differs",
        "reread": "read again from the recorded calls; nothing differs",
        "pending": "not finished, so not replayed",
        "erased": "erased, so not replayed",
        "withheld": "withheld, so not replayed",
        "unrepeated": "with a search that could not be repeated, so not replayed",
    }
    out()
    for how, number in found.episodes.items():
        out(f"{count(number, 'episode')} {outcomes[how]}.")
    if found.from_python:
        out(f"{count(found.from_python, 'result')} of Python scorers taken as recorded.")
    if execute and not executed:
        out("There is nothing to execute: no episode of this run has a sandbox's work on record.")
    elif execute:
        different = count(len(differences), "difference")
        out(f"{count(executed, 'episode')} carried out again: {different}.")
    for difference in differences:
        out(f"  {one_line(difference)}")
    if differences:
        raise CheckFailed("Carrying the run out again does not give what is on record.")
    if found.unrepeated:
        raise Withheld(one_line(found.unrepeated[0]))
    if found.episodes["withheld"]:
        raise Withheld("A replay needs the text, and any protected rules. Ask for a fuller bundle.")
    if erased := found.episodes["erased"]:
        raise Withheld(
            f"The grades of {count(erased, 'episode')} still count, but cannot be checked: "
            "text that a replay needs was erased."
        )
    if not any(found.episodes[how] for how in ("driven", "stepped", "reread")):
        raise Withheld("No episode of this run is finished, so nothing was checked.")
