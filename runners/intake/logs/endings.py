"""How a reply ended, for formats that pass on any provider's finish reason."""

from evalledger.ledger.events import Outcome
from evalledger.runners.providers.dialects.finishes import first_abnormal


def ending(*finishes: object, said: bool) -> Outcome:
    """The outcome of a reply with these finish reasons, which has `said` something or nothing."""
    if abnormal := first_abnormal(*finishes):
        return abnormal[0]
    return "answered" if said else "empty"
