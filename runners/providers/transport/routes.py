"""From a declared model and the environment to all that is needed to reach it."""

import base64
import ipaddress
import re
import urllib.request
from dataclasses import dataclass
from functools import partial

import httpx

from evalledger.ledger.errors import BadInput
from evalledger.runners.providers import credentials
from evalledger.runners.providers.model import TWO_KEYS, WEB_ADDRESS, Model, is_web_address
from evalledger.runners.providers.variables import VARIABLE, filled_url, value_of

SECRET_NAME = re.compile(r"key|token|secret|auth|pass|sig|credential|cookie|^code$", re.I)
_USUAL_PATH = re.compile(r"(/(api|openai|chat|completions|responses|messages|v\d+[a-z]*\d*)?)*")


@dataclass(frozen=True, slots=True, repr=False)
class Route:
    """The URL, headers and proxy of a model's requests, and the secrets among them."""

    url: httpx.URL
    origin: str  # What may be said of the URL.
    headers: tuple[tuple[bytes, bytes], ...]
    proxy: httpx.URL | None
    timeout: float
    secrets: frozenset[str]
    doubtful: frozenset[str]  # Values that may be secrets, or may be a date or a model's id.


def route_to(name: str, model: Model) -> Route:
    """Work out a model's route, reading its variables from the environment."""
    base_url = _base_url(name, model)
    url = model.url(base_url)
    proxy = proxy_for(url)
    secrets = _user_secrets(url) | (_user_secrets(proxy) if proxy else set())
    headers = {
        "host": url.netloc.decode(),
        "user-agent": "evalledger",
        "accept": "application/json",
        "accept-encoding": "gzip",
        "content-type": "application/json",
    }

    def secret(variable: str) -> str:
        secrets.add(value := value_of(name, variable))
        return value

    if url.userinfo:
        headers["authorization"] = f"Basic {_basic(url)}"
    key = secret(model.api_key_env) if model.api_key_env else None
    headers |= model.key_headers(key)
    for header, template in model.headers.items():
        value = VARIABLE.sub(lambda match: secret(match[1]), template).strip()
        headers[header.lower()] = value
        if SECRET_NAME.search(header):
            secrets.add(value.rpartition(" ")[2])  # Without a scheme such as "Bearer".
    query = url.params.multi_items()
    secrets.update(value for key, value in query if SECRET_NAME.search(key))
    doubtful = {value or key for key, value in query if key != "api-version"}
    doubtful |= _path_secrets(httpx.URL(base_url or "").path)
    for variable in VARIABLE.findall(model.base_url or ""):
        (secrets if credentials.is_named(variable) else doubtful).add(value_of(name, variable))
    if VARIABLE.search(model.origin()):
        doubtful |= {url.host, url.netloc.decode()}
    return Route(
        url=url.copy_with(userinfo=b""),
        origin=model.origin(),
        headers=tuple((header.encode(), value.encode()) for header, value in headers.items()),
        proxy=proxy,
        timeout=model.timeout,
        secrets=frozenset(secrets),
        doubtful=frozenset(doubtful - {model.model}),
    )


def _base_url(name: str, model: Model) -> str | None:
    if model.base_url is None:
        return None
    url = filled_url(model.base_url, partial(value_of, name))
    if not is_web_address(url):
        used = ", ".join(VARIABLE.findall(model.base_url))
        raise BadInput(f"Model {name!r}: with {used} filled in, `base_url` is not {WEB_ADDRESS}.")
    if model.has_two_keys(url):
        raise BadInput(f"Model {name!r}: {TWO_KEYS}.")
    return url


def _path_secrets(path: str) -> set[str]:
    """The whole path, and each part that is no plain word. Errors need their plain words."""
    if _USUAL_PATH.fullmatch(path):
        return set()
    parts = (part for part in path.split("/") if not _USUAL_PATH.fullmatch(f"/{part}"))
    return {path.rstrip("/"), *(p for p in parts if not re.fullmatch(r"[a-z]{1,15}|.{1,3}", p))}


def proxy_for(url: httpx.URL) -> httpx.URL | None:
    """The proxy that the environment names for a URL. This machine is always reached directly."""
    if _is_this_machine(url.host):
        return None
    proxies = urllib.request.getproxies_environment()
    given = proxies.get(url.scheme) or proxies.get("all")
    if not given or urllib.request.proxy_bypass_environment(url.netloc.decode()):  # type: ignore[attr-defined]
        return None
    try:
        proxy = httpx.URL(given if "://" in given else f"http://{given}")
        if proxy.scheme in ("http", "https") and proxy.host and (proxy.port or 0) < 65_536:
            return proxy
    except httpx.InvalidURL:
        pass
    raise BadInput(
        f"{url.scheme.upper()}_PROXY or ALL_PROXY is not an http:// or https:// URL. "
        f"Correct it, or add the model's host to NO_PROXY."
    )


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".rstrip(".").endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def _basic(url: httpx.URL) -> str:
    return base64.b64encode(f"{url.username}:{url.password}".encode()).decode()


def _user_secrets(url: httpx.URL) -> set[str]:
    # A user without a password is a token.
    return {url.password or url.username, _basic(url)} if url.userinfo else set()
