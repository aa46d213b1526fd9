"""Each field of a rule set, previewed over one small recorded table."""

import pytest
from scipy import stats

from support.databases import stored

RATINGS = """\
subject,item,repeat,domain,status,response,a,b,c
acme-1,p,1,x,ok,fine,2,4,9
acme-1,p,2,x,ok,fine,4,6,9
acme-1,q,1,x,ok,fine,8,,9
acme-1,r,1,y,ok,harness error,1,1,9
acme-1,s,1,y,ok,fine,7,9,9
acme-1,t,1,y,blocked,,,,
"""
COMPANIES = {"Acme": ["acme-*", "a"], "B": ["b"], "C": ["c"]}


@pytest.fixture
def under(lab):
    judges = [word for judge in "abc" for word in ("--judge-column", judge)]
    lab("import", lab.write("t.csv", RATINGS), *judges)

    def rules(**fields):
        base = {"name": "r", "version": "1", "recusal": "none", "seats": ["a", "b"]}
        return "--rules", lab.write("rules.yaml", base | fields)

    return rules


@pytest.mark.parametrize(
    ("fields", "items", "not_measured", "void"),
    [
        ({}, [4, 1, 8], 1, 1),
        ({"seats": None, "substitutes": ["c"]}, [4, 1, 8], 1, 1),
        ({"missing_judge": "average_rest"}, [4, 8, 1, 8], 1, 0),
        ({"scale": {"min": 2, "max": 8}}, [4], 1, 3),
        ({"scale": {"min": 0, "max": 9}, "unmeasured": "lowest"}, [4, 1, 8, 0], 0, 1),
        ({"unmeasured_if": ["^harness"]}, [4, 8], 2, 1),
        ({"recusal": "same_company", "companies": COMPANIES}, [], 1, 5),
        (
            {"recusal": "same_company", "companies": COMPANIES, "empty_seat": "shrink"},
            [5, 1, 9],
            1,
            1,
        ),
        (
            {"recusal": "same_company", "companies": COMPANIES, "substitutes": ["c"]},
            [7, 5, 9],
            1,
            1,
        ),
        ({"recusal": "same_model"}, [4, 1, 8], 1, 1),
    ],
)
def test_what_counts(lab, under, fields, items, not_measured, void):
    row = lab.score(*under(**fields))
    assert row["score"] == (pytest.approx(sum(items) / len(items)) if items else None)
    assert (row["n"], row["not_measured"], row["void"]) == (len(items), not_measured, void)
    assert row["measured"] + not_measured + void == row["planned"] == 6


def test_the_interval_is_over_items_not_grades(lab, under):
    row = lab.score(*under())
    expected = stats.ttest_1samp([4, 1, 8], 0).confidence_interval()
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(
    ("weighting", "shares"),
    [("item", (1 / 3, 2 / 3)), ("domain", (0.5, 0.5)), ({"x": 3, "y": 1}, (0.75, 0.25))],
)
def test_each_domain_shows_its_weight(lab, under, weighting, shares):
    rules = under(weighting=weighting)
    domains = lab.table("scores", "--by", "domain", *rules)
    assert [(row["domain"], row["score"]) for row in domains] == [("x", 4), ("y", 4.5)]
    assert [row["weight"] for row in domains] == pytest.approx(shares)
    assert lab.score(*rules)["score"] == pytest.approx(shares[0] * 4 + shares[1] * 4.5)


def test_a_weighted_domain_in_which_nothing_was_measured_is_flagged(lab, under):
    row = lab.score(*under(weighting="domain", scale={"min": 2, "max": 8}, min_coverage=0))
    assert (row["score"], row["low_coverage"]) == (4, True)
    assert "nothing was measured in y" in row["notes"]


def test_so_is_one_that_has_no_items(lab, under):
    row = lab.score(*under(weighting={"x": 1, "y": 1, "z": 8}, min_coverage=0))
    assert row["low_coverage"] and "nothing was measured in z" in row["notes"]


def test_a_preview_cannot_pass_for_a_recorded_rule_set(lab, under):
    assert "differs in seats" in lab("scores", *under(name="strict"), status=2).stderr


def test_a_seat_that_the_run_never_had_is_named_as_such(lab, under):
    reason = lab.table("measurements", *under(seats=["a", "bb"]))[0]["reason"]
    assert reason == "no valid grade from bb (not in this run)"


def test_bands_run_in_either_direction_and_are_provisional(lab, under):
    bands = {"class": {"starts": {1: "low", 4: "mid"}}, "concern": {"starts": {1: 5, 4: 3, 7: 1}}}
    assert lab.score(*under(bands=bands))["bands"] == "class: mid, concern: 3 (provisional)"
    assert "provisional" in lab("scores", *under(bands=bands)).stdout


def test_every_table_says_when_a_default_is_relaxed(lab, under):
    rules = under(missing_judge="average_rest")
    for name in ("runs", "scores", "reliability", "measurements", "grades"):
        assert "a missing judge does not void" in lab.table(name, *rules)[0]["relaxed"]
        assert "a missing judge does not void" in lab(name, *rules).stdout


def test_an_unknown_or_doubtful_company_is_an_error_that_names_the_model(lab, under):
    rules = under(recusal="same_company", companies={"Acme": ["acme-*", "a"]})
    assert "none is known for b" in lab("scores", *rules, status=2).stderr
    rules = under(recusal="same_company", companies=COMPANIES | {"Other": ["*-1"]})
    assert "acme-1 matches the patterns of Acme and Other" in lab("scores", *rules, status=2).stderr


def test_an_imported_panel_that_shares_a_company_is_only_labelled(lab, under):
    row = lab.score(*under(companies={"Both": ["a", "b"]}))
    assert (row["n"], row["notes"].split("; ")[0]) == (3, "Both holds more than one seat")


def test_a_preview_writes_nothing(lab, under):
    before = stored(lab.ledger)
    lab("scores", *under(unmeasured_if=["harness"]))
    assert stored(lab.ledger) == before
