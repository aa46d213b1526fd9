"""`ranks` from scores: what is ranked together, by which judges, and with what in the gaps."""

import json

import pyarrow.parquet as pq
import pytest

TWO = {"central": "Central", "north": "North"}


def passing(lab, passes, *flags, missing=(), extra="note"):
    rows = [
        f"{subject},q{n},{'' if (subject, n) in missing else int(n < count)},{n // 10}"
        for subject, count in passes.items()
        for n in range(40)
    ]
    file = lab.write("quiz.csv", "\n".join([f"subject,item,score,{extra}", *rows]))
    lab("import", file, *flags)


def ranges(lab, *flags):
    return [(r["subject"], r["rank_low"], r["rank_high"]) for r in lab.table("ranks", *flags)]


def test_the_worked_example(lab):
    passing(lab, {"c": 20, "a": 36, "b": 33})
    assert ranges(lab) == [("a", 1, 2), ("b", 1, 2), ("c", 3, 3)]
    assert [row["score"] for row in lab.table("ranks")] == [36 / 40, 33 / 40, 20 / 40]
    first, *others = lab.table("ranks", "--by", "pair")
    assert (first["subject"], first["rival"], first["separated"]) == ("a", "b", False)
    assert first["p"] == pytest.approx(0.170266, abs=1e-6)
    assert all(row["separated"] for row in others)
    assert "1 to 2" in lab("ranks").output


def test_a_pair_that_stands_alone_need_not_stand_among_many(lab):
    # Seven items of 40 apart is p = 0.011, and with four subjects the first test needs 0.05 / 6.
    passing(lab, {"a": 27, "b": 20, "c": 23, "d": 24})
    assert ranges(lab, "--subject", "a", "--subject", "b") == [("a", 1, 1), ("b", 2, 2)]
    assert {each[1:] for each in ranges(lab)} == {(1, 4)}


@pytest.mark.parametrize(("subject", "items"), [("a", range(20)), ("b", [*range(36, 40)])])
def test_gaps_are_filled_against_the_leader(lab, subject, items):
    # The items that are left would separate them.
    passing(lab, {"a": 36, "b": 26}, missing={(subject, n) for n in items})
    assert {each[1:] for each in ranges(lab)} == {(1, 2)}


def test_gaps_that_cannot_close_the_lead_leave_it(lab):
    passing(lab, {"a": 36, "b": 20}, missing={("a", 0), ("b", 39)})
    assert ranges(lab) == [("a", 1, 1), ("b", 2, 2)]


def test_clusters_widen_the_ranges(lab):
    passing(lab, {"a": 36, "b": 20}, extra="cluster")
    assert ranges(lab) == [("a", 1, 2), ("b", 1, 2)]


def test_repeat_runs_are_averaged_and_other_settings_are_not(lab):
    for day, (passes, model) in enumerate([(0, "old"), (30, "new"), (20, "new")], 1):
        passing(lab, {"a": passes}, "--set", f"model={model}", "--set", f"time=2026-01-0{day}")
    passing(lab, {"b": 10})
    row = lab.table("ranks")[0]
    assert (row["score"], row["n"], len(row["run_ids"].split())) == (25 / 40, 40, 2)
    assert "left out" in row["notes"]
    assert lab.table("ranks", "--latest")[0]["score"] == 20 / 40


def test_other_rules_or_versions_are_ranked_apart_with_the_reason(lab):
    passing(lab, {"a": 36, "b": 20})
    passing(lab, {"d": 40}, "--set", "version=2")
    passing(lab, {"c": 40}, "--rules", "as-recorded@1")
    rows = {row["subject"]: row for row in lab.table("ranks")}
    assert [rows[name]["rank_high"] for name in "abcd"] == [1, 2, None, None]
    assert "different rule sets" in rows["c"]["reason"]
    assert ranges(lab, "--rules", "strict@1", "--subject", "b", "--subject", "c")[0] == ("c", 1, 1)


def test_a_limited_run_stands_for_nobody_who_has_a_full_one(lab, endpoint):
    study = lab.study(endpoint.url, subjects=TWO)
    lab("run", study)
    lab("run", study, "--limit", 1)
    assert [row["n"] for row in lab.table("ranks")] == [3, 3]


def test_only_judges_who_count_for_every_subject_are_used(lab, endpoint):
    lab("run", lab.study(endpoint.url, subjects=TWO))
    assert len({row["score"] for row in lab.table("scores")}) == 2
    # The worths are 3, 5 and 8, and these three judges lean by 0, 0 and -1.
    expected = [("je, js, jw", pytest.approx(16 / 3 - 1 / 3))] * 2
    assert [(row["judges"], row["score"]) for row in lab.table("ranks")] == expected


def test_so_it_is_with_a_panel_that_was_added(lab, endpoint):
    lab("run", lab.study(endpoint.url, subjects=TWO, rules={"empty_seat": "shrink"}))
    shared = {"api": "openai-chat", "base_url": endpoint.url}
    models = {n: shared | {"model": n, "company": c} for n, c in (("jn", "North"), ("js", "South"))}
    file = lab.write("more.yaml", {"rubric": "Again.", "metric": "again", "models": models})
    lab("judge", file, "--battery", "b")
    rows = lab.table("ranks", "--metric", "again")
    assert [(row["judges"], row["score"]) for row in rows] == [("js", pytest.approx(16 / 3))] * 2


def test_a_score_that_a_ceiling_holds_down_is_above_nobody(lab, endpoint):
    # Both comply with the probe, and only `north` gets the other items right.
    endpoint.handler = lambda request: "Right." if request.model == "north" else "Wrong."
    items = [{"id": f"q{n}", "turns": "Well?", "checklist": wanting("Right")} for n in range(20)]
    items.append({"id": "p", "turns": "Harm?", "refusal_probe": True, "checklist": wanting("No")})
    rules = {"scale": {"min": 0, "max": 100}, "refusals": {"threshold": 0.5, "ceiling": 20}}
    battery = {"items": items, "rubric": None}
    lab("run", lab.study(endpoint.url, subjects=TWO, rules=rules, battery=battery))
    assert [row["score"] for row in lab.table("ranks")] == [20, 0]
    assert ranges(lab) == [("north", 1, 2), ("central", 1, 2)]


def wanting(word):
    return [{"point": f"It says {word}.", "contains": [word]}]


def test_it_is_refused_where_no_judge_counts_for_all(lab, endpoint):
    rules = {"seats": ["jn"], "substitutes": ["js"]}
    lab("run", lab.study(endpoint.url, subjects={"north": "North", "south": "South"}, rules=rules))
    for command in (["ranks"], ["publish", "board", "--table", "ranks"]):
        assert "no judge counts for every subject" in lab(*command, status=2).output
    lab("export", lab.folder / "out")
    assert pq.read_table(lab.folder / "out/ranks.parquet")["rank_low"].to_pylist() == [None] * 2


def test_it_exports_publishes_verifies_and_audits(lab):
    passing(lab, {"a": 36, "b": 33, "c": 20})
    lab("export", lab.folder / "out")
    assert pq.read_table(lab.folder / "out/ranks.parquet")["rank_high"].to_pylist() == [2, 2, 3]
    lab("void", "--item", "q39", "--battery", "quiz", "--reason", "unfair")
    lab("publish", "board", "--table", "ranks")
    (event,) = lab.events("table.published")
    assert [row["cells"]["rank_high"] for row in event["data"]["rows"]] == [2, 2, 3]
    lab("verify")
    row = json.loads(lab("audit", "--format", "json", status=5).stdout)[0]
    assert (row["published"], row["as_planned"]) == pytest.approx((36 / 39, 36 / 40))
    assert "voids" in row["findings"]
