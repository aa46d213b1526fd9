"""The study that the benchmarks run, and the text that goes through it."""

import json
import re
from pathlib import Path
from pydoc_data.topics import topics
from random import Random

SUBJECT = "subject-model"
JUDGES = ("judge-north", "judge-south", "judge-east", "judge-west")
# Its definition, the subject's prompt and reply, each judge's prompt, reply and grade, and the end.
EVENTS_PER_ITEM = 3 + 3 * len(JUDGES) + 1
# Mean lengths in words. Each text is from half to one and a half times as long.
RUBRIC_WORDS, PROMPT_WORDS, REPLY_WORDS, REASONING_WORDS = 150, 80, 300, 60

# Real English that comes with Python. Filler would compress far better than a model's replies.
_WORDS = re.findall(r"[A-Za-z][a-z]*[,.]?", " ".join(topics.values()))
_PHRASE = 10


def prose(random: Random, words: int) -> str:
    phrases = round(words * random.uniform(0.5, 1.5) / _PHRASE)
    starts = (random.randrange(len(_WORDS) - _PHRASE) for _ in range(phrases))
    return " ".join(" ".join(_WORDS[start : start + _PHRASE]) for start in starts)


def write_study(folder: Path, url: str, *, items: int, in_flight: int) -> Path:
    random = Random(0)
    with (folder / "items.jsonl").open("w") as lines:
        for n in range(items):
            item = {"id": f"q{n}", "domain": f"d{n % 5}", "prompt": prose(random, PROMPT_WORDS)}
            print(json.dumps(item), file=lines)
    endpoint = {"api": "openai-chat", "base_url": url, "prices": {"input": 1, "output": 4}}
    study = {
        "name": "bench",
        "battery": {"name": "bench", "rubric": prose(random, RUBRIC_WORDS), "items": "items.jsonl"},
        "rules": {"name": "bench", "version": "1", "scale": {"min": 1, "max": 10}, "seats": JUDGES},
        "subjects": [SUBJECT],
        "concurrency": in_flight,
        "models": {n: endpoint | {"model": n, "company": f"{n} Ltd"} for n in (SUBJECT, *JUDGES)},
    }
    path = folder / "study.yaml"
    path.write_text(json.dumps(study, indent=2))
    return path
