"""A study that the first release ran keeps its editions, also after models gain a field."""

import re
import shutil

import pytest

from evalledger.runners.identity import identity
from evalledger.runners.items.agent import CLAIM, Agent, Sandbox
from support.releases import PACKAGES, ROOT, Release

DEFINITIONS = ("item.defined", "rubric.defined", "battery.defined", "model.defined")
GROWN = {
    "runners/graders/rubric.py": "Rubric JudgeSettings",
    "runners/items/checklist.py": "Element",
    "runners/items/item.py": "Item",
    "runners/items/agent.py": "Agent Offer Question ReportField Denial",
    "runners/providers/settings.py": "ModelSettings Paths",
    "projections/rules/rule_set.py": "RuleSet Scale",
}
FIRST_PLAN = """
import pathlib, sys
import evalledger.ledger.application as application
import evalledger.runners.studies.planning as planning
import evalledger.runners.studies.study as study
for path in sys.argv[2:]:
    planning.plan_runs(application.Ledger(sys.argv[1]), study.load_study(pathlib.Path(path)), 1)
"""
PLAN = """
import pathlib, sys
from evalledger.ledger.application import Ledger
from evalledger.runners.studies.plan import plan_runs
from evalledger.runners.studies.study import load_study
for path in sys.argv[2:]:
    plan_runs(Ledger(sys.argv[1]), load_study(pathlib.Path(path)), 1, "launch")
"""


@pytest.fixture
def next_release(tmp_path, lab):
    """Today's source, with an optional field in every kind of definition."""
    source = tmp_path / "next" / "evalledger"
    for package in (*PACKAGES, "schemas"):
        shutil.copytree(ROOT / package, source / package)
    (source / "__init__.py").touch()
    for file, names in GROWN.items():
        text = (source / file).read_text()
        for name in names.split():
            text, found = re.subn(
                rf"(?m)^class {name}\(\w+\):\n", r"\g<0>    added: int = 3\n", text
            )
            assert found == 1
        (source / file).write_text(text)
    return Release(source.parent, lab)


def test_unchanged_studies_define_nothing_again(lab, first_release, next_release):
    studies = []
    for template in ("checklist", "conversation", "denial", "code"):
        first_release("init", template, "--template", template)
        studies.append(lab.folder / template / "study.yaml")
    deployed = {"api": "command", "command": ["true"], "params": {"mode": "x"}}
    studies.append(lab.study(None, model=deployed))

    def planned_by(release, script=PLAN):
        release.python("-c", script, lab.ledger, *studies)
        return [lab.events(kind) for kind in DEFINITIONS]

    first = planned_by(first_release, FIRST_PLAN)
    assert all(first)
    assert planned_by(Release(lab.folder, lab)) == first
    assert planned_by(next_release) == first


def test_a_later_field_is_part_of_an_identity_once_it_is_set_at_any_depth():
    class Grown(Sandbox):
        gpus: int = 0

    class Holder(Agent):
        sandbox: Grown

    def sandbox(**fields):
        box = Grown(image="i", **fields)
        return identity(Holder(tools=(), max_steps=1, questions={"c": CLAIM}, sandbox=box))[
            "sandbox"
        ]

    assert sandbox() == sandbox(gpus=0) == Sandbox(image="i").model_dump(mode="json")
    assert sandbox(gpus=1) == sandbox() | {"gpus": 1}
