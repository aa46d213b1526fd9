"""Running a harness again on its recorded replies, to find whether its log follows from them.

Only the command that the auditor typed is run. Nothing from the record names a program, a file or
a variable, and nothing is written to the ledger.
"""

import asyncio
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import PROXY
from evalledger.projections.query import Query
from evalledger.projections.state.runs import Run, read_runs
from evalledger.runners.proxy.addresses import sdks_of
from evalledger.runners.proxy.command import Ended, serve_command
from evalledger.runners.proxy.comparison import Difference, LogRun, compare
from evalledger.runners.proxy.new_log import NewLog
from evalledger.runners.proxy.playback import Miss, Playback, turns_in

# An SDK refuses to start without a key. A real one would let a call around the proxy cost money.
STAND_IN_KEY = "evalledger-replay-needs-no-key"


@dataclass
class CommandReplayed:
    """What running the command again showed."""

    ended: Ended
    recording: Run
    logs: Sequence[Run]
    served: int
    unused: list[int]
    misses: int
    explained_misses: list[Miss]
    # Requests that are in the recording more than once.
    repeated: int
    episodes: int = 0
    differences: list[Difference] = field(default_factory=list)
    # Why the new log could not be compared.
    unread: str | None = None

    @property
    def failed_anew(self) -> bool:
        """Whether the command failed, although the recorded one had not."""
        return bool(self.ended.status) and self.recording.state == "finished"

    @property
    def agrees(self) -> bool:
        faults = self.misses, self.unused, self.differences, self.unread, self.failed_anew
        return bool(self.served) and not any(faults)


def replay_command(
    query: Query, run: Run, command: Sequence[str], log: Path | None = None
) -> CommandReplayed:
    """Runs the command. Its log is what it writes at `log`, or else under the current folder.

    One command may have made several runs, and then they are all compared.
    """
    recording, logs = _recording_of(query, run)
    if log and not logs:
        raise BadInput(f"Run {run.id} was recorded without a log, so leave out --log.")
    playback = Playback(query.snapshot, recording.id, turns_in(query, logs))
    recorded = [LogRun(query.snapshot, each) for each in logs]
    for each in recorded:
        each.require_text()
    new_log = NewLog(query.snapshot, logs, log) if logs else None

    ended = asyncio.run(serve_command(command, playback, dict(_variables(command, playback))))
    found = CommandReplayed(
        ended,
        recording,
        logs,
        playback.served,
        sorted(playback.unused),
        playback.misses,
        list(playback.explained_misses()),
        playback.repeated,
        sum(len(each.plan) for each in recorded),
    )
    if new_log and not ended.interrupted:
        try:
            with new_log.runs() as replayed:
                found.differences = list(compare(recorded, replayed))
        except BadInput as error:
            found.unread = str(error)
    return found


def _recording_of(query: Query, run: Run) -> tuple[Run, list[Run]]:
    runs = {each.id: each for each in read_runs(query.snapshot, replaced=True)}
    recording = runs[run.recording or run.id]
    if recording.plan.imported != PROXY:
        raise BadInput(
            f"Run {run.id} was not made by `evalledger record`, so it has no calls to give a "
            "command. Replay it without one."
        )
    return recording, [runs[id] for id in recording.logs]


def _variables(command: Sequence[str], playback: Playback) -> Iterator[tuple[str, str]]:
    for name in *sdks_of(command, os.environ), "gemini":
        yield f"{name.upper().replace('-', '_')}_API_KEY", STAND_IN_KEY
    if playback.repeated:
        # Identical requests can be told apart only by their order.
        yield "INSPECT_EVAL_MAX_SAMPLES", "1"
