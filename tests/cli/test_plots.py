"""The plots: where they put a value, and that their text can be read at any width."""

import random
import re
from datetime import UTC, datetime, timedelta

import pytest

from evalledger.cli.html import plots
from evalledger.cli.html.axes import WIDTHS, Axis
from evalledger.cli.html.environment import environment
from evalledger.cli.html.plots import Point
from support.plots import illegible, shown

NAMES = [
    "openrouter/anthropic/claude-sonnet-4.5-20250929-thinking-high",
    "openrouter/anthropic/claude-sonnet-4.1-20250929-thinking-high",
    "通义千问模型指令微调版本七百二十亿参数",
    "W" * 120,
    "a",
]
SCALES = [(0, 1), (1, 10), (0, 100), (-2e12, 7e12), (1e-9, 3e-9), (1e6, 1e6 + 1), (-0.0004, 0.0003)]


def run(hours, score, **columns):
    when = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=hours)
    blank = dict.fromkeys(("label", "baseline", "noise", "margin", "reset", "change", "alarm"))
    return blank | {"run": f"r{hours}", "date": when, "score": score, "verdict": "stable"} | columns


def series(count, hours, low, high):
    lot, size = random.Random(count), high - low
    return [
        run(
            n * hours,
            None if n == 5 else low + size * lot.uniform(0.3, 0.7),
            verdict=lot.choice(["baseline", "stable", "drift", "inconclusive"]),
            baseline=low + size / 2,
            noise=size / 20,
            reset=NAMES[n % 4] if n % 7 == 3 else None,
            change="model a → b" if n % 2 else None,
            alarm=n > count * 0.8,
        )
        for n in range(count)
    ]


def gallery():
    for low, high in SCALES:
        size = high - low
        points = [Point(name, low + size / 2, low - size / 9, high) for name in NAMES]
        yield plots.intervals("long", [*points, Point("none", None, None, None)], (low, high))
        yield plots.intervals("short", [Point("W" * 14, low, low, high)], zero=True)
        yield plots.history("scale", series(8, 24, low, high))
    yield plots.intervals("many", [Point(f"model-{n}", n / 60, 0, 1) for n in range(60)], (0, 1))
    for count, hours in ((1, 0), (2, 0), (12, 1), (40, 5), (250, 24)):
        yield plots.history("runs", series(count, hours, 0, 1))


def opened(browser, drawn):
    page, style = browser.new_page(), environment().get_template("style.css").render()
    page.set_content(f"<!doctype html><style>{style}</style><main>{''.join(drawn)}</main>")
    return page


def test_no_text_is_cut_off_or_runs_into_another(either_browser):
    drawn = list(gallery())
    assert not re.search(r"style[=>]", "".join(drawn))  # The viewer's policy would ignore it.
    page = opened(either_browser, drawn)
    for width in (320, 380, 460, 560, 718, 900, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert illegible(page) == [], width
    # As in one of three columns on paper.
    page.add_style_tag(content=".plot:has(.intervals) { width: 200px }")
    assert illegible(page) == []
    assert page.locator(".name").all_text_contents()[:5] == NAMES


def test_a_value_is_drawn_at_its_tick_and_runs_of_one_day_have_their_times(browser):
    page = opened(
        browser,
        [
            plots.intervals("t", [Point(NAMES[0], 4, 2, 8)], (1, 10)),
            plots.history("t", [run(9, 0.2), run(15, 0.4), run(24, 0.7)]),
        ],
    )

    def middle(target, along="x"):
        box = page.locator(target).locator("visible=true").first.bounding_box()
        return box[along] + box["width" if along == "x" else "height"] / 2

    assert shown(page.locator(".intervals text")) == ["1", "2", "4", "6", "8", "10"]
    assert middle(".intervals .dot") == pytest.approx(middle("text:text-is('4')"), abs=1)
    second = ".history .axis g:nth-of-type(3) .dot"
    assert middle(second, "y") == pytest.approx(middle("text:text-is('0.4')", "y"), abs=2)
    assert middle(second) == pytest.approx(middle("text:text-is('15:00 UTC')"), abs=1)
    assert shown(page.locator(".history .axis text"))[::2] == ["2026-01-01"] * 2 + ["2026-01-02"]


def test_the_report_of_real_logs_is_legible_on_screen_and_on_paper(lab, public_data, browser):
    lab("import", public_data / "drift/dns-troubleshooter")
    # In a process of its own, beside Playwright's loop.
    with lab.spawn("report", lab.folder / "r.html") as process:
        process.communicate()
    page = browser.new_page()
    page.goto((lab.folder / "r.html").as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    for media, width in (("screen", 1280), ("screen", 360), ("print", 703)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert illegible(page) == []
        assert shown(page.locator(".intervals").first.locator("text"))[-1] == "1"
    names = page.locator(".intervals").first.locator(".name").all_text_contents()
    assert len(set(names)) == 9


def test_every_tick_says_its_own_value_at_any_magnitude():
    lot = random.Random(0)
    for _ in range(500):
        low = lot.uniform(-1, 1) * 10 ** lot.randint(-30, 30)
        high = low + abs(low) * lot.choice([0, 1]) * 10 ** lot.uniform(-14, 3)
        axis = Axis.of([low, high], lot.choice([None, (low, high)]))
        assert 0 <= axis.at(low) <= axis.at(high) <= 100
        assert len(axis.ticks()) > 1 and len(axis.ticks_across(WIDTHS[-1])) > 1
        for ticks in (axis.ticks(), *map(axis.ticks_across, WIDTHS)):
            values = [float(tick.text.replace(",", "")) for tick in ticks]
            assert values and values == sorted(set(values))
            assert [axis.at(value) for value in values] == [tick.at for tick in ticks]


def test_the_widest_range_does_not_overflow():
    assert Axis.of([-1.7e308, 1.7e308]).at(0) == 50
