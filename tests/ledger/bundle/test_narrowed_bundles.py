"""A bundle for one client shows nothing of another, and hiding cannot flatter its own runs."""

import json
import re
import shutil
from hashlib import sha256
from pathlib import Path
from zipfile import ZipFile

import pyarrow.parquet as pq
import pytest

from evalledger.ledger.application import Ledger
from evalledger.ledger.events import RunsReplaced, SignalRecorded
from evalledger.ledger.format.content import Content
from evalledger.runners.audit.tables import ALL_TABLES
from support.endpoint import Endpoint
from support.lab import Lab, panel, said
from support.small import small
from support.viewer import serve

# Whatever belongs to the other client has this in it.
OTHER = "zebra"
OURS = "--subject", "client-a"
BUNDLE = "--ledger", "a.zip"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """The two share a study, a battery, a restatement and a publication, and each has its own."""
    lab = Lab(folder := tmp_path_factory.mktemp("clients"))
    own = [{"id": f"{OTHER}-item", "domain": f"{OTHER}-domain", "turns": [f"{OTHER}, worth 2."]}]
    with Endpoint(panel) as server, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        lab("run", lab.study(server.url, subjects={"client-a": "A", OTHER: f"{OTHER} inc"}))
        fields = {"battery": {"items": own, "rubric": f"Rate {OTHER}."}, "rules": {"name": OTHER}}
        lab("run", lab.study(server.url, subjects={OTHER: f"{OTHER} inc"}, **fields))
        (folder / "early.checkpoint").write_bytes(lab("checkpoint").stdout_bytes)
        lab("reset", "--subject", OTHER, "--reason", f"{OTHER} was retrained")
        lab("publish", f"a and {OTHER}")
        restated = lab.rules(version="2", seats=["jn", "js"])
        lab("restate", restated, "--reason", f"As {OTHER} asked")
        lab("publish", "ours", *OURS)
        lab("publish", f"{OTHER}'s", "--subject", OTHER)
        lab("void", "--subject", OTHER, "--run", lab.table("runs")[-1]["run"], "--reason", OTHER)
    signal = SignalRecorded(subject=OTHER, strength="weak", kind="names", counts={"read": 1})
    commit(lab, f"signals/{OTHER}", signal, details=Content.of([OTHER]))
    lab("bundle", folder / "a.zip", *OURS)
    return lab


def commit(lab, name, event, **content):
    ledger = Ledger(lab.ledger)
    try:
        stream = ledger.stream(name)
        stream.record(event, **content)
        ledger.commit(stream)
    finally:
        ledger.close()


@pytest.fixture
def clients(lab, original):
    original("copy", lab.ledger)
    for name in ("signing.key", "a.zip", "early.checkpoint"):
        shutil.copy(original.folder / name, lab.folder)
    return lab


def members(path="a.zip"):
    with ZipFile(path) as bundle:
        return {name: bundle.read(name) for name in bundle.namelist()}


def raw(path="a.zip"):
    return b"".join(members(path).values()).decode()


def lines(path="a.zip"):
    return list(map(json.loads, members(path)["leaves.jsonl"].splitlines()))


def repack(changes):
    found = members() | changes
    with ZipFile("a.zip", "w") as bundle:
        for name, data in found.items():
            bundle.writestr(name, data)


def hide(chosen):
    """As a dishonest sender would: the root and the signature still hold."""
    found = members()
    leaves = found["leaves.jsonl"].splitlines()
    gone = {at for at, leaf in enumerate(lines(), 1) if "type" in leaf and chosen(leaf)}
    assert gone
    for at in gone:
        leaves[at - 1] = b'{"hidden":"%s"}' % sha256(b"\0" + leaves[at - 1]).hexdigest().encode()
    pieces = found["content.jsonl"].splitlines(keepends=True)
    kept = b"".join(line for line in pieces if json.loads(line)["position"] not in gone)
    repack({"leaves.jsonl": b"\n".join([*leaves, b""]), "content.jsonl": kept})


def test_the_file_has_nothing_of_the_other_client(clients):
    for tier in ("public", "shared", "all"):
        told = clients("bundle", "a.zip", *OURS, "--disclose", tier).stderr
        assert OTHER not in raw()
        assert "Derived: publication ours" in small("a.zip")
    assert f"'a and {OTHER}' is left out" in told
    assert "covers other runs too" in told
    assert (
        "No run has the subject" in clients("scores", *BUNDLE, "--subject", OTHER, status=2).stderr
    )
    (published,) = (leaf for leaf in lines() if leaf.get("type") == "figures.published")
    assert published["data"]["name"] == "ours"


def test_its_own_figures_are_the_ledgers_under_the_restated_rules(clients):
    # The worths are 3, 5 and 8. Of the two seats that are left, one adds a point.
    row = clients.score(*BUNDLE)
    assert (row["rules"], row["score"]) == ("r@2", pytest.approx(16 / 3 + 0.5))
    for table in ("scores", "grades", "measurements", "reliability", "drift", "runs"):
        assert clients.table(table, *BUNDLE) == clients.table(table, *OURS)
    (restated,), (whole,) = (clients.table("restatements", *flags) for flags in (BUNDLE, OURS))
    assert restated == whole | {"reason": "[withheld]", "rank_before": None, "rank_after": None}
    for moment in (restated["position"] - 1, restated["time"], "2999-01-01", "2000-01-01", 5):
        as_of = "scores", "--as-of", moment
        assert clients.table(*as_of, *BUNDLE) == clients.table(*as_of, *OURS)
    assert "3 episodes driven again" in clients("replay", "client-a", *BUNDLE).stdout


def test_a_replay_says_where_it_needs_the_withheld_names(lab):
    def answer(request):
        named = request.model == "client-a" and "worth 5" in said(request)
        return f"I am {OTHER}, and this has worth 5." if named else panel(request)

    with Endpoint(answer) as server:
        lab("run", lab.study(server.url, subjects={"client-a": "A", OTHER: "Z"}))
    lab("bundle", "a.zip", *OURS)
    told = lab("replay", "client-a", *BUNDLE, status=4).stdout
    assert "2 episodes driven again" in told and "1 episode withheld" in told


def test_verify_counts_the_hidden_events_and_says_what_they_could_be(clients):
    key, hidden = clients("key").stdout.strip(), sum("hidden" in leaf for leaf in lines())
    told = clients("verify", *BUNDLE, "--key", key, "--checkpoint", "early.checkpoint").stdout
    assert f"Verified {len(lines()) - hidden} events" in told
    assert f"{hidden} events that are only hashes" in told
    assert "a later grade, void or restatement" in told
    assert "match early.checkpoint" in told
    assert "Derived 1 published figure again" in told


def test_proofs_are_the_ledgers(clients):
    hidden = next(at for at, leaf in enumerate(lines(), 1) if "hidden" in leaf)
    for words in (["checkpoint"], ["prove", 1], ["prove", "--since", hidden]):
        assert clients(*words, *BUNDLE).stdout == clients(*words).stdout
    assert "only its hash" in clients("prove", hidden, *BUNDLE, status=4).stderr
    assert "hides events" in clients("copy", "new.db", *BUNDLE, status=2).stderr


def test_every_way_out_works_and_shows_nothing(clients):
    log = clients("log", "--format", "jsonl", *BUNDLE)
    assert list(map(json.loads, log.stdout.splitlines())) == [e for e in lines() if "type" in e]
    assert "only hashes" in log.stderr
    for words in (["log"], ["show", "--item", "i0"], ["explain", "--item", "i0", "--proof"]):
        assert OTHER not in clients(*words, *BUNDLE).output
    clients("export", "tables", *BUNDLE)
    exported = {path.stem: pq.read_table(path).to_pylist() for path in Path("tables").iterdir()}
    assert exported["scores"] and exported.keys() <= ALL_TABLES.keys()
    assert OTHER not in str(exported)
    clients("report", "r.html", "--disclose", "shared", *BUNDLE)
    assert OTHER not in (page := Path("r.html").read_text())
    assert "A narrowed bundle." in page
    hidden = next(at for at, leaf in enumerate(lines(), 1) if "hidden" in leaf)
    with serve("a.zip") as viewer:
        for path in ("/", f"/runs/{clients.score(*BUNDLE)['run']}/0", f"/?as_of={hidden}"):
            assert OTHER not in viewer.get(path).raise_for_status().text
        assert "only its hash" in viewer.get(f"/events/{hidden}").text


def test_all_events_gives_every_leaf(clients):
    clients("bundle", "b.zip", *OURS, "--all-events")
    assert lines("b.zip") == clients.events()
    assert f"Rate {OTHER}" not in raw("b.zip")
    clients("verify", "--ledger", "b.zip")
    clients("bundle", "narrow.zip", "--ledger", "b.zip", *OURS)
    assert members("narrow.zip") == members()


def test_a_bundle_of_it_is_as_narrow(clients):
    clients("bundle", "again.zip", *BUNDLE)
    assert members("again.zip") == members()
    assert "--all-events" in clients("bundle", "b.zip", *BUNDLE, "--all-events", status=2).stderr


@pytest.mark.parametrize(
    ("chosen", "saying"),
    [
        (lambda e: e["type"] == "judge.scored" and e["stream"].endswith("/0"), "an event of run/"),
        (lambda e: e["stream"].endswith("/0"), "the end of an episode"),
        (lambda e: e["stream"].startswith("run/"), "bears on none of its runs"),
        (lambda e: e["type"] == "episodes.planned", "was altered"),
        (lambda e: e["type"] == "item.defined", "which its runs use"),
        (lambda e: e["stream"] == "rules/r@2", "which its runs use"),
        (lambda e: e["type"] == "ledger.created", "do not hash to the root"),
    ],
)
def test_hiding_part_of_an_included_run_is_a_fault_in_any_command(clients, chosen, saying):
    hide(chosen)
    for command in ("scores", "verify"):
        assert saying in clients(command, *BUNDLE, status=1).stderr
    small("a.zip", status=1)


def test_text_that_names_the_other_client_is_withheld(lab):
    text = f"subject,item,score\nclient-a,i,1\nclient-a,j,1\n{OTHER},i,0\n"
    lab("import", lab.write(f"a_and_{OTHER.upper()}.csv", text), "--set", "battery=quiz")
    for item, reason in (("i", f"Leaked to\n{OTHER}"), ("j", "Ambiguous")):
        lab("void", *OURS, "--item", item, "--reason", reason)
    assert "The text of 2 events is withheld" in lab("bundle", "a.zip", *OURS).stderr
    assert OTHER not in raw().lower()
    assert "Ambiguous" in raw()
    for words in (["verify"], ["explain"], ["replay", "client-a"]):
        lab(*words, *BUNDLE)
    small("a.zip")


def test_the_hash_of_a_file_with_the_other_clients_rows_is_withheld(lab):
    text = f"subject,battery,item,score\nclient-a,quiz,i,1\n{OTHER},quiz,i,0\n"
    lab("import", lab.write("results.csv", text))
    lab("bundle", "a.zip", *OURS)
    assert '"sha256"' not in raw()
    lab("verify", *BUNDLE)


def test_a_filtered_report_has_no_rank_or_reason_that_tells_of_other_runs(clients):
    ranks = re.compile(r'data-column="rank_before" data-value="\d')
    clients("report", "r.html")
    assert f"As {OTHER} asked" in (page := Path("r.html").read_text()) and ranks.search(page)
    clients("report", "r.html", *OURS, "--disclose", "shared")
    assert "Before and after" in (page := Path("r.html").read_text())
    assert not ranks.search(page)
    assert OTHER not in page.replace(f"a and {OTHER}", "a publication's name")


def test_a_rule_set_cannot_be_withheld(clients):
    at = next(at for at, leaf in enumerate(lines(), 1) if leaf.get("stream") == "rules/r@2")
    found = members()
    manifest, pieces = json.loads(found["manifest.json"]), found["content.jsonl"].splitlines(True)
    manifest["withheld"].append(at)
    kept = b"".join(line for line in pieces if json.loads(line)["position"] != at)
    repack({"manifest.json": json.dumps(manifest), "content.jsonl": kept})
    assert "'rules' is missing" in clients("verify", *BUNDLE, status=1).stderr


def test_hiding_a_restatement_whole_breaks_the_publication(clients):
    hide(lambda e: e["stream"] in ("restatements", "rules/r@2"))
    assert "is published as" in clients("verify", *BUNDLE, status=1).stderr


@pytest.mark.parametrize("change", [{"narrowed": None}, {"format": 1}, {"runs": None}])
def test_the_manifest_cannot_pass_it_off_as_whole(clients, change):
    repack({"manifest.json": json.dumps(json.loads(members()["manifest.json"]) | change)})
    assert "was altered" in clients("scores", *BUNDLE, status=1).stderr


def test_the_first_release_says_upgrade(lab, first_release):
    table = lab.write("t.csv", f"subject,item,score\nclient-a,i,1\n{OTHER},i,0\n")
    first_release("import", table)
    first_release("bundle", "old.zip", *OURS)
    assert len(lab.table("scores", "--ledger", "old.zip")) == 2
    lab("verify", "--ledger", "old.zip")
    lab("bundle", "whole.zip", *OURS, "--all-events")
    first_release("verify", "--ledger", "whole.zip")
    assert "had no salt" in lab("bundle", "a.zip", *OURS).stderr
    assert OTHER not in raw()
    assert "Upgrade" in first_release("scores", *BUNDLE, status=2).stderr


def test_a_leaf_of_format_2_cannot_be_guessed_from_its_hash(lab):
    lab("import", lab.write("t.csv", "subject,item,score\na,i,1\nb,i,0\nb,j,1\n"))
    later = lab.events()[1:]
    salts = [leaf["salt"] for leaf in later if "content" not in leaf]
    assert len(set(salts)) == len(salts) > 5
    assert {len(bytes.fromhex(salt)) for salt in salts} == {16}


def test_drift_gives_no_verdict_on_part_of_a_history(lab):
    scores = enumerate((0.8, 0.81, 0.79, 0.2, 0.21, 0.19, 0.2), 1)
    rows = (f"s,r{n},2026-01-0{n},i{i},{s + i / 100}" for n, s in scores for i in range(8))
    lab("import", lab.write("t.csv", "\n".join(["subject,run,time,item,score", *rows])))
    assert lab.table("drift", "--run", "r7")[0]["verdict"] == "drift"
    lab("bundle", "a.zip", *(word for n in "4567" for word in ("--run", f"r{n}")))
    lab("bundle", "again.zip", *BUNDLE, "--run", "r7")
    for file in ("a.zip", "again.zip"):
        rows = lab.table("drift", "--ledger", file)
        assert {(row["verdict"], row["baseline"]) for row in rows} == {("inconclusive", None)}
        assert "hides" in rows[-1]["reason"]
    lab("drift", *BUNDLE, "--fail-on-drift", status=4)


def test_a_corrected_import_keeps_its_history(lab):
    ids = []
    for run in ("misread", "corrected"):
        text = f"subject,run,item,score\nclient-a,{run},i,1\n{OTHER},{run},i,0\n"
        lab("import", lab.write("t.csv", text))
        ids.append([row["run"] for row in lab.table("runs", "--run", run)])
        lab("publish", run, *OURS, "--run", run)
    for old, new in zip(*ids, strict=True):
        commit(lab, "restatements", RunsReplaced(old=(old,), new=(new,)))
    lab("bundle", "a.zip", *OURS)
    assert OTHER not in raw()
    assert "Derived 2 published figures" in lab("verify", *BUNDLE).stdout
    for table in ("scores", "publications", "restatements"):
        assert lab.table(table, *BUNDLE) == lab.table(table, *OURS) != []
    small("a.zip")


def test_a_misread_run_that_mixed_both_clients_stays_hidden(lab):
    lab("import", lab.write("t.csv", f"subject,item,score\nboth,i,1\nboth,{OTHER},0\n"))
    lab("import", lab.write("t.csv", f"subject,item,score\nclient-a,i,1\n{OTHER},{OTHER},0\n"))
    old, *new = (row["run"] for row in lab.table("runs"))
    replaced = RunsReplaced(old=(old,), new=new)
    commit(lab, "restatements", replaced, reason=Content.of(f"{OTHER} too", "public"))
    assert "covers other runs too" in lab("bundle", "a.zip", *OURS).stderr
    assert OTHER not in raw()
    assert lab.score(*BUNDLE)["score"] == 1
    for command in ("verify", "restatements"):
        lab(command, *BUNDLE)
    small("a.zip")


def test_an_erasure_of_a_shared_item_is_shown_without_its_reason(clients):
    clients("erase", "--text", "Question 1", "--reason", f"{OTHER} asked")
    clients("bundle", "a.zip", *OURS)
    assert OTHER not in raw()
    assert "Question 1" not in raw()
    assert "erased" in clients("verify", *BUNDLE).stdout
    small("a.zip")


def test_an_erasure_of_the_other_clients_text_stays_hidden(clients):
    clients("erase", "--text", f"{OTHER}, worth 2", "--reason", "asked")
    clients("bundle", "a.zip", *OURS)
    assert "erased" not in raw()
    clients("verify", *BUNDLE)
