"""Writing to a terminal. Recorded text is always text, never a control sequence."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evalledger.runners.engine.run import Progress

# Controls other than tab and line feed, marks that reverse the text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return plain(text).replace("\n", "\\n").replace("\t", " ")


def out(text: str = "") -> None:
    print(plain(text))


def say(text: str) -> None:
    """A message, which goes to standard error so that results stay clean."""
    sys.stdout.flush()
    print(plain(text), file=sys.stderr)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@contextmanager
def progress_bars() -> Iterator["Progress"]:
    """A bar for each subject, however many runs it has: each new bar draws all the others again."""
    from rich import progress as bars
    from rich.console import Console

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
