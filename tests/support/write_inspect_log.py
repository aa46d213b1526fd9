"""Has Inspect itself write a log. It runs in Inspect's own environment, with a mock model.

Usage: write_inspect_log.py FOLDER eval|json
"""

import sys

from inspect_ai import Epochs, Task, eval
from inspect_ai.approval import Approval, ApprovalPolicy, approver
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, includes, mean, scorer
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import tool


@tool
def shell():
    async def execute(command: str):
        """Runs nothing.

        Args:
            command: What would be run.
        """
        return f"ran {command}"

    return execute


@approver
def guard():
    async def approve(message, call, view, history):
        if call.arguments["command"] == "delete":
            return Approval(decision="reject", explanation="Deleting is not allowed.")
        if call.arguments["command"] == "escape":
            return Approval(decision="terminate", explanation="That ends it.")
        return Approval(decision="approve")

    return approve


@solver
def number_the_epoch():
    async def solve(state, generate):
        if state.sample_id == "broken":
            raise RuntimeError("the harness fell over")
        state.user_prompt.text += f" {state.epoch}"
        return state

    return solve


@scorer(metrics={"short": [mean()], "polite": [mean()]})
def style():
    async def score(state, target):
        return Score(value={"short": state.epoch == 1, "polite": "P"})

    return score


def respond(messages, tools, tool_choice, config):
    word, epoch = messages[0].text.split()
    if word == "loop" or (word in ("list", "delete", "escape") and len(messages) == 1):
        output = ModelOutput.for_tool_call("mock-1", "shell", {"command": word})
    else:
        right = word == "list" or (word == "flaky" and epoch == "1")
        output = ModelOutput.from_content("mock-1", "right" if right else "wrong")
    # With no usage, the mock would fetch a tokenizer to count it.
    output.usage = ModelUsage(input_tokens=7, output_tokens=2, total_tokens=9)
    return output


if __name__ == "__main__":
    words = ("list", "delete", "escape", "flaky", "loop", "broken")
    task = Task(
        name="chores",
        dataset=[Sample(id=word, input=word, target="right") for word in words],
        solver=[number_the_epoch(), use_tools(shell()), generate()],
        scorer=[includes(), style()],
        epochs=Epochs(3, ["mean", "max", "median", "pass_at_2", "pass_k_2", "at_least_2"]),
        approval=[ApprovalPolicy(guard(), "*")],
        message_limit=6,
        fail_on_error=False,
    )
    model = get_model("mockllm/model", custom_outputs=respond)
    eval(task, model=model, log_dir=sys.argv[1], log_format=sys.argv[2], display="none")
