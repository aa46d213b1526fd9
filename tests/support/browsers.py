"""The system's browsers, which can resolve no name, and what is checked on every page."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.services import required
from support.viewer import serve


def _program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    if not found:
        pytest.skip(f"needs `{names[0]}` on PATH (see docs/contributing/tests.md)")
    return found


@pytest.fixture(scope="module")
def playwright():
    """It keeps an event loop running in this thread, so it is stopped after each module.

    A module that needs `asyncio.run` must call it before this fixture, or in another process.
    """
    from playwright.sync_api import sync_playwright

    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="module")
def browser(playwright):
    """Chromium."""
    flags = [
        "--disable-background-networking",
        "--disable-component-update",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    program = _program("chromium", "chromium-browser")
    with playwright.chromium.launch(executable_path=program, args=flags) as chromium:
        yield chromium


@pytest.fixture(scope="module")
def firefox(playwright):
    """An unpatched Firefox, driven through WebDriver BiDi."""
    with playwright.firefox.launch(
        channel="moz-firefox",
        executable_path=_program("firefox-esr", "firefox"),
        firefox_user_prefs={"network.dns.disabled": True, "network.proxy.type": 0},
    ) as launched:
        yield launched


@pytest.fixture(scope="module", params=["browser", "firefox"], ids=["chromium", "firefox"])
def either_browser(request, playwright):
    """For a reader's main paths."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def axe():
    """Gives the serious and critical faults that axe-core finds on a page, with where they are."""
    source = Path(required("EVALLEDGER_TEST_AXE", "axe-core")).read_text()

    def faults(page):
        # A script element would be refused by the page's content security policy.
        page.evaluate(source)
        found = page.evaluate("axe.run({preload: false})")
        assert found["passes"]
        return [
            (each["id"], [node["html"][:120] for node in each["nodes"][:3]])
            for each in found["violations"]
            if each["impact"] in ("serious", "critical")
        ]

    return faults


@contextmanager
def visit(browser, ledger, *flags, **options):
    """The viewer's first page. Nothing may go wrong, go outside or come from recorded text."""
    with serve(ledger, *flags) as client, browser.new_context(**options) as context:
        home, page, faults, requests = str(client.base_url), context.new_page(), [], []
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        context.on("request", lambda request: requests.append(request.url))
        page.goto(client.printed)
        yield page
        assert faults == []
        assert [
            url for url in requests if not url.startswith(home) or url.endswith("/planted")
        ] == []


def tab_to(page, target, most=200):
    """Reaches a link or a control with the Tab key alone."""
    element = target.element_handle()
    for _ in range(most):
        if element.evaluate("each => each === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"{most} presses of Tab do not reach {target}")
