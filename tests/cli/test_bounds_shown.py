"""Wherever a score is shown, so are its worst and best, if they differ from it."""

import re
from html import unescape
from pathlib import Path

import pytest

from support.lab import panel, said
from support.report import report
from support.viewer import get, numbers, rows, serve

WHY = ("--reason", "because", "--author", "lead")
PASS_FAIL = {"seats": None, "substitutes": None, "recusal": "none", "scale": {"min": 0, "max": 1}}


def outcomes(passed, failed, lost):
    return ["1,ok"] * passed + ["0,ok"] * failed + [",truncated"] * lost


def record(lab, runs, name="t.csv", **rules):
    """Each run is a label, and a score and status for each item."""
    lines = [
        f"bot,{label},2026-01-0{day},q{item},d{item % 2},{outcome}"
        for day, (label, found) in enumerate(runs.items(), 1)
        for item, outcome in enumerate(found)
    ]
    table = lab.write(name, "\n".join(["subject,run,time,item,domain,score,status", *lines]))
    return lab("import", table, "--rules", lab.rules(**PASS_FAIL | rules))


def line(output, start):
    return " ".join(next(each for each in output.splitlines() if start in each).split())


def restate_as_wrong(lab):
    lowest = lab.rules("two.yaml", **PASS_FAIL, version="2", unmeasured="lowest")
    return lab("restate", lowest, *WHY)


def test_the_terminal_has_them_beside_75_right_of_100_with_10_cut_off(lab):
    imported = record(lab, {"cut": outcomes(75, 15, 10)})
    assert re.search(r"0\.833 \[.*\] 0\.750 0\.850 90 90/100", line(imported.stdout, "90/100"))
    assert "worst 0.750 and best 0.850, whatever is in its 10 gaps" in lab("explain").stdout
    lab("publish", "p", "--allow-low-coverage")
    for output in (restate_as_wrong(lab), lab("restatements")):
        assert "0.833 0.750 0.750 0.850 → 0.750 10" in line(output.stdout, "unmeasured (10)")
    assert "worst" not in lab("explain").stdout + lab("scores").stdout
    lab("restate", lab.rules("three.yaml", **PASS_FAIL, version="3"), *WHY)
    assert line(lab("publications").stdout, "0.833").endswith("same")
    lab("void", "--battery", "t", "--item", "q99", *WHY)
    # The score stays, but the plan has 99 items and 9 gaps.
    assert line(lab("publications").stdout, "0.833").endswith(f"0.833 {75 / 99:.3f} {84 / 99:.3f}")


def test_a_corrected_import_has_them_before_and_after(lab, first_release):
    # Of its two replies one is right. The first release read the empty one as wrong.
    log = Path(__file__).parents[1] / "compatibility/misread/inspect-no-content/log.json"
    first_release("import", log)
    lab("import", log)
    (row,) = lab.table("restatements")
    assert [row[name] for name in ("before", "worst_before", "best_before")] == [0.5, 0.5, 0.5]
    assert [row[name] for name in ("after", "worst_after", "best_after")] == [1, 0.5, 1]


def test_a_run_shows_them(lab, endpoint):
    endpoint.handler = lambda request: "" if "worth 8" in said(request) else panel(request)
    output = lab("run", lab.study(endpoint.url)).stdout
    assert f"{(3 + 5 + 1) / 3:.3f} {(3 + 5 + 10) / 3:.3f} 2 2/3" in line(output, "2/3")


@pytest.mark.parametrize(
    ("starts", "expected"),
    [
        ({0: "poor", 0.7: "good"}, "good"),
        ({0: "poor", 0.75: "good", 0.86: "fine"}, "good"),
        ({0: "poor", 0.8: "good"}, "poor to good"),
        ({0: "poor", 0.8: "good", 0.85: "fine"}, "poor to fine"),
        ({0.8: "good"}, "no band to good"),
        ({0.84: "good"}, "no band to good"),
    ],
)
def test_a_band_is_sure_only_if_both_bounds_are_in_it(lab, starts, expected):
    record(lab, {"cut": outcomes(75, 15, 10)}, bands={"tier": {"starts": starts}})
    row = lab.score()
    if " to " in expected:
        assert row["notes"] == f"its missing scores leave the tier open, from {expected}"
    else:
        assert (row["bands"], row["notes"]) == (f"tier: {expected} (provisional)", None)


def test_without_a_scale_a_gap_leaves_every_band_open(lab):
    bands = {"tier": {"starts": {0: "poor", 5: "good", 9: "fine"}}}
    record(lab, {"cut": ["6,ok", "7,ok", ",error"], "whole": ["6,ok"] * 3}, scale=None, bands=bands)
    cut, whole = lab.table("scores")
    assert cut["bands"] == whole["bands"] == "tier: good (provisional)"
    assert "tier open, from no band to fine" in cut["notes"] and "tier" not in whole["notes"]


def test_the_report_has_them_in_its_tables_and_its_plot(lab):
    record(lab, {"whole": outcomes(80, 20, 0)}, "first.csv")
    assert 'class="bounds"' not in (html := report(lab).html) and "pale bar" not in html
    record(lab, {"whole": outcomes(80, 20, 0), "cut": outcomes(75, 15, 10)})
    page = report(lab, "--battery", "t")
    assert "worst 0.750, best 0.850" in page.text["scores"]
    assert page.values("scores", "worst") == [0.75]
    assert page.values("scores_by_domain", "best") == [(38 + 5) / 50, (37 + 5) / 50]
    assert page.html.count('<line class="span" x1="75.0%" x2="85.0%"') == 1
    assert "pale bar" in page.text["scores"]


def test_the_viewer_has_them_on_both_sides_of_a_change(lab):
    record(lab, {"cut": outcomes(75, 15, 10)})
    restate_as_wrong(lab)
    with serve(lab.ledger) as client:
        (row,) = rows(client, "/changes?rules=r@1", "changes")
        assert (row["worst_here"][0], row["best_here"][0]) == ("0.75", "0.85")
        assert "worst_now" not in row
        page = get(client, f"/runs/{lab.score()['run']}?rules=r@1")
        assert numbers(page.tables["scores"], "best") == [0.85]
        assert numbers(page.tables["scores_by_domain"], "worst") == [38 / 50, 37 / 50]
        assert "0.850 → 0.750" in client.get("/tables/restatements").text


def test_the_viewer_gives_a_comparisons_verdict_and_reason_for_any_sides(lab):
    good, runs = outcomes(30, 0, 0), {"cut": outcomes(20, 0, 10), "bad": outcomes(5, 25, 0)}
    record(lab, {"first": good, "second": good, **runs})
    for name in "xy":
        table = lab.write(f"{name}.csv", "score\n1\n0\n1\n")
        lab("import", table, "--set", "battery=rows", "--set", f"subject={name}")
    with serve(lab.ledger) as client:
        for a, b, verdict in (
            ("first", "second", "no worse"),
            ("first", "cut", "inconclusive"),
            ("bot@all", "bot@latest", "worse"),
            ("x", "y", "no worse"),
        ):
            (row,), url = lab.table("compare", a, b), f"/compare?a={a}&b={b}"
            html, page = unescape(client.get(url).text), get(client, url)
            assert f">{verdict}</span> <b>score:</b> {row['why']}." in html
            assert html.count(row["why"]) == 1 and html.count(" selected>") >= 2
            assert ("no item has a difference of its own" in html) == (a == "x")
            assert ("items" in page.tables) == (a != "x")
            assert ("worst" in page.tables["compare"][0]) == (b in ("cut", "bot@latest"))
            for link in dict.fromkeys(page.links[:20]):
                assert not link.startswith("/") or client.get(link).status_code == 200, link


def test_the_drift_alarm_and_the_bounds_of_each_run_are_on_both_pages(lab):
    runs = {
        f"r{n}": outcomes(right, 100 - right, 0) for n, right in enumerate((80, 78, 82, 60, 61))
    }
    record(lab, runs | {"cut": outcomes(60, 35, 5)})
    page, raised = report(lab), ["false"] * 4 + ["true"] * 2
    assert [f[3] for f in page.figures if f[2] == "alarm"] == raised
    assert f"Raised by run {lab.score('--run', 'r4')['run']} of 2026-01-05" in page.text["drift"]
    assert page.values("drift", "alarm_delta") == [pytest.approx(0.605 - 0.8)]
    # They are the score's, and not those of the change beside it.
    assert page.values("drift", "worst") == [0.6]
    assert "0.632worst 0.600, best 0.650" in page.text["drift"]
    assert "last run of each battery" in report(lab, "--latest").text["cautions"]
    with serve(lab.ledger) as client:
        found = rows(client, "/tables/drift", "drift")
        assert [row["alarm"][0] for row in found] == raised and found[-1]["best"][0] == "0.65"


def test_what_a_person_settled_is_counted_on_every_page(lab, endpoint):
    def split(request):
        return (
            '{"score": 10}'
            if request.model == "jw" and "worth 3" in said(request)
            else panel(request)
        )

    endpoint.handler = split
    lab("run", lab.study(endpoint.url, rules={"escalation": {"spread": 4}}))
    assert "settled" not in report(lab).text["scores"]
    lab("review", "--run", "central", "--item", "i0", "--score", "score=4", *WHY)
    assert report(lab).values("scores", "settled") == [1]
    assert "3 measured; 1 settled by a person" in lab("explain").stdout
    with serve(lab.ledger) as client:
        assert numbers(rows(client, "/tables/scores", "scores"), "settled") == [1]
