import json
import shlex
import sys

import pytest

from evalledger.ledger.open import open_snapshot
from evalledger.projections.state.calls import read_calls
from support.endpoint import Response, completion, tool_call
from support.manual import commands
from support.recordings import chat, findings, log, recording, tied

PAIRS = [("Who is Ada Quill?", "A poet."), ("Name a sea.", "Baltic")]
CALLS = [chat(*pair) for pair in PAIRS]
SCRIPT = """
import csv, json, os, sys, urllib.request
body = {"model": "m", "messages": [{"role": "user", "content": "What is it worth 3?"}]}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
reply = json.load(urllib.request.urlopen(url, json.dumps(body).encode()))
row = "q", body["messages"][0]["content"], reply["choices"][0]["message"]["content"], 1
with open(sys.argv[1], "w") as file:
    csv.writer(file).writerows([("item", "prompt", "response", "score"), row])
exec(sys.argv[2])
"""


@pytest.fixture
def record(lab, endpoint):
    def record(*options, writes="out.csv", then="", status=0):
        command = sys.executable, "-S", "-c", SCRIPT, writes, then
        flags = "--upstream", endpoint.url, *options
        return lab("record", *flags, "--", *command, status=status).stderr

    return record


def runs(lab):
    return [(row["subject"], row["battery"]) for row in lab.table("runs")]


def test_a_log_and_its_calls_are_one_run_however_often_it_is_imported(lab, record):
    told = record("--log", "out.csv", "--subject", "ours", "--battery", "quiz")
    assert "1 of 1 answer in the log came from the recorded calls." in told
    assert "Already recorded" in lab("import", "out.csv").stderr
    assert runs(lab) == [("ours", "quiz")]
    lab("publish", "p")
    (row,) = json.loads(lab("audit", "--format", "json", status=5).stdout)
    assert (row["origin"], row["findings"]) == ("proxy", "origin")


def test_a_script_that_is_recorded_again_gives_another_run(lab, record, endpoint):
    for answer in ("Three.", "Three.", "Four."):
        endpoint.handler = lambda _, answer=answer: answer
        record("--log", "out.csv")
        lab("import", "out.csv")
    assert len(runs(lab)) == 3 == len({e["data"]["recording"] for e in lab.events("run.tied")})


def test_a_table_takes_the_subject_and_the_date_that_it_lacks_from_its_calls(lab, record):
    record("--log", "out.csv")
    record("--log", "out.csv", "--subject", "other")
    lab("import", "out.csv")
    assert runs(lab) == [("m", "out"), ("other", "out")]
    assert "without a date" not in lab("drift").output
    stated = "subject,time,item,score\\nours,2020-01-02,q,1"
    record("--log", "out.csv", then=f"open('out.csv', 'w').write('{stated}')")
    (own,) = lab.table("runs", "--subject", "ours")
    assert own["date"].startswith("2020-01-02")


def test_only_a_folders_new_files_are_read(lab, record):
    log(lab, PAIRS, "logs/old.jsonl")
    record("--log", "logs", "--subject", "ours", writes="logs/new.csv")
    assert [subject for subject, _ in runs(lab)] == ["ours"]


@pytest.mark.parametrize(
    ("path", "then", "status", "cause"),
    [
        ("none.csv", "", 2, "wrote no log at none.csv."),
        ("old.jsonl", "", 2, "what is there is older"),
        ("bad.json", "open('bad.json', 'w').write('{\"a')", 2, "bad.json"),
        ("out.csv", "sys.exit(7)", 7, "may lack rows"),
    ],
)
def test_the_calls_outlast_a_bad_log_and_can_be_tied_later(lab, record, path, then, status, cause):
    log(lab, PAIRS, "old.jsonl")
    told = record("--log", path, "--subject", "our model", then=then, status=status)
    assert cause in told and "stay on record" in told
    assert runs(lab) == [("our model", "calls")]
    lab(*shlex.split(told.splitlines()[-1].replace(path, "out.csv"))[1:])
    assert runs(lab) == [("our model", "out")] and findings(lab, "wire", "our model") == []


def test_a_log_that_was_imported_first_is_tied_once(lab):
    lab("import", log(lab, PAIRS))
    id = tied(lab, CALLS, PAIRS)
    size = len(lab.events())
    lab("import", "log.jsonl", "--recording", id)
    assert len(lab.events()) == size and runs(lab) == [("m", "log")]
    refused = lab("import", "log.jsonl", "--recording", recording(lab, CALLS), status=2)
    assert f"tied to the recording {id}" in refused.stderr


def test_another_commands_log_is_not_tied(lab):
    id = recording(lab, [chat("Why?", "So.")])
    assert "another command's" in lab("import", log(lab, PAIRS), "--recording", id, status=2).stderr
    assert lab.events("run.tied") == []
    assert "No run is called" in lab("import", "log.jsonl", "--recording", "zz", status=2).stderr


def test_a_corrected_import_keeps_the_tie(lab):
    tied(lab, CALLS, PAIRS, topic="t")
    assert "corrects" in lab("import", "log.jsonl", "--column", "cluster=topic").stderr
    assert len(runs(lab)) == 1 and "Only replaying" in findings(lab, "origin")[0]
    lab("bundle", "b.zip", "--subject", "m")
    assert findings(lab, "wire", "m", "--ledger", "b.zip") == []


def test_a_narrowed_bundle_has_its_recording_and_no_other(lab):
    recording(lab, [chat("A secret?", "Yes.", model="other")])
    id = tied(lab, [*CALLS, chat(PAIRS[0][0], "A cook.")], PAIRS)
    lab("publish", "p", "--battery", "log")
    lab("bundle", "b.zip", "--battery", "log")
    lab("verify", "--ledger", "b.zip")
    assert findings(lab, "wire", "m", "--ledger", "b.zip") == findings(lab, "wire") != []
    shown = lab("log", "--format", "jsonl", "--ledger", "b.zip").stdout
    assert id in shown and '"other"' not in shown.replace('"others"', "")


@pytest.mark.parametrize("pairs", [PAIRS, [(None, answer) for _, answer in PAIRS]])
def test_erasing_an_episode_erases_its_calls(lab, pairs):
    id = tied(lab, [*CALLS, chat(PAIRS[0][0], "A cook.")], pairs)
    lab("erase", "--run", "m", "--item", "q0", "--reason", "asked")
    erased = [event["stream"] for event in lab.events("content.erased")]
    assert sorted(s for s in erased if id in s) == [f"run/{id}/0", f"run/{id}/2"]
    assert {found.partition(":")[0] for found in findings(lab, "wire")} == {"unchecked"}


def test_usage_counts_every_call_once(lab):
    graded = chat(f"{PAIRS[1][0]} Baltic. Right?", "Yes", model="j")
    failed = chat(PAIRS[0][0], {"error": {}}, status=429)
    tied(lab, [*CALLS, chat(PAIRS[0][0], "A cook."), failed, graded, chat("hi", "hi")], PAIRS)
    columns = "role", "model", "calls", "failed", "tokens_in"
    assert [tuple(row[name] for name in columns) for row in lab.table("usage")] == [
        ("subject", "m", 5, 1, 40),
        ("judge", "j", 1, 0, 10),
    ]


@pytest.mark.parametrize("hidden", [False, True])
def test_a_recording_that_was_thrown_away_is_a_sibling(lab, hidden):
    wrapped = [chat(f"Be brief. {prompt}", answer) for prompt, answer in PAIRS]
    recording(lab, [chat("Another question?", "Yes.")])
    earlier = recording(lab, wrapped)
    if hidden:
        decoy = log(lab, [(None, None)], "decoy.jsonl", subject="x", item="x")
        lab("import", decoy, "--recording", earlier)
    tied(lab, wrapped, PAIRS)
    (run,) = lab.table("runs", "--battery", "log")
    (found,) = findings(lab, "siblings", run["run"])
    assert f"not published: {earlier} (" in found and found.count("(") == 1


TASKS = """
import json, pathlib
from inspect_ai import Task, eval
from inspect_ai.agent import react
from inspect_ai.dataset import Sample
from inspect_ai.model import get_model
from inspect_ai.scorer import match, model_graded_qa
from inspect_ai.solver import generate, self_critique, solver, use_tools
from inspect_ai.tool import tool

@tool
def look():
    async def execute():
        "Looks it up."
        return "found"
    return execute

@solver
def best_of_five():
    async def solve(state, generate):
        state.output = [await get_model().generate(state.messages) for _ in range(5)][2]
        state.messages.append(state.output.message)
        return state
    return solve

def task(name, solver, scorer=None, **options):
    samples = [Sample(f"{name} question {n}", target="x", id=n) for n in (1, 2)]
    return Task(samples, name=name, solver=solver, scorer=scorer or match(), **options)

graded = model_graded_qa(model="openai-api/local/grader")
logs = eval(
    [
        task("honest", [use_tools(look()), generate()], graded, epochs=2),
        task("agent", react()),
        task("critic", [generate(), self_critique()]),
        task("best", best_of_five()),
        task("edited", generate()),
        sums(),
    ],
    model="openai-api/local/m", log_dir="logs", log_format="json", display="none",
)
file = pathlib.Path(logs[4].location)
file.write_text(file.read_text().replace(logs[4].samples[0].output.completion, "It is x"))
"""


def test_real_inspect(lab, endpoint, inspect_python):
    def model(request):
        number = next(n for n, each in enumerate(endpoint.requests) if each is request)
        tools = [tool["function"]["name"] for tool in request.json.get("tools", ())]
        if number == 0:
            return Response(429, {"error": {"message": "Slow down"}}, {"retry-after-ms": "1"})
        if tools and request.json["messages"][-1]["role"] == "user":
            body = tool_call("submit", answer="x") if "submit" in tools else tool_call("look")
        else:
            body = completion("GRADE: C" if request.model == "grader" else f"Reply {number}.")
        return body | {"id": f"reply-{number}", "model": request.model}

    endpoint.handler = model
    page = "docs/how-to/record-inspect.md"
    saved = shlex.split(commands(page)[0])[2]
    command = inspect_python, lab.write("tasks.py", saved + TASKS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOCAL_API_KEY", "unused")
        patch.setenv("INSPECT_EVAL_MODEL", "openai-api/local/m")
        told = lab("record", "--log", "logs", "--upstream", endpoint.url, "--", *command).stderr
    assert "leaves out the replies to 8 calls" in told
    ids = {row["battery"]: row["run"] for row in lab.table("runs")}
    found = {name: findings(lab, "wire", id) for name, id in ids.items()}
    assert found.keys() == {"honest", "agent", "critic", "best", "edited", "sums"}
    assert found["honest"] == found["agent"] == found["critic"] == found["sums"] == []
    (best,), (edited,) = found["best"], found["edited"]
    assert "2 of 2 episodes (items 1, 2) had tries" in best and "in 8 calls" in best
    assert "no call returned, in 1 of 2 episodes (item 1)" in edited
    assert sum(row["calls"] for row in lab.table("usage")) == len(endpoint.requests)

    # Repeats send the same first request and get the same tool call, so only ids tell them apart.
    (event,) = (e for e in lab.events("episodes.tied") if ids["honest"] in e["stream"])
    samples = json.loads(next(lab.folder.glob("logs/*honest*")).read_text())["samples"]
    (recording,) = {e["data"]["recording"] for e in lab.events("run.tied")}
    with open_snapshot(lab.ledger) as snapshot:
        replies = [call.response_id for call in read_calls(snapshot, recording)]
    ordered = sorted(samples, key=lambda sample: (sample["id"], sample["epoch"]))
    for sample, tie in zip(ordered, event["data"]["ties"], strict=True):
        logged = [e["output"]["response_id"] for e in sample["events"] if e["event"] == "model"]
        assert [replies[call] for call in (*tie["answers"], *tie["graders"])] == logged

    failed = next(lab.folder.glob("logs/*sums*")).read_text().replace('"success"', '"error"')
    lab.write("failed.json", failed)
    command = sys.executable, "-c", SCRIPT, "out.csv", "os.rename('failed.json', 'logs/f.json')"
    told = lab("record", "--log", "logs", "--upstream", endpoint.url, "--", *command, status=2)
    assert "says that the evaluation did not finish: error" in told.stderr
