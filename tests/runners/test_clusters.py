"""The ways in for an item's cluster: batteries, tables, logs and Python."""

import csv
import io
import json
import subprocess
from collections import defaultdict

import pytest

from evalledger.ledger.errors import BadInput
from evalledger.runners import open_ledger
from support.endpoint import Response
from support.lab import panel
from support.manual import ROOT

PASSAGE = "The canary sang,\n\tand sang. " * 100
# Each item's cluster. An accent may be stored apart from its letter.
NAMES = {"a": PASSAGE, "b": "café", "c": PASSAGE, "d": "cafe\u0301 ", "e": "", "f": " "}
GROUPS = {"1": "ac", "2": "bd", None: "ef"}


def groups(lab):
    """The last run's items, by the cluster that its plan gives them."""
    found = defaultdict(list)
    for episode in lab.events("episodes.planned")[-1]["data"]["episodes"]:
        found[episode.get("cluster")].append(episode["item"])
    assert "canary" not in json.dumps(lab.events())
    return {cluster: "".join(sorted(set(items))) for cluster, items in found.items()}


def as_csv(header, rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header.split(","), *rows])
    return text.getvalue()


def study(lab, endpoint, names=NAMES, form="csv", header="cluster", **fields):
    items = [{"id": id, header: name, "turns": f"{id}, worth 5."} for id, name in names.items()]
    if form == "csv":
        items = lab.write("items.csv", as_csv(f"id,{header},turns", map(dict.values, items))).name
    elif form == "jsonl":
        items = lab.write("items.jsonl", "\n".join(map(json.dumps, items))).name
    return lab.study(endpoint.url, battery={"items": items}, **fields)


@pytest.mark.parametrize("form", ["inline", "csv", "jsonl"])
def test_a_battery_s_clusters_are_numbered_and_change_no_edition(lab, endpoint, form):
    lab("run", study(lab, endpoint, dict.fromkeys(NAMES, ""), form))
    defined = lab.counts()["item.defined"]
    lab("run", study(lab, endpoint, dict(reversed(NAMES.items())), form))
    assert groups(lab) == GROUPS and lab.counts()["item.defined"] == defined
    before, after = lab.table("scores")
    assert before["instrument"] == after["instrument"] and "over 4 clusters" in after["method"]
    lab("replay", after["run"])


@pytest.mark.parametrize("names", [("Moon", "moon"), ("a b", "a  b"), ("1", "1.0")])
def test_two_spellings_of_a_cluster_are_refused(lab, endpoint, names):
    path = study(lab, endpoint, dict(zip("ab", names, strict=True)))
    assert "Spell it one way" in lab("run", path, status=2).stderr
    path = lab.write("t.csv", as_csv("item,cluster,score", zip("ab", names, "01", strict=True)))
    assert "Spell them alike" in lab("import", path, status=2).stderr


def test_a_slip_in_the_header_is_refused_and_a_note_is_not(lab, endpoint):
    assert "'cluster'?" in lab("run", study(lab, endpoint, header="clustr"), status=2).stderr
    lab("run", study(lab, endpoint, header="cluster_id"))
    assert groups(lab) == {None: "abcdef"}


def failing(request):
    return Response(401) if b"c, worth" in request.body else panel(request)


def test_a_run_that_the_first_release_began_resumes_as_planned(lab, endpoint, first_release):
    endpoint.handler = failing
    first_release("run", path := study(lab, endpoint), status=3)
    endpoint.handler = panel
    lab("run", path, "--resume")
    assert lab.score()["measured"] == 6 and groups(lab) == {None: "abcdef"}


def test_a_resume_notices_other_clusters_but_not_other_names(lab, endpoint):
    endpoint.handler = failing
    lab("run", study(lab, endpoint), status=3)
    endpoint.handler = panel
    moved = study(lab, endpoint, NAMES | {"e": PASSAGE})
    assert "the items" in lab("run", moved, "--resume", status=2).stderr
    lab("run", study(lab, endpoint, NAMES | {"a": "x", "c": "x"}), "--resume")
    assert lab.score()["measured"] == 6


def scores(lab, header="cluster"):
    rows = [(id, name, n % 2) for n, (id, name) in enumerate(NAMES.items())]
    return lab.write("t.csv", as_csv(f"item,{header},score", rows))


@pytest.mark.parametrize("flags", [(), ("--column", "cluster=passage")])
def test_a_table_that_the_first_release_imported_gets_its_clusters(lab, first_release, flags):
    path = scores(lab, "passage" if flags else "Cluster")
    first_release("import", path)
    before = lab.score()
    said = lab("import", path, *flags).stderr
    assert "corrects" in said and "the cluster is blank for 2" in said
    assert groups(lab) == GROUPS and lab.score()["ci_low"] < before["ci_low"]
    assert [row["replaces"] for row in lab.table("restatements")] == [before["run"]]
    assert "nothing was added" in lab("import", path, *flags).stderr
    lab("verify")


def test_the_flag_regroups_an_import_and_forgetting_it_does_not(lab):
    lab("import", path := scores(lab, "passage"))
    for header in ("passage", "", "passage"):
        assert "corrects" in lab("import", path, "--column", f"cluster={header}").stderr
        assert ("clusters" in lab.score()["method"]) == bool(header)
    assert "nothing was added" in lab("import", path, "--column", "cluster=passage").stderr
    assert "nothing was added" in lab("import", path).stderr
    assert "clusters" in lab.score()["method"]
    lab("verify")


def test_an_item_of_a_table_has_one_cluster(lab):
    rows = "item,repeat,cluster,score\na,1,,1\na,2,x,0\nb,1,x,1\n"
    said = lab("import", lab.write("t.csv", rows + "b,2,y,1"), status=2).stderr
    assert "lines 4 and 5" in said and "An item has one cluster" in said
    lab("import", lab.write("t.csv", rows))
    assert groups(lab) == {"1": "ab"}


def inspect_log(lab, samples, **spec):
    fixed = {"messages": [{"role": "assistant", "content": "So."}], "scores": {"s": {"value": 1}}}
    about = {"run_id": "r", "task": "t", "model": "m", "created": "2025-01-02T03:04:05"}
    samples = [{"id": id, "epoch": epoch, "metadata": m, **fixed} for id, epoch, m in samples]
    return lab.write("log.json", json.dumps({"eval": about | spec, "samples": samples}))


def clustered_by(*keys):
    return [{"name": "inspect_ai/stderr", "options": {"cluster": key}} for key in keys]


@pytest.mark.parametrize(
    ("key", "spec", "flags"),
    [
        ("cluster", {}, ()),
        ("text", {"metrics": clustered_by("text")}, ()),
        ("text", {"scorers": [{"name": "s", "metrics": {"*": clustered_by("text")}}]}, ()),
        ("text", {"metrics": clustered_by("text", "topic")}, ("--column", "cluster=text")),
    ],
)
def test_an_inspect_sample_s_metadata(lab, key, spec, flags):
    values = {"a": PASSAGE, "b": 0, "c": PASSAGE, "d": 0, "e": None, "f": ""}
    samples = [(id, 1, {key: value}) for id, value in values.items()]
    # The second epoch never ran, and is in its items' clusters all the same.
    planned = {"dataset": {"sample_ids": [*values]}, "config": {"epochs": 2}}
    lab("import", inspect_log(lab, samples, **spec, **planned), *flags)
    assert groups(lab) == GROUPS and lab.score()["planned"] == 12


@pytest.mark.parametrize(
    ("spec", "flags", "words"),
    [
        ({}, (), "repeats of item 'a' are in different clusters"),
        ({}, ("--column", "cluster=text"), "gives no item a cluster"),
        ({"metrics": clustered_by("x", "y")}, (), "clustered by 'x' and 'y'"),
    ],
)
def test_clusters_that_a_log_leaves_in_doubt_are_refused(lab, spec, flags, words):
    path = inspect_log(lab, [("a", epoch, {"cluster": epoch}) for epoch in (1, 2)], **spec)
    assert words in lab("import", path, *flags, status=2).stderr
    lab("import", path, "--column", "cluster=")
    assert groups(lab) == {None: "a"}


def test_a_log_that_inspect_itself_clustered(lab, inspect_python):
    script = ROOT / "tests/support/write_inspect_clusters.py"
    subprocess.run([inspect_python, script, lab.folder / "logs"], check=True, cwd=lab.folder)
    assert "clusters from the metadata's 'passage'" in lab("import", "logs").stderr
    assert groups(lab) == {"1": "ab", "2": "cd", "3": "ef"}


def test_swe_bench_is_clustered_by_repository_on_request(lab):
    for id in ("a__b-c-1", "a__b-c-22", "a__b-d-1"):
        log = {"info": {"exit_status": "Submitted", "submission": ""}, "messages": []}
        lab.write(f"run/{id}.traj.json", json.dumps(log))
    lab("import", "run")
    assert list(groups(lab)) == [None]
    assert "corrects" in lab("import", "run", "--column", "cluster=repo").stderr
    assert groups(lab) == {"1": "a__b-c-1a__b-c-22", "2": "a__b-d-1"}


def test_a_field_of_an_lm_eval_document(lab):
    stamp, fixed = "2026-01-05T10-00-00.000001", {"arguments": [["?", {}]], "resps": [["4"]]}
    samples = (
        {"doc_id": id, "doc": {"context": text}, **fixed, "acc": 1}
        for id, text in enumerate([PASSAGE, "Another.", PASSAGE])
    )
    lab.write(f"out/samples_t_{stamp}.jsonl", "\n".join(map(json.dumps, samples)))
    results = {"results": {"t": {"acc,none": 1}}, "versions": {}, "configs": {}, "model_name": "m"}
    lab.write(f"out/results_{stamp}.json", json.dumps(results))
    lab("import", "out", "--column", "cluster=context")
    assert groups(lab) == {"1": "02", "2": "1"}


def test_a_run_recorded_from_python(lab):
    clusters = {"a": PASSAGE, "b": 0, "c": PASSAGE, "d": 0.0, "e": float("nan")}
    about = {"subject": "s", "battery": "b", "items": list("abcdef")}
    with open_ledger(lab.ledger) as ledger:
        for wrong, words in (({"z": 1}, "'z'"), (["x"], "a dict"), ({"a": []}, "a dict")):
            with pytest.raises(BadInput, match=words), ledger.record_run(**about, clusters=wrong):
                pass
        with ledger.record_run(**about, clusters=clusters) as run:
            for item in about["items"]:
                with run.episode(item) as episode:
                    episode.artifact(passed=item < "d")
    assert groups(lab) == GROUPS and "over 4 clusters" in lab.score()["method"]
