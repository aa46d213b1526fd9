"""What to say once a log is tied to a recording."""

from evalledger.cli.terminal.output import count
from evalledger.runners.proxy.ties import Tied


def tied_in_words(tied: Tied) -> str:
    """How many of the log's answers have a call, and what an audit will find."""
    runs = f"Run{'s' if len(tied.runs) > 1 else ''} {', '.join(run.run for run in tied.runs)}"
    if not tied.answers:
        return f"{runs}: the log has no answers, so an audit cannot compare it with the calls."
    found = f"{tied.answers - tied.unreturned:,} of {count(tied.answers, 'answer')}"
    said = f"{runs}: {found} in the log came from the recorded calls."
    if tied.left_out:
        said += f" The log leaves out the replies to {count(tied.left_out, 'call')}."
    return f"{said} `evalledger audit` lists them." if tied.left_out or tied.unreturned else said
