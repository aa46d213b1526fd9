"""The viewer's pages of scores and of drift."""

import re
from html import unescape

import pytest
from playwright.sync_api import expect

from support.browsers import tab_to, visit
from support.lab import Lab
from support.plots import illegible
from support.series import load, passing, rows_of
from support.viewer import get, numbers, rows, serve

FALLING = "vendor/a-model-with-a-long-name-20250929 </svg><img src='/planted' id=planted>\"模型"
REASON = "new tools <b id=planted>"
UNJUDGED = {"seats": None, "substitutes": None, "recusal": "none"}


def words(html):
    return " ".join(unescape(re.sub(r"<[^>]*>", "", html)).split())


def sections(client, url):
    return [
        words(each)
        for each in re.findall(r"(?s)<section class=.*?</section>", client.get(url).text)
    ]


def scaled(lab, top):
    return "--rules", lab.rules(**UNJUDGED, name=f"to{top}", scale={"min": 0, "max": top})


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("series"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(lab.folder)
        history = [
            *rows_of(80, 80, 80, 80, subject="calm", model="m"),
            *rows_of(80, 78, 82, subject=FALLING, model="m1"),
            *rows_of(
                60, 61, passing(60, blank=range(80, 100)), first=4, subject=FALLING, model="m2"
            ),
            *rows_of(90, 90, 90, 30, 50, subject="mended", model="m"),
            *rows_of(70, subject="new", model="m"),
        ]
        load(lab, history, *scaled(lab, 1))
        last = lab.table("scores", "--subject", "mended")[-1]["run"]
        lab("reset", "--subject", "mended", "--run", last, "--reason", REASON, "--author", "lead")
        load(lab, rows_of({"a": 7, "b": 9}, subject="calm", battery="essay"), *scaled(lab, 10))
        load(lab, rows_of(10, subject="other", battery_version="2"), *scaled(lab, 1))
    return lab.ledger


@pytest.fixture(scope="module")
def client(ledger):
    with serve(ledger) as client:
        yield client


def test_a_heading_sorts_the_drift_table_and_opens_at_it(client):
    (link,) = (each for each in get(client, "/tables/drift").links if "sort=score" in each)
    assert link.endswith("#rows")
    scores = numbers(rows(client, link, "drift"), "score")
    assert len(scores) > 10 and scores == sorted(scores)


def test_drift_says_how_each_series_stands_and_puts_the_urgent_first(client):
    falling, mended, calm = sections(client, "/tables/drift")
    assert falling.startswith(f"{FALLING} on exam alarm The score fell by 0.195 at the run of")
    assert "2026-01-04. The alarm was raised on 2026-01-05" in falling
    assert "scored 0.750 (worst 0.600, best 0.800)" in falling
    assert "2026-01-04: change that keeps the baseline, model m1 → m2" in falling
    assert "earlier drift" in mended and f"2026-01-05: reset, by lead: {REASON}" in mended
    assert "scored 0.800 and is stable" in calm and "alarm" not in calm
    assert "3 series have only one run" in client.get("/tables/drift").text


def test_a_filter_chooses_series_and_never_cuts_one_short(client):
    first = rows(client, "/tables/drift", "drift")[0]
    run = re.search(r"run=(\w+)", first["score"][1])[1]
    for filter in (f"run={run}", "score=0.78"):
        (chart,) = sections(client, f"/tables/drift?{filter}")
        assert "alarm was raised" in chart and "6 runs" in chart
        assert len(rows(client, f"/tables/drift?{filter}", "drift")) == 1


def test_scores_that_do_not_compare_stand_apart_and_sort_within_their_groups(client):
    exam, other, essay = sections(client, "/tables/scores")
    assert exam.startswith("exam Scale 0 to 1 ") and essay.startswith("essay Scale 0 to 10 ")
    assert "differ in their items" in exam and "differ in their items" in other
    assert "do not compare" not in essay
    assert "0.750 [" in exam and "worst 0.600, best 0.800 low coverage" in exam
    falling = numbers(rows(client, "/tables/scores?sort=-score&min_score=0.82", "scores"), "score")
    assert falling == pytest.approx([0.9, 0.9, 0.9, 0.82, 8])
    assert "descending within each group" in client.get("/tables/scores?sort=-score").text
    rising = numbers(rows(client, "/tables/scores?sort=score&max_score=0.5", "scores"), "score")
    assert rising == pytest.approx([0.3, 0.5, 0.1])


def test_pages_lose_no_score_and_no_chart(lab):
    runs = [
        {"subject": f"s{n}", "time": f"2026-01-0{day}", "run": f"d{day}", "item": item}
        | {"first": n + day / 10, "second": 100 + n + day / 10}
        for n in range(14)
        for day in (1, 2)
        for item in "ab"
    ]
    load(lab, runs[:-4], "--score", "first", "--score", "second")
    load(lab, runs[-4:], "--score", "first", without=["second"])
    expected = sorted(lab.table("scores"), key=lambda row: row["metric"])
    with serve(lab.ledger) as client:
        assert get(client, "/tables/scores").next
        shown = numbers(rows(client, "/tables/scores", "scores"), "score")
        assert shown == [row["score"] for row in expected]
        charts = [
            each for n in (0, 10, 20) for each in sections(client, f"/tables/drift?charts={n}")
        ]
        assert len({each.partition(" The ")[0] for each in charts}) == len(charts) == 27
        for link in get(client, "/tables/drift?charts=10").links:
            assert "charts" not in link or client.get(link).status_code == 200
        assert len(rows(client, "/tables/drift", "drift")) == len(expected)


def test_a_chart_says_what_it_lacks(lab):
    load(lab, rows_of(80, 78, 82, 60, 61))
    load(lab, rows_of(80, first=6, other=1), "--score", "other", without=["score"])
    with serve(lab.ledger) as client:
        assert "later run is not in this chart: it lacks" in sections(client, "/tables/drift")[0]
        # It is drawn last, but must not hide the alarm.
        load(lab, rows_of(80, first=7), without=["time"])
        (chart,) = sections(client, "/tables/drift")
        assert "alarm was raised on 2026-01-05" in chart and "without a date" in chart


def test_each_warning_stands_beside_its_figure_on_every_page(lab, endpoint, demo_folder):
    def beside(client, url):
        cells = re.findall(
            r'(?s)<(?:td class="figure"|summary)>(.*?)</(?:td|summ)', client.get(url).text
        )
        return " | ".join(map(words, cells))

    lab("run", lab.study(endpoint.url, rules={"recusal": "none"}), "--limit", "2")
    run = lab.table("runs")[0]["run"]
    with serve(lab.ledger) as client:
        for url in ("/tables/scores", f"/runs/{run}", f"/tables/measurements?run={run}"):
            assert "limited run relaxed rule" in beside(client, url)
            assert "no judge is recused" in beside(client, url)
            assert "Scale 1 to 10" in words(client.get(url).text)
    with serve(demo_folder / "ledger.db") as client:
        assert "capped from 37.500 scripted" in beside(client, "/tables/scores")


def test_from_a_point_of_the_chart_to_its_run_and_its_score(either_browser, ledger, axe):
    with visit(either_browser, ledger, viewport={"width": 1280, "height": 800}) as page:
        page.get_by_role("link", name="Drift", exact=True).click()
        expect(page.locator(".series h2").first).to_contain_text(FALLING)
        assert (illegible(page), axe(page), page.locator("#planted").count()) == ([], [], 0)
        day = page.locator("[data-table=drift] [data-column=date]").first.bounding_box()
        assert day["x"] + day["width"] < 1280
        points = page.locator(".history").first.locator("a")
        points.nth(1).locator(".dot").click()
        expect(page.locator(".scores [data-column=score]")).to_have_text("0.780")
        page.go_back()
        tab_to(page, points.nth(3))
        page.keyboard.press("Enter")
        expect(page.locator(".scores [data-column=score]")).to_have_text("0.600")
        page.get_by_role("link", name="Scores", exact=True).first.click()
        tab_to(page, page.get_by_label("Sort").get_by_role("link", name="score"))
        page.keyboard.press("Enter")
        expect(page.locator(".scores [data-column=score]").first).to_have_text("0.300")
        assert (illegible(page), axe(page), page.locator("#planted").count()) == ([], [], 0)


def test_both_pages_fit_a_phone_in_the_dark_and_a_printed_page(browser, ledger, axe):
    with visit(browser, ledger, color_scheme="dark") as page:
        for name in ("Drift", "Scores"):
            page.get_by_role("link", name=name, exact=True).first.click()
            for media, width in (("print", 718), ("screen", 840), ("screen", 380)):
                page.emulate_media(media=media)
                page.set_viewport_size({"width": width, "height": 700})
                assert illegible(page) == []
            assert page.evaluate("document.documentElement.scrollWidth") == 380
            assert axe(page) == []
        # A dot is read against the ticks above it.
        axis, track = (page.locator(x).first.bounding_box() for x in (".axis > svg", ".track"))
        assert (axis["x"], axis["width"]) == (track["x"], track["width"]) and axis["height"]
