"""Whatever writes history."""

from evalledger.runners.agents.tasks import Task, register_task

__all__ = ["Task", "register_task"]
