import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalledger.cli.terminal.output import out, say
from evalledger.runners.examples import write_template


def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to write the study.")],
    template: Annotated[
        str,
        Option(
            metavar="NAME",
            help="Which example: quiz, panel, code, denial, checklist or conversation.",
        ),
    ] = "panel",
) -> None:
    """Write an example study that runs as it is."""
    for path in write_template(template, folder):
        out(str(path))
    say(f"Run it with: evalledger run {shlex.quote(str(folder / 'study.yaml'))}")
