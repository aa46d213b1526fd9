import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalledger.cli.html.report import inference, page
from evalledger.cli.html.report.page import Verification
from evalledger.cli.options import (
    CheckpointsOption,
    Disclose,
    InferenceOption,
    KeyOption,
    View,
    with_flags,
)
from evalledger.cli.terminal.output import count, out, say
from evalledger.cli.verification import Held, verification_lines
from evalledger.ledger.errors import BadInput, CheckFailed, Withheld
from evalledger.ledger.proofs.checkpoints import Checkpoint
from evalledger.ledger.proofs.keys import read_verifier
from evalledger.ledger.proofs.notes import Verifier
from evalledger.projections.query import Query

# How an earlier report is known. It is near the top of report/frame.html.
_MARK = b'<meta name="generator" content="evalledger">'


@with_flags
def report(
    view: View,
    file: Annotated[Path, Argument(metavar="FILE", help="The HTML file to write.")],
    disclose: Annotated[
        Disclose,
        Option(
            "--disclose",
            case_sensitive=False,
            help="public has no text; shared adds the evidence for void, escalated and capped "
            "episodes; all adds protected rule fields.",
        ),
    ] = Disclose.public,
    definitions: Annotated[
        bool,
        Option("--definitions", help="Add what each metric means, and nothing else of the rubric."),
    ] = False,
    checkpoint: CheckpointsOption = None,
    key: KeyOption = None,
    allow_inference: InferenceOption = False,
) -> None:
    """One HTML file with every result, which needs no network."""
    held = [Checkpoint.read(path) for path in checkpoint or ()]
    verifier = None if key is None else read_verifier(key)
    with view.open(checking=True) as query:
        verification = write_report(
            query,
            file,
            disclose,
            held,
            verifier,
            allow_inference=allow_inference,
            definitions=definitions,
        )
        also = " and the metrics' definitions" if definitions else ""
        out(f"{file}: {count(len(query.runs), 'run')}, disclosing `{disclose}`{also}.")
    if verification.error:
        raise verification.error
    if not held:
        say("The report says that no checkpoint was given. Give one with --checkpoint FILE.")


def write_report(
    query: Query,
    file: Path,
    disclose: Disclose = Disclose.public,
    held: Sequence[Checkpoint] = (),
    key: Verifier | None = None,
    *,
    allow_inference: bool = False,
    definitions: bool = False,
) -> Verification:
    """Verifies the record and writes the report, or a page that says why it does not verify."""
    _require_target(file)
    verification = _verification(query, held, key)
    if isinstance(verification.error, CheckFailed):
        _save(file, page.refusal(verification))
        raise CheckFailed(f"{verification.error}\n{file} says so, and has no figures.")
    if query.filtered and not query.runs:
        raise BadInput("No run fits all of these filters. `evalledger runs` lists them.")
    if not allow_inference:
        inference.refuse_inference(query, disclose.value)
    _save(file, page.report(query, verification, disclose.value, with_definitions=definitions))
    return verification


def _verification(query: Query, held: Sequence[Checkpoint], key: Verifier | None) -> Verification:
    """The report quotes `verify`, so that the two cannot differ."""
    text, error = "", None
    try:
        for line in verification_lines(query.present, Held(held, key)):
            text += f"{line}\n"
    except (CheckFailed, Withheld) as found:
        error = found
    return Verification(text, error, held, key is not None)


def _require_target(file: Path) -> None:
    """A report replaces an earlier report and nothing else, least of all a ledger."""
    try:
        if not file.parent.is_dir():
            raise BadInput(f"{file}: there is no folder {file.parent}. Make it first.")
        if file.name.endswith(("-wal", "-shm", "-journal")):
            raise BadInput(f"{file} is named like a ledger's journal. Name another file.")
        if file.exists() and not (file.is_file() and _replaceable(file)):
            raise BadInput(f"{file} exists and is not a report. Name another file.")
    except OSError as error:
        raise BadInput(f"{file}: {error.strerror}. Name another file.") from error


def _replaceable(file: Path) -> bool:
    with file.open("rb") as existing:
        start = existing.read(512)
    return not start or (start.startswith(b"<!doctype html>") and _MARK in start)


def _save(file: Path, html: str) -> None:
    """The file appears whole or not at all."""
    aside = file.with_name(f".report-{secrets.token_hex(8)}")
    try:
        try:
            aside.write_bytes(html.encode())
            aside.replace(file)
        finally:
            aside.unlink(missing_ok=True)
    except OSError as error:
        raise BadInput(f"Cannot write {file}: {error.strerror}.") from error
