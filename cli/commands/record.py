from typing import Annotated

from typer import Argument, Exit, Option

from evalledger.cli.options import DEFAULT_LEDGER, LedgerOption
from evalledger.cli.terminal.output import count, say
from evalledger.ledger.errors import BadInput, Stopped
from evalledger.runners.proxy.record import NO_CALL, Recording, record_command
from evalledger.runners.studies.study import load_rules


def record(
    command: Annotated[
        list[str],
        Argument(
            metavar="-- COMMAND...", help="What to run. {proxy} stands for the proxy's address."
        ),
    ],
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
    recording = record_command(ledger, command, upstream=upstream, rules=load_rules(rules), **names)
    status, interrupted = recording.ended
    if recording.run:
        _say_what_was_recorded(recording)
        # With --log, the command's log is imported here and tied to `recording.run`.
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
