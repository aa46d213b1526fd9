"""What a source says about its runs, in no format's terms."""

import base64
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

from evalledger.ledger.events import (
    ClaimRecorded,
    Outcome,
    PairedAnswer,
    PlannedEpisode,
    Stop,
    ToolOutcome,
)
from evalledger.ledger.format.leaves import timestamp
from evalledger.runners.intake.details import Key
from evalledger.runners.writer.stand_ins import STAND_IN

# Raised with each release that reads some file otherwise, so that importing it again corrects it.
READER = 2

_LEAF_CHARACTERS = 200
_sorted_json = json.JSONEncoder(sort_keys=True).encode

Scores = Mapping[str, float]


class InputTurn(NamedTuple):
    """A turn that the subject was shown."""

    # `assistant` is for a turn that was written for it, such as a worked example.
    role: Literal["system", "user", "assistant"]
    text: str


class Reply(NamedTuple):
    """One of the subject's own turns."""

    text: str
    outcome: Outcome = "answered"
    error: str | None = None
    served: str | None = None
    finish: str | None = None
    tokens_in: int | None = None
    tokens_out: int | None = None
    cost: float | None = None


class ToolUse(NamedTuple):
    """A call that the reply before it asked for, with what the subject was then shown."""

    tool: str
    arguments: Mapping[str, Any]
    # None where the source holds no result.
    output: str | None = None
    outcome: ToolOutcome | Literal["denied"] = "returned"
    # Whether a denial gave a reason.
    explained: bool | None = None


Step = InputTurn | Reply | ToolUse


class CallIds(NamedTuple):
    """The providers' response or request ids of an episode's calls, where a log has them."""

    subject: tuple[str, ...] = ()
    graders: tuple[str, ...] = ()


class SourceEpisode(NamedTuple):
    """One episode as a source gives it."""

    item: str
    repeat: int = 1
    domain: str | None = None
    outcome: Outcome = "answered"
    transcript: tuple[Step, ...] = ()
    # Short for a transcript of one exchange.
    prompt: str | None = None
    response: str | None = None
    # By judge. One that was asked and gave nothing has no scores.
    grades: Mapping[str, Scores] = {}
    # Scores that no judge gave, by check.
    checks: Mapping[str, Scores] = {}
    claimed: bool | None = None
    verified: bool | None = None
    # Why an agent stopped, where the source says.
    stop: Stop | None = None
    # The source itself voided the measurement.
    void: bool = False
    # What the item is, where the source gives it no id. `item` then only tells it from others.
    definition: Mapping[str, Any] | None = None
    # That of the item's definition, once it is recorded.
    edition: int | None = None
    # What the item shares with others, such as a passage. It is recorded as a number.
    cluster: str | None = None
    # Its target and the like, as `details` gathers them.
    details: Mapping[Key, Any] = {}
    # For a vote: the two subjects, in the order in which they were shown.
    pair: tuple[str, str] | None = None
    # These serve to tie it to a recording, and are not recorded.
    call_ids: CallIds = CallIds()
    # Its item's place in the dataset, where the harness runs the items in that order.
    place: int | None = None

    @property
    def known_by_text(self) -> bool:
        return self.definition is not None or bool(STAND_IN.search(self.item))

    @property
    def plan(self) -> PlannedEpisode:
        pair = self.pair
        return PlannedEpisode(
            item=self.item,
            repeat=self.repeat,
            domain=self.domain,
            edition=self.edition,
            cluster=self.cluster,
            pair=pair and (PairedAnswer(subject=pair[0]), PairedAnswer(subject=pair[1])),
        )

    @property
    def steps(self) -> tuple[Step, ...]:
        asked = () if self.prompt is None else (InputTurn("user", self.prompt),)
        answered = () if self.response is None else (Reply(self.response, self.outcome),)
        return (*asked, *self.transcript, *answered)

    def characters(self) -> int:
        """About how much its events hold: its text, and a leaf for each grader."""
        rest = filter(None, (self.transcript, self.details, self.definition))
        text = len(self.prompt or "") + len(self.response or "") + sum(map(len, map(str, rest)))
        return text + _LEAF_CHARACTERS * (len(self.grades) + len(self.checks))

    def canonical(self) -> bytes:
        """The bytes to digest. Defaults are left out, so a new field changes no digest."""
        defaults = self._field_defaults
        stated = {k: v for k, v in self._asdict().items() if k not in defaults or v != defaults[k]}
        # A run is the same run with or without them, so a later import can add them.
        stated.pop("details", None)
        stated.pop("call_ids", None)
        stated.pop("place", None)
        return _sorted_json(stated).encode()


@dataclass(frozen=True, kw_only=True)
class SourceRun:
    """One run as a source gives it."""

    # The kind of source, and where it is, for messages.
    kind: str
    where: str
    # What the ledger keeps about the source, such as its name and hash.
    source: Mapping[str, Any]
    battery: str
    version: str | None = None
    subject: str
    label: str | None = None
    occurred: datetime | None = None
    model: str | None = None
    harness: str | None = None
    temperature: float | None = None
    # A log may leave this empty: its metrics are then those that its episodes and claims name.
    metrics: tuple[str, ...] = ()
    lower_is_better: tuple[str, ...] = ()
    claims: tuple[ClaimRecorded, ...] = ()
    # Those that graded this run, and the source's other judges.
    judges: tuple[str, ...] = ()
    reserve: tuple[str, ...] = ()
    # For votes: the subjects that they are between.
    compared: tuple[str, ...] = ()
    # The editions of the texts that its names stand for, once they have any.
    names: tuple[int, ...] = ()
    # How many misread runs of this name it follows.
    revision: int = 0
    # What is recorded is read afresh on each call, in an order that does not depend on the
    # source's own. A format need not see to that: `Batch.kept` calls its function once, and sorts.
    episodes: Callable[[], Iterator[SourceEpisode]] = field(repr=False)

    @property
    def id(self) -> str:
        """It follows from the run's names, so that a run is recognised when it comes again."""
        date = self.occurred and timestamp(self.occurred)
        names = [self.battery, self.version, self.subject, self.label, date]
        identity = json.dumps([*names, self.revision] if self.revision else names)
        digest = hashlib.sha256(identity.encode()).digest()
        # A letter first, or a spreadsheet could take the id for a number.
        return chr(ord("a") + digest[-1] % 26) + base64.b32encode(digest).decode().lower()[:9]

    def canonical(self) -> bytes:
        """What the run declares, apart from its identity and its episodes."""
        declared = [self.model, self.harness, self.temperature, sorted(self.metrics)]
        claims = [claim.model_dump(exclude_none=True) for claim in self.claims]
        return json.dumps([*declared, *claims]).encode()
