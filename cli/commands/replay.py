from typing import Annotated

from typer import Argument, Option

from evalledger.cli.options import DEFAULT_LEDGER, LedgerOption, View
from evalledger.cli.terminal.output import count, one_line, out
from evalledger.cli.terminal.tables import print_scores
from evalledger.ledger.errors import CheckFailed, Withheld
from evalledger.runners.engine import reexecute
from evalledger.runners.engine.replay import replay as replay_run


def replay(
    run: Annotated[
        str, Argument(metavar="RUN", help="Its id, a prefix of it, its label or its subject.")
    ],
    execute: Annotated[
        bool, Option("--execute", help="Also run its commands and checks again, in containers.")
    ] = False,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Drive a run again from its record, offline."""
    with View(ledger, run=[run]).open() as query:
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
