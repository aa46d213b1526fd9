"""Two tables never disagree about one figure, whatever the data and the rules."""

import json
import random
from collections import Counter, defaultdict
from statistics import fmean

import pyarrow.parquet as pq
import pytest

from evalledger.cli.html.report.audit import Audit
from evalledger.cli.html.report.page import Verification, report
from evalledger.ledger.events import ClaimRecorded
from evalledger.ledger.open import open_snapshot
from evalledger.projections.export import export
from evalledger.projections.query import Query, Selection
from evalledger.projections.scoring.combine import STATUSES
from evalledger.projections.tables import EXPORTED, TABLES
from evalledger.runners.intake.tables import runs as grouping
from support.lab import Lab
from support.report import Page

REPEATS = 3
CLAIMED = ("mean", "pass@1", f"pass@{REPEATS}", f"pass^{REPEATS}")
REDUCED = ("max of repeats", "min of repeats", f"at least {REPEATS}")


def near(value):
    return value if value is None else pytest.approx(value, abs=1e-9)


def grouped(rows, *columns):
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[column] for column in columns)].append(row)
    return groups


def random_rules(draw, name, judged):
    rules = {
        "name": name,
        "version": "1",
        "recusal": "none",
        "weighting": draw.choice(
            ["item", "domain", {"x": 1, "y": 3, "z": 0}, {"x": 2, "y": 0.5, "z": 1}]
        ),
        "missing_judge": draw.choice(["void", "average_rest"]),
        "unmeasured": draw.choice(["exclude", "as_recorded", "lowest"]),
    }
    if rules["unmeasured"] == "lowest" or draw.random() < 0.5:
        rules["scale"] = {"min": 1, "max": draw.choice([4, 5])} if judged else {"min": 0, "max": 1}
    if judged and draw.random() < 0.3:
        rules["escalation"] = {"spread": 2}
    return rules


def random_table(draw, judged, gaps):
    """Three runs of one subject. With `gaps`, some calls fail and some grades are missing."""
    domains = ["x", "y", "z", *draw.choices("xyz", [5, 2, 1], k=draw.randint(2, 5))]
    rows = []
    for run, day in (("a", 1), ("b", 2), ("c", 3)):
        for item, domain in enumerate(domains):
            skill = draw.random()
            for repeat in range(REPEATS):
                passed = draw.random() < skill
                failed = draw.random() < gaps
                episode = {
                    **{"run": run, "time": f"2026-01-0{day}", "item": f"q{item}"},
                    **{"domain": domain, "repeat": repeat, "verified": passed},
                    "claimed": draw.random() < 0.7,
                    "status": draw.choice(["error", "blocked", "void"]) if failed else "ok",
                }
                for judge in ("ann", "bob", "cy") if judged else (None,):
                    score = draw.randint(1, 3) + 2 * passed if judged else int(passed)
                    row = episode | {"score": None if draw.random() < gaps / 2 else score}
                    rows.append(row | ({"judge": judge} if judged else {}))
    return "\n".join(map(json.dumps, rows))


class World:
    """A ledger with three runs, published under one rule set and then restated under another."""

    def __init__(self, folder, seed):
        draw, self.lab = random.Random(seed), Lab(folder)
        self.judged, self.gaps = seed % 3 == 0, 0.15 * (seed % 2)
        lab, table = self.lab, random_table(draw, self.judged, self.gaps)
        rules = {name: random_rules(draw, name, self.judged) for name in "on"}
        self.scales = {f"{name}@1": each.get("scale") for name, each in rules.items()}
        old, new = (lab.write(f"{name}.yaml", each) for name, each in rules.items())
        claims = tuple(
            ClaimRecorded(metric="score", statistic=name, value=0.5) for name in CLAIMED + REDUCED
        )
        with pytest.MonkeyPatch.context() as patch:
            # A table states no figures of its own, as a log does.
            run = grouping.SourceRun
            patch.setattr(grouping, "SourceRun", lambda **facts: run(**facts, claims=claims))
            lab("import", lab.write("t.jsonl", table), "--rules", old)
        self.before, self.preview = self.tables(), lab.table("scores", "--rules", new)
        allowed = "--allow-low-coverage", "--allow-escalations"
        lab("publish", "p", "--author", "me", "--checkpoint", folder / "p.checkpoint", *allowed)
        lab("restate", new, "--all", "--reason", "r", "--author", "me")
        self.after = self.tables()

    def tables(self):
        with open_snapshot(self.lab.ledger) as snapshot:
            query, pair = Query(snapshot), Query(snapshot, Selection(runs=["a", "b"]))
            found = {table.name: list(table.rows(query)) for table in EXPORTED}
            return found | {"compare": list(TABLES["compare"].rows(pair))}


@pytest.fixture(scope="module", params=range(12))
def world(request, tmp_path_factory):
    return World(tmp_path_factory.mktemp("world"), request.param)


def each_score(world):
    """Under both rule sets: a row of `scores`, and a way to get its run's rows of any table."""
    for tables in (world.before, world.after):
        assert len(tables["scores"]) == 3
        for score in tables["scores"]:
            yield (
                score,
                {
                    n: grouped(rows, "run")[(score["run"],)]
                    for n, rows in tables.items()
                    if rows and "run" in rows[0]
                },
            )


def item_means(measurements):
    items = grouped((row for row in measurements if row["score"] is not None), "domain", "item")
    return {key: fmean(row["score"] for row in rows) for key, rows in items.items()}


def test_grades_add_up_to_measurements_and_those_to_domains_and_scores(world):
    for score, own in each_score(world):
        counted = grouped((row for row in own["grades"] if row["counted"]), "item", "repeat")
        for row in own["measurements"]:
            if grades := counted.get((row["item"], row["repeat"])):
                assert row["score"] == near(fmean(grade["score"] for grade in grades))
            else:
                assert row["score"] is None or "counted as the lowest" in row["reason"]
        items = item_means(own["measurements"])
        for row in own["scores_by_domain"]:
            means = [mean for (domain, _), mean in items.items() if domain == row["domain"]]
            assert (row["score"], row["n"]) == (near(fmean(means) if means else None), len(means))
        parts = [row for row in own["scores_by_domain"] if row["weight"]]
        total = sum(row["weight"] * row["score"] for row in parts) if parts else None
        assert (score["score"], score["n"]) == (near(total), sum(row["n"] for row in parts))


def test_every_table_counts_the_same_episodes(world):
    for score, own in each_score(world):
        statuses = Counter(row["status"] for row in own["measurements"])
        for status in STATUSES:
            assert score[status] == statuses[status]
            assert score[status] == sum(row[status] for row in own["scores_by_domain"])
            left_out = [r["episodes"] for r in own.get("exclusions", ()) if r["status"] == status]
            assert sum(left_out) == (0 if status == "measured" else score[status])
        assert score["planned"] == own["runs"][0]["planned"] == own["gap"][0]["planned"]
        assert score["planned"] == statuses.total()


def test_pass_at_1_is_the_score(world):
    for score, own in each_score(world):
        assert ("passes" in own) != world.judged
        for first in own.get("passes", ())[:1]:
            assert first["pass_at_k"] == first["pass_hat_k"] == near(score["score"])
            for column in ("n", "ci_low", "ci_high"):
                assert first[column] == near(score[column])


def test_claims_are_set_beside_the_figures_of_the_other_tables(world):
    for score, own in each_score(world):
        ours = {row["statistic"]: row["value"] for row in own["claims"]}
        assert ours["mean"] == near(score["score"])
        if not world.judged:
            first, *_, last = own["passes"]
            expected = [first["pass_at_k"], last["pass_at_k"], last["pass_hat_k"]]
            assert [ours[name] for name in CLAIMED[1:]] == list(map(near, expected))
        if not (world.judged or world.gaps):
            expected = [last["pass_at_k"], last["pass_hat_k"], last["pass_hat_k"]]
            assert [ours[name] for name in REDUCED] == list(map(near, expected))


def test_drift_follows_the_scores(world):
    for score, own in each_score(world):
        assert [row["score"] for row in own["drift"]] == [near(score["score"])]
        domains = {row["domain"]: row["score"] for row in own["scores_by_domain"]}
        for row in own["drift_by_domain"]:
            assert row["score"] == near(domains[row["domain"]])


def test_compare_gives_the_scores_where_both_runs_measured_the_same_items(world):
    for tables in (world.before, world.after):
        (row,), scores = tables["compare"], grouped(tables["scores"], "run")
        runs = [(row["run_a"],), (row["run_b"],)]
        a, b = (item_means(grouped(tables["measurements"], "run")[run]) for run in runs)
        assert row["delta"] == near(row["score_b"] - row["score_a"])
        if a.keys() == b.keys():
            assert [row["score_a"], row["score_b"]] == [near(scores[r][0]["score"]) for r in runs]
            assert row["n"] == scores[runs[0]][0]["n"]


def test_the_gap_is_made_of_its_episodes_and_those_are_the_measured_ones(world):
    for _, own in each_score(world):
        (gap,), cells = own["gap"], Counter(row["cell"] for row in own["gap_by_item"])
        assert (gap["false_claims"], gap["admitted"]) == (cells["false_claim"], cells["admitted"])
        for column in ("failed", "false_claims", "passed", "no_artifact"):
            for split in ("gap_by_domain", "gap_by_strength"):
                assert gap[column] == sum(row[column] for row in own[split])
        measurements = grouped(own["measurements"], "item", "repeat")
        for row in own["gap_by_item"]:
            (measurement,) = measurements[row["item"], row["repeat"]]
            if measurement["cause"] == "struck":
                assert row["passed"] is None
            elif measurement["status"] == "measured" and not measurement["cause"]:
                assert world.judged or row["passed"] in (None, measurement["score"])


def test_a_restatement_and_a_publication_give_the_scores_before_and_after(world):
    def column(rows, name):
        return {row["run"]: row[name] for row in rows}

    before, after = (column(tables["scores"], "score") for tables in (world.before, world.after))
    restated, published = world.after["restatements"], world.after["publications"]
    assert column(restated, "before") == column(published, "value") == before
    assert column(restated, "after") == column(published, "value_now") == after
    assert column(world.preview, "score") == after
    assert column(restated, "n_after") == column(world.after["scores"], "n")
    for name in ("n", "ci_low", "ci_high", "measured", "icc_2_k"):
        assert column(published, name) == column(world.before["scores"], name)
    pairs = zip(world.before["measurements"], world.after["measurements"], strict=True)
    changed = [a for a, b in pairs if (a["status"], a["score"]) != (b["status"], b["score"])]
    assert len(world.after["restatements_by_item"]) == len(changed)
    assert sum(row["changed"] for row in restated) == len(changed)


def bounds(row, names="{}"):
    return [row[names.format(end)] for end in ("worst", "best")]


def test_every_figure_lies_between_its_worst_and_best(world):
    figures = [
        *(("scores", "score", "{}"), ("scores_by_domain", "score", "{}")),
        *(("passes", "pass_at_k", "{}"), ("passes", "pass_hat_k", "hat_{}")),
        *(("restatements", "before", "{}_before"), ("restatements", "after", "{}_after")),
        *(("publications", "value", "{}"), ("publications", "value_now", "{}_now")),
        ("claims", "value", "{}"),
    ]
    for tables in (world.before, world.after):
        for table, figure, names in figures:
            for row in tables[table]:
                worst, best = bounds(row, names)
                assert (worst is None) == (best is None)
                assert worst is not None or world.judged or row[figure] is None
                if worst is None or row[figure] is None:
                    continue
                if not (world.judged or world.gaps):
                    assert worst == row[figure] == best
                # A source's "at least k" takes a missing repeat for a failure, as the source does.
                elif row.get("statistic") != REDUCED[2]:
                    assert worst - 1e-9 <= row[figure] <= best + 1e-9, (table, figure)


def test_the_bounds_are_those_of_the_measurements_with_every_gap_filled(world):
    for score, own in each_score(world):
        if scale := world.scales[score["rules"]]:
            kept = grouped(own["measurements"], "domain")
            for row in own["scores_by_domain"]:
                for end, limit in (("worst", scale["min"]), ("best", scale["max"])):
                    whole = [
                        each | {"score": limit} if each["score"] is None else each
                        for each in kept[(row["domain"],)]
                    ]
                    assert row[end] == near(fmean(item_means(whole).values()))


def test_every_table_gives_the_same_bounds(world):
    for score, own in each_score(world):
        same = list(map(near, bounds(score)))
        assert bounds(own["claims"][0]) == same
        for first in own.get("passes", ())[:1]:
            assert bounds(first) == bounds(first, "hat_{}") == same
            last = own["passes"][-1]
            claimed = {row["statistic"]: list(map(near, bounds(row))) for row in own["claims"]}
            assert bounds(last) == claimed[f"pass@{REPEATS}"]
            assert bounds(last, "hat_{}") == claimed[f"pass^{REPEATS}"]
    before, after = (grouped(tables["scores"], "run") for tables in (world.before, world.after))
    for table, then, now in (
        ("restatements", "{}_before", "{}_after"),
        ("publications", "{}", "{}_now"),
    ):
        for row in world.after[table]:
            assert bounds(row, then) == bounds(before[(row["run"],)][0])
            assert bounds(row, now) == bounds(after[(row["run"],)][0])


@pytest.mark.parametrize("world", [1, 3], indirect=True)
def test_the_report_has_the_bounds_of_each_figure_that_differs_from_them(world):
    path = world.lab.folder / "r.html"
    with open_snapshot(world.lab.ledger) as snapshot:
        path.write_text(
            report(Query(snapshot), Verification(""), Audit(), "public", with_definitions=False),
            "utf-8",
        )
    shown = defaultdict(dict)
    for table, key, column, value, _ in Page(path).figures:
        shown[table, json.dumps(key)][column] = value
    beside = {"score": "{}", "value": "{}", "pass_at_k": "{}", "pass_hat_k": "hat_{}"}
    beside |= {"before": "{}_before", "after": "{}_after", "value_now": "{}_now"}
    differing = 0
    for (table, key), cells in shown.items():
        if table in (
            "scores",
            "scores_by_domain",
            "passes",
            "restatements",
            "publications",
            "claims",
        ):
            (row,) = (r for r in world.after[table] if json.loads(key).items() <= r.items())
            for figure in beside.keys() & cells.keys():
                ends = bounds(row, beside[figure])
                differs = ends not in ([None, None], [row[figure]] * 2)
                found = [cells.get(beside[figure].format(end)) for end in ("worst", "best")]
                assert found == ([str(end) for end in ends] if differs else [None, None])
                differing += differs
    assert differing


def test_the_reliability_of_one_run_is_that_in_its_scores(world):
    score = world.after["scores"][0]
    rows = world.lab.table("reliability", "--run", score["run"])
    found = {row["statistic"]: row["value"] for row in rows}
    assert bool(found) == world.judged
    assert [found.get(name) for name in ("icc_2_k", "icc_2_1")] == [
        near(score["icc_2_k"]),
        near(score["icc_2_1"]),
    ]


def test_an_export_holds_the_rows_of_every_table(world):
    with open_snapshot(world.lab.ledger) as snapshot:
        written = export(Query(snapshot), world.lab.folder / "out")
    assert len(written) == len(EXPORTED)
    for table, path in zip(EXPORTED, written, strict=True):
        names = [column.name for column in table.columns]
        rows = [{name: row[name] for name in names} for row in world.after[table.name]]
        assert pq.read_table(path).to_pylist() == rows
