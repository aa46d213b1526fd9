"""Signed notes (c2sp.org/signed-note) with Ed25519.

    the text, ending in a newline
    an empty line
    — NAME base64(key id || signature)          one line for each signature

A verifier key is `NAME+hex(key id)+base64(0x01 || public key)`, and the key id is the first four
bytes of SHA-256(NAME || newline || 0x01 || public key). The parsers accept one spelling of
everything, and raise ValueError with the cause.
"""

import re
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from hashlib import sha256
from typing import ClassVar, NamedTuple, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

MAX_NOTE_BYTES = 64 * 2**10
MAX_SIGNATURES = 100
KEY_BYTES = 32
PRIVATE = "PRIVATE+KEY+"
COSIGNING = b"\x04"

_ED25519 = b"\x01"
_ID_BYTES = 4
_NAME = r"[^\s+\x00-\x1f]+"


def to_base64(data: bytes) -> str:
    return b64encode(data).decode()


def from_base64(text: str) -> bytes:
    """Decodes base64, in its one canonical spelling only."""
    try:
        if to_base64(data := b64decode(text)) == text:
            return data
    except ValueError:
        pass
    raise ValueError("its base64 is malformed")


class Signature(NamedTuple):
    """One signature line of a note."""

    name: str
    id: bytes
    value: bytes

    @property
    def label(self) -> str:
        return f"{self.name}+{self.id.hex()}"

    @classmethod
    def parse(cls, line: str) -> Self:
        if not (match := re.fullmatch(f"— ({_NAME}) (.+)", line)):
            raise ValueError("a signature line is not `— NAME SIGNATURE`")
        if len(data := from_base64(match[2])) <= _ID_BYTES:
            raise ValueError("a signature is too short")
        return cls(match[1], data[:_ID_BYTES], data[_ID_BYTES:])

    def __str__(self) -> str:
        return f"— {self.name} {to_base64(self.id + self.value)}"


@dataclass(frozen=True)
class Note:
    """A note as it was read. Nothing in it is to be trusted until a `Verifier` accepts it."""

    text: str
    signatures: tuple[Signature, ...]

    @classmethod
    def parse(cls, note: str) -> Self:
        if re.search("[\x00-\x09\x0b-\x1f\ud800-\udfff]", note):
            raise ValueError("it holds a control character")
        text, gap, signed = note.rpartition("\n\n")
        if not gap or not signed.endswith("\n"):
            raise ValueError("it does not end with an empty line and a signature")
        if len(lines := signed[:-1].split("\n")) > MAX_SIGNATURES:
            raise ValueError(f"it has over {MAX_SIGNATURES} signatures")
        return cls(f"{text}\n", tuple(map(Signature.parse, lines)))

    def __str__(self) -> str:
        return "".join([self.text, "\n", *(f"{signature}\n" for signature in self.signatures)])


@dataclass(frozen=True)
class Verifier:
    """A named public key."""

    # The byte that says what kind of signature the key makes.
    KIND: ClassVar[bytes] = _ED25519

    name: str
    public: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        if text.startswith(PRIVATE):
            raise ValueError("it is a signing key, which must stay secret")
        verifier = cls(*_split_key(text, cls.KIND))
        if str(verifier) != text:
            raise ValueError("its id does not fit its name and key")
        return verifier

    @property
    def id(self) -> bytes:
        return sha256(f"{self.name}\n".encode() + self.KIND + self.public).digest()[:_ID_BYTES]

    @property
    def label(self) -> str:
        return f"{self.name}+{self.id.hex()}"

    def claimed(self, note: Note) -> list[Signature]:
        """The signatures that claim to be this key's. Others, such as a witness's, are skipped."""
        return [signature for signature in note.signatures if signature.label == self.label]

    def accepts(self, note: Note) -> bool:
        """Whether this key signed the note, and every signature in its name is valid."""
        key, claimed = Ed25519PublicKey.from_public_bytes(self.public), self.claimed(note)
        try:
            for signature in claimed:
                key.verify(*self._signed(signature, note.text))
        except InvalidSignature:
            return False
        return bool(claimed)

    def _signed(self, signature: Signature, text: str) -> tuple[bytes, bytes]:
        """The Ed25519 signature in a line, and the message that it must fit."""
        return signature.value, text.encode()

    def __str__(self) -> str:
        return f"{self.label}+{to_base64(self.KIND + self.public)}"


@dataclass(frozen=True)
class Signer:
    """A named private key."""

    name: str
    seed: bytes = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        if not text.startswith(PRIVATE):
            raise ValueError(f"it does not start with {PRIVATE}")
        signer = cls(*_split_key(text.removeprefix(PRIVATE), _ED25519))
        if signer.secret() != text:
            raise ValueError("its id does not fit its name and key")
        return signer

    @property
    def verifier(self) -> Verifier:
        key = Ed25519PrivateKey.from_private_bytes(self.seed)
        return Verifier(self.name, key.public_key().public_bytes_raw())

    def secret(self) -> str:
        """The key, spelled as Go's sumdb/note spells it."""
        return f"{PRIVATE}{self.verifier.label}+{to_base64(_ED25519 + self.seed)}"

    def sign(self, text: str) -> Note:
        value = Ed25519PrivateKey.from_private_bytes(self.seed).sign(text.encode())
        return Note(text, (Signature(self.name, self.verifier.id, value),))


def _split_key(text: str, kind: bytes) -> tuple[str, bytes]:
    if not (match := re.fullmatch(rf"({_NAME})\+[0-9a-f]{{8}}\+(.+)", text)):
        raise ValueError("it is not of the form NAME+ID+KEY")
    data = from_base64(match[2])
    if {data[:1], kind} == {_ED25519, COSIGNING}:
        raise ValueError("it is a witness's key" if kind == _ED25519 else "it is a signer's key")
    if data[:1] != kind or len(data) != 1 + KEY_BYTES:
        raise ValueError("it is not a whole Ed25519 key")
    return match[1], data[1:]
