"""Finding images, starting boxes and clearing up after them."""

from evalledger.sandbox import controls, owners
from evalledger.sandbox.box import Box
from evalledger.sandbox.connection import Connection, reason, status_of
from evalledger.sandbox.container import Container, find_shell
from evalledger.sandbox.controls import Json
from evalledger.sandbox.errors import Unavailable
from evalledger.sandbox.limits import Limits, check_limits


class Engine:
    """The Docker engine that the docker command would use."""

    def __init__(self) -> None:
        self._connection = Connection()
        self._shells: dict[str, str] = {}

    def resolve(self, image: str) -> str:
        """The id of an image that the engine has: the digest of its configuration and layers."""
        with self._connection.doing("find the image"):
            return str(self._image(image)["Id"])

    def sweep(self) -> int:
        """Remove the containers of this host's dead processes, and count them."""
        with self._connection.doing("list its containers"):
            ours = {"label": f"{owners.HOST}={owners.this_host()}"}
            found = self._connection.api.containers(all=True, filters=ours)
        left = [each["Id"] for each in found if owners.is_gone(each["Labels"])]
        return sum(map(self._connection.remove, left))

    def start(self, image_digest: str, limits: Limits) -> Box:
        """Starts a container under these limits, and confirms its controls."""
        check_limits(limits)
        with self._connection.doing("start a container"):
            image = self._image(image_digest)
            wanted = controls.controls_for(image.get("Config") or {}, limits)
            body = controls.request(image["Id"], wanted)
            name, warnings = self._create(body)
            try:
                self._start(name, image["Id"])
                found = self._connection.api.inspect_container(name)
                recorded = controls.read_back(wanted, found, warnings)
                container = Container(self._connection, name, body)
                if image["Id"] not in self._shells:
                    self._shells[image["Id"]] = find_shell(container, image["Id"])
            except BaseException:
                self._connection.discard(name)
                raise
            return Box(container, self._shells[image["Id"]], limits, recorded)

    def close(self) -> None:
        """Remove every container. Calls under way, and later ones, raise EngineFailure."""
        self._connection.close()

    def _image(self, name: str) -> Json:
        try:
            return dict(self._connection.api.inspect_image(name))
        except self._connection.errors as error:
            if name and status_of(error) not in (400, 404):
                raise
            raise Unavailable(
                f"The Docker engine has no image {name!r}, and evalledger never pulls one. "
                "Get it with `docker pull` or `docker build`, or name one from `docker images`."
            ) from error

    def _create(self, body: Json) -> tuple[str, list[str]]:
        try:
            return self._connection.create(body)
        except self._connection.errors as error:
            if status_of(error) != 400:
                raise
            raise Unavailable(
                f"The Docker engine refused the sandbox's settings: {reason(error)}. "
                "Change the limits, or use an engine that can apply them."
            ) from error

    def _start(self, name: str, digest: str) -> None:
        try:
            self._connection.api.start(name)
        except self._connection.errors as error:
            if status_of(error) is None or digest in self._shells:
                raise
            raise Unavailable(
                f"The image {digest} did not start: {reason(error)}. Use a Linux image for this "
                "machine that has sh and the usual tools, such as python:3.12-slim."
            ) from error
