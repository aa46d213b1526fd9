import os
import random
from collections import Counter

import pytest

from faults.jobs import JOBS, Job
from faults.processes import KILLED

pytestmark = pytest.mark.both_databases

# For each command on each database. `make soak` raises it.
KILLS = int(os.environ.get("EVALLEDGER_TEST_KILLS", 3))
SEED = os.environ.get("EVALLEDGER_TEST_SEED", "0")


@pytest.mark.parametrize("name", JOBS)
def test_a_kill_at_any_moment_loses_nothing(lab, endpoint, name, request, capsys):
    job, landed = Job(name, lab, endpoint), Counter()
    draw = random.Random(f"{SEED} {request.node.name}")
    for _ in range(3 * KILLS):
        step, at_once = draw.randint(1, job.steps), draw.random() < 0.3
        delay = draw.uniform(0, 0.004)
        capsys.readouterr()
        print(f"Step {step} of {job.steps}, {'at once' if at_once else f'after {delay} s'}")
        job.reset()
        child = job.start(step=step, at_once=at_once).kill(delay)
        assert child.status in (KILLED, 0), child.output
        where = job.recover(child)
        # One that got away is no kill.
        landed[where] += child.status == KILLED
        if landed.total() == KILLS:
            break
    assert landed.total() == KILLS
    capsys.readouterr()
    print(dict(landed))


@pytest.mark.parametrize("name", ["run", "import"])
def test_a_kill_while_the_ledger_is_created(lab, endpoint, name):
    """From the first statement to the commit of the first event."""
    job = Job(name, lab, endpoint)
    for step in range(1, job.steps, 4 if name == "import" else 5):
        job.reset()
        child = job.start(step=step, at_once=True).kill(0)
        assert child.status == KILLED
        if job.recover(child) != "in creation":
            break
    assert step > 5
