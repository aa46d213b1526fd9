import re

from support.manual import ROOT, run_page


def test_the_gating_page_shows_what_its_commands_print(tmp_path):
    told = run_page("docs/how-to/gate-ci.md", tmp_path).splitlines()
    page = (ROOT / "docs/how-to/gate-ci.md").read_text("utf-8")
    shown = "".join(re.findall(r"^```text\n(.*?)^```", page, re.M | re.S)).splitlines()
    assert len(shown) > 10
    assert [line for line in shown if line not in told] == []
