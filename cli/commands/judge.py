import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalledger.cli.options import Filters, View, with_flags
from evalledger.cli.terminal.formats import Format
from evalledger.cli.terminal.output import count, out, say
from evalledger.cli.terminal.progress import progress_bars
from evalledger.cli.terminal.tables import print_scores, rows_of, write
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.runners.engine.judge import judge_runs
from evalledger.runners.engine.pairwise.plan import plan_pairs
from evalledger.runners.engine.pairwise.run import judge_pairs, lacking_votes
from evalledger.runners.engine.ungraded import Pending, find_pending
from evalledger.runners.studies.graders_file import Graders, load_graders
from evalledger.runners.writer.definitions import Definitions


@with_flags
def judge(
    filters: Filters,
    path: Annotated[
        Path,
        Argument(metavar="FILE", help="A study, or only `scorers`, or a `rubric` and `models`."),
    ],
    rules: Annotated[
        str | None,
        Option(metavar="NAME@VERSION|FILE", help="By default the study's, unless restated."),
    ] = None,
    pairwise: Annotated[
        bool, Option("--pairwise", help="Choose between the subjects' answers, in both orders.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only count the calls.")] = False,
) -> None:
    """Grade recorded runs, with no call to their subjects."""
    graders = load_graders(path)
    if pairwise:
        return _judge_pairs(filters, graders, rules, dry_run=dry_run)

    def find() -> tuple[RuleSet | None, Pending]:
        with View(filters.ledger, rules=rules).open() as query:
            snapshot, under = query.snapshot, query.preview
            scratch = Definitions(snapshot.stream)
            return under, find_pending(snapshot, graders, filters.selection, under, scratch)

    under, pending = find()
    for remark in pending.remarks:
        say(remark)
    scorings = sum(each.scorings for each in pending.runs)
    if dry_run:
        also = f", and {count(scorings, 'scorer result')} recorded" if scorings else ""
        calls = count(_calls(pending), "call")
        return out(f"{calls} would be made{also}. Nothing was sent or written.")
    with progress_bars() as progress:
        summary = judge_runs(filters.ledger, graders, filters.selection, under, progress)
    for remark in summary.remarks:
        say(remark)
    also = f" and recorded {count(scorings, 'scorer result')}" if scorings else ""
    missing = count(_calls(find()[1]) if _calls(pending) else 0, "grade")
    out(f"Made {count(summary.calls, 'call')}{also}; {missing} still missing.")
    if any(each.own for each in pending.runs):
        say(
            "Grades that the runs' present rules and rubric ask for count now; others, after "
            "`restate`."
        )
    if added := [each.context.run.id for each in pending.runs if each.editions]:
        with View(filters.ledger, run=added).open() as query:
            print_scores(query)
    for each in pending.runs:
        if each.waiting:
            run = each.context.run
            command = shlex.join(["evalledger", "restate", run.rules, "--run", run.id])
            say(
                f"Run {run.id} already had {', '.join(each.waiting)}, so the new grades count "
                f"there only after: {command} --reason TEXT"
            )
    return None


def _judge_pairs(filters: Filters, graders: Graders, rules: str | None, *, dry_run: bool) -> None:
    def find() -> tuple[RuleSet | None, int]:
        with View(filters.ledger, rules=rules).open() as query:
            snapshot, under = query.snapshot, query.preview
            scratch = Definitions(snapshot.stream)
            planned = plan_pairs(snapshot, graders, filters.selection, under, scratch)
            return under, sum(map(len, lacking_votes(snapshot, planned).values()))

    under, lacking = find()
    if dry_run:
        return out(f"{count(lacking, 'call')} would be made. Nothing was sent or written.")
    with progress_bars() as progress:
        summary = judge_pairs(filters.ledger, graders, filters.selection, under, progress)
    for remark in summary.remarks:
        say(remark)
    missing = count(find()[1] if lacking else 0, "vote")
    out(f"Made {count(summary.calls, 'call')} for run {summary.runs[0]}; {missing} still missing.")
    with View(filters.ledger, run=list(summary.runs)).open() as query:
        return write("ranks", rows_of("ranks", query), Format.table, "Ranks")


def _calls(pending: Pending) -> int:
    return sum(len(each.judges) for each in pending.runs)
