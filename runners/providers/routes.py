"""From a declared model and the environment to all that is needed to reach it."""

import base64
import ipaddress
import os
import re
import urllib.request
from dataclasses import dataclass

import httpx

from evalledger.ledger.errors import BadInput
from evalledger.runners.providers.deployed import VARIABLE
from evalledger.runners.providers.model import HEADER_VALUE, Model

_SECRET_NAME = re.compile(r"key|token|secret|auth|pass|sig|credential|cookie|^code$", re.I)


@dataclass(frozen=True, slots=True, repr=False)
class Route:
    url: httpx.URL
    headers: tuple[tuple[bytes, bytes], ...]
    proxy: httpx.URL | None
    timeout: float
    secrets: frozenset[str]
    doubtful: frozenset[str]  # Values that may be secrets, or may be a date or a model's id.


def route_to(name: str, model: Model) -> Route:
    url = model.url()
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
        secrets.add(value := variable_for(name, variable))
        return value

    if url.userinfo:
        headers["authorization"] = f"Basic {_basic(url)}"
    key = secret(model.api_key_env) if model.api_key_env else None
    headers |= model.key_headers(key)
    for header, template in model.headers.items():
        value = VARIABLE.sub(lambda match: secret(match[1]), template).strip()
        headers[header.lower()] = value
        if _SECRET_NAME.search(header):
            secrets.add(value.rpartition(" ")[2])  # Without a scheme such as "Bearer".
    query = url.params.multi_items()
    secrets.update(value for key, value in query if _SECRET_NAME.search(key))
    return Route(
        url=url.copy_with(userinfo=b""),
        headers=tuple((header.encode(), value.encode()) for header, value in headers.items()),
        proxy=proxy,
        timeout=model.timeout,
        secrets=frozenset(secrets),
        doubtful=frozenset(value or key for key, value in query if key != "api-version"),
    )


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
        f"Correct it, or add {url.host} to NO_PROXY."
    )


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".rstrip(".").endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def variable_for(name: str, variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if value and HEADER_VALUE.fullmatch(value):
        return value
    if value:
        problem = "holds a line break or a character outside ASCII, which cannot be sent"
    else:
        problem = "is empty" if variable in os.environ else "is not set"
    raise BadInput(
        f"Model {name!r}: the environment variable {variable} {problem}. "
        f"Set it with: export {variable}=..."
    )


def _basic(url: httpx.URL) -> str:
    return base64.b64encode(f"{url.username}:{url.password}".encode()).decode()


def _user_secrets(url: httpx.URL) -> set[str]:
    # A user without a password is a token.
    return {url.password or url.username, _basic(url)} if url.userinfo else set()
