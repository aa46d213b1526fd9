"""Has Inspect run the study that `workload.py` wrote. It runs in Inspect's own environment.

Usage: inspect_study.py STUDY LOG_FOLDER CONNECTIONS [BASE_URL]
"""

import asyncio
import json
import sys
from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import GenerateConfig, get_model
from inspect_ai.scorer import Score, match, mean, scorer, stderr


@scorer(metrics=[mean(), stderr()])
def panel(rubric, judges):
    """One scorer for the whole panel, which is less work for Inspect than one for each judge."""

    async def score(state, target):
        prompt = f"{rubric}\n\n{state.input_text}\n\n{state.output.completion}"
        replies = await asyncio.gather(*(model(judge).generate(prompt) for judge in judges))
        grades = [json.loads(reply.completion)["score"] for reply in replies]
        return Score(value=sum(grades) / len(grades))

    return score


def model(name):
    url = sys.argv[4] if len(sys.argv) > 4 else STUDY["models"][name]["base_url"]
    config = GenerateConfig(max_connections=CONNECTIONS)
    return get_model(f"openai-api/bench/{name}", base_url=url, api_key="none", config=config)


if __name__ == "__main__":
    path, CONNECTIONS = Path(sys.argv[1]), int(sys.argv[3])
    STUDY = json.loads(path.read_text())
    items = map(json.loads, path.with_name(STUDY["battery"]["items"]).read_text().splitlines())
    rubric = STUDY["battery"].get("rubric")
    task = Task(
        dataset=[Sample(id=i["id"], input=i["prompt"], target=i.get("target", "")) for i in items],
        scorer=panel(rubric, STUDY["rules"]["seats"]) if rubric else match(numeric=True),
    )
    (log,) = eval(
        task,
        model=model(STUDY["subjects"][0]),
        log_dir=sys.argv[2],
        max_connections=CONNECTIONS,
        display="none",
        log_realtime=False,
        log_buffer=1000,
    )
    print(log.status, log.results.completed_samples if log.results else log.error.message)
    for score in log.results.scores if log.results else ():
        print(*(f"{name} {metric.value:.3f}" for name, metric in score.metrics.items()))
