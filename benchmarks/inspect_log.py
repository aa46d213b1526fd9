"""Has Inspect write a log with a mock model. It runs in Inspect's own environment.

Usage: inspect_log.py FOLDER SAMPLES
"""

import random
import sys
from pydoc_data.topics import topics

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes

WORDS = " ".join(topics.values()).split()


def text(seed: str, words: int) -> str:
    starts = random.Random(seed).sample(range(len(WORDS) - 10), words // 10)
    return " ".join(word for start in starts for word in WORDS[start : start + 10])


def respond(messages, *_):
    output = ModelOutput.from_content("mock", text(messages[0].text, 300))
    # With no usage, the mock would fetch a tokenizer to count it.
    output.usage = ModelUsage(input_tokens=100, output_tokens=400, total_tokens=500)
    return output


if __name__ == "__main__":
    samples = [Sample(input=text(str(n), 80), target="class") for n in range(int(sys.argv[2]))]
    model = get_model("mockllm/model", custom_outputs=respond)
    task = Task(dataset=samples, scorer=includes())
    eval(task, model=model, log_dir=sys.argv[1], display="none", log_realtime=False)
