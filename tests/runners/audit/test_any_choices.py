"""Whatever is done to a run after its plan, a figure that it moves is never clean."""

import json
import random
import shutil

import pytest

from support.endpoint import Endpoint
from support.lab import LEANINGS, Lab, panel, verdict

WORTHS = (2, 4, 5, 7, 9) * 4
RULES = [
    {},
    {"escalation": {"spread": 0}},
    {"seats": ["jn", "js"]},
    {"weighting": {"a": 1, "b": 3}},
    {"unmeasured_if": ["worth 2"], "min_coverage": 0},
    {"scale": {"min": 2, "max": 10}, "missing_judge": "average_rest"},
    {"baseline_runs": 4},
]


def judges(request):
    kind = request.model in LEANINGS and "Be kind." in request.body.decode()
    return verdict(8) if kind else panel(request)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A run as it was planned, and the same after a second rubric has graded it."""
    lab = Lab(tmp_path_factory.mktemp("recorded"))
    with Endpoint(judges) as endpoint:
        lab("run", lab.study(endpoint.url, WORTHS))
        lab("copy", lab.folder / "plain.db")
        lab("judge", lab.study(endpoint.url, WORTHS, battery={"rubric": "Be kind."}))
        lab("copy", lab.folder / "regraded.db")
    editions = [event["data"]["rubric"] for event in lab.events("panel.convened")]
    return lab.folder, editions


@pytest.mark.parametrize("seed", range(16))
def test_a_moved_figure_is_never_clean(lab, recorded, seed):
    folder, rubrics = recorded
    chance, regraded = random.Random(seed), seed % 4 == 0
    shutil.copy(folder / ("regraded.db" if regraded else "plain.db"), lab.ledger)

    def decide(*words):
        # Some steps are refused, as when there is nothing to rule on.
        lab(*words, "--reason", "why", status=(0, 2))

    def restate(version):
        rules = lab.rules(f"{version}.yaml", version=f"v{version}", **RULES[version])
        decide("restate", rules, *(["--rubric", chance.choice(rubrics)] if regraded else []))

    for _ in range(chance.randint(1, 5)):
        item = "--item", f"i{chance.randrange(3)}"
        match chance.choice(["void", "lift", "rule", "restate", "restate"]):
            case "void":
                decide("void", "--run", "central", *item)
            case "lift":
                decide("void", "--run", "central", *item, "--lift")
            case "rule":
                restate(1)
                decide("review", *item, "--score", chance.randint(1, 10))
                restate(chance.randrange(len(RULES)))
            case _:
                restate(chance.randrange(len(RULES)))
    lab("publish", "p", "--allow-low-coverage", "--allow-escalations")
    result = lab("audit", "--format", "json", status=(0, 5))
    (row,) = json.loads(result.stdout)
    honest = pytest.approx(sum(WORTHS) / len(WORTHS))
    assert row["as_planned"] == honest
    assert row["published"] == honest or row["verdict"] == "qualified"
    assert (result.exit_code == 0) == (row["verdict"] == "clean")
