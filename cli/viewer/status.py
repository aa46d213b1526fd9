"""What a page may claim about the record that it was read from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from evalledger.ledger.errors import CheckFailed, EvalledgerError
from evalledger.ledger.store.locations import without_passwords
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.ledger.store.tail import last_erasure
from evalledger.ledger.verify import Fault
from evalledger.projections.tables.columns import Row

State = Literal[
    "checking",
    # `verify` exits 0, and something that came by another route covers every event.
    "verified",
    # It exits 0, but at least the latest events were checked only against the others.
    "consistent",
    # It exits 4 or 5.
    "incomplete",
    # It exits 1.
    "failed",
    # It gave no answer.
    "unknown",
]
SOUND: tuple[State, ...] = ("verified", "consistent", "incomplete")


class Version(NamedTuple):
    """One state of a record's storage. The root alone would miss an edit beneath it."""

    size: int
    root: bytes
    last_erasure: int
    revision: object

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Version":
        revision = snapshot.database.revision(snapshot.connection)
        return cls(snapshot.size, snapshot.root(), last_erasure(snapshot), revision)

    def follows(self, earlier: "Version") -> bool:
        """Whether it has more events, and none of them is an erasure."""
        return self.size > earlier.size and self.last_erasure == earlier.last_erasure


@dataclass(frozen=True)
class Outcome:
    """What one verification found."""

    state: State
    summary: str = ""
    # As `verify` prints them.
    lines: Sequence[str] = ()
    faults: Sequence[Fault] = ()
    size: int = 0
    time: datetime = field(default_factory=lambda: datetime.now(UTC))

    @classmethod
    def of_error(cls, error: EvalledgerError) -> "Outcome":
        message = without_passwords(str(error))
        if isinstance(error, CheckFailed):
            return cls("failed", faults=[Fault(message)])
        return cls("unknown", message)


class Audited(NamedTuple):
    """One publication's figures that rest on the same runs, as rows of the audit's two tables."""

    verdict: str
    figures: list[Row]
    findings: list[Row]
    # By run.
    subjects: dict[str, str]


class Check(NamedTuple):
    """A verification, the version that stood before it began, and the audit that followed it."""

    version: Version
    outcome: Outcome
    # None while it is under way, and a message if it broke off.
    audit: list[Audited] | str | None = None


@dataclass(frozen=True)
class Status:
    """The last verification, as it bears on one snapshot."""

    outcome: Outcome | None = None
    # Whether nothing has been written since it began.
    current: bool = False
    # How many events continue the history that it saw.
    added: int = 0
    audit: list[Audited] | str | None = None

    @classmethod
    def of(cls, check: Check | None, snapshot: Snapshot, version: Version) -> "Status":
        if check is None:
            return cls()
        if version == check.version:
            return cls(check.outcome, True, 0, check.audit)
        # An audit quotes people's reasons, so it must not outlast an erasure.
        then = check.version
        if version.follows(then) and snapshot.as_of(then.size).root() == then.root:
            return cls(check.outcome, False, version.size - check.outcome.size, check.audit)
        return cls(check.outcome)

    @classmethod
    def unreadable(cls, error: EvalledgerError) -> "Status":
        """That of a record that cannot even be opened."""
        return cls(Outcome.of_error(error), current=True)

    @property
    def state(self) -> State:
        """Any write ends a claim of soundness, but only a new verification ends a failure."""
        if self.outcome and (self.current or self.outcome.state == "failed"):
            return self.outcome.state
        return "checking"

    @property
    def sound(self) -> bool:
        return self.state in SOUND

    @property
    def tag(self) -> str:
        """Differs whenever an open page has something else to say."""
        size = self.outcome.size if self.outcome else 0
        current = "current" if self.current else "outdated"
        return f"{self.state} {size} {current} {'unaudited' if self.audit is None else 'audited'}"
