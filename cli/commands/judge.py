from typing import Annotated

from typer import Option

from evalledger.cli.options import (
    DEFAULT_LEDGER,
    LedgerOption,
    StudyArgument,
    SubjectsOption,
    View,
)
from evalledger.cli.terminal.output import count, out, say
from evalledger.cli.terminal.progress import progress_bars
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.runners.engine.regrade import erasure_remarks, find_missing_grades, judge_study
from evalledger.runners.studies.study import load_study
from evalledger.runners.writer.definitions import Definitions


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
    study = load_study(path).only(subject or ())

    def lacking() -> tuple[RuleSet | None, int]:
        with View(ledger, rules=rules).open() as query:
            scratch = Definitions(query.snapshot.stream)
            missing_by_run = find_missing_grades(query.snapshot, study, query.preview, scratch)
        return query.preview, sum(
            len(each) for run in missing_by_run for each in run.judges.values()
        )

    under, missing = lacking()
    with View(ledger).open() as query:
        for remark in erasure_remarks(query.snapshot, study):
            say(remark)
    if dry_run:
        return out(f"{count(missing, 'call')} would be made. Nothing was sent or written.")
    with progress_bars() as progress:
        summary = judge_study(ledger, study, under, progress)
    out(f"Made {count(summary.calls, 'call')}; {count(lacking()[1], 'grade')} still missing.")
    return say(
        "Grades that the runs' present rules and rubric ask for count now; others, after `restate`."
    )
