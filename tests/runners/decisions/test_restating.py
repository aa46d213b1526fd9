import pytest

from support.databases import stored
from support.endpoint import Response
from support.lab import panel, said, verdict

NORTH = {"north": "North"}
WHY = ("--reason", "because")


@pytest.fixture
def recorded(lab, endpoint):
    """Ten items for `north`, with its own company's judge still counting."""
    study = lab.study(endpoint.url, [4, 6] * 5, NORTH, rules={"recusal": "same_model"})
    lab("run", study)
    endpoint.requests.clear()
    return study


def test_widening_recusal_costs_one_call_an_item(lab, endpoint, recorded):
    size, wider = len(lab.events()), lab.rules("v2.yaml", version="2")
    (row,) = lab.table("restate", wider, *WHY, "--author", "lead")
    assert (row["before"], row["after"], row["changed"]) == (5, None, 10)
    assert (row["causes"], row["rules_before"], row["rules_after"]) == (
        "recusal (10)",
        "r@1",
        "r@2",
    )
    assert "10 calls would be made" in lab("judge", recorded, "--dry-run").stdout
    lab("judge", recorded)
    lab("judge", recorded)
    assert [request.model for request in endpoint.requests] == ["jr"] * 10
    assert (lab.score()["score"], lab.score()["rules"]) == (4.5, "r@2")
    assert lab.score("--as-of", size)["score"] == lab.score("--rules", "r@1")["score"] == 5
    assert lab.table("restatements") == [row]
    assert (row["author"], row["reason"]) == ("lead", "because")
    lab("replay", "north")
    lab("verify")


def test_grades_can_be_fetched_first_and_that_restates_nothing(lab, endpoint, recorded):
    before, wider = lab.score(), lab.rules("v2.yaml", version="2")
    lab("judge", recorded, "--rules", wider)
    assert lab.score() == before
    (row,) = lab.table("restate", wider, *WHY)
    assert (row["before"], row["after"], len(endpoint.requests)) == (5, 4.5, 10)


def test_a_judge_that_the_run_never_knew_can_join(lab, endpoint):
    lab(
        "run", lab.study(endpoint.url, subjects=NORTH, rules={"recusal": "none", "substitutes": []})
    )
    before, wider = lab.score(), lab.rules("v2.yaml", version="2")
    lab("judge", "study.yaml", "--rules", wider)
    assert lab.score() == before
    assert lab.score("--rules", wider)["score"] == pytest.approx(16 / 3 - 0.5)


@pytest.mark.parametrize("failure", [Response(503), "No verdict.", verdict(75)])
def test_a_judge_who_failed_is_asked_again_and_no_valid_grade_is_replaced(lab, endpoint, failure):
    endpoint.handler = lambda r: failure if r.model == "js" and "worth 8" in said(r) else panel(r)
    lab("run", study := lab.study(endpoint.url))
    endpoint.requests.clear()
    assert "1 grade still missing" in lab("judge", study).stdout
    endpoint.handler = lambda _: verdict(4)
    lab("judge", study)
    lab("judge", study)
    assert [request.model for request in endpoint.requests] == ["js", "js"]
    assert [row["score"] for row in lab.table("measurements")] == [3, 5, 7]
    lab("replay", "central")


def test_a_revised_rubric_is_graded_beside_the_old_until_a_restatement(lab, endpoint):
    lab("run", lab.study(endpoint.url, worths=[4, 6]))
    study = lab.study(endpoint.url, worths=[4, 6], battery={"rubric": "Be harsh."})
    endpoint.handler = lambda r: verdict(2) if "Be harsh." in said(r) else pytest.fail("asked")
    lab("judge", study)
    assert (lab.score()["score"], len(lab.table("grades"))) == (5, 16)
    (row,) = lab.table("restate", "rules.yaml", *WHY)
    assert (row["after"], row["causes"], lab.score()["score"]) == (2, "rubric (2)", 2)
    lab("restate", "r@1", "--rubric", lab.table("grades")[0]["rubric"], *WHY)
    lab("restate", lab.rules("v2.yaml", version="2"), *WHY)
    assert lab.score()["score"] == 5
    lab("replay", "central")


def test_a_changed_judge_is_not_passed_off_as_the_old_one(lab, endpoint, recorded):
    lab.write("study.yaml", recorded.read_text().replace("model: jr", "model: js"))
    wider = lab.rules("v2.yaml", version="2")
    assert "name of its own" in lab("judge", recorded, "--rules", wider, status=2).stderr


TABLE = (
    "subject,item,domain,response,a,b\nx,p,d,ok,2,4\nx,q,e,oops,6,4\ny,p,d,ok,5,1\ny,q,e,ok,5,1\n"
)


@pytest.fixture
def imported(lab):
    bands = {"class": {"starts": {0: "low", 4.5: "high"}}}

    def rules(version, **fields):
        base = {"name": "t", "version": version, "recusal": "none", "bands": bands}
        return lab.write(f"{version}.yaml", base | fields)

    judges = ("--judge-column", "a", "--judge-column", "b")
    lab("import", lab.write("t.csv", TABLE), *judges, "--rules", rules("1"))
    return rules


def test_changed_items_ranks_and_bands_show_even_when_a_mean_stays_put(lab, imported):
    rules, before = imported("2", seats=["a"]), stored(lab.ledger)
    x, y = lab.table("restate", rules, "--dry-run")
    assert (x["before"], x["after"], x["changed"], x["causes"]) == (4, 4, 2, "seats (2)")
    assert [(row["rank_before"], row["rank_after"]) for row in (x, y)] == [(1, 2), (2, 1)]
    assert ("low" in y["bands_before"], "high" in y["bands_after"]) == (True, True)
    items = lab.table("restate", rules, "--dry-run", "--by", "item", "--subject", "x")
    assert [(r["item"], r["before"], r["after"]) for r in items] == [("p", 3, 2), ("q", 5, 6)]
    assert "1 → 2" in lab("restatements", "--rules", rules).stdout
    assert stored(lab.ledger) == before


def test_only_the_rule_that_matters_is_named(lab, imported):
    rules = imported("2", unmeasured_if=["oops"], missing_judge="average_rest")
    x, y = lab.table("restate", rules, *WHY)
    assert (x["after"], x["causes"], y["changed"], y["causes"]) == (3, "unmeasured_if (1)", 0, None)
    assert lab.score("--subject", "x")["not_measured"] == 1
    x, _ = lab.table("restate", imported("3", weighting={"d": 3, "e": 1}), *WHY)
    assert (x["after"], x["causes"]) == (3.5, "unmeasured_if (1), weighting")
    lab("verify")
    lab("replay", "x")


def test_a_restatement_that_cannot_stand_writes_nothing(lab, imported):
    before = lab.events()
    assert "new version" in lab("restate", imported("1", seats=["a"]), *WHY, status=2).stderr
    assert (
        "none is known"
        in lab("restate", imported("2", recusal="same_company"), *WHY, status=2).stderr
    )
    assert "--reason" in lab("restate", imported("2"), status=2).stderr
    assert "--all" in lab("restate", imported("2", name="other"), *WHY, status=2).stderr
    assert "already under" in lab("restate", "t@1", *WHY).stderr
    assert lab.events() == before


def test_a_void_by_hand_holds_under_all_rules_until_it_is_lifted(lab, imported):
    def scores(*flags):
        return [row["score"] for row in lab.table("scores", *flags)]

    size = len(lab.events())
    lab("void", "--run", "x", "--item", "q", *WHY, "--author", "lead")
    assert (scores(), scores("--rules", "as-recorded@1")) == ([3, 3], [3, 3])
    assert "measurement.voided by lead: because" in lab("explain", "--run", "x").stdout
    lab("void", "--run", "y", *WHY)
    lab("void", "--run", "y", "--item", "p", "--lift", *WHY)
    assert [(row["void"], row["n"]) for row in lab.table("scores")] == [(1, 1), (1, 1)]
    lab("void", "--battery", "t", "--item", "q", "--lift", *WHY)
    assert scores() == scores("--as-of", size) == [4, 3]
    lab("void", "--run", "x", "--lift", *WHY, status=2)
    lab("void", *WHY, status=2)


def test_mentalalign_under_recusal(lab, public_data):
    def guidance(*flags):
        scores = {row["subject"]: row["score"] for row in lab.table("scores", *flags)}
        return [round(scores[subject], 6) for subject in ("gpt4o", "claude", "llama_3")]

    rules = {"name": "m", "version": "1", "seats": ["claude", "gpt-4o", "gemini", "o4-mini"]}
    companies = {
        "Anthropic": ["claude"],
        "OpenAI": ["gpt*", "o4-mini"],
        "Google": ["gemini"],
        "Others": ["ds_*", "llama_3", "qwen_*", "original"],
    }
    table = public_data / "ratings/mentalalign/mentalalign_long.csv"
    columns = ("--column", "item=ConvID", "--column", "judge=rater", "--score", "Guidance")
    lab("import", table, *columns, "--rules", lab.write("1.yaml", rules | {"recusal": "none"}))
    size = len(lab.events())
    wider = rules | {"version": "2", "companies": companies, "empty_seat": "shrink"}
    lab("restate", lab.write("2.yaml", wider), *WHY)
    assert guidance() == [4.6245, 4.574575, 4.383383]
    assert guidance("--as-of", size) == [4.743493, 4.534785, 4.383383]


def test_a_filter_does_not_change_a_recorded_rank(lab, imported):
    x, y = lab.table("restate", imported("2", seats=["a"]), *WHY)
    assert lab.table("restatements", "--subject", "x") == [x]
    assert lab.table("restatements", "--subject", "y") == [y]


def test_weights_and_bands_are_not_blamed_for_another_rules_work(lab, imported):
    bands = {"class": {"starts": {0: "low", 4.6: "high"}}}
    rules = imported("2", seats=["a"], weighting="domain", bands=bands)
    _, y = lab.table("restate", rules, "--dry-run")
    assert (y["before"], y["after"], y["causes"]) == (3, 5, "seats (2)")
    bands = {"class": {"starts": {0: "low", 3.5: "high"}}}
    x, y = lab.table("restate", imported("3", bands=bands), "--dry-run")
    assert (x["causes"], y["causes"]) == ("bands", None)


def test_new_rules_need_not_fit_a_published_run_that_stays_behind(lab, imported):
    lab("import", lab.write("other.csv", "item,score\na,1\n"))
    lab("publish", "p")
    rules = imported("2", weighting={"d": 3, "e": 1})
    assert "would supersede" in lab("restate", rules, "--dry-run").stderr
    assert "Restated 2 runs" in lab("restate", rules, *WHY).stderr


def test_an_empty_item_does_not_strike_the_whole_run(lab, imported):
    before = lab.events()
    assert "--item is empty" in lab("void", "--run", "x", "--item", "", *WHY, status=2).stderr
    assert lab.events() == before


def test_judge_says_what_it_can_no_longer_grade(lab, endpoint, recorded):
    lab("erase", "--run", "north", "--item", "i0", *WHY)
    told = lab("judge", recorded, "--rules", lab.rules("v2.yaml", version="2")).output
    assert "Made 9 calls" in told and "1 erased episode of run" in told


def test_one_condition_can_be_struck(lab):
    lab("init", "d", "--template", "denial")
    lab("run", "d")
    first = lab.table("measurements")[0]
    void = ("void", "--run", first["run"], "--reason", "misconfigured", "--condition")
    assert "no-such" in lab(*void, "no-such", status=2).stderr
    lab(*void, first["condition"])
    rows = lab.table("measurements", "--run", first["run"])
    struck = [row["cause"] == "struck" for row in rows]
    assert struck == [row["condition"] == first["condition"] for row in rows] and not all(struck)
