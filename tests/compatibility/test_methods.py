"""A publication is derived under its own method for ever, and told what the present one gives."""

import sys
from dataclasses import replace

import pytest

from evalledger.projections.scoring import methods
from support.forgery import rewrite

PRESENT = methods.PRESENT


@pytest.fixture
def published(lab):
    lab.write("t.csv", "item,score\na,2\nb,4\nc,9\n")
    lab("import", "t.csv")
    lab("publish", "old", "--author", "lead")
    return lab.table("publications")[0]


def release(monkeypatch, **corrected):
    """What a later release does to the table of methods."""
    later = replace(PRESENT, version=PRESENT.version + 1, **corrected)
    monkeypatch.setitem(methods.METHODS, later.version, later)
    monkeypatch.setitem(methods.METHODS, PRESENT.version, replace(PRESENT, erratum="Too narrow."))
    for name, module in list(sys.modules.items()):
        if name.startswith("evalledger.") and getattr(module, "PRESENT", None) is PRESENT:
            monkeypatch.setattr(module, "PRESENT", later)
    return later.version


def wider(*arguments):
    return replace(PRESENT.mean(*arguments), low=0.0)


def test_a_new_version_with_the_same_formulas_changes_nothing(lab, published, monkeypatch):
    version = release(monkeypatch)
    assert f"score: method {version} gives the same." in lab("verify").stdout


def test_verify_says_what_a_corrected_formula_gives(lab, published, monkeypatch):
    version = release(monkeypatch, mean=wider)
    told = lab("verify").stdout
    assert "Derived 1 published figure again" in told
    assert f"old was published under method {PRESENT.version}. Too narrow." in told
    assert f"method {version} gives ci_low 0 (published: {published['ci_low']:.6g})." in told


def test_the_interval_of_another_method_is_a_forgery(lab, published, monkeypatch):
    release(monkeypatch, mean=wider)
    rewrite(lab.ledger, "figures.published", lambda data, _: data["figures"][0].update(ci_low=0.0))
    assert "ci_low is published as 0.0" in lab("verify", status=1).output
