import os
import shlex
from typing import Annotated

from typer import Option

from evalledger.cli.options import DEFAULT_LEDGER, LedgerOption, StudyArgument, SubjectsOption, View
from evalledger.cli.terminal.output import count, out, say
from evalledger.cli.terminal.progress import progress_bars
from evalledger.cli.terminal.tables import print_rows, print_scores
from evalledger.ledger.errors import BadInput, Stopped
from evalledger.ledger.open import ledger_exists, open_snapshot
from evalledger.ledger.store.locations import display_name
from evalledger.projections.tables.layout import Layout
from evalledger.runners.engine.limits import RunConfig
from evalledger.runners.engine.run import executor_for, rehearse, run_study
from evalledger.runners.engine.unusable import NothingUsable
from evalledger.runners.studies.study import Study, load_study


def run(
    path: StudyArgument,
    dry_run: Annotated[bool, Option("--dry-run", help="Validate and count calls.")] = False,
    probe: Annotated[bool, Option("--probe", help="Only try each endpoint once.")] = False,
    times: Annotated[int, Option(min=1, max=1000, help="Runs for each subject.")] = 1,
    resume: Annotated[bool, Option("--resume", help="Continue unfinished runs.")] = False,
    subject: SubjectsOption = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Hand the episodes to this Dask cluster.")
    ] = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Run a study, and record every step."""
    study = load_study(path).only(subject or ())
    if dry_run and resume:
        raise BadInput(
            "--dry-run counts the calls of new runs. `runs` shows what is left of others."
        )
    if dry_run:
        return _dry_run(study, times, ledger, scheduler)
    if probe:
        return _probe(study, ledger, scheduler)
    usual = ledger == (os.environ.get("EVALLEDGER_LEDGER") or DEFAULT_LEDGER)
    where = [] if usual else ["--ledger", display_name(ledger)]
    where += [word for name in study.chosen for word in ("--subject", name)]
    where += ["--scheduler", scheduler] if scheduler else []
    again = shlex.join(["evalledger", "run", str(path), *where, "--resume"])
    try:
        with progress_bars() as progress:
            summary = run_study(
                ledger, study, times=times, resume=resume, scheduler=scheduler, progress=progress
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
        return say(f"There is nothing to resume for {study.file.name}.")
    if summary.retriable:
        say(f"{count(summary.retriable, 'episode')} met errors that may pass. To retry: {again}")
    cost = f", costing {summary.spent:.6g}" if summary.spent else ""
    runs, calls = count(len(summary.runs), "run"), count(summary.calls, "call")
    say(f"Recorded {runs} in {display_name(ledger)}: {calls}{cost}.")
    with View(ledger, run=list(summary.runs)).open() as query:
        print_scores(query)
    return None


def _dry_run(study: Study, times: int, ledger: str, scheduler: str | None) -> None:
    if ledger_exists(ledger):
        with open_snapshot(ledger) as snapshot:
            rehearse(study, snapshot.stream)
    else:
        rehearse(study)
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
    print_rows(Layout(list(rows[0]), optional=["counted", "recused"]), rows)
    total = times * sum(sum(study.calls(subject)) for subject in study.subjects)
    most = ("at most " if study.items[0].agent else "about ") if study.calls_vary else ""
    out(f"The study is valid: {most}{count(total, 'call')} in all, before retries.")
    say("Nothing was sent or written.")


def _probe(study: Study, ledger: str, scheduler: str | None) -> None:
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
    print_rows(Layout(list(rows[0]), optional=["problem"]), rows)
    if failed := [found.name for found in probes if not found.works]:
        raise BadInput(f"No usable reply from {', '.join(failed)}. Nothing was written.")
