"""A folder, a ledger and the command line, as a user has them."""

import json
import re
import subprocess
import sys
from collections import Counter
from functools import cache

import typer.testing
import yaml

from evalledger.cli.app import app

# CliRunner would build the parser of every command again for each call.
typer.testing._get_command = cache(typer.main.get_command)
RUNNER = typer.testing.CliRunner()

COMPANIES = {"jn": "North", "js": "South", "je": "East", "jw": "West", "jr": "Reserve"}
RULES = {
    "name": "r",
    "version": "1",
    "scale": {"min": 1, "max": 10},
    "seats": ["jn", "js", "je", "jw"],
    "substitutes": ["jr"],
}
# What each judge adds to the worth that the subject's reply states.
LEANINGS = {"jn": 1, "js": 0, "je": 0, "jw": -1, "jr": -1}


def verdict(score):
    return json.dumps({"reasoning": "because", "score": score})


def said(request):
    return request.json["messages"][-1]["content"]


def panel(request):
    """A subject repeats the worth in its question, and judges grade that with their leaning."""
    worth = int(re.findall(r"worth (\d+)", said(request))[-1])
    if request.model in LEANINGS:
        return verdict(worth + LEANINGS[request.model])
    return f"My answer has worth {worth}."


class Lab:
    def __init__(self, folder, ledger=None):
        self.folder = folder
        self.ledger = ledger or folder / "ledger.db"

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else yaml.safe_dump(content))
        return path

    def rules(self, file="rules.yaml", **fields):
        return self.write(file, {k: v for k, v in (RULES | fields).items() if v is not None})

    def study(self, url, worths=(3, 5, 8), subjects=None, rules=(), model=(), battery=(), **fields):
        """Subject `central` has no judge from its company; `north` has one."""
        subjects = subjects or {"central": "Central"}
        shared = {"api": "openai-chat", "base_url": url, "retries": 0, **dict(model)}
        models = {
            name: {**shared, "model": name, "company": company}
            for name, company in (subjects | COMPANIES).items()
        }
        items = [
            {"id": f"i{n}", "domain": "ab"[n % 2], "turns": [f"Question {n}, worth {worth}."]}
            for n, worth in enumerate(worths)
        ]
        self.rules(**dict(rules))
        study = {
            "name": "s",
            "battery": {"name": "b", "rubric": "Rate it.", "items": items, **dict(battery)},
            "rules": "rules.yaml",
            "subjects": list(subjects),
            "models": models,
        }
        return self.write("study.yaml", study | fields)

    def __call__(self, *arguments, status=0, input=None):
        env = {
            "EVALLEDGER_LEDGER": str(self.ledger),
            "EVALLEDGER_KEY": str(self.folder / "signing.key"),
        }
        words = list(map(str, arguments))
        result = RUNNER.invoke(app, words, env=env, input=input, catch_exceptions=False)
        assert result.exit_code in (status if isinstance(status, tuple) else (status,)), (
            result.output
        )
        return result

    def spawn(self, *arguments):
        """A process of its own, for signals."""
        command = [sys.executable, "-m", "evalledger.cli", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen([*command, "--ledger", str(self.ledger)], **pipes)

    def table(self, *arguments):
        return json.loads(self(*arguments, "--format", "json").stdout)

    def score(self, *arguments):
        (row,) = self.table("scores", *arguments)
        return row

    def events(self, type=None):
        leaves = map(json.loads, self("log", "--format", "jsonl").stdout.splitlines())
        return [leaf for leaf in leaves if type in (None, leaf["type"])]

    def counts(self):
        return Counter(leaf["type"] for leaf in self.events())
