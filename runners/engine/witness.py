"""Asking a witness to cosign the ledger (c2sp.org/tlog-witness), and recording its answer.

A witness remembers the last checkpoint that it cosigned, and cosigns only one that extends it.
So of several copies of a ledger that have grown apart, it follows only one.
"""

import asyncio
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from typing import NamedTuple, Self

import httpx

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import BadInput, CheckFailed, EvalledgerError, Stopped
from evalledger.ledger.events import CheckpointCosigned, Cosignature
from evalledger.ledger.format.streams import Stream, cosignature_streams
from evalledger.ledger.proofs.checkpoints import origin_of
from evalledger.ledger.proofs.cosignatures import COSIGNATURE_BYTES
from evalledger.ledger.proofs.notes import MAX_NOTE_BYTES, Note, Signature, Signer, to_base64
from evalledger.ledger.prove import consistency_proof, sign_checkpoint
from evalledger.runners.providers.model import WEB_ADDRESS, is_web_address
from evalledger.runners.providers.transport.routes import proxy_for
from evalledger.runners.writer.run import new_id

TIMEOUT_SECONDS = 15
# The pauses before each further try, where the witness gives no answer or a passing error.
PAUSES_SECONDS = (0.5, 2.0)
# How often another process that writes to this ledger may get to the witness first.
MAX_RACES = 50
_SIZE_TYPE = "text/x.tlog.size"


def enrolled(signer: Signer, ledger_id: str) -> Signer:
    """The same key under the ledger's origin, which is the name that witnesses expect of it."""
    return replace(signer, name=origin_of(ledger_id))


@dataclass(frozen=True)
class Witness:
    """A witness's address, and the key that signs what it is shown."""

    url: str = field(repr=False)
    signer: Signer

    def __post_init__(self) -> None:
        if not is_web_address(self.url):
            raise BadInput(f"--witness takes the witness's URL here: {WEB_ADDRESS}.")

    @property
    def name(self) -> str:
        """For messages, which a stopped run records. The rest of a URL may hold a credential."""
        url = httpx.URL(self.url)
        return f"The witness at {url.scheme}://{url.netloc.decode()}"

    def cosign(self, ledger: Ledger) -> str:
        """Has the ledger cosigned as it stands, and returns the checkpoint with the new lines."""

        async def once() -> Note:
            async with Cosigner(self, ledger) as cosigner:
                return await cosigner.cosign([None])

        return str(asyncio.run(once()))


class _Answer(NamedTuple):
    status: int
    type: str
    text: str


class Cosigner:
    """One connection to a witness, which the prompts that wait at the same time share."""

    def __init__(self, witness: Witness, ledger: Ledger) -> None:
        self._witness, self._ledger = witness, ledger
        self._enrolled = enrolled(witness.signer, ledger.id)
        prefix = httpx.URL(witness.url)
        path = prefix.path.rstrip("/").removesuffix("/add-checkpoint")
        self._url = prefix.copy_with(path=f"{path}/add-checkpoint")
        transport = httpx.AsyncHTTPTransport(proxy=proxy_for(prefix))
        self._http = httpx.AsyncClient(transport=transport, timeout=None)
        # The size that the witness is believed to hold. It corrects a wrong guess.
        self._held = 0
        # Streams of its own, so that it never conflicts with another writer.
        self._id = new_id()
        self._versions: dict[str, int] = {}
        self._turn = asyncio.Lock()
        self._waiting: set[str | None] = set()
        self._begun = self._ended = 0
        self._failure: EvalledgerError | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.aclose()

    async def cover(self, run: str | None) -> None:
        """Returns once a cosignature of everything committed so far is on record for a run."""
        self._waiting.add(run)
        # A request that is already on its way may lack what was just committed.
        needed = self._begun + 1
        async with self._turn:
            if self._ended >= needed:
                return
            if self._failure:
                raise self._failure
            await asyncio.sleep(0)  # Lets the other prompts of the same commit join.
            runs, self._waiting = self._waiting, set()
            self._begun += 1
            try:
                await self.cosign(runs)
            except EvalledgerError as error:
                self._failure = error
                raise
            self._ended = self._begun

    async def cosign(self, runs: Collection[str | None]) -> Note:
        """Has the ledger cosigned as it stands, and records that for each of the runs."""
        for _ in range(MAX_RACES):
            size, signed, request = self._request()
            answer = await self._ask(request)
            if answer.status == HTTPStatus.OK:
                self._held, lines = size, self._cosignatures(signed, answer.text)
                self._record(size, lines, runs)
                return Note(signed.text, (*signed.signatures, *lines))
            held = _size_in(answer)
            if held is None or held == self._held:
                raise self._refusal(answer)
            self._held = held
        raise Stopped(f"{self._witness.name} keeps changing the size that it holds. Try again.")

    def _request(self) -> tuple[int, Note, str]:
        with self._ledger.snapshot() as snapshot:
            if self._held > snapshot.size:
                raise self._forked(f"{self._held:,} events, and this has only {snapshot.size:,}")
            signed = Note.parse(sign_checkpoint(snapshot, self._witness.signer))
            # Under both names, so that it does not matter which of them was enrolled.
            both = (*self._enrolled.sign(signed.text).signatures, *signed.signatures)
            request = consistency_proof(snapshot, self._held, str(Note(signed.text, both)))
            return snapshot.size, signed, request

    async def _ask(self, request: str) -> _Answer:
        """Asking twice is safe: a witness that took the first request answers with its size."""
        for pause in (0, *PAUSES_SECONDS):
            await asyncio.sleep(pause)
            try:
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    answer = await self._post(request)
            except TimeoutError:
                cause = f"no answer in {TIMEOUT_SECONDS} seconds"
            except httpx.HTTPError as error:
                cause = str(error).rstrip(".") or type(error).__name__
            else:
                if answer.status < 500 and answer.status != HTTPStatus.TOO_MANY_REQUESTS:
                    return answer
                cause = f"HTTP {answer.status}"
        raise Stopped(
            f"{self._witness.name} cannot be reached ({cause}). Check the URL, or try again later."
        )

    async def _post(self, request: str) -> _Answer:
        body = b""
        # Not compressed, so that the limit on its size holds before anything is unpacked.
        headers = {"accept-encoding": "identity", "user-agent": "evalledger"}
        async with self._http.stream("POST", self._url, content=request, headers=headers) as reply:
            async for chunk in reply.aiter_raw():
                if len(body := body + chunk) > MAX_NOTE_BYTES:
                    body = b""
                    break
        kind = reply.headers.get("content-type", "").partition(";")[0].strip()
        return _Answer(reply.status_code, kind, body.decode(errors="replace"))

    def _cosignatures(self, signed: Note, text: str) -> list[Signature]:
        """Only their form can be checked here. An auditor checks them against the witness's key."""
        try:
            lines = Note.parse(f"{signed}{text}").signatures[len(signed.signatures) :]
            lines = tuple(line for line in lines if len(line.value) == COSIGNATURE_BYTES)
            if list(map(_recorded, lines)):
                return list(lines)
        except ValueError:
            pass
        raise BadInput(f"{self._witness.name} answered with no Ed25519 cosignature. Check the URL.")

    def _record(self, size: int, lines: list[Signature], runs: Collection[str | None]) -> None:
        streams, cosignatures = [], tuple(map(_recorded, lines))
        for run in runs:
            id = f"{cosignature_streams(run)}/{self._id}"
            streams.append(stream := Stream.after(id, self._versions.get(id, 0)))
            stream.record(CheckpointCosigned(size=size, cosignatures=cosignatures, run=run))
        self._ledger.commit(*streams)
        self._versions |= {stream.id: stream.version for stream in streams}

    def _refusal(self, answer: _Answer) -> EvalledgerError:
        said = f"(HTTP {answer.status})"
        if answer.status in (HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY):
            return self._forked(f"{self._held:,} events that this one does not extend {said}")
        # Some witnesses answer 403 to an unknown origin too.
        if answer.status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
            return BadInput(
                f"{self._witness.name} does not know this ledger or its key {said}. Check the URL "
                f"and EVALLEDGER_KEY, or ask its operator to enrol the origin "
                f"{self._enrolled.name} with the key {self._enrolled.verifier}"
            )
        return BadInput(f"{self._witness.name} refused the checkpoint {said}. Check the URL.")

    def _forked(self, what: str) -> CheckFailed:
        return CheckFailed(
            f"{self._witness.name} has cosigned another history of this ledger: {what}. This is "
            "an older or a diverged copy. Carry on in the copy that the witness last saw."
        )


def _size_in(answer: _Answer) -> int | None:
    """The size that the witness holds, where its answer is that we guessed another."""
    stale = answer.status == HTTPStatus.CONFLICT and answer.type == _SIZE_TYPE
    return int(answer.text) if stale and re.fullmatch(r"[0-9]{1,19}\n?", answer.text) else None


def _recorded(line: Signature) -> Cosignature:
    return Cosignature(name=line.name, value=to_base64(line.id + line.value))
