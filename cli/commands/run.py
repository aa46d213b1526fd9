import os
import shlex
from typing import Annotated

from typer import Option

from evalledger.cli.options import (
    DEFAULT_LEDGER,
    FormatOption,
    LedgerOption,
    StudyArgument,
    SubjectsOption,
    View,
    WitnessOption,
)
from evalledger.cli.terminal.formats import WRITERS, Format
from evalledger.cli.terminal.output import count, out, say
from evalledger.cli.terminal.preview import describe
from evalledger.cli.terminal.progress import progress_bars
from evalledger.cli.terminal.tables import print_rows, print_scores, write
from evalledger.cli.witnesses import witness_at, witness_flags
from evalledger.ledger.errors import BadInput, Stopped
from evalledger.ledger.open import ledger_exists, open_snapshot
from evalledger.ledger.store.locations import display_name
from evalledger.projections.state.runs import Run, read_runs
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.layout import Layout
from evalledger.runners.engine.limits import RunConfig
from evalledger.runners.engine.preview import preview
from evalledger.runners.engine.run import executor_for, rehearse, run_study
from evalledger.runners.engine.unusable import NothingUsable
from evalledger.runners.studies.columns import ONLY_IF_NAMED
from evalledger.runners.studies.limit import can_resume, labelled, limited
from evalledger.runners.studies.registration import open_registration, rounds
from evalledger.runners.studies.study import Study, load_study, require_runnable


def run(
    path: StudyArgument,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Validate, and show the first request and the cost.")
    ] = False,
    probe: Annotated[bool, Option("--probe", help="Only try each endpoint once.")] = False,
    times: Annotated[
        int | None,
        Option(min=1, max=1000, help="Runs for each subject. By default 1, or as registered."),
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Continue unfinished runs.")] = False,
    limit: Annotated[
        int | None, Option(min=1, metavar="N", help="Only the battery's first N items.")
    ] = None,
    label: Annotated[
        str | None, Option(metavar="NAME", help="A name for the runs, for --run and `compare`.")
    ] = None,
    subject: SubjectsOption = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Hand the episodes to this Dask cluster.")
    ] = None,
    witness: WitnessOption = None,
    no_witness: Annotated[
        bool, Option("--no-witness", help="Resume a witnessed run without its witness.")
    ] = False,
    format: FormatOption = Format.table,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Run a study, and record every step."""
    whole, recorded = load_study(path).only(subject or ()), recorded_runs(ledger)
    study = labelled(limited(whole, limit), label, recorded)
    if limit and not study.limit:
        say(f"--limit {limit} leaves nothing out, so this is a full run.")
    if unused := study.unused_columns:
        say(f"Columns that nothing uses: {', '.join(unused)}.")
        for header in unused:
            if (role := header.lower()) in ONLY_IF_NAMED:
                say(f"If {header} is each item's own {role}, add `columns: {{{role}: {header}}}`.")
    if dry_run and resume:
        raise BadInput(
            "--dry-run counts the calls of new runs. `runs` shows what is left of others."
        )
    if probe and not dry_run:
        return _probe(study, ledger, scheduler, format)
    waiting = _announce_registration(study, times, resume, recorded, ledger)
    if dry_run:
        times = rounds(waiting) if waiting else times or 1
        return _dry_run(study, times, ledger, scheduler, format)
    if resume and not waiting and not can_resume(study, recorded):
        say(f"No run of {study.file.name} has this limit and label, so these are new.")
        resume = False
    taken = study.label and any(run.plan.label == study.label for run in recorded)
    if taken and not (resume or waiting):
        say(f"Earlier runs have this label too. {study.label}@latest names the new ones.")
    usual = ledger == (os.environ.get("EVALLEDGER_LEDGER") or DEFAULT_LEDGER)
    where = [] if usual else ["--ledger", display_name(ledger)]
    where += [word for name in study.chosen for word in ("--subject", name)]
    where += ["--scheduler", scheduler] if scheduler else []
    where += witness_flags(witness, no_witness)
    where += ["--limit", str(study.limit)] if study.limit else []
    where += ["--format", format.value] if format != Format.table else []
    again = shlex.join(["evalledger", "run", str(path), *where, "--resume"])
    try:
        with progress_bars() as progress:
            summary = run_study(
                ledger,
                study,
                times=times,
                resume=resume,
                scheduler=scheduler,
                witness=witness_at(witness),
                drop_witness=no_witness,
                progress=progress,
            )
    except NothingUsable as stop:
        raise Stopped(f"{stop}\nEvery episode is on record, and none is left to resume.") from stop
    except Stopped as stop:
        changed = (
            "\nIf the cure changes a model's id or settings, start new runs, without --resume."
        )
        hint = changed if "`model`" in str(stop) or "`params`" in str(stop) else ""
        raise Stopped(f"{stop}\nWhat was done is on record. Continue with: {again}{hint}") from stop
    for remark in summary.remarks:
        say(remark)
    if not summary.runs:
        if format != Format.table:
            write("scores", [], format)
        return say(f"There is nothing to resume for {study.file.name}.")
    if summary.retriable:
        say(f"{count(summary.retriable, 'episode')} met errors that may pass. To retry: {again}")
    cost = f", costing {summary.spent:.6g}" if summary.spent else ""
    runs, calls = count(len(summary.runs), "run"), count(summary.calls, "call")
    say(f"Recorded {runs} in {display_name(ledger)}: {calls}{cost}.")
    del whole, study  # The items take about as much memory as the scores will.
    with View(ledger, run=list(summary.runs)).open() as query:
        print_scores(query, format)
    return None


def recorded_runs(ledger: str) -> list[Run]:
    """The runs of a ledger that need not exist yet."""
    if not ledger_exists(ledger):
        return []
    with open_snapshot(ledger) as snapshot:
        return read_runs(snapshot)


def _announce_registration(
    study: Study, times: int | None, resume: bool, recorded: list[Run], ledger: str
) -> list[Run]:
    """Says whether the runs will be registered ones, and returns those that wait to be filled."""
    name = study.file.name
    if not any(run.registered and run.plan.study == name for run in recorded):
        return []
    with open_snapshot(ledger) as snapshot:
        runs = open_registration(snapshot, study, times)
    waiting = [r for r in runs if r.state != "finished" and r.subject.name in study.subjects]
    if waiting:
        say(f"{name} is registered, with {count(len(waiting), 'run')} to fill.")
    elif not resume:
        say(f"The registered runs of {name} are filled, so these are new and unregistered.")
    return waiting


def _print(rows: list[Row], optional: list[str], format: Format) -> None:
    if format == Format.table:
        print_rows(Layout(list(rows[0]), optional=optional), rows)
    else:
        WRITERS[format](list(rows[0]), rows)


def _dry_run(study: Study, times: int, ledger: str, scheduler: str | None, format: Format) -> None:
    require_runnable(study)
    if ledger_exists(ledger):
        with open_snapshot(ledger) as snapshot:
            foreseen = preview(study, times, snapshot.stream, snapshot.size)
    else:
        foreseen = preview(study, times)
    if scheduler:
        with executor_for(study, ledger, scheduler):
            say("Every worker has what the study needs.")
    else:
        RunConfig.of(study, study.called).model_client()
    rows = []
    for subject in study.subjects:
        seating, (turns, grades) = study.seating(subject), study.calls(subject)
        rows.append(
            {
                "subject": subject,
                "episodes": study.episodes * times,
                "subject calls": turns * times,
                "judge calls": grades * times,
                "counted": ", ".join(seating.counted) or None,
                "recused": ", ".join(seating.recused) or None,
            }
        )
    _print(rows, ["counted", "recused"], format)
    tell = out if format == Format.table else say
    for line in describe(foreseen, agent=bool(study.items[0].agent)):
        tell(line)
    total = times * sum(sum(study.calls(subject)) for subject in study.subjects)
    most = ("at most " if study.items[0].agent else "about ") if study.calls_vary else ""
    tell(f"The study is valid: {most}{count(total, 'call')} in all, before retries.")
    say("Nothing was sent or written.")


def _probe(study: Study, ledger: str, scheduler: str | None, format: Format) -> None:
    rehearse(study)
    with executor_for(study, ledger, scheduler) as executor:
        probes = executor.probe(study)
    rows = [
        {
            "name": found.name,
            "outcome": found.reply.outcome,
            "served": found.reply.served,
            "seconds": found.seconds,
            "problem": found.problem,
        }
        for found in probes
    ]
    _print(rows, ["problem"], format)
    if failed := [found.name for found in probes if not found.works]:
        raise BadInput(f"No usable reply from {', '.join(failed)}. Nothing was written.")
