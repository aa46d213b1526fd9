"""Every kind of event, in a closed registry of stable names.

An event's fields are public for ever, so they hold only names, numbers and codes. Free text is
content: each docstring lists the pieces that the event may name, and their tiers. A type, field
or code that format 1 lacks is marked as `since.py` shows.
"""

from evalledger.ledger.events.base import (
    CLAIM_BRANCH,
    GRADABLE,
    MAX_SCORE,
    OWN_HARNESS,
    Event,
    Fact,
    LedgerCreated,
    Name,
    Outcome,
    Score,
    Stop,
    ToolOutcome,
)
from evalledger.ledger.events.decisions import (
    Caveat,
    ContentErased,
    ErasedPiece,
    FiguresPublished,
    MeasurementVoided,
    Moved,
    PiecesErased,
    PublishedFigure,
    PublishedRow,
    RunsReplaced,
    RunsRestated,
    TablePublished,
    TableRequest,
    VoidLifted,
)
from evalledger.ledger.events.definitions import (
    BatteryDefined,
    ItemDefined,
    ModelDefined,
    NameDefined,
    PromptDefined,
    RubricDefined,
    RulesAdopted,
)
from evalledger.ledger.events.episodes import (
    AgentStopped,
    ArtifactCollected,
    Call,
    EpisodeFinished,
    ItemDescribed,
    PromptSent,
    ResponseReceived,
    SandboxFailed,
    SandboxStarted,
    ToolCalled,
    ToolDenied,
    ToolReturned,
)
from evalledger.ledger.events.grades import (
    ArtifactChecked,
    CheckScored,
    ElementChecked,
    EscalationSettled,
    GradeExplained,
    JudgeFailed,
    JudgeRecused,
    JudgeScored,
    ScorerFailed,
    SearchTimedOut,
    SelfReported,
    TextSearched,
)
from evalledger.ledger.events.labels import Label, LabelsRecorded, SampleDrawn
from evalledger.ledger.events.proxy import PROXY, Ending, ProxyReplied, ProxyRequested
from evalledger.ledger.events.runs import (
    PREFERENCE,
    Address,
    AddressesRecorded,
    AddressPart,
    ClaimRecorded,
    Ends,
    EpisodesPlanned,
    GraderAdded,
    PairedAnswer,
    PanelConvened,
    Party,
    PlannedEpisode,
    RunFinished,
    RunPlanned,
    RunStopped,
)
from evalledger.ledger.events.subjects import (
    BaselineReset,
    ResetCause,
    SignalKind,
    SignalRecorded,
    Strength,
    Substrate,
    SubstrateChanged,
)
from evalledger.ledger.events.ties import EpisodesTied, RunTied, Tie
from evalledger.ledger.events.witnesses import CheckpointCosigned, Cosignature

REGISTRY: dict[str, type[Event]] = {kind.TYPE: kind for kind in Event.__subclasses__()}
