"""Each item is rated by a few of very many raters."""

import random
import tracemalloc
from collections import Counter

import pytest

from evalledger.ledger.open import open_snapshot
from evalledger.projections.query import Query
from evalledger.projections.statistics import rate
from evalledger.projections.tables.diagnostics import diagnose


def crowd(lab, items, raters, *flags):
    draw = random.Random(1)
    rows = [
        (f"i{item}", f"w{(item + step) % raters}", draw.randint(1, 5))
        for item in range(items)
        for step in (0, 1, 7)
    ]
    table = "item,judge,score\n" + "".join("{},{},{}\n".format(*row) for row in rows)
    lab("import", lab.write("crowd.csv", table), *flags)
    return rows


def test_diagnostics_hold_the_ratings_and_not_every_pair_of_item_and_rater(lab):
    rows = crowd(lab, 600, 600)
    with open_snapshot(lab.ledger) as snapshot:
        query = Query(snapshot)
        list(query)
        tracemalloc.start()
        try:
            found = list(diagnose(query, checks=["failure_rate"]))
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    # Less than one pointer for each pair.
    assert peak < 600 * 600 * 8
    rated = Counter(judge for _, judge, _ in rows)
    assert {row["target"]: row["value"] for row in found} == {
        judge: (600 - count) / 600 for judge, count in rated.items()
    }


def test_a_failure_rate_clusters_blank_and_absent_grades_by_item(lab):
    table = "run,item,repeat,judge,score\n"
    table += "".join(f"a,{item},{n},ann,3\n" for item in "xyz" for n in (1, 2))
    table += "a,x,1,bob,4\na,x,2,bob,4\na,y,1,bob,\na,y,2,bob,2\nb,x,1,ann,1\n"
    lab("import", lab.write("t.csv", table))
    *_, bob = lab.table("diagnostics", "--check", "failure_rate", "--run", "a")
    expected = rate([[False, False], [True, False], [True, True]])
    assert (bob["value"], bob["n"], bob["note"]) == (0.5, 6, "no valid grade for 3 of 6")
    assert (bob["ci_low"], bob["ci_high"]) == (expected.low, expected.high)


def test_severity_among_hundreds_of_raters_is_what_was_planted(lab):
    leanings = [n % 5 - 2 for n in range(510)]
    rows = [
        f"i{item},w{rater:03},{item % 3 + leanings[rater]}\n"
        for item in range(510)
        for rater in (item, (item + 1) % 510)
    ]
    lab("import", lab.write("crowd.csv", "item,judge,score\n" + "".join(rows)))
    found = [row["value"] for row in lab.table("diagnostics", "--check", "severity")]
    # The leanings add up to 0, so the mean of the others is -leaning / 509.
    assert found == pytest.approx([leaning * 510 / 509 for leaning in leanings], abs=1e-6)


def test_the_raters_who_left_an_item_out_share_one_row_of_grades(lab):
    crowd(lab, 110, 110)
    silent = [row for row in lab.table("grades") if row["reason"] == "missing"]
    assert [row["judge"] for row in silent] == ["(107 judges)"] * 110
