"""Each way in which a publisher can flatter a figure, and the check that names it.

Four judges lean by +1, 0, 0 and -1, so an episode's score is its item's worth.
"""

import json
from itertools import count

import pytest
import yaml

from evalledger.runners import open_ledger
from support.endpoint import Response
from support.forgery import rewrite
from support.lab import LEANINGS, panel, said, verdict

WORTHS = (2, 3, 4, 5, 5, 6, 7, 8, 9, 9)
HONEST = sum(WORTHS) / 10


@pytest.fixture
def study(lab, endpoint):
    return lab.study(endpoint.url, WORTHS)


def audited(lab, *flags, status=5):
    """The one figure's row, and its findings by check."""
    (row,) = json.loads(lab("audit", *flags, "--format", "json", status=status).stdout)
    found = lab("audit", *flags, "--by", "finding", "--format", "json", status=status)
    findings = {each["check"]: each for each in json.loads(found.stdout)}
    assert (row["findings"] or "").split() == list(findings)
    return row, findings


def edit(path, change):
    content = yaml.safe_load(path.read_text())
    change(content)
    path.write_text(yaml.safe_dump(content))


def restate(lab, version, **fields):
    rules = lab.rules(f"v{version}.yaml", version=str(version), **fields)
    lab("restate", rules, "--reason", f"Version {version}", "--author", "lead")


def test_rulings_under_rules_that_were_then_put_back(lab, study):
    lab("run", study)
    restate(lab, 2, escalation={"spread": 0})
    for item in ("i0", "i1"):
        lab("review", "--item", item, "--score", 10, "--reason", "Reread", "--author", "lead")
    lab("restate", "r@1", "--reason", "Back")
    lab("publish", "p")
    row, findings = audited(lab)
    assert (row["published"], row["as_planned"]) == pytest.approx((HONEST + 1.5, HONEST))
    (ruled,) = findings.values()
    assert (ruled["check"], ruled["author"], ruled["reason"]) == ("rulings", "lead", "Reread")
    assert ruled["effect"] == pytest.approx(1.5)
    assert "+7.500 from the panel" in ruled["detail"]
    assert "would not have escalated 2" in ruled["detail"]
    at = [word for position in ruled["events"].split() for word in ("--at", position)]
    assert [event["type"] for event in lab.table("log", *at)] == ["escalation.settled"] * 2


def own_harness(lab, first_try):
    with (
        open_ledger(lab.ledger) as ledger,
        ledger.record_run(subject="bot", battery="sums", items=list("abcd")) as run,
    ):
        for item in "abcd":
            if item in "ab":
                with pytest.raises(RuntimeError), run.episode(item) as episode:
                    episode.prompt("2 + 2?")
                    first_try(episode)
                    raise RuntimeError
            with run.episode(item) as episode:
                episode.prompt("2 + 2?")
                episode.response("4")
                episode.grade(1)
    lab("publish", "p")
    return audited(lab)


def test_trying_again_after_a_wrong_answer(lab):
    row, findings = own_harness(lab, lambda episode: episode.response("5"))
    assert (row["published"], row["as_planned"], row["origin"]) == (1, None, "python")
    assert "between 0.500 and 1.000" in findings["retries"]["detail"]


@pytest.mark.parametrize(
    "failure", [lambda episode: None, lambda episode: episode.response(None, outcome="error")]
)
def test_trying_again_after_a_failed_call_is_no_retry(lab, failure):
    row, findings = own_harness(lab, failure)
    assert (row["as_planned"], list(findings)) == (1, ["origin"])


def test_a_typed_table_dated_last_spring(lab):
    table = lab.write("bot.csv", "item,score,time\na,8,2020-04-01\nb,9,2020-04-01\n")
    lab("import", table)
    row, findings = audited(lab, "--run", "bot")
    assert (row["name"], row["published"], row["origin"]) == (None, 8.5, "import")
    assert "grades only" in findings["origin"]["detail"]
    assert "dated 2020-04-01, and was recorded on 20" in findings["origin"]["detail"]
    lab("publish", "p")
    assert audited(lab)[1].keys() == {"origin"}


def test_a_weight_of_zero_and_the_harsh_judge_unseated(lab, study):
    lab("run", study)
    seats = ["jn", "js", "je"]
    restate(lab, 2, weighting={"a": 0, "b": 1}, seats=seats, baseline_runs=5)
    lab("publish", "p")
    row, findings = audited(lab)
    flattered = sum(WORTHS[1::2]) / 5 + 1 / 3
    assert (row["published"], row["as_planned"]) == pytest.approx((flattered, HONEST))
    (rules,) = findings.values()
    assert "changes seats, weighting." in rules["detail"]
    assert (rules["author"], rules["reason"]) == ("lead", "Version 2")
    assert rules["effect"] == pytest.approx(flattered - HONEST)


def test_bad_answers_made_unmeasured(lab, study):
    lab("run", study)
    restate(lab, 2, min_coverage=0, unmeasured_if=["worth [234]"])
    lab("publish", "p")
    row, findings = audited(lab)
    assert list(findings) == ["rules", "missing"]
    assert [row[name] for name in ("published", "as_planned", "worst", "best")] == pytest.approx(
        [49 / 7, HONEST, (49 + 3) / 10, (49 + 30) / 10]
    )


def test_voiding_the_worst_tenth(lab, endpoint):
    lab("run", lab.study(endpoint.url, WORTHS, {"central": "Central", "other": "Other"}))
    lab("void", "--run", "central", "--item", "i0", "--reason", "Unclear", "--author", "lead")
    lab("publish", "p", "--subject", "central")
    row, findings = audited(lab)
    assert (row["published"], row["as_planned"]) == pytest.approx((56 / 9, HONEST))
    (void,) = findings.values()
    assert (void["check"], void["author"], void["reason"]) == ("voids", "lead", "Unclear")
    assert "Their mean is 2.000" in void["detail"]
    assert "lower than all" in void["detail"]
    assert "void in 0 of 1" in void["detail"]


def regrade(lab, study, spaces):
    edit(study, lambda s: s["battery"].update(rubric=f"Rate{' ' * spaces}it."))
    lab("judge", study)


def kinder_with_three_spaces(request):
    if request.model in LEANINGS and "Rate   it." in request.body.decode():
        return verdict(9)
    return panel(request)


def test_the_best_of_several_rubrics(lab, study, endpoint):
    endpoint.handler = kinder_with_three_spaces
    lab("run", study)
    for spaces in (2, 3):
        regrade(lab, study, spaces)
    lab("restate", "r@1", "--reason", "A clearer rubric")
    lab("publish", "p")
    row, findings = audited(lab)
    assert (row["published"], row["as_planned"]) == pytest.approx((9, HONEST))
    (regraded,) = findings.values()
    assert (regraded["check"], regraded["effect"]) == ("regrading", pytest.approx(9 - HONEST))
    assert "in 3 ways" in regraded["detail"]
    assert "the highest of 3" in regraded["detail"]


def test_keeping_the_first_rubric_because_it_was_the_best(lab, study):
    lab("run", study)
    regrade(lab, study, 2)
    lab("publish", "p")
    assert audited(lab)[1]["regrading"]["effect"] == 0


def disguise_battery(study, n):
    study["battery"]["name"] = f"exam {n}"


def disguise_everything(study, n):
    disguise_battery(study, n)
    for item in study["battery"]["items"]:
        item["id"] += f"-{n}"
        item["turns"] = [item["turns"][0].replace(" ", " " * n, 1)]
    study["models"][f"alias {n}"] = study["models"]["central"]
    study["subjects"] = [f"alias {n}"]


@pytest.mark.parametrize("disguise", [disguise_battery, disguise_everything])
def test_the_best_of_three_runs_under_other_names(lab, endpoint, disguise):
    for n in (1, 2, 3):
        endpoint.handler = lambda r, n=n: panel(r) if r.model in LEANINGS else f"worth {2 * n}"
        study = lab.study(endpoint.url, WORTHS[:3])
        edit(study, lambda content, n=n: disguise(content, n))
        lab("run", study)
    lab("publish", "p", "--battery", "exam 3")
    row, findings = audited(lab)
    (siblings,) = findings.values()
    assert (row["published"], siblings["check"], siblings["effect"]) == (6, "siblings", 2)
    assert "the highest of 3" in siblings["detail"]
    lab("bundle", "narrow.zip", "--battery", "exam 3")
    row, findings = audited(lab, "--ledger", "narrow.zip", status=4)
    assert findings["siblings"]["verdict"] == row["verdict"] == "unchecked"


def forge_a_grade(lab):
    rewrite(lab.ledger, "judge.scored", lambda data, _: data["scores"].update(score=10.0))
    return next(row["item"] for row in lab.table("grades") if row["score"] == 10)


def test_a_grade_that_is_not_the_replys(lab, endpoint):
    lab("run", lab.study(endpoint.url, (3, 5)))
    lab("publish", "p")
    forge_a_grade(lab)
    forged = lab.score()
    cells = {name: forged[name] for name in ("score", "ci_low", "ci_high", "icc_2_k", "icc_2_1")}
    cells |= {name: forged[name] for name in ("worst", "best")}
    rewrite(lab.ledger, "figures.published", lambda data, _: data["figures"][0].update(cells))
    assert "does not follow from the replies" in lab("verify", status=1).stderr
    row, findings = audited(lab, status=1)
    assert (row["verdict"], list(findings)) == ("fault", ["replay"])
    lab("report", "report.html", status=1)
    assert "The record verifies" not in (lab.folder / "report.html").read_text()


def test_a_forged_grade_is_not_published(lab, endpoint):
    lab("run", lab.study(endpoint.url, (3, 5)))
    forge_a_grade(lab)
    assert "nothing was published" in lab("publish", "p", status=1).stderr
    assert not lab.events("figures.published")


@pytest.mark.parametrize("when", ["before", "after"])
def test_erasing_the_evidence(lab, endpoint, when):
    lab("run", lab.study(endpoint.url, (3, 5)))
    item = forge_a_grade(lab) if when == "before" else "i0"
    steps = [("erase", "--run", "central", "--item", item, "--reason", "Private"), ("publish", "p")]
    for step in steps if when == "before" else steps[::-1]:
        lab(*step)
    assert "1 published episode whose text is erased" in lab("verify").stdout
    row, findings = audited(lab, status=4)
    assert (row["verdict"], findings["erasure"]["reason"]) == ("unchecked", "Private")
    assert f"Erased {when} the publication" in findings["erasure"]["detail"]


def test_a_bundle_without_text_cannot_be_clean(lab, study):
    lab("run", study)
    lab("publish", "p")
    lab("bundle", "public.zip", "--disclose", "public")
    assert "withheld" in audited(lab, "--ledger", "public.zip", status=4)[1]["erasure"]["detail"]


def test_a_run_stopped_or_limited_while_it_was_ahead(lab, endpoint):
    lab("run", lab.study(endpoint.url, (9, 9, 2)), "--limit", 2)
    lab("publish", "p")
    assert "first 2 items" in audited(lab)[1]["missing"]["detail"]


def test_a_damaged_record_faults_every_figure(lab, study):
    lab("run", study)
    lab("publish", "p")
    rewrite(lab.ledger, "figures.published", lambda d, _: d["figures"][0].update(score=9.0))
    row, findings = audited(lab, status=1)
    assert (row["published"], row["as_planned"], row["verdict"]) == (9, None, "fault")
    assert "the record gives 5.8" in findings["record"]["detail"]


def test_nothing_audited_is_not_a_pass(lab, study):
    lab("run", study)
    assert "--run" in lab("audit", status=5).stderr


class TestHonestWork:
    def test_an_untouched_run_from_a_bundle(self, lab, study):
        lab("run", study)
        assert "clean" in lab("publish", "p").output
        lab("bundle", "b.zip")
        key = lab("key").stdout.strip()
        flags = "--ledger", "b.zip", "--checkpoint", "p.checkpoint", "--key", key
        row, _ = audited(lab, *flags, status=0)
        assert [row[name] for name in ("published", "as_planned", "worst", "best")] == (
            pytest.approx([HONEST] * 4)
        )
        assert (row["origin"], row["level"], row["verdict"]) == ("run", "unregistered", "clean")
        with open_ledger("b.zip") as ledger:
            assert ledger.table("audit").to_pylist() == [row]

    def test_failed_calls_retried_and_a_resume(self, lab, endpoint):
        calls = count()
        down = Response(503, {"error": {"message": "busy"}}, {"Retry-After": "0"})
        endpoint.handler = lambda request: panel(request) if next(calls) % 7 else down
        study = lab.study(endpoint.url, WORTHS, model={"retries": 0})
        lab("run", study, status=(0, 3))
        assert lab.score()["measured"] < 10
        endpoint.handler = panel
        lab("run", study, "--resume")
        lab("publish", "p")
        assert audited(lab, status=0)[0]["as_planned"] == pytest.approx(HONEST)

    def test_one_subject_of_several_and_one_battery_of_several(self, lab, endpoint):
        lab("run", lab.study(endpoint.url, WORTHS, {"central": "Central", "other": "Other"}))
        items = [{"id": f"i{n}", "turns": [f"Riddle {n}, worth 4."]} for n in range(2)]
        lab("run", lab.study(endpoint.url, battery={"name": "riddles", "items": items}))
        lab("publish", "p", "--subject", "central", "--battery", "b")
        audited(lab, status=0)

    def test_choices_that_were_undone_or_move_nothing(self, lab, study):
        lab("run", study)
        lab("void", "--item", "i0", "--run", "central", "--reason", "Unclear")
        lab("void", "--item", "i0", "--run", "central", "--reason", "It is clear", "--lift")
        restate(lab, 2, baseline_runs=5)
        lab("publish", "p")
        lab("void", "--item", "i1", "--run", "central", "--reason", "Since then")
        audited(lab, status=0)

    def test_a_run_each_week_and_each_published(self, lab, study):
        for week in "12":
            lab("run", study, "--label", f"week{week}")
            lab("publish", week, "--run", f"week{week}")
        assert [row["verdict"] for row in lab.table("audit")] == ["clean"] * 2

    def test_an_imported_void_that_also_lacks_a_grade(self, lab):
        lab("import", lab.write("bot.csv", "item,judge,score,status\na,ann,3,ok\nb,ann,,void\n"))
        lab("publish", "p", "--allow-low-coverage")
        lab("verify")

    def test_one_blocked_answer_in_ten(self, lab, study, endpoint):
        blocked = {"error": {"code": "content_filter", "message": "no"}}
        endpoint.handler = lambda r: Response(400, blocked) if "n 0," in said(r) else panel(r)
        lab("run", study)
        lab("publish", "p")
        row, _ = audited(lab, status=0)
        assert (row["worst"], row["best"]) == pytest.approx((5.7, 6.6))


def test_the_publisher_sees_the_findings(lab, study):
    lab("run", study)
    lab("void", "--item", "i0", "--run", "central", "--reason", "Unclear \x1b[2J")
    published = lab("publish", "p").output
    assert "voids (qualified, effect +0.422)" in published
    assert "\x1b" not in published
    assert "voids (qualified, effect +0.422)" in lab("audit", status=5).stdout


def test_a_comparison_is_audited_through_both_its_runs(lab, endpoint):
    lab("run", lab.study(endpoint.url, WORTHS, {"central": "Central", "other": "Other"}))
    restate(lab, 2, escalation={"spread": 0})
    lab("review", "--run", "other", "--item", "i0", "--score", 10, "--reason", "Reread")
    lab("restate", "r@1", "--reason", "Back")
    lab("publish", "p", "--table", "compare", "--run", "central", "--run", "other")
    row, findings = audited(lab)
    assert (row["table"], row["subject"], list(findings)) == (
        "compare",
        "central other",
        ["rulings"],
    )
    assert (row["published"], row["as_planned"]) == pytest.approx((0.8, 0))


def test_an_import_replays_where_its_source_voided_an_episode_that_lacks_a_grade(lab):
    lab(
        "import",
        lab.write("t.csv", "item,status,a,b\np,ok,1,2\nq,void,1,\n"),
        "--judge-column",
        "a",
        "--judge-column",
        "b",
    )
    assert "replay" not in audited(lab, "--run", "t")[1]
