"""How format-1-branches/ was recorded, with the first release installed. Never run it again.

It holds a publication for each branch of method 1's interval, and a run and a judge on each API.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import yaml

HERE = Path(__file__).parent
KEPT = {name: name for name in ("bundle.zip", "first.checkpoint", "verifier.key")}
KEPT["ledger.db"] = "ledger.sqlite"
TEN = {"scale": {"min": 1, "max": 10}}
BY_DOMAIN = {"weighting": {"a": 3, "b": 1}}
# Each run's rules, and its items: a domain's letter, then a score for each repeat.
IMPORTS = {
    "wilson": ({}, "a1 a1 a0 a1 a0"),
    "wilson-all-pass": ({}, "a1 a1 a1"),
    "wilson-repeats": ({}, "a1,1 a0,1 a0,0 a1,1"),
    "wilson-one-item": ({}, "a1,0"),
    "wilson-weighted": (BY_DOMAIN, "a1 a0 a1 b0 b1"),
    "wilson-lone-domain": (BY_DOMAIN, "a1,1 a0,0 b1,1"),
    "t": ({}, "a2 a4.5 a9 a7"),
    "t-clipped": (TEN, "a10 a10 a7"),
    "t-ones-of-ten": (TEN, "a1 a1 a1"),
    "t-one-item": (TEN, "a6"),
    "t-weighted": (TEN | BY_DOMAIN, "a5 a7 a6 b2 b9"),
    "t-lone-domain": (TEN | BY_DOMAIN, "a5 a7 b2"),
    "t-flat-domains": (TEN | BY_DOMAIN, "a5 a5 b2 b2"),
    "t-absent-domain": (TEN | BY_DOMAIN, "a5 a7 a8 b"),
    "nothing": (TEN, "a a"),
}
ESCALATED = "item,j,k\np,2,3\nq,5,5\nr,9,8\ns,1,9\nt,7,7\nu,10,3\n"
MODEL_APIS = ("openai-chat", "openai-responses", "anthropic", "gemini")
AGENT = "import json, sys; sys.stdin.readline(); print(json.dumps({'reply': 'An answer.'}))"


def answer(request):
    from support.endpoint import completion

    judging = b"Rate it." in request.body
    grade = 2 + len(request.body) % 7
    text = json.dumps({"reasoning": "because", "score": grade}) if judging else "An answer."
    if request.path.endswith("/responses"):
        part = {"type": "output_text", "text": text}
        message = {"type": "message", "role": "assistant", "content": [part]}
        return {"object": "response", "status": "completed", "output": [message]}
    if request.path.endswith("/messages"):
        blocks = [{"type": "text", "text": text}]
        return {
            "type": "message",
            "role": "assistant",
            "content": blocks,
            "stop_reason": "end_turn",
        }
    if "generateContent" in request.path:
        content = {"role": "model", "parts": [{"text": text}]}
        return {"candidates": [{"content": content, "finishReason": "STOP"}]}
    return {"reply": text} if request.path.endswith("/agent") else completion(text)


def study(url):
    def model(api):
        return {"api": api, "base_url": url, "model": "m", "params": {"temperature": 0}}

    deployed = {"request": {"messages": "${messages}"}, "response": {"reply": "reply"}}
    subjects = {api: model(api) for api in MODEL_APIS} | {
        "http": {"api": "http", "base_url": f"{url}/agent", **deployed},
        "command": {"api": "command", "command": ["python3", "-c", AGENT], **deployed},
    }
    items = [{"id": "one", "turns": ["Hello?"]}, {"id": "two", "turns": ["Hello?", "And then?"]}]
    return {
        "name": "apis",
        "battery": {"name": "apis", "rubric": "Rate it.", "items": items},
        "rules": {"name": "apis", "version": "1", "recusal": "none", **TEN},
        "subjects": list(subjects),
        "models": subjects | {f"judge-{api}": model(api) for api in MODEL_APIS},
    }


def table(items):
    rows = [
        f"i{number},{item[0]},{repeat},{score}\n"
        for number, item in enumerate(items.split())
        for repeat, score in enumerate(item[1:].split(","), 1)
    ]
    return "item,domain,repeat,score\n" + "".join(rows)


def main():
    sys.path.insert(0, str(HERE.parent))
    from support.endpoint import Endpoint
    from support.manual import follow

    tables = {name: (rules, table(items)) for name, (rules, items) in IMPORTS.items()}
    tables["escalated"] = TEN | {"escalation": {"spread": 3}}, ESCALATED
    with tempfile.TemporaryDirectory() as scratch, Endpoint(answer) as endpoint:
        folder, steps = Path(scratch), ["evalledger run study.yaml"]
        (folder / "study.yaml").write_text(yaml.safe_dump(study(endpoint.url)))
        for name, (rules, rows) in tables.items():
            fields = {"name": name, "version": "1", "recusal": "none", **rules}
            (folder / f"{name}.yaml").write_text(yaml.safe_dump(fields))
            (folder / f"{name}.csv").write_text(rows)
            judges = " --judge-column j --judge-column k" if name == "escalated" else ""
            steps.append(f"evalledger import {name}.csv --rules {name}.yaml{judges}")
        steps += [
            "evalledger publish first --author lead --allow-low-coverage --allow-escalations",
            "evalledger bundle bundle.zip",
            "evalledger key > verifier.key",
        ]
        follow(steps, folder)
        names = ("runs", "publications")
        found = follow([f"evalledger {name} --format json" for name in names], folder)
        target = HERE / "format-1-branches"
        target.mkdir()
        for name, kept in KEPT.items():
            shutil.copyfile(folder / name, target / kept)
    figures = dict(zip(names, map(json.loads, found), strict=True))
    (target / "figures.json").write_text(json.dumps(figures, indent=1) + "\n")


if __name__ == "__main__":
    main()
