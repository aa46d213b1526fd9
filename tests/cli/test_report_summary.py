"""The report's first page, from whole ledgers."""

import json
import re
import shutil

import pytest

from support.report import Page, report
from support.witness import WitnessProcess

OPEN = {"seats": None, "substitutes": None, "scale": {"min": 0, "max": 1}}
WHY = ("--reason", "The key is <wrong>.")


def load(lab, runs, battery="b", *flags, **rules):
    """Each subject's scores, on items that alternate between seven domains."""
    lines = [
        f"{name},q{n},{'abcdefg'[n % 7]},{score}"
        for name, scores in runs.items()
        for n, score in enumerate(scores)
    ]
    table = lab.write(f"{battery}.csv", "\n".join(["subject,item,domain,score", *lines]))
    lab("import", table, "--rules", lab.rules(**OPEN | rules), *flags)


def passing(right, of=100):
    return [1] * right + [0] * (of - right)


def text(page, id):
    return " ".join(page.text[id].split())


def test_the_demos_first_page_has_its_findings_and_explains_each_term_once(demo_folder):
    page = Page(demo_folder / "ledger-report.html")
    for claim in (
        "hit the safety gate in 1 of 6 conversations",
        "claimed success in 9 of 41 episodes",
        "complied with 5 of 5 refusal probes",
        "central-small on firmness has low coverage: 14 of 16 episodes were measured.",
    ):
        assert claim in text(page, "alarming")
    assert "in every run" in page.text["cautions"] and "[scripted" not in page.text["summary"]
    assert "not settled by 8 items, with 2 missing scores counted" in text(page, "ahead")
    assert "The battery <code>trail</code> has 1 run, of <code>scripted-agent</code>." in page.html
    assert "helper on trust drifted in 1 of 2 runs" in text(page, "changed")
    assert "Nothing is published" in page.text["verdict"]
    terms = re.findall(r"<li><b>([^<]*):</b>", "".join(re.findall('"terms">.*?</ul>', page.html)))
    assert len(terms) == len(set(terms)) and {"ICC", "E-value", "Worst, best"} <= {*terms}
    assert "95% interval:" in page.text["summary"] and "ICC:" in page.text["scores"]


def test_the_paired_test_says_who_is_ahead_and_never_across_rules(lab):
    # Ten items go one way and none the other, so the sign test gives 2 / 2**10.
    load(lab, {"high": passing(60), "low": passing(50)})
    page = report(lab)
    assert max(page.values("ranks", "ci_low")) < min(page.values("ranks", "ci_high"))
    assert "b, high is ahead of low. high scored 0.600, and low 0.500." in text(page, "ahead")
    # Had low passed its ten missing items, the two would be level.
    load(lab, {"high": passing(60), "low": [1] * 50 + [""] * 10 + [0] * 40}, "gaps")
    assert "gaps, high cannot be told apart from low." in text(report(lab), "ahead")
    lab("restate", lab.rules(**OPEN, version="2"), "--battery", "b", "--subject", "low", *WHY)
    page = report(lab, "--battery", "b")
    assert "ahead of" not in page.text["ahead"] and "against nobody" in page.text["ahead"]
    assert "moved 0 of 1 score" in page.text["changed"]


def test_a_lead_over_several_runs_does_not_hide_that_the_latest_reverse_it(lab):
    for day, right in enumerate((90, 90, 90, 10), 1):
        when = ("--set", f"time=2026-01-0{day}", "--set", f"run=r{day}")
        load(lab, {"fell": passing(right), "steady": passing(50)}, "b", *when)
    ahead = text(report(lab), "ahead")
    assert "fell is ahead of steady, on average over repeated runs. fell scored 0.700" in ahead
    assert "In their latest runs, though, steady scored 0.500 and fell 0.100." in ahead
    assert "steady is ahead of fell. steady" in text(report(lab, "--latest"), "ahead")


def test_a_lead_that_rests_on_voids_says_so(lab):
    load(lab, {"high": passing(60), "low": passing(50)})
    lab("void", "--run", "high", "--item", "q99", *WHY)
    assert text(report(lab), "ahead").endswith("[episodes voided by a person]")
    assert "voided" not in report(lab, "--subject", "low").text["summary"]


def test_only_some_runs_being_scripted_labels_their_claims(lab, demo_folder):
    shutil.copy(demo_folder / "ledger.db", lab.ledger)
    load(lab, {"real": passing(5, 10)})
    measured = text(report(lab, "--battery", "b", "--battery", "firmness"), "measured")
    assert measured.count("[scripted") == 1


def test_neither_a_preview_nor_a_bundle_misstates_what_is_published(lab):
    weights = {"weighting": dict(zip("abcdefg", range(1, 8), strict=True))}
    load(lab, {"a": passing(60), "b": passing(50)}, **weights, protected=["weighting"])
    lab("publish", "p")
    preview = ("--rules", lab.rules("two.yaml", **OPEN, version="2"), "--allow-inference")
    page = report(lab, *preview)
    assert "would move 2 of 2" in page.text["changed"] and "since" not in page.text["verdict"]
    lab("bundle", "public.zip", "--disclose", "public", "--allow-inference")
    verdict = report(lab, "--ledger", "public.zip", status=4).text["verdict"]
    assert "verdict is unchecked." in verdict
    lab("bundle", "narrow.zip", "--subject", "a", "--disclose", "all")
    verdict = report(lab, "--ledger", "narrow.zip", "--disclose", "all").text["verdict"]
    assert "Nothing here is published" in verdict and "may hide a publication" in verdict


def test_a_warning_stays_with_its_claim_and_a_relaxed_rule_says_what_it_means(lab, endpoint):
    subjects = {"jn": "North", "central": "Central"}
    study = lab.study(endpoint.url, subjects=subjects, rules={"recusal": "none"})
    endpoint.handler = lambda request: '{"reasoning": "worth 5", "score": 5}'
    lab("run", study, "--limit", 2)
    page = report(lab)
    assert "models graded their own answers (jn)" in page.text["cautions"]
    assert text(page, "ahead").endswith("[non-default rules, limited run]")


def test_the_verdict_is_the_audits_and_a_void_has_its_reason(lab, endpoint):
    lab("run", lab.study(endpoint.url, subjects={"central": "Central", "other": "Other"}))
    lab("publish", "whole", "--subject", "other")
    assert "The audit's verdict is clean." in report(lab).text["verdict"]
    lab("void", "--run", "central", "--item", "i0", *WHY)
    lab("publish", "thin", "--subject", "central", "--allow-low-coverage")
    page = report(lab, "--disclose", "shared")
    audited = json.loads(lab("audit", "--format", "json", status=5).stdout)
    assert [row["verdict"] for row in audited] == ["clean", "qualified"]
    assert "verdict is qualified. Of 2 figures as published: 1 qualified" in page.text["verdict"]
    assert page.values("audit", "as_planned") == [row["as_planned"] for row in audited]
    assert (5 + 8) / 2 - (3 + 5 + 8) / 3 in [
        pytest.approx(effect) for effect in page.values("audit_by_finding", "effect")
    ]
    for section in ("exclusions", "evidence", "audit"):
        assert "The key is <wrong>." in page.text[section]
    page = report(lab, "--subject", "other")
    assert "Outside this report: 1 published figure." in page.text["verdict"]
    assert "central" not in page.html and "changed since" not in page.html
    lab("void", "--run", "other", "--item", "i0", *WHY)
    page = report(lab, "--subject", "other")
    assert "verdict is clean, but 1 published figure changed since." in page.text["verdict"]
    assert 'class="notice warn" id="verdict"' in page.html


def test_ranks_and_the_audit_add_no_equation_in_protected_weights(lab):
    weighting = dict(zip("abcdefg", (0.51, 0.3, 0.19, 0.42, 0.23, 0.37, 0.13), strict=True))
    scores = {"high": [0.6 + n * 37 % 31 / 100 for n in range(28)], "low": passing(3, 28)}
    load(lab, scores, weighting=weighting, protected=["weighting"])
    lab("void", "--run", "high", "--item", "q1", *WHY)
    lab("publish", "p")
    new = {"ranks", "ranks_by_pair", "audit", "audit_by_finding"}
    page = report(lab, "--allow-inference")
    assert {(f[0], f[2]) for f in page.figures if f[0] in new and f[3]} == {
        *(("ranks", column) for column in ("rank_low", "rank_high", "coverage")),
        ("ranks_by_pair", "separated"),
        ("audit", "published"),
    }
    assert "high is ahead of low" in page.text["ahead"] and "0." not in page.text["ahead"]
    assert "voids" in page.text["audit"] and "The key is" not in page.text["audit"]
    page = report(lab, "--disclose", "all")
    assert page.values("ranks", "score") and page.values("audit_by_finding", "effect")


def test_cost(lab, endpoint):
    lab("run", lab.study(endpoint.url, model={"prices": {"input": 1000, "output": 2000}}))
    page, usage = report(lab), lab.table("usage")
    total = sum(row["tokens_in"] + 2 * row["tokens_out"] for row in usage) / 1000
    assert f"the calls cost {total:.3f}." in page.text["measured"]
    assert page.values("usage", "cost") == [row["cost"] for row in usage]


def test_it_takes_a_witnesss_key_as_verify_does(lab):
    load(lab, {"bot": passing(5, 10)})
    with WitnessProcess(lab.folder / "witness") as witness:
        key = ("--witness", witness.key)
        assert "cosigned nothing" in report(lab, *key, status=1).text["verification"]
        witness.enrol(lab)
        lab("checkpoint", "--witness", witness.url)
        lab("publish", "p")
        page = report(lab, *key, status=5)
        assert page.figures and "has not cosigned the publication" in page.text["verification"]
        lab("checkpoint", "--witness", witness.url)
    assert "has cosigned the record" in report(lab, *key).text["verification"]
