"""Whatever writes history, and the Python API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evalledger.runners.api import OpenLedger, open_ledger
    from evalledger.runners.intake.python import EpisodeRecorder, RunRecorder
    from evalledger.runners.items.tasks import Task, register_task

__all__ = ["EpisodeRecorder", "OpenLedger", "RunRecorder", "Task", "open_ledger", "register_task"]


def __getattr__(name: str) -> Any:
    # On first use, so that a command which needs one module here does not load them all.
    for module in ("items.tasks", "intake.python", "api") if name in __all__ else ():
        if found := vars(import_module(f"{__name__}.{module}")).get(name):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
