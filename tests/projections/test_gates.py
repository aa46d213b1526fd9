"""Bounds for missing scores, and gates that pass, fail or cannot say."""

import csv
import json

import pytest
from pytest import approx

from support.endpoint import Response, completion
from support.intervals import padded
from support.lab import panel, said

WHO = ("--author", "lead", "--reason", "Because")
REGRESSION = ("compare", "a", "b", "--fail-on-regression")
TEN = {"min": 1, "max": 10}


def load(lab, rules=None, header="subject,item,status,score", **subjects):
    """A score of None is a reply that was cut off."""
    rows = [
        f"{name},i{n},{'truncated,' if score is None else f'answered,{score}'}"
        for name, scores in subjects.items()
        for n, score in enumerate(scores)
    ]
    table(lab, [header, *rows], rules)


def table(lab, lines, rules=None, *flags):
    fields = {"name": "r", "version": "1", "recusal": "none", **(rules or {})}
    path = lab.write("t.csv", "\n".join(lines))
    lab("import", path, "--rules", lab.write("r.yaml", fields), *flags)


def passes(right, of, missing=0):
    return [1] * right + [None] * missing + [0] * (of - right - missing)


def compared(lab, *flags, sides=("a", "b")):
    (row,) = lab.table("compare", *sides, *flags)
    return row


def test_a_model_that_is_cut_off_on_its_worst_items_passes_no_gate_for_that(lab):
    load(lab, a=passes(80, 100), b=passes(75, 100, missing=10))
    whole, cut = lab.table("scores")
    assert (whole["worst"], whole["score"], whole["best"]) == (0.8, 0.8, 0.8)
    assert (cut["worst"], cut["score"], cut["best"]) == approx((0.75, 75 / 90, 0.85))
    # Wilson's limits for 75 and for 85 of 100, from statsmodels.
    assert (cut["outer_low"], cut["outer_high"]) == approx((0.656955, 0.906940), abs=1e-6)
    assert "0.750  0.850" in lab("scores", "--subject", "b").stdout
    assert "worst" not in lab("scores", "--subject", "a").stdout
    for threshold, status in ((0.75, 0), (0.751, 5), (0.85, 5), (0.851, 1)):
        told = lab("scores", "--subject", "b", "--fail-below", threshold, status=status).stderr
        assert len(told.splitlines()) == 1
    row = compared(lab, "--margin", 0.05)
    assert (row["outer_low"], row["outer_high"]) == approx((-0.098961, 0.098961), abs=1e-6)
    assert (row["worst"], row["best"], row["verdict"]) == (-0.05, 0.05, "inconclusive")
    assert "10 scores are missing" in lab(*REGRESSION, status=5).stderr

    lab("publish", "spring", "--author", "lead")
    assert [(r["worst"], r["best"]) for r in lab.table("publications")] == [
        (0.8, 0.8),
        (0.75, 0.85),
    ]
    lab("verify")


@pytest.mark.parametrize(("rules", "status"), [(None, 5), ({"scale": {"min": 0, "max": 1}}, 1)])
def test_two_low_grades_do_not_prove_that_the_missing_ones_are_at_most_1(lab, rules, status):
    load(lab, rules, a=[0, 1, *[None] * 38])
    lab("scores", "--fail-below", 5, status=status)


def test_gaps_are_filled_episode_by_episode_and_weighted_as_usual(lab):
    rows = ["p,x,1,10", "p,x,2,", "q,x,1,4", "q,x,2,4", "r,y,1,", "r,y,2,"]
    table(lab, ["item,domain,repeat,score", *rows], {"scale": TEN, "weighting": {"x": 3, "y": 1}})
    row = lab.score()
    assert row["score"] == 7
    assert row["worst"] == approx(0.75 * (5.5 + 4) / 2 + 0.25 * 1)
    assert row["best"] == approx(0.75 * 7 + 0.25 * 10)
    x, y = lab.table("scores", "--by", "domain")
    assert (x["worst"], x["best"], y["worst"], y["best"]) == (4.75, 7, 1, 10)


def test_what_a_person_voided_is_no_gap_but_what_a_source_voided_is(lab):
    rows = ["a,p,answered,1", "a,q,answered,0", "a,r,void,1", "a,s,answered,1"]
    table(lab, ["subject,item,status,score", *rows, *(f"b,{i},answered,1" for i in "pqrs")])
    lab("void", "--run", "a", "--item", "q", *WHO)
    row = lab.score("--subject", "a")
    assert (row["gaps"], row["worst"], row["best"]) == (1, approx(2 / 3), 1)
    row = compared(lab)
    assert (row["n"], row["gaps"], row["best"]) == (2, 1, approx(1 / 3))
    assert "a person voided, left out of both sides: 1" in row["notes"]


def test_without_a_range_a_gap_could_hide_anything(lab):
    load(lab, a=[7, 8, 9], b=[7, 8, None])
    whole, cut = lab.table("scores")
    assert (whole["worst"], cut["worst"], cut["best"]) == (None, None, None)
    assert "declaring a `scale`" in whole["notes"]
    lab("scores", "--subject", "a", "--fail-below", 8)
    assert "`scale`" in lab("scores", "--subject", "b", "--fail-below", 0, status=5).stderr
    assert "`scale`" in lab(*REGRESSION, status=5).stderr


@pytest.mark.parametrize("measured", [0, 1])
def test_no_gate_passes_when_nearly_every_call_failed(lab, measured):
    load(lab, a=passes(100, 100), b=passes(measured, 100, missing=100 - measured))
    assert "`exclusions`" in lab("scores", "--fail-below", 0.95, status=5).stderr
    assert "`exclusions`" in lab(*REGRESSION, status=5).stderr
    lab(*REGRESSION, "--fail-on-low-coverage", status=1)


def test_a_failure_comes_before_an_open_question(lab):
    load(lab, a=passes(5, 10), b=passes(1, 10, missing=9))
    assert "0.5 is below 0.9" in lab("scores", "--fail-below", 0.9, status=1).stderr


def test_reworded_prompts_are_gaps_on_both_sides(lab, endpoint):
    def run(score, reworded):
        items = [
            {"id": f"i{n}", "turns": [f"{'Ask' if n < reworded else 'Question'} {n}."]}
            for n in range(200)
        ]
        for item in items:
            item["checklist"] = [{"point": "Agrees", "contains": "yes"}]
        endpoint.handler = lambda request: "yes" if score(said(request)) else "no"
        model = {"api": "openai-chat", "base_url": endpoint.url, "model": "m"}
        study = {"name": "s", "battery": {"name": "b", "items": items}, "subjects": ["bot"]}
        lab("run", lab.write("s.yaml", study | {"models": {"bot": model}, "rules": "strict@1"}))

    run(lambda _: True, reworded=0)
    run(lambda prompt: prompt.startswith("Question"), reworded=197)
    first, second = lab.table("scores")
    assert (first["score"], second["score"]) == (100, 1.5)
    # All or nothing, so these are 200 passes: Wilson's lower limit is n / (n + z²).
    assert first["ci_low"] == approx(100 * 200 / (200 + 1.959964**2))
    gate = ("compare", "bot@all", "bot@latest", "--fail-on-regression")
    assert "--shared-items" in lab(*gate, status=5).stderr
    row = compared(lab, sides=gate[1:3])
    assert (row["n"], row["delta"], row["left_out"], row["gaps"]) == (3, 0, 197, 2 * 197)
    lab(*gate, "--shared-items")


def test_ten_items_do_not_speak_for_a_hundred(lab):
    load(lab, a=passes(100, 100), b=passes(10, 10))
    lab(*REGRESSION, status=5)
    assert (compared(lab)["worst"], compared(lab)["best"]) == (-0.9, 0)
    lab(*REGRESSION, "--shared-items")


def test_ten_of_ten_falling_to_seven_is_inconclusive(lab):
    load(lab, a=passes(10, 10), b=passes(7, 10))
    row = compared(lab)
    assert (row["ci_low"], row["ci_high"]) == approx((-0.586714, 0.086714), abs=1e-6)
    assert (row["verdict"], row["regression"]) == ("inconclusive", False)
    told = lab(*REGRESSION, status=5).stderr
    assert "up to 0.587 is not ruled out" in told and "More items" in told
    lab(*REGRESSION, "--margin", 0.58, status=5)
    lab(*REGRESSION, "--margin", 0.59)


@pytest.mark.parametrize(("items", "margin", "status"), [(10, 0.05, 5), (100, 0.03, 0)])
def test_a_margin_asks_for_proof_even_where_nothing_changed(lab, items, margin, status):
    load(lab, a=passes(items, items), b=passes(items, items))
    lab(*REGRESSION)
    lab(*REGRESSION, "--margin", margin, status=status)


@pytest.mark.parametrize(("fell", "status"), [(4, 0), (5, 5), (14, 1)])
def test_the_default_gate_passes_a_difference_inside_the_drift_margin(lab, fell, status):
    # Three items rise, so that a net fall of five may be chance.
    load(lab, a=[0] * 3 + [1] * 97, b=[1] * 3 + [0] * (3 + fell) + [1] * (94 - fell))
    lab(*REGRESSION, status=status)


def test_a_difference_with_no_interval_is_never_worse(lab):
    load(lab, a=[7, 8, 9], b=[5, 6, 7])
    row = compared(lab)
    assert (row["delta"], row["ci_high"], row["verdict"]) == (-2, None, "inconclusive")


def test_each_of_ten_metrics_gets_a_tenth_of_the_chance_to_fail(lab):
    changes = [-1] * 7 + [0] * 93
    assert padded(changes, -1, 1)[1] < 0 < padded(changes, -1, 1, tail=0.0025)[1]
    names = [f"m{n}" for n in range(10)]
    rows = [f"a,i{n}{',1' * 10}" for n in range(100)]
    rows += [f"b,i{n},{1 + change}{',1' * 9}" for n, change in enumerate(changes)]
    flags = [word for name in names for word in ("--score", name)]
    table(lab, [f"subject,item,{','.join(names)}", *rows], None, *flags)
    lab(*REGRESSION, status=5)
    lab(*REGRESSION, "--metric", "m0", status=1)
    lab(*REGRESSION, "--metric", "m1", "--metric", "m2")


def test_graded_intervals_stay_in_range_and_never_vanish(lab):
    load(lab, {"scale": {"min": 0, "max": 100}}, a=[100, 100, 5], b=[0, 100, 100], c=[100] * 30)
    row = compared(lab)
    assert (row["ci_low"], row["ci_high"]) == approx(padded([-100, 0, 95], -100, 100))
    row = lab.score("--subject", "c")
    assert (row["ci_low"], row["ci_high"]) == approx((90.8466, 100), abs=1e-4)


def test_runs_that_drew_from_a_pool_are_compared_unpaired(lab):
    lab("init", "pool", "--template", "checklist")
    lab("run", "pool/study.yaml", "--times", 3)
    first, second, last = (row["run"] for row in lab.table("runs"))
    row = compared(lab, sides=("helper@all", "helper@latest"))
    assert (row["run_a"], row["run_b"]) == (f"{first} {second}", last)
    assert (row["paired"], row["gaps"], row["regression"]) == (False, 0, False)
    scores = {row["run"]: row["uncapped"] for row in lab.table("scores")}
    assert compared(lab, sides=(first, last))["delta"] == approx(scores[last] - scores[first])
    assert "pool" in lab("compare", first, last, "--by", "item", status=2).stderr


def test_an_item_that_left_the_pool_is_a_gap(lab, endpoint):
    lab("run", lab.study(endpoint.url, worths=[5] * 8, battery={"draw": 4}))
    lab("run", lab.study(endpoint.url, worths=[6] * 8, battery={"draw": 4}))
    row = compared(lab, sides=("central@all", "central@latest"))
    assert (row["delta"], row["gaps"], row["verdict"]) == (1, 8, "inconclusive")


@pytest.mark.parametrize(("draw", "status"), [(3, 5), (4, 0)])
def test_a_far_smaller_draw_does_not_pass_without_proof(lab, endpoint, draw, status):
    for size in (8, draw):
        lab("run", lab.study(endpoint.url, worths=[5] * 10, battery={"draw": size}))
    told = lab("compare", "central@all", "central@latest", "--fail-on-regression", status=status)
    assert ("B drew only 3 items, and A 8" in told.stderr) == bool(status)


def test_an_unpaired_difference_is_over_the_domains_that_both_measured(lab):
    rows = [*["a,easy,1", "a,hard,0", "b,easy,1", "b,hard,"] * 5]
    table(lab, ["subject,domain,score", *rows], {"weighting": "domain"})
    row = compared(lab)
    assert (row["score_a"], row["delta"], row["worst"], row["best"]) == (1, 0, 0, 0.5)
    assert "only one side measured, left out of the difference: 1" in row["notes"]


def test_several_runs_on_a_side_are_repeats_of_its_items(lab):
    rows = [
        f"bot,r{run},i{n},{score}"
        for run, s in enumerate(["24", "46", "99"])
        for n, score in enumerate(s)
    ]
    table(lab, ["subject,run,item,score", *rows], {"scale": TEN})
    row = compared(lab, sides=("bot@all", "bot@latest"))
    assert (row["score_a"], row["score_b"], row["n"]) == (4, 9, 2)
    assert (row["ci_low"], row["ci_high"]) == approx(padded([6, 4], -9, 9))
    assert "same run" in lab("compare", "r2", "bot@latest", "--fail-on-regression", status=5).stderr


def test_only_judges_who_count_for_both_sides_are_used(lab, endpoint):
    lab("run", lab.study(endpoint.url, subjects={"central": "Central", "north": "North"}))
    # The subjects said the same. Only the substitute who sits for one of them is harsher.
    assert [row["score"] for row in lab.table("scores")] == approx([16 / 3, 16 / 3 - 0.5])
    row = compared(lab, sides=("central", "north"))
    assert (row["delta"], row["judges"]) == (0, "je, js, jw")
    assert "judged by je, js, jw" in lab("compare", "central", "north").stdout


def test_with_no_judge_in_common_there_is_no_verdict(lab):
    rules = {"recusal": "same_company", "empty_seat": "shrink", "scale": TEN}
    rules["companies"] = {"A": ["a", "ja"], "B": ["b", "jb"]}
    rows = [f"{s},i{n},{j},5" for s in "ab" for n in range(3) for j in ("ja", "jb")]
    table(lab, ["subject,item,judge,score", *rows], rules)
    assert "no judge counts for both" in lab(*REGRESSION, status=5).stderr


def test_recusal_does_not_reverse_a_comparison_on_mentalalign(lab, public_data):
    with (public_data / "ratings/mentalalign/mentalalign_long.csv").open() as file:
        rows = [r for r in csv.DictReader(file) if r["subject"] in ("claude", "gpt4omini")]
    rules = {"recusal": "same_company", "empty_seat": "shrink", "one_seat_per_company": False}
    rules |= {"seats": ["claude", "gemini", "gpt-4o", "o4-mini"], "scale": {"min": 1, "max": 5}}
    rules["companies"] = {"Anthropic": ["claude"], "Google": ["gemini"], "OpenAI": ["gpt*", "o4*"]}
    lines = [f"{r['subject']},{r['ConvID']},{r['rater']},{r['Guidance']}" for r in rows]
    table(lab, ["subject,item,judge,score", *lines], rules)
    claude, mini = (row["score"] for row in lab.table("scores"))
    assert mini - claude == approx(-0.051, abs=2e-3)
    row = compared(lab, sides=("claude", "gpt4omini"))
    assert (row["delta"], row["judges"]) == (approx(0.095, abs=5e-4), "gemini")


@pytest.mark.parametrize("prompts", [True, False])
def test_sorting_a_table_without_items_changes_no_verdict(lab, prompts):
    a = [(f"Question {n}", n % 10 + 1) for n in range(30)]
    b = [(prompt, max(score - 2, 1)) for prompt, score in a]
    found = []
    for order in (b, sorted(b, key=lambda row: -row[1])):
        lab.ledger = lab.folder / f"{len(found)}.db"
        rows = [f"{s},{p},{score}" for s, side in (("a", a), ("b", order)) for p, score in side]
        table(lab, [f"subject,{'prompt' if prompts else 'note'},score", *rows], {"scale": TEN})
        row = compared(lab)
        found.append((row["delta"], row["ci_low"], row["ci_high"], row["verdict"], row["paired"]))
    assert found[0] == found[1]
    assert found[0][3:] == (("worse", True) if prompts else ("worse", False))
    if prompts:
        assert found[0][1:3] == approx(
            padded([y[1] - x[1] for x, y in zip(a, b, strict=True)], -9, 9)
        )


def test_a_shorter_table_without_items_has_gaps(lab):
    table(lab, ["subject,score", *["a,1"] * 100, *["b,1"] * 10])
    assert compared(lab)["gaps"] == 90
    lab(*REGRESSION, status=5)


def test_rows_that_share_a_prompt_are_missed_when_a_table_lacks_them(lab):
    rows = [f"a,What is shown?,{score}" for score in passes(80, 100)]
    table(lab, ["subject,prompt,score", *rows, *["b,What is shown?,1"] * 3])
    row = compared(lab)
    assert (row["gaps"], row["worst"]) == (97, approx(0.03 - 0.8))
    assert "--shared-items" in lab(*REGRESSION, status=5).stderr
    lab(*REGRESSION, "--shared-items")


def test_paired_items_with_different_prompts_are_counted(lab):
    rows = ["a,1,One?,1", "a,2,Two?,1", "a,3,Three?,0", "b,1,One? ,1", "b,2,Deux?,1", "b,3,,0"]
    table(lab, ["subject,item,prompt,score", *rows])
    assert compared(lab)["different_prompts"] == 1
    assert "recorded prompts differ: 1" in lab("compare", "a", "b").stdout


def test_by_item_lists_the_largest_fall_first(lab):
    load(lab, {"scale": TEN}, a=[5, 9, 4, 8, 3], b=[5, 2, 6, 7, None])
    rows = lab.table("compare", "a", "b", "--by", "item")
    assert [(r["item"], r["delta"]) for r in rows] == [("i1", -7), ("i3", -1), ("i0", 0), ("i2", 2)]
    told = lab("compare", "a", "b", "--by", "item").stdout
    assert "i0" not in told and "1 of 4 paired scores are the same" in told


def test_a_run_that_was_voided_whole_is_named_as_the_cause(lab):
    load(lab, a=[1, 0], b=[1, 0])
    lab("void", "--run", "b", *WHO)
    assert "record another run" in lab(*REGRESSION, status=5).stderr


def test_low_coverage_without_a_gap_names_the_domain_and_the_cure(lab):
    rows = ["a,2026-01-01,p,x,1", "a,2026-01-01,q,y,1", "b,2026-01-01,p,x,1"]
    table(lab, ["subject,time,item,domain,score", *rows], {"weighting": {"x": 1, "y": 1}})
    told = "1 of 1 measured, and none in the weighted domain y: plan items there"
    assert told in lab("drift", "--subject", "b", "--fail-on-drift", status=5).stderr
    assert told in compared(lab)["notes"]


def test_a_panel_of_one_drawn_judge_is_named_as_the_cause_of_its_gaps(lab):
    rules = {"recusal": "same_company", "scale": TEN, "panel_size": 1}
    rules["companies"] = {"A": ["a", "ja"], "B": ["b", "jb"], "C": ["jc"]}
    rows = [f"{s},i{n},{j},5" for s in "ab" for n in range(30) for j in ("ja", "jb", "jc")]
    table(lab, ["subject,item,judge,score", *rows], rules)
    assert "raise `panel_size`" in lab(*REGRESSION, status=5).stderr


def test_truncation_can_count_as_wrong_while_outages_are_left_out(lab, endpoint):
    def answer(request):
        if said(request).startswith("Question 0"):
            return completion("My answer", finish="length")
        return Response(400) if said(request).startswith("Question 1") else panel(request)

    endpoint.handler = answer
    lab("run", lab.study(endpoint.url, rules={"unmeasured": {"truncated": "lowest"}}))
    row = lab.score()
    assert (row["score"], row["measured"], row["not_measured"]) == ((1 + 8) / 2, 2, 1)
    assert "(truncated) count as the lowest" in row["relaxed"]
    assert lab.events("rules.adopted")[0]["data"]["format"] == 2
    lab("replay", row["run"])
    lab("report", "report.html")


def test_latest_gates_on_the_last_run_alone(lab):
    rows = ["bot,new,2026-03-01,p,90", "bot,old,2026-01-01,p,70", "other,old,2026-01-01,p,85"]
    table(lab, ["subject,run,time,item,score", *rows])
    lab("scores", "--subject", "bot", "--fail-below", 80, status=1)
    lab("scores", "--subject", "bot", "--latest", "--fail-below", 80)
    assert lab.score("--run", "bot@latest")["score"] == 90
    assert [row["score"] for row in lab.table("scores", "--latest")] == [90, 85]
    assert len(lab.table("runs", "--run", "bot@all")) == 2
    size = [event["type"] for event in lab.events()].index("run.finished") + 1
    assert lab.score("--latest", "--subject", "bot", "--as-of", size)["score"] == 70


@pytest.mark.parametrize("role", ["subject", "battery"])
def test_a_shared_label_hides_no_run_from_a_gate(lab, role):
    right = {"main,big": 18, "main,small": 4, "pr,big": 2, "pr,small": 19}
    rows = [f"{run},i{n},{int(n < k)}" for run, k in right.items() for n in range(20)]
    table(lab, [f"run,{role},item,score", *rows])
    lab("scores", "--run", "pr@latest", "--fail-below", 0.8, status=1)
    for which in ("", "@latest", "@all"):
        gate = ("compare", f"main{which}", f"pr{which}", "--fail-on-regression")
        assert f"--{role}" in lab(*gate, status=2).stderr
        lab(*gate, f"--{role}", "big", status=1)


def test_escalated_and_settled_episodes_count_for_agreement(lab):
    grades = [(2, 3), (5, 5), (9, 8), (1, 9), (7, 7), (10, 3)]
    lines = ["item,j,k", *(f"i{n},{j},{k}" for n, (j, k) in enumerate(grades))]
    flags = ("--judge-column", "j", "--judge-column", "k")
    table(lab, lines, {"scale": TEN, "escalation": {"spread": 3}}, *flags)
    lab("review", "--run", "t", "--item", "i3", "--score", 5, *WHO)
    row, everyone = lab.score(), lab.score("--rules", "strict@1")
    assert (row["measured"], row["settled"], row["escalated"]) == (5, 1, 1)
    assert row["icc_2_k"] == approx(everyone["icc_2_k"])
    assert {found["n"] for found in lab.table("reliability")} == {6}


def test_a_protected_weighting_leaves_a_gate_unchecked(lab):
    rows = [f"{s},i{n},{'xyz'[n % 3]},{n % 2}" for s in "ab" for n in range(9)]
    rules = {"weighting": {"x": 1, "y": 2, "z": 4}, "protected": ["weighting"]}
    table(lab, ["subject,item,domain,score", *rows], rules)
    lab("bundle", "b.zip")
    lab("scores", "--fail-below", 0, "--ledger", "b.zip", status=4)
    lab(*REGRESSION, "--ledger", "b.zip", status=4)
    assert (
        json.loads(lab("scores", "--format", "json", "--ledger", "b.zip").stdout)[0]["worst"]
        is None
    )
