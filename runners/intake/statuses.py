"""The words in which providers and people say how a call ended."""

from typing import Literal

from evalledger.ledger.events import Outcome
from evalledger.runners.files.tables.layout import header_key
from evalledger.runners.files.tables.spellings import MISSING, VERDICTS

Status = Outcome | Literal["void"]

# Each outcome, or `void`, and the words for it.
STATUSES: dict[Status, str] = {
    "answered": "ok success successful succeeded answered measured complete completed done "
    "finished stop stop_sequence end_turn tool_calls tool_use",
    "refused": "refused refusal",
    "blocked": "blocked filtered content_filter",
    "empty": "empty no_response",
    "truncated": "truncated length max_tokens model_length",
    "malformed": "malformed",
    "error": "error errored exception crashed failed_to_run api_error timeout timed_out",
    "unknown": "unknown not_measured unmeasured skipped not_run cancelled canceled",
    "void": "void voided",
}

_STATUS = {header_key(word): name for name, words in STATUSES.items() for word in words.split()}
_VERDICTS = {*VERDICTS, "failure"}


def read_status(text: str) -> Status | None:
    """Read a word, or raise ValueError with the rest of a sentence about it. A blank has none."""
    key = header_key(text)
    if key in _STATUS or text.lower() in MISSING:
        return _STATUS.get(key)
    cause = "is not a status"
    if key in _VERDICTS:
        cause = "may be a verdict on the answer or say whether the call ran"
    known = ", ".join(word for words in STATUSES.values() for word in words.split())
    raise ValueError(f"{cause}. Write one of {known}")
