"""`publish --table`: any table's rows go on record, and follow from it."""

import json
from dataclasses import replace

import pytest

from evalledger.ledger.open import open_snapshot
from evalledger.projections.query import Query
from evalledger.projections.state.publications import read_publications
from evalledger.projections.tables.published import headline_values, publishable_tables
from support.forgery import rewrite
from support.report import report
from support.series import load, rows_of
from support.viewer import get, rows, serve

WHY = ("--reason", "because", "--author", "lead")
BOTH = {"central": "Central", "north": "North"}
# Of two repeats, items a, b and c pass twice, once and never.
REPEATS = "item,repeat,score\na,1,1\na,2,1\nb,1,1\nb,2,0\nc,1,0\nc,2,0\n"
SIDES = ("--table", "compare", "--run", "d1", "--run", "d2")


def passes(lab):
    lab("import", lab.write("t.csv", REPEATS))
    return lab.table("publish", "p", "--table", "passes")


def test_only_numbers_flags_and_listed_codes_can_be_published():
    codes = set()
    for table, declared in publishable_tables().values():
        kinds = {column.name: column.kind for column in table.columns}
        assert kinds[declared.names[0]] in ("number", "integer")
        assert "time" not in {kinds[name] for name in (*table.key, *declared.names)}
        codes |= {name for name in declared.names if kinds[name] == "text"}
    assert not codes & {"reason", "notes", "note", "why", "advice", "change", "reset", "label"}


def test_a_table_is_published_and_set_beside_the_present(lab):
    first, second = passes(lab)
    assert (first["value"], second["value"]) == pytest.approx((1 / 2, 2 / 3))
    assert (second["table"], second["headline"]) == ("passes", "pass_at_k")
    assert second["figure"] == f"run {second['run']}, metric score, k 2"
    assert json.loads(second["cells"])["pass_hat_k"] == pytest.approx(1 / 3)
    assert "published as: p" in lab("void", "--run", first["run"], "--item", "c", *WHY).stderr
    assert [row["value_now"] for row in lab.table("publications")] == [3 / 4, 1]
    assert "Derived 2 published figures" in lab("verify").output
    page = report(lab)
    assert page.values("publications", "value") == pytest.approx([1 / 2, 2 / 3])
    assert "pass_at_k of a row of passes" in page.text["publications"]
    with serve(lab.ledger) as client:
        _, row = rows(client, "/tables/publications?columns=all", "publications")
        then, now = (rows(client, row[name][1], "passes")[1] for name in ("value", "value_now"))
    assert [float(each["pass_at_k"][0]) for each in (then, now)] == pytest.approx([2 / 3, 1])


@pytest.mark.parametrize(
    ("edit", "fault"),
    [
        (lambda data: data["rows"][1]["cells"].update(pass_at_k=0.9), "published as 0.9"),
        (lambda data: data["rows"][1]["cells"].pop("ci_low"), "ci_low is published as None"),
        (lambda data: data["rows"][1]["cells"].update(stars=5), "stars is published as 5"),
        (lambda data: data["rows"][1]["cells"].update(k=3), "has no passes"),
        (lambda data: data["rows"].append(data["rows"][0]), "has no passes"),
        (lambda data: data["rows"].pop(0), "it omits passes"),
        (lambda data: data["rows"][0].update(metric="other"), "misstates the runs or the metric"),
        (lambda data: data.update(groups=[["nobody"]]), "misstates the runs or the metric"),
        (lambda data: data.update(headline="ci_high"), "misstates the key or the headline"),
        (lambda data: data.update(left_out=["nobody"]), "misstates which runs"),
        (lambda data: data.update(method=1), "no figure has method 1"),
        (lambda data: data["request"].update(runs=["nobody"]), "no run nobody"),
        (lambda data: data["request"].update(options={"margin": 1.0}), "--margin is not for"),
    ],
)
def test_a_forged_added_or_omitted_row_is_a_fault(lab, edit, fault):
    passes(lab)
    rewrite(lab.ledger, "table.published", lambda data, _: edit(data))
    assert fault in lab("verify", status=1).output


def test_a_comparison_keeps_its_sides_and_flags(lab):
    load(lab, rows_of(60, 58))
    flags = ("--run", "s@all", "--run", "s@latest", "--margin", "0.2")
    (row,) = lab.table("publish", "p", "--table", "compare", *flags)
    a, b = (run["run"] for run in lab.table("runs"))
    assert (row["value"], row["verdict"]) == (pytest.approx(-0.02), "no_worse")
    assert (row["run"], row["options"]) == (None, f"A is {a}, B is {b}, --margin 0.2")
    # Those names now stand for other runs.
    load(lab, rows_of(10, first=3))
    lab("verify")
    assert lab.table("publications", "--run", b) == [row]
    with serve(lab.ledger) as client:
        (shown,) = rows(client, "/tables/publications", "publications")
        get(client, shown["value"][1])
    assert "publications" not in report(lab, "--run", b).text
    rewrite(lab.ledger, "table.published", lambda d, _: d["request"]["options"].update(margin=0.01))
    assert "verdict is published as no_worse" in lab("verify", status=1).output


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--table", "messages"), "not among the tables that can be published"),
        (("--table", "gap"), "has no rows"),
        (("--table", "compare"), "--run A --run B"),
        (("--margin", "1"), "--margin is not for the table scores"),
        (("--table", "drift", "--metric", "score"), "--metric is not for the table drift"),
        ((*SIDES, "--margin", "-1"), "0 or more"),
        ((*SIDES, "--margin", "nan"), "--margin has a value"),
        ((*SIDES, "--metric", ""), "--metric has a value"),
    ],
)
def test_what_cannot_be_published_is_refused(lab, flags, message):
    load(lab, rows_of({"a": 1, "b": 0}, {"a": 1, "b": 1}))
    assert message in lab("publish", "p", *flags, status=2).stderr
    assert lab.table("publications") == []


def test_low_coverage_on_either_side_must_be_allowed_and_declared(lab):
    load(lab, rows_of({"a": 1, "b": ""}, {"a": 1, "b": 1}))
    assert "--allow-low-coverage" in lab("publish", "p", *SIDES, status=2).stderr
    assert lab.table("publish", "p", *SIDES, "--allow-low-coverage")[0]["despite"] == "low_coverage"
    rewrite(lab.ledger, "table.published", lambda data, _: data.update(despite=[]))
    assert "does not declare its low coverage" in lab("verify", status=1).output


def test_a_narrowed_bundle_shows_a_table_only_with_every_run_behind_it(lab):
    load(lab, rows_of(50, 52, 51, 20) + rows_of(70, first=9, subject="other"))
    (row,) = lab.table("publish", "p", "--table", "drift", "--run", "d4")
    assert len(row["rests_on"].split()) == 4
    assert "'p' is left out" in lab("bundle", "one.zip", "--run", "d4").stderr
    assert lab.table("publications", "--ledger", "one.zip") == []
    lab("bundle", "all.zip", "--subject", "s", "--disclose", "public")
    assert "Derived 1 published figure" in lab("verify", "--ledger", "all.zip").output
    # With a later run hidden, the bundle gives no drift at all.
    load(lab, rows_of(51, first=5))
    lab("bundle", "four.zip", *(word for id in row["rests_on"].split() for word in ("--run", id)))
    assert "this bundle hides" in lab("verify", "--ledger", "four.zip", status=4).output


def test_rows_that_are_paired_by_withheld_prompts_are_unchecked(lab):
    table = rows_of({"a": 1, "b": 0, "c": 0}, {"c": 1, "b": 0, "a": 1})
    load(
        lab,
        [r | {"prompt": f"Why {r['item']}?", "response": "So."} for r in table],
        without=["item"],
    )
    assert json.loads(lab.table("publish", "p", *SIDES)[0]["cells"])["paired"]
    for tier, status in (("public", 4), ("shared", 0)):
        lab("bundle", f"{tier}.zip", "--disclose", tier)
        lab("verify", "--ledger", f"{tier}.zip", status=status)


def test_a_table_does_not_give_protected_weights_away(lab):
    rules = lab.write(
        "r.yaml",
        {"name": "r", "version": "1", "weighting": {"x": 3, "y": 1}, "protected": ["weighting"]},
    )
    table = rows_of({"a": 0, "b": 0, "c": 0, "d": 1}, {"a": 1, "b": 1, "c": 0, "d": 1})
    load(lab, [r | {"domain": "x" if r["item"] in "ab" else "y"} for r in table], "--rules", rules)
    lab("publish", "domains", "--table", "scores_by_domain")
    lab("bundle", "domains.zip")
    lab("verify", "--ledger", "domains.zip")
    # Only x changed, and by 1, so the difference is its weight.
    assert lab.table("publish", "p", *SIDES)[0]["value"] == 0.75
    assert "determine the protected `weighting`" in lab("bundle", "b.zip", status=2).stderr
    lab("bundle", "b.zip", "--allow-inference")
    assert "withheld weighting" in lab("verify", "--ledger", "b.zip", status=4).output


def test_headlines_follow_another_querys_rules_and_episodes(lab, endpoint):
    lab("run", lab.study(endpoint.url, subjects=BOTH))
    lab("publish", "scores", "--subject", "central")
    lab("publish", "panel", "--table", "reliability", "--subject", "central")
    lab("restate", lab.rules(version="2", seats=["jn", "js"], recusal="none"), *WHY)

    class Planned(Query):
        @property
        def runs(self):
            return [replace(run, rules=run.plan.rules) for run in Query(self.snapshot).runs]

        def episodes(self, run):
            return super().episodes(run)[:2]

    with open_snapshot(lab.ledger) as snapshot:
        scores, panel = read_publications(snapshot)
        assert [*headline_values(Planned(snapshot), scores).values()] == [(3 + 5) / 2]
        # The judges add 1, 0, 0 and -1, and only the first two are seated now.
        spread = panel.figures[-1]
        assert (spread.label, spread.value) == ("metric score, statistic mean_spread", 2)
        assert headline_values(Planned(snapshot), panel)[spread.label] == 2
        assert headline_values(Query(snapshot), panel)[spread.label] == 1
