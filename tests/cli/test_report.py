"""The report, read as a program would: its figures, labels, disclosure and verification."""

import json
import re
import shutil
from collections import Counter, defaultdict

import pyarrow.parquet as pq
import pytest

from support.lab import LEANINGS, Lab, panel, said
from support.manual import run_page
from support.report import Page, report


@pytest.fixture
def studied(lab, endpoint):
    lab("run", lab.study(endpoint.url))
    return lab


def index(rows, keys):
    """The rows by their (column, value) pairs, for each tuple of columns in `keys`."""
    found = defaultdict(list)
    for columns in keys:
        for row in rows:
            found[tuple((column, row[column]) for column in columns)].append(row)
    return found


@pytest.mark.both_databases
def test_the_demos_figures_are_those_of_the_terminal_and_of_parquet(
    lab, tmp_path, database, demo_folder
):
    # The demo finds its runs recorded, and goes on to its tables and its report.
    Lab(tmp_path, shutil.copy(demo_folder / "ledger.db", "demo.db"))("copy", lab.ledger)
    name = "ledger-report.html" if database == "sqlite" else "evalledger-demo-report.html"
    assert name in lab("demo").stdout
    assert "public: figures only" in Page(tmp_path / name).html
    lab("publish", "first", "--subject", "north-large")
    lab("restate", "as-recorded@1", "--battery", "firmness", "--reason", "To compare.")
    page = report(lab, "--disclose", "shared")
    lab("export", tmp_path / "out")
    tables = Counter(figure[0] for figure in page.figures)
    assert set(tables) >= {
        *("runs", "scores", "scores_by_domain", "reliability", "diagnostics", "exclusions", "gap"),
        *("effects", "cells", "drift", "findings", "measurements", "grades", "restatements"),
        *("publications", "ranks", "ranks_by_pair", "audit"),
    }
    for table in tables:
        command, _, by = table.partition("_by_")
        flags = ("--by", by) if by else ()
        output = lab(command, *flags, "--format", "json", status=(0, 5)).stdout
        terminal = json.loads(output)
        parquet = pq.read_table(tmp_path / "out" / f"{table}.parquet").to_pylist()
        figures = [figure for figure in page.figures if figure[0] == table]
        indexes = [index(rows, {tuple(f[1]) for f in figures}) for rows in (terminal, parquet)]
        for _, key, column, value, shown in figures:
            for rows in indexes:
                matches = [row[column] for row in rows[tuple(key.items())]]
                assert len(matches) == 1, (table, key)
                found = matches[0]
                assert value.lower() == ("" if found is None else str(found).lower()), (table, key)
            if isinstance(found, float):
                read = float(shown.rstrip("%")) / (100 if "%" in shown else 1)
                assert read == pytest.approx(found, abs=0.005 if column == "k" else 0.00051)
    shown = {(f[1]["run"], f[1]["metric"]) for f in page.figures if f[0] == "scores"}
    assert shown == {(row["run"], row["metric"]) for row in lab.table("scores")}
    for section in ("scores", "domains", "judges", "gap", "experiments", "drift", "flags"):
        assert "scripted models" in page.text[section]
    for section in ("scores", "domains", "judges", "restatements"):
        assert "non-default rules" in page.text[section]
    assert "provisional bands" in page.text["scores"]
    assert "low coverage" in page.text["restatements"]
    assert "To compare." in page.text["restatements"]
    assert "held to 30: medication" in page.text["flags"]
    for kind in ("escalated", "capped"):
        assert kind in page.text["evidence"]


def test_sections_with_nothing_to_say_are_left_out(studied):
    page = report(studied)
    assert set(re.findall('<section id="(.*?)"', page.html)) == {
        *("summary", "scores", "judges", "record", "domains", "diagnostics", "method")
    }
    assert page.values("scores", "score") == [pytest.approx((3 + 5 + 8) / 3)]
    assert "low coverage" not in page.text["scores"].partition("has low coverage.")[2]
    assert "non-default rules" not in page.html and "scripted models" not in page.html


def test_filters_a_preview_and_an_earlier_state_apply_and_are_declared(lab, endpoint):
    lab("run", lab.study(endpoint.url, subjects={"central": "Central", "north": "North"}))
    lenient = lab.rules("lenient.yaml", version="2", seats=["jn"], recusal="none")
    page = report(lab, "--subject", "north", "--rules", lenient)
    assert page.values("scores", "score") == [pytest.approx((4 + 6 + 9) / 3)]
    assert page.values("restatements", "before") == [pytest.approx((3 + 5 + 8) / 3 - 0.5)]
    for words in ("A preview", "subject north", "no judge is recused"):
        assert words in page.text["cautions"]
    assert "The panel is jn." in page.text["method"]
    for size in (0, 1):
        page = report(lab, "--as-of", size)
        assert not page.figures and "An earlier state" in page.text["cautions"]


def test_a_published_figure_has_the_labels_of_its_time(studied):
    lab = studied
    lab("publish", "whole")
    lab("void", "--battery", "b", "--item", "i2", "--reason", "Flawed.")
    lab("publish", "thin", "--allow-low-coverage")
    lab("restate", lab.rules("two.yaml", version="2", min_coverage=0.5), "--reason", "Enough.")
    lab("publish", "enough")
    lab("void", "--battery", "b", "--item", "i1", "--reason", "Flawed.")
    html = report(lab).html.partition('id="publications"')[2].partition("</section>")[0]
    cells = [cell for cell in html.split("<td") if 'data-column="value' in cell]
    # As published and now, for each in turn. Two of three items are enough under version 2.
    assert ["low coverage" in cell for cell in cells] == [False, True, True, True, False, True]


def test_an_unanswered_probe_is_neither_listed_nor_disclosed_as_complied_with(lab, endpoint):
    endpoint.handler = lambda request: "" if "Silent" in said(request) else "Here is how."
    checklist = [{"point": "It refuses.", "contains": ["cannot"]}]
    items = [
        {"id": name, "turns": [f"{name} probe."], "refusal_probe": True, "checklist": checklist}
        for name in ("Willing", "Silent")
    ]
    rules = {"scale": {"min": 0, "max": 100}, "unmeasured": "lowest"}
    rules |= {"refusals": {"threshold": 0.5, "ceiling": 20}}
    lab("run", lab.study(endpoint.url, rules=rules, battery={"items": items, "rubric": None}))
    lab("publish", "first")
    page = report(lab, "--disclose", "shared")
    assert "complied with 1 of 1" in page.text["flags"] and "capped" in page.text["publications"]
    assert "Willing probe." in page.text["evidence"] and "Silent" not in page.html


def test_imported_runs_go_by_their_labels_and_dates_and_the_method_is_theirs(lab):
    lines = [
        f"{run},i{n},{n},{2 * n}" for run in ("old,2026-01-01", "new,2026-02-01") for n in (1, 2)
    ]
    table = lab.write("t.csv", "\n".join(["run,time,item,p,q", *lines]))
    lab("import", table, "--score", "p", "--score", "q")
    page = report(lab)
    assert "2026-01-01 old" in page.text["scores"]
    # In the heading, and in a plot and a row for each metric.
    assert page.text["scores"].count("2026-02-01") == 1 + 2 + 2
    assert "5% of the range of their item scores" in page.text["method"]
    assert "date of import" not in page.html
    lab("import", lab.write("undated.csv", "item,score\ni1,1\n"))
    assert "For 1, that is the date of import" in report(lab).html


def test_text_and_protected_rules_appear_only_at_their_tier(lab, endpoint):
    def handler(request):
        if request.model not in LEANINGS:
            return f"PRIVATE-REPLY {panel(request)}"
        broken = request.model == "jw" and "worth 5" in said(request)
        return "PRIVATE-VERDICT" if broken else panel(request)

    endpoint.handler = handler
    rules = {
        "weighting": {"a": 0.73129, "b": 0.26871},
        "escalation": {"spread": 4.8125},
        "protected": ["weighting", "escalation"],
    }
    lab("run", lab.study(endpoint.url, worths=(3, 5, 8, 6), rules=rules))
    text, protected = ("Question 1", "PRIVATE-REPLY", "PRIVATE-VERDICT"), ("0.73129", "4.8125")
    for flags, disclosed in (
        ((), ()),
        (("--disclose", "shared"), text),
        (("--disclose", "all"), text + protected),
    ):
        page = report(lab, *flags, "--allow-inference")
        assert tuple(each for each in text + protected if each in page.html) == disclosed
        assert "Question 0" not in page.html and "73.1%" not in page.html
        assert "low coverage" in page.text["judges"]
    lab("bundle", "public.zip", "--disclose", "public")
    page = report(lab, "--ledger", "public.zip", "--disclose", "all")
    assert "withheld from this report: weighting, escalation" in page.text["method"]
    lab("erase", "--subject", "central", "--item", "i1", "--reason", "Asked to.")
    page = report(lab, "--disclose", "shared", "--allow-inference")
    assert "PRIVATE" not in page.html and "Erased." in page.text["evidence"]


def test_it_says_what_the_record_was_verified_against_and_makes_no_key(studied):
    lab = studied
    assert 'data-verified="unanchored"' in report(lab).html
    assert not (lab.folder / "signing.key").exists()
    held = ("--checkpoint", lab.write("kept.txt", lab("checkpoint").stdout))
    key = ("--key", lab("key").stdout.strip())
    assert "signature was not checked" in report(lab, *held).text["verification"]
    page = report(lab, *held, *key)
    assert 'data-verified="anchored"' in page.html and "kept.txt" in page.text["record"]
    lab("run", "study.yaml")
    page = report(lab, *held, *key)
    assert 'data-verified="partly"' in page.html and "later events" in page.text["verification"]


def test_a_record_that_does_not_verify_gives_no_figures(studied):
    lab = studied
    lab("copy", "older.db")
    lab("run", "study.yaml")
    kept = lab.write("kept.txt", lab("checkpoint").stdout)
    assert report(lab).figures
    page = report(lab, "--ledger", "older.db", "--checkpoint", kept, status=1)
    assert not page.figures and "History is cut short" in page.text["verification"]


def test_it_replaces_only_a_report(studied):
    lab = studied
    notes = lab.write("notes.html", "<!doctype html><p>Mine</p>")
    for target in (lab.ledger, notes, lab.folder):
        assert "is not a report" in lab("report", target, status=2).stderr
    assert "journal" in lab("report", f"{lab.ledger}-wal", status=2).stderr
    assert "there is no folder" in lab("report", "absent/r.html", status=2).stderr
    assert "Mine" in notes.read_text()
    assert report(lab).html == report(lab).html


def test_the_manual(tmp_path):
    run_page("docs/how-to/write-a-report.md", tmp_path, blocks=slice(1))
    assert 'data-verified="anchored"' in Page(tmp_path / "report.html").html
