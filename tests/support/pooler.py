"""A real PgBouncer in transaction mode, and databases of a test's own."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import pytest
from sqlalchemy import make_url

from support.databases import query


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def new_database(server, options="", **settings):
    """PgBouncer does not pass on a search path, so a schema will not do."""
    name = f"test_{uuid4().hex}"
    query(server, f"CREATE DATABASE {name} TEMPLATE template0 {options}")
    try:
        for setting, value in settings.items():
            query(server, f"ALTER DATABASE {name} SET {setting} = '{value}'")
        yield make_url(server).set(database=name).render_as_string(hide_password=False)
    finally:
        query(server, f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def pgbouncer(database, alias="pooled", **settings):
    """Gives the database's URL through the pooler, which knows it by the alias."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        pytest.skip("needs PgBouncer")
    url, port = make_url(database), free_port()
    login = f"user={url.username}" + (f" password={url.password}" if url.password else "")
    settings |= {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": ""}
    lines = [
        "[databases]",
        f"{alias} = dbname={url.database} host={url.host} port={url.port} {login}",
        "[pgbouncer]",
        "pool_mode = transaction",
        "auth_type = any",
        *(f"{name} = {value}" for name, value in settings.items()),
    ]
    with TemporaryDirectory() as folder:
        file = Path(folder, "pgbouncer.ini")
        file.write_text("\n".join(lines) + "\n")
        file.parent.chmod(0o755)
        user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        with subprocess.Popen([program, "-q", file], user=user, cwd=folder) as process:
            try:
                while not _listens(port):
                    assert process.poll() is None, "PgBouncer did not start"
                    time.sleep(0.02)
                yield f"postgresql://{url.username}@127.0.0.1:{port}/{alias}"
            finally:
                process.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
