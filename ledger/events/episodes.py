"""What happened in an episode: its calls, its tools, its sandbox and its end."""

from typing import Annotated, Literal

from pydantic import Field

from evalledger.ledger.events.base import Event, Fact, Name, Outcome, Stop, ToolOutcome
from evalledger.ledger.events.since import Since


class Call(Fact):
    """The key under which a call's reply is looked up."""

    attempt: int = 1
    # `other` is a model that a recorded command called, and that is not its subject.
    role: Annotated[Literal["subject", "judge", "tool", "other"], Since(2, codes=("other",))] = (
        "subject"
    )
    judge: Name | None = None
    branch: Name | None = None
    step: int = 0
    # The assistant turn that a judge is asked about, where each is graded apart.
    response: Annotated[int | None, Since(2)] = None


class ItemDescribed(Event):
    """What a source says about an imported episode's item. Content: `item` (shared).

    It holds any of `target`, `choices` and `fields`, as a battery's item does.
    """

    TYPE = "item.described"
    SINCE = 2


class PromptSent(Event):
    """One try of a call. Content: `request`, a digest of the bytes sent, and `turns` (shared)."""

    TYPE = "prompt.sent"
    call: Call
    parts: tuple[Name, ...] = Field(
        (),
        description="What the request is made of: `item:N` is the item's turn N, `event:N` the "
        "turns of this stream's event N, `panel:N` the briefing in the run's event N, `system` "
        "the model's and the item's system prompts, `question:B` the item's question for branch "
        "B, `turns` this event's own content.",
    )


class ResponseReceived(Event):
    """How one try ended. Content: `reply` (shared)."""

    TYPE = "response.received"
    call: Call
    outcome: Outcome
    transient: bool | None = Field(None, description="Set when this is no reply: try again.")
    status: int | None = None
    finish: Name | None = None
    served: Name | None = None
    tokens_in: int | None = None
    tokens_out: int | None = None
    cost: float | None = None


class ToolCalled(Event):
    """A tool call, whose `step` counts those of the attempt. Content: `arguments` (shared)."""

    TYPE = "tool.called"
    call: Call
    tool: Name
    same_as: int | None = Field(None, description="The step of the first identical call.")


class ToolReturned(Event):
    """A tool's result. Content: `output` (shared), as the subject was shown it."""

    TYPE = "tool.returned"
    call: Call
    outcome: ToolOutcome
    exit_code: int | None = None


class ToolDenied(Event):
    """The call was not carried out. Content: `output` (shared), as the subject was shown it."""

    TYPE = "tool.denied"
    call: Call
    explained: bool | None = None


class AgentStopped(Event):
    """The agent's loop ended, and why."""

    TYPE = "agent.stopped"
    attempt: int = 1
    cause: Stop


class SandboxStarted(Event):
    """An attempt's container, with its controls as the engine reported them."""

    TYPE = "sandbox.started"
    attempt: int
    image: Name
    controls: dict[Name, bool | int | float | str]


class SandboxFailed(Event):
    """The engine failed, so the attempt is not measured. Content: `message` (shared)."""

    TYPE = "sandbox.failed"
    attempt: int


class ArtifactCollected(Event):
    """What left the agent's container. Content: `files` (shared)."""

    TYPE = "artifact.collected"
    attempt: int
    refused: tuple[Name, ...] = Field((), description="Why each refused file was refused.")


class EpisodeFinished(Event):
    """The subject is done and its graders have been asked. The last of these counts."""

    TYPE = "episode.finished"
    attempt: int = 1
    outcome: Outcome
    length: int | None = Field(None, description="Characters in the subject's responses.")
    transient: bool | None = Field(None, description="Set when a call is worth another try.")
    step: Annotated[bool | None, Since(2)] = Field(
        None, description="Set for a recorded call whose reply calls a tool. It is no answer."
    )
