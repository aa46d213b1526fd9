"""A task for Inspect's own Python, with epochs, a tool and a model grader.

Its ids are not in the dataset's order, and two samples share a prompt but not a target. Identical
requests then get different replies, and a replay has to give each to the right sample.
"""

import asyncio

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes, model_graded_qa
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import tool


@tool
def double():
    async def execute(number: int):
        """Doubles a number.

        Args:
            number: The number.
        """
        return 2 * number

    return execute


@solver
def last_first():
    """When samples run at once, their calls arrive against the order in which they start."""

    async def solve(state, _):
        await asyncio.sleep(0.2 * (3 - state.epoch) + 0.1 * (state.sample_id == "zebra"))
        return state

    return solve


@task
def coins():
    samples = [
        Sample("Toss a coin.", id="zebra", target="heads"),
        Sample("Toss a coin.", id="aardvark", target="tails"),
        Sample("Toss another coin.", id="mole", target="heads"),
    ]
    return Task(
        samples,
        solver=[last_first(), use_tools(double()), generate()],
        scorer=[includes(), model_graded_qa()],
        epochs=3,
        fail_on_error=False,
    )
