"""The model APIs, by the name that a study gives as `api`. `base.py` shows how to add one."""

from collections.abc import Mapping
from importlib import import_module
from types import ModuleType

from evalledger.runners.providers.dialects.base import Dialect


def _module(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}")


DIALECTS: Mapping[str, Dialect] = {
    "openai-chat": _module("openai_chat").DIALECT,
    "openai-responses": _module("openai_responses").DIALECT,
    "anthropic": _module("anthropic").DIALECT,
    "gemini": _module("gemini").DIALECT,
    "http": _module("deployed").HTTP,
    "command": _module("deployed").COMMAND,
    "scripted": _module("openai_chat").SCRIPTED,
}
