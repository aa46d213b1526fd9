"""What running a command on its recorded replies showed."""

from collections.abc import Sequence

from evalledger.cli.terminal.output import count, one_line, out
from evalledger.runners.proxy.replay import CommandReplayed

_MOST_DIFFERENCES, _MOST_LINES, _MOST_CALLS = 10, 5, 10
_NO_CALL = (
    "The command made no call through the proxy. It may answer from a cache, or have an address "
    "of its own: write {proxy}/v1 there."
)


def print_replayed(found: CommandReplayed) -> None:
    """Prints how the calls went, and then how the logs compare."""
    _print_calls(found)
    if found.ended.status:
        unlike = ", and the recorded one with 0" if found.failed_anew else ""
        out(f"The command exited with {found.ended.status}{unlike}.")
    if not found.logs:
        out("The run has no log, so only its calls were compared, and no score.")
    elif found.unread:
        out(f"The new log cannot be compared. If it is elsewhere, give --log PATH.\n{found.unread}")
    elif found.differences:
        _print_differences(found)
    else:
        runs = f" of {count(len(found.logs), 'run')}" if len(found.logs) > 1 else ""
        out(f"{count(found.episodes, 'episode')}{runs} with the same answers, outcomes and scores.")


def _print_calls(found: CommandReplayed) -> None:
    if not found.served and not found.misses:
        out(_NO_CALL)
        return
    out(f"{count(found.served, 'call')} answered from the recording.")
    if found.misses:
        out(f"{count(found.misses, 'request')} had no recorded reply.")
    for miss in found.explained_misses:
        if miss.differences:
            _print_list(f"One differs from the nearest, {_named(miss.call)}, in:", miss.differences)
        else:
            out(f"  One repeats {_named(miss.call)} more often than that was answered.")
    if found.unused:
        numbers = ", ".join(map(_named, found.unused[:_MOST_CALLS]))
        more = ", …" if len(found.unused) > _MOST_CALLS else ""
        out(f"{count(len(found.unused), 'recorded call')} not made again: {numbers}{more}.")


def _named(call: int) -> str:
    """As `show --item` takes it."""
    return f"call-{call + 1}"


def _print_differences(found: CommandReplayed) -> None:
    out(f"The new log has {count(len(found.differences), 'difference')}:")
    for difference in found.differences[:_MOST_DIFFERENCES]:
        _print_list(f"{difference.where}:", difference.facts)
    if len(found.differences) > _MOST_DIFFERENCES:
        out(f"  and {len(found.differences) - _MOST_DIFFERENCES:,} more.")
    if found.repeated and any(each.in_transcript for each in found.differences):
        out(
            f"The recording has several replies to {count(found.repeated, 'request')}. If the "
            "harness makes identical calls at the same time, its episodes can swap replies: run "
            "it with one call at a time."
        )


def _print_list(heading: str, lines: Sequence[str]) -> None:
    out(f"  {one_line(heading)}")
    for line in lines[:_MOST_LINES]:
        out(f"    {one_line(line)}")
    if len(lines) > _MOST_LINES:
        out(f"    and {len(lines) - _MOST_LINES:,} more.")
