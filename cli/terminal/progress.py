"""Progress bars, on standard error."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from evalledger.cli.terminal.output import count, one_line
from evalledger.runners.engine.run import Progress


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Shows a bar for each subject, not each run: each new bar draws all the others again."""
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
    )
    console = Console(stderr=True)
    tasks: dict[str, bars.TaskID] = {}
    done_of: dict[str, int] = {}
    runs: Counter[str] = Counter()
    episodes: Counter[str] = Counter()
    finished: Counter[str] = Counter()
    display = bars.Progress(*columns, console=console, refresh_per_second=4, redirect_stdout=False)

    def report(run: str, subject: str, done: int, total: int) -> None:
        finished[subject] += done - done_of.get(run, 0)
        if run in done_of:
            display.update(tasks[subject], completed=finished[subject])
        else:
            runs[subject] += 1
            episodes[subject] += total
            name = one_line(
                f"{run if runs[subject] == 1 else count(runs[subject], 'run')} {subject}"
            )
            if subject not in tasks:
                display.start()
                tasks[subject] = display.add_task(name, total=total, completed=done)
            display.update(
                tasks[subject],
                description=name,
                total=episodes[subject],
                completed=finished[subject],
            )
        done_of[run] = done

    try:
        yield report
    finally:
        if tasks:
            display.stop()
