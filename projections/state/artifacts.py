"""The checks on what an agent made, each with its output and the tests that failed."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from evalledger.ledger.events import ArtifactChecked, GradeExplained
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import Stream
from evalledger.projections.state.failing_tests import failing_tests

# The graders of SWE-bench and Harbor, whose explanation is the output of their tests.
_TEST_RUNNERS = ("swe-bench", "verifier")
_END_LINES, _END_CHARACTERS = 12, 1_500


class Check(NamedTuple):
    """One check of an artifact."""

    entry: Entry[ArtifactChecked]
    # None where there is none, or where `absent` says why it cannot be read.
    output: str | None = None
    absent: str | None = None
    # How the command ended, if our sandbox ran it.
    ending: str | None = None
    # Otherwise, the source's grader whose explanation the output is.
    grader: str | None = None
    # What the battery has it run, and what that must print.
    command: str | None = None
    expected: str | None = None

    @property
    def failing(self) -> list[str]:
        """The tests that its output names as failed, if it failed."""
        return [] if self.entry.event.passed else failing_tests(self.output or "")

    @property
    def end_of_output(self) -> str:
        """Its last lines, in which a command that fails usually says why."""
        return "\n".join((self.output or "").rstrip()[-_END_CHARACTERS:].split("\n")[-_END_LINES:])


def checks(stream: Stream, item: dict[str, Any] | None) -> Iterator[Check]:
    """An episode's checks, of every attempt. `item` is its text in its battery, if any."""
    defined = (item or {}).get("checks", ())
    by_number = {str(number): check for number, check in enumerate(defined, 1)}
    for entry in stream.of(ArtifactChecked):
        check = _observed(stream, entry) if "output" in entry.content else _imported(stream, entry)
        asked = by_number.get(entry.event.check.partition(":")[0], {})
        yield check._replace(command=asked.get("run"), expected=asked.get("stdout"))


def _observed(stream: Stream, entry: Entry[ArtifactChecked]) -> Check:
    if (seen := stream.read(entry, "output")) is None:
        return Check(entry, absent=stream.absence(entry, "output"))
    ending = f"{seen['outcome']}, exit code {seen['exit_code']}"
    cut = ", output cut at its limit" if seen.get("truncated") else ""
    return Check(entry, seen["stdout"] + seen["stderr"], ending=ending + cut)


def _imported(stream: Stream, entry: Entry[ArtifactChecked]) -> Check:
    for explained in stream.of(GradeExplained):
        if (grader := explained.event.grader) in _TEST_RUNNERS:
            output = stream.read(explained, "explanation")
            absent = stream.absence(explained, "explanation") if output is None else None
            return Check(entry, output, absent, grader=grader)
    return Check(entry)
