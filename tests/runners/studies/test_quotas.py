"""Draws with quotas, and what their figures estimate."""

from collections import Counter
from itertools import chain, zip_longest

import pytest

from evalledger.runners.items.item import ResolvedItem
from evalledger.runners.items.tasks import draw
from evalledger.runners.studies.pools import can_miss_probes, deal


def pool(**domains):
    """Each domain is a word, with a `p` for each probe."""
    return [
        ResolvedItem(id=f"{name}{n}", domain=name, turns=("Hi.",), refusal_probe=kind == "p")
        for name, kinds in domains.items()
        for n, kind in enumerate(kinds)
    ]


def drawn(items, size, seed, **quotas):
    return [items[index] for index, _ in deal(items, 1, size, seed, quotas)]


def test_a_quota_is_filled_and_the_rest_stays_balanced():
    items = pool(a="x" * 20, b="x" * 20, c="x" * 20, d="xx")
    for seed in range(20):
        counts = Counter(item.domain for item in drawn(items, 21, seed, a=10))
        assert (counts["a"], counts["d"], {counts["b"], counts["c"]}) == (10, 2, {4, 5})
        assert drawn(items, 21, seed, a=6) == drawn(items, 21, seed)


def test_a_plain_number_draws_as_in_the_first_release():
    items = pool(a="x" * 9, b="x" * 7, c="xx")
    for seed in range(20):
        turns = [
            sorted((i.id for i in items if i.domain == name), key=lambda i: draw(seed, "item", i))
            for name in sorted("abc", key=lambda name: draw(seed, "domain", name))
        ]
        first = [id for id in chain(*zip_longest(*turns)) if id][:11]
        assert {item.id for item in drawn(items, 11, seed)} == set(first)


@pytest.mark.parametrize("quotas", [{"a": 1}, {"a": 2}, {"b": 3}, {"b": 1, "c": 2}, {"c": 3}])
def test_quotas_count_in_whether_a_draw_can_miss_the_probes(quotas):
    items = pool(a="xp", b="xxxx", c="xxp")
    for size in range(sum(quotas.values()), len(items) + 1):
        draws = (drawn(items, size, seed, **quotas) for seed in range(300))
        missed = any(not any(item.refusal_probe for item in each) for each in draws)
        assert can_miss_probes(items, size, quotas) == missed


@pytest.fixture
def study(lab):
    """The subject passes all of `easy`, and none of `hard` or `odd`."""
    lab.write("bot.yaml", [{"reply": "1"}])
    items = [
        {"id": f"{domain}{n}", "domain": domain, "turns": "Say.", "target": target}
        for domain, target in (("easy", "1"), ("hard", "2"), ("odd", "3"))
        for n in range(8)
    ]

    def write(size, **more):
        battery = {"name": "b", "items": items, "scorers": {"right": {"match": "number"}}}
        models = {"bot": {"api": "scripted", "script": "bot.yaml"}}
        fields = {"name": "s", "subjects": ["bot"], "models": models, **more}
        return lab.write("study.yaml", fields | {"battery": battery | {"draw": size}})

    return write


def test_a_score_says_what_it_estimates_unless_domains_are_weighed(lab, study):
    for size in (12, {"items": 12}, {"items": 12, "at_least": {"easy": 8}}):
        lab("run", study(size))
    plain, spelled, quota = lab.table("scores")
    assert plain["instrument"] == spelled["instrument"] != quota["instrument"]
    assert (plain["score"], plain["notes"]) == (pytest.approx(1 / 3), None)
    assert quota["score"] == pytest.approx(2 / 3)
    assert "quota for easy" in quota["notes"]
    assert "different quotas" in lab("compare", plain["run"], quota["run"], status=2).stderr
    rules = "--rules", lab.write("r.yaml", {"name": "r", "version": "1", "weighting": "domain"})
    weighed = lab.score("--run", quota["run"], *rules)
    assert (weighed["score"], weighed["notes"]) == (pytest.approx(1 / 3), None)
    (row,) = lab.table("compare", plain["run"], quota["run"], *rules)
    assert row["delta"] == pytest.approx(0)
    lab("publish", "p")
    lab("verify")


def test_every_figure_over_the_domains_says_that_a_quota_or_a_limit_chose_its_items(lab, study):
    quota, levels = {"items": 12, "at_least": {"easy": 8}}, {"plain": {}, "kind": {"system": "Hi."}}
    lab("run", study(quota, repeats=2))
    lab("run", study(quota, factors={"tone": levels}))
    for table in ("passes", "cells", "effects", "ranks"):
        assert "* drawn with a quota for easy" in lab(table).stdout
    rules = "--rules", lab.write("r.yaml", {"name": "r", "version": "1", "weighting": "domain"})
    assert [("quota" in lab(t, *rules).stdout) for t in ("passes", "cells")] == [False, True]
    lab("run", study(None, repeats=2), "--limit", 3, "--label", "trial")
    limited = "imited to the battery's first 3 items"
    for command in (["publish", "p"], ["publications"], ["passes"]):
        assert f"* l{limited}" in lab(*command, "--run", "trial").stdout
    lab("report", page := lab.folder / "report.html")
    assert f"<b>L{limited}" in page.read_text()


@pytest.mark.parametrize(
    ("size", "message"),
    [
        ({"items": 12, "at_least": {"eazy": 2}}, "no domain 'eazy'"),
        ({"items": 12, "at_least": {"easy": 9}}, "9 of the 8 items in easy"),
        ({"items": 6, "at_least": {"easy": 7}}, "adds up to 7"),
        ({"items": 6, "at_least": {"easy": 5}}, "at least 7 items"),
        ({"at_least": {"easy": 5}}, "items"),
        (0, "draw"),
    ],
)
def test_a_draw_that_cannot_be_made_is_refused(lab, study, size, message):
    assert message in lab("run", study(size), status=2).stderr
    assert not lab.ledger.exists()
