"""The viewer in browsers. Commands run in processes of their own, beside Playwright's loop."""

import json
import threading
import time

import pytest
from playwright.sync_api import expect

from support.browsers import visit
from support.lab import LEANINGS, panel, said

# If any of it took effect, the title would change or a request would show.
MARKUP = (
    "</div></pre><script>document.title='taken'</script>"
    "<img src='/planted' onerror=\"document.title='taken'\"><b id=planted>{{ 7 * 7 }}</b>"
)
SUBJECT = "<i id=planted>\"north'&"


def command(lab, *arguments):
    with lab.spawn(*arguments) as process:
        output, _ = process.communicate()
    assert process.returncode == 0, output


def marked_up(request):
    if request.model not in LEANINGS:
        return f"{MARKUP} \x1b[31m {panel(request)}"
    score = json.loads(panel(request))["score"]
    return json.dumps({"reasoning": f"{request.model} thinks so. {MARKUP}\ud800", "score": score})


@pytest.fixture
def study(lab, endpoint, monkeypatch):
    monkeypatch.setenv("EVALLEDGER_KEY", str(lab.folder / "signing.key"))
    endpoint.handler = marked_up
    command(lab, "run", lab.study(endpoint.url, subjects={SUBJECT: "North"}))
    return lab


def inert(page):
    expect(page.locator("#planted, img, body script")).to_have_count(0)
    assert page.title().endswith("· evalledger")


def score(page, table):
    return page.locator(f"[data-table={table}] [data-column=score]")


def down_to_the_transcript(page):
    page.get_by_role("link", name="Scores", exact=True).click()
    inert(page)
    # The recused judge leans +1 and its substitute -1, so the panel is half a point low.
    assert float(score(page, "scores").get_attribute("data-value")) == pytest.approx(16 / 3 - 0.5)
    score(page, "scores").click()
    expect(score(page, "measurements")).to_have_text(["2.500", "4.500", "7.500"])
    page.get_by_role("link", name="i1").click()
    expect(page.locator("h1")).to_have_text("Item i1")
    inert(page)


def test_from_a_score_to_a_judges_reasoning_and_under_other_rules(either_browser, study):
    with visit(either_browser, study.ledger) as page:
        down_to_the_transcript(page)
        expect(page.locator(".turn.assistant .text")).to_have_text(
            f"{MARKUP} \\x1b[31m My answer has worth 5."
        )
        recused = page.locator(".verdict", has_text="jn thinks so")
        expect(recused.locator(".badge")).to_have_text(["recused", "does not count"])
        expect(recused.locator(".text")).to_have_text(f"jn thinks so. {MARKUP}\\ud800")
        expect(page.locator(".verdict", has_text="jr thinks so")).to_contain_text("substitute")

        page.get_by_role("combobox", name="Rules").select_option("as-recorded@1")
        page.get_by_role("button", name="Apply").click()
        # All five judges count: 5 + (1 + 0 + 0 - 1 - 1) / 5.
        expect(page.locator(".result summary")).to_contain_text("4.800")
        page.get_by_role("link", name="See what changes").click()
        expect(page.locator("[data-column=score_now]")).to_have_text("4.833")
        expect(page.locator("[data-column=score_here]")).to_have_text("5.133")
        page.locator("[data-column=changed]").click()
        expect(page.locator("[data-table=changed] tbody tr")).to_have_count(3)
        inert(page)

        page.get_by_role("link", name="Search").click()
        page.get_by_role("searchbox").fill("<SCRIPT>document")
        page.get_by_role("combobox", name="Subject").select_option(SUBJECT)
        page.get_by_role("searchbox").press("Enter")
        expect(page.locator("mark")).to_have_text(["<script>document"] * 18)
        inert(page)
        page.locator(".hit a").first.click()
        expect(page.locator("article:target")).to_contain_text("worth 3")
        page.locator("article:target .at").click()
        expect(page.locator("main")).to_contain_text("response.received")
        inert(page)


@pytest.mark.parametrize(("tier", "shown"), [("shared", "jw thinks so"), ("public", "Withheld")])
def test_a_bundle_in_a_narrow_dark_window(browser, study, tier, shown):
    command(study, "bundle", bundle := study.folder / "audit.zip", "--disclose", tier)
    narrow = {"viewport": {"width": 380, "height": 700}, "color_scheme": "dark"}
    with visit(browser, bundle, **narrow) as page:
        down_to_the_transcript(page)
        expect(page.locator(".verdict", has=page.locator("b", has_text="jw"))).to_contain_text(
            shown
        )
        assert page.locator("html").evaluate("html => html.scrollWidth") == 380


def test_a_run_grows_without_a_reload(browser, lab, endpoint):
    reached, go_on = threading.Event(), threading.Event()

    def held(request):
        if "Question 2" in said(request):
            reached.set()
            go_on.wait(60)
        return panel(request)

    endpoint.handler = held
    with lab.spawn("run", lab.study(endpoint.url)) as process:
        try:
            assert reached.wait(60)
            with visit(browser, lab.ledger) as page:
                finished = page.locator("[data-column=finished]")
                expect(finished).to_have_text("2", timeout=20_000)
                go_on.set()
                expect(finished).to_have_text("3", timeout=20_000)
        finally:
            go_on.set()
            process.communicate()


def test_a_slow_page_says_that_it_is_on_its_way(browser, study):
    with visit(browser, study.ledger) as page:
        # While a page is leaving it can only be heard from, not asked.
        page.evaluate("""() => {
            const working = document.querySelector("#working");
            const tell = () => sessionStorage.setItem("said", working.textContent);
            new MutationObserver(tell).observe(working, {childList: true});
        }""")
        page.route("**/tables/scores", lambda route: (time.sleep(3), route.continue_()))
        page.get_by_role("link", name="Scores", exact=True).click()
        expect(page.locator("h1")).to_have_text("Scores")
        assert page.evaluate("sessionStorage.getItem('said')").startswith("Working.")
        expect(page.locator("#working")).to_be_empty()
