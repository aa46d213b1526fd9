"""A study of sums with right answers, and a subject that gets the even ones right."""

import re

from support.lab import said


def even_sums(request):
    n = int(re.findall(r"(\d+) \+ 1", said(request))[-1])
    return f"The answer is {n + 1 if n % 2 == 0 else 0}."


def quiz(lab, url, size=6, model=(), battery=(), **fields):
    """Item `qN` asks for N + 1. Its `level` is 2 up to q3, and 10 from there."""
    items = [
        {
            "id": f"q{n}",
            "turns": [f"What is {n} + 1?"],
            "target": str(n + 1),
            "fields": {"level": 2 if n < 3 else 10},
        }
        for n in range(size)
    ]
    scorers = {"correct": {"match": "number"}}
    bot = {"api": "openai-chat", "base_url": url, "model": "m1", "retries": 0, **dict(model)}
    study = {
        "name": "s",
        "battery": {"name": "sums", "items": items, "scorers": scorers, **dict(battery)},
        "subjects": ["bot"],
        "models": {"bot": bot},
    }
    return lab.write("study.yaml", study | fields)
