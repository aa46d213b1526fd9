import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from evalledger.cli.options import DEFAULT_LEDGER, LedgerOption
from evalledger.cli.terminal.output import count, say
from evalledger.cli.terminal.ties import tied_in_words
from evalledger.ledger.errors import BadInput, Stopped
from evalledger.runners.intake import TableOptions
from evalledger.runners.proxy.logs import ExpectedLog
from evalledger.runners.proxy.record import NO_CALL, Recording, record_command
from evalledger.runners.studies.rules import load_rules


def record(
    command: Annotated[
        list[str],
        Argument(
            metavar="-- COMMAND...", help="What to run. {proxy} stands for the proxy's address."
        ),
    ],
    log: Annotated[
        Path | None,
        Option(metavar="PATH", help="The log that it writes, or its folder, to tie to the calls."),
    ] = None,
    subject: Annotated[
        str | None, Option(metavar="NAME", help="The subject's name; by default its model's.")
    ] = None,
    model: Annotated[
        str | None,
        Option(metavar="ID", help="The subject's model; by default the first that is called."),
    ] = None,
    battery: Annotated[str | None, Option(metavar="NAME", help="The battery's name.")] = None,
    label: Annotated[str | None, Option(metavar="NAME", help="A name for the run.")] = None,
    upstream: Annotated[
        str | None,
        Option(metavar="URL", help="Where all calls go; by default where each SDK sends them."),
    ] = None,
    rules: Annotated[
        str, Option(metavar="FILE|NAME@VERSION", help="The rule set to record the run with.")
    ] = "strict@1",
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Run a harness behind a proxy, and record its calls to models."""
    names = {"subject": subject, "model": model, "battery": battery, "label": label}
    rule_set, expected = load_rules(rules), ExpectedLog(log) if log else None
    recording = record_command(ledger, command, upstream=upstream, rules=rule_set, **names)
    status, interrupted = recording.ended
    if recording.run:
        _say_what_was_recorded(recording)
        if expected:
            roles = {"subject": subject, "battery": battery, "run": label}
            values = {role: name for role, name in roles.items() if name}
            _tie(ledger, recording, expected, TableOptions(values=values, rules=rule_set))
    elif status or interrupted:
        say("The command ended before any call through the proxy, so nothing was recorded.")
    else:
        raise BadInput(NO_CALL)
    # Some harnesses exit with 0 after Ctrl-C.
    if status or interrupted:
        raise Exit(status or Stopped.exit_status)


def _say_what_was_recorded(recording: Recording) -> None:
    calls, own = recording.calls, recording.subject_calls
    whose = f", {own:,} of them to its subject's model" if own < calls else ""
    model = f" {recording.model}" if whose and recording.model else ""
    say(f"Recorded {count(calls, 'call')} as run {recording.run}{whose}{model}.")
    if recording.ended.status:
        say(f"The command exited with {recording.ended.status}.")


def _tie(ledger: str, recording: Recording, log: ExpectedLog, options: TableOptions) -> None:
    run, (status, interrupted) = recording.run or "", recording.ended
    try:
        if not interrupted:
            return say(tied_in_words(log.attach(ledger, run, options, say, status)))
        why = "The command was interrupted, so its log was not read."
    except BadInput as error:
        why = str(error)
    again = ["evalledger", "import", str(log.path), "--recording", run]
    again += [word for role, name in options.values.items() for word in ("--set", f"{role}={name}")]
    message = (
        f"{why}\nThe calls stay on record as run {run}. To tie their log to them later, give "
        f"its files to:\n  {shlex.join(again)}"
    )
    # The command's own failure is the one to pass on.
    if not (status or interrupted):
        raise BadInput(message)
    return say(message)
