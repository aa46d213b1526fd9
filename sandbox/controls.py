"""What a container is asked to be, and the proof from the engine that it is."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from evalledger.sandbox.errors import Unavailable
from evalledger.sandbox.limits import Limits

Json = dict[str, Any]
Recorded = str | int | float | bool

SCRATCH = "/work"
UID = 65534
COMMAND_USER = f"{UID}:{UID}"
# The first process keeps the container alive and reaps orphans. It belongs to another user, so
# that no command can signal it, trace it or change its limits. It ends when a byte reaches it.
_KEEPER_USER = "65533:65533"
_KEEPER = ["sh", "-c", "head -c 1 >/dev/null; exit"]
_MB = 1024 * 1024


@dataclass(frozen=True)
class Control:
    """A field of the engine's Config or HostConfig, and what is recorded once it reads back."""

    section: str
    field: str
    value: object
    recorded: Recorded


def controls_for(image: Json, limits: Limits) -> dict[str, Control]:
    """Every control that a container of this image gets, by its recorded name."""

    def host(field: str, value: object, recorded: Recorded) -> Control:
        return Control("HostConfig", field, value, recorded)

    return {
        "network": host("NetworkMode", "none", "none"),
        "read_only": host("ReadonlyRootfs", True, True),
        "scratch_mb": host("Mounts", [_scratch(limits.scratch_mb)], limits.scratch_mb),
        "user": Control("Config", "User", _KEEPER_USER, COMMAND_USER),
        "cap_drop": host("CapDrop", ["ALL"], "ALL"),
        "no_new_privileges": host("SecurityOpt", ["no-new-privileges"], True),
        "pids": host("PidsLimit", limits.pids, limits.pids),
        "memory_mb": host("Memory", limits.memory_mb * _MB, limits.memory_mb),
        "cpus": host("NanoCpus", round(limits.cpus * 1e9), limits.cpus),
        "bind_mounts": host("Binds", None, 0),
        "host_environment": Control("Config", "Env", _environment(image), False),
        "privileged": host("Privileged", False, False),
        "ipc": host("IpcMode", "none", "none"),  # Otherwise /dev/shm is a second scratch folder.
        "image_volumes": host("Tmpfs", _volume_masks(image), "masked"),
        "entrypoint": Control("Config", "Entrypoint", _KEEPER, "replaced"),
        "healthcheck": Control("Config", "Healthcheck", {"Test": ["NONE"]}, False),
    }


def _scratch(size_mb: int) -> Json:
    # A volume, because the engine cannot copy into a plain tmpfs. Empty files take memory too.
    options = f"size={size_mb}m,nr_inodes={size_mb * 256},uid={UID},gid={UID},mode=0755"
    driver = {"type": "tmpfs", "device": "tmpfs", "o": f"{options},nosuid,nodev"}
    return {
        "Type": "volume",
        "Target": SCRATCH,
        "VolumeOptions": {"NoCopy": True, "DriverConfig": {"Name": "local", "Options": driver}},
    }


def _environment(image: Json) -> list[str]:
    ours = {"HOME": SCRATCH, "TMPDIR": SCRATCH}
    own = [entry for entry in image.get("Env") or [] if entry.partition("=")[0] not in ours]
    return own + [f"{name}={value}" for name, value in ours.items()]


def _volume_masks(image: Json) -> Json | None:
    """Each VOLUME of an image would become a writable folder on the host's disk, with no cap."""
    paths = {posixpath.normpath("/" + path.lstrip("/")) for path in image.get("Volumes") or {}}
    if inside := sorted(path for path in paths if path.startswith(f"{SCRATCH}/")):
        raise Unavailable(
            f"The image declares the volume {inside[0]} inside the scratch folder. "
            "Build it without that VOLUME."
        )
    return dict.fromkeys(paths - {SCRATCH}, "ro") or None


def request(digest: str, controls: Mapping[str, Control]) -> Json:
    """The body of the call that creates the container."""
    host: Json = {"LogConfig": {"Type": "none"}}
    body: Json = {"Image": digest, "Hostname": "sandbox", "WorkingDir": "/", "HostConfig": host}
    body["OpenStdin"] = True
    for control in controls.values():
        (host if control.section == "HostConfig" else body)[control.field] = control.value
    if "Memory" in host:
        host["MemorySwap"] = host["Memory"]
    return body


def read_back(
    controls: Mapping[str, Control], container: Json, warnings: list[str]
) -> dict[str, Recorded]:
    """Confirms that each control took: an engine drops a limit that its kernel lacks."""
    # The mounts that were really made, whoever asked for them.
    breached = {
        "image_volumes" if mount["Type"] == "volume" else "bind_mounts"
        for mount in container["Mounts"]
        if (mount["Type"], mount["Destination"]) != ("volume", SCRATCH) and mount["Type"] != "tmpfs"
    }
    dropped = [
        name
        for name, control in controls.items()
        if name in breached
        or not _matches(container[control.section].get(control.field), control.value)
    ]
    if dropped:
        raise did_not_take(dropped, warnings)
    # Many kernels cannot limit swap, and memory is bounded without that, so it is only recorded.
    host = container["HostConfig"]
    swap = {"swap": not 0 < host["Memory"] == host["MemorySwap"]}
    return {name: control.recorded for name, control in controls.items()} | swap


def _matches(found: object, wanted: object) -> bool:
    """The engine adds keys of its own or the image's, and has several spellings of nothing."""
    if isinstance(found, dict) and isinstance(wanted, dict):
        return all(found.get(key) == value for key, value in wanted.items())
    return (found or None) == (wanted or None)


def did_not_take(names: list[str], warnings: list[str]) -> Unavailable:
    said = "".join(f" It says: {warning}" for warning in warnings)
    return Unavailable(
        f"The Docker engine did not apply these controls: {', '.join(names)}.{said} "
        "Use an engine that does: `docker info` lists what this one lacks, and a rootless engine "
        "needs the cpu, memory and pids controllers of cgroup v2 delegated to it."
    )
