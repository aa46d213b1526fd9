"""A model as a study declares it. No message here repeats a value that may be a credential."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import httpx
from pydantic import (
    BaseModel,
    Field,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from evalledger.runners.files.yaml.documents import AsGiven, PathIn
from evalledger.runners.providers import credentials, variables
from evalledger.runners.providers.dialects import DIALECTS, deployed
from evalledger.runners.providers.settings import CONFIG, ModelSettings
from evalledger.runners.providers.types import Usage
from evalledger.runners.providers.variables import HEADER_VALUE, VARIABLE

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OUR_HEADERS = {"accept-encoding", "connection", "content-length", "transfer-encoding"}
_ORIGIN = re.compile(r"([^/?#]*://)?(?:[^/?#]*@)?([^/?#]*)")

WEB_ADDRESS = "an http:// or https:// URL, such as http://127.0.0.1:8080/v1"
TWO_KEYS = (
    "`api_key_env`, a key in `headers` and a user in `base_url` would fill the same header; "
    "keep one"
)

# Reserved `params` at the values that they would have anyway.
_HARMLESS = (("stream", False), ("n", 1), ("candidateCount", 1))

_Price = Annotated[float, Field(ge=0, le=1e12)]


class Prices(BaseModel):
    """Per million tokens, in one currency throughout a study."""

    model_config = CONFIG

    input: _Price = Field(description="Price of a million input tokens.")
    output: _Price = Field(description="Price of a million output tokens, reasoning included.")
    cached_input: _Price | None = Field(
        default=None, description="Price of a million cached input tokens; by default `input`."
    )


class Model(ModelSettings):
    """Where a model is reached and how it is asked."""

    api: Literal[*DIALECTS] = Field(description="The API that the model speaks.")  # type: ignore[valid-type]
    company: str | None = Field(default=None, description="Who made the model, for recusal.")
    base_url: str | None = Field(
        default=None,
        repr=False,
        description="The API's root URL, by default the provider's; for `http`, the whole URL. "
        "`${NAME}` is read from the environment.",
    )
    api_key_env: str | None = Field(
        default=None, description="The name of the environment variable that holds the key."
    )
    retries: int = Field(default=3, ge=0, le=100, description="Further tries after a failed one.")
    timeout: float = Field(default=600, gt=0, le=86_400, description="Seconds for one whole try.")
    headers: dict[str, str] = Field(
        default_factory=dict,
        repr=False,
        description="Extra HTTP headers. `${NAME}` is a secret read from the environment.",
    )
    prices: Prices | None = Field(default=None, description="Prices per million tokens.")
    declares: dict[str, AsGiven] = Field(
        default_factory=dict, description="Recorded and never sent: harness, purpose and so on."
    )
    requests_per_minute: float | None = Field(
        default=None, gt=0, description="The most requests that this model is sent in a minute."
    )
    script: PathIn | None = Field(default=None, description="For `scripted`: the file of replies.")
    command: tuple[str, ...] | None = Field(
        default=None, repr=False, description="For `command`: the program and its arguments."
    )
    _folder: Path = PrivateAttr(default=Path())

    @property
    def folder(self) -> Path:
        """The study's folder, in which a command runs."""
        return self._folder

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, given: Any) -> Any:
        """Filled in here, so that they are recorded."""
        if isinstance(given, dict) and (dialect := DIALECTS.get(str(given.get("api")))):
            return {**dialect.defaults, **given}
        return given

    @field_validator("command", mode="before")
    @classmethod
    def _is_an_argument_list(cls, given: Any) -> Any:
        listed = isinstance(given, list | tuple) and given and str(given[0]).strip()
        if given is not None and (not listed or any("\0" in str(each) for each in given)):
            raise ValueError(
                "give the program and its arguments as a list, such as [python, agent.py]; "
                "there is no shell"
            )
        return given

    @field_validator("request")
    @classmethod
    def _is_a_template(cls, template: dict[str, Any] | None) -> dict[str, Any] | None:
        if template is not None:
            deployed.check_template(template)
        return template

    @field_validator("api_key_env")
    @classmethod
    def _names_a_variable(cls, name: str | None) -> str | None:
        if name is not None and not variables.is_name(name):
            raise ValueError(
                "give the name of an environment variable, such as OPENAI_API_KEY, "
                "without a $ and never the key itself"
            )
        return name

    @field_validator("params")
    @classmethod
    def _spelled_one_way(cls, params: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        """So that another spelling is no new edition, and the temperature is found."""
        return DIALECTS[info.data["api"]].normalise(params) if "api" in info.data else params

    @field_validator("params", "declares", "request")
    @classmethod
    def _holds_no_credential(cls, values: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        if (key := next(credentials.literals(values or {}), None)) is not None:
            hint = {
                "params": "Use `api_key_env`, or put it in a variable and write ${NAME} here",
                "request": "Use `api_key_env`, or ${NAME} in `params` or `headers`",
            }.get(info.field_name or "", "Remove it")
            raise ValueError(f"`{key}` looks like a credential, and this is recorded. {hint}")
        return values

    @field_validator("params")
    @classmethod
    def _hides_no_setting(cls, params: dict[str, Any]) -> dict[str, Any]:
        variables.check_params(params)
        return params

    @field_validator("base_url")
    @classmethod
    def _is_a_web_address(cls, text: str | None) -> str | None:
        if text is None:
            return None
        if not variables.are_well_written(text := text.strip()):
            raise ValueError("write a variable as ${NAME}")
        if set(VARIABLE.findall(text)) & set(deployed.PLACEHOLDERS):
            raise ValueError("placeholders such as ${message} are filled in only in `request`")
        # A URL with variables is checked once they are filled in.
        if not VARIABLE.search(text) and not is_web_address(text):
            raise ValueError(f"give {WEB_ADDRESS}")
        return text

    @field_validator("headers")
    @classmethod
    def _can_be_sent(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if not _HEADER_NAME.fullmatch(name):
                raise ValueError("a header's name is one word of letters, digits and hyphens")
            if name.lower() in _OUR_HEADERS:
                raise ValueError(f"the header {name} is set by evalledger; remove it")
            if not HEADER_VALUE.fullmatch(value.strip()):
                raise ValueError(f"the header {name} must be one line of printable ASCII")
            if not variables.are_well_written(value):
                raise ValueError(f"in the header {name}, write a variable as ${{NAME}}")
        if len({name.lower() for name in headers}) < len(headers):
            raise ValueError("a header is given twice, in different letter case")
        return headers

    @model_validator(mode="after")
    def _fits_its_api(self, info: ValidationInfo) -> Self:
        if isinstance(info.context, dict):
            self._folder = info.context.get("folder", self._folder)
        dialect = DIALECTS[self.api]
        if self.script is not None and "script" not in dialect.needs:
            raise ValueError("`script` is only for `api: scripted`; remove it or change `api`")
        for key, meaning in dialect.needs.items():
            if getattr(self, key) is None:
                raise ValueError(f"`api: {self.api}` needs `{key}`, {meaning}")
        for key in dialect.unused:
            if getattr(self, key):
                raise ValueError(f"`api: {self.api}` has no use for `{key}`; remove it")
        if both := self.params.keys() & (self.request or {}).keys():
            raise ValueError(f"`{min(both)}` is in both `params` and `request`; keep one")
        if not (self.script or self.command) and self.has_two_keys(self.base_url):
            raise ValueError(TWO_KEYS)
        for name, value in self.params.items():
            if name in dialect.reserved and (name, value) not in _HARMLESS:
                raise ValueError(f"`params` cannot set `{name}`: {dialect.reserved[name]}")
        try:
            json.dumps(self.params, allow_nan=False)
        except (TypeError, ValueError):
            raise ValueError("`params` must be JSON, which has no NaN or infinity") from None
        return self

    def key_headers(self, key: str | None) -> dict[str, str]:
        """Return the API's own headers, with the key if there is one."""
        return DIALECTS[self.api].headers(self.headers, key)

    def has_two_keys(self, base_url: str | None) -> bool:
        """Whether two of `api_key_env`, `headers` and the URL's user would fill one header."""
        filled = [name.lower() for name in self.headers]
        if self.api_key_env:
            filled += self.key_headers("key").keys() - self.key_headers(None).keys()
        if re.match(r"[^/]*://[^/?#]+@", base_url or ""):
            filled.append("authorization")
        return len(set(filled)) < len(filled)

    def url(self, base_url: str | None) -> httpx.URL:
        """Where requests go, given `base_url` with its variables filled in. Never record it."""
        dialect = DIALECTS[self.api]
        base = httpx.URL(base_url or dialect.base_url)
        if dialect.path is None:
            return base.copy_with(fragment=None)
        path, mark, query = base.raw_path.partition(b"?")
        ending = dialect.path(self).encode()
        path = path.rstrip(b"/").removesuffix(ending) + ending
        return base.copy_with(raw_path=path + mark + query, fragment=None)

    def origin(self) -> str:
        """The URL's scheme, host and port as they are written, so a variable stays a name."""
        found = _ORIGIN.match(self.base_url or DIALECTS[self.api].base_url)
        return "".join(found.groups("")) if found else ""

    def address(self) -> dict[str, Any]:
        """Where the model is reached, with nothing that could be a credential."""
        if self.script is not None:
            return {"api": self.api, "script": self.script.name}
        if self.command is not None:  # Any argument may be a credential.
            program = Path(self.command[0]).name
            return {"api": self.api, "program": program, "api_key_env": self.api_key_env}
        return {
            "api": self.api,
            "url": self.origin(),
            "headers": sorted(self.headers),
            "api_key_env": self.api_key_env,
        }

    def cost(self, usage: Usage) -> float | None:
        """Price a call, or return None without prices or the provider's count of tokens."""
        prices = self.prices
        if prices is None or usage.input is None or usage.output is None:
            return None
        cached = min(usage.cached or 0, usage.input)
        cached_price = prices.input if prices.cached_input is None else prices.cached_input
        fresh = usage.input - cached
        return (fresh * prices.input + cached * cached_price + usage.output * prices.output) / 1e6


def is_web_address(text: str) -> bool:
    """Whether the text is an http or https URL that a request can be sent to."""
    try:
        url = httpx.URL(text)
        url.host.encode("idna")
    except (httpx.InvalidURL, ValueError):
        return False
    return (
        url.scheme in ("http", "https")
        and bool(url.host)
        and (url.port is None or 0 < url.port < 65_536)
        and " " not in text
    )
