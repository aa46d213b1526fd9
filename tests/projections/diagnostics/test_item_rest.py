"""Each item's correlation with the rest."""

import numpy as np
from pytest import approx
from scipy.stats import pearsonr

RANDOM = np.random.RandomState(2)
# Twelve subjects by six items. Item 3 is keyed the wrong way round.
TABLE = (RANDOM.randn(12, 1) * [1, 1, 1, -1, 1, 1] + 0.4 * RANDOM.randn(12, 6)).round(3)


def checked(lab, table):
    cells = ((s, i, score) for (s, i), score in np.ndenumerate(table) if not np.isnan(score))
    rows = (f"m{s},q{i},{score}" for s, i, score in cells)
    lab("import", lab.write("scores.csv", "\n".join(["subject,item,score", *rows])))
    return lab.table("diagnostics", "--check", "item_rest")


def test_it_matches_scipy_and_puts_a_reversed_item_first(lab):
    rows = checked(lab, TABLE)
    assert [row["target"] for row in rows if row["note"]] == [rows[0]["target"]] == ["q3"]
    assert len(rows) == 6
    for row in rows:
        item = int(row["target"][1:])
        found = pearsonr(TABLE[:, item], np.delete(TABLE, item, axis=1).mean(axis=1))
        expected = found.statistic, *found.confidence_interval()
        assert (row["value"], row["ci_low"], row["ci_high"]) == approx(expected)


def test_lacking_an_easy_item_does_not_make_a_subject_look_worse(lab):
    table = np.column_stack([TABLE[:, 0], TABLE[:, 0] + TABLE[:, 1], TABLE[:, 0] + 100])
    table[::2, 2] = np.nan
    assert min(row["value"] for row in checked(lab, table)) > 0.8


def test_too_few_subjects_give_one_null_with_the_reason(lab):
    (row,) = checked(lab, TABLE[:4])
    assert row["value"] is None and "too few subjects" in row["reason"]


def test_among_other_checks_only_the_lowest_are_printed(lab):
    checked(lab, np.tile(TABLE, 4))
    assert "the lowest 10 of 24" in lab("diagnostics").stdout
    lab("report", "report.html")
    assert "the lowest 20 of 24" in (lab.folder / "report.html").read_text("utf-8")
