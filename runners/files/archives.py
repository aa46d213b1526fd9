"""How far a compressed file may unpack, so that a small one cannot fill the memory."""

from collections.abc import Iterable
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from evalledger.ledger.errors import BadInput

MAX_RATIO = 200
# Below this, no ratio is suspect.
SMALL_BYTES = 50_000_000
# A parsed value takes some 100 bytes however briefly it is written, so values are limited too.
MAX_VALUES_PER_BYTE = 4
FEW_VALUES = 1_000_000


def require_bytes(path: Path, unpacked: int, hint: str, most: int | None = None) -> None:
    """Refuse a file that unpacks to too many bytes for its size, or to more than `most`."""
    limit = max(SMALL_BYTES, MAX_RATIO * path.stat().st_size)
    if unpacked > (limit := min(limit, most or limit)):
        raise BadInput(
            f"{path}: it unpacks to {unpacked // 10**6:,} MB, and the limit for a file of its "
            f"size is {limit // 10**6:,} MB. {hint}"
        )


def zip_members(
    path: Path, archive: ZipFile, hint: str, most: int | None = None, own_method: int | None = None
) -> dict[str, ZipInfo]:
    """Return a ZIP archive's members by name, unless it cannot be unpacked within the limits.

    Of two members with one name, the last counts. The caller unpacks `own_method` itself.
    """
    members = {member.filename: member for member in archive.infolist()}
    require_bytes(path, sum(member.file_size for member in members.values()), hint, most)
    for name, member in members.items():
        # zipfile keeps to a member's declared size with these two methods, and with no other.
        bounded = member.compress_type in (ZIP_STORED, ZIP_DEFLATED, own_method)
        if member.flag_bits & 1 or not bounded:
            cause = "encrypted" if bounded else "neither stored nor deflated"
            raise BadInput(f"{path}, member {name!r}: it is {cause}. {hint}")
    return members


def most_values(path: Path) -> int:
    """Return how many values a file of this size may unpack to."""
    return max(FEW_VALUES, MAX_VALUES_PER_BYTE * path.stat().st_size)


def require_values(path: Path, counts: Iterable[int], hint: str) -> None:
    """Refuse a file as soon as `counts` add up to too many values for its size."""
    limit, total = most_values(path), 0
    for count in counts:
        if (total := total + count) > limit:
            raise BadInput(
                f"{path}: it unpacks to more than {limit:,} values, the limit for a file of its "
                f"size. {hint}"
            )
