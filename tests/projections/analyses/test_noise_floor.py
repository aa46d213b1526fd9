"""The noise floor beside a score."""

from statistics import stdev

import pytest

from evalledger.projections import query


def record(lab, *passes, model="m1", start=1):
    """Imports a run a day, each passing so many of 50 items."""
    for day, passed in enumerate(passes, start):
        lines = [f"q{n},{'ab'[n % 2]},{int(n < passed)}" for n in range(50)]
        path = lab.write(f"day{day}.csv", "\n".join(["item,domain,score", *lines]))
        given = ("subject=bot", "battery=b", f"model={model}", f"time=2026-01-{day:02}")
        lab("import", path, *(word for each in given for word in ("--set", each)))


def floors(lab, *flags):
    return [(row["noise"], row["noise_runs"]) for row in lab.table("scores", *flags)]


def test_each_model_gets_the_spread_of_its_own_repeats(lab):
    record(lab, 40)
    assert floors(lab) == [(None, None)]
    assert "noise" not in lab("scores").stdout
    record(lab, 30, 36, 10, start=2)
    record(lab, 20, model="m2", start=5)
    first = (pytest.approx(stdev([0.8, 0.6, 0.72])), 3)
    assert floors(lab) == [first] * 4 + [(None, None)]
    assert lab.table("drift")[0]["noise"] == first[0]
    assert floors(lab, "--by", "domain")[0] == first
    assert "noise" in lab("scores").stdout
    record(lab, 20, model="m2", start=6)
    # Equal runs show only that the noise is under one item.
    assert floors(lab, "--latest") == [(pytest.approx(1 / 50), 2)]
    lab("reset", "--subject", "bot", "--reason", "New tools.")
    record(lab, 21, model="m2", start=7)
    assert floors(lab, "--latest") == [(None, None)]


def test_one_run_reads_only_the_first_repeats(lab, monkeypatch):
    record(lab, *range(30, 40))
    read, real = set(), query.read_episodes
    monkeypatch.setattr(query, "read_episodes", lambda s, id, r: read.add(id) or real(s, id, r))
    assert floors(lab, "--latest") == [(pytest.approx(0.02), 3)]
    assert len(read) == 4
