"""Sorting, following a list and a search that goes on by itself, as a reader meets them."""

import threading
from contextlib import contextmanager

import pytest
import uvicorn
from playwright.sync_api import expect

from evalledger.cli.viewer import lists, pagination
from support.browsers import tab_to, visit
from support.lab import Lab
from support.viewer import in_process, until

MARKUP = "<img src='/planted' id=planted>"


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("lists"))
    lines = ["subject,item,score,prompt,response"] + [
        f"{MARKUP},q{n},{score},Ask {n}.,{MARKUP} {'word ' * 60} reply-{n}-"
        for n, score in enumerate([0.5, "", 0.25, 1, *[0.75] * 56])
    ]
    with lab.spawn("import", lab.write("table.csv", "\n".join(lines))) as process:
        assert process.wait() == 0
    return lab.ledger


def press(page, link):
    tab_to(page, link)
    page.keyboard.press("Enter")


def test_from_a_run_through_its_worst_answers_by_keyboard(either_browser, axe, ledger):
    with visit(either_browser, ledger) as page:
        assert axe(page) == []
        press(page, page.get_by_role("link", name="Worst answers"))
        expect(page.locator("[aria-sort=ascending]")).to_have_text("score")
        expect(page.locator(".excerpt").nth(1)).to_contain_text(MARKUP)
        assert axe(page) == []
        press(page, page.get_by_role("link", name="q2", exact=True))
        expect(page.locator("main")).to_contain_text("Episode 1 of 60")
        press(page, page.get_by_role("link", name="Next", exact=True))
        expect(page.locator("h1")).to_have_text("Item q0")
        press(page, page.get_by_role("link", name="Back to the list"))
        press(page, page.locator("[aria-sort] a"))
        expect(page.locator("[aria-sort=descending]")).to_have_text("score")
        expect(page.locator("[data-table=measurements] tbody a").first).to_have_text("q3")
        expect(page.locator("#planted")).to_have_count(0)


def test_on_a_phone_the_figure_shows_without_scrolling_sideways(browser, axe, ledger):
    phone = {"viewport": {"width": 380, "height": 700}, "color_scheme": "dark"}
    with visit(browser, ledger, **phone) as page:
        home = page.url.partition("?")[0]
        for path in ("", "tables/measurements?sort=score", "tables/grades", "tables/usage"):
            page.goto(home + path)
            box = page.locator("td.figure").last.bounding_box()
            assert 0 < box["x"] < box["x"] + box["width"] <= 380, path
            assert page.locator(".scroll").last.evaluate("box => box.scrollWidth") <= 380
            assert axe(page) == []


@contextmanager
def served_here(ledger):
    """The address of a viewer in this process, which can therefore be patched."""
    with in_process(ledger) as client:
        config = uvicorn.Config(client.app, "127.0.0.1", 0, lifespan="off", log_config=None)
        thread = threading.Thread(target=(server := uvicorn.Server(config)).run)
        thread.start()
        try:
            until(lambda: server.started)
            yield f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def test_a_search_goes_on_without_javascript_and_back_leads_out(
    either_browser, ledger, monkeypatch
):
    # Each page then reads one episode.
    monkeypatch.setattr(pagination, "SECONDS", -1)
    with (
        served_here(ledger) as home,
        either_browser.new_context(java_script_enabled=False) as context,
    ):
        page = context.new_page()
        page.goto(f"{home}/search?token=t")
        page.get_by_role("searchbox").fill("reply-5-")
        page.get_by_role("searchbox").press("Enter")
        expect(page.locator("mark")).to_have_text("reply-5-", timeout=60_000)
        expect(page.locator("main")).to_contain_text("1 found in 6 episodes")
        page.go_back()
        assert page.url == f"{home}/search?token=t"


def test_enter_stops_a_search_on_its_way(browser, axe, ledger, monkeypatch):
    reached, stopped, collect = threading.Event(), threading.Event(), lists.collect

    def held(request, rows_of, start):
        if start and start.stopped:
            stopped.set()
        elif start and start.seen == 2:
            reached.set()
            stopped.wait(60)
        return collect(request, rows_of, start)

    monkeypatch.setattr(pagination, "SECONDS", -1)
    monkeypatch.setattr(lists, "collect", held)
    with served_here(ledger) as home, browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{home}/search?q=nowhere&token=t", wait_until="commit")
        assert reached.wait(60)
        until(lambda: page.keyboard.press("Enter") or stopped.wait(1), seconds=30)
        expect(page.locator(".working")).to_contain_text("2 episodes. Stopped.")
        assert axe(page) == []
