"""What `run` asks of a witness before and after its episodes. The dispatcher does the rest."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import BadInput, EvalledgerError, Stopped
from evalledger.ledger.events import CheckpointCosigned
from evalledger.ledger.format.streams import cosignature_streams
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.runners.engine.executors import LocalExecutor, local_executor
from evalledger.runners.engine.witness import Witness
from evalledger.runners.studies.study import Study


@contextmanager
def witnessed_executor(
    study: Study, scheduler: str | None, witness: Witness
) -> Iterator[LocalExecutor]:
    """Yields an executor that has each batch of prompts cosigned before it is sent."""
    if scheduler:
        raise BadInput(
            "--witness cannot be used with --scheduler, since every worker would need your "
            "signing key. Leave one of them out."
        )
    with local_executor(study) as executor:
        yield replace(executor, config=replace(executor.config, witness=witness))


def require_accepted(ledger: Ledger, witness: Witness) -> None:
    """Raises before anything is planned if the witness refuses this ledger."""
    # One that is only out of reach stops the run at its first prompt, where it can be resumed.
    with suppress(Stopped):
        witness.cosign(ledger)


def require_unwitnessed(snapshot: Snapshot, runs: Iterable[str]) -> None:
    """Refuses to go on without a witness where a run began with one."""
    for run in runs:
        if snapshot.count_streams(CheckpointCosigned, under=cosignature_streams(run)):
            raise BadInput(
                f"Run {run} has had a witness so far, and one call without it would end that for "
                "good. Give --witness URL again, or --no-witness to finish it unwitnessed."
            )


def cosign_end(ledger: Ledger, witness: Witness) -> list[str]:
    """Has the last replies cosigned too. Returns a remark if that fails, since the work is done."""
    try:
        witness.cosign(ledger)
    except EvalledgerError as error:
        return [f"The last replies are not cosigned: `checkpoint --witness URL` does that. {error}"]
    return []
