"""Registering a study: its runs are planned and recorded, and nothing is sent."""

from contextlib import closing
from typing import NamedTuple

from evalledger.ledger.application import Ledger
from evalledger.ledger.store.locations import Location
from evalledger.runners.engine.locks import busy, run_locks
from evalledger.runners.engine.run import rehearse
from evalledger.runners.providers.transport.fingerprint import fingerprints
from evalledger.runners.studies.plan import plan_runs
from evalledger.runners.studies.registration import open_registration
from evalledger.runners.studies.study import Study
from evalledger.runners.writer.run import new_id


class Registration(NamedTuple):
    """The ids of a study's registered runs, and whether they were recorded just now."""

    runs: list[str]
    new: bool


def register_study(location: Location, study: Study, times: int | None = None) -> Registration:
    """Records a study's runs, unless the same are already registered and wait to be filled."""
    rehearse(study)
    with closing(Ledger(location)) as ledger, run_locks(ledger) as locks:
        if not locks.take("register", study.file.name):
            raise busy(f"the registration of {study.file.name}")
        with ledger.snapshot() as snapshot:
            if waiting := open_registration(snapshot, study, times):
                return Registration([run.id for run in waiting], new=False)
        found = fingerprints(study.called, ledger.id)
        ids = plan_runs(ledger, study, times or 1, new_id(), found, registered=True)
        return Registration(ids, new=True)
