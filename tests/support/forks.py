"""Runs `python -m evalledger.cli` in a fork of a process that has already imported it.

Each command still has a process, a folder, an environment and standard streams of its own.
Tests of starting up, of what is imported and of signals must start a new Python instead.

This file is also the script of both the server and its client, which has to start at once. So
all but the smallest modules are imported where they are used.
"""

import marshal
import os
import socket
import sys

_addresses = {}


def forked_cli(source=None):
    """The words that stand for `evalledger`: today's, or that of the package in this folder."""
    if source not in _addresses:
        _addresses[source] = _start_server(source)
    return [sys.executable, "-I", "-S", __file__, _addresses[source]]


def _start_server(source):
    import atexit
    import shutil
    import subprocess
    import tempfile

    folder = tempfile.mkdtemp(prefix="forks-")
    env = os.environ | ({"PYTHONPATH": str(source)} if source else {})
    with socket.create_server(address := f"{folder}/socket", family=socket.AF_UNIX) as listener:
        command = [sys.executable, "-P", __file__, "--serve", str(listener.fileno())]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
        server = subprocess.Popen(command, env=env, pass_fds=[listener.fileno()], **pipes)
    atexit.register(shutil.rmtree, folder)
    atexit.register(server.communicate)  # The server ends when its standard input does.
    return address


def _serve(listener):
    import gc
    import importlib
    import select
    from pathlib import Path

    import evalledger.cli

    root = Path(evalledger.cli.__file__).parents[1]
    for path in sorted(root.glob("*/**/*.py")):
        # Dask is slow to import, and few commands need it.
        if path.stem not in ("__main__", "__init__", "cluster"):
            parts = path.relative_to(root).with_suffix("").parts
            importlib.import_module(".".join(["evalledger", *parts]))
    gc.freeze()
    while listener in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        with connection:
            # The first child leaves at once, so that the server has nothing to wait for.
            if child := os.fork():
                os.waitpid(child, 0)
            elif os.fork():
                os._exit(0)
            else:
                try:
                    listener.close()
                    connection.sendall(bytes([_run(connection)]))
                finally:
                    os._exit(0)


def _run(connection):
    """Takes the place of the client, runs its command and returns the exit status."""
    import runpy

    _, descriptors, _, _ = socket.recv_fds(connection, 1, 3)
    sys.argv[1:], folder, env = marshal.loads(connection.makefile("rb").read())
    for number, descriptor in enumerate(descriptors):
        os.dup2(descriptor, number)
        os.close(descriptor)
    sys.stdin, sys.stdout = os.fdopen(0, closefd=False), os.fdopen(1, "w", closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    sys.path.insert(0, folder)
    status = 0
    try:
        runpy.run_module("evalledger.cli", run_name="__main__", alter_sys=True)
    except SystemExit as end:
        status = end.code or 0
    except BaseException:
        sys.excepthook(*sys.exc_info())
        status = 1
    sys.stdout.flush()
    sys.stderr.flush()
    return status


def _call(address, *words):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        socket.send_fds(connection, [b"."], [0, 1, 2])
        connection.sendall(marshal.dumps((words, os.path.realpath(os.curdir), dict(os.environ))))
        connection.shutdown(socket.SHUT_WR)
        status = connection.recv(1)
    if not status:
        print("The forked command died without an exit status.", file=sys.stderr)
    return status[0] if status else os.EX_SOFTWARE


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        _serve(socket.socket(fileno=int(sys.argv[2])))
    else:
        sys.exit(_call(*sys.argv[1:]))
