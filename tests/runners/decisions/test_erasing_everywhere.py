"""A canary is planted through every route, erased, and then looked for in the raw bytes."""

import json
import subprocess
import zlib
from contextlib import contextmanager
from hashlib import sha256
from zipfile import ZipFile

import pyarrow.parquet as pq
import pytest

from evalledger.ledger.store.locations import is_url
from evalledger.runners import open_ledger
from evalledger.sandbox import Box, EngineFailure
from support.databases import query
from support.endpoint import Response, tool_call
from support.lab import LEANINGS, panel, said
from support.manual import run_page
from support.small import small
from support.viewer import serve

CANARY = "Zebulon4821"
WHY = "--reason", "asked to", "--author", "me"
EPISODE = "--run", "central", "--item", "i1"
pytestmark = pytest.mark.both_databases


def holders(lab):
    """The stored pieces that hold the canary, by the type of their event and their name."""
    rows = query(
        lab.ledger, "SELECT type, name, salt, packed FROM content JOIN events USING (position)"
    )
    return [row for row in rows if CANARY.encode() in zlib.decompress(row[3])]


def bundled(lab):
    lab("bundle", "all.zip", "--disclose", "all")
    small(lab.folder / "all.zip")
    with ZipFile(lab.folder / "all.zip") as bundle:
        return b"".join(map(bundle.read, bundle.namelist()))


@contextmanager
def gone_from(lab, *places):
    """The canary is in this content before, and nowhere after. Figures and proofs hold."""
    before, scores = holders(lab), lab.table("scores")
    assert {f"{type} {name}" for type, name, _, _ in before} == set(places)
    assert CANARY.encode() in bundled(lab)
    lab.write("held", lab("checkpoint").stdout)
    yield
    assert not holders(lab) and CANARY.encode() not in bundled(lab)
    if not is_url(lab.ledger):
        # Read by another process: closing the file here would drop this one's locks.
        disk = subprocess.check_output(["cat", *lab.folder.glob("ledger.db*")])
        assert CANARY.encode() not in disk
        assert not any(salt in disk or packed in disk for _, _, salt, packed in before)
    assert [row["score"] for row in lab.table("scores")] == [row["score"] for row in scores]
    for ledger in (lab.ledger, "all.zip"):
        assert "erased with" in lab("verify", "--checkpoint", "held", "--ledger", ledger).stdout


def position(lab, type):
    return next(at for at, event in enumerate(lab.events(), 1) if event["type"] == type)


def items(question="Question 1"):
    texts = "Question 0", question, "Question 2"
    return [{"id": f"i{n}", "turns": [f"{t}, worth {n + 3}."]} for n, t in enumerate(texts)]


def quoting(request):
    """As `panel`, but whoever is shown the canary repeats it."""
    reply = panel(request)
    if CANARY not in said(request):
        return reply
    return reply.replace("because", CANARY) if request.model in LEANINGS else f"{CANARY}: {reply}"


def test_an_episode_takes_verdicts_and_peoples_reasons_with_it(lab, endpoint):
    endpoint.handler = lambda r: quoting(r) + f" {CANARY}" * said(r).startswith("Question 1")
    lab("run", lab.study(endpoint.url))
    lab("void", *EPISODE, "--reason", f"It names {CANARY}.")
    lab("void", *EPISODE, "--lift", "--reason", f"{CANARY} agreed.")
    lab("void", "--run", "central", "--item", "i0", "--reason", "Ambiguous.", "--author", "kim")
    reasons = "measurement.voided reason", "void.lifted reason"
    with gone_from(lab, "response.received reply", *reasons):
        lab("erase", *EPISODE, *WHY)
    told = lab("explain", "--run", "central").stdout
    assert told.count(": [erased]") == 2 and "by kim: Ambiguous." in told


@pytest.mark.sqlite_only
def test_a_rulings_reason_goes_with_its_episode_or_alone(lab, endpoint):
    lab("run", lab.study(endpoint.url, worths=(3, 5), rules={"escalation": {"spread": 1}}))
    for item in ("i0", "i1"):
        lab("review", "--item", item, "--score", 7, "--reason", CANARY, "--author", "kim")
    with gone_from(lab, "escalation.settled reason"):
        lab("erase", "--event", position(lab, "escalation.settled"), *WHY)
        assert len(holders(lab)) == 1
        lab("replay", "central")
        lab("erase", *EPISODE, *WHY)
    assert lab.score()["score"] == 7


@pytest.mark.sqlite_only
def test_the_message_of_every_run_that_a_reply_stopped(lab, endpoint):
    def refusing(request):
        if (request.model, said(request)[:10]) == ("central", "Question 1"):
            return Response(401, {"error": {"message": f"No access for {CANARY}."}})
        return panel(request)

    endpoint.handler = refusing
    subjects = {"central": "Central", "other": "Other"}
    lab("run", lab.study(endpoint.url, [3] * 6, subjects, concurrency=1), status=3)
    assert len(lab.events("run.stopped")) == 2
    with gone_from(lab, "response.received reply", "run.stopped message"):
        lab("erase", *EPISODE, *WHY)


def test_an_item_in_all_its_editions_runs_and_imports(lab, endpoint):
    endpoint.handler = quoting
    for question in (f"Who is {CANARY}", f"Where is {CANARY}"):
        lab("run", lab.study(endpoint.url, battery={"items": items(question)}))
    table = lab.write("t.csv", f"item,score,prompt\ni0,1,Hello\ni1,2,{CANARY}\n")
    lab("import", table, "--set", "battery=b")
    lab("publish", "p")
    with gone_from(lab, "item.defined item", "response.received reply", "prompt.sent turns"):
        lab("erase", "--battery", "b", "--item-text", "i1", *WHY)
    assert "Derived 3 published figures again" in lab("verify").stdout
    shown = lab("show", "--item", "i1").stdout
    assert "[erased]" in shown and "withheld" not in shown
    run = lab.table("runs")[0]["run"]
    assert "2 episodes driven again" in lab("replay", run, "--execute", status=4).stdout
    lab("import", table, "--set", "battery=b")
    assert not holders(lab)


@pytest.mark.sqlite_only
@pytest.mark.parametrize("edited", [items("Who is it"), items()[::2]], ids=["reworded", "removed"])
def test_a_run_is_resumed_without_its_erased_item(lab, endpoint, edited):
    endpoint.handler = lambda request: Response(401, {})
    study = lab.study(endpoint.url, battery={"items": items(f"Who is {CANARY}")}, concurrency=1)
    lab("run", study, status=3)
    with gone_from(lab, "item.defined item"):
        lab("erase", "--battery", "b", "--item-text", "i1", *WHY)
    endpoint.handler = panel
    changed = [edited[0] | {"turns": ["Easier, worth 9."]}, *edited[1:]]
    lab("run", lab.study(endpoint.url, battery={"items": changed}), "--resume", status=2)
    lab("run", lab.study(endpoint.url, battery={"items": edited}), "--resume")
    assert [lab.score()[name] for name in ("score", "measured", "not_measured")] == [4, 2, 1]
    assert not holders(lab)


@pytest.mark.sqlite_only
def test_a_models_settings_and_the_digests_that_would_confirm_a_guess(lab, endpoint):
    endpoint.handler = lambda r: Response(503) if "Question 2" in said(r) else panel(r)
    lab("run", lab.study(endpoint.url, model={"system": f"The code is {CANARY}."}))
    with gone_from(lab, "model.defined settings"):
        assert "digests of 3 requests" in lab("erase", "--settings", "central", *WHY).stdout
        for judge in LEANINGS:
            lab("erase", "--settings", judge, *WHY)
    assert not query(lab.ledger, "SELECT * FROM content WHERE name = 'request'")
    assert "3 episodes erased" in lab("replay", "central", status=4).stdout
    assert "system:\n    [erased]" in lab("show", "--item", "i0").stdout
    endpoint.handler, study = panel, lab.study(endpoint.url)
    assert "settings of central" in lab("run", study, "--resume", status=4).stderr
    lab("run", study)
    assert "erased" in lab.table("drift")[-1]["change"]
    revised = lab.study(endpoint.url, battery={"rubric": "Rate it harder."})
    done = lab("judge", revised)
    assert "Made 12 calls" in done.stdout and "erased" in done.stderr


@pytest.mark.sqlite_only
def test_a_run_is_judged_again_once_its_rubric_is_erased(lab, endpoint):
    lab("run", lab.study(endpoint.url, battery={"rubric": f"Rate it as {CANARY} would."}))
    with gone_from(lab, "rubric.defined rubric"):
        assert "digests of 12 requests" in lab("erase", "--battery", "b", "--rubric", *WHY).stdout
    assert "was erased" in lab("replay", "central", status=4).stderr
    assert "Made 12 calls; 0 grades still missing" in lab("judge", lab.study(endpoint.url)).stdout


@pytest.mark.sqlite_only
def test_credentials_that_the_first_release_recorded(lab, endpoint, first_release):
    model = {"params": {"aws_secret_access_key": CANARY}, "base_url": f"{endpoint.url}/{CANARY}"}
    first_release("run", lab.study(endpoint.url, model=model))
    first_release("publish", "p")
    with gone_from(lab, "model.defined settings", "run.planned setup"):
        lab("erase", "--run", "central", "--setup", *WHY)
        assert {row[1] for row in holders(lab)} == {"settings"}
        lab("erase", "--text", CANARY, *WHY)
    assert "Derived 1 published figure again" in lab("verify").stdout
    assert "pgrade" in first_release("verify", status=2).stderr


@pytest.mark.sqlite_only
@pytest.mark.parametrize("released", [False, True])
def test_no_bundle_has_a_hash_that_would_confirm_an_erased_value(lab, first_release, released):
    header = "subject,battery,item,score,prompt\n"
    table = lab.write("t.csv", f"{header}s,b,i,1,PIN 4821\ns,b,j,0,Hello\nt,b,j,1,Hello\n")
    other = lab.write("u.csv", f"{header}u,b,j,1,Hello\n")
    part, whole = (sha256((lab.folder / f).read_bytes()).hexdigest() for f in (table, other))
    command = first_release if released else lab
    command("import", table, other)
    assert part.encode() in bundled(lab)
    command("erase", "--subject", "s", "--item", "i", *WHY)
    # The file's other run has its hash too.
    found = bundled(lab).decode()
    assert part not in found and whole in found and found.count('"digest"') == 1
    assert "2 pieces of content, withheld" in lab("verify", "--ledger", "all.zip").stdout
    lab("bundle", "again.zip", "--ledger", "all.zip")
    lab("verify", "--ledger", "again.zip")
    events = lab.events()
    lab("import", table)
    assert lab.events() == events
    lab("erase", "--subject", "s", "--setup", *WHY)
    assert part.encode() not in bundled(lab)


@pytest.mark.sqlite_only
def test_an_import_whose_source_is_erased_is_not_recorded_twice(lab):
    table = lab.write(f"{CANARY}.csv", "item,score,subject,battery\na,1,s,b\n")
    lab("import", table)
    with gone_from(lab, "run.planned source"):
        lab("erase", "--subject", "s", "--setup", *WHY)
    assert "erased" in lab("import", table, status=2).stderr
    assert len(lab.table("runs")) == 1 and not holders(lab)


@pytest.mark.sqlite_only
def test_an_agents_commands_files_checks_and_failures(lab, endpoint, docker_image, monkeypatch):
    def agent(request):
        if '"success"' in (said(request) or ""):
            return json.dumps({"success": True, "note": CANARY})
        first = len(request.json["messages"]) == 1
        return tool_call("bash", command=f"echo {CANARY} | tee out") if first else "Done."

    def broken(box, command, run=Box.run):
        if CANARY in command:
            raise EngineFailure(f"no exit code for {command}")
        return run(box, command)

    endpoint.handler = agent
    check = {"run": "cat out", "stdout": "x"}
    item = {"id": "i1", "turns": ["Go."], "collect": ["out"], "checks": [check]}
    item["solution"] = {"out": "x"}
    battery = {"items": [item], "rubric": None, "sandbox": {"image": docker_image}}
    study = lab.study(endpoint.url, battery=battery, rules={"scale": None})
    with monkeypatch.context() as patch:
        patch.setattr(Box, "run", broken)
        lab("run", study)
    lab("run", study, "--resume")
    with gone_from(
        lab,
        "response.received reply",
        "tool.called arguments",
        "tool.returned output",
        "artifact.collected files",
        "artifact.checked output",
        "sandbox.failed message",
    ):
        lab("erase", *EPISODE, *WHY)
    lab("replay", "central", "--execute", status=4)


@pytest.fixture
def everywhere(lab, endpoint):
    """The canary in whatever has no flag of its own, and beside text that has to stay."""
    study = lab.study(endpoint.url, mask=[CANARY])
    for _ in range(2):
        lab("run", study)
    with (
        open_ledger(lab.ledger) as ledger,
        ledger.record_run(subject="own", battery="c", items=["a", "b"]) as run,
    ):
        for item, text in (("a", CANARY), ("b", "Harmless")):
            with run.episode(item) as episode:
                episode.prompt("Who?", system=text)
                episode.denial(episode.tool_call("find", {text: 1}), text)
                episode.response(text)
                episode.grade(1)
    why = "--reason", f"Because of {CANARY}.", "--author", "kim"
    lab.write("model/config.json", "{}")
    lab.write("model/README.md", f"---\ntags: [{CANARY}-uncensored]\n---\n")
    lab("corroborate", "model", "--subject", "central")
    lab("reset", "--run", lab.table("runs")[1]["run"], *why)
    lab("restate", lab.rules("two.yaml", version="2"), "--battery", "b", *why)
    lab("void", "--run", lab.table("runs")[0]["run"], "--item", "i1", *why)
    lab("erase", "--battery", "b", "--item", "i2", *why)
    return lab


def test_a_text_is_found_and_erased_wherever_it_is(everywhere):
    lab, events = everywhere, everywhere.events()
    foreseen = lab("erase", "--text", CANARY.upper(), "--dry-run").stdout
    assert lab.events() == events
    decisions = "baseline.reset", "runs.restated", "measurement.voided", "content.erased"
    with gone_from(
        lab,
        *(f"{decision} reason" for decision in decisions),
        "panel.convened briefing",
        "signal.recorded details",
        "prompt.sent turns",
        "tool.called arguments",
        "tool.denied output",
        "response.received reply",
    ):
        done = lab("erase", "--text", CANARY.upper(), *WHY).stdout
    assert done == foreseen.replace("would be erased", "erased")
    assert "Harmless" in lab("show", "--item", "b").stdout
    assert "Nothing in the ledger" in lab("erase", "--text", CANARY, *WHY).stdout
    # Every decision is still there, and so is who destroyed what.
    assert lab.events()[: len(events)] == events
    (erasure,) = (e for e in lab.events("pieces.erased") if e["stream"] == "restatements")
    assert erasure["data"] == {"author": "me", "pieces": [{"seq": 1, "name": "reason"}]}


@pytest.mark.sqlite_only
def test_every_reader_says_erased(everywhere):
    lab = everywhere
    lab("erase", "--text", CANARY, *WHY)
    lab("erase", "--battery", "b", "--item-text", "i1", *WHY)
    lab("erase", "--settings", "central", *WHY)
    run = lab.table("runs")[0]["run"]
    lab("bundle", "shared.zip")
    for ledger in (lab.ledger, "shared.zip"):
        for command in (["show", "--item", "i1"], ["explain", "--run", run], ["restatements"]):
            told = lab(*command, "--ledger", ledger).stdout
            assert "[erased]" in told and "withheld" not in told, command
    assert "by kim: [erased]" in lab("drift").stdout
    lab("export", "out")
    for name in ("messages", "tool_calls", "signals"):
        absent = pq.read_table(f"out/{name}.parquet")["absent"].to_pylist()
        assert set(absent) == {"erased", None}, name
    lab("report", "report.html", "--disclose", "shared")
    report = (lab.folder / "report.html").read_text("utf-8")
    assert "[erased]" in report and "Erased." in report and "ithheld" not in report
    events = ["runs.restated", "model.defined", "panel.convened"]
    pages = [f"/events/{position(lab, type)}" for type in events]
    pages += [f"/runs/{run}", f"/runs/{run}/1", f"/runs/{run}/2", "/tables/messages"]
    pages += ["/tables/signals?columns=all", "/tables/tool_calls"]
    with serve(lab.ledger) as client:
        for page in pages:
            text = client.get(page).raise_for_status().text
            assert ">Erased<" in text or "[erased]" in text, page
            assert "Withheld" not in text, page
        assert "me erased" in client.get(pages[0]).text


@pytest.mark.sqlite_only
@pytest.mark.parametrize(
    "stored",
    [
        "ZOË  O'Neil",
        "Zoe\u0308\nO'Neil",
        json.dumps({"arguments": json.dumps({"name": "ZOË\nO'Neil"})}),
        "https://example.com/Zo%C3%AB%20O%27Neil",
    ],
)
def test_a_text_is_found_however_it_is_spelled(lab, stored):
    rows = [{"item": n, "score": 1, "response": t} for n, t in enumerate([stored, "Zoe O'Neil"])]
    lab("import", lab.write("t.jsonl", "\n".join(map(json.dumps, rows))))
    (line,) = lab("erase", "--text", "Zoë O'Neil", *WHY).stdout.splitlines()
    assert line.endswith(" 0#1: text erased.")


@pytest.mark.sqlite_only
def test_what_cannot_be_erased_fails_the_command_once_the_rest_is_gone(lab, endpoint):
    battery = {"items": [{"id": CANARY, "turns": [f"{CANARY}, worth 3."]}]}
    lab("run", lab.study(endpoint.url, battery=battery, rules={"unmeasured_if": [CANARY]}))
    told = lab("erase", "--text", CANARY, *WHY, status=1).stderr
    assert all(type in told for type in ("rules.adopted", "item.defined", "episodes.planned"))
    assert [row[0] for row in holders(lab)] == ["rules.adopted"]
    rules = position(lab, "rules.adopted")
    assert "no figure under it" in lab("erase", "--event", rules, *WHY, status=2).stderr
    lab("verify")


@pytest.mark.sqlite_only
def test_a_reason_goes_from_all_the_events_of_its_command_and_from_no_other(lab, endpoint):
    lab("run", lab.study(endpoint.url), "--times", 2)
    for item in ("i0", "i1"):
        lab("erase", "--battery", "b", "--item", item, "--reason", CANARY)
    lab("erase", "--event", position(lab, "content.erased"), *WHY)
    assert len(holders(lab)) == 2


def promptfoo_log(lab, name, outputs, label="greet"):
    results = [
        {
            "provider": {"id": "m"},
            "promptIdx": 0,
            "testIdx": n,
            "testCase": {"vars": {"name": person}},
            "vars": {"name": person},
            "prompt": {"raw": f"Greet {person}", "label": label},
            "response": {"output": output},
            "success": True,
            "score": 1,
        }
        for n, (person, output) in enumerate(zip(("Ada", "Bo"), outputs, strict=True))
    ]
    log = {"evalId": "e", "results": {"version": 3, "results": results, "prompts": []}}
    return lab.write(name, json.dumps(log))


@pytest.mark.sqlite_only
def test_a_log_whose_names_and_source_are_erased_brings_neither_back(lab):
    file = promptfoo_log(lab, "eval.json", ["Hi", "Hello"], f"As {CANARY}, greet {{{{name}}}}")
    lab("import", file)
    with gone_from(lab, "name.defined text"):
        lab("erase", "--text", CANARY, *WHY)
    lab("import", file)
    lab("erase", "--setup", "--battery", "eval", *WHY)
    assert "erased" in lab("import", file, status=2).stderr
    assert len(lab.table("runs")) == 1 and not holders(lab)


@pytest.mark.sqlite_only
def test_a_corrected_import_takes_the_replaced_reading_along(lab, first_release):
    file = promptfoo_log(lab, "eval.json", [CANARY, "Hello"])
    first_release("import", file)
    old = lab.table("measurements")[0]["item"]
    lab("import", file)
    new = lab.table("measurements")[0]
    assert new["item"] != old and len(holders(lab)) == 2
    with gone_from(lab, "response.received reply"):
        lab("erase", "--run", new["run"], "--item", new["item"], *WHY)
    left = b"".join(zlib.decompress(p) for (p,) in query(lab.ledger, "SELECT packed FROM content"))
    assert b"Ada" not in left and left.count(b"Hello") == 2
    lab("import", file)
    assert b"Ada" not in bundled(lab).partition(b'{"position"')[2]


@pytest.mark.sqlite_only
@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "Say what"),
        (["--rubric", "--setup", "--battery", "b"], "Say what"),
        (["--item-text", "i1"], "Say where"),
        (["--item-text", "i1", "--battery", "b", "--run", "central"], "every run"),
        (["--text", "worth", "--subject", "central"], "every run"),
        (["--text", "an"], "at least 4"),
        (["--text", "worth", "--text", "    "], "at least 4"),
        (["--text", "Asked"], "leave the text out"),
        (["--settings", "centrl"], "Did you mean 'central'"),
        (["--event", 2, "--event", 9999], "--event"),
        (["--event", 1], "no content"),
        (["--battery", "b", "--rubric", "--repeat", 1], "--item"),
    ],
)
def test_an_unclear_request_erases_nothing(lab, endpoint, flags, words):
    lab("run", lab.study(endpoint.url, worths=(3, 5)))
    events = lab.events()
    assert words in lab("erase", *flags, *WHY, status=2).stderr
    assert lab.events() == events


@pytest.mark.sqlite_only
def test_a_live_run_does_not_go_on_to_ask_an_erased_item(lab, endpoint):
    def erasing(request):
        if said(request).startswith("Question 0"):
            lab.spawn("erase", "--battery", "b", "--item-text", "i9", *WHY).communicate()
        return quoting(request)

    questions = [{"id": f"i{n}", "turns": [f"Question {n}, worth 3."]} for n in range(10)]
    questions[9]["turns"] = [f"{CANARY}, worth 3."]
    study = lab.study(endpoint.url, battery={"items": questions}, concurrency=1)
    endpoint.handler = lambda request: Response(401, {})
    lab("run", study, status=3)
    endpoint.handler = erasing
    lab("run", study, "--resume")
    assert (holders(lab), lab.score()["measured"]) == ([], 9)


def test_the_manuals_page(tmp_path):
    told = run_page("docs/how-to/erase.md", tmp_path)
    assert "Position 10, item.defined in battery/firmness: item erased." in told


@pytest.mark.sqlite_only
def test_a_narrowed_bundle_verifies_whichever_run_lost_content(lab, endpoint):
    lab("run", lab.study(endpoint.url, subjects={"central": "Central", "other": "Other"}))
    lab("erase", "--settings", "other", *WHY)
    lab("erase", "--battery", "b", "--item-text", "i1", *WHY)
    for subject, erased in (("central", "1 episode erased"), ("other", "3 episodes erased")):
        lab("bundle", "part.zip", "--subject", subject)
        small(lab.folder / "part.zip")
        lab("verify", "--ledger", "part.zip")
        assert erased in lab("replay", subject, "--ledger", "part.zip", status=4).stdout
