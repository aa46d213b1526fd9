import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import docker
import pytest

from evalledger.sandbox import Engine, EngineFailure, Unavailable, owners

OWNER = """
import sys
from evalledger.sandbox import Engine, Limits
print(Engine().start(sys.argv[1], Limits())._container.name, flush=True)
sys.stdin.read()
"""


def exists(api, name):
    return bool(api.containers(all=True, filters={"name": name}))


def volume_of(api, name):
    [mount] = api.inspect_container(name)["Mounts"]
    return mount["Name"]


def volumes(api):
    return {volume["Name"] for volume in api.volumes()["Volumes"] or []}


def wait_for_sleep(api, box):
    deadline = time.monotonic() + 30
    while not any(row[-1] == "sleep 600" for row in api.top(box._container.name)["Processes"]):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_importing_the_package_does_not_import_docker():
    code = "import sys, evalledger.sandbox; sys.exit('docker' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_no_engine(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    with pytest.raises(Unavailable, match="start Docker"):
        Engine()


def test_an_image_resolves_to_its_id(engine, api, docker_image):
    assert [engine.resolve(docker_image)] == api.images(docker_image, quiet=True)


@pytest.mark.parametrize("image", ["evalledger-absent:1", "Not A Name", ""])
def test_no_image(engine, image):
    with pytest.raises(Unavailable, match="docker pull"):
        engine.resolve(image)


@pytest.mark.parametrize(
    ("path", "message"), [("/usr/bin/stat", "lacks stat"), ("/bin/sh", "that has sh")]
)
def test_an_image_without_a_program(start, derive, path, message):
    with pytest.raises(Unavailable, match=message):
        start(derive(f"rm {path}"))


@pytest.mark.parametrize(
    "limits", [{"memory_mb": 0}, {"pids": -1}, {"scratch_mb": 0}, {"cpus": 0}, {"cpus": 9999}]
)
def test_a_limit_that_would_be_none_is_refused(start, limits):
    with pytest.raises(Unavailable, match="limit"):
        start(**limits)


def test_leaving_a_box_removes_it_and_its_volume(start, api):
    with start(seconds=0.1) as box:
        volume = volume_of(api, box._container.name)
        assert box.run("sleep 600").outcome == "timeout"
    box.remove()
    assert not exists(api, box._container.name)
    assert volume not in volumes(api)


def test_close_ends_a_command_and_a_start_under_way(engine, start, api, monkeypatch):
    box = start(seconds=600)
    create, creating, names = docker.APIClient.create_container_from_config, threading.Event(), []

    def slowly(self, body, name):
        names.append(name)
        creating.set()
        time.sleep(0.3)
        return create(self, body, name)

    monkeypatch.setattr(docker.APIClient, "create_container_from_config", slowly)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(box.run, "sleep 600")
        wait_for_sleep(api, box)
        starting = pool.submit(start)
        assert creating.wait(30)
        engine.close()
        assert not any(exists(api, name) for name in [box._container.name, *names])
        for call in (running, starting):
            with pytest.raises(EngineFailure, match="closed"):
                call.result(30)
    with pytest.raises(EngineFailure, match="closed"):
        start()


def test_a_stop_from_outside_is_a_failure_even_after_memory_ran_out(start, api):
    box = start(memory_mb=32)
    assert box.run("python3 -c 'x = b\"x\" * 10**9'").outcome == "out_of_memory"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(box.run, "sleep 600")
        wait_for_sleep(api, box)
        api.kill(box._container.name)
        with pytest.raises(EngineFailure, match="from outside"):
            running.result(30)
    with pytest.raises(EngineFailure, match="from outside"):
        box.collect(["a"])


def test_no_exit_code_is_a_failure(start, monkeypatch):
    box, inspect = start(), docker.APIClient.exec_inspect
    monkeypatch.setattr(
        docker.APIClient, "exec_inspect", lambda *call: inspect(*call) | {"ExitCode": None}
    )
    with pytest.raises(EngineFailure, match="no exit code"):
        box.run("true")


def test_a_sweep_takes_only_what_a_dead_process_left(engine, api, docker_image, monkeypatch):
    # Under a host name of its own, so that no other test's sweep comes first.
    host = f"sweep-{os.getpid()}"
    code = f"import socket; socket.gethostname = lambda: {host!r}{OWNER}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code, docker_image], **pipes) as owner:
        name = owner.stdout.readline().strip()
        volume = volume_of(api, name)
        with monkeypatch.context() as patch:
            patch.setattr("socket.gethostname", lambda: host)
            assert engine.sweep() == 0
        owner.kill()
    monkeypatch.setattr("socket.gethostname", lambda: f"not-{host}")
    assert (engine.sweep(), exists(api, name)) == (0, True)
    monkeypatch.setattr("socket.gethostname", lambda: host)
    assert (engine.sweep(), exists(api, name)) == (1, False)
    assert volume not in volumes(api)


def test_a_reused_pid_does_not_keep_a_container():
    mine = owners.labels()
    assert not owners.is_gone(mine)
    assert owners.is_gone(mine | {owners.STARTED: "earlier"}) == (sys.platform == "linux")


def test_a_command_that_closing_kills_is_not_blamed_on_anything_else(
    engine, start, api, monkeypatch
):
    box, remove = start(seconds=600), docker.APIClient.remove_container

    def once_the_command_has_seen_it_stopped(*given, **named):
        running.exception(30)
        return remove(*given, **named)

    def once_it_has_stopped(self, name, inspect=docker.APIClient.inspect_container):
        self.wait(name, timeout=30)
        return inspect(self, name)

    with ThreadPoolExecutor() as pool:
        running = pool.submit(box.run, "sleep 600")
        wait_for_sleep(api, box)
        monkeypatch.setattr(
            docker.APIClient, "remove_container", once_the_command_has_seen_it_stopped
        )
        monkeypatch.setattr(docker.APIClient, "inspect_container", once_it_has_stopped)
        engine.close()
    assert str(running.exception()) == "The sandbox was closed."
    assert not exists(api, box._container.name)
