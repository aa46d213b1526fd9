import pytest

from evalledger.runners.engine import witness as client
from support.witness import WitnessProcess


@pytest.fixture
def witness(lab, monkeypatch):
    """A witness that follows the lab's ledger."""
    monkeypatch.setattr(client, "PAUSES_SECONDS", (0, 0))
    with WitnessProcess(lab.folder / "witness") as process:
        process.enrol(lab)
        yield process
