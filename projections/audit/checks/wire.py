"""A harness's log against the calls that the proxy recorded. The recorded ties are not read."""

from collections.abc import Iterator, Sequence

from evalledger.ledger.format.streams import episode_stream
from evalledger.projections.audit.audited_run import AuditedRun
from evalledger.projections.audit.checks.base import Finding, Kind
from evalledger.projections.audit.checks.wording import episodes_in_words
from evalledger.projections.state.logged import logged_episodes
from evalledger.projections.state.matching import Matched, match
from evalledger.projections.state.returned import RecordedReplies
from evalledger.projections.tables.layout import first_few

_REASONS = "The log was edited, or the harness rewrote them, used a cache or bypassed the proxy"


def check(audited: AuditedRun) -> Iterator[Finding]:
    """Reports answers that no call returned, and replies that the log left out."""
    if audited.run.recording is None:
        return
    snapshot = audited.query.snapshot
    recording = RecordedReplies(snapshot, audited.run.recording)
    # One command may evaluate several tasks or models, whose calls are no strays.
    logs = [run for run in audited.query.runs if run.recording == recording.id]
    logged = [Matched(episode) for run in logs for episode in logged_episodes(snapshot, run)]
    strays = match(logged, recording)
    own = [each for each in logged if each.episode.run == audited.run.id]
    report = _Report(audited, recording.id)
    if unreturned := [each for each in own if each.unreturned]:
        yield _unreturned(report, unreturned, recording)
    if dropped := [each for each in own if each.dropped]:
        calls = [call for each in dropped for call in each.dropped]
        yield report.of_calls(
            "qualified",
            f"{report.episodes(dropped)} had tries that the log left out: the model answered "
            "their prompts in",
            calls,
        )
    if calls := [call for each in own for call in each.other_model]:
        model = audited.run.subject.model
        message = f"the log names the model {model}, but has another model's answers from"
        yield report.of_calls("qualified", message, calls)
    if strays:
        # Without an episode's prompt, its own calls and its graders' cannot be known.
        blind = any(not each.episode.prompts and _has_answers(each) for each in logged)
        message = "no episode of the log accounts for the replies to"
        yield report.of_calls("unchecked" if blind else "qualified", message, strays)
    if recording.absent:
        message = "the log cannot be compared with the erased or withheld text of"
        yield report.of_calls("unchecked", message, recording.absent)
    yield from _uncompared(report, own)


def _has_answers(each: Matched) -> bool:
    return bool(each.episode.answers) or not each.episode.readable


class _Report:
    """Words a finding, and gives it the position of the first episode or call that it is about."""

    def __init__(self, audited: AuditedRun, recording: str) -> None:
        self._audited, self._recording = audited, recording

    def episodes(self, found: Sequence[Matched]) -> str:
        numbers, episodes = {each.episode.number for each in found}, self._audited.scored.episodes
        return episodes_in_words([e for e in episodes if e.number in numbers], len(episodes))

    def of_episodes(self, kind: Kind, message: str, found: Sequence[Matched]) -> Finding:
        first = self._position(self._audited.run.id, found[0].episode.number)
        return Finding(kind, message.format(self.episodes(found)), first)

    def of_calls(self, kind: Kind, opening: str, calls: Sequence[int]) -> Finding:
        numbers = sorted(set(calls))
        named = first_few([f"call-{number + 1}" for number in numbers])
        counted = f"{len(numbers):,} call{'' if len(numbers) == 1 else 's'}"
        message = f"{opening} {counted} ({named} of the recording {self._recording})"
        return Finding(kind, message, self._position(self._recording, numbers[0]))

    def _position(self, run: str, number: int) -> int:
        return self._audited.query.snapshot.numbered(episode_stream(run, number), 1).position


def _unreturned(report: _Report, found: Sequence[Matched], recording: RecordedReplies) -> Finding:
    # An answer whose call can be read, and says otherwise, came from no unreadable call.
    without_call = sum(each.unreturned - each.differing for each in found)
    unread = len(recording.absent) + len(recording.undecoded)
    if without_call <= unread and not any(each.differing for each in found):
        message = "the answers of {} may come from calls that cannot be read, or from none"
        return report.of_episodes("unchecked", message, found)
    message = f"the log has answers that no call returned, in {{}}. {_REASONS}"
    return report.of_episodes("qualified", message, found)


def _uncompared(report: _Report, own: Sequence[Matched]) -> Iterator[Finding]:
    groups = {
        "the text of {} is erased or withheld, so it cannot be compared with the calls": [
            each for each in own if not each.episode.readable
        ],
        "the log has no answers for {}, so there is nothing to compare with the calls": [
            each for each in own if any(answer.digest is None for answer in each.episode.answers)
        ],
        "the answers of {} cannot be matched with their own calls, so a swap would not show. "
        "That needs each prompt and reply as text, in both the log and the recording": [
            each for each in own if each.uncertain
        ],
    }
    for message, found in groups.items():
        if found:
            yield report.of_episodes("unchecked", message, found)
