"""The commands that run studies."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from evalledger.cli.layout import Layout
from evalledger.cli.options import DEFAULT_LEDGER, Format, LedgerOption, View
from evalledger.cli.tables import print_scores, rows_of, show_scores, write
from evalledger.cli.terminal import count, out, progress_bars, say
from evalledger.ledger.errors import BadInput

if TYPE_CHECKING:
    from evalledger.runners.studies import Study

DEMO_LEDGER = "evalledger-demo.db"
StudyArgument = Annotated[Path, Argument(metavar="STUDY", help="A study file, or its folder.")]


def run(
    path: StudyArgument,
    dry_run: Annotated[bool, Option("--dry-run", help="Validate and count calls.")] = False,
    probe: Annotated[bool, Option("--probe", help="Only try each endpoint once.")] = False,
    times: Annotated[int, Option(min=1, max=1000, help="Runs for each subject.")] = 1,
    resume: Annotated[bool, Option("--resume", help="Continue unfinished runs.")] = False,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Run a study, and record every step."""
    from evalledger.runners.running import run_study
    from evalledger.runners.studies import load_study

    study = load_study(path)
    if dry_run:
        return _dry_run(study, times, ledger)
    if probe:
        return _probe(study)
    with progress_bars() as progress:
        effort = run_study(ledger, study, times=times, resume=resume, progress=progress)
    if not effort.runs:
        return say(f"Every run of {study.file.name} is finished: there is nothing to resume.")
    cost = f", costing {effort.spent:.6g}" if effort.spent else ""
    runs, calls = count(len(effort.runs), "run"), count(effort.calls, "call")
    say(f"Recorded {runs} in {ledger}: {calls}{cost}.")
    return show_scores(ledger, effort.runs)


def _dry_run(study: "Study", times: int, ledger: str) -> None:
    from evalledger.ledger.snapshot import ledger_exists, open_snapshot
    from evalledger.runners.running import rehearse

    if ledger_exists(ledger):
        with open_snapshot(ledger) as snapshot:
            rehearse(study, snapshot.stream)
    else:
        rehearse(study)
    rows = []
    for subject in study.file.subjects:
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
    Layout(list(rows[0]), optional=["counted", "recused"]).show(rows)
    total = times * sum(sum(study.calls(subject)) for subject in study.file.subjects)
    out(f"The study is valid: {total} calls in all, before retries. Nothing was sent or written.")


def _probe(study: "Study") -> None:
    from evalledger.runners.probing import probe
    from evalledger.runners.running import rehearse

    probes = probe(study, rehearse(study))
    rows = [
        {
            "name": found.name,
            "outcome": found.reply.outcome,
            "served": found.reply.served,
            "seconds": found.seconds,
            "problem": found.reply.halt or found.reply.error,
        }
        for found in probes
    ]
    Layout(list(rows[0]), optional=["problem"]).show(rows)
    if failed := [found.name for found in probes if not found.works]:
        raise BadInput(f"No usable reply from {', '.join(failed)}. Nothing was written.")


def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to write the study.")],
    template: Annotated[str, Option(metavar="NAME", help="Which example: panel.")] = "panel",
) -> None:
    """Write an example study that runs as it is."""
    from evalledger.runners.examples import write_template

    for path in write_template(template, folder):
        out(str(path))
    say(f"Run it with: evalledger run {shlex.quote(str(folder / 'study.yaml'))}")


def demo(ledger: LedgerOption = DEMO_LEDGER) -> None:
    """Record the example studies offline, and show the results."""
    from evalledger.cli.record import print_audit
    from evalledger.runners.examples import record_demo

    with progress_bars() as progress:
        record_demo(ledger, progress)
    with View(ledger).open() as reading:
        print_scores(reading)
        out()
        write("reliability", rows_of("reliability", reading), Format.table, "Reliability")
        out()
        print_audit(reading.snapshot)
        first = reading.runs[0].id
    say(
        f"\nLook closer: evalledger show --run {first} --item pocket --ledger {shlex.quote(ledger)}"
    )
    say("Start your own: evalledger init my-study")
