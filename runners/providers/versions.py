"""What each version of the runner does differently, in writing a request or reading a reply.

A run records the version that runs its subject, and a panel the one that asks its judges. Both
resume and replay under that version for ever. So a change to what is sent, or to what a reply
amounts to, is a new field here and a new version, and the code branches on the field.
"""

from dataclasses import dataclass, replace

from evalledger.ledger.errors import BadInput
from evalledger.ledger.format.leaves import UPGRADE


@dataclass(frozen=True)
class Runner:
    """What one version of the runner does. The defaults are version 1."""

    version: int = 1
    # Knows the finish reasons of other APIs and servers, and those that gateways pass on.
    reads_any_finish: bool = False
    # Knows reasoning in other tags than <think>, and where the chat template opened the block.
    reads_any_reasoning: bool = False
    # Tells from the counts of tokens that a server silently cut a prompt or a reply short.
    infers_cut_offs: bool = False
    # Takes a backslash that is no JSON escape, as in LaTeX, for itself.
    keeps_backslashes: bool = False


_FIRST = Runner()
_SECOND = replace(
    _FIRST,
    version=2,
    reads_any_finish=True,
    reads_any_reasoning=True,
    infers_cut_offs=True,
    keeps_backslashes=True,
)
RUNNERS = {runner.version: runner for runner in (_FIRST, _SECOND)}
# The one that new runs and panels get.
RUNNER = RUNNERS[max(RUNNERS)]


def runner_of(recorded: int | None) -> Runner:
    """Return the runner of a recorded version. Format 1 recorded none, which means 1."""
    if (runner := RUNNERS.get(recorded or 1)) is None:
        raise BadInput(f"This run needs version {recorded} of the runner. {UPGRADE}")
    return runner
