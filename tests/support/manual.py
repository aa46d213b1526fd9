"""Runs the ```sh blocks of a page of the manual, in one shell, as its reader would."""

import os
import re
import shlex
import subprocess
from pathlib import Path

from support.forks import forked_cli

ROOT = Path(__file__).parents[2]
_BLOCK = re.compile(r"(?:as `([^`\n]+)`:\n\n```\w+|^```sh)\n(.*?)^```", re.M | re.S)
# Run ids, dates, hashes and the names of keys differ from one run to the next.
_VARIES = re.compile(r"\b[a-z2-7]{10}\b|\d{4}-\d\d-\d\d \d\d:\d\d|[0-9a-f]{8,}")


def commands(page, blocks=slice(None)):
    """A command is one line, or several that end in a backslash.

    A block that follows the words "as `FILE`:" becomes a command that saves it under that name.
    """
    found = []
    for file, text in _BLOCK.findall((ROOT / page).read_text("utf-8"))[blocks]:
        saved = [f"printf %s {shlex.quote(text)} > {shlex.quote(file)}"]
        found += saved if file else filter(None, text.replace("\\\n", "").splitlines())
    return found


def not_printed(page, output):
    """The lines of the page's ```text blocks that are not in the output."""
    blocks = re.findall(r"^```text\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S)
    if not blocks:
        raise AssertionError("The page shows no output.")
    printed = _VARIES.sub("…", output).splitlines()
    return [line for line in "".join(blocks).splitlines() if _VARIES.sub("…", line) not in printed]


def follow(lines, folder):
    """Gives each command's output. It must exit 0, or N if it ends in the comment `# exits N`."""
    if not lines:
        raise AssertionError("There are no commands to run.")
    script = [f'evalledger() {{ {shlex.join(forked_cli())} "$@"; }}']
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
