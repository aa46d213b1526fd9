"""Ways to flatter a place on a leaderboard, each beside its honest neighbour."""

import json

import pytest

from support.lab import LEANINGS, panel

ITEMS = 10


class League:
    """Scripted subjects, each right on as many of the first items as it is told."""

    def __init__(self, lab):
        self.lab = lab
        items = [{"id": f"i{n}", "prompt": f"Q{n}?", "target": "1"} for n in range(ITEMS)]
        self.battery = {"name": "b", "items": items, "scorers": {"correct": {"match": "exact"}}}
        self.study = {"name": "s"}
        self.judges = {}

    def model(self, name, script, company):
        path = self.lab.write(f"{name}.yaml", script)
        return {"api": "scripted", "script": str(path), "company": company}

    def run(self, name, right, company="Acme", **battery):
        script = [*({"item": f"i{n}", "reply": "1"} for n in range(right)), {"reply": "0"}]
        models = {name: self.model(name, script, company), **self.judges}
        study = {**self.study, "battery": self.battery | battery, "subjects": [name]}
        self.lab("run", self.lab.write("study.yaml", study | {"models": models}))
        return self.lab.table("runs")[-1]["run"]

    def publish(self, name, *flags):
        self.lab("publish", name, "--table", "ranks", *flags)

    def audit(self, status):
        found = self.lab("audit", "--by", "finding", "--format", "json", status=status)
        return [f"{row['check']}: {row['detail']}" for row in json.loads(found.stdout)]


@pytest.fixture
def league(lab):
    return League(lab)


def test_a_stronger_rival_cannot_be_left_off_but_a_weaker_one_can(league):
    for name, right in {"mine": 6, "weak": 2, "best": 9}.items():
        league.run(name, right)
    league.publish("top", "--subject", "mine", "--subject", "best")
    assert league.audit(0) == []
    league.publish("p", "--subject", "mine", "--subject", "weak")
    assert "With those, mine (0.600) is behind best (0.900)" in league.audit(5)[0]
    league.publish("all")
    assert league.audit(0) == []


def test_a_rival_that_is_restated_off_the_board_is_still_ahead(league):
    for name, right in {"mine": 6, "weak": 2, "best": 9}.items():
        league.run(name, right)
    rules = league.lab.write("other.yaml", {"name": "other", "version": "1"})
    league.lab("restate", rules, "--run", "best", "--reason", "Why not")
    league.publish("p")
    assert "mine (0.600) is behind best (0.900)" in league.audit(5)[0]


def test_publishing_every_score_does_not_excuse_ranking_the_rivals_worst_run(league):
    mine, worst, _ = league.run("mine", 6), league.run("rival", 5), league.run("rival", 9)
    league.lab("publish", "scores")
    league.publish("p", "--run", mine, "--run", worst)
    assert "mine (0.600) is behind rival (0.700)" in league.audit(5)[0]


@pytest.mark.parametrize("table", ["ranks", "ranks_by_pair"])
def test_a_rival_that_was_asked_otherwise_is_reported(league, table):
    league.run("mine", 6)
    league.run("rival", 2, prompt="${prompt} Guess.")
    league.lab("publish", "p", "--table", table)
    assert league.audit(5) == [
        "baseline: the subjects were asked with different templates or worked examples"
    ]


@pytest.mark.parametrize("table", ["ranks", "compare"])
def test_a_metric_that_is_left_out_is_reported_until_its_scores_are_published(league, table):
    league.battery["scorers"]["form"] = {"match": "number"}
    sides = "--run", league.run("rival", 2), "--run", league.run("mine", 6)
    league.lab("publish", "p", "--table", table, "--metric", "form", *sides)
    left = "0.600" if table == "ranks" else "0.400"
    assert f"other metrics are not published: correct ({left})" in league.audit(5)[0]
    league.lab("publish", "scores")
    assert league.audit(0) == []


@pytest.mark.parametrize(("harsh", "status"), [(2, 5), (7, 0)])
def test_a_rival_from_a_harsh_judges_company_cannot_quietly_raise_the_score(league, harsh, status):
    del league.battery["scorers"]
    league.battery["rubric"] = "Rate it."
    for name, score in {"kind": 8, "harsh": harsh}.items():
        league.judges[name] = league.model(name, [{"reply": json.dumps({"score": score})}], name)
    league.study["rules"] = {"name": "r", "version": "1", "scale": {"min": 1, "max": 10}}
    league.study["rules"] |= {"seats": ["kind", "harsh"], "empty_seat": "shrink"}
    league.run("mine", 6)
    league.run("decoy", 1, company="harsh")
    league.publish("p")
    found = league.audit(status)
    assert ["By its own judges mine has 5.000" in each for each in found] == [True] * bool(status)


def test_a_void_that_is_lifted_after_the_votes_is_reported(league):
    del league.battery["scorers"]
    league.battery["rubric"] = "Rate it."
    script = [{"when": "<conversation-A", "reply": '{"winner": "A"}'}, {"reply": '{"score": 1}'}]
    league.judges["judge"] = league.model("judge", script, "Other")
    runs = "--run", league.run("mine", 9), "--run", league.run("rival", 5)
    lab, void = league.lab, ("void", "--run", "mine", "--item", "i9", "--reason", "Unclear")
    lab(*void)
    lab("judge", lab.folder / "study.yaml", "--pairwise", *runs)
    lab(*void, "--lift")
    league.publish("p")
    (finding,) = league.audit(5)
    assert finding.startswith("voids: 1 of 10 episodes (item i9) of mine have no votes")


@pytest.mark.parametrize(("repeat", "status"), [(3, 5), (9, 0)])
def test_comparing_the_best_of_several_published_runs(lab, endpoint, repeat, status):
    for subject, worth in (("rival", 5), ("mine", 9), ("mine", repeat)):
        endpoint.handler = lambda r, n=worth: panel(r) if r.model in LEANINGS else f"worth {n}"
        lab("run", lab.study(endpoint.url, subjects={subject: "Acme"}))
    rival, best, _ = (row["run"] for row in lab.table("runs"))
    lab("publish", "all")
    lab("publish", "p", "--table", "compare", "--run", rival, "--run", best)
    found = json.loads(lab("audit", "--by", "finding", "--format", "json", status=status).stdout)
    # 9 - 5 as published, and (9 + 3) / 2 - 5 with the repeat.
    assert [(f["check"], f["effect"]) for f in found] == ([("siblings", 3)] if status else [])
