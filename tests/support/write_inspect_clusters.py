"""Has Inspect itself write a log with a clustered standard error, in its own environment.

Usage: write_inspect_clusters.py FOLDER
"""

import sys

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import accuracy, includes, stderr


def respond(messages, tools, tool_choice, config):
    output = ModelOutput.from_content("mock-1", "a, b or e")
    # With no usage, the mock would fetch a tokenizer to count it.
    output.usage = ModelUsage(input_tokens=7, output_tokens=2, total_tokens=9)
    return output


if __name__ == "__main__":
    samples = [
        Sample(id=id, input="Which?", target=id, metadata={"passage": f"The canary {n // 2}."})
        for n, id in enumerate("abcdef")
    ]
    task = Task(samples, scorer=includes(), metrics=[accuracy(), stderr(cluster="passage")])
    model = get_model("mockllm/model", custom_outputs=respond)
    eval(task, model=model, log_dir=sys.argv[1], display="none")
