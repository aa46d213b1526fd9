"""Safetensors files: where each tensor's bytes are, and whether two tensors hold the same."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.json import loads
from evalledger.runners.files.text import unreadable, while_reading

MAX_JSON_BYTES = 32 * 2**20
CHUNK_BYTES = 2**20
_WHOLE, _INDEX = "model.safetensors", "model.safetensors.index.json"


@dataclass(frozen=True, slots=True)
class Tensor:
    """A tensor's type and shape, and where its bytes are."""

    file: Path
    dtype: str
    shape: tuple[int, ...]
    start: int
    size: int


def read_small(path: Path) -> bytes | None:
    """A regular file's bytes, or None if there is nothing of that name."""
    with while_reading(path):
        if not (path.exists() or path.is_symlink()):
            return None
        if not path.is_file():
            raise BadInput(f"{path}: not a file, or a broken link. Fetch it again.")
        if path.stat().st_size > MAX_JSON_BYTES:
            raise BadInput(f"{path}: larger than the limit of {MAX_JSON_BYTES // 2**20} MiB.")
        return path.read_bytes()


def read_json(path: Path) -> dict[str, Any]:
    """Read a JSON object, which is empty if there is no such file."""
    data = read_small(path)
    return {} if data is None else _object(data, str(path))


def _object(data: bytes, where: str) -> dict[str, Any]:
    try:
        value = loads(data)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise BadInput(f"{where}: not a JSON object. Fetch the file again.")
    return value


def weight_files(folder: Path) -> list[Path]:
    """List the files that a loader would take: the one file, the index's shards, or else all."""
    if (folder / _WHOLE).exists():
        return [folder / _WHOLE]
    if not (folder / _INDEX).exists():
        return sorted(folder.glob("*.safetensors"))
    shards = read_json(folder / _INDEX).get("weight_map")
    if not isinstance(shards, dict) or not all(map(_is_shard_name, shards.values())):
        raise BadInput(f"{folder / _INDEX}: `weight_map` must name .safetensors files beside it.")
    return [folder / name for name in sorted(set(shards.values()))]


def _is_shard_name(name: Any) -> bool:
    return isinstance(name, str) and name.endswith(".safetensors") and Path(name).name == name


def read_tensors(folder: Path) -> dict[str, Tensor]:
    """Locate a folder's tensors by name, reading only the files' headers."""
    tensors: dict[str, Tensor] = {}
    for path in weight_files(folder):
        for name, tensor in _header(path).items():
            if (first := tensors.setdefault(name, tensor)) is not tensor:
                raise BadInput(
                    f"{path}: the tensor {name!r} is also in {first.file.name}. "
                    "Keep one set of weights in the folder."
                )
    if not tensors:
        raise BadInput(
            f"{folder}: no safetensors weights to compare. Other formats are never opened: "
            "convert them, or leave out --trusted."
        )
    return tensors


def _header(path: Path) -> dict[str, Tensor]:
    if not path.is_file():
        raise BadInput(f"{path}: missing, or not a file. Fetch it again.")
    with while_reading(path), path.open("rb") as file:
        total = path.stat().st_size
        length = int.from_bytes(file.read(8), "little")
        if length > min(total - 8, MAX_JSON_BYTES):
            raise BadInput(
                f"{path}: not a safetensors file, or its header is over the limit of "
                f"{MAX_JSON_BYTES // 2**20} MiB. If it is a Git LFS pointer, fetch the weights."
            )
        header = _object(file.read(length), f"{path}, header")
    header.pop("__metadata__", None)
    tensors = {name: _tensor(path, name, entry, 8 + length) for name, entry in header.items()}
    # Tensors must tile the file, which also bounds the bytes to compare by its size.
    reached = 8 + length
    for tensor in sorted(tensors.values(), key=lambda each: (each.start, each.size)):
        reached = reached + tensor.size if tensor.start == reached else -1
    if reached != total:
        raise BadInput(f"{path}: cut short or damaged; its tensors do not fill it. Fetch it again.")
    return tensors


def _tensor(path: Path, name: str, entry: Any, base: int) -> Tensor:
    match entry:
        case {"dtype": str(dtype), "shape": list(shape), "data_offsets": [int(start), int(end)]}:
            if 0 <= start <= end:
                return Tensor(path, dtype, tuple(shape), base + start, end - start)
    raise BadInput(f"{path}: the header's entry for {name!r} is damaged. Fetch the file again.")


def same_bytes(one: Tensor, other: Tensor) -> bool:
    """Whether two tensors hold the same bytes."""
    if one.size != other.size:
        return False
    try:
        with one.file.open("rb") as first, other.file.open("rb") as second:
            first.seek(one.start)
            second.seek(other.start)
            counts = (min(CHUNK_BYTES, left) for left in range(one.size, 0, -CHUNK_BYTES))
            return all(first.read(count) == second.read(count) for count in counts)
    except OSError as error:
        raise unreadable(Path(error.filename or one.file), error) from None
