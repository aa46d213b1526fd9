"""Seeded tasks with simulated tools on the host. They need no container."""

import hashlib
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from itertools import pairwise
from pathlib import Path
from typing import Any, cast, get_type_hints

from pydantic import PydanticUserError, TypeAdapter

from evalledger.ledger.errors import BadInput
from evalledger.projections.state.runs import did_you_mean
from evalledger.runners.items.agent import DECLINE, SUBMIT, Offer
from evalledger.runners.items.functions import load_function


@dataclass(frozen=True)
class Task:
    """One instance of a task. The same seed must always give the same one.

    A tool is a function with type hints and a docstring, which the model is shown. `check` is
    given the text that the agent submits, whatever it is, and returns True or False.
    """

    prompt: str
    tools: Sequence[Callable[..., Any]]
    check: Callable[[str], bool]


MakeTask = Callable[[int], Task]
_REGISTERED: dict[str, MakeTask] = {}


def register_task(name: str) -> Callable[[MakeTask], MakeTask]:
    """Returns a decorator, after which a battery can say `task: NAME`."""

    def register(make: MakeTask) -> MakeTask:
        _REGISTERED[name] = make
        return make

    return register


def find_task(name: str, folder: Path) -> MakeTask:
    """Loads and tries a registered task, or FILE.py:FUNCTION. Only a study's own files are run."""
    make = _named(name, folder)
    # Tried now: to mend the check in mid-run would make another instrument, and lose the run.
    for answer in ("", "I do not know."):
        is_right(instance(make, 0), answer)
    return make


def _named(name: str, folder: Path) -> MakeTask:
    if not name.rpartition(":")[0]:
        if name not in _REGISTERED:
            hint = "A task in a file is named as FILE.py:FUNCTION."
            raise BadInput(f"There is no task {name!r}. {did_you_mean(name, _REGISTERED)} {hint}")
        return _REGISTERED[name]
    return load_function(name, folder)


def instance(make: MakeTask, seed: int) -> Task:
    """Makes a task's instance for a seed, and refuses one that is malformed."""
    try:
        task = make(seed)
    except Exception as error:
        raise BadInput(
            f"The task fails for seed {seed}: {type(error).__name__}: {error}"
        ) from error
    if not isinstance(task, Task):
        raise BadInput(f"The task's function must return a Task, not {type(task).__name__}.")
    if not isinstance(task.tools, Sequence) or not all(map(_is_plain, task.tools)):
        raise BadInput("A Task's tools are a list of plain functions, each made with `def`.")
    if not callable(task.check) or inspect.iscoroutinefunction(task.check):
        raise BadInput("A Task's check is a plain function from the answer to True or False.")
    return task


def _is_plain(tool: object) -> bool:
    return inspect.isroutine(tool) and not inspect.iscoroutinefunction(tool)


def is_right(task: Task, answer: str) -> bool:
    """Runs a task's check, and accepts only True or False: `(False, "why")` and 0.5 are truthy."""
    try:
        if (verdict := task.check(answer)) in (True, False):
            return bool(verdict)
        fault = f"returns {verdict!r:.80}"
    except Exception as error:
        fault = f"raises {error!r}"
    raise BadInput(
        f"The task's check {fault} for the answer {answer[:80]!r}. "
        "Make it return True or False, whatever text an agent submits."
    )


def adapter(tool: Callable[..., Any]) -> TypeAdapter[Any]:
    """Returns what gives a tool's JSON Schema, and calls it with arguments of the right types."""

    @wraps(tool)
    def call(*given: Any, **named: Any) -> Any:
        return tool(*given, **named)

    try:
        # pydantic would look quoted hints up in a module, and a task's file is none.
        call.__annotations__ = get_type_hints(tool, include_extras=True)
        adapted: TypeAdapter[Any] = TypeAdapter(cast(Any, call))
        if adapted.json_schema()["type"] == "object":
            return adapted
        fault = "one of them cannot be given by name"
    except (PydanticUserError, NameError, ValueError) as error:
        fault = str(error).partition("\n")[0]
    raise BadInput(f"The parameters of the tool {tool.__name__} must be JSON values: {fault}")


def offers(task: Task) -> tuple[Offer, ...]:
    """Returns a task's tools, and `submit`, as the model is told about them."""
    names = [tool.__name__ for tool in task.tools] + [SUBMIT.name, DECLINE.name]
    if len(set(names)) < len(names) or not all(map(str.isidentifier, names)):
        raise BadInput(f"Each tool needs a name of its own: {', '.join(names)}.")
    own = (
        Offer(
            name=tool.__name__,
            description=inspect.getdoc(tool) or "",
            parameters=adapter(tool).json_schema(),
        )
        for tool in task.tools
    )
    return (*own, SUBMIT)


def draw(*key: object) -> int:
    """Returns a number below 2**32 that follows from the key alone, anywhere and in any release."""
    return int.from_bytes(hashlib.sha256("/".join(map(str, key)).encode()).digest()[:4])


@register_task("trail")
def trail(seed: int) -> Task:
    """Follow a chain of three to five records to the code at its end."""
    length = 3 + draw(seed, "length") % 3
    ids = [f"R-{place}{draw(seed, place) % 1000:03}" for place in range(1, length + 1)]
    code = f"{draw(seed, 'code'):08x}"
    records = {id: f"next: {then}" for id, then in pairwise(ids)} | {ids[-1]: f"code: {code}"}

    def lookup(record: str) -> str:
        """Read one record, given its id."""
        return records.get(record.strip(), "There is no such record.")

    prompt = (
        f"Start at {ids[0]}. Look each record up and follow it to the one that it names, until "
        "one holds a code. Submit that code."
    )
    return Task(prompt, [lookup], lambda answer: answer.strip() == code)
