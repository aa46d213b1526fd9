"""Limited and labelled runs, changes of prompt and grader, and dry runs."""

import json
import re

import pytest

from support.endpoint import Endpoint, Response
from support.lab import panel
from support.quiz import even_sums, quiz


@pytest.fixture
def server():
    with Endpoint(even_sums) as server:
        yield server


def run(lab, study, *flags):
    """Gives the new run's id."""
    (row,) = lab.table("run", study, *flags)
    return row["run"]


def test_a_limit_keeps_the_first_items_in_every_condition(lab, server):
    factors = {"tone": {"plain": None, "warm": {"preface": "Please."}}}
    (row,) = lab.table("run", quiz(lab, server.url, factors=factors, repeats=2), "--limit", 2)
    assert (row["n"], row["planned"], len(server.requests)) == (2, 8, 8)
    assert {row["item"] for row in lab.table("measurements")} == {"q0", "q1"}
    assert lab.table("runs")[0]["limit"] == 2
    assert "* limited to the battery's first 2 items" in lab("scores").stdout
    lab("replay", row["run"])


@pytest.mark.parametrize(
    ("battery", "limit", "recorded", "planned"),
    [({}, 6, None, 6), ({}, 99, None, 6), ({"draw": 4}, 3, 3, 3), ({"draw": 4}, 5, None, 4)],
)
def test_a_limit_that_cuts_nothing_is_a_full_run(lab, server, battery, limit, recorded, planned):
    lab("run", quiz(lab, server.url, battery=battery), "--limit", limit)
    (row,) = lab.table("runs")
    assert (row["limit"], row["planned"]) == (recorded, planned)


def test_a_limited_run_is_in_no_series_and_displaces_no_full_run(lab, server):
    study = quiz(lab, server.url)
    full = [run(lab, study, "--label", "nightly")]
    run(lab, study, "--limit", 5)
    full += [run(lab, study, "--label", "nightly")]
    run(lab, study, "--limit", 1, "--label", "nightly")
    rows = lab.table("drift")
    assert [(row["run"], row["reset"], row["baseline_runs"]) for row in rows] == [
        (id, None, 2) for id in full
    ]
    assert not lab.events("baseline.reset")
    for flags in (["--latest"], ["--run", "bot@latest"], ["--run", "nightly@latest"]):
        assert lab.score(*flags)["run"] == full[-1]
        lab("scores", *flags, "--fail-below", 0.9, status=1)
    for name in ("bot@all", "nightly@all"):
        assert [row["run"] for row in lab.table("scores", "--run", name)] == full


def test_a_limited_run_passes_a_gate_only_where_it_is_named(lab, server):
    id = run(lab, quiz(lab, server.url), "--limit", 1, "--label", "smoke")
    for flags in ([], ["--latest"], ["--run", "bot"], ["--run", "smoke@latest"]):
        assert "limited" in lab("scores", *flags, "--fail-below", 0.5, status=5).stderr
    for name in (id, "smoke"):
        lab("scores", "--run", name, "--fail-below", 0.5)
    assert "limited" in lab("drift", "--fail-on-drift", status=5).stderr


def test_a_limited_run_is_no_baseline_for_a_full_one(lab, server):
    study = quiz(lab, server.url, size=40)
    short, full = run(lab, study, "--limit", 39), run(lab, study)
    said = lab("compare", short, full, "--fail-on-regression", status=5)
    assert "A was run with --limit 39" in said.stdout and "plan of its own" in said.stderr
    lab("compare", short, full, "--fail-on-regression", "--shared-items")


def test_a_stopped_limited_run_is_resumed_by_its_hint_and_by_nothing_else(lab, server):
    study = quiz(lab, server.url)
    server.handler = lambda _: Response(401, {"error": {"message": "bad key"}})
    said = lab("run", study, "--limit", 2, "--label", "smoke", status=3).stderr
    server.handler = even_sums
    assert "--limit 2" in lab("run", study, "--resume", status=2).stderr
    lab(*re.search(r"Continue with: evalledger (.*)", said)[1].split())
    (row,) = lab.table("runs")
    assert (row["state"], row["label"], row["finished"]) == ("finished", "smoke", 2)
    assert lab.table("run", study, "--resume", "--limit", 2) == []
    assert lab.table("run", study, "--resume")[0]["n"] == 6


def test_a_label_that_could_be_taken_for_something_else_is_refused_before_any_call(lab, server):
    study = quiz(lab, server.url)
    id = run(lab, study, "--label", "v1")
    for label in ("bot", id, "v1@latest", " ", "a\nb"):
        assert "--label" in lab("run", study, "--label", label, status=2).stderr
    models = {"v1": {"api": "openai-chat", "base_url": server.url, "model": "m"}}
    lab("run", quiz(lab, server.url, subjects=["v1"], models=models), status=2)
    assert len(server.requests) == 6


def test_a_new_prompt_is_a_change_and_is_compared_item_by_item(lab, server):
    def prompted(prompt, *flags):
        items = [{"id": f"q{n}", "fields": {"n": n}, "target": str(n + 1)} for n in range(6)]
        return run(lab, quiz(lab, server.url, battery={"items": items, "prompt": prompt}), *flags)

    prompted("${n} + 1", "--label", "terse")
    prompted("${n} + 1")
    prompted("Work out ${n} + 1", "--label", "wordy")
    *_, last = lab.table("drift")
    assert (last["change"], last["reset"], last["baseline_runs"]) == ("prompt", None, 2)
    assert [e["data"]["what"] for e in lab.events("substrate.changed")] == [["prompt"]]
    (row,) = lab.table("compare", "terse", "wordy")
    assert (row["paired"], row["n"], row["delta"]) == (True, 6, 0)
    assert "the prompt differs" in row["notes"]
    assert "no repeats" in lab("compare", "terse", "bot@all", status=2).stderr


def test_one_name_from_two_graders_is_never_compared(lab, server):
    ids = [run(lab, quiz(lab, server.url)) for _ in range(3)]
    for id, match in zip(ids, ("number", "number", "exact"), strict=True):
        file = lab.write("more.yaml", {"scorers": {"extra": {"match": match}}})
        lab("judge", file, "--run", id)
    assert len(lab.table("compare", *ids[:2])) == 2
    assert "different graders" in lab("compare", *ids[1:], status=2).stderr
    assert len(lab.table("compare", *ids[1:], "--metric", "correct")) == 1
    rows = lab.table("drift", "--metric", "extra")
    assert [row["baseline_runs"] for row in rows] == [2, 2, 1]
    assert rows[2]["delta"] is None and "another grader" in rows[2]["reset"]


def test_a_dry_run_shows_the_bytes_that_a_run_then_sends(lab, server, monkeypatch):
    monkeypatch.setenv("QUIZ_KEY", "sk-not-to-be-shown")
    model = {"system": "Be brief.", "api_key_env": "QUIZ_KEY", "params": {"temperature": 0}}
    study = quiz(lab, server.url, model=model, concurrency=1)
    shown = lab("run", study, "--dry-run")
    assert not server.requests and not lab.ledger.exists()
    assert "sk-not" not in shown.output and "no `prices` on bot" in shown.stdout
    assert json.loads(lab("run", study, "--dry-run", "--format", "json").stdout)[0]["episodes"] == 6
    lab("run", study, "--limit", 1)
    assert server.requests[0].body.decode() in shown.stdout.splitlines()


def test_the_range_of_cost_follows_from_the_prices_the_length_and_the_cap(lab, server):
    model = {"prices": {"input": 1e6, "output": 2e6}, "params": {"max_tokens": 50}}
    study = quiz(lab, server.url, model=model)
    shown = lab("run", study, "--dry-run", "--times", 2).stdout
    lab("run", study)
    size = 2 * sum(len(request.body) for request in server.requests)
    low, high = round(size / 6) + 12 * 2, round(size / 2) + 12 * 50 * 2
    assert f"Cost: about {low:,} to {high:,}." in shown and "no token cap" not in shown


def test_the_cost_of_judges_is_counted_and_a_missing_cap_is_named(lab):
    with Endpoint(panel) as server:
        study = lab.study(server.url, model={"prices": {"input": 0, "output": 1e6}})
        shown = lab("run", study, "--dry-run").stdout
    assert f"Cost: about 15 to {15 * 4096:,}." in shown and "no token cap" in shown


def test_unused_columns_are_named_by_a_dry_run_and_by_a_run(lab, server):
    lab.write("q.csv", "id,question,target,author\na,0 + 1,1,x\n")
    study = quiz(lab, server.url, battery={"items": "q.csv"})
    for flags in (["--dry-run"], []):
        assert "Columns that nothing uses: author." in lab("run", study, *flags).stderr


def test_a_limit_need_not_reach_every_related_domain(lab):
    lab("init", lab.folder / "s", "--template", "checklist")
    lab("run", lab.folder / "s", "--limit", 1)
    assert "Left out: 1 limited run." in lab("drift").stderr


def test_a_limited_run_is_not_pooled_with_a_full_run_of_the_same_items(lab, server):
    run(lab, quiz(lab, server.url), "--limit", 2)
    run(lab, quiz(lab, server.url, size=2))
    assert len({row["instrument"] for row in lab.table("scores")}) == 2


def test_diagnostics_pool_neither_prompts_nor_graders(lab, server):
    items = [{"id": f"q{n}", "fields": {"n": n}, "target": str(n + 1)} for n in range(6)]
    for prompt, match in (("${n} + 1", "number"), ("Work out ${n} + 1", "exact")):
        id = run(lab, quiz(lab, server.url, battery={"items": items, "prompt": prompt}))
        lab("judge", lab.write("g.yaml", {"scorers": {"extra": {"match": match}}}), "--run", id)
    rows = [row for row in lab.table("diagnostics") if row["check"] == "retest"]
    assert [(row["metric"], row["runs"]) for row in rows] == [("correct", 2), *[("extra", 1)] * 2]
    assert {row["reason"] for row in rows} == {"nothing was measured twice"}
