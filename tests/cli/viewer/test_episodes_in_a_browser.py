"""A long transcript, and two answers side by side, as a reader goes through them."""

import json

import pytest
from playwright.sync_api import expect

from support.browsers import tab_to, visit
from support.lab import Lab

MARKUP = "</summary></pre><img src='/planted'><b id=planted>"
STEPS = 30


def trajectory():
    """An agent that writes each command into its reply, and ends in an error."""
    messages = [
        {"role": "system", "content": "Be careful.\n" * 40},
        {"role": "user", "content": "Mend it.\n" * 40 + "in the task"},
    ]
    for step in range(STEPS):
        messages += [
            {"role": "assistant", "content": f"Look.\n```bash\ncat '{MARKUP}' file{step}.\n```"},
            {"role": "user", "content": "a line\n" * 99 + f"output of step {step}."},
        ]
    messages += [{"role": "assistant", "content": "I give up.\n" * 20}]
    info = {
        "exit_status": "APIError",
        "mini_version": "1",
        "config": {"model": {"model_name": "m"}},
    }
    return {"info": info, "messages": messages, "instance_id": "task"}


@pytest.fixture(scope="module")
def recorded(made_once):
    def record(folder):
        lab = Lab(folder)
        failed = {"FAIL_TO_PASS": {"failure": [f"t.py::test[{MARKUP}]"]}}
        lab.write("agent/task.traj.json", json.dumps(trajectory()))
        lab.write("agent/task.report.json", json.dumps({"resolved": False, "tests_status": failed}))
        lab("import", folder / "agent")
        for subject, scores in (("old", (9, 5, 1)), ("new", (2, 4, 4))):
            rows = [
                {"item": f"{MARKUP}&{n}", "prompt": MARKUP, "target": MARKUP, "score": score}
                | {"response": f"{subject} says {n} {MARKUP}", "subject": subject, "battery": "b"}
                for n, score in enumerate(scores)
            ]
            lab("import", lab.write(f"{subject}.jsonl", "\n".join(map(json.dumps, rows))))
        (folder / "shown.txt").write_text(lab("show", "--item", "task").stdout)

    return made_once("long-transcript", record)


def go(page, path):
    page.goto("/".join(page.url.split("/")[:3]) + path)


def press(page, link):
    tab_to(page, link)
    page.keyboard.press("Enter")


def test_show_prints_each_command_once(recorded):
    shown = (recorded / "shown.txt").read_text()
    assert shown.count("file7.") == 1 and shown.count("tool_call (bash)") == STEPS


def test_a_search_hit_opens_its_fold(either_browser, recorded):
    with visit(either_browser, recorded / "ledger.db") as page:
        # The task is the second turn of its request.
        for text in ("output of step 17.", "in the task"):
            go(page, f"/search?q={text}")
            page.locator(".hit a").click()
            expect(page.locator("article:target")).to_contain_text(text)
            expect(page.locator("article:target")).to_be_in_viewport()
            expect(page.locator(".fold[open]")).to_have_count(1)


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (380, "dark")])
def test_by_keyboard_through_a_transcript_and_a_comparison(browser, axe, recorded, width, scheme):
    def sound():
        assert axe(page) == [] and page.locator("#planted, img").count() == 0
        assert page.locator("html").evaluate("html => html.scrollWidth") == width

    window = {"viewport": {"width": width, "height": 700}, "color_scheme": scheme}
    with visit(browser, recorded / "ledger.db", **window) as page:
        go(page, "/tables/measurements?battery=SWE-bench")
        page.get_by_role("link", name="task", exact=True).click()
        expect(page.locator(".failing")).to_have_text(f"t.py::test[{MARKUP}]")
        expect(page.locator(".fold summary", has_text="file7.")).to_contain_text("100 lines")
        assert page.locator("html").evaluate("html => html.scrollHeight") < 3_000
        sound()
        press(page, page.get_by_role("link", name="Jump to the end"))
        expect(page.locator(".turn .text", has_text="I give up.")).to_be_in_viewport()
        expect(page.locator(".turn", has_text="APIError")).to_be_visible()
        press(page, page.get_by_role("link", name="Unfold all"))
        expect(page.locator(".fold[open]")).to_have_count(STEPS + 2)
        expect(page.locator(".turn", has_text="file7.")).to_have_count(1)

        go(page, "/compare?a=old&b=new")
        press(page, page.get_by_role("link", name="B is worse (2)"))
        expect(page.locator("[data-table=items] tbody tr")).to_have_count(2)
        sound()
        press(page, page.locator("[data-table=items] tbody a").first)
        expect(page.locator("#side-b .turn")).to_contain_text(f"new says 0 {MARKUP}")
        a, b = (page.locator(f"#side-{side}").bounding_box() for side in "ab")
        assert (a["y"] == b["y"], a["x"] == b["x"]) == (width > 380, width == 380)
        sound()
        press(page, page.get_by_role("link", name="Next"))
        expect(page.locator("#side-a .turn")).to_contain_text("old says 1")
        press(page, page.locator("#side-a").get_by_role("link", name="The whole episode"))
        expect(page.locator("[data-note=reply]")).to_contain_text("old says 1")
        sound()
