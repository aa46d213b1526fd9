"""Has Inspect itself write logs of shuffled choices, in its own environment.

Usage: write_inspect_choices.py FOLDER
"""

import re
import sys
from random import Random

from inspect_ai import Task, eval
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import choice
from inspect_ai.solver import multiple_choice


def respond(messages, tools, tool_choice, config):
    """Always right, but for every other item in words that Inspect cannot read."""
    prompt = messages[-1].text
    letter = re.search(r"^(\w)\) Paris$", prompt, re.MULTILINE)[1]
    text = f"ANSWER: {letter}" if "Plainly" in prompt else f"The answer is ({letter})."
    output = ModelOutput.from_content("mock-1", text)
    output.usage = ModelUsage(input_tokens=7, output_tokens=2, total_tokens=9)
    return output


def dataset():
    cities = ["Paris", "Paris, Texas", "Rome", "Oslo"]
    asked = ["Plainly, the capital of France?", "The capital of France?"] * 4
    return MemoryDataset([Sample(input=text, choices=cities[:], target="A") for text in asked])


if __name__ == "__main__":
    shuffled = dataset()
    shuffled.shuffle_choices(seed=1)
    tasks = {
        "dataset": Task(shuffled, solver=multiple_choice(), scorer=choice()),
        "solver": Task(dataset(), solver=multiple_choice(shuffle=Random(1)), scorer=choice()),
    }
    for name, task in tasks.items():
        model = get_model("mockllm/model", custom_outputs=respond)
        eval(task, model=model, log_dir=f"{sys.argv[1]}/{name}", display="none")
