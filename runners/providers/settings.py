"""What shapes a model's requests and their reading, as a run records it."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from evalledger.runners.files.yaml.documents import AsGiven
from evalledger.runners.identity import identity

CONFIG = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)


def _dotted(path: str) -> str:
    if not re.fullmatch(r"[^.\[\]]+(\.[^.\[\]]+)*", path) or path.startswith("$."):
        raise ValueError("write keys and indexes with dots between, such as output.0.text")
    return path


_Path = Annotated[str, AfterValidator(_dotted)]


class Paths(BaseModel):
    """Where things are in the response: keys and indexes, joined by dots."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    reply: _Path = Field(description="The reply's text.")
    refusal: _Path | None = Field(default=None, description="A refusal's text, or true for one.")
    served: _Path | None = Field(default=None, description="The model that answered.")


class ModelSettings(BaseModel):
    """How a model is asked. Its address, its key and its prices are no part of this."""

    model_config = CONFIG

    api: str
    model: str | None = Field(
        default=None,
        min_length=1,
        description="The provider's id; optional for `http`, `command` and `scripted`.",
    )
    system: str | None = Field(default=None, description="A system prompt for every request.")
    params: dict[str, AsGiven] = Field(
        default_factory=dict,
        description="Sent as given: temperature, token cap and so on. "
        "`${NAME}` is a secret read from the environment.",
    )
    structured: bool = Field(
        default=True, description="Whether to send a JSON Schema when a request has one."
    )
    request: dict[str, AsGiven] | None = Field(
        default=None, description="For `http` and `command`: the JSON to send, with placeholders."
    )
    response: Paths | None = Field(
        default=None, description="For `http` and `command`: where the reply is in their JSON."
    )


def settings_of(model: ModelSettings) -> dict[str, Any]:
    """The content of a `model.defined` event. Its API and model id are in the event itself."""
    return identity(model, include=ModelSettings.model_fields.keys() - {"api", "model"})
