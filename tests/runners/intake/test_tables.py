import json
from datetime import UTC, datetime

import pytest

from evalledger.ledger.events import (
    ArtifactChecked,
    JudgeFailed,
    JudgeRecused,
    MeasurementVoided,
    PanelConvened,
    SelfReported,
)
from evalledger.projections.rules.rule_set import RuleSet, Scale
from evalledger.runners.intake import write
from support.databases import stored

PANEL = "item,judge,score\n1,ann,4\n2,ann,1\n1,bob,6\n2,bob,2\n"


def rules(**fields):
    return RuleSet(**{"name": "ours", "version": "1", "recusal": "none", **fields})


def test_a_score_is_the_mean_over_judges_then_repeats_then_items(desk):
    desk.load("Item,Repeat,A,B\nx,0,1,3\ny,0,9,9\nx,1,4,4\n", judge_columns=["a", "b"])
    assert desk.cells("scores", "subject", "battery", "score", "n") == [("quiz", "quiz", 6, 2)]


def test_a_blank_and_an_absent_grade_both_void(desk):
    desk.load(PANEL + "3,ann,9\n3,bob,NaN\n4,ann,9\n")
    assert desk.cells("scores", "score", "measured", "void") == [(3.25, 2, 2)]
    assert desk.events(JudgeFailed) == [JudgeFailed(judge="bob", cause="missing")]
    assert len(desk.events(MeasurementVoided)) == 2


def test_without_judges_a_blank_is_not_measured(desk):
    desk.load("item,a,b\n1,1,\n2,0,5\n", scores=["a", "b"])
    found = desk.cells("scores", "metric", "score", "not_measured")
    assert found == [("a", 0.5, 0), ("b", 5, 1)]


def test_a_grade_outside_the_scale_is_kept_for_other_rules(desk):
    desk.load(PANEL, rules=rules(scale=Scale(min=1, max=5)))
    assert desk.cells("scores", "score", "void") == [(1.5, 1)]
    assert desk.cells("scores", "score", "void", rules="strict@1") == [(3.25, 0)]


def test_a_judge_of_another_run_is_in_reserve_and_a_conflicted_one_is_recused(desk):
    table = "subject,item,judge,score\nann,1,ann,9\nann,1,bob,4\nann,1,cy,2\nzed,1,bob,5\n"
    desk.load(table, rules=rules(recusal="same_model", substitutes=("cy",)))
    assert desk.cells("scores", "subject", "score") == [("ann", 3), ("zed", 5)]
    assert desk.events(JudgeRecused) == [JudgeRecused(judge="ann", substitute="cy", rules="ours@1")]
    assert [party.name for party in desk.events(PanelConvened)[1].reserve] == ["ann", "cy"]


def test_statuses(desk):
    words = ["OK", "", "refused", "Failed to run", "TIMEOUT", "blocked", "not measured", "void"]
    desk.load("item,status,score\n" + "".join(f"{n},{w},{n}\n" for n, w in enumerate(words)))
    causes = [None, None, None, "error", "error", "blocked", "unknown", "struck"]
    assert [row["cause"] for row in desk.rows("measurements")] == causes
    assert desk.cells("scores", "score", "not_measured", "void") == [(1, 4, 1)]
    # The source's void holds under every rule set.
    assert desk.cells("scores", "score", "void", rules="as-recorded@1") == [(3, 1)]
    assert len(desk.events(MeasurementVoided)) == 1


def test_a_response_is_empty_only_if_no_row_has_it(desk):
    desk.load("item,judge,response,score\n1,a,,2\n1,b,Hi,4\n2,a,,0\n2,b, ,0\n")
    assert desk.cells("measurements", "score", "cause") == [(3, None), (None, "empty")]


def test_text_is_kept_exactly_and_searched(desk):
    rows = [("Q?", " héllo\r\n", 1), ("R?", "Error: 503", 0)]
    lines = [json.dumps({"prompt": p, "response": r, "score": s}) for p, r, s in rows]
    desk.load(desk.file("\n".join(lines), "log.jsonl"), rules=rules(unmeasured_if=("^Error",)))
    assert [row["text"] for row in desk.rows("messages")] == [*rows[0][:2], *rows[1][:2]]
    assert desk.cells("scores", "score", "not_measured") == [(1, 1)]
    assert desk.faults() == ()


def test_a_claim_never_becomes_a_score(desk):
    desk.load("item,claimed,verified\n1,yes,no\n2,yes,TRUE\n3,yes,\n4,,0\n")
    assert [row["score"] for row in desk.rows("measurements")] == [0, 1, None, 0]
    assert desk.events(SelfReported) == [SelfReported(fields={"success": True})] * 3
    assert [event.passed for event in desk.events(ArtifactChecked)] == [False, True, False]


def test_verified_gives_no_score_beside_a_score_column(desk):
    desk.load("item,score,verified\n1,,yes\n2,7,no\n")
    assert [row["score"] for row in desk.rows("measurements")] == [None, 7]


def test_without_run_there_is_one_run_dated_by_its_earliest_row(desk):
    table = "item,time,score\n1,2026-03-05,1\n2,2026-03-04T02:00+02:00,0\n"
    desk.load(table, values={"version": "1.10", "temperature": "0,7", "model": "m"})
    date = datetime(2026, 3, 4, tzinfo=UTC)
    assert desk.cells("runs", "date", "temperature", "model") == [(date, 0.7, "m")]


def test_what_was_used_and_ignored_is_said(desk):
    desk.load("id,model,status,score,cost\n1,m,pass,1,3\n", columns={"item": "ID", "status": ""})
    assert "item from 'id'" in desk.said[0]
    assert desk.said[0].endswith("Ignored: 'status', 'cost'.")


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        (PANEL + "1,ann,5\n", {}, "lines 2 and 6|'ann' (4.0 and 5.0)|--column repeat="),
        ("item,prompt,score\n1,a,1\n1,b,1\n", {}, "lines 2 and 3|'prompt'"),
        ("item,status,score\n1,ok,1\n1,error,1\n", {}, "lines 2 and 3|'status'"),
        ("item,model,score\n1,a,1\n2,b,1\n", {}, "lines 2 and 3|--column subject=model"),
        ("run,item,domain,score\na,1,x,1\nb,1,y,1\n", {}, "lines 2 and 3|one domain"),
        ("run,item,score\na,1,1\nb,2,1\n", {"values": {"run": "c"}}, "would merge"),
        ("item,status,score\n1,failed,1\n", {}, "line 2|verdict|timeout"),
        ("item,status,score\n1,fine,1\n", {}, "line 2|not a status"),
        ("item,repeat,score\n1,1.5,1\n", {}, "line 2|whole number"),
        ("item,subject,score\n1,a,1\n2,,1\n", {}, "line 3|subject is blank"),
        ("item,judge,score\n1,,1\n", {}, "line 2|no judge"),
        ('item,score\n"a\nb",1\n', {}, "line 2|cannot be a name"),
        ("judge,score\na,1\n", {}, "--column item="),
        ("item,grade\n1,1\n", {}, "no column holds scores|'grade'"),
        ("item,claimed\n1,yes\n", {}, "no column holds scores"),
        ("item,said\n1,1\n", {"columns": {"claimed": "said"}, "scores": ["said"]}, "evidence"),
        ("item,score\n", {}, "no rows"),
        (PANEL, {"scores": ["scor"]}, "Did you mean 'score'"),
        (PANEL, {"columns": {"rater": "judge"}}, "not a role"),
        (PANEL, {"values": {"time": "03/04/2026"}}, "day and month"),
        (PANEL, {"rules": "ours@1"}, "strict@1"),
        (PANEL, {"rules": rules(seats=("ann", "bobb"))}, "Did you mean 'bob'"),
        (PANEL, {"rules": rules(recusal="same_company")}, "none is known for quiz, ann, bob"),
        (PANEL, {"rules": rules(weighting={"x": 1})}, "no weight"),
        (PANEL, {"rules": rules(name="strict", min_coverage=0.5)}, "new version"),
    ],
)
def test_bad_input_is_refused_before_the_ledger_is_made(desk, table, options, words):
    message = desk.refusal(table, **options)
    assert [word for word in words.split("|") if word not in message] == []
    assert stored(desk.ledger) is None


def test_a_bad_second_file_keeps_the_first_out(desk):
    assert "b.csv, lines" in desk.refusal(PANEL, desk.file(PANEL + "1,ann,5\n", "b.csv"))
    assert stored(desk.ledger) is None


@pytest.mark.parametrize(
    "footer",
    [
        "Total,,2\nAverage,,0.67\nStdev,,0.5\nMax,,1\n",
        "Total,,2\n\nExported 2026-01-01,,\n",
        "Overall:,,0.67\n",
        "a,Total,2\n",
    ],
)
def test_closing_summaries_are_not_counted_as_items(desk, footer):
    rows = "a,q1,1\na,q2,0\na,q3,1\n"
    assert "looks like a summary" in desk.refusal(f"name,id,score\n{rows}{footer}")


def test_episodes_with_a_crowd_of_judges_are_built_a_few_at_a_time(desk, monkeypatch):
    held, build = [], write.episode_events
    monkeypatch.setattr(
        write, "episode_events", lambda group, run: held.append(len(group)) or build(group, run)
    )
    rows = "".join(f"{item},j{judge},{item}\n" for item in range(4) for judge in range(500))
    desk.load(f"item,judge,score\n{rows}")
    assert held == [2, 2]
    assert desk.cells("scores", "score", "n") == [(1.5, 4)]
