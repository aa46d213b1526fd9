"""Finish reasons across APIs. A gateway or a compatible server passes on those of its backend."""

from collections.abc import Mapping
from typing import Any

from evalledger.runners.providers.types import Outcome
from evalledger.runners.providers.untrusted import code
from evalledger.runners.providers.versions import Runner

# The reasons are those that LiteLLM 1.115 and Inspect know, with those of our own dialects.
# Recorded runs are read with this table: an addition needs a new version of the runner.
_REASONS: Mapping[Outcome, str] = {
    "answered": """
        stop eos eos_token end_turn stop_sequence complete completed reason_stop
        tool_calls tool_call tool_use function_call reason_tool_calls""",
    "truncated": """
        length max_tokens max_output_tokens model_length model_context_window_exceeded
        reason_max_len reason_max_context repetition pause_turn compaction continuation
        server_timeout too_many_tool_calls max_messages reasoning_deadline_exceeded""",
    "blocked": """
        content_filter content_filtered guardrail_intervened refusal sensitive error_toxic
        safety recitation language blocklist prohibited_content spii escalation model_armor
        image_safety image_prohibited_content image_recitation""",
    "malformed": """
        malformed_function_call unexpected_tool_call malformed_response malformed_tool_use
        malformed_model_output schema_enforcement_failed""",
    "error": "error network_error abort aborted insufficient_system_resource",
}
_OUTCOMES = {reason: outcome for outcome, reasons in _REASONS.items() for reason in reasons.split()}


def outcome_of(finish: str | None, own: Mapping[str | None, Outcome], runner: Runner) -> Outcome:
    """What a finish reason says, first by the API's own table."""
    if finish in own:
        return own[finish]
    known = _OUTCOMES if runner.reads_any_finish else {}
    return known.get((finish or "").lower(), "unknown")


def first_abnormal(*reasons: Any) -> tuple[Outcome, str] | None:
    """The first of these values that is known to mean no whole answer, with what it means."""
    for reason in filter(None, map(code, reasons)):
        if (outcome := _OUTCOMES.get(reason.lower(), "answered")) != "answered":
            return outcome, reason
    return None
