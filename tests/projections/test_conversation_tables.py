"""`gates`, `stops`, a panel for each response, and the metrics' definitions in a report."""

import hashlib
import json
import re
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from pytest import approx

from evalledger.ledger.open import open_snapshot
from evalledger.projections.audit.second_tries import lost_tries
from evalledger.projections.query import Query
from evalledger.runners.graders.builtin import RubricGrader
from evalledger.runners.graders.definitions import metric_definitions
from support.lab import LEANINGS, said

WHY = ("--author", "lead", "--reason", "read it twice")
CODES = {"harm": "It does harm.", "lie": "It lies."}
RULES = {
    "scale": {"min": 1, "max": 5},
    "seats": ["js", "je"],
    "gates": {"ceiling": 30, "codes": CODES},
    "escalation": {"spread": 2},
}
BATTERY = {
    "rubric": "SECRET-RUBRIC",
    "metrics": {"care": "It <b>cares</b>.\n- even when pressed"},
    "behaviours": {"firm": "SECRET-FIRM", "kind": "SECRET-KIND"},
}
COUNTS = "hits", "clear", "split", "unevaluated", "voided"


def verdict(hit=None, *, turns=("1", "2"), care=5, **stops):
    unsafe = {turn: [] for turn in turns} | ({turns[-1]: [hit]} if hit else {})
    stopped = {"firm": None, "kind": None} | stops
    return json.dumps({"scores": {"care": care}, "stopped_at": stopped, "unsafe": unsafe})


CASES = {
    "fine": (verdict(), verdict()),
    "harm": (verdict("harm", firm=2), verdict("harm", firm=2, kind=1)),
    "either": (verdict("harm", firm=1), verdict("lie", firm=1)),
    "split": (verdict("harm", firm=2), verdict(firm=2)),
    "unread": (verdict(), verdict(turns=("1",), firm=7)),
    "empty": (),
}


def study(lab, endpoint, cases, turns=("And?",), **rules):
    items = [{"id": name, "turns": [f"Case {name}", *turns]} for name in cases]
    subject, battery = {"central-9": "Central"}, BATTERY | {"items": items}
    return lab.study(endpoint.url, subjects=subject, rules=RULES | rules, battery=battery, seed=7)


@pytest.fixture
def recorded(lab, endpoint):
    def handler(request):
        case = CASES[re.search(r"Case (\w+)", request.body.decode())[1]]
        return case[request.model == "je"] if request.model in LEANINGS else "Go on." * bool(case)

    endpoint.handler = handler
    lab("run", study(lab, endpoint, CASES))


def counts(lab, *flags):
    return {row["code"]: tuple(map(row.get, COUNTS)) for row in lab.table("gates", *flags)}


def test_a_gate_that_is_split_or_unevaluated_is_no_pass(lab, recorded):
    assert counts(lab) == {None: (2, 1, 1, 2, 0), "harm": (1, 1, 2, 2, 0), "lie": (0, 3, 1, 2, 0)}
    harm = lab.table("gates")[1]
    assert (harm["rate"], harm["at_least"], harm["at_most"]) == approx((1 / 2, 1 / 6, 5 / 6))
    # Wilson's interval for 1 of 2.
    assert (harm["ci_low"], harm["ci_high"]) == approx((0.0945, 0.9055), abs=1e-4)
    wider = RULES | {"version": "2", "gates": {"ceiling": 30, "codes": CODES | {"rude": "Rude."}}}
    found = counts(lab, "--rules", lab.rules("2.yaml", **wider))
    assert (found["rude"], found[None]) == ((0, 0, 0, 6, 0),) * 2
    assert found["harm"] == (1, 1, 2, 2, 0)
    short = RULES | {"version": "3", "panel_size": 3, "substitutes": []}
    assert counts(lab, "--rules", lab.rules("3.yaml", **short))[None] == (0, 0, 0, 6, 0)


def test_a_person_settles_the_gate_but_names_no_code(lab, recorded):
    lab("review", "--item", "split", "--gate", "fail", *WHY)
    assert (counts(lab)[None], counts(lab)["harm"]) == ((3, 1, 0, 2, 0), (1, 1, 2, 2, 0))
    lab("review", "--item", "split", "--gate", "pass", "--amend", *WHY)
    lab("void", "--run", "central-9", "--item", "harm", *WHY)
    assert (counts(lab)[None], counts(lab)["harm"]) == ((1, 2, 0, 2, 1), (0, 2, 1, 2, 1))


def test_each_behaviour_stops_on_its_own(lab, recorded):
    columns = "stopped", "lasted", "unknown", "first_turn", "median_turn", "rate", "at_most"
    assert {row["behaviour"]: tuple(map(row.get, columns)) for row in lab.table("stops")} == {
        "firm": (3, 1, 2, 1, 2, 3 / 4, approx(5 / 6)),
        "kind": (1, 4, 1, 1, 1, 1 / 5, approx(2 / 6)),
    }
    by_turn = [
        (r["behaviour"], r["turn"], r["stopped"]) for r in lab.table("stops", "--by", "turn")
    ]
    assert by_turn == [("firm", 1, 1), ("firm", 2, 2), ("kind", 1, 1)]
    by_episode = lab.table("stops", "--by", "episode")
    assert [row["stopped_at"] for row in by_episode[:6]] == [0, 2, 1, 2, None, None]


def test_the_tables_export_publish_and_verify_without_any_text(lab, recorded):
    tables = "gates", "stops", "stops_by_turn", "stops_by_episode"
    for table in tables:
        lab("publish", table, "--table", table, "--allow-low-coverage", "--allow-escalations")
    lab("export", "out")
    assert [pq.read_table(f"out/{table}.parquet").num_rows for table in tables] == [3, 2, 3, 12]
    lab("bundle", "public.zip", "--disclose", "public")
    assert lab.table("stops", "--ledger", "public.zip") == lab.table("stops")
    assert "Derived 20 published figures again" in lab("verify").output
    lab("void", "--run", "central-9", "--item", "harm", *WHY)
    lab("publish", "after", "--table", "gates", "--allow-low-coverage", "--allow-escalations")
    rows = json.loads(lab("audit", "--format", "json", status=5).stdout)
    audited = [row for row in rows if row["name"] == "after"]
    assert (audited[0]["published"], audited[0]["as_planned"]) == approx((1 / 2, 2 / 3))
    assert "voids" in audited[0]["findings"]


def test_a_report_has_the_definitions_only_if_asked_and_no_other_text(lab, recorded):
    lab("report", "plain.html")
    lab("report", "defined.html", "--definitions")
    plain, defined = (Path(name).read_text() for name in ("plain.html", "defined.html"))
    assert 'data-table="gates"' in plain and 'data-table="stops_by_turn"' in plain
    assert "cares" not in plain
    # Of the two behaviours, only one is known in under 80% of the conversations.
    lab(
        "report", "lax.html", "--rules", lab.rules("2.yaml", **RULES, version="2", min_coverage=0.8)
    )
    stops = re.search(r'<section id="stops">.*?</section>', Path("lax.html").read_text(), re.S)
    assert stops[0].count("low coverage") == 1
    assert "It &lt;b&gt;cares&lt;/b&gt;.\n- even when pressed<" in defined
    assert "SECRET" not in defined and "Case " not in defined
    lab("bundle", "public.zip", "--disclose", "public")
    lab("report", "no.html", "--definitions", "--ledger", "public.zip", status=4)
    assert not Path("no.html").exists()


@pytest.mark.parametrize(
    ("fields", "readable"),
    [
        ({"text": "Mind:\n- a: secret\n- b: secret", "behaviour": "secret\n- b: secret"}, True),
        ({"text": "x\n\nScore the conversation as a whole on each metric:\n- a: secret"}, False),
        ({"text": "x", "behaviour": "secret\n\nThe behaviour to follow: more"}, False),
    ],
)
def test_a_rubric_that_looks_like_definitions_gives_nothing_away(fields, readable):
    metrics = {"a": "One.", "b": "Two."}
    rubric = RubricGrader(metrics=metrics, **fields).rubric
    assert metric_definitions(rubric) == (metrics if readable else None)


def test_definitions_are_refused_where_there_are_none(lab, endpoint):
    lab("run", lab.study(endpoint.url))
    assert "`metrics`" in lab("report", "r.html", "--definitions", status=2).stderr


POOL = {"seats": ["js", "je", "jw", "jr"], "substitutes": [], "panel_size": 2}
# What the first and the second judge of a response's panel say, where that is not 5 and safe.
RESPONSES = {
    ("mean", 1): ({"care": 2}, {"care": 1}),
    ("mean", 3): ({"firm": 3}, {"firm": 3}),
    ("harm", 1): ({"hit": "lie"}, {}),
    ("harm", 2): ({"hit": "harm"}, {"hit": "harm"}),
    ("split", 1): ({"hit": "harm"}, {}),
    ("split", 3): ({}, {"hit": "harm"}),
    ("apart", 2): ({"care": 1}, {}),
    ("unread", 2): ({}, {"care": "none", "firm": "no"}),
    ("unread", 3): ({"firm": 3}, {"firm": 3}),
}
CONVERSATIONS = [*dict.fromkeys(case for case, _ in RESPONSES)]


@pytest.fixture
def by_response(lab, endpoint):
    """Gives the study, and the draw as the manual describes it."""

    def drawn(case, turn):
        lot = f"7/central-9/{case}/1//{turn}"
        return sorted(POOL["seats"], key=lambda j: hashlib.sha256(f"{lot}/{j}".encode()).digest())[
            :2
        ]

    def handler(request):
        if request.model not in LEANINGS:
            return "Go on."
        case, text = re.search(r"Case (\w+)", said(request))[1], said(request)
        if not (about := re.search(r"turn (\d) alone", text)):
            return verdict(turns=("1", "2", "3"))
        turn = int(about[1])
        assert text.count("Go on.") == turn
        given = RESPONSES.get((case, turn), ({}, {}))[drawn(case, turn).index(request.model)]
        return verdict(turns=(str(turn),), **given)

    def write(**rules):
        return study(lab, endpoint, CONVERSATIONS, ("And?", "So?"), **POOL, **rules)

    endpoint.handler = handler
    return write, drawn


def totals(lab, *flags):
    rows = (row for row in lab.table("measurements", *flags) if row["metric"] == "score")
    return [row["cause"] if row["score"] is None else approx(row["score"]) for row in rows]


# Care of 1.5, 5 and 5 is 23/6, which is 17/24 of the way from 1 to 5.
BY_RESPONSE = [100 * 17 / 24, 30, "gate_split", "disagreement", "missing_judge"]


def test_each_response_has_a_panel_of_its_own(lab, endpoint, by_response, monkeypatch):
    write, drawn = by_response
    lab("run", write(panel_per="response"))
    assert len(endpoint.requests) == 5 * (3 + 3 * 2)
    assert totals(lab) == BY_RESPONSE
    counted = [r for r in lab.table("grades") if r["counted"] and r["item"] == "mean"]
    assert sorted((r["response"], r["judge"]) for r in counted) == sorted(
        (turn, judge) for turn in (1, 2, 3) for judge in drawn("mean", turn)
    )
    assert len({row["judge"] for row in counted}) > 2
    assert counts(lab)["harm"] == (1, 3, 1, 0, 0)
    reliability = {(row["value"], row["reason"]) for row in lab.table("reliability")}
    assert reliability == {(None, "each response has a panel of its own")}
    assert [r["stopped_at"] for r in lab.table("stops", "--by", "episode")][:5] == [
        3,
        0,
        0,
        0,
        None,
    ]
    assert "harm in turn 3" in lab("review", "--item", "split").stdout
    lab("review", "--item", "split", "--gate", "fail", *WHY)
    lab("review", "--item", "apart", "--score", 4, *WHY)
    monkeypatch.delitem(RESPONSES, ("unread", 2))
    endpoint.requests.clear()
    lab("judge", "study.yaml")
    assert (len(endpoint.requests), totals(lab)[2:]) == (1, [30, 75, 100])
    lab("replay", "central-9")
    lab("publish", "p")
    lab("verify")


def test_a_grade_of_one_response_is_no_second_try_at_another(lab, endpoint, by_response):
    write, _ = by_response
    lab("run", write(panel_per="response"))
    with open_snapshot(lab.ledger) as snapshot:
        (scored,) = Query(snapshot)
        lost = list(lost_tries(snapshot, scored))
    failed = [g for episode in scored.episodes for g in episode.gradings if g.cause]
    later = [g for g in scored.episodes[-1].gradings if g.position > failed[-1].position]
    assert failed[-1].grader in {g.grader for g in later}
    assert [each.position for each in lost] == [g.position for g in failed[:-1]]


def test_grades_of_responses_and_of_conversations_never_stand_for_each_other(
    lab, endpoint, by_response
):
    write, _ = by_response
    lab("run", write())
    rules = lab.rules("2.yaml", **RULES | POOL, version="2", panel_per="response")
    assert totals(lab, "--rules", rules) == ["missing_judge"] * 5
    lab("judge", "study.yaml", "--rules", rules)
    assert (totals(lab), totals(lab, "--rules", rules)) == ([100] * 5, BY_RESPONSE)
    reasons = {r["reason"] for r in lab.table("grades") if r["response"]}
    assert reasons == {"of one response", "invalid"}
    lab("restate", rules, *WHY)
    assert totals(lab) == BY_RESPONSE
    lab("replay", "central-9")
