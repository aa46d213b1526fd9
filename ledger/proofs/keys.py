"""Keys in files. The signing key is never in a ledger, and its name depends on none."""

import os
import secrets
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from evalledger.ledger.errors import BadInput
from evalledger.ledger.proofs.cosignatures import WitnessKey
from evalledger.ledger.proofs.notes import KEY_BYTES, MAX_NOTE_BYTES, PRIVATE, Signer, Verifier

K = TypeVar("K", bound=Verifier)


def read_text(path: Path) -> str:
    """Reads a key or a note, without the white space that an editor adds around it."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_NOTE_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}. Check the name and the permissions.") from error
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if len(text) > MAX_NOTE_BYTES:
        raise BadInput(f"{path} is over {MAX_NOTE_BYTES:,} bytes: too large for a key or a note.")
    return text.strip()


def load_signer(path: Path) -> Signer:
    """Reads the signing key in a file, and first makes one if there is none."""
    try:
        if not path.exists():
            _create(path.resolve())
        return Signer.parse(read_text(path))
    except OSError as error:
        cause = f"the signing key cannot be made ({error.strerror})"
    except ValueError as error:
        cause = f"this is not a signing key ({error})"
    raise BadInput(f"{path}: {cause}. Name another file with EVALLEDGER_KEY.")


def _create(path: Path) -> None:
    signer = Signer(f"evalledger-{secrets.token_hex(4)}", secrets.token_bytes(KEY_BYTES))
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Only its owner can read a temporary file. A link appears whole and replaces nothing, so
    # processes that start together all end up with the first one's key.
    with tempfile.NamedTemporaryFile(dir=path.parent) as aside:
        aside.write(f"{signer.secret()}\n".encode())
        aside.flush()
        os.fsync(aside.fileno())
        with suppress(FileExistsError):
            os.link(aside.name, path)


def read_verifier(given: str) -> Verifier:
    """Parses a verifier key, given as it is or as the name of a file."""
    return _read_key(Verifier, given, "--key", "verifier key", "`evalledger key` prints one.")


def read_witnesses(given: Iterable[str] | None) -> list[WitnessKey]:
    """Parses witnesses' keys, each given as it is or as the name of a file."""
    cure = "Give the verifier key that the witness's operator publishes."
    keys = (_read_key(WitnessKey, each, "--witness", "witness key", cure) for each in given or ())
    return list(dict.fromkeys(keys))


def _read_key(kind: type[K], given: str, flag: str, noun: str, cure: str) -> K:
    in_file = os.path.exists(given)  # noqa: PTH110 (Path.exists raises on a long name)
    try:
        return kind.parse(read_text(Path(given)) if in_file else given.strip())
    except ValueError as error:
        option = flag if PRIVATE in given else f"{flag} {given}"
        what = f"holds no {noun}" if in_file else f"is neither a file nor a {noun}"
        raise BadInput(f"{option} {what}: {error}. {cure}") from None
