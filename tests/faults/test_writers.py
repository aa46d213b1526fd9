"""Eight processes, released together at a ledger that does not exist yet."""

import pytest

from evalledger.ledger.open import open_snapshot
from faults.jobs import command, figures, require_sound, score_table
from faults.processes import CONTEXT, Child

pytestmark = pytest.mark.both_databases


def together(lab, commands):
    barrier = CONTEXT.Barrier(len(commands))
    children = [Child(lab, words, barrier=barrier) for words in commands]
    return [child.wait() for child in children]


def scores(lab, children, endpoint):
    with open_snapshot(lab.ledger) as snapshot:
        require_sound(snapshot, children, endpoint.requests)
        return sorted((row["subject"], row["n"], row["score"]) for row in figures(snapshot))


def test_eight_writers_all_finish(lab, endpoint):
    study = lab.study(endpoint.url, [2, 4, 6, 8] * 2)
    imports = [["import", score_table(lab, f"t{n}")] for n in range(4)]
    children = together(lab, [["run", study]] * 4 + imports)
    assert [child.output for child in children if child.status] == []
    expected = [("central", 8, 5)] * 4 + [(f"t{n}", 10, 5.5) for n in range(4)]
    assert scores(lab, children, endpoint) == expected
    assert len(endpoint.requests) == 4 * 8 * 5
    positions = sorted(event[0] for child in children for event in child.noted("event"))
    assert positions == list(range(1, len(lab.events()) + 1))


def test_eight_imports_of_one_file_record_it_once(lab, endpoint):
    words = ["import", score_table(lab)]
    children = together(lab, [words] * 8)
    assert [child.output for child in children if child.status not in (0, 3)] == []
    command(lab, *words)
    assert scores(lab, children, endpoint) == [("tabled", 10, 5.5)]
