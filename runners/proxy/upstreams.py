"""Where each of the proxy's addresses leads. A request chooses a path there, and never a host."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import httpx

from evalledger.ledger.errors import BadInput
from evalledger.runners.providers.model import WEB_ADDRESS, Model, is_web_address
from evalledger.runners.providers.transport.routes import Route, route_to
from evalledger.runners.proxy.addresses import OWN, PLACEHOLDER, sdks_of

_V1 = re.compile(r"^/v1(?=/|$)")


@dataclass(frozen=True, repr=False)
class Upstream:
    """A server, and the paths on it that the proxy's `/` and `/v1` stand for."""

    base: httpx.URL
    root: str
    v1: str
    # Its origin, its web proxy, and the secrets in its URL.
    route: Route

    def url(self, path: str, query: str) -> httpx.URL:
        """Where a request to this path of the proxy goes. Never record it."""
        place = self.v1 + _V1.sub("", path) if _V1.match(path) else self.root + path
        query = "&".join(filter(None, (self.base.query.decode(), query)))
        target = (place or "/") + (f"?{query}" if query else "")
        return self.base.copy_with(raw_path=target.encode(), userinfo=b"", fragment=None)


def upstreams_of(
    command: Sequence[str], environment: Mapping[str, str], given: str | None
) -> dict[str, Upstream]:
    """By the name of its address: `given`, or else where each SDK would have sent its calls."""
    sdks = sdks_of(command, environment)
    if given is not None:
        # It may be a server's root, or an OpenAI base URL such as …/v1 or …/v1beta/openai.
        versioned = bool(re.search(r"//[^?#]*/v\d\w*(/|$|\?)", given))
        return dict.fromkeys([*sdks, OWN], _upstream("--upstream", given, versioned))
    found, named = {}, []
    for name, sdk in sdks.items():
        variable = next((each for each in sdk.variables if environment.get(each)), None)
        if variable is None and sdk.default is None:
            raise BadInput(f"The command uses openai-api/{name}: set {sdk.variables[0]}.")
        url = environment[variable] if variable else sdk.default or ""
        found[name] = _upstream(variable or name, url, bool(sdk.suffix))
        named += [found[name]] if variable else []
    # A guess could hand one provider's key to another.
    if len({(each.base.netloc, each.root) for each in named}) == 1:
        found[OWN] = named[0]
    elif any(PLACEHOLDER in word for word in command):
        raise BadInput(f"Say where calls to {PLACEHOLDER} should go, with --upstream URL.")
    return found


def _upstream(source: str, text: str, versioned: bool) -> Upstream:
    if not is_web_address(text := text.strip()) or "${" in text:
        raise BadInput(f"{source} is not {WEB_ADDRESS}.")
    url = httpx.URL(text)
    path = url.raw_path.decode().partition("?")[0].rstrip("/")
    route = route_to(source, Model(api="openai-chat", model=source, base_url=text))
    if versioned:
        return Upstream(url, path.removesuffix("/v1"), path, route)
    return Upstream(url, path, f"{path}/v1", route)
