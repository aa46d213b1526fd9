"""Planted effects are found, and absent ones are not. Run this file for the rates in the docs."""

from collections import Counter, defaultdict
from types import SimpleNamespace as Stub

import numpy as np
import pytest
from pytest import approx

from evalledger.ledger.events import PlannedEpisode
from evalledger.projections.analyses.diagnostics import panels
from evalledger.projections.analyses.diagnostics.data import GradedEpisode, JudgedRun, Subject
from evalledger.projections.analyses.diagnostics.judges import JudgeGrades
from evalledger.projections.analyses.diagnostics.structure import Variables, retest

JUDGES = "abcde"


def judged_run(subject):
    """Subject `a` is of judge `a`'s company."""
    context = Stub(run=Stub(id=subject))
    own = frozenset({subject} & set(JUDGES))
    who = Subject(subject, None, None, None, None)
    return JudgedRun(context, who, subject, {j: j for j in JUDGES}, own, own, frozenset())


def graded(seed, items=30, harsh=0.0, favour=0.0, length=0.0, drawn=4, leniency=0.0):
    """Judge `a` has the effects. Every judge has a quirk on each item, whoever answers it."""
    random, cases = np.random.RandomState(seed), []
    quirks, ease = random.normal(0, 0.5, (items, 5)), random.normal(0, 0.5**0.5, items)
    wordy, leans = random.normal(9, 0.7, items), random.normal(0, leniency, 5)
    for subject in map(judged_run, "abxy"):
        for item in range(items):
            size = wordy[item] + random.normal(0, 0.7)
            row = ease[item] + random.normal(0, 0.5**0.5) + quirks[item] + leans
            row += random.normal(0, 0.5, 5)
            row[0] += harsh + favour * (subject.subject.name == "a") + length * (size - 9)
            grades = {JUDGES[j]: row[j] for j in random.permutation(5)[:drawn]}
            plan = PlannedEpisode(item=str(item))
            cases.append(
                GradedEpisode(subject, item, plan, round(2**size), row[0], grades, grades, ())
            )
    return cases


def of(found, target="a"):
    return next(each.estimate for each in found if each.target == target)


def holds(estimate, truth):
    return estimate.low <= truth <= estimate.high


def flagged(estimate):
    return estimate.low is not None and not holds(estimate, 0)


def domains(seed, loading, subjects=30, shared=False):
    random = np.random.RandomState(seed)
    traits = random.normal(size=(subjects, 2))[:, [0] * 6 if shared else [0, 1, 0, 1, 0, 1]]
    table = loading * traits + (1 - loading**2) ** 0.5 * random.normal(size=(subjects, 6))
    scores = {((s, None), "pqrstu"[d]): value for (s, d), value in np.ndenumerate(table)}
    return Variables("domains", scores)


def metrics(seed):
    """Four unrelated metrics, each of which depends much on the item."""
    random = np.random.RandomState(seed)
    table = random.normal(size=(30, 1, 4)) + random.normal(0, 0.7, (30, 4, 4))
    scores = {((i, s), "pqrs"[m]): value for (i, s, m), value in np.ndenumerate(table)}
    return Variables("metrics", scores)


def repeated(seed):
    random, subject = np.random.RandomState(seed), judged_run("x")
    table = random.normal(size=(30, 1)) + random.normal(size=(30, 3))
    return [
        GradedEpisode(
            subject, 0, PlannedEpisode(item=str(item), repeat=repeat + 1), None, score, {}, {}, ()
        )
        for (item, repeat), score in np.ndenumerate(table)
    ]


def test_all_three_effects_at_once_are_told_apart():
    bench = JudgeGrades(graded(1, items=400, harsh=-1, favour=0.8, length=0.4))
    assert of(bench.severity()).value == approx(-1, abs=0.1)
    assert of(bench.severity(), "c").value == approx(1 / 4, abs=0.1)
    assert of(bench.own_company()).value == approx(0.8, abs=0.1)
    assert of(bench.own_company(), "b").value == approx(0, abs=0.1)
    assert of(bench.length()).value == approx(0.4, abs=0.07)


def test_neither_luck_of_the_draw_nor_favour_passes_for_severity():
    """`a` meets only the best answers, and only the lenient `b`. The leanings are 0, 1 and -1."""
    episodes = [("x", {"a": 9, "b": 10}), ("x", {"b": 3, "c": 1}), ("a", {"a": 9, "c": 5})]
    plan = PlannedEpisode(item="i")
    bench = JudgeGrades(
        [GradedEpisode(judged_run(s), 0, plan, None, None, g, g, ()) for s, g in episodes]
    )
    assert [each.estimate.value for each in bench.severity()] == approx([0, 1.5, -1.5])
    assert of(bench.own_company()).value == approx(3)
    assert of(bench.own_company()).low is None


def test_two_judges_on_their_own_subjects_cannot_be_told_apart():
    plan, grades = PlannedEpisode(item="i"), {"a": 5, "b": 3}
    bench = JudgeGrades(
        [GradedEpisode(judged_run(s), 0, plan, None, None, grades, {}, ()) for s in "ab"]
    )
    found = [*bench.severity(), *bench.own_company()]
    assert [each.estimate.value for each in found] == [None] * 4


def test_copies_of_an_episode_do_not_narrow_an_interval():
    cases = graded(2)
    for check in (JudgeGrades.severity, JudgeGrades.own_company, JudgeGrades.length):
        once, often = of(check(JudgeGrades(cases))), of(check(JudgeGrades(cases[::-1] * 5)))
        assert (often.value, often.low, often.high) == approx((once.value, once.low, once.high))


def test_four_items_are_too_few_to_accuse_a_judge():
    found = of(JudgeGrades(graded(1, items=4, harsh=-5)).severity())
    assert (found.low, found.reason) == (None, "it rests on too few items for an interval")


def test_two_planted_factors_are_named():
    (found,) = domains(1, 0.9).factors(seed=1)
    assert (found.estimate.value, found.note) == (2, "(p, r, t); (q, s, u)")


def test_too_few_subjects_give_no_number():
    (factors,), (r,) = domains(1, 0.9, 11).factors(1), domains(1, 0.9, 4).correlations()
    assert factors.estimate.value is r.estimate.value is None
    assert "too few subjects" in factors.estimate.reason
    assert "too few subjects" in r.estimate.reason


def trial(seed):
    """Whether each thing happened, of which `FALSE` should be rare and `FOUND` usual."""
    for items in (10, 30):
        null = JudgeGrades(graded(seed, items))
        planted = {"severity": "harsh", "own_company": "favour", "length": "length"}
        for check, effect in planted.items():
            yield ("FALSE", check, items), flagged(of(getattr(null, check)()))
            bench = JudgeGrades(graded(seed, items, **{effect: -0.5 if effect == "harsh" else 0.5}))
            yield ("FOUND", check, items), flagged(of(getattr(bench, check)()))
    # Episodes have variance 1, and errors 0.5.
    yield (
        ("FALSE", "reference", 30),
        not holds(of(panels.against_reference(null.cases, "e"), "c"), 2 / 3),
    )
    sizes = panels.panel_size(graded(seed, leniency=0.5), seed)
    yield ("FALSE", "panel_size", 30), not holds(of(sizes, "3 judges"), 1 / (1 + 0.75 / 3))
    yield ("FALSE", "retest", 30), not holds(of(retest(repeated(seed)), "x"), 0.5)
    for variables in (domains(seed, 0), metrics(seed)):
        kind = variables.kind
        yield ("FALSE", f"r of {kind}", 30), not holds(of(variables.correlations(), "p ~ q"), 0)
        yield ("FALSE", f"factors of {kind}", 30), of(variables.factors(seed), kind).value > 0
    one = domains(seed, 0.8, shared=True)
    yield ("FALSE", "a second factor", 30), of(one.factors(seed), "domains").value > 1
    (two,) = domains(seed, 0.8).factors(seed)
    yield ("FOUND", "two factors", 30), two.note == "(p, r, t); (q, s, u)"


def rates(trials):
    counts = defaultdict(Counter)
    for seed in range(trials):
        for name, happened in trial(seed):
            counts[name][bool(happened)] += 1
    return {name: count[True] / trials for name, count in counts.items()}


@pytest.fixture(scope="module")
def measured():
    return rates(60)


def test_little_is_found_where_nothing_is_planted(measured):
    false = {name: rate for name, rate in measured.items() if name[0] == "FALSE"}
    # Over 9 in 60 has a chance of 0.001 at a true rate of 5%.
    assert max(false.values()) <= 9 / 60, false
    assert np.mean(list(false.values())) < 0.07


def test_what_is_planted_is_usually_found(measured):
    found = [rate for (kind, _, size), rate in measured.items() if (kind, size) == ("FOUND", 30)]
    assert min(found) > 0.75


if __name__ == "__main__":
    for name, rate in sorted(rates(1000).items()):
        print(*name, f"{rate:.1%}")
