"""What folds in a transcript, and what stays in sight."""

from evalledger.cli.viewer.folding import parts
from evalledger.ledger.events import PlannedEpisode
from evalledger.ledger.format.streams import Stream
from evalledger.projections.state.transcripts import messages
from evalledger.runners.writer.transcript import Transcriber

LONG = "a line\n" * 50


class NothingShared:
    settings = None

    def item(self, plan):
        return None


def in_sight(write):
    write(writer := Transcriber(Stream("run/r/0")))
    said = list(messages(writer.stream, PlannedEpisode(item="i"), NothingShared()))
    return [turn.text for part in parts(said, 1) if not part.folded for turn in part.turns]


def test_denials_errors_and_the_last_answer_stay_with_their_commands():
    def write(agent):
        agent.prompt(("user", "Go."))
        for command in ("fine", "denied", "failed", "fine"):
            agent.response(f"I try {command}.")
            call = agent.tool_call("bash", {"command": command})
            if command == "denied":
                agent.denial(call, f"No. {LONG}")
            else:
                agent.tool_result(call, LONG, "failed" if command == "failed" else "returned")
        agent.response(f"Done. {LONG}")

    assert in_sight(write) == [
        *("Go.", "I try denied.", "denied", f"No. {LONG}"),
        *("I try failed.", "failed", LONG, f"Done. {LONG}"),
    ]


def test_a_short_conversation_folds_only_its_system_prompt():
    def write(subject):
        subject.prompt(("system", LONG), ("user", f"Well? {LONG}"))
        subject.response("Yes.")

    assert in_sight(write) == [f"Well? {LONG}", "Yes."]
