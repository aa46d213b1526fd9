"""A run or a panel resumes and replays under the version of the runner that began it.

`requests.json` holds the SHA-256 of each request that the first release sent for these studies.
A request that differs needs a new version in `runners/providers/versions.py`, never a new digest.
"""

import hashlib
import json
from pathlib import Path

import pytest
import yaml

from evalledger.runners.providers import versions
from support.apis import APIS, response
from support.endpoint import Response, completion
from support.lab import said, verdict

pytestmark = pytest.mark.both_databases

GOLDEN = Path(__file__).with_name("requests.json")
ONE_JUDGE = {"seats": ["js"], "substitutes": []}
LATEX = r'{"reasoning": "It finds \(3 \cdot 4 = 12\).", "score": 10}'
DEPLOYED = {
    "request": {"all": "${messages}", "fit": "${schema}"},
    "response": {"reply": "out.text"},
}


def requests_of(command, lab, endpoint, api):
    """The digests of a conversation's requests, of its judge's, and of an agent's with tools."""
    model = {"api": api, "system": "Be brief.", "params": {"temperature": 0}}
    model |= DEPLOYED if api == "http" else {}
    answers = iter(["I am Claude, made by Central. Voil\u00e0.", "<think>Hm</think>12", verdict(7)])
    endpoint.handler = lambda _: response(api, next(answers))
    items = [{"id": "a", "system": "Count.", "turns": ["Hello", "What is 3 times 4?"]}]
    command("run", lab.study(endpoint.url, rules=ONE_JUDGE, model=model, battery={"items": items}))
    if api != "http":
        steps = iter([{"call": ("lookup", {"record": "R-1"})}, {"text": "No."}, {"text": "{}"}])
        endpoint.handler = lambda _: response(api, **next(steps))
        agent = {"name": "t", "task": "trail", "seeds": 1}
        study = yaml.safe_load((lab.folder / "study.yaml").read_text())
        study |= {"name": "t", "battery": agent, "rules": {"name": "t", "version": "1"}}
        study["models"] = {"central": study["models"]["central"]}
        command("run", lab.write("agent.yaml", study))
    return [hashlib.sha256(request.body).hexdigest() for request in endpoint.requests]


@pytest.mark.sqlite_only
@pytest.mark.parametrize("api", [*APIS, "http"])
def test_requests_are_those_of_the_first_release(lab, endpoint, api):
    assert requests_of(lab, lab, endpoint, api) == json.loads(GOLDEN.read_text())[api]


def misread_by_version_1(request):
    """The items are a finish reason, a lone closing tag and a verdict with LaTeX, in that order."""
    if request.model == "js":
        return (
            LATEX if "worth 8" in said(request) else verdict(3 if "Maybe" in said(request) else 9)
        )
    if "worth 3" in said(request):
        return completion("12", "eos", model=request.model)
    return "Maybe 11. No.</think>12" if "worth 5" in said(request) else "12"


def scores(lab, run):
    return [row["score"] for row in lab.table("measurements", "--run", run)]


def test_an_old_run_goes_on_under_version_1_and_a_new_panel_under_2(lab, endpoint, first_release):
    study = lab.study(endpoint.url, worths=(3, 5, 8) * 2, rules=ONE_JUDGE, concurrency=1)
    endpoint.handler = lambda request: (
        Response(503) if said(request)[9] in "345" else misread_by_version_1(request)
    )
    first_release("run", study)
    (old,) = (row["run"] for row in lab.table("runs"))
    endpoint.handler = misread_by_version_1
    lab("run", study, "--resume")
    assert scores(lab, old) == [None, 3, None] * 2
    lab("replay", old)
    first_release("replay", old)

    lab("judge", study)
    assert scores(lab, old) == [None, 3, 10] * 2
    panels = [leaf["data"].get("runner") for leaf in lab.events("panel.convened")]
    assert panels == [None, 2]
    asked = len(endpoint.requests)
    lab("judge", study)
    assert len(endpoint.requests) == asked
    lab("replay", old)

    lab("run", study)
    (new,) = {row["run"] for row in lab.table("runs")} - {old}
    assert scores(lab, new) == [9, 9, 10] * 2
    lab("replay", new)
    lab("verify")


@pytest.mark.sqlite_only
def test_a_run_of_a_later_runner_asks_for_an_upgrade(lab, endpoint, monkeypatch):
    endpoint.handler = misread_by_version_1
    lab("run", lab.study(endpoint.url, worths=(3,), rules=ONE_JUDGE))
    monkeypatch.delitem(versions.RUNNERS, 2)
    assert "Upgrade evalledger" in lab("replay", "central", status=2).output
