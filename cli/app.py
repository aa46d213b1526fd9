"""The table of commands, and the one place where errors become exit statuses.

A command is a function in `commands/`, named as its file, and one line of `COMMANDS`. The file is
imported only when the command is used, so that `--help` answers at once.
"""

import atexit
import gc
import io
import os
import sys
from importlib import import_module
from itertools import groupby
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperCommand, TyperGroup
from typer.main import get_command

from evalledger.cli.interrupts import treat_termination_as_interrupt
from evalledger.cli.terminal.output import say
from evalledger.ledger.errors import BadInput, EvalledgerError, Inconclusive, Stopped
from evalledger.ledger.store.locations import without_passwords
from evalledger.projections.catalog import CATALOG


class Command(NamedTuple):
    """A command's name, its file in `commands/`, its line in `--help` and the section there."""

    name: str
    module: str
    help: str
    section: str


COMMANDS = [
    Command("demo", "demo", "Record the example studies offline, and show them.", "start"),
    Command("init", "init", "Write an example study that runs as it is.", "start"),
    Command("register", "register", "Fix a study's plan before any call is made.", "record"),
    Command("run", "run", "Run a study, and record every step.", "record"),
    Command("import", "import_", "Record other tools' logs, and tables of scores.", "record"),
    Command("record", "record", "Run any harness, and record its calls to models.", "record"),
    Command("judge", "judge", "Grade recorded runs, with no call to their subjects.", "record"),
    Command("corroborate", "corroborate", "Record signals from a model folder.", "record"),
    Command("runs", "tables", "The runs, and how far each has got.", "results"),
    Command("scores", "scores", "Each run's score, with its interval and coverage.", "results"),
    Command("compare", "compare", "How run B differs from run A, and if it is worse.", "results"),
    Command("power", "power", "How many items and repeats would detect a change.", "results"),
    Command("ranks", "ranks", "Each subject's range of ranks, from scores or votes.", "results"),
    Command("drift", "drift", "Each run against its baseline of repeat runs.", "results"),
    Command("reliability", "tables", "How well the judges agree.", "results"),
    Command("diagnostics", "diagnostics", "Judges' biases, and reliability checks.", "results"),
    Command("calibration", "tables", "Judges against people, and the corrected score.", "results"),
    Command("findings", "findings", "Refusals, false declarations, and gaming.", "results"),
    Command("explain", "explain", "Trace a score to its grades and events.", "results"),
    Command("show", "show", "An episode's transcript and grades.", "results"),
    Command("view", "view", "Browse the ledger and its evidence, read-only.", "results"),
    Command("report", "report", "Write every result to one offline HTML file.", "results"),
    Command("export", "export", "Write every table as Parquet.", "results"),
    Command("review", "review", "List escalated cases, and settle them blind.", "decide"),
    Command("sample", "sample", "Draw items at random, as a sheet for people to label.", "decide"),
    Command("label", "label", "Record people's labels from a sheet.", "decide"),
    Command("void", "void", "Take an item or a run out of the figures, or undo that.", "decide"),
    Command(
        "restate", "restate", "Move runs to another rule set, and show what changes.", "decide"
    ),
    Command(
        "reset", "reset", "Start a new drift baseline, with the next run or at --run.", "decide"
    ),
    Command("publish", "publish", "Record figures as published, and sign a checkpoint.", "decide"),
    Command("audit", "audit", "Say if each published figure can be trusted, and why.", "audit"),
    Command("verify", "verify", "Check the record, and derive published figures again.", "audit"),
    Command("replay", "replay", "Drive a run again from its record, offline.", "audit"),
    Command("bundle", "bundle", "Write the record to one file for an auditor.", "audit"),
    Command("checkpoint", "checkpoint", "Print a signed checkpoint, for others to keep.", "audit"),
    Command("key", "key", "Print the verifier key, for whoever checks your checkpoints.", "audit"),
    Command("prove", "prove", "Print an inclusion or a consistency proof.", "audit"),
    Command("small-verifier", "small_verifier", "Print a script that checks a bundle.", "audit"),
    Command("log", "log", "List the events, in order.", "audit"),
    Command("erase", "erase", "Destroy text for good. Figures and proofs still hold.", "maintain"),
    Command("copy", "copy", "Copy the ledger to a SQLite file or to PostgreSQL.", "maintain"),
    *(Command(each.name, "tables", each.help, "more tables") for each in CATALOG if each.help),
]

_SETTINGS: dict[str, Any] = {
    "add_completion": False,
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
    "context_settings": {"help_option_names": ["-h", "--help"], "max_content_width": 100},
}
_OPENINGS = {Stopped.exit_status: "Stopped", Inconclusive.exit_status: "Inconclusive"}


def load(command: Command) -> Any:
    """Imports a command's file, and gives the command with its parser."""
    module = import_module(f"evalledger.cli.commands.{command.module}")
    if command.module == "tables":
        function = module.table_command(command.name)
    else:
        function = getattr(module, command.module)
    single = typer.Typer(**_SETTINGS)
    single.command(command.name, help=command.help)(function)
    return get_command(single)


class _LazyGroup(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        # Names only, from which typer suggests one for a misspelt command.
        self.commands = {command.name: TyperCommand(command.name) for command in COMMANDS}

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        return next((load(command) for command in COMMANDS if command.name == cmd_name), None)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for section, commands in groupby(COMMANDS, lambda command: command.section):
            with formatter.section(section.capitalize()):
                formatter.write_dl([(each.name.ljust(width), each.help) for each in commands])

    def invoke(self, ctx: Any) -> None:
        try:
            super().invoke(ctx)
            sys.stdout.flush()
        except EvalledgerError as error:
            kind = _OPENINGS.get(error.exit_status, "Error")
            say(f"{kind}: {without_passwords(str(error))}")
            raise typer.Exit(error.exit_status) from None
        except KeyboardInterrupt:
            say("Interrupted. What was recorded is safe.")
            raise typer.Exit(Stopped.exit_status) from None
        except OSError as error:
            # Whatever is still buffered cannot be written either.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            # With a broken pipe the reader, such as `head`, has all that it wants.
            if not isinstance(error, BrokenPipeError):
                say(f"Error: {error}")
                raise typer.Exit(BadInput.exit_status) from None
        except Exception as error:
            # The parser's own errors quote the arguments that it did not expect.
            if "message" in vars(error):
                vars(error)["message"] = without_passwords(vars(error)["message"])
            raise


app = typer.Typer(
    cls=_LazyGroup,
    help="A ledger of AI evaluations, in which a published number can be proved from its record.",
    no_args_is_help=True,
    **_SETTINGS,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"evalledger {version('evalledger')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    # The command has been imported by now. See `main`.
    if not gc.isenabled():
        gc.freeze()
        gc.enable()


def main() -> None:
    """Sets the process up, and runs the command that its arguments name."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Our matrices are small, and starting a thread per core costs more than they do.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's own allocator reserves a gigabyte at once, which a cap such as `ulimit -v` counts.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Modules and episodes live until the end, so looking for garbage among them is mostly waste.
    # There is no looking until the command is imported, and little after that.
    gc.disable()
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    treat_termination_as_interrupt()
    app(prog_name="evalledger")
