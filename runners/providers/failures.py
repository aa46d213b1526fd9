"""What a failed try means: a block, a fault that may pass, a fault of this one request,
or one that every request would meet and that should therefore stop the run.
"""

import re
from typing import Any

from evalledger.runners.providers.transport import retries
from evalledger.runners.providers.types import RawResponse, Reply
from evalledger.runners.providers.untrusted import at, code, dump, one_line, text_of

NO_SCRIPT_MATCH = "no_script_match"

_BLOCK_CODES = {
    "bio_policy",
    "content_filter",
    "content_policy_violation",
    "cyber_policy",
    "image_content_policy_violation",
    "invalid_prompt",
    "misalignment_policy_violation",
}
_MALFORMED_CODES = {"json_validate_failed", "tool_use_failed"}
_TOO_LONG_CODES = {"context_length_exceeded", "exceed_context_size_error"}
_QUOTA_CODES = {"billing_hard_limit_reached", "billing_not_active", "insufficient_quota"}
_PARAMETER_CODES = {"unknown_parameter", "unsupported_parameter", "unsupported_value"}

# Many compatible servers send no code, so their words are all there is to go on.
_BLOCKED = re.compile(r"content exists risk|content filtering", re.I)
_MODERATED = re.compile(r"flagged|moderation|guardrail", re.I)
_TOO_LONG = re.compile(
    r"context (length|size|window|limit)|(prompt|input) is too long|output limit was reached"
    r"|input token count|tokens \+ |max_tokens must be at least 1, got -",
    re.I,
)
_NO_CREDIT = re.compile(
    r"credit balance|insufficient (balance|credit)|key limit exceeded|spend(ing)? limit"
    r"|api usage limits|limit: 0(?![\d.])",
    re.I,
)
_BAD_KEY = re.compile(
    r"api.key (is )?(not valid|invalid|expired)|(invalid|incorrect) api.key", re.I
)
_NO_MODEL = re.compile(
    r"(invalid|unknown|not a valid|no such) model"
    r"|\bmodel( \S+)? (does not exist|not exist|(is |was )?not found)",
    re.I,
)
_BAD_PARAMETER = re.compile(
    r"(unsupported|unrecognized|unknown|unexpected) (request |keyword )?(param|arg|field|name)"
    r"|extra.(inputs|forbidden)|response_format|json_schema|reasoning_effort|temperature"
    r"|\btop_[pk]\b|_penalty|logprobs|max_(completion_)?tokens|system (role|prompt|message)"
    r"|max_?output_?tokens|(generation|output|thinking)_?config|thinking[._ ](type|budget|level)"
    r"|budget_tokens|tool.choice|anthropic-version",
    re.I,
)

_HINTS_FOR_FAULTS = {
    "connect": "Check `base_url`, and that the server is running",
    "start": "Check `command`, and that a script begins with a #! line that names a program",
}
_HINT_MISSING = "No such model or URL: check `model` and `base_url`, which often ends in /v1"
_HINT_PARAMETER = (
    "The server rejects a setting: correct `params` or `system`, "
    "or set `structured: false` if it takes no JSON Schema"
)


def of_fault(raw: RawResponse) -> Reply:
    """Explain a try that brought no response. Lines after the first are a program's stderr."""
    cause, _, said = text_of(raw.body).partition("\n")
    if said := " ".join(said.split()):
        # A traceback's cause is at its end.
        cause += f": {said}" if len(said) <= 220 else f": ...{said[-220:]}"
    error = one_line(cause) or one_line(raw.fault or "no response")
    hint = _HINTS_FOR_FAULTS.get(raw.fault or "")
    return Reply("error", finish=code(raw.fault), error=error, retry=True, halt=_halt(error, hint))


def of_status(status: int, body: Any) -> Reply:
    """Classify an error response, or the error in a 200. `body` is parsed JSON or plain text."""
    body = at(body, 0) or body  # Google wraps its error in a list.
    detail = at(body, "error") or body
    message = _message(detail)
    named = [name for key in ("code", "type", "status") if (name := code(at(detail, key)))]
    codes, finish = set(named), at(named, 0)
    if 200 <= status < 300:
        status = _status_within(detail, codes)
    error = one_line(f"HTTP {status}: {message}" if message else f"HTTP {status}")
    if _is_block(status, codes, message, detail):
        return Reply("blocked", finish=finish, error=error)
    if codes & _MALFORMED_CODES:
        return Reply("malformed", finish=finish, error=error, retry=True)
    if hint := _hint(status, codes, message, detail):
        return Reply("error", finish=finish, error=error, halt=_halt(error, hint))
    passing = (status in (408, 409, 429) or status >= 500) and not codes & _TOO_LONG_CODES
    return Reply("error", finish=finish, error=error, retry=passing, wait=_retry_delay(detail))


def _halt(error: str, hint: str | None) -> str | None:
    return hint and f"{error.rstrip('.')}. {hint}."


def _message(detail: Any) -> str:
    said = at(detail, "message") or at(detail, "detail") or detail
    text = said if isinstance(said, str) else dump(said).decode()
    # OpenRouter says only "Provider returned error" and puts the provider's words here.
    inner = at(detail, "metadata", "raw")
    return (f"{text}: {inner}" if isinstance(inner, str) else text)[:2000].strip()


def _status_within(detail: Any, codes: set[str]) -> int:
    given = at(detail, "code")
    if isinstance(given, int | str) and re.fullmatch(r"[45][0-9][0-9]", str(given)):
        return int(given)
    return 400 if "invalid_request_error" in codes else 502


def _is_block(status: int, codes: set[str], message: str, detail: Any) -> bool:
    if codes & _BLOCK_CODES:
        return True
    if status == 403:
        # A firewall's page or a suspended account may also say "flagged".
        explained = isinstance(detail, dict) and not re.search(r"account|\bkey\b", message, re.I)
        return bool(at(detail, "metadata", "reasons") or (explained and _MODERATED.search(message)))
    return status == 400 and bool(_BLOCKED.search(message))


def _hint(status: int, codes: set[str], message: str, detail: Any) -> str | None:
    """What to change, if every request would fail as this one did."""
    rejected = status in (400, 422)
    if NO_SCRIPT_MATCH in codes:
        return None
    if status == 402 or codes & _QUOTA_CODES or (status < 500 and _is_spent(message, detail)):
        return "The quota or credit is spent: add to it, or wait until it renews"
    if status == 401 or "invalid_api_key" in codes or (rejected and _BAD_KEY.search(message)):
        return "The key was not accepted: set `api_key_env` to a variable that holds a valid one"
    if status == 403 or "FAILED_PRECONDITION" in codes:  # Google: region or billing.
        return "The key may not use this model: check its permissions"
    if status == 407:
        return "The proxy wants credentials: check HTTP_PROXY and HTTPS_PROXY"
    if 300 <= status < 400:
        return "Redirects are not followed: set `base_url` to the final address"
    if status in (404, 405, 410, 501) or codes & {"model_not_found", "model_decommissioned"}:
        return _HINT_MISSING
    if not rejected or codes & _TOO_LONG_CODES or _TOO_LONG.search(message):
        return None
    if _NO_MODEL.search(message):
        return _HINT_MISSING
    parameter = at(detail, "param")
    ours = code(parameter) and not parameter.startswith(("messages", "prompt", "input"))
    if ours or codes & _PARAMETER_CODES or _BAD_PARAMETER.search(message):
        return _HINT_PARAMETER
    return None


def _is_spent(message: str, detail: Any) -> bool:
    details = dump(at(detail, "details"))
    return (
        b"PerDay" in details
        or b"spend_limit_reached" in details
        or bool(_NO_CREDIT.search(message))
    )


def _retry_delay(detail: Any) -> float | None:
    details = at(detail, "details")
    for each in details if isinstance(details, list) else ():
        if isinstance(delay := at(each, "retryDelay"), str):
            return retries.number(delay.removesuffix("s"))
    return None
