"""A ledger that the first release began is continued, and all that it gave out still holds."""

from itertools import count

import pytest

from support.endpoint import Response
from support.lab import panel

pytestmark = pytest.mark.both_databases

# The panel adds 1, 0, 0 and -1 to each worth. The reserve, who adds -1, replaces the first.
WORTHS = (3, 5, 8)
MEAN, RESTATED = sum(WORTHS) / 3, sum(WORTHS) / 3 - 0.5


def refusing_after(calls):
    counter = count()
    denied = Response(401, {"error": {"message": "The key has expired."}})
    return lambda request: panel(request) if next(counter) < calls else denied


def test_a_ledger_of_the_first_release_is_continued(lab, first_release, endpoint):
    old = first_release
    lab.study(endpoint.url, WORTHS, concurrency=1)
    old("run", "study.yaml")
    old("publish", "spring", "--author", "lead")
    old("bundle", "spring.zip")
    key = old("key").stdout.strip()
    endpoint.handler = refusing_after(7)
    old("run", "study.yaml", status=3)
    published, scores = old.table("publications"), old.table("scores")

    endpoint.handler, before = panel, len(endpoint.requests)
    lab("run", "study.yaml", "--resume")
    assert len(endpoint.requests) - before == 3 * 5 - 7
    lab("run", "study.yaml")
    rows = lab.table("scores")
    assert [row["score"] for row in rows] == pytest.approx([MEAN] * 3)
    assert {row["instrument"] for row in rows} == {scores[0]["instrument"]}
    assert [(row["change"], row["reset"]) for row in lab.table("drift")] == [(None, None)] * 3
    assert lab.table("compare", rows[0]["run"], rows[2]["run"])[0]["n"] == 3

    lab.rules("v2.yaml", version="2", seats=["jr", "js", "je", "jw"], substitutes=None)
    lab("judge", "study.yaml", "--rules", "v2.yaml")
    lab("restate", "v2.yaml", "--author", "lead", "--reason", "The reserve sits")
    lab("publish", "summer", "--author", "lead")
    spring, *summer = lab.table("publications")
    assert [row["value"] for row in summer] == pytest.approx([RESTATED] * 3)
    assert spring["value_now"] == pytest.approx(RESTATED)
    for column in published[0].keys() - {"value_now", "superseded_by"}:
        assert spring[column] == published[0][column]

    lab("bundle", "summer.zip")
    trust = ("--checkpoint", "spring.checkpoint", "--key", key)
    assert "Derived 1 published" in lab("verify", *trust, "--ledger", "spring.zip").stdout
    assert "nothing differs" in lab("replay", rows[0]["run"], "--ledger", "spring.zip").stdout
    for where in (lab.ledger, "summer.zip"):
        assert "Derived 4 published" in lab("verify", *trust, "--ledger", where).stdout
        for row in rows:
            assert "nothing differs" in lab("replay", row["run"], "--ledger", where).stdout
        assert "Upgrade evalledger" in old("scores", "--ledger", where, status=2).stderr
    old("verify", *trust, "--ledger", "spring.zip")
