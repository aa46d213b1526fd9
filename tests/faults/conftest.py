import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest


@contextmanager
def tmpfs(folder, megabytes):
    mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def small_disk(tmp_path, root_user):
    (tmp_path / "disk").mkdir()
    with tmpfs(tmp_path / "disk", 4) as folder:
        yield folder


class Server:
    """A PostgreSQL cluster that nothing else uses, so that a test may crash it."""

    def __init__(self, programs, folder):
        self._programs, self.folder = programs, folder
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.url = f"postgresql://postgres@127.0.0.1:{self._port}/postgres"
        shutil.chown(folder, "postgres")
        self._call("initdb", "--auth=trust", "-EUTF8", "--no-locale", "-N", "--wal-segsize=1")

    def _call(self, program, *words, check=True):
        command = [self._programs / program, "-D", self.folder / "data", *words]
        subprocess.run(command, user="postgres", cwd="/", check=check, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k '' -c min_wal_size=2MB -c max_wal_size=8MB"
        self._call("pg_ctl", "start", "-o", options)

    def stop(self, mode="immediate"):
        """It may have ended by itself."""
        self._call("pg_ctl", "stop", "-m", mode, check=False)


@pytest.fixture(scope="module")
def server(root_user):
    """On a small disk of its own."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not installed:
        pytest.skip("needs Debian's PostgreSQL server")
    with TemporaryDirectory() as folder, tmpfs(Path(folder), 96) as disk:
        server = Server(installed[-1].parent, disk)
        try:
            server.start()
            yield server
        finally:
            server.stop()
