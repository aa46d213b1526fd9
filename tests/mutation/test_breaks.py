"""Quick checks that the list of breaks keeps up with the product."""

import re
from itertools import chain
from pathlib import Path

import pytest
from mutation.breaks import AUDIT, CONTROLS, GATES, INVARIANTS, applied

from evalledger.sandbox import Limits
from evalledger.sandbox.controls import controls_for

CHECKOUT = Path(__file__).parents[2]


def test_every_invariant_and_every_control_has_a_break():
    page = (CHECKOUT / "docs/contributing/architecture.md").read_text()
    listed = page.partition("## Invariants")[2].partition("\n## ")[0]
    numbers = re.findall(r"^(\d+)\. ", listed, re.MULTILINE)
    assert {fault.guards for fault in INVARIANTS} == {f"invariant {n}" for n in numbers}
    assert {fault.guards for fault in CONTROLS} >= {
        f"control {name}" for name in controls_for({}, Limits())
    }


def test_every_break_still_fits_the_source():
    packages = (marker.parent for marker in CHECKOUT.glob("*/py.typed"))
    sources = {path: path.read_text() for package in packages for path in package.rglob("*.py")}
    for fault in (*INVARIANTS, *GATES, *CONTROLS, *chain(*AUDIT.values())):
        assert applied(fault.edits, sources), fault.what


@pytest.mark.parametrize("sources", [{"a": "y"}, {"a": "x x"}, {"a": "x", "b": "x"}])
def test_an_anchor_that_is_missing_or_ambiguous_is_refused(sources):
    with pytest.raises(LookupError, match="not once"):
        applied({"x": "z"}, sources)
