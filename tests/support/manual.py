"""Runs the ```sh blocks of a page of the manual, in one shell, as its reader would."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def commands(page, blocks=slice(None)):
    """A command is one line, or several that end in a backslash."""
    found = re.findall(r"^```sh\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S)
    return [line for line in "".join(found[blocks]).replace("\\\n", "").splitlines() if line]


def follow(lines, folder):
    """Gives each command's output. It must exit 0, or N if it ends in the comment `# exits N`."""
    if not lines:
        raise AssertionError("There are no commands to run.")
    script = [f'evalledger() {{ {shlex.quote(sys.executable)} -m evalledger.cli "$@"; }}']
    for line in lines:
        status = re.search(r"# exits (\d+)$", line)
        script += [line, f"[ $? = {status[1] if status else 0} ] || exit 1", r"printf '\0'"]
    env = {name: value for name, value in os.environ.items() if name != "EVALLEDGER_LEDGER"}
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", "\n".join(script)],
        cwd=folder,
        env=env | {"EVALLEDGER_KEY": str(folder / "signing.key")},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    *outputs, rest = done.stdout.split("\0")
    if done.returncode:
        raise AssertionError(f"`{lines[len(outputs)]}` ended with another status:\n{rest}")
    return outputs


def run_page(page, folder, blocks=slice(None), skip=()):
    """All that the page's commands print, but for those that start with one of `skip`."""
    lines = [line for line in commands(page, blocks) if not line.startswith(tuple(skip))]
    return "".join(follow(lines, folder))
