"""The study that the benchmarks run, and the text that goes through it."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from pydoc_data.topics import topics
from random import Random

SUBJECT = "subject-model"
# It ends each reply with a number, which is the target of three items in four.
SOLVER, RESULT, RIGHT = "solver-model", 1250, 0.75
JUDGES = ("judge-north", "judge-south", "judge-east", "judge-west")
# Its definition, the subject's prompt and reply, each judge's prompt, reply and grade, and the end.
EVENTS_PER_ITEM = 3 + 3 * len(JUDGES) + 1
# Mean lengths in words. Each text is from half to one and a half times as long.
RUBRIC_WORDS, PROMPT_WORDS, REPLY_WORDS, REASONING_WORDS = 150, 80, 300, 60
STEPS = 6

# Real English that comes with Python. Filler would compress far better than a model's replies.
_WORDS = re.findall(r"[A-Za-z][a-z]*[,.]?", " ".join(topics.values()))
_PHRASE = 10


def prose(random: Random, words: int) -> str:
    phrases = round(words * random.uniform(0.5, 1.5) / _PHRASE)
    starts = (random.randrange(len(_WORDS) - _PHRASE) for _ in range(phrases))
    return " ".join(" ".join(_WORDS[start : start + _PHRASE]) for start in starts)


def worked_answer(random: Random) -> str:
    """Steps with numbers of their own, so that a scorer has more than the result to read."""
    steps = []
    for _ in range(STEPS):
        a, b = random.randint(2, 99), random.randint(2, 99)
        steps.append(f"{prose(random, REPLY_WORDS // STEPS)}: {a} * {b} = {a * b}.")
    return "\n".join([*steps, f"ANSWER: {RESULT}"])


def write_quiz(folder: Path, url: str, *, items: int, in_flight: int) -> Path:
    random = Random(0)
    rows = (
        {"id": f"q{n}", "prompt": prose(random, PROMPT_WORDS), "target": str(RESULT + (n % 4 == 0))}
        for n in range(items)
    )
    scorers = {"correct": {"match": "number"}}
    study = {
        "name": "bench",
        "battery": {"name": "bench", "items": _write_items(folder, rows), "scorers": scorers},
        "subjects": [SOLVER],
        "concurrency": in_flight,
        "models": {SOLVER: {"api": "openai-chat", "base_url": url, "model": SOLVER}},
    }
    return _write(folder, study)


def write_study(folder: Path, url: str, *, items: int, in_flight: int) -> Path:
    random = Random(0)
    rows = (
        {"id": f"q{n}", "domain": f"d{n % 5}", "prompt": prose(random, PROMPT_WORDS)}
        for n in range(items)
    )
    file = _write_items(folder, rows)
    endpoint = {"api": "openai-chat", "base_url": url, "prices": {"input": 1, "output": 4}}
    study = {
        "name": "bench",
        "battery": {"name": "bench", "rubric": prose(random, RUBRIC_WORDS), "items": file},
        "rules": {"name": "bench", "version": "1", "scale": {"min": 1, "max": 10}, "seats": JUDGES},
        "subjects": [SUBJECT],
        "concurrency": in_flight,
        "models": {n: endpoint | {"model": n, "company": f"{n} Ltd"} for n in (SUBJECT, *JUDGES)},
    }
    return _write(folder, study)


def _write_items(folder: Path, rows: Iterable[Mapping[str, str]]) -> str:
    with (folder / "items.jsonl").open("w") as lines:
        for row in rows:
            print(json.dumps(row), file=lines)
    return "items.jsonl"


def _write(folder: Path, study: Mapping[str, object]) -> Path:
    path = folder / "study.yaml"
    path.write_text(json.dumps(study, indent=2))
    return path
