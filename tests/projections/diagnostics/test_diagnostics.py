import json

import numpy as np
import pandas as pd
import pingouin
import pytest
import yaml
from pytest import approx

from support.lab import panel


def by_target(lab, check, *flags, column="value"):
    return {
        row["target"]: row[column] for row in lab.table("diagnostics", "--check", check, *flags)
    }


def load(lab, header, rows, *flags, name="table.csv"):
    lines = [header, *(",".join(map(str, row)) for row in rows)]
    lab("import", lab.write(name, "\n".join(lines) + "\n"), *flags)


@pytest.fixture
def rated(lab):
    """Six subjects by twelve items by three judges. `a` is harsh, and favours subject 0."""
    random = np.random.RandomState(1)
    grades = random.normal(5, 1, (6, 1, 1)) + random.normal(size=(6, 12, 1))
    grades = grades + random.normal(0, 0.3, (6, 12, 3)) + [-1, 0, 0]
    grades[0, :, 0] += 2
    rows = [(f"s{s}", f"i{i}", "abh"[j], grade) for (s, i, j), grade in np.ndenumerate(grades)]
    load(lab, "subject,item,judge,score", rows)
    return grades


def test_a_recorded_panel_with_recusal_a_failure_and_a_struck_item(lab, endpoint):
    def handler(request):
        failing = request.model == "js" and "worth 3" in str(request.json)
        return "no verdict" if failing else panel(request)

    endpoint.handler = handler
    lab("run", lab.study(endpoint.url, subjects={"central": "Central", "north": "North"}))
    # The leanings are 1, 0, 0, -1 and -1, each set against the mean of the other four.
    expected = {"jn": 1.5, "js": 0.25, "je": 0.25, "jw": -1, "jr": -1}
    assert by_target(lab, "severity") == approx(expected)
    assert by_target(lab, "own_company")["jn"] == 0
    assert by_target(lab, "own_company", column="n")["jn"] == 3
    assert by_target(lab, "failure_rate") == dict.fromkeys(expected, 0) | {"js": approx(1 / 3)}
    assert (
        "only consistency"
        in lab("diagnostics", "--reference", "je", "--independent", status=2).output
    )
    lab("void", "--subject", "central", "--item", "i0", "--reason", "flawed", "--author", "me")
    assert by_target(lab, "failure_rate")["js"] == approx(1 / 5)


def test_favour_needs_companies_and_works_in_a_preview(lab, rated):
    assert all("unknown" in why for why in by_target(lab, "own_company", column="reason").values())
    rules = {"name": "c", "version": "1", "recusal": "none", "companies": {"A": ["a", "s0"]}}
    flags = "--rules", lab.write("c.yaml", rules)
    deviation = rated[:, :, 0] - rated[:, :, 1:].mean(axis=2)
    assert by_target(lab, "severity", *flags)["a"] == approx(deviation[1:].mean())
    favour = deviation[0].mean() - deviation[1:].mean()
    assert by_target(lab, "own_company", *flags) == {"a": approx(favour), "b": None, "h": None}


def test_length_comes_from_the_text_and_unanswered_episodes_are_in_nothing(lab):
    rows = [
        ("s", f"i{n}", judge, 1 + (n / 2 if judge == "a" else 0), "x" * 2**n, "ok")
        for n in range(1, 7)
        for judge in "ab"
    ]
    rows += [("s", "i9", "a", 0, "x", "error"), ("s", "i9", "b", 9, "x", "error")]
    load(lab, "subject,item,judge,score,response,status", rows, "--rules", "as-recorded@1")
    assert by_target(lab, "length") == approx({"a": 0.5, "b": -0.5})
    assert by_target(lab, "disagreement") == {"i6": 3, "i5": 2.5, "i4": 2, "i3": 1.5, "i2": 1}


def reference_icc(table, kind):
    long = pd.DataFrame([(*at, v) for at, v in np.ndenumerate(table)], columns=["t", "r", "v"])
    return pingouin.intraclass_corr(long, "t", "r", "v")["ICC"][kind - 1]


def test_agreement_with_a_reference_matches_pingouin(lab, rated):
    rows = lab.table("diagnostics", "--check", "reference", "--reference", "h")
    assert len(rows) == 12
    ours = {"a": rated[..., 0], "b": rated[..., 1], "(panel)": rated[..., :2].mean(axis=2)}
    for row in rows:
        pairs = np.stack([ours[row["target"]], rated[..., 2]], axis=2)
        table = pairs.mean(axis=1) if row["over"] == "subjects" else pairs.reshape(-1, 2)
        assert row["value"] == approx(reference_icc(table, int(row["statistic"][4])))
        assert row["ci_low"] < row["value"] < row["ci_high"]
        assert (row["n"], row["evidence"]) == (len(table), "consistency")
    assert "bears on validity" in lab("diagnostics", "--reference", "h", "--independent").stdout
    few = lab("diagnostics", "--reference", "h", "--subject", "s1", "--subject", "s2").stdout
    assert "too few subjects to say: 2" in few


def test_the_present_panel_size_gives_the_reliability_table(lab, rated):
    reliability = {row["statistic"]: row["value"] for row in lab.table("reliability")}
    sizes, one = by_target(lab, "panel_size"), reliability["icc_2_1"]
    assert (sizes["1 judge"], sizes["3 judges"]) == approx((one, reliability["icc_2_k"]))
    assert sizes["6 judges"] == approx(6 * one / (1 + 5 * one))


def test_repeats_runs_and_domains(lab):
    random = np.random.RandomState(2)
    scores = random.normal(size=(5, 1, 1, 1)) + random.normal(size=(5, 1, 8, 1))
    scores = scores + random.normal(size=(5, 2, 8, 3))
    rows = [
        (f"s{s}", f"r{s}{run}", f"i{i}", "pq"[i // 4], repeat + 1, score)
        for (s, run, i, repeat), score in np.ndenumerate(scores)
    ]
    load(lab, "subject,run,item,domain,repeat,score", rows)
    rows = lab.table("diagnostics")
    found = {(row["target"], row["statistic"]): row["value"] for row in rows}
    assert found["s0", "between_repeats"] == approx(reference_icc(scores[0].reshape(-1, 3), 1))
    assert found["s0", "between_runs"] == approx(reference_icc(scores[0].mean(axis=2).T, 1))
    assert found[None, "between_runs"] == approx(reference_icc(scores.mean(axis=(2, 3)), 1))
    halves = scores[:, :, :4].mean(axis=(1, 2, 3)), scores[:, :, 4:].mean(axis=(1, 2, 3))
    assert found["p ~ q", "r"] == approx(np.corrcoef(*halves)[0, 1])
    assert found["domains", "factors"] is None


def test_an_absent_row_is_a_failure_just_as_a_blank_score_is(lab):
    rows = [("s", f"i{i}", j, i) for i in range(4) for j in "abc" if (i, j) != (0, "a")]
    rows[0] = ("s", "i0", "b", "")
    load(lab, "subject,item,judge,score", rows)
    assert by_target(lab, "failure_rate") == {"a": 1 / 4, "b": 1 / 4, "c": 0}


def test_each_set_up_of_one_name_has_a_retest_row_of_its_own(lab):
    scores = np.random.RandomState(4).normal(size=(3, 6, 2))
    setups = [("s", "m", 0), ("s", "m", 0.7), ("t", "m", 0)]
    rows = [(*setups[s], f"r{s}", i, r + 1, v) for (s, i, r), v in np.ndenumerate(scores)]
    load(lab, "subject,model,temperature,run,item,repeat,score", rows)
    names = ["s (temperature 0)", "s (temperature 0.7)", "t"]
    expected = {name: reference_icc(own, 1) for name, own in zip(names, scores, strict=True)}
    assert by_target(lab, "retest") == approx(expected)


def test_set_ups_that_differ_only_in_their_prompt_are_told_apart(lab, endpoint):
    for system in ("Be brief.", "Be kind."):
        study = yaml.safe_load(lab.study(endpoint.url, repeats=2).read_text())
        study["models"]["central"]["system"] = system
        lab("run", lab.write("study.yaml", study))
    assert [*by_target(lab, "retest")] == ["central (edition 1)", "central (edition 2)"]


def test_two_factors_among_metrics(lab):
    random = np.random.RandomState(3)
    scores = random.normal(size=(60, 2))[:, [0, 0, 1, 1]] + random.normal(0, 0.4, (60, 4))
    flags = [word for name in "pqrt" for word in ("--score", name)]
    load(lab, "subject,item,p,q,r,t", [("s", i, *row) for i, row in enumerate(scores)], *flags)
    assert by_target(lab, "factors", column="note") == {"metrics": "(p, q); (r, t)"}
    found = by_target(lab, "correlation", "--metric", "p", "--metric", "r")
    assert found == {"p ~ r": approx(np.corrcoef(scores.T)[0, 2])}


def test_escalated_episodes_stay_in_and_a_total_is_not_set_against_its_parts(lab):
    rows = [("s", f"i{i}", j, 1 + i * (j == "a"), 5 - i // 2) for i in range(5) for j in "ab"]
    load(lab, "subject,item,judge,p,q", rows, "--score", "p", "--score", "q")
    rules = {"name": "w", "version": "1", "recusal": "none", "scale": {"min": 1, "max": 5}}
    rules |= {"weights": {"p": 1, "q": 3}, "escalation": {"spread": 3}}
    flags = "--rules", lab.write("w.yaml", rules)
    assert by_target(lab, "disagreement", *flags, "--metric", "p")["i4"] == 4
    assert by_target(lab, "correlation", *flags, column="n") == {"p ~ q": 4}
    assert "score" in {row["metric"] for row in lab.table("diagnostics", *flags)}


def test_the_panel_s_agreement_is_that_of_reliability_before_and_after_a_ruling(lab):
    grades = np.array([[1, 1], [2, 3], [5, 5], [4, 3], [1, 5], [5, 1], [2, 2]])
    rules = {"name": "e", "version": "1", "recusal": "none", "scale": {"min": 1, "max": 5}}
    path = lab.write("e.yaml", rules | {"escalation": {"spread": 3}})
    rows = [(f"i{i}", "ab"[j], grade) for (i, j), grade in np.ndenumerate(grades)]
    load(lab, "item,judge,score", rows, "--rules", path)
    for escalated in (2, 1):
        assert lab.score()["escalated"] == escalated
        assert by_target(lab, "panel_size")["1 judge"] == approx(reference_icc(grades, 2))
        assert lab.score()["icc_2_1"] == approx(reference_icc(grades, 2))
        if escalated == 2:
            lab(
                "review",
                "--item",
                "i4",
                "--score",
                3,
                "--author",
                "lead",
                "--reason",
                "Between them",
            )


def test_a_spread_keeps_its_interval_within_the_scale(lab):
    spreads = {"alike": (4, 4, 4), "wide": (0, 4, 4)}
    rows = [
        (item, repeat, judge, 1 + spread * (judge == "a"))
        for item, each in spreads.items()
        for repeat, spread in enumerate(each)
        for judge in "ab"
    ]
    rules = {"name": "e", "version": "1", "recusal": "none", "scale": {"min": 1, "max": 5}}
    load(lab, "item,repeat,judge,score", rows, "--rules", lab.write("e.yaml", rules))
    found = lab.table("diagnostics", "--check", "disagreement")
    for row, each in zip(found, spreads.values(), strict=True):
        padded = np.array([*each, 0, 4])
        low = padded.mean() - 1.959964 * padded.std() / 5**0.5
        assert (row["ci_low"], row["ci_high"]) == approx((low, 4), abs=1e-6)


def test_instruments_are_not_pooled(lab):
    rows = [("s", v, i, j, 5 + v * (j == "a")) for v in (1, 2) for i in range(3) for j in "ab"]
    load(lab, "subject,battery_version,item,judge,score", rows)
    rows = lab.table("diagnostics", "--check", "severity")
    assert sorted(row["value"] for row in rows if row["target"] == "a") == approx([1, 2])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--check", "bias"], "The checks are severity"),
        (["--check", "reference"], "needs --reference"),
        (["--independent"], "Name one with --reference"),
        (["--reference", "nobody"], "has the judge 'nobody'"),
        (["--metric", "scor"], "has the metric 'scor'"),
    ],
)
def test_bad_flags(lab, rated, flags, message):
    assert message in lab("diagnostics", *flags, status=2).output


def test_mentalalign_reproduces_the_papers_iccs(lab, public_data):
    table = "ratings/mentalalign/mentalalign_long.csv"
    expected = json.loads((public_data / "expected.json").read_text())
    expected = expected[table]["published_icc"]["by_judge"]
    scores = [word for metric in expected["claude"] for word in ("--score", metric)]
    lab(
        "import", public_data / table, "--column", "item=ConvID", "--column", "judge=rater", *scores
    )
    companies = {
        "claude": ["claude"],
        "gemini": ["gemini"],
        "gpt-4o": ["gpt-4o", "gpt4o"],
        "mini": ["o4-mini", "gpt4omini"],
        "others": ["ds_*", "llama_3", "qwen_*", "original"],
    }
    rules = {"name": "paper", "version": "1", "seats": list(expected), "empty_seat": "shrink"}
    rules = lab.write("paper.yaml", rules | {"companies": companies})
    rows = lab.table(
        "diagnostics", "--rules", rules, "--check", "reference", "--reference", "human"
    )
    rows = [row for row in rows if row["over"] == "subjects" and row["target"] in expected]
    assert len(rows) == 4 * 7 * 2
    for row in rows:
        paper = expected[row["target"]][row["metric"]][f"published_ICC({row['statistic'][4]},1)"]
        assert (row["value"], row["n"]) == (approx(paper, abs=0.005), 9)
