"""A model whose replies come from a file, chosen by the request and its place in the run."""

import hashlib
import json
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, RootModel, field_validator, model_validator

from evalledger.projections.rules.patterns import checked, first_match
from evalledger.runners.files.yaml.documents import AsGiven, read_document
from evalledger.runners.providers.dialects.openai_chat import written_call
from evalledger.runners.providers.failures import NO_SCRIPT_MATCH
from evalledger.runners.providers.types import CallContext, RawResponse, ToolCall
from evalledger.runners.providers.untrusted import dump, map_texts

_GROUP = re.compile(r"\$\{(\w+)\}")


class ScriptedCall(BaseModel):
    """A call to a tool."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str = Field(description="The tool's name.")
    arguments: dict[str, AsGiven] = Field(default_factory=dict, description="Its arguments.")


class Entry(BaseModel):
    """Conditions, all optional, and the answer to give when they hold."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    item: str | None = Field(default=None, description="The item's id.")
    repeat: int | None = Field(default=None, ge=1, description="The repeat, from 1.")
    turn: int | None = Field(default=None, ge=1, description="The turn, from 1.")
    try_: int | None = Field(default=None, ge=1, alias="try", description="The try, from 1.")
    when: tuple[str, ...] = Field(default=(), description="Texts that the messages all contain.")
    last: str | None = Field(default=None, description="Text that the last message contains.")
    branch: str | None = Field(default=None, description="The branch, or a prefix ending in *.")
    offered: str | None = Field(default=None, description="The name of a tool that is on offer.")
    chance: float | None = Field(
        default=None, ge=0, le=1, description="The probability that the entry applies."
    )
    match: str | None = Field(
        default=None,
        description="A regular expression, searched in the messages from last to first. "
        "Its groups fill `${1}` and `${name}` in the answer.",
    )

    reply: str | None = Field(default=None, description="The reply.")
    replies: tuple[str, ...] = Field(default=(), description="Replies, of which one is drawn.")
    call: ScriptedCall | None = Field(default=None, description="A call to a tool.")
    calls: tuple[ScriptedCall, ...] = Field(default=(), description="Several calls in one turn.")
    bash: str | None = Field(default=None, description="A `command` for the tool `bash`.")
    finish: str = Field(default="stop", description="The finish reason, such as `length`.")
    refusal: str | None = Field(default=None, description="A refusal in place of a reply.")
    status: int | None = Field(default=None, ge=400, le=599, description="An HTTP error status.")
    error: str | None = Field(default=None, description="The message that goes with `status`.")

    @field_validator("when", mode="before")
    @classmethod
    def _one_or_many(cls, texts: Any) -> Any:
        return (texts,) if isinstance(texts, str) else texts

    @field_validator("match")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        return pattern and checked(pattern)

    @model_validator(mode="after")
    def _has_one_answer(self) -> Self:
        answers = (self.reply, self.replies or None, self.refusal, self.status)
        given = sum(answer is not None for answer in answers)
        calling = sum(each is not None for each in (self.call, self.calls or None, self.bash))
        if self.error is not None and self.status is None:
            raise ValueError("`error` needs a `status`, such as 503")
        if calling > 1 or (calling and (self.refusal, self.status) != (None, None)):
            raise ValueError("give only one of `call`, `calls`, `bash`, `refusal` and `status`")
        if given > 1 or (given + calling == 0 and self.finish == "stop"):
            raise ValueError(
                "give exactly one of `reply`, `replies`, `refusal` and `status`, "
                "or call a tool with `call`, `calls` or `bash`"
            )
        return self

    def matches(
        self, messages: Sequence[str], offered: Sequence[str], context: CallContext
    ) -> bool:
        """Whether every condition but `chance` holds for this call."""
        return (
            self.item in (None, context.item)
            and self.repeat in (None, context.repeat)
            and self.turn in (None, context.step + 1)
            and self.try_ in (None, context.tries + 1)
            and self._is_on(context.branch)
            and self.offered in (None, *offered)
            and (self.last is None or any(self.last in text for text in messages[-1:]))
            and all(text in "\n".join(messages) for text in self.when)
            and (self.match is None or bool(self.groups(messages)))
        )

    def _is_on(self, branch: str | None) -> bool:
        if self.branch is not None and self.branch.endswith("*"):
            return (branch or "").startswith(self.branch[:-1])
        return self.branch in (None, branch)

    def groups(self, messages: Sequence[str]) -> dict[str, str]:
        """What `match` found, by number and by name. Group 0 is the whole."""
        if self.match is None or not (found := first_match(self.match, messages[::-1])):
            return {}
        numbered = enumerate((found[0], *found.groups("")))
        return {str(number): group for number, group in numbered} | found.groupdict("")

    def tool_calls(self) -> tuple[ScriptedCall, ...]:
        """Return the tool calls that the answer makes."""
        if self.bash is not None:
            return (ScriptedCall.model_construct(name="bash", arguments={"command": self.bash}),)
        return (self.call,) if self.call else self.calls


class Script(RootModel[list[Entry]]):
    """The first entry whose conditions hold gives the answer."""

    root: list[Entry] = Field(min_length=1)


def read_script(path: Path) -> tuple[Entry, ...]:
    """Read a file of scripted replies."""
    return tuple(read_document(path, Script).root)


def scripted_response(
    script: Sequence[Entry], name: str, body: bytes, context: CallContext
) -> RawResponse:
    """Answer a Chat Completions request with the first entry that applies."""
    try:
        return _scripted_response(script, name, json.loads(body), context)
    except TimeoutError:
        problem = f"a `match` in the script of {name!r} ran out of time; write it more simply"
        return _no_match(problem)


def _no_match(problem: str) -> RawResponse:
    return RawResponse(400, dump({"error": {"message": problem, "code": NO_SCRIPT_MATCH}}))


def _scripted_response(
    script: Sequence[Entry], name: str, request: dict[str, Any], context: CallContext
) -> RawResponse:
    messages = list(map(_message_text, request["messages"]))
    offered = [tool["function"]["name"] for tool in request.get("tools", ())]
    fitting = (
        entry
        for index, entry in enumerate(script)
        if entry.matches(messages, offered, context)
        and _comes_up(entry.chance, index, name, context)
    )
    entry = next(fitting, None)
    if entry is None:
        return _no_match(
            f"no entry in the script of {name!r} matches item {context.item!r}, "
            f"repeat {context.repeat}, turn {context.step + 1}, try {context.tries + 1}; "
            "end it with one that has no conditions"
        )
    if entry.status is not None:
        return RawResponse(
            entry.status, dump({"error": {"message": entry.error or "scripted error"}})
        )
    message = _answer(entry, entry.groups(messages), name, context)
    finish = "tool_calls" if entry.tool_calls() and entry.finish == "stop" else entry.finish
    completion = {
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        # Words stand in for tokens, so that prices and a limit on spend can be tried offline.
        "usage": {
            "prompt_tokens": sum(len(text.split()) for text in messages),
            "completion_tokens": len(_message_text(message).split()),
        },
    }
    return RawResponse(200, dump(completion))


def _message_text(message: dict[str, Any]) -> str:
    """A message's text, then each call's tool and arguments, a line each and unescaped."""
    lines = [message.get("content") or message.get("refusal")]
    for call in message.get("tool_calls", ()):
        lines.append(call["function"]["name"])
        for value in json.loads(call["function"]["arguments"]).values():
            lines.append(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    return "\n".join(filter(None, lines))


def _answer(
    entry: Entry, groups: dict[str, str], name: str, context: CallContext
) -> dict[str, Any]:
    text = _draw(entry.replies, name, context) if entry.replies else entry.reply
    message = {"role": "assistant", "content": _filled(text, groups)}
    if entry.refusal is not None:
        message["refusal"] = entry.refusal
    calls = [
        ToolCall(f"call_{context.step}_{index}", call.name, _filled(call.arguments, groups))
        for index, call in enumerate(entry.tool_calls())
    ]
    return message | {"tool_calls": list(map(written_call, calls))} if calls else message


def _filled(value: Any, groups: dict[str, str]) -> Any:
    """A name that is no group stays, because a shell command has variables of its own."""
    return map_texts(partial(_GROUP.sub, lambda found: groups.get(found[1], found[0])), value)


def _draw(replies: Sequence[str], name: str, context: CallContext) -> str:
    parts: list[object] = [context.seed, name, context.item, context.repeat, context.step]
    if (context.branch, context.condition) != (None, None):
        parts += [context.branch, context.condition]
    return replies[_hash(*parts) % len(replies)]


def _comes_up(chance: float | None, index: int, name: str, context: CallContext) -> bool:
    episode = context.seed, name, context.item, context.repeat, context.condition
    return chance is None or _hash(*episode, context.branch, context.step, index) < chance * 2**256


def _hash(*parts: Any) -> int:
    return int.from_bytes(hashlib.sha256(dump(parts)).digest())
