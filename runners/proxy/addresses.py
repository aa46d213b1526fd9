"""The proxy's addresses, and how a command is pointed at them. Recording and replay share these."""

import re
import urllib.request
from collections.abc import Mapping, Sequence
from typing import NamedTuple

PLACEHOLDER = "{proxy}"
# The name of the address that the placeholder stands for.
OWN = "proxy"
HOST = "127.0.0.1"


class Sdk(NamedTuple):
    """The variables that say where an SDK sends its calls, and where they go without them."""

    variables: tuple[str, ...]
    default: str | None = None
    # What the variables end in, since the SDK does not add it.
    suffix: str = ""


_SDKS = {
    "openai": Sdk(("OPENAI_BASE_URL", "OPENAI_API_BASE"), "https://api.openai.com/v1", "/v1"),
    "anthropic": Sdk(("ANTHROPIC_BASE_URL",), "https://api.anthropic.com"),
    "google": Sdk(
        ("GOOGLE_GEMINI_BASE_URL", "GOOGLE_BASE_URL", "GOOGLE_API_BASE_URL"),
        "https://generativelanguage.googleapis.com",
    ),
}


def sdks_of(command: Sequence[str], environment: Mapping[str, str]) -> dict[str, Sdk]:
    """By the name of its address, each SDK, and each service in Inspect's `openai-api/NAME/…`."""
    words = " ".join([*command, environment.get("INSPECT_EVAL_MODEL", "")])
    services = {name.lower() for name in re.findall(r"\bopenai-api/([\w-]+)/", words, re.ASCII)}
    return _SDKS | {
        name: Sdk((f"{name.upper().replace('-', '_')}_BASE_URL",), suffix="/v1")
        for name in sorted(services - {*_SDKS, OWN})
    }


def pointed_at(
    root: str, command: Sequence[str], environment: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    """The command and its environment, for a proxy whose addresses are `root`, `-` and a name."""
    changed = dict(environment)
    for name, sdk in sdks_of(command, environment).items():
        changed |= dict.fromkeys(sdk.variables, f"{root}-{name}{sdk.suffix}")
    if urllib.request.getproxies_environment():
        # A company's web proxy could not reach ours.
        before = environment.get("no_proxy") or environment.get("NO_PROXY")
        direct = before if before == "*" else ",".join(filter(None, (before, HOST)))
        changed |= {"no_proxy": direct, "NO_PROXY": direct}
    return [word.replace(PLACEHOLDER, f"{root}-{OWN}") for word in command], changed
