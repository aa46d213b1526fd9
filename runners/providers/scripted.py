"""A model played from a file: a function from a request and its cue to a response."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, RootModel, field_validator, model_validator

from evalledger.runners.providers.calls import Cue, Raw
from evalledger.runners.providers.failures import NO_SCRIPT_MATCH
from evalledger.runners.providers.untrusted import dump
from evalledger.runners.reading.documents import read_document


class Entry(BaseModel):
    """Conditions, all optional, and the answer to give when they hold."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    item: str | None = Field(default=None, description="The item's id.")
    repeat: int | None = Field(default=None, ge=1, description="The repeat, from 1.")
    turn: int | None = Field(default=None, ge=1, description="The turn, from 1.")
    try_: int | None = Field(default=None, ge=1, alias="try", description="The try, from 1.")
    when: tuple[str, ...] = Field(default=(), description="Texts that the messages all contain.")

    reply: str | None = Field(default=None, description="The reply.")
    replies: tuple[str, ...] = Field(default=(), description="Replies, of which one is drawn.")
    finish: str = Field(default="stop", description="The finish reason, such as `length`.")
    refusal: str | None = Field(default=None, description="A refusal in place of a reply.")
    status: int | None = Field(default=None, ge=400, le=599, description="An HTTP error status.")
    error: str | None = Field(default=None, description="The message that goes with `status`.")

    @field_validator("when", mode="before")
    @classmethod
    def _one_or_many(cls, texts: Any) -> Any:
        return (texts,) if isinstance(texts, str) else texts

    @model_validator(mode="after")
    def _has_one_answer(self) -> Self:
        answers = (self.reply, self.replies or None, self.refusal, self.status)
        given = sum(answer is not None for answer in answers)
        if self.error is not None and self.status is None:
            raise ValueError("`error` needs a `status`, such as 503")
        if given > 1 or (given == 0 and self.finish == "stop"):
            raise ValueError("give exactly one of `reply`, `replies`, `refusal` and `status`")
        return self

    def matches(self, said: str, cue: Cue) -> bool:
        return (
            self.item in (None, cue.item)
            and self.repeat in (None, cue.repeat)
            and self.turn in (None, cue.step + 1)
            and self.try_ in (None, cue.tries + 1)
            and all(text in said for text in self.when)
        )


class Script(RootModel[list[Entry]]):
    """The first entry whose conditions hold gives the answer."""

    root: list[Entry] = Field(min_length=1)


def read_script(path: Path) -> tuple[Entry, ...]:
    return tuple(read_document(path, Script).root)


def play(script: Sequence[Entry], name: str, body: bytes, cue: Cue) -> Raw:
    request = json.loads(body)
    said = "\n".join(
        each.get("content") or each.get("refusal") or "" for each in request["messages"]
    )
    entry = next((entry for entry in script if entry.matches(said, cue)), None)
    if entry is None:
        problem = (
            f"no entry in the script of {name!r} matches item {cue.item!r}, repeat {cue.repeat}, "
            f"turn {cue.step + 1}, try {cue.tries + 1}; end it with one that has no conditions"
        )
        return Raw(400, dump({"error": {"message": problem, "code": NO_SCRIPT_MATCH}}))
    if entry.status is not None:
        return Raw(entry.status, dump({"error": {"message": entry.error or "scripted error"}}))
    text = _draw(entry.replies, name, cue) if entry.replies else entry.reply
    message = {"role": "assistant", "content": text}
    if entry.refusal is not None:
        message["refusal"] = entry.refusal
    completion = {
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": entry.finish}],
        # Words stand in for tokens, so that prices and a limit on spend can be tried offline.
        "usage": {
            "prompt_tokens": len(said.split()),
            "completion_tokens": len((text or entry.refusal or "").split()),
        },
    }
    return Raw(200, dump(completion))


def _draw(replies: Sequence[str], name: str, cue: Cue) -> str:
    digest = hashlib.sha256(dump([cue.seed, name, cue.item, cue.repeat, cue.step])).digest()
    return replies[int.from_bytes(digest) % len(replies)]
