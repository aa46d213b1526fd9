"""Each control is seen from inside, and the same look finds it gone once it is taken away."""

import dataclasses
import json
import socket
from contextlib import closing

import docker
import pytest

from evalledger.sandbox import Engine, Limits, Unavailable, controls

LIMITS = Limits(memory_mb=64, cpus=0.75, pids=32, scratch_mb=4)
SPAWN = "import subprocess as s; [p.kill() for p in [s.Popen(['sleep', '.3']) for _ in range(40)]]"
QUOTA = "cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/cpu.cfs_quota_us"

# Each command prints `held` while its control holds, and `open` when it does not.
OBSERVATIONS = {
    "network": "! (exec 3<>/dev/tcp/127.0.0.1/{port})",
    "read_only": "! touch /var/tmp/x",
    "scratch_mb": "! head -c 5000000 /dev/zero >big && rm big",
    "user": "[ $(id -u) != 0 ] && grep -q '^Uid:.[1-9]' /proc/1/status",
    "cap_drop": "grep -q '^CapBnd:.0*$' /proc/self/status",
    "no_new_privileges": "grep -q '^NoNewPrivs:.1' /proc/self/status",
    "pids": f'python3 -c "{SPAWN}" 2>&1 | grep -q BlockingIOError',
    "memory_mb": "python3 -c 'x = b\"x\" * 100_000_000'; [ $? = 137 ]",
    "cpus": f"{QUOTA} | grep -q '^75000'",
    "bind_mounts": "! grep -q {folder} /proc/self/mountinfo",
    "host_environment": "! env | grep -q canary-123",
    "ipc": "! touch /dev/shm/x",
    "image_volumes": "! touch /data/x",
    "entrypoint": "! grep -qa 'sleep.432[1]' /proc/*/cmdline",
    "healthcheck": "sleep 1; ! grep -qa 'sleep.876[5]' /proc/*/cmdline",
}


@pytest.fixture(scope="module")
def image(derive):
    """An image that asks for all that an image can."""
    return derive(
        "mkdir -m 777 /data /work",
        [
            "VOLUME /data /work",
            'ENTRYPOINT ["sleep", "4321"]',
            'CMD ["1"]',
            'HEALTHCHECK --interval=100ms CMD ["sleep", "8765"]',
        ],
    )


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """What the host has and the box must not: a listener, a folder, a key and a proxy's login."""
    folder = tmp_path_factory.mktemp("host")
    proxies = {"default": {"httpProxy": "http://user:canary-123@127.0.0.1:9"}}
    (folder / "config.json").write_text(json.dumps({"proxies": proxies}))
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.MonkeyPatch.context() as patch:
        patch.setenv("API_KEY", "canary-123")
        patch.setenv("DOCKER_CONFIG", str(folder))
        yield {"port": listener.getsockname()[1], "folder": folder.name, "path": folder}


@pytest.fixture(scope="module")
def whole(image, host):
    with closing(Engine()) as engine:
        yield engine.start(image, LIMITS)


def observe(box, name, host):
    command = f"if {OBSERVATIONS[name].format(**host)}; then echo held; else echo open; fi"
    return box.run(command).stdout.decode().strip()


def take_away(name, host, monkeypatch):
    # Where the engine's default would hold as well, the control is replaced by its opposite.
    opposites = {
        "network": "host",
        "bind_mounts": [f"{host['path']}:/mnt:ro"],
        "host_environment": ["API_KEY=canary-123", "PATH=/usr/bin:/bin"],
    }
    controls_for = controls.controls_for

    def fewer(image, limits):
        wanted = controls_for(image, limits)
        control = wanted.pop(name)
        if name in opposites:
            wanted[f"no_{name}"] = dataclasses.replace(control, value=opposites[name])
        return wanted

    monkeypatch.setattr(controls, "controls_for", fewer)
    if name == "user":
        monkeypatch.setattr(controls, "COMMAND_USER", "0:0")


@pytest.mark.parametrize("name", OBSERVATIONS)
def test_a_control_is_seen_to_hold(whole, name, host):
    assert observe(whole, name, host) == "held"


@pytest.mark.parametrize("name", OBSERVATIONS)
def test_a_control_is_seen_to_be_missing(engine, image, name, host, monkeypatch):
    take_away(name, host, monkeypatch)
    box = engine.start(image, LIMITS)
    assert name not in box.controls
    assert observe(box, name, host) == "open"


def test_the_controls_are_reported(whole):
    assert {name: value for name, value in whole.controls.items() if name != "swap"} == {
        "network": "none",
        "read_only": True,
        "scratch_mb": 4,
        "user": "65534:65534",
        "cap_drop": "ALL",
        "no_new_privileges": True,
        "pids": 32,
        "memory_mb": 64,
        "cpus": 0.75,
        "bind_mounts": 0,
        "host_environment": False,
        "privileged": False,
        "ipc": "none",
        "image_volumes": "masked",
        "entrypoint": "replaced",
        "healthcheck": False,
    }


def test_no_mount_but_the_scratch_folder_takes_a_file(whole):
    command = "for m in $(cut -d' ' -f2 /proc/mounts); do (echo x >$m/probe) && echo $m; done"
    assert whole.run(command).stdout == b"/work\n"


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("pids", ["PidsLimit"]),
        ("memory_mb", ["Memory", "MemorySwap"]),
        ("image_volumes", ["Tmpfs"]),
    ],
)
def test_a_control_that_the_engine_drops_stops_the_start(
    engine, api, image, name, fields, monkeypatch
):
    create, names = docker.APIClient.create_container_from_config, []

    def drop(self, body, container):
        names.append(container)
        kept = {key: value for key, value in body["HostConfig"].items() if key not in fields}
        return create(self, body | {"HostConfig": kept}, container) | {"Warnings": ["Discarded."]}

    monkeypatch.setattr(docker.APIClient, "create_container_from_config", drop)
    with pytest.raises(Unavailable, match=rf"did not apply.*{name}\. It says: Discarded"):
        engine.start(image, LIMITS)
    assert api.containers(all=True, filters={"name": names[0]}) == []


def test_every_control_is_read_back(whole, api, image):
    wanted = controls.controls_for(api.inspect_image(image)["Config"], LIMITS)
    for name, control in wanted.items():
        found = api.inspect_container(whole._container.name)
        found[control.section][control.field] = None if control.value else "something"
        with pytest.raises(Unavailable, match=rf"controls: {name}\."):
            controls.read_back(wanted, found, [])


def test_a_mount_that_nobody_asked_for_is_found(whole, api, image):
    wanted = controls.controls_for(api.inspect_image(image)["Config"], LIMITS)
    found = api.inspect_container(whole._container.name)
    found["Mounts"].append({"Type": "bind", "Destination": "/mnt"})
    with pytest.raises(Unavailable, match="controls: bind_mounts"):
        controls.read_back(wanted, found, [])
