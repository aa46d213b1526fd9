"""Witnesses' cosignatures (c2sp.org/tlog-cosignature) with Ed25519.

    — NAME base64(key id || time || signature)       one more signature line of a checkpoint

The time is 8 bytes, big-endian, in seconds since 1970. The signature is of the lines
`cosignature/v1` and `time SECONDS`, followed by the checkpoint's text. A witness's key is spelled
as a signer's is, with the byte 0x04 in place of 0x01.
"""

from dataclasses import dataclass

from evalledger.ledger.proofs.notes import COSIGNING, Signature, Verifier

_TIME_BYTES = 8
COSIGNATURE_BYTES = _TIME_BYTES + 64


def time_of(cosignature: Signature) -> int:
    """When the witness says that it cosigned, in seconds since 1970."""
    return int.from_bytes(cosignature.value[:_TIME_BYTES], "big")


@dataclass(frozen=True)
class WitnessKey(Verifier):
    """A witness's named public key."""

    KIND = COSIGNING

    def _signed(self, signature: Signature, text: str) -> tuple[bytes, bytes]:
        message = f"cosignature/v1\ntime {time_of(signature)}\n{text}"
        return signature.value[_TIME_BYTES:], message.encode()
