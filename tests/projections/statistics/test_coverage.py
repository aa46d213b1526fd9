"""The main claims of docs/explanation/statistics.md, from the code of `make simulate`."""

from collections import Counter
from functools import partial
from pathlib import Path
from statistics import fmean

import pytest
from pytest import approx
from scipy import stats
from simulations import agreement, alarms, gates, intervals, labels, mentalalign
from simulations.counts import flipped, flips, from_sums, paired
from simulations.results import Cell, Table, cell, share

from evalledger.projections.analyses.comparison.verdicts import decide
from evalledger.projections.statistics import mean_of_items

MANUAL = Path(__file__).parents[3] / "docs/explanation/statistics.md"


def test_the_shortcut_for_grades_gives_the_products_interval():
    for grades in ([5] * 10, [1, 5, 5, 4, 2, 5], [1, 5] * 20):
        found = from_sums(len(grades), sum(grades), sum(g * g for g in grades), (1, 5)).estimate()
        whole = mean_of_items([[grade] for grade in grades], bounds=(1, 5))
        assert (found.low, found.high) == approx((whole.low, whole.high))


def test_the_shortcut_for_flips_gives_the_products_verdict():
    for falls, rises, _ in flips(100, 0.1, 0.02):
        same = [1] * (100 - falls - rises)
        whole = paired([1] * falls + [0] * rises + same, [0] * falls + [1] * rises + same)
        short = flipped(100, falls, rises)
        assert short.measured.interval()[:2] == approx(whole.measured.interval()[:2])
        assert decide(short, 0.05, proof=False) == decide(whole, 0.05, proof=False)


def test_exact_sums_leave_out_next_to_nothing():
    assert sum(chance for *_, chance in flips(1000, 0.2, 0.2)) == approx(1, abs=1e-4)
    # Wilson's interval for ten items holds 0.95 at nine passes and at ten.
    assert intervals.pass_fail(10)["rate 0.95"] == approx(stats.binom.sf(8, 10, 0.95))


def test_a_figure_that_misses_its_limit_is_marked_and_named():
    rows = {"r": [Cell({"x": 0.92, "y": 0.96}, least=0.93), cell(0.06, most=0.05), cell(0.5)]}
    table = Table(["T", "a", "b", "c"], rows)
    assert str(table).endswith("| r | 94.0 (**92.0**) | **6.0** | 50.0 |")
    assert list(table.misses()) == ["r. a: x 92.00%", "r. b: 6.00%"]


@pytest.mark.parametrize("n", [10, 30, 100])
def test_passes_and_failures_are_covered(n):
    assert 0.945 < fmean(intervals.pass_fail(n).values()) < 0.96
    assert min(intervals.paired_pass_fail(n).values()) >= 0.93


@pytest.mark.parametrize("n", [10, 30, 100, 1000])
def test_grades_near_the_ceiling_are_covered(n):
    assert mentalalign.coverage(Counter({5: 95, 3: 5}), n, (1, 5)) >= 0.93


def test_mentalaligns_grades_and_differences_are_covered(public_data):
    scores, differences = mentalalign.read(public_data / mentalalign.RATINGS)
    assert (len(scores), len(differences)) == (350, 315)
    for found, bounds in ((scores, mentalalign.GRADES), (differences, mentalalign.DIFFERENCES)):
        assert min(mentalalign.coverage(each, 30, bounds) for each in found.values()) >= 0.93


@pytest.mark.parametrize("name", intervals.SAMPLED)
def test_intervals_cover_the_truth(name):
    found = share(partial(intervals.SAMPLED[name], 100), 300)
    # So few trials have a standard error of 1.3 points.
    assert found < 0.8 if "measured items" in name else found >= 0.9


@pytest.mark.parametrize("panel", agreement.PANELS)
def test_the_intervals_of_agreement_cover_the_truth(panel):
    *iccs, alpha = agreement.coverage(panel, 100)
    assert 0.87 <= min(iccs) < 0.995
    # Alpha's bootstrap is known to run narrow on few units, and its method says so.
    assert alpha >= (0.8 if "10 units" in panel else 0.87)


def test_the_default_gate_passes_an_unchanged_model_and_stops_a_drop_of_ten_points():
    assert gates.frozen(100, 0).passes >= 0.9
    assert gates.frozen(100, 0.1).passes <= 1 / 6


def test_ten_metrics_seldom_fail_an_unchanged_model():
    assert gates.frozen(100, 0, metrics=10).fails <= 0.05


def test_a_margin_seldom_passes_a_drop_of_its_own_size():
    assert gates.frozen(300, 0.05, proof=True).passes <= 0.05
    assert gates.frozen(300, 0, proof=True).passes > 0.7


def test_a_pool_seldom_fails_an_unchanged_model():
    assert gates.pool(0, trials=200).fails <= 0.05
    assert gates.pool(0.3, trials=50).fails > 0.9


def test_the_lifetime_alarm_is_seldom_false_and_finds_a_lasting_drop():
    series = alarms.SERIES["100 pass/fail items"]
    assert alarms.raised(series, 100, 0, 0, trials=60) <= 0.05
    assert alarms.raised(series, 20, 5, 0.2, trials=40) >= 0.9


def test_the_manual_has_the_gates_present_rates():
    for name, drop in (("no change", 0), ("drop of 0.1", 0.1)):
        cells = " | ".join(map(str, gates.frozen(100, drop).cells()))
        assert f"| 100 items, {name} | {cells} |" in MANUAL.read_text()


def test_a_hundred_labels_cover_the_mean_of_mentalaligns_human_raters(public_data):
    panels = list(labels.panels(public_data / mentalalign.RATINGS))
    covered = [labels.real_coverage(human, judged, 100, 40) for _, human, judged in panels]
    assert len(covered) == 70 and sum(covered) / 70 >= 0.93
