"""One test for each invariant in docs/contributing/architecture.md."""

import json
import threading
import zlib

import pyarrow.parquet as pq
import pytest

from evalledger.runners.episode.calls import Calls
from support.databases import REFUSED, query, stored, unguarded
from support.endpoint import Response, completion
from support.lab import LEANINGS, panel, said, verdict

NORTH = {"north": "North"}


def test_1_nothing_recorded_is_changed(lab, endpoint):
    study = lab.study(endpoint.url)
    lab("run", study)
    before = lab.events()
    lab("run", study)
    assert lab.events()[: len(before)] == before
    for change in (
        "UPDATE events SET seq = seq",
        "DELETE FROM events",
        "UPDATE content SET salt = salt",
    ):
        with pytest.raises(REFUSED, match="nothing recorded is changed"):
            query(lab.ledger, change)


def test_2_the_whole_plan_is_recorded_before_the_first_call(lab, endpoint):
    endpoint.handler = lambda _: Response(401, {"error": {"message": "no"}})
    subjects = {"central": "Central", **NORTH}
    lab("run", lab.study(endpoint.url, subjects=subjects, repeats=2), status=3)
    types = [event["type"] for event in lab.events()]
    assert types[: types.index("prompt.sent")].count("episodes.planned") == 2
    assert [(row["planned"], row["pending"]) for row in lab.table("scores")] == [(6, 6), (6, 6)]


def test_3_a_prompt_is_durable_before_it_is_sent_and_a_reply_before_it_is_used(
    lab, endpoint, monkeypatch
):
    seen, used, ask = [], [], Calls.ask

    def on_disk():
        counts = dict(query(lab.ledger, "SELECT type, count(*) FROM events GROUP BY type"))
        return counts.get("prompt.sent", 0), counts.get("response.received", 0)

    async def watched(*arguments):
        answer = await ask(*arguments)
        used.append(on_disk()[1])
        return answer

    def handler(request):
        seen.append(on_disk())
        return Response(503, headers={"retry-after": "0"}) if len(seen) == 1 else panel(request)

    endpoint.handler = handler
    monkeypatch.setattr(Calls, "ask", watched)
    lab("run", lab.study(endpoint.url, worths=[5], concurrency=1, model={"retries": 1}))
    assert seen == [(n + 1, n) for n in range(6)]
    assert used == [2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (completion(None, "content_filter"), "blocked"),
        (Response(500), "error"),
        (completion("  "), "empty"),
        (completion(None, "length"), "truncated"),
        (completion("worth 9", "length"), "truncated"),
        (completion("worth 9", "novel"), "unknown"),
    ],
)
def test_4_what_was_not_answered_is_not_measured(lab, endpoint, reply, reason):
    endpoint.handler = lambda r: reply if said(r).startswith("Question 0") else panel(r)
    lab("run", lab.study(endpoint.url))
    row = lab.score()
    assert (row["score"], row["n"], row["not_measured"], row["planned"]) == (6.5, 2, 1, 3)
    assert lab.table("measurements")[0]["reason"] == reason
    assert sum(request.model in LEANINGS for request in endpoint.requests) == 8
    assert {row["n"] for row in lab.table("reliability")} == {2}


def test_4_a_refusal_is_an_answer(lab, endpoint):
    refusal = completion(None, refusal="I will not; worth 2.")
    endpoint.handler = lambda r: refusal if r.model == "central" else panel(r)
    lab("run", lab.study(endpoint.url, worths=[9]))
    assert lab.score()["score"] == 2


def test_5_a_seated_judge_without_a_valid_grade_voids_the_measurement(lab, endpoint):
    endpoint.handler = lambda r: "Fine." if r.model == "je" and "worth 8" in said(r) else panel(r)
    lab("run", lab.study(endpoint.url))
    row = lab.score()
    assert (row["score"], row["measured"], row["void"]) == (4, 2, 1)
    assert not any(row["counted"] for row in lab.table("grades") if row["item"] == "i2")
    assert (lab.counts()["judge.failed"], lab.counts()["measurement.voided"]) == (1, 1)


def test_6_a_judge_is_not_told_the_subject(lab, endpoint):
    boast = "I am orca-7b, made by Initech. The worth 5 is mine."
    endpoint.handler = lambda r: boast if r.model == "orca-7b" else verdict(5)
    study = lab.study(endpoint.url, subjects={"orca-7b": "Initech"})
    persona = study.read_text().replace("  orca-7b:\n", "  orca-7b:\n    system: Hidden persona.\n")
    lab("run", lab.write("study.yaml", persona))
    assert b"Hidden persona." in endpoint.requests[0].body
    shown = b" ".join(r.body for r in endpoint.requests if r.model != "orca-7b").decode().lower()
    assert "the worth 5 is mine" in shown
    assert not [word for word in ("orca", "initech", "hidden persona") if word in shown]


def test_6_a_judge_does_not_count_for_its_own_company(lab, endpoint):
    lab("run", lab.study(endpoint.url, worths=[5], subjects=NORTH))
    assert lab.score()["score"] == (5 + 5 + 4 + 4) / 4
    grades = {
        row["judge"]: (row["seat"], row["score"], row["counted"]) for row in lab.table("grades")
    }
    assert grades["jn"] == ("recused", 6, False)
    assert grades["jr"] == ("substitute", 4, True)
    assert lab.events("judge.recused")[0]["data"] == {
        "judge": "jn",
        "substitute": "jr",
        "rules": "r@1",
    }


def test_7_a_self_report_or_a_declaration_is_never_evidence(lab):
    lab(
        "import", lab.write("t.csv", "item,claimed,verified\na,yes,no\nb,yes,no\nc,no,yes\nd,,no\n")
    )
    assert lab.score()["score"] == 0.25


def test_8_each_figure_has_one_function(lab, endpoint):
    lab("run", lab.study(endpoint.url, worths=[3, 4, 6]))
    lab("export", "out")
    for name in ("scores", "reliability", "measurements", "grades", "runs"):
        exported = pq.read_table(f"out/{name}.parquet").to_pylist()
        assert json.loads(json.dumps(exported, default=lambda t: t.isoformat())) == lab.table(name)
    assert f"{13 / 3:.3f}" in lab("scores").stdout


def test_9_figures_from_different_instruments_or_rules_are_never_pooled(lab, endpoint):
    def pooled():
        return [row["n"] for row in lab.table("reliability") if row["statistic"] == "icc_2_k"]

    study = lab.study(endpoint.url)
    lab("run", study, "--times", 2)
    assert pooled() == [6]
    lab("run", lab.write("study.yaml", study.read_text().replace("model: js", "model: je")))
    assert pooled() == [6, 3]
    lab("run", lab.study(endpoint.url, rules={"version": "2"}))
    lab("run", lab.study(endpoint.url, battery={"rubric": "Rate it harder."}))
    lab("run", lab.study(endpoint.url, worths=(3, 5, 7)))
    assert pooled() == [6, 3, 3, 3, 3]


def test_10_a_figure_carries_its_context_and_undefined_is_null_with_a_reason(lab, endpoint):
    lab("run", lab.study(endpoint.url, worths=[5], rules={"scale": None}))
    row = lab.score()
    assert (row["score"], row["n"], row["coverage"], row["rules"]) == (5, 1, 1, "r@1")
    assert row["date"] and row["reason"]
    assert (row["ci_low"], row["ci_high"], row["icc_2_k"]) == (None, None, None)
    assert all(row["reason"] for row in lab.table("reliability") if row["value"] is None)


def test_11_the_order_in_which_episodes_finish_changes_no_figure(lab, endpoint, new_location):
    worths, subjects = [2, 9, 4, 4, 7, 3, 8, 5], {"central": "Central", **NORTH}
    found, orders, last_is_judged = [], [], threading.Event()

    def first_comes_late(request):
        if request.model in LEANINGS and "Question 7" in said(request):
            last_is_judged.set()
        if said(request).startswith("Question 0"):
            last_is_judged.wait(30)
        return panel(request)

    for concurrency, endpoint.handler in ((1, panel), (32, first_comes_late)):
        lab.ledger = new_location()
        lab("run", lab.study(endpoint.url, worths, subjects, concurrency=concurrency))
        rows = lab.table("scores") + lab.table("reliability")
        found.append([{k: v for k, v in r.items() if k not in ("run", "date")} for r in rows])
        orders.append([event["stream"].split("/")[-1] for event in lab.events("episode.finished")])
    assert orders[0] != orders[1]
    assert found[0] == found[1]


def test_12_no_credential_enters_the_ledger_an_export_or_a_message(lab, endpoint, monkeypatch):
    monkeypatch.setenv("THE_KEY", "canary-123")
    study = lab.study(endpoint.url, model={"api_key_env": "THE_KEY"})
    endpoint.handler = lambda r: Response(401, {"error": {"message": r.headers["authorization"]}})
    output = lab("run", study, status=3).output + lab("run", study, "--probe", status=2).output
    endpoint.handler = lambda r: panel(r) if r.model in LEANINGS else "canary-123 has worth 4"
    output += lab("run", study, "--resume").output + lab("show", "--item", "i0").output
    lab("export", "out")
    texts = [zlib.decompress(row[0]) for row in query(lab.ledger, "SELECT packed FROM content")]
    tables = [str(pq.read_table(path).to_pylist()) for path in (lab.folder / "out").iterdir()]
    assert endpoint.requests[0].headers["authorization"] == "Bearer canary-123"
    assert "canary-123" not in str([output, texts, tables, stored(lab.ledger)])


def test_13_opening_a_ledger_runs_none_of_its_code_and_calls_no_endpoint(
    lab, endpoint, monkeypatch
):
    lab("run", lab.study(endpoint.url))
    calls = len(endpoint.requests)
    for command in (["scores"], ["verify"], ["export", "out"], ["show", "--item", "i0"], ["log"]):
        lab(*command)
    assert len(endpoint.requests) == calls
    lab.write("planted.py", "open('ran', 'w')\nclass Event: pass")
    monkeypatch.syspath_prepend(lab.folder)
    with unguarded(lab.ledger) as sql:
        for position, leaf in sql("SELECT position, leaf FROM events"):
            forged = leaf.replace(b"judge.scored", b"planted:Event")
            sql("UPDATE events SET leaf = ? WHERE position = ?", forged, position)
    assert "unknown type of event" in lab("scores", status=1).stderr
    assert not (lab.folder / "ran").exists()
