"""A bundle or a report is refused exactly when its figures determine protected weights."""

import json
import random
import re
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

VALUES = (0.5123, 0.3011, 0.1866, 0.4171, 0.2293, 0.3719, 0.1301)
REFUSED = "determine the protected `{}` of r@1"


def weights(number):
    return dict(zip("abcdefg"[:number], VALUES, strict=False))


def record(lab, rows, columns="subject,item,domain,score", flags=(), **rules):
    table = lab.write("t.csv", "\n".join([columns, *(",".join(map(str, row)) for row in rows)]))
    fields = {"seats": None, "substitutes": None, "recusal": "none", **rules}
    fields.setdefault("protected", [name for name in ("weighting", "weights") if name in rules])
    lab("import", table, "--rules", lab.rules(**fields), *flags)


def by_domain(lab, domains, subjects, items=4, gaps=False, **rules):
    """Random grades. With `gaps`, each domain lacks one more than the one before it."""
    draw = random.Random(0).uniform
    rows = [
        (f"s{subject}", f"{domain}{item}", domain, round(draw(3, 8), 3))
        for subject in range(subjects)
        for domain in weights(domains)
        for item in range(items)
    ]
    if gaps:
        rows += [
            ("s0", f"{d}-{n}", d, "") for at, d in enumerate(weights(domains)) for n in range(at)
        ]
    record(lab, rows, **{"weighting": weights(domains), **rules})


def by_metric(lab, metrics, subjects, domains=1, **rules):
    draw, names = random.Random(0).uniform, list(weights(metrics))
    rows = [
        (f"s{subject}", item, f"d{item % domains}", *(round(draw(3, 8), 3) for _ in names))
        for subject in range(subjects)
        for item in range(12)
    ]
    flags = [word for name in names for word in ("--score", name)]
    record(
        lab,
        rows,
        f"subject,item,domain,{','.join(names)}",
        flags,
        **{"weights": weights(metrics), **rules},
    )


def refused(lab, command, field, *flags):
    assert REFUSED.format(field) in lab(command, "out", *flags, status=2).stderr
    assert not Path("out").exists()


def test_the_weights_can_be_solved_from_a_public_bundle_so_it_is_refused(lab):
    by_domain(lab, 3, subjects=2)
    lab("bundle", "unpublished.zip", "--disclose", "public")
    lab("publish", "p")
    for tier in ("public", "shared"):
        refused(lab, "bundle", "weighting", "--disclose", tier)
    lab("bundle", "all.zip", "--disclose", "all")
    refused(lab, "bundle", "weighting", "--ledger", "all.zip")
    lab("bundle", "b.zip", "--disclose", "public", "--allow-inference")
    with ZipFile("b.zip") as bundle:
        leaves = list(map(json.loads, bundle.read("leaves.jsonl").splitlines()))
    means, totals = [[1, 1, 1]], [1]
    for figure in leaves[-1]["data"]["figures"]:
        own = (e["data"] for e in leaves if e["stream"].startswith(f"run/{figure['run']}/"))
        grades = [data["scores"]["score"] for data in own if "scores" in data]
        means.append(np.reshape(grades, (3, 4)).mean(axis=1))
        totals.append(figure["score"])
    assert np.linalg.solve(means, totals) == pytest.approx(VALUES[:3], abs=1e-12)
    # Whoever made that bundle has decided, and a part of it tells no more.
    lab("bundle", "again.zip", "--ledger", "b.zip", "--disclose", "public")


# D weights have D - 1 ratios. A run's score is one equation, and its interval's width another if
# its domains have several items. The interval's centre gives the effective number of items, which
# is one equation for all runs of the same items.
@pytest.mark.parametrize(
    ("domains", "subjects", "items", "determined"),
    [
        (2, 1, 1, True),
        (3, 1, 1, True),
        (4, 1, 1, False),
        (4, 1, 4, True),
        (5, 1, 4, False),
        (6, 2, 4, True),
        (7, 2, 4, False),
        (4, 2, 1, True),
        (5, 2, 1, False),
    ],
)
def test_the_equations_are_counted(lab, domains, subjects, items, determined):
    by_domain(lab, domains, subjects, items)
    lab("publish", "p")
    lab("publish", "the same again")
    for command in ("bundle", "report"):
        lab(command, command, status=2 * determined)


@pytest.mark.parametrize(("domains", "determined"), [(6, True), (7, False)])
def test_worst_and_best_are_two_more_equations(lab, domains, determined):
    by_domain(lab, domains, subjects=1, gaps=True)
    lab("publish", "p", "--allow-low-coverage")
    for command in ("bundle", "report"):
        lab(command, command, status=2 * determined)


# Method 1 gave a score and a t interval around it: two equations. A report adds today's interval.
@pytest.mark.parametrize(
    ("domains", "gaps", "in_bundle", "in_report"),
    [
        (3, False, True, True),
        (5, False, False, True),
        (6, False, False, False),
        (4, True, False, True),
    ],
)
def test_a_publication_of_method_1_counts_with_its_own_figures(
    lab, first_release, domains, gaps, in_bundle, in_report
):
    first_release.write, first_release.rules = lab.write, lab.rules
    by_domain(first_release, domains, subjects=1, gaps=gaps)
    first_release("publish", "p", "--allow-low-coverage")
    lab("bundle", "b.zip", status=2 * in_bundle)
    lab("report", "r.html", status=2 * in_report)


def test_pass_at_k_is_an_equation_in_the_report_that_shows_it(lab):
    draw = random.Random(0).randint
    rows = [
        ("s", f"{d}{item}", d, repeat, draw(0, 1))
        for d in weights(6)
        for item in range(3)
        for repeat in range(3)
    ]
    scale = {"min": 0, "max": 1}
    record(lab, rows, "subject,item,domain,repeat,score", weighting=weights(6), scale=scale)
    lab("publish", "p")
    lab("bundle", "b.zip")
    refused(lab, "report", "weighting")


@pytest.mark.parametrize(
    ("grades", "determined"),
    [
        # Any weights give 5.
        ([(5, 5, 5, 5)], False),
        # The share of the last is (score - 5) / 4.
        ([(5, 5, 5, 9)], True),
        # Only the share of two together.
        ([(5, 5, 9, 9)], False),
        # Each run is the first on another scale, so they are one equation.
        ([(1, 2, 3, 4), (2, 4, 6, 8), (3, 4, 5, 6)], False),
        # A run of two domains gives their ratio.
        ([(3, 7)], True),
    ],
)
def test_it_is_the_rank_that_counts_and_one_weight_is_enough(lab, grades, determined):
    rows = [
        (f"s{n}", d, d, g)
        for n, run in enumerate(grades)
        for d, g in zip("abcd", run, strict=False)
    ]
    record(lab, rows, weighting=weights(4))
    lab("publish", "p", "--allow-low-coverage")
    for command in ("bundle", "report"):
        lab(command, command, status=2 * determined)


@pytest.mark.parametrize("weighting", ["item", "domain", weights(7) | {"c": 0}])
def test_a_named_weighting_and_a_weight_of_zero_are_evident(lab, weighting):
    by_domain(lab, 7, subjects=1, weighting=weighting)
    lab("publish", "p")
    refused(lab, "bundle", "weighting")


def test_only_what_is_in_the_file_counts(lab):
    by_domain(lab, 5, subjects=2)
    for subject in ("s0", "s1"):
        lab("publish", subject, "--subject", subject)
    refused(lab, "bundle", "weighting", "--subject", "s0", "--all-events")
    refused(lab, "report", "weighting")
    for command in ("bundle", "report"):
        lab(command, command, "--subject", "s0")


def test_a_published_figure_counts_as_it_was_then(lab):
    by_domain(lab, 3, subjects=1)
    lab("publish", "p")
    open_rules = lab.rules(version="2", seats=None, substitutes=None, recusal="none")
    lab("restate", open_rules, "--reason", "simpler")
    for command in ("bundle", "report"):
        refused(lab, command, "weighting")


def test_a_preview_counts(lab):
    by_domain(lab, 2, subjects=1, weighting="item", name="open", protected=[])
    secret = lab.rules(seats=None, substitutes=None, weighting=weights(2), protected=["weighting"])
    refused(lab, "report", "weighting", "--rules", secret)


# With the grades, a total's interval is an equation too. A report has no grades.
@pytest.mark.parametrize(
    ("metrics", "subjects", "domains", "in_bundle", "in_report"),
    [
        (2, 1, 1, True, True),
        (3, 1, 1, True, False),
        (4, 1, 1, False, False),
        (4, 1, 2, False, False),
        (4, 1, 3, False, True),
        (4, 3, 1, True, True),
    ],
)
def test_the_weights_of_metrics(lab, metrics, subjects, domains, in_bundle, in_report):
    by_metric(lab, metrics, subjects, domains)
    lab("publish", "p")
    lab("bundle", "b.zip", status=2 * in_bundle)
    lab("report", "r.html", status=2 * in_report)


def test_a_metric_with_a_weight_of_zero(lab):
    by_metric(lab, 2, 1, weights={"a": 1, "b": 0})
    lab("publish", "p")
    for command in ("bundle", "report"):
        refused(lab, command, "weights")


def test_a_panels_agreement_is_an_equation_only_beside_the_grades(lab):
    draw = random.Random(0).randint
    rows = [("s", i, j, *(draw(1, 10) for _ in "abcd")) for i in range(8) for j in "wxyz"]
    flags = [word for name in "abcd" for word in ("--score", name)]
    record(lab, rows, "subject,item,judge,a,b,c,d", flags, weights=weights(4))
    lab("publish", "p")
    refused(lab, "bundle", "weights")
    lab("report", "r.html")


def test_the_weights_can_be_solved_from_a_public_report_so_it_is_refused(lab):
    by_domain(lab, 2, subjects=1)
    refused(lab, "report", "weighting")
    lab("report", "all.html", "--disclose", "all")
    lab("report", "r.html", "--allow-inference")
    found = re.findall(r'data-column="score" data-value="([^"]+)"', Path("r.html").read_text())
    total, a, b = map(float, found[:3])
    assert (total - b) / (a - b) == pytest.approx(VALUES[0] / sum(VALUES[:2]), abs=1e-12)
