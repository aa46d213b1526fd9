"""Tests and prompts that have no id are named by their editions."""

import json
import zipfile

import pytest

from evalledger.runners.intake import import_paths, write
from support.viewer import serve

PROMPTS = ("Answer {{pin}}", "Think, then answer {{pin}}")
PASSES = {"1111": True, "2222": False, "3333": True}


def log(lab, day, passes=PASSES, prompts=PROMPTS, provider="m"):
    results = [
        {
            **{"promptIdx": at, "testIdx": index, "provider": {"id": provider}},
            **{"prompt": {"raw": prompt.replace("{{pin}}", pin), "label": prompt}},
            **{"testCase": {"description": "Unlock", "vars": {"pin": pin}}},
            **{"response": {"output": "Done"}, "success": passed},
        }
        for at, prompt in enumerate(prompts)
        for index, (pin, passed) in enumerate(passes.items())
    ]
    summary = {"version": 3, "timestamp": f"2026-01-0{day}T10:00:00Z", "results": results}
    text = json.dumps({"results": summary, "config": {"description": "locks"}})
    return lab.write(f"day{day}.json", text)


def items(lab, *filters):
    return {row["item"]: row["score"] for row in lab.table("measurements", *filters)}


def test_tests_and_prompts_pair_up_in_whatever_order_they_come(lab):
    said = lab("import", log(lab, 1)).output
    assert "prompt#2: Think, then answer {{pin}}" in said
    later = {"4444": False, "3333": False, "2222": False, "1111": True}
    assert "prompt#1: Answer" in lab("import", log(lab, 2, later, PROMPTS[::-1])).output
    a, b = (row["run"] for row in lab.table("runs", "--subject", "m / prompt#2"))
    assert items(lab, "--run", b) == {"item#1": 1, "item#2": 0, "item#3": 0, "item#4": 0}
    (row,) = lab.table("compare", a, b)
    assert (row["n"], row["delta"], row["left_out"]) == (3, pytest.approx(-1 / 3), 1)
    assert "baseline.reset" not in lab.counts()
    shown = lab("show", "--run", b, "--item", "item#3").stdout
    assert '"description": "Unlock", "vars": {"pin": "3333"}' in shown
    assert "Think, then answer {{pin}}" in shown
    size = len(lab.events())
    lab("import", lab.folder / "day1.json", lab.folder / "day2.json")
    assert len(lab.events()) == size
    lab("verify")
    lab("replay", b)


def test_an_address_is_one_subject_under_any_key_and_another_for_another_model(lab):
    queries = ("model=a&api_key=one", "api_key=two&model=a", "model=b&api_key=one")
    for day, query in enumerate(queries, 1):
        lab("import", log(lab, day, prompts=PROMPTS[:1], provider=f"https://h.example/v1?{query}"))
    subjects = [row["subject"] for row in lab.table("runs")]
    assert subjects == [f"https://h.example address#{edition}" for edition in (1, 1, 3)]


def test_a_bundle_discloses_the_text_of_its_own_runs(lab):
    lab("import", log(lab, 1, {"1111": True}, PROMPTS[:1], "mine"))
    lab("import", log(lab, 2, {"2222": True}, PROMPTS[1:], "theirs"))
    lab("bundle", bundle := lab.folder / "mine.zip", "--subject", "mine")
    lab("verify", "--ledger", bundle)
    shown = lab("show", "--ledger", bundle, "--item", "item#1").stdout
    assert '{"pin": "1111"}' in shown
    assert PROMPTS[0] in shown
    with zipfile.ZipFile(bundle) as archive:
        held = b"".join(map(archive.read, archive.namelist()))
    assert (b"Answer {{pin}}" in held, b"Think" in held) == (True, False)


def test_erased_text_does_not_come_back_with_its_file(lab):
    lab("import", path := log(lab, 1))
    lab("erase", "--battery", "locks", "--item", "item#2", "--reason", "Asked to.")
    lab("erase", "--text", "Think, then", "--reason", "Asked to.")
    size = len(lab.events())
    assert "prompt#2: [erased]" in lab("import", path).output
    assert len(lab.events()) == size
    assert "2222" not in lab("show", "--item", "item#2").stdout
    lab("verify")


def test_decisions_about_the_first_release_s_items_hold_for_their_new_names(lab, first_release):
    first_release("import", path := log(lab, 1))
    ids = list(items(lab))
    pins = {
        pin: id
        for id in ids
        for pin in PASSES
        if pin in lab("show", "--item", id).stdout.replace(id, "")
    }
    for run in lab.table("runs"):
        first_release("void", "--run", run["run"], "--item", pins["2222"], "--reason", "Unfair.")
    first_release("erase", "--battery", "locks", "--item", pins["3333"], "--reason", "Asked to.")
    lab("import", path)
    assert [row["subject"] for row in lab.table("runs")] == ["m / prompt#1", "m / prompt#2"]
    assert items(lab) == {"item#1": 1, "item#2": None, "item#3": 1}
    assert "3333" not in lab("show", "--item", "item#3").stdout
    size = len(lab.events())
    lab("import", path)
    assert len(lab.events()) == size
    lab("verify")


def test_a_report_selects_a_corrected_import_by_its_new_name(lab, first_release):
    first_release("import", log(lab, 1))
    first_release("publish", "p")
    lab("import", log(lab, 1))
    subject = "--subject", "m / prompt#1"
    (run,) = lab.table("runs", *subject)
    for flags in (subject, ("--run", run["run"])):
        lab("report", "r.html", *flags)
        page = (lab.folder / "r.html").read_text()
        assert "An earlier reading of its files was wrong" in page and "Think, then" not in page


def test_two_imports_at_once_do_not_give_two_prompts_one_name(lab, monkeypatch):
    adopt = write.adopt_rules

    def overtaken(ledger, rules):
        monkeypatch.setattr(write, "adopt_rules", adopt)
        import_paths(lab.ledger, [log(lab, 2, prompts=PROMPTS[1:])])
        adopt(ledger, rules)

    monkeypatch.setattr(write, "adopt_rules", overtaken)
    (run,) = import_paths(lab.ledger, [log(lab, 1, prompts=PROMPTS[:1])])
    assert run.names == {"prompt#2": PROMPTS[0]}
    lab("verify")


def test_the_viewer_says_what_a_number_stands_for(lab):
    (run,) = import_paths(lab.ledger, [log(lab, 1, prompts=["<b>Answer</b> {{pin}}"])])
    with serve(lab.ledger) as client:
        page = client.get(f"/runs/{run.run}/0").text
    assert "&lt;b&gt;Answer&lt;/b&gt; {{pin}}" in page
    assert "Unlock" in page
