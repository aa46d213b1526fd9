"""Files on their way into and out of the scratch folder."""

import io
import tarfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath, PureWindowsPath

from evalledger.sandbox.controls import UID

_NAME_BYTES, _PATH_BYTES = 255, 1024
_REFUSALS = ("missing", "link", "not_a_file", "too_large")

# Takes the size limit and the paths. For each path it prints a refusal, or a size and the bytes.
# It runs inside because the engine's own copy follows links in parent folders and does not
# count hard links. It first kills every other process, and its programs are on a read-only disk.
COLLECT = """kill -9 -1 2>/dev/null
limit=$1; shift
one() {
  here=. rest=$1/
  while [ -n "$rest" ]; do
    [ -d "$here" ] || { echo missing; return; }
    [ -x "$here" ] || chmod u+x "$here" || exit
    here=$here/${rest%%/*} rest=${rest#*/}
    [ -L "$here" ] && { echo link; return; }
  done
  [ -e "$here" ] || { echo missing; return; }
  [ -f "$here" ] || { echo not_a_file; return; }
  facts=$(stat -c '%h %s' "$here") || exit
  [ "${facts% *}" = 1 ] || { echo link; return; }
  [ "${facts#* }" -le "$limit" ] || { echo too_large; return; }
  [ -r "$here" ] || chmod u+r "$here" || exit
  echo "${facts#* }"
  head -c "${facts#* }" "$here" || exit
}
for path do one "$path"; done
"""


@dataclass(frozen=True)
class Collected:
    """The files that were read, and why each other path was not: `outside` or `_REFUSALS`."""

    files: dict[str, bytes]
    refused: dict[str, str]


def check_path(path: str) -> str | None:
    """Why a path cannot name a file in the scratch folder, or None if it can."""
    parts = path.split("/")
    if not path.strip():
        return "it is empty"
    if path.startswith("/") or PureWindowsPath(path).is_absolute():
        return "it is absolute"
    if ".." in parts:
        return "it climbs out of its folder with '..'"
    if "\\" in path:
        return "it has a backslash; separate folders with '/'"
    if not path.isprintable():
        return "it has a character that cannot be printed"
    if parts[-1] in ("", "."):
        return "it names a folder, not a file"
    if len(path.encode()) > _PATH_BYTES or max(len(part.encode()) for part in parts) > _NAME_BYTES:
        return f"it is longer than {_PATH_BYTES} bytes, or has a name longer than {_NAME_BYTES}"
    return None


def archive(files: Mapping[str, bytes]) -> bytes:
    """A tar of the files and their folders, all owned by the user who runs the commands."""
    for path in files:
        if fault := check_path(path):
            raise ValueError(f"Cannot put {path!r} in the sandbox: {fault}.")
    paths = {PurePosixPath(path): content for path, content in files.items()}
    folders = {folder for path in paths for folder in path.parents[:-1]}
    if len(paths) < len(files) or folders & paths.keys():
        raise ValueError("Cannot put files in the sandbox: two of them need the same path.")
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for entry in sorted(folders | paths.keys()):
            content = paths.get(entry, b"")
            info = tarfile.TarInfo(str(entry))
            info.type = tarfile.DIRTYPE if entry in folders else tarfile.REGTYPE
            info.mode = 0o755 if entry in folders or content.startswith(b"#!") else 0o644
            info.uid, info.gid, info.size, info.mtime = UID, UID, len(content), int(time.time())
            tar.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def parse(output: bytes, paths: Sequence[str], limit: int) -> Collected | None:
    """What COLLECT printed, or None if that is not a whole answer."""
    stream = io.BytesIO(output)
    files, refused = {}, {}
    for path in paths:
        line = stream.readline(32).removesuffix(b"\n")
        if (word := line.decode(errors="replace")) in _REFUSALS:
            refused[path] = word
            continue
        if not line.isdigit() or int(line) > limit:
            return None
        files[path] = stream.read(int(line))
        if len(files[path]) != int(line):
            return None
    return None if stream.read(1) else Collected(files, refused)
