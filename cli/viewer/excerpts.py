"""The start of each listed episode's prompt and answer, so that a reader can choose among them."""

import time
from collections.abc import Sequence

from evalledger.cli.viewer.request import PageRequest
from evalledger.ledger.events import ResponseReceived
from evalledger.ledger.format.streams import Stream
from evalledger.projections.analyses.findings import served_instead
from evalledger.projections.groups import grouped
from evalledger.projections.state.runs import Run
from evalledger.projections.state.transcripts import Message, last_exchange
from evalledger.projections.tables.columns import Row
from evalledger.projections.tables.from_text import transcripts

# Long transcripts must not hold a list up: the rows that are left after this go without.
SECONDS = 0.5
_CHARACTERS = 160

# A label, such as "Prompt", and a text.
Excerpt = list[tuple[str, str]]


def excerpts(request: PageRequest, rows: Sequence[Row]) -> dict[tuple[str, int], Excerpt]:
    """By run and episode. They are the `prompt` and `answer` of the table `episodes`."""
    query, deadline, found = request.query, time.monotonic() + SECONDS, {}
    runs = {run.id: run for run in query.runs}
    for id, numbers in grouped((row["run"], row["episode"]) for row in rows).items():
        plan = query.plan(runs[id])
        wanted = [(number, plan[number]) for number in sorted({*numbers})]
        for transcript in transcripts(query.snapshot, runs[id], wanted, judges=False):
            prompt, answer, _ = last_exchange(transcript.messages)
            said = ("Prompt", prompt), ("Answer", answer)
            excerpt = [(name, _start(each)) for name, each in said if each]
            found[id, transcript.number] = excerpt + _other_models(runs[id], transcript.stream)
            if time.monotonic() > deadline:
                return found
    return found


def _other_models(run: Run, stream: Stream) -> Excerpt:
    """Those that answered in place of the subject or a judge."""
    replies = (entry.event for entry in stream.of(ResponseReceived))
    found = dict.fromkeys(
        f"{model}, for {reply.call.judge or run.subject.name}"
        for reply in replies
        if (model := served_instead(run, reply))
    )
    return [("Served", "; ".join(found))] if found else []


def _start(message: Message) -> str:
    text = " ".join(message.display_text[: 10 * _CHARACTERS].split())
    return text if len(text) <= _CHARACTERS else text[:_CHARACTERS] + "…"
