"""`judge`: the grades that recorded episodes lack."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from evalledger.cli.options import DEFAULT_LEDGER, LedgerOption, SubjectsOption, View
from evalledger.cli.running import StudyArgument
from evalledger.cli.terminal import count, out, progress_bars, say

if TYPE_CHECKING:
    from evalledger.projections.rules import RuleSet


def judge(
    path: StudyArgument,
    rules: Annotated[
        str | None,
        Option(metavar="NAME@VERSION|FILE", help="By default the study's, unless restated."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only count the calls.")] = False,
    subject: SubjectsOption = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Fetch only the grades that recorded episodes lack."""
    from evalledger.runners.definitions import Definitions
    from evalledger.runners.playing.regrading import erasure_remarks, find_lacks, judge_study
    from evalledger.runners.studies.study import load_study

    study = load_study(path).only(subject or ())

    def lacking() -> tuple["RuleSet | None", int]:
        with View(ledger, rules=rules).open() as reading:
            scratch = Definitions(reading.snapshot.stream)
            lacks = find_lacks(reading.snapshot, study, reading.preview, scratch)
        return reading.preview, sum(len(each) for lack in lacks for each in lack.judges.values())

    under, missing = lacking()
    with View(ledger).open() as reading:
        for remark in erasure_remarks(reading.snapshot, study):
            say(remark)
    if dry_run:
        return out(f"{count(missing, 'call')} would be made. Nothing was sent or written.")
    with progress_bars() as progress:
        effort = judge_study(ledger, study, under, progress)
    out(f"Made {count(effort.calls, 'call')}; {count(lacking()[1], 'grade')} still missing.")
    return say(
        "Grades that the runs' present rules and rubric ask for count now; others, after `restate`."
    )
