"""The connection to the Docker engine, and the list of containers created over it."""

import threading
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import Any

from evalledger.sandbox import owners
from evalledger.sandbox.controls import Json
from evalledger.sandbox.errors import EngineFailure, Unavailable
from evalledger.sandbox.streams import Streams

PATIENCE_SECONDS = 60


def status_of(error: Exception) -> int | None:
    """The HTTP status with which the engine refused, or None if it gave no answer."""
    return getattr(error, "status_code", None)


def reason(error: Exception) -> str:
    return str(getattr(error, "explanation", None) or error)


class Connection:
    """A thread-safe client of the engine, which removes its containers when it is closed."""

    def __init__(self) -> None:
        import docker
        import urllib3

        self.errors = (docker.errors.DockerException, urllib3.exceptions.HTTPError, OSError)
        self._local = threading.local()
        self._changed = threading.Condition()
        self._names: set[str] = set()
        self._creating = 0
        self._closed = False
        self._version: str | None = None
        try:
            self._version = self.api.api_version
        except self.errors as error:
            raise Unavailable(
                f"No Docker engine answered: {reason(error)}. Install and start Docker, or set "
                "DOCKER_HOST, and check that `docker info` works. Code is never run on the host."
            ) from error

    @property
    def api(self) -> Any:
        """One client per thread: the SDK closes pools that another thread may be about to use."""
        if not hasattr(self._local, "api"):
            import docker

            self._local.api = docker.from_env(version=self._version, timeout=PATIENCE_SECONDS).api
            # It would keep a socket open for each of its last 25 URLs, and ours seldom repeat.
            self._local.api.headers["Connection"] = "close"
        return self._local.api

    def check_open(self) -> None:
        if self._closed:
            raise EngineFailure("The sandbox was closed.")

    @contextmanager
    def doing(self, what: str) -> Iterator[None]:
        """Turns the engine's errors into EngineFailure. So it does any result after `close`."""
        self.check_open()
        try:
            yield
        except self.errors as error:
            self.check_open()
            raise EngineFailure(f"The Docker engine failed to {what}: {reason(error)}") from error
        except (Unavailable, EngineFailure):
            self.check_open()
            raise
        self.check_open()

    def create(self, body: Json) -> tuple[str, list[str]]:
        """Creates a container. Returns its name and the engine's warnings."""
        # Named in advance, so that it can be removed even if the answer never arrives.
        name = f"evalledger-{uuid.uuid4().hex}"
        with self._changed:
            self.check_open()
            self._names.add(name)
            self._creating += 1
        try:
            created = self.api.create_container_from_config(
                body | {"Labels": owners.labels()}, name
            )
        finally:
            with self._changed:
                self._creating -= 1
                self._changed.notify_all()
        return name, created.get("Warnings") or []

    def dismiss(self, name: str) -> None:
        """Tell the keeper to exit, upon which the kernel ends every process in the container.

        A kill is not enough. A process that sends SIGSTOP to all it can also stops the engine's
        helper that starts the next command, and the engine's kill waits for that helper forever.
        """
        attached = self.api.attach_socket(name, {"stdin": 1, "stream": 1})
        with closing(Streams(attached, 0)) as streams:
            streams.send(b"\n", time.monotonic() + PATIENCE_SECONDS)

    def remove(self, name: str) -> bool:
        """Remove a container and its volume. False if it was already gone."""
        with suppress(*self.errors):
            self.dismiss(name)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                self.api.remove_container(name, v=True, force=True)
                found = True
            except self.errors as error:
                if status_of(error) == 409 and time.monotonic() < deadline:
                    time.sleep(0.05)  # It is being started, or removed by somebody else.
                    continue
                if status_of(error) != 404:
                    raise EngineFailure(
                        f"The Docker engine failed to remove {name}: {reason(error)}"
                    ) from error
                found = False
            with self._changed:
                self._names.discard(name)
            return found

    def discard(self, name: str) -> None:
        """Remove if possible. What a broken engine keeps is left for a later sweep."""
        with suppress(EngineFailure):
            self.remove(name)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.wait_for(lambda: not self._creating, PATIENCE_SECONDS)
            names = list(self._names)
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(self.discard, names))
