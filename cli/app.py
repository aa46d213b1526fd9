"""The commands, in the order of `--help`, and the one place where errors become exit statuses."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from evalledger.cli.commands import (
    copy,
    decide,
    diagnostics,
    drift,
    erase,
    examples,
    explain,
    findings,
    import_,
    judge,
    proofs,
    record,
    replay,
    report,
    review,
    run,
    signals,
    tables,
    verify,
    view,
)
from evalledger.cli.interrupts import treat_termination_as_interrupt
from evalledger.cli.terminal.output import say
from evalledger.ledger.errors import BadInput, EvalledgerError, Inconclusive, Stopped
from evalledger.ledger.store.locations import without_passwords


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            # The parser's own errors quote the arguments that it did not expect.
            if "message" in vars(error):
                vars(error)["message"] = without_passwords(vars(error)["message"])
            raise


app = typer.Typer(
    cls=_Commands,
    help="A ledger of AI evaluations, in which a published number can be proved from its record.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": examples.demo,
    "init": examples.init,
    "run": run.run,
    "import": import_.import_,
    "judge": judge.judge,
    "corroborate": signals.corroborate,
    **tables.COMMANDS,
    "signals": signals.signals,
    "diagnostics": diagnostics.diagnostics,
    "findings": findings.findings,
    "drift": drift.drift,
    "reset": drift.reset,
    "explain": explain.explain,
    "view": view.view,
    "restate": decide.restate,
    "void": decide.void,
    "review": review.review,
    "publish": decide.publish,
    "replay": replay.replay,
    "show": record.show,
    "log": record.log,
    "checkpoint": proofs.checkpoint,
    "key": proofs.key,
    "prove": proofs.prove,
    "verify": verify.verify,
    "bundle": proofs.bundle,
    "erase": erase.erase,
    "copy": copy.copy,
    "export": record.export,
    "report": report.report,
}


_OPENINGS = {Stopped.exit_status: "Stopped", Inconclusive.exit_status: "Inconclusive"}


def _explained(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def guarded(**arguments: Any) -> None:
        try:
            command(**arguments)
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

    return guarded


for _name, _command in COMMANDS.items():
    app.command(_name)(_explained(_command))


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
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Our matrices are small, and starting a thread per core costs more than they do.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's own allocator reserves a gigabyte at once, which a cap such as `ulimit -v` counts.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Modules and episodes live until the end, so looking for garbage among them is mostly waste.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    treat_termination_as_interrupt()
    app(prog_name="evalledger")
