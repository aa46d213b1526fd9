import secrets
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalledger.cli.html.report import audit, inference, page
from evalledger.cli.html.report.page import Verification
from evalledger.cli.options import (
    CheckpointsOption,
    Disclose,
    InferenceOption,
    KeyOption,
    View,
    WitnessKeysOption,
    with_flags,
)
from evalledger.cli.terminal.output import count, out, say
from evalledger.cli.verification import CheckedRecord, Held
from evalledger.ledger.errors import BadInput, CheckFailed, Inconclusive, Withheld
from evalledger.projections.query import Query

# How an earlier report is known. It is near the top of report/frame.html.
_MARK = b'<meta name="generator" content="evalledger">'
_NOTHING_HELD = Held()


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
    witness: WitnessKeysOption = None,
    allow_inference: InferenceOption = False,
) -> None:
    """One HTML file with every result, which needs no network."""
    held = Held.read(checkpoint, key, witness)
    with view.open(checking=True) as query:
        verification = write_report(
            query,
            file,
            disclose,
            held,
            allow_inference=allow_inference,
            definitions=definitions,
        )
        also = " and the metrics' definitions" if definitions else ""
        out(f"{file}: {count(len(query.runs), 'run')}, disclosing `{disclose}`{also}.")
    if verification.error:
        raise verification.error
    if not held.checkpoints:
        say("The report says that no checkpoint was given. Give one with --checkpoint FILE.")


def write_report(
    query: Query,
    file: Path,
    disclose: Disclose = Disclose.public,
    held: Held = _NOTHING_HELD,
    *,
    allow_inference: bool = False,
    definitions: bool = False,
) -> Verification:
    """Verifies the record and writes the report, or a page that says why it does not verify."""
    _require_target(file)
    try:
        record = CheckedRecord(query.present, held)
        record.require_sound()
    except CheckFailed as error:
        _save(file, page.refusal(Verification("", error)))
        raise CheckFailed(f"{error}\n{file} says so, and has no figures.") from error
    if query.filtered and not query.runs:
        raise BadInput("No run fits all of these filters. `evalledger runs` lists them.")
    if not allow_inference:
        inference.refuse_inference(query, disclose.value)
    verification = _verification(record, held)
    audited = audit.read(query, record.verification, held.witnesses, disclose.value)
    html = page.report(query, verification, audited, disclose.value, with_definitions=definitions)
    _save(file, html)
    return verification


def _verification(record: CheckedRecord, held: Held) -> Verification:
    """The report quotes `verify`, so that the two cannot differ."""
    text, error = "", None
    try:
        for line in record.lines():
            text += f"{line}\n"
    except (Withheld, Inconclusive) as found:
        error = found
    return Verification(text, error, held.checkpoints, held.key is not None, len(held.witnesses))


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
