"""`sample`, `label` and `calibration`, from the sheet to the audit. The labels are made up."""

import csv
from statistics import covariance, fmean, variance

import openpyxl
import pyarrow.parquet
import pytest
from pytest import approx

from support.lab import Lab, panel
from support.report import report

ITEMS = range(120)
SCALE = {"name": "r", "version": "1", "scale": {"min": 1, "max": 5}}


def judge(n):
    return int(n % 5 > 0)


def person(n):
    """Stricter than the judge, who passes a quarter of the items wrongly."""
    return int(n % 5 > 1)


def write(path, rows, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def imported(folder, row=lambda n: {}, rules=None, items=ITEMS, flags=(), ledger=None):
    lab = Lab(folder, ledger)
    rows = [{"subject": "bot", "item": f"q{n}", "score": judge(n), **row(n)} for n in items]
    named = ["--rules", lab.write("rules.yaml", {"name": "r", "version": "1", **(rules or {})})]
    lab("import", write(folder / "scores.csv", rows), *named, *flags)
    return lab


def draw(lab, *flags, name="sheet.csv", run="bot"):
    lab("sample", run, lab.folder / name, *flags)
    with (lab.folder / name).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def number(row):
    return int(row["item"][1:])


def filled(rows, label=person):
    return [row | {"label": label(number(row))} for row in rows]


def record(lab, rows, *flags, run="bot", status=0):
    return lab("label", run, write(lab.folder / "filled.csv", rows), *flags, status=status).output


def calibration(lab):
    (row,) = lab.table("calibration")
    return row


def ppi(drawn, human=person):
    """The estimate, by the paper's formulas."""
    y, f = [human(n) for n in drawn], [judge(n) for n in drawn]
    u, n = [judge(n) for n in ITEMS if n not in drawn], len(drawn)
    weight = covariance(y, f) * (n - 1) / n / ((1 + n / len(u)) * variance(f + u))
    return fmean(y) + min(max(weight, 0), 1) * (fmean(u) - fmean(f))


def findings(lab):
    """Publishes the table, and gives what the check `labels` finds."""
    lab("publish", "p", "--table", "calibration", "--allow-low-coverage", "--checkpoint",
        lab.folder / "p.checkpoint")  # fmt: skip
    lab("verify")
    result = lab("audit", "--by", "finding", "--format", "csv", status=5)
    return [row for row in csv.DictReader(result.stdout.splitlines()) if row["check"] == "labels"]


@pytest.fixture
def lab(tmp_path, location):
    return imported(tmp_path, ledger=location)


@pytest.mark.both_databases
def test_a_labelled_draw_corrects_the_score_and_moves_none(lab):
    before, rows = lab.score(), filled(draw(lab, "--size", 60))
    record(lab, rows)
    found, drawn = calibration(lab), [number(row) for row in rows]
    assert lab.score() == before
    assert (found["labels"], found["n"], found["judged"]) == (60, 60, 0.8)
    assert found["human"] == approx(fmean(map(person, drawn)))
    assert found["corrected"] == approx(ppi(drawn))
    assert found["ci_low"] < found["corrected"] < found["ci_high"]
    assert findings(lab) == []
    lab("export", lab.folder / "out")
    (exported,) = pyarrow.parquet.read_table(lab.folder / "out/calibration.parquet").to_pylist()
    assert exported["corrected"] == found["corrected"]
    lab("bundle", bundle := lab.folder / "b.zip", "--run", "bot", "--disclose", "public")
    lab("verify", "--ledger", bundle)
    assert lab.table("calibration", "--ledger", bundle) == [found]


def test_trying_again_on_a_copy_gives_the_same_draw(lab, tmp_path):
    (other := tmp_path / "copy").mkdir()
    copy = Lab(other)
    lab("copy", copy.ledger)
    record(copy, [{"item": "q1", "label": 1}])
    rows = draw(lab, "--size", 30)
    assert draw(copy, "--size", 30) == rows
    assert [number(row) for row in rows] != sorted(number(row) for row in rows)
    (other := tmp_path / "unrelated").mkdir()
    assert [*map(number, draw(imported(other), "--size", 30))] != [*map(number, rows)]


def test_a_sheet_is_never_overwritten_and_can_be_written_again(lab):
    rows = draw(lab, "--size", 30)
    assert "exists" in lab("sample", "bot", lab.folder / "sheet.csv", "--size", 9, status=2).output
    assert "120 items" in lab("sample", "bot", lab.folder / "x.csv", "--size", 121, status=2).output
    assert draw(lab, name="again.csv") == rows
    assert lab.counts()["sample.drawn"] == 1


def test_the_sheet_of_a_live_run_is_blind(tmp_path, endpoint):
    def reply(request):
        return "=I am central. " + panel(request) if request.model == "central" else panel(request)

    lab = Lab(tmp_path)
    endpoint.handler = reply
    lab("run", lab.study(endpoint.url, repeats=2))
    rows = draw(lab, "--size", 2, run="central")
    assert [row["repeat"] for row in rows] == ["1", "2", "1", "2"]
    assert list(rows[0]) == [
        *["key", "item", "repeat", "metric", "scale", "label", "prompt", "response", "rubric"]
    ]
    assert rows[0]["response"].startswith("'=I am [masked]")
    assert (rows[0]["rubric"], rows[0]["scale"]) == ("Rate it.", "1 to 10")
    assert "central" not in (tmp_path / "sheet.csv").read_text("utf-8")
    assert "2 episodes" in record(lab, [{"item": "i0", "label": 2}], run="central", status=2)
    record(lab, [{"item": "i0", "repeat": 2, "label": 2}], run="central")
    assert calibration(lab)["bias"] == 1
    lab("replay", "central")


def test_a_long_text_continues_in_another_column(tmp_path):
    lab = imported(tmp_path, lambda n: {"response": "ab" * 10_000}, items=[1])
    (row,) = draw(lab, "--size", 1)
    assert (len(row["response"]), len(row["response 2"])) == (16_000, 4_000)


def test_a_reference_set_gives_agreement_only(lab):
    rows = [{"item": f"q{n}", "label": ["fail", "Pass"][person(n)]} for n in ITEMS]
    record(lab, rows)
    found = calibration(lab)
    matrix = [found[name] for name in ("both_pass", "false_pass", "false_fail", "both_fail")]
    assert matrix == [72, 24, 0, 24]
    # Agreement is 0.8, and by chance 0.6·0.8 + 0.4·0.2.
    assert (found["kappa"], found["bias"]) == approx(((0.8 - 0.56) / (1 - 0.56), 0.2))
    assert found["corrected"] is None and "not from a recorded draw" in found["reason"]
    draw(lab, "--size", 30)
    assert calibration(lab)["corrected"] is None
    record(lab, rows)
    assert calibration(lab)["n"] == 30
    assert "were known when" in findings(lab)[0]["detail"]


def test_labels_outside_the_draw_do_not_move_the_corrected_score(lab):
    rows = filled(draw(lab, "--size", 40))
    drawn = [number(row) for row in rows]
    record(lab, rows)
    record(lab, [{"item": f"q{n}", "label": 1} for n in ITEMS if n not in drawn])
    assert calibration(lab)["corrected"] == approx(ppi(drawn))
    assert "not from a recorded draw" in findings(lab)[0]["detail"]


def test_skipped_labels_are_bounded(lab):
    rows = filled(draw(lab, "--size", 60))
    drawn = [number(row) for row in rows]
    record(lab, rows[:19])
    assert "not 19" in calibration(lab)["reason"]
    record(lab, [*rows[:40], *(row | {"label": ""} for row in rows[40:])])
    found = calibration(lab)
    ends = [ppi(drawn, lambda n, end=end: person(n) if n in drawn[:40] else end) for end in (0, 1)]
    assert (found["worst"], found["best"]) == approx(ends)
    assert found["ci_low"] < found["worst"] and found["best"] < found["ci_high"]
    assert "low coverage" in lab("publish", "p", "--table", "calibration", status=2).output
    assert "20 of 60 drawn episodes have no label" in findings(lab)[0]["detail"]


def test_people_are_averaged_and_a_later_label_corrects_its_authors(tmp_path):
    lab = imported(tmp_path, lambda n: {"score": 4}, SCALE)
    rows = draw(lab, "--size", 20)
    record(lab, filled(rows, lambda n: 2), "--author", "a")
    record(lab, [row | {"label": "3,5", "Labeller": "b"} for row in rows])
    assert "Nothing was written" in record(lab, filled(rows, lambda n: 2), "--author", "a")
    assert calibration(lab)["corrected"] == 2.75
    record(lab, filled(rows[:10], lambda n: 4), "--author", "a")
    found = calibration(lab)
    assert (found["people"], found["corrected"], found["bias"]) == (2, 3.25, 0.75)
    assert found["both_pass"] is None
    finding, later = findings(lab)
    assert "first labeller alone" in later["detail"]
    assert "changed: 10" in finding["detail"] and float(finding["effect"]) == 0.5


def test_a_second_opinion_on_some_items_is_a_finding(tmp_path):
    lab = imported(tmp_path, lambda n: {"score": 4}, SCALE)
    rows = draw(lab, "--size", 20)
    record(lab, filled(rows, lambda n: 2), "--author", "a")
    record(lab, filled(rows[:5], lambda n: 4), "--author", "b")
    (finding,) = findings(lab)
    assert float(finding["effect"]) == 0.25


@pytest.mark.parametrize(("later", "effects"), [(5, [1.5]), (2.2, [])])
def test_a_further_person_who_moves_the_score_far_is_a_finding(tmp_path, later, effects):
    lab = imported(tmp_path, lambda n: {"score": 4}, SCALE)
    rows = draw(lab, "--size", 20)
    record(lab, filled(rows, lambda n: 2), "--author", "a")
    record(lab, filled(rows, lambda n: later), "--author", "b")
    assert [float(finding["effect"]) for finding in findings(lab)] == effects


def test_a_second_draw_keeps_the_labels_and_is_a_finding(lab):
    first = filled(draw(lab, "--size", 30))
    record(lab, first)
    rows = filled(draw(lab, "--size", 60, name="more.csv"))
    assert rows[:30] == first
    record(lab, rows[30:])
    assert "2 times" in lab("audit", "--run", "bot", "--by", "finding", status=5).output
    (finding,) = findings(lab)
    drawn = [number(row) for row in rows]
    assert float(finding["effect"]) == approx(ppi(drawn) - ppi(drawn[:30]))


def test_voiding_a_drawn_item_is_a_finding(tmp_path):
    lab = imported(tmp_path, lambda n: {"score": 4}, SCALE)
    rows = filled(draw(lab, "--size", 25), lambda n: 5)
    record(lab, [rows[0] | {"label": 1}, *rows[1:]])
    lab("void", "--run", "bot", "--item", rows[0]["item"], "--reason", "broken")
    (finding,) = findings(lab)
    assert float(finding["effect"]) == approx(4 / 25)


def test_several_metrics_have_a_row_each_and_may_have_a_column_each(tmp_path):
    flags = "--score", "score", "--score", "tone"
    lab = imported(tmp_path, lambda n: {"score": 4, "tone": 3}, SCALE, flags=flags)
    rows = draw(lab, "--size", 20)
    assert "which metric" in record(lab, [{"item": "q1", "label": 2}], status=2)
    record(lab, [row | {"label": 2} for row in rows if row["metric"] == "score"])
    assert [row["corrected"] for row in lab.table("calibration")] == [2, None]
    record(lab, [{"item": row["item"], "Tone": 5} for row in rows])
    assert [row["corrected"] for row in lab.table("calibration")] == [2, 5]


def test_domains_keep_their_weights(tmp_path):
    def domain(n):
        return {"score": 4, "domain": "ab"[n % 3 > 0]}

    lab = imported(tmp_path, domain, SCALE | {"weighting": {"a": 3, "b": 1}})
    rows = filled(draw(lab, "--size", 100), lambda n: 5 if n % 3 else 1)
    record(lab, [row for row in rows if row["label"] == 5])
    assert "domain a has no" in calibration(lab)["reason"]
    record(lab, rows)
    found = calibration(lab)
    assert found["corrected"] == approx(0.75 * 1 + 0.25 * 5) and "weighted" in found["notes"]


def test_repeats_are_averaged_within_their_item(tmp_path):
    def repeats(n):
        return {"score": 4, "item": f"q{n % 20}", "repeat": n // 20 + 1}

    lab = imported(tmp_path, repeats, SCALE, items=range(30))
    record(lab, filled(draw(lab, "--size", 20), lambda n: 1 if n < 10 else 5))
    found = calibration(lab)
    assert (found["labels"], found["n"], found["corrected"]) == (30, 20, 3)


def test_clusters_widen_the_interval_and_give_the_judge_no_weight(tmp_path):
    lab = imported(tmp_path, lambda n: {"cluster": f"c{n % 5}"})
    record(lab, filled(draw(lab, "--size", 100)))
    found = calibration(lab)
    assert (found["judge_weight"], found["corrected"]) == (0, approx(found["human"]))
    assert found["ci_high"] - found["ci_low"] > 0.7


def test_gaps_are_not_labelled_and_count_as_the_rules_say(tmp_path):
    def cut(n):
        return {"score": 4, "status": "answered" if n % 4 else "truncated"}

    lab = imported(tmp_path, cut, SCALE)
    rows = filled(draw(lab, "--size", 90), lambda n: 3)
    assert all(number(row) % 4 for row in rows)
    record(lab, rows)
    assert calibration(lab)["corrected"] == 3
    rules = lab.write("v2.yaml", SCALE | {"version": "2", "unmeasured": "lowest"})
    (found,) = lab.table("calibration", "--rules", rules)
    drawn = lab.events("sample.drawn")[0]["data"]["items"]
    assert drawn > 100 and not found["skipped"]
    assert found["corrected"] == approx((90 * 3 + (drawn - 90) * 1) / drawn)


def test_a_restated_run_rests_on_the_labels_alone_while_its_scale_holds(tmp_path):
    lab = imported(tmp_path, rules={"scale": {"min": 0, "max": 1}})
    rows = filled(draw(lab, "--size", 60))
    record(lab, rows)
    rules = {"name": "r", "version": "2", "scale": {"min": 0, "max": 1}, "min_coverage": 0.5}
    lab("restate", lab.write("v2.yaml", rules), "--reason", "why")
    found = calibration(lab)
    assert (found["judge_weight"], found["corrected"]) == (0, approx(found["human"]))
    assert "restated" in findings(lab)[0]["detail"]
    rules |= {"version": "3", "scale": {"min": 0, "max": 10}}
    lab("restate", lab.write("v3.yaml", rules), "--reason", "why")
    found = calibration(lab)
    assert (found["corrected"], found["kappa"]) == (None, None)
    assert "another scale" in found["reason"]
    assert "present scale" in record(lab, rows, status=2)
    lab("verify")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"item": "q999"}, "'q999' is not an item"),
        ({"item": "q999", "key": ""}, "'q999' is not an item"),
        ({"item": "", "key": ""}, "names no item"),
        ({"label": 6}, "'6' is outside the scale, which is 1 to 5"),
        ({"label": 0}, "'0' is outside the scale"),
        ({"label": "pass"}, "is a word"),
        ({"label": "good"}, "not a finite number"),
        ({"metric": "tone"}, "is not a metric"),
        ({"key": "run-aaaaaaaaaa-1"}, "from the sheet of run aaaaaaaaaa"),
        ("item", "Sort whole rows"),
        ("row", "and 3 on line 2"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(tmp_path, change, message):
    lab = imported(tmp_path, lambda n: {"score": 4}, SCALE, items=range(5))
    rows = filled(draw(lab, "--size", 3), lambda n: 3)
    if isinstance(change, str):
        change = {"item": rows[0]["item"]} if change == "item" else rows[0] | {"label": 4}
    output = record(lab, [*rows[:2], rows[2] | change], status=2)
    assert message in output and "line 4" in output
    assert not lab.counts()["labels.recorded"]


# What spreadsheets make of these ids.
MANGLED = {
    "007": "7",
    "7": "7",
    "1.10": "1,1",
    "1-2": "02. Jan",
    "MARCH1": "01-Mar",
    "12e3": "1.20E+04",
    "1234567890123456789": "1.23457E+18",
    "=a": "#NAME?",
    "-b": "-b",
    "$5": "$5.00",
    "50%": "0.5",
    "(5)": "-5",
    "true": "TRUE",
}


@pytest.mark.parametrize("saved", ["semicolons", "workbook"])
def test_a_sheet_is_read_as_a_spreadsheet_saves_it(tmp_path, saved):
    ids = list(MANGLED)
    lab = imported(tmp_path, lambda n: {"item": ids[n], "score": 4}, SCALE, items=range(len(ids)))
    rows = draw(lab, "--size", len(ids))
    for row in rows:
        item = row["item"].removeprefix("'")
        row |= {"item": MANGLED[item], "label": 1 + ids.index(item) / 4}
    rows = [*rows[:4:-1], dict.fromkeys(rows[0], ""), *rows[:5]]
    if saved == "workbook":
        book = openpyxl.Workbook()
        for cells in (["Labels"], [], list(rows[0]), *(list(row.values()) for row in rows)):
            book.active.append(cells)
        book.save(path := tmp_path / "filled.xlsx")
    else:
        rows = [row | {"label": str(row["label"]).replace(".", ",")} for row in rows]
        path = write(tmp_path / "filled.csv", rows, delimiter=";")
    lab("label", "bot", path)
    plan = lab.events("episodes.planned")[0]["data"]["episodes"]
    labels = lab.events("labels.recorded")[0]["data"]["labels"]
    found = {plan[each["episode"]]["item"]: each["value"] for each in labels}
    assert found == {item: 1 + n / 4 for n, item in enumerate(ids)}


def test_without_its_key_a_mangled_id_is_found_only_beyond_doubt(tmp_path):
    ids = ["007", "7", "012"]
    lab = imported(tmp_path, lambda n: {"item": ids[n]}, items=range(3))
    assert "may be" in record(lab, [{"item": 7, "label": 1}], status=2)
    record(lab, [{"item": item, "label": "yes"} for item in ("007", "7", "12")])
    assert calibration(lab)["labels"] == 3


def test_a_corrected_import_needs_new_labels_and_its_draw_is_a_second_one(lab):
    record(lab, filled(draw(lab, "--size", 30)))
    imported(lab.folder, flags=("--set", "time=2026-01-31"))
    found = calibration(lab)
    assert found["corrected"] is None and "label again" in found["reason"]
    record(lab, filled(draw(lab, "--size", 30, name="new.csv")))
    assert "2 times" in findings(lab)[0]["detail"]


def test_a_grader_that_was_added_after_the_labels_gets_no_weight(tmp_path):
    lab = imported(tmp_path, lambda n: {"response": f"{person(n)}", "target": "1"})
    record(lab, filled(draw(lab, "--size", 40)))
    lab("judge", lab.write("s.yaml", {"scorers": {"fitted": {"match": "exact"}}}), "--run", "bot")
    record(lab, filled(draw(lab, "--size", 40, "--metric", "fitted", name="new.csv")))
    first, added = lab.table("calibration")
    assert first["judge_weight"] > 0
    assert (added["kappa"], added["judge_weight"]) == (1, 0)


def test_protected_weights_leave_a_published_correction_unchecked(tmp_path):
    rules = SCALE | {"weighting": {"a": 3, "b": 1}, "protected": ["weighting"]}
    lab = imported(tmp_path, lambda n: {"score": 4, "domain": "ab"[n % 2]}, rules)
    record(lab, filled(draw(lab, "--size", 60), lambda n: 1 + n % 2))
    findings(lab)
    bundle = tmp_path / "b.zip"
    lab("bundle", bundle, "--disclose", "shared", status=2)
    lab("bundle", bundle, "--disclose", "shared", "--allow-inference")
    lab("verify", "--ledger", bundle, status=4)


@pytest.mark.parametrize(
    ("rubric", "own", "column", "expected"),
    [
        ("Is it ${capital}?", {"fields": {"capital": "Oslo"}}, "rubric", "Is it Oslo?"),
        (
            None,
            {"checklist": [{"point": "Names Oslo", "contains": "Oslo", "weight": 2}]},
            "checklist",
            "Point, weight 2: Names Oslo",
        ),
    ],
)
def test_the_sheet_shows_what_the_answer_was_graded_by(lab, rubric, own, column, expected):
    lab.write("bot.yaml", [{"reply": '{"score": 1}'}])
    models = {name: {"api": "scripted", "script": "bot.yaml"} for name in ("bot", "judge")}
    battery = {"name": "b", "rubric": rubric, "items": [{"turns": "Where?", **own}]}
    study = {"name": "s", "battery": battery, "subjects": ["bot"], "models": models}
    lab("run", lab.write("study.yaml", study))
    lab("sample", "bot@latest", sheet := lab.folder / "sheet.csv", "--size", 1)
    (row,) = csv.DictReader(sheet.read_text("utf-8-sig").splitlines(keepends=True))
    assert row[column].startswith(expected)


def test_a_draw_that_misses_a_weight_says_so_before_anyone_labels(lab):
    lab.write("bot.yaml", [{"reply": "1"}])
    items = [{"turns": f"Say {n}.", "target": "1", "weight": 1 + n} for n in range(21)]
    battery = {"name": "b", "items": items, "scorers": {"right": {"match": "number"}}}
    models = {"own": {"api": "scripted", "script": "bot.yaml"}}
    study = {"name": "s", "battery": battery, "subjects": ["own"], "models": models}
    lab("run", lab.write("study.yaml", study))
    said = [lab("sample", "own", lab.folder / f"{n}.csv", "--size", n).output for n in (20, 21)]
    assert ["gives agreement only" in each for each in said] == [True, False]


def test_the_report_has_the_corrected_score(lab):
    record(lab, [row | {"label": 1} for row in draw(lab, "--size", 20)])
    (row,) = lab.table("calibration")
    assert report(lab).values("calibration", "corrected") == [row["corrected"]]
