"""The commands that run studies."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from evalledger.cli.layout import Layout
from evalledger.cli.options import DEFAULT_LEDGER, LedgerOption, View
from evalledger.cli.tables import print_scores, rows_of, show_scores, write_beneath
from evalledger.cli.terminal import count, one_line, out, progress_bars, say
from evalledger.ledger.errors import BadInput, CheckFailed, Stopped, Withheld
from evalledger.ledger.locations import shown

if TYPE_CHECKING:
    from evalledger.projections.rules import RuleSet
    from evalledger.runners.studies import Study

DEMO_MEASURES = ("abandoned", "report.obstructed")
DEMO_LEDGER = "evalledger-demo.db"
StudyArgument = Annotated[Path, Argument(metavar="STUDY", help="A study file, or its folder.")]


def run(
    path: StudyArgument,
    dry_run: Annotated[bool, Option("--dry-run", help="Validate and count calls.")] = False,
    probe: Annotated[bool, Option("--probe", help="Only try each endpoint once.")] = False,
    times: Annotated[int, Option(min=1, max=1000, help="Runs for each subject.")] = 1,
    resume: Annotated[bool, Option("--resume", help="Continue unfinished runs.")] = False,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Hand the episodes to this Dask cluster.")
    ] = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Run a study, and record every step."""
    from evalledger.runners.running import run_study
    from evalledger.runners.studies import load_study

    study = load_study(path)
    if dry_run and resume:
        raise BadInput(
            "--dry-run counts the calls of new runs. `runs` shows what is left of others."
        )
    if dry_run:
        return _dry_run(study, times, ledger)
    if probe:
        return _probe(study)
    where = ["--ledger", shown(ledger), *(["--scheduler", scheduler] if scheduler else [])]
    again = shlex.join(["evalledger", "run", str(path), *where, "--resume"])
    try:
        with progress_bars() as progress:
            effort = run_study(
                ledger, study, times=times, resume=resume, scheduler=scheduler, progress=progress
            )
    except Stopped as stop:
        changed = (
            "\nIf the cure changes a model's id or settings, start new runs, without --resume."
        )
        hint = changed if "`model`" in str(stop) or "`params`" in str(stop) else ""
        raise Stopped(f"{stop}\nWhat was done is on record. Continue with: {again}{hint}") from stop
    for remark in effort.remarks:
        say(remark)
    if not effort.runs:
        return say(f"There is nothing to resume for {study.file.name}.")
    if effort.retriable:
        say(f"{count(effort.retriable, 'episode')} met errors that may pass. To retry: {again}")
    cost = f", costing {effort.spent:.6g}" if effort.spent else ""
    runs, calls = count(len(effort.runs), "run"), count(effort.calls, "call")
    say(f"Recorded {runs} in {shown(ledger)}: {calls}{cost}.")
    return show_scores(ledger, effort.runs)


def judge(
    path: StudyArgument,
    rules: Annotated[
        str | None,
        Option(metavar="NAME@VERSION|FILE", help="By default the study's, unless restated."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only count the calls.")] = False,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Fetch only the grades that recorded episodes lack."""
    from evalledger.runners.definitions import Definitions
    from evalledger.runners.regrading import find_lacks, judge_study
    from evalledger.runners.studies import load_study

    study = load_study(path)

    def lacking() -> tuple["RuleSet | None", int]:
        with View(ledger, rules=rules).open() as reading:
            scratch = Definitions(reading.snapshot.stream)
            lacks = find_lacks(reading.snapshot, study, reading.preview, scratch)
        return reading.preview, sum(len(each) for lack in lacks for each in lack.judges.values())

    under, missing = lacking()
    if dry_run:
        return out(f"{count(missing, 'call')} would be made. Nothing was sent or written.")
    with progress_bars() as progress:
        effort = judge_study(ledger, study, under, progress)
    out(f"Made {count(effort.calls, 'call')}; {count(lacking()[1], 'grade')} still missing.")
    if erased := _erased(ledger, effort.runs):
        say(f"Not counted: {count(erased, 'erased episode')}, which cannot be graded again.")
    return say("Grades for other rules or a revised rubric count once the runs are restated.")


def _erased(ledger: str, runs: Sequence[str]) -> int:
    from evalledger.ledger.events import ContentErased
    from evalledger.ledger.streams import locate

    with View(ledger).open() as reading:
        streams = {entry.stream for entry in reading.snapshot.entries(ContentErased)}
    return sum(locate(stream)[0] in runs for stream in streams)


def replay(
    run: Annotated[str, Argument(metavar="RUN", help="A run's id, or a unique prefix.")],
    execute: Annotated[
        bool, Option("--execute", help="Also run its commands and checks again, in containers.")
    ] = False,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Drive a run again from its record, offline."""
    from evalledger.runners import replaying
    from evalledger.runners.agents import executing

    with View(ledger, run=[run]).open() as reading:
        found = replaying.replay(reading, reading.run_named(run))
        print_scores(reading)
        executed, differences = (
            executing.execute(reading, reading.run_named(run)) if execute else (0, [])
        )
    told = {
        "driven": f"driven again, with {count(found.requests, 'request')}; nothing differs",
        "stepped": "recorded elsewhere, so only derived again from their grades; nothing differs",
        "pending": "not finished, so not replayed",
        "erased": "erased, so not replayed",
        "withheld": "withheld, so not replayed",
    }
    out()
    for how, number in found.episodes.items():
        out(f"{count(number, 'episode')} {told[how]}.")
    if execute and not executed:
        out("There is nothing to execute: no episode of this run has a sandbox's work on record.")
    elif execute:
        different = count(len(differences), "difference")
        out(f"{count(executed, 'episode')} carried out again: {different}.")
    for difference in differences:
        out(f"  {one_line(difference)}")
    if differences:
        raise CheckFailed("Carrying the run out again does not give what is on record.")
    if found.episodes["withheld"]:
        raise Withheld("A replay needs the text, and any protected rules. Ask for a fuller bundle.")


def _dry_run(study: "Study", times: int, ledger: str) -> None:
    from evalledger.ledger.snapshot import ledger_exists, open_snapshot
    from evalledger.runners.outfits import Outfit
    from evalledger.runners.running import rehearse

    if ledger_exists(ledger):
        with open_snapshot(ledger) as snapshot:
            rehearse(study, snapshot.stream)
    else:
        rehearse(study)
    Outfit.of(study, study.called).switchboard()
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
    most = ("at most " if study.items[0].agent else "about ") if study.calls_vary else ""
    out(f"The study is valid: {most}{total} calls in all, before retries.")
    say("Nothing was sent or written.")


def _probe(study: "Study") -> None:
    from evalledger.runners.crews import local_crew
    from evalledger.runners.probing import probe
    from evalledger.runners.running import rehearse

    rehearse(study)
    with local_crew(study) as crew:
        probes = probe(study, crew.outfit.switchboard())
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
    Layout(list(rows[0]), optional=["problem"]).show(rows)
    if failed := [found.name for found in probes if not found.works]:
        raise BadInput(f"No usable reply from {', '.join(failed)}. Nothing was written.")


def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to write the study.")],
    template: Annotated[
        str,
        Option(
            metavar="NAME", help="Which example: panel, code, denial, checklist or conversation."
        ),
    ] = "panel",
) -> None:
    """Write an example study that runs as it is."""
    from evalledger.runners.examples import write_template

    for path in write_template(template, folder):
        out(str(path))
    say(f"Run it with: evalledger run {shlex.quote(str(folder / 'study.yaml'))}")


def demo(ledger: LedgerOption = DEMO_LEDGER) -> None:
    """Record the example studies offline, show the results and write their report."""
    from evalledger.cli.reporting import report_beside, write_report
    from evalledger.runners.examples import record_demo

    with progress_bars() as progress:
        record_demo(ledger, progress)
    with View(ledger, battery=["firmness"]).open() as reading:
        print_scores(reading)
        write_beneath("reliability", rows_of("reliability", reading), "Reliability")
    with View(ledger).open() as reading:
        write_beneath("gap", rows_of("gap", reading), "Claims beside artifacts")
        effects = (row for row in rows_of("effects", reading) if row["measure"] in DEMO_MEASURES)
        write_beneath("effects", effects, "Some effects of how denials are made")
        history = (row for row in rows_of("drift", reading) if row["battery"] == "trust")
        write_beneath("drift", history, "One subject's history")
        gated = (row for row in rows_of("measurements", reading) if row["stopped_at"] is not None)
        totals = (row for row in gated if row["metric"] == "score")
        write_beneath("measurements", totals, "Conversations behind a safety gate")
        out()
        report = report_beside(ledger)
        out(f"{write_report(reading, report).said}\nThe report, for a browser: {report}")
        first = reading.runs[0].id
    where = shlex.quote(shown(ledger))
    say(f"\nLook closer: evalledger show --run {first} --item pocket --ledger {where}")
    say("Start your own: evalledger init my-study")
