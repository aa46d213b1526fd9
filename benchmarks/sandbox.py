"""An episode in the sandbox, against bare SDK calls for the same container.

The episodes run in a child process, this file as a script, so that the parent stays small.
"""

import io
import json
import os
import sys
import tarfile
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from harness import Bench, Figure, require

IMAGE = "evalledger-test:latest"
EPISODES = 3
FILES = {"calc.py": b"def add(a, b):\n    return a - b\n"}
COMMANDS = [
    "ls",
    "cat calc.py",
    "sed -i 's/a - b/a + b/' calc.py",
    "python3 -c 'import calc; print(calc.add(2, 3))'",
]
DONE = (b"5\n", b"def add(a, b):\n    return a + b\n")


def measure(bench: Bench) -> Iterator[Figure]:
    if not os.environ.get("DOCKER_HOST"):
        print("  not measured: DOCKER_HOST is not set (see docs/contributing/tests.md)")
        return
    runs = [json.loads(bench.time(sys.executable, __file__).output) for _ in range(bench.runs)]
    yield Figure("an episode in the sandbox", "s", [run["sandbox"] for run in runs])
    yield Figure("the same with bare SDK calls", "s", [run["bare"] for run in runs])
    yield Figure("sandbox / bare", "x", [run["sandbox"] / run["bare"] for run in runs], at_most=1.3)


def in_sandbox(engine: Any, digest: str, limits: Any) -> tuple[bytes, bytes]:
    with engine.start(digest, limits) as box:
        box.put(FILES)
        outputs = [box.run(command).stdout for command in COMMANDS]
        return outputs[-1], box.collect(["calc.py"]).files["calc.py"]


def bare(api: Any, body: dict[str, Any], tar: bytes) -> tuple[bytes, bytes]:
    """The fewest calls that do the work, with no read-back, deadline, cap or pause."""
    container = api.create_container_from_config(body)["Id"]
    try:
        api.start(container)
        api.put_archive(container, "/work", tar)
        for command in COMMANDS:
            call = api.exec_create(
                container, ["bash", "-c", command], user="65534:65534", workdir="/work"
            )
            output = api.exec_start(call)
            api.exec_inspect(call)
        chunks, _ = api.get_archive(container, "/work/calc.py")
        with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as found:
            return output, found.extractfile("calc.py").read()
    finally:
        api.remove_container(container, v=True, force=True)


def main() -> None:
    import docker

    from evalledger.sandbox import Engine, Limits, controls, files

    with closing(Engine()) as engine:
        api, digest = docker.from_env().api, engine.resolve(IMAGE)
        wanted = controls.controls_for(api.inspect_image(digest)["Config"], Limits())
        ways = {
            "sandbox": lambda: in_sandbox(engine, digest, Limits()),
            "bare": lambda: bare(api, controls.request(digest, wanted), files.archive(FILES)),
        }
        seconds = dict.fromkeys(ways, 0.0)
        for _ in range(EPISODES):  # In turns, so that other load falls on both alike.
            for name, episode in ways.items():
                start = time.perf_counter()
                require(episode() == DONE, f"the {name} episode did not fix calc.py")
                seconds[name] += (time.perf_counter() - start) / EPISODES
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
