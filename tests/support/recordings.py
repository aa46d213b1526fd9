"""Recordings written without HTTP, and the logs that a script would write beside them."""

import json
from contextlib import closing

from evalledger.ledger.application import Ledger
from evalledger.projections.state.calls import WireReply, WireRequest
from evalledger.runners.proxy.recorder import CallRecorder
from support.endpoint import completion


def chat(prompt, reply, status=200, model="m", ending="whole"):
    """A call. `prompt` is a text or messages, and `reply` a text or a whole body."""
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    body = completion(reply, model=model) if isinstance(reply, str) else reply
    sent = {"model": model, "messages": messages}
    return exchange("/v1/chat/completions", sent, body, status, ending)


def exchange(path, sent, body, status=200, ending="whole"):
    request = WireRequest("openai", "POST", path, body=json.dumps(sent).encode())
    return request, WireReply(status, json.dumps(body).encode(), ending=ending)


def recording(lab, calls, **names):
    with closing(Ledger(lab.ledger)) as ledger:
        recorder = CallRecorder(ledger, **names)
        for call in calls:
            recorder.record(*call)
        recorder.finish()
    return recorder.id


def log(lab, pairs, name="log.jsonl", **columns):
    """A table with a row for each prompt and response. None leaves a column out."""
    rows = (
        {"subject": "m", "item": f"q{n}", "prompt": prompt, "response": response, "score": 1}
        | columns
        for n, (prompt, response) in enumerate(pairs)
    )
    kept = ({key: value for key, value in row.items() if value is not None} for row in rows)
    return lab.write(name, "".join(f"{json.dumps(row)}\n" for row in kept))


def findings(lab, check, run="m", *options):
    """Each finding of one check as `verdict: detail`, on a run that need not be published."""
    flags = "--run", run, "--by", "finding", "--format", "json", *options
    rows = json.loads(lab("audit", *flags, status=(1, 4, 5)).stdout)
    found = (f"{row['verdict']}: {row['detail']}" for row in rows if row["check"] == check)
    return list(dict.fromkeys(found))


def tied(lab, calls, pairs, name="log.jsonl", **columns):
    """Records the calls and ties a log to them. Returns the recording's id."""
    id = recording(lab, calls)
    lab("import", log(lab, pairs, name, **columns), "--recording", id)
    return id


def ties_of(lab):
    """By episode, the numbers of its calls in each role."""
    ties = (tie for event in lab.events("episodes.tied") for tie in event["data"]["ties"])
    roles = "answers", "graders", "others"
    return {tie["episode"]: tuple(tie.get(role, []) for role in roles) for tie in ties}
