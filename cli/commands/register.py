from typing import Annotated

from typer import Option

from evalledger.cli.commands.run import recorded_runs
from evalledger.cli.options import DEFAULT_LEDGER, LedgerOption, StudyArgument, WitnessOption
from evalledger.cli.signing import checkpoint_for, print_signed, signer
from evalledger.cli.terminal.output import count, say
from evalledger.cli.witnesses import cosigned_checkpoint, witness_at
from evalledger.ledger.open import open_snapshot
from evalledger.runners.engine.register import register_study
from evalledger.runners.studies.limit import labelled
from evalledger.runners.studies.study import load_study

_LISTED = 10


def register(
    path: StudyArgument,
    times: Annotated[
        int | None, Option(min=1, max=1000, help="Runs for each subject. By default 1.")
    ] = None,
    label: Annotated[
        str | None, Option(metavar="NAME", help="A name for the runs, for --run and `compare`.")
    ] = None,
    witness: WitnessOption = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Fix a study's plan before any call, and sign a checkpoint."""
    study = labelled(load_study(path), label, recorded_runs(ledger))
    # A signing key that cannot be read must stop the command before it writes.
    signer()
    asked = witness_at(witness)
    runs, new = register_study(ledger, study, times)
    listed = ", ".join(runs[:_LISTED]) + (", …" if len(runs) > _LISTED else "")
    opening = "Registered" if new else "Already registered, so nothing was written:"
    say(f"{opening} {count(len(runs), 'run')} of {study.file.name}: {listed}.")
    if asked:
        kept = "The runs stay registered. Repeat the command for their checkpoint."
        checkpoint = cosigned_checkpoint(ledger, asked, kept)
    else:
        with open_snapshot(ledger) as snapshot:
            checkpoint = checkpoint_for(snapshot)
    fills = "run --witness URL" if asked else "run"
    say(f"Give this checkpoint to whoever will audit them. Then `{fills}` fills them.")
    print_signed(checkpoint)
