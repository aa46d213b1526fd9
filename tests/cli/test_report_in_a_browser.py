"""The report in Chromium."""

import pytest

from evalledger.cli.html import plots
from support.browsers import tab_to
from support.endpoint import Endpoint
from support.lab import LEANINGS, Lab, panel, said

NAME = "</svg><img src=x onerror=alert(1)>'\"$\\frac$ 模型"
SHORT = "$a^2$ <b>#010100"
REPLY = (
    "</pre><script>alert(2)</script><img src=y.png><style>*{display:none}</style>\x1b\u202e\ud800"
)
# In pixels, less margins of 12 mm.
A4 = {"width": 703, "height": 1031}
STRAYS = "script, img, iframe, object, foreignObject, [onerror], body style"


def opened(browser, path, **options):
    """The page, and whatever it did but load."""
    page, done = browser.new_page(**options), []
    page.on("console", lambda message: done.append(message.text))
    page.on("pageerror", lambda error: done.append(str(error)))
    page.on("dialog", lambda dialog: (done.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url == path.as_uri() or done.append(request.url))
    page.goto(path.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    return page, done


@pytest.fixture(scope="module")
def reports(tmp_path_factory, demo_folder):
    """Made before the browser starts, since a study needs the thread's event loop."""

    def handler(request):
        if request.model not in LEANINGS:
            return f"{REPLY} {panel(request)}"
        return REPLY if request.model == "jw" and "worth 5" in said(request) else panel(request)

    lab = Lab(tmp_path_factory.mktemp("hostile"))
    domains = [NAME, *(f"domain-{n}" for n in range(39))]
    items = [
        {"id": f"{NAME}{n}", "domain": domain, "turns": [f"{NAME}, worth {3 if n else 5}."]}
        for n, domain in enumerate(domains)
    ]
    with Endpoint(handler) as endpoint:
        subjects = {NAME: "Central", SHORT: "Other"}
        lab("run", lab.study(endpoint.url, subjects=subjects, battery={"items": items}))
    lab("restate", lab.rules("two.yaml", version="2"), "--reason", NAME)
    lab("void", "--item", f"{NAME}1", "--battery", "b", "--reason", NAME)
    lab("publish", "p", "--allow-low-coverage", "--checkpoint", lab.folder / "p.checkpoint")
    lab("report", lab.folder / "hostile.html", "--disclose", "all")
    return {"hostile": lab.folder / "hostile.html", "demo": demo_folder / "ledger-report.html"}


def test_recorded_text_stays_text(reports, browser):
    page, done = opened(browser, reports["hostile"])
    assert page.locator(STRAYS).count() == 0
    assert NAME in page.inner_text("#scores table")
    for part in ("#ahead", "#ranks", "#audit", "#exclusions"):
        assert NAME in page.inner_text(part)
    assert NAME in page.inner_text("#restatements .notice")
    assert {NAME, SHORT} <= {*page.locator("#scores .plot .name").all_text_contents()}
    assert "<script>alert(2)</script>" in page.inner_text("#evidence")
    assert "\\x1b\\u202e" in page.inner_text("#evidence")
    assert page.locator(".heat tbody tr").count() == 40
    assert done == []


@pytest.mark.parametrize("name", ["demo", "hostile"])
def test_it_asks_for_nothing_and_fits_a_narrow_window(reports, browser, name):
    page, done = opened(browser, reports[name], viewport={"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert done == []


@pytest.mark.parametrize("name", ["demo", "hostile"])
def test_it_prints_at_9_pt_or_more_and_nothing_runs_off_the_page(reports, browser, name):
    page, _ = opened(browser, reports[name], viewport=A4)
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") == A4["width"]
    sizes = page.eval_on_selector_all(
        "table, table *", "all => all.map(each => parseFloat(getComputedStyle(each).fontSize))"
    )
    assert min(sizes) >= 9 * 96 / 72
    summary = page.locator("#summary").bounding_box()
    assert summary["y"] + summary["height"] <= A4["height"]


def test_a_table_that_is_not_printed_says_so(reports, browser):
    page, _ = opened(browser, reports["demo"])
    cells = page.locator("#effects [data-table=cells]").first
    assert cells.is_visible()
    page.emulate_media(media="print")
    after = "summary => getComputedStyle(summary, '::after').content"
    assert "not printed" in page.get_by_text("The mean in each condition").evaluate(after)
    assert not cells.is_visible()


def test_a_finding_leads_to_its_figures_by_keyboard(reports, either_browser):
    page, done = opened(either_browser, reports["demo"])
    claim = page.get_by_role("link", name="claimed success in 9 of 41")
    tab_to(page, claim)
    page.keyboard.press("Enter")
    assert "scripted-agent" in page.inner_text("#gap :target")
    assert page.inner_text("#gap [data-column=false_claims]") == "9"
    assert done == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_axe_finds_no_serious_fault(reports, browser, axe, scheme):
    page = browser.new_page(color_scheme=scheme)
    page.goto(reports["demo"].as_uri())
    assert axe(page) == []


def test_plots_follow_the_colour_scheme(reports, browser):
    inks = set()
    for scheme in ("light", "dark"):
        page, _ = opened(browser, reports["demo"], color_scheme=scheme)
        dot = page.locator("#scores .plot .dot").first
        inks.add(dot.evaluate("dot => getComputedStyle(dot).fill"))
    assert len(inks) == 2


def test_every_shade_of_the_heat_map_has_readable_text():
    def luminance(colour):
        parts = [int(colour[at : at + 2], 16) / 255 for at in (1, 3, 5)]
        linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in parts]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    for value in range(101):
        _, background, _, ink = plots.shade(value, (0, 100)).split()
        pair = sorted([luminance(background) + 0.05, 1.05 if ink == "#fff" else 0.05])
        assert pair[1] / pair[0] >= 4.5, value  # WCAG's level AA
