"""The checks on a record, a file each. `base.py` shows how to write one."""

from collections.abc import Callable

from evalledger.ledger.verify import Observer
from evalledger.projections.audit.checks import (
    baseline,
    corrections,
    erasure,
    identity,
    labels,
    lengths,
    missing,
    origin,
    publications,
    registration,
    regrading,
    retries,
    rules,
    rulings,
    searches,
    siblings,
    voids,
    wire,
)
from evalledger.projections.audit.checks.base import Check, FigureCheck, RowCheck

# What `verify` runs, in this order, up to the first check that finds a fault.
INTEGRITY: list[Check] = [
    corrections.check,
    searches.check,
    publications.check,
]

# A check that needs the text of every event would slow `verify` down by reading it all again.
# So these come first, and are handed each event and its text during the one pass that hashes them.
# An observer sees whole streams in order, but those of a large ledger are shared among its copies.
OBSERVERS: list[Callable[[], Observer]] = [
    lengths.LengthObserver,
]

# What `audit` also runs on each run with a figure, under the names that its findings carry.
FIGURE_CHECKS: dict[str, FigureCheck] = {
    "erasure": erasure.check,
    "origin": origin.check,
    "wire": wire.check,
    "rules": rules.check,
    "rulings": rulings.check,
    "voids": voids.check,
    "retries": retries.check,
    "regrading": regrading.check,
    "siblings": siblings.check,
    "missing": missing.check,
    "identity": identity.check,
    "registration": registration.check,
    "labels": labels.check,
}

# And on each publication of another table than `scores`, for the choices that no one run shows.
ROW_CHECKS: dict[str, RowCheck] = {
    "siblings": siblings.check_rows,
    "missing": missing.check_rows,
    "baseline": baseline.check_rows,
}
