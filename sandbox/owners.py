"""Labels that say which process owns a container, and whether that process is gone."""

import hashlib
import os
import socket
from collections.abc import Mapping
from pathlib import Path

HOST, PID, STARTED = "evalledger.host", "evalledger.pid", "evalledger.started"


def labels() -> dict[str, str]:
    return {HOST: this_host(), PID: str(os.getpid()), STARTED: _started(os.getpid())}


def this_host() -> str:
    """An id for this machine and pid namespace, outside of which a pid means nothing."""
    namespace = Path("/proc/self/ns/pid")
    parts = [socket.gethostname(), _read("/etc/machine-id")]
    parts += [str(namespace.readlink())] if namespace.is_symlink() else []
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:32]


def is_gone(owner: Mapping[str, str]) -> bool:
    """Whether the process with these labels has ended. In doubt, it has not."""
    if os.name != "posix" or not owner.get(PID, "").isdecimal():
        return False
    pid = int(owner[PID])
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        pass
    now, then = _started(pid), owner.get(STARTED)
    return bool(now and then) and now != then


def _started(pid: int) -> str:
    """What tells a process from a later one with its pid. Empty where there is no /proc."""
    fields = _read(f"/proc/{pid}/stat").rpartition(")")[2].split()
    if not fields:
        return ""
    state, ticks = fields[0], fields[19]
    return "ended" if state == "Z" else f"{_read('/proc/sys/kernel/random/boot_id')}:{ticks}"


def _read(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace").strip()
    except OSError:
        return ""
