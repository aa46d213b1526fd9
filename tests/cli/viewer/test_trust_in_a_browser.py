"""The banner and the audit in browsers."""

import re

import pytest
from playwright.sync_api import expect

from support.browsers import tab_to, visit
from support.databases import tamper
from support.endpoint import Endpoint
from support.lab import Lab, panel
from support.viewer import serve

MARKUP = "</p><img src='/planted' id=planted><script>document.title='taken'</script>"
PATIENT = {"timeout": 120_000}


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    lab, who = Lab(tmp_path_factory.mktemp("published")), ("--author", "<b id=planted>")
    with Endpoint(panel) as endpoint:
        lab("run", lab.study(endpoint.url))
    lab("void", "--battery", "b", "--item", "i0", "--reason", MARKUP, *who)
    lab("publish", "first", "--checkpoint", lab.folder / "kept", "--allow-low-coverage", *who)
    return lab


def test_from_the_banner_to_a_findings_episode(published, either_browser, axe):
    phone = {"viewport": {"width": 380, "height": 700}}
    flags = "--checkpoint", str(published.folder / "kept")
    with visit(either_browser, published.ledger, *flags, **phone) as page:
        expect(page.locator("#verification b")).to_have_text("Verified.", **PATIENT)
        tab_to(page, page.get_by_role("link", name="Audit", exact=True))
        page.keyboard.press("Enter")
        finding = page.locator("[data-check=voids]")
        expect(finding).to_contain_text(MARKUP, **PATIENT)
        expect(page.locator("#planted")).to_have_count(0)
        tab_to(page, page.get_by_text("What was checked"))
        page.keyboard.press("Enter")
        expect(page.locator("#verification pre")).to_be_visible()
        assert page.locator("html").evaluate("html => html.scrollWidth <= 380")
        assert axe(page) == []
        tab_to(page, finding.get_by_role("link", name="Episode i0#1"))
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text(f"struck by <b id=planted>: {MARKUP}")


def test_an_open_page_loses_its_figures_when_the_file_is_edited(published, browser, axe, tmp_path):
    ledger = tmp_path / "ledger.db"
    ledger.write_bytes(published.ledger.read_bytes())
    with serve(ledger) as client, browser.new_context(color_scheme="dark") as context:
        page = context.new_page()
        page.goto(client.printed.replace("/?", "/audit?"))
        figure = page.locator("[data-column=published]")
        expect(figure).to_have_text("6.500", **PATIENT)
        assert axe(page) == []
        figure.click()
        # Even while the keyboard is in the page, which otherwise keeps it from being redrawn.
        tab_to(page, page.locator("main a").first)
        tamper(ledger, "DELETE FROM content WHERE position = (SELECT max(position) FROM content)")
        expect(page.locator("#verification")).to_contain_text(re.compile("is missing"), **PATIENT)
        expect(page.locator("[data-value]")).to_have_count(0)
        assert axe(page) == []
