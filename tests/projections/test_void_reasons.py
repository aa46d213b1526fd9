"""A person's reason stands beside their void, for as long as both last."""

import os
from pathlib import Path

import pytest

from support.viewer import serve

COMMANDS = [
    ["scores"],
    ["exclusions"],
    ["measurements"],
    ["show", "--item", "i0"],
    ["explain", "--item", "i0"],
]


@pytest.fixture
def void(lab, endpoint):
    lab("run", lab.study(endpoint.url, worths=range(2, 9)))
    return lambda item, reason, *flags: lab(
        "void", "--battery", "b", "--item", item, "--reason", reason, "--author", "lead", *flags
    )


def test_it_is_in_each_command_and_page(lab, void):
    void("i0", "<truncated> key\nis wrong")
    for command in COMMANDS:
        said = lab(*command).stdout
        assert "struck by lead: <truncated> key\\nis wrong" in said, command
        assert "token cap" not in said
    run = lab.score()["run"]
    with serve(lab.ledger) as client:
        for url in (f"/runs/{run}", f"/runs/{run}/0", "/tables/measurements", "/tables/exclusions"):
            assert "struck by lead: &lt;truncated&gt; key" in client.get(url).text, url
        size = len(lab.events())
        void("i0", "it is right", "--lift")
        assert "&lt;truncated&gt; key" in client.get(f"/changes/{run}?as_of={size}").text


def test_each_void_has_its_own_and_a_lifted_one_has_none(lab, void):
    void("i0", "first thought")
    void("i0", "on reflection", "--lift")
    assert not any("first thought" in lab(*command).stdout for command in COMMANDS[:-1])
    for item, reason in enumerate("abbcdef"):
        void(f"i{item}", reason)
    found = lab.table("measurements")
    assert [row["void_reason"] for row in found] == [*"abbcdef"]
    assert {row["reason"] for row in found} == {"struck by lead"}
    (row,) = lab.table("exclusions")
    assert (row["episodes"], row["reason"]) == (7, "struck by lead")
    assert row["void_reason"].startswith("b (2); a (1); c (1); d (1); e (1); and 1 more")
    # The same episodes were voided twice, and only the second is in force.
    findings = lab("audit", "--run", "central", "--by", "finding", status=5).stdout
    assert "a; b; c" in findings and "first thought" not in findings


def test_the_cache_never_holds_it_and_it_can_be_erased(lab, void):
    void("i0", "Ann Example complained")
    size = len(lab.events())
    for _ in range(2):
        assert lab.table("exclusions")[0]["void_reason"] == "Ann Example complained"
    kept = b"".join(f.read_bytes() for f in Path(os.environ["EVALLEDGER_CACHE"]).rglob("*.db*"))
    assert b"struck by lead" in kept and b"Ann Example" not in kept
    lab("erase", "--event", size, "--reason", "a name", "--author", "lead")
    for flags in ([], ["--as-of", size]):
        assert lab.table("exclusions", *flags)[0]["void_reason"] == "[erased]"
