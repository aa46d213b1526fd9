"""No link of any table leads to an empty page, and a count leads to that many rows."""

import re
import shutil
from html import unescape
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from evalledger.cli.viewer.listing import LISTED
from support.endpoint import completion
from support.lab import panel, said
from support.quiz import even_sums, quiz
from support.viewer import get, in_process, numbers, rows

COMPATIBILITY = Path(__file__).parents[2] / "compatibility"
# Links that differ only in other parameters are of one kind.
TELLING = ("metric", "status", "blank", "gate", "cell")
# Each of these cells counts what its link lists: episodes, or else rows.
COUNTS = {
    "scores": ("measured", "not_measured", "void", "escalated", "pending"),
    "exclusions": ("episodes",),
    "gates": ("hits", "clear", "split", "unevaluated"),
    "stops": ("stopped", "lasted", "unknown"),
    "stops_by_turn": ("stopped",),
    "calibration": ("labels",),
    "restatements": ("changed",),
    "gap": ("false_claims", "admitted", "true_claims"),
}


def kind_of(link):
    url = urlsplit(link)
    path = url.path if url.path.startswith("/tables") else url.path.count("/")
    return path, *((name, name in TELLING and value) for name, value in parse_qsl(url.query))


def follow_every_kind(ledger):
    """Gives the tables whose counts were checked."""
    followed, counted = set(), set()
    with in_process(ledger) as client:
        for name in LISTED:
            page = get(client, f"/tables/{name}?columns=all")
            for row in page.tables.get(name, []):
                for column, (value, link) in row.items():
                    if (
                        not link
                        or (kind := (name, column in COUNTS.get(name, ()), kind_of(link)))
                        in followed
                    ):
                        continue
                    followed.add(kind)
                    if not link.startswith("/tables/"):
                        get(client, link)
                        continue
                    found = rows(client, link, table := link[8:].partition("?")[0], most=50)
                    assert found, (name, column, link)
                    if column in COUNTS.get(name, ()) and int(value) < 50:
                        episodes = {x["score"][1].partition("?")[0] for x in found if "score" in x}
                        size = len(episodes if table == "measurements" else found)
                        assert size == int(value), (name, column, link)
                        counted.add(name)
    return counted


def test_the_demo(demo_folder):
    assert follow_every_kind(demo_folder / "ledger.db") >= {"scores", "gates", "stops", "gap"}


@pytest.mark.parametrize(
    ("folder", "counts"),
    [("format-1", "restatements"), ("format-2-features", "calibration")],
)
def test_ledgers_of_each_format(tmp_path, folder, counts):
    ledger = shutil.copy(COMPATIBILITY / folder / "ledger.sqlite", tmp_path)
    assert counts in follow_every_kind(ledger)


def test_imported_logs(lab):
    for folder in ("harbor-unfinished-trial", "promptfoo-named-sum", "inspect-no-content"):
        lab("import", *(COMPATIBILITY / "misread" / folder).glob("[jlo]*"))
    assert "scores" in follow_every_kind(lab.ledger)


def items_at(client, link):
    return re.findall(r">(\w+)</a><span class=\"excerpt", client.get(link).text)


def test_a_served_model_leads_to_the_episodes_that_another_model_answered(lab, endpoint):
    def swapping(request):
        swapped = {"central": "worth 5", "js": "worth 8"}.get(request.model, "never")
        return completion(
            panel(request), model="other" if swapped in said(request) else request.model
        )

    endpoint.handler = swapping
    lab("run", lab.study(endpoint.url))
    with in_process(lab.ledger) as client:
        for target, items in [("central", ["i1"]), ("js", ["i2"]), ("je", ["i0", "i1", "i2"])]:
            (row,) = rows(client, f"/tables/findings?target={target}", "findings")
            assert items_at(client, row["value"][1]) == items
        run = lab.table("runs")[0]["run"]
        listed = client.get(f"/tables/measurements?run={run}").text
        assert re.findall("Served</span> ([^<]*)", listed) == [
            "other, for central",
            "other, for js",
        ]
        pages = [client.get(f"/runs/{run}/{number}").text for number in range(3)]
        assert [page.count("served by other") for page in pages] == [0, 1, 1]
        (flagged,) = (link for link in get(client, "/").links if "findings" in link)
        assert [row["flagged"][0] for row in rows(client, flagged, "findings")][:3] == [
            "true",
            "true",
            "false",
        ]
        (row,) = rows(client, "/tables/usage?model=js", "usage")
        assert len(rows(client, row["calls"][1], "messages")) == 3


def test_taking_a_filter_away_takes_those_that_need_it(lab, endpoint):
    endpoint.handler = even_sums
    lab("run", quiz(lab, endpoint.url, battery={"slices": ["level"]}))
    with in_process(lab.ledger) as client:
        for query in ("by=level&slice=2", "by=level&blank=slice,domain", "gate=hit&code=x"):
            page = client.get(f"/tables/measurements?{query}").text
            chips = re.findall('class="chip" href="([^"]*)"', page)
            assert [client.get(unescape(chip)).status_code for chip in chips] == [200, 200]


def test_a_slice_leads_to_its_items(lab, endpoint):
    endpoint.handler = even_sums
    lab("run", quiz(lab, endpoint.url, battery={"slices": ["level"]}))
    with in_process(lab.ledger) as client:
        assert "/tables/scores_by_slice" in get(client, "/tables/scores").links
        found = rows(client, "/tables/scores_by_slice", "scores_by_slice")
        # The odd sums are wrong, and so come first.
        assert [items_at(client, row["score"][1]) for row in found] == [
            ["q1", "q0", "q2"],
            ["q3", "q5", "q4"],
        ]


def test_a_rank_leads_to_the_grades_of_the_judges_who_count_for_all(lab, endpoint):
    lab("run", lab.study(endpoint.url, subjects={"north": "North", "central": "Central"}))
    with in_process(lab.ledger) as client:
        (row,) = rows(client, "/tables/ranks?columns=all&max_rank_low=1", "ranks")[:1]
        grades = numbers(rows(client, row["score"][1], "grades"), "score")
    # Neither jn nor its substitute counts for both. The others lean by 0, 0 and -1.
    assert sorted(grades) == [2, 3, 3, 4, 5, 5, 7, 8, 8]


def test_every_heading_of_every_table_sorts_and_its_figure_shows(demo_folder):
    with in_process(demo_folder / "ledger.db") as client:
        for name in LISTED.keys() - {"events", "messages"}:
            # These have pages of their own, and are plain tables only with every column.
            plain = "?columns=all" if name.startswith("scores") or name == "drift" else ""
            text = client.get(f"/tables/{name}{plain}").text
            if headings := re.findall(r"<th scope.*", text.rpartition("<thead>")[2]):
                links = [re.search(r'class="sort" href="([^"]*)"', each) for each in headings]
                assert all(links) and re.search(r'class="\w+ figure"|"rules"', text), name
                assert 'aria-sort="ascending"' in client.get(unescape(links[-1][1])).text, name
