"""A person's reason for a void, beside the void.

A measurement holds only the position of its void. The words can be erased, so they are read from
the record each time, after anything that the read model keeps.
"""

from collections import Counter
from collections.abc import Mapping

from evalledger.projections.query import Query
from evalledger.projections.scoring.combine import Measurement
from evalledger.projections.tables.columns import Column, Row

# A row of `exclusions` stands for many episodes, and each may have a reason of its own.
MOST_REASONS = 5

VOID_REASON = Column("void_reason", "text", "The reason that a person gave for voiding it.")
VOID_REASONS = VOID_REASON._replace(
    description=f"The reasons that a person gave for these voids: the {MOST_REASONS} commonest."
)


def measurement_row(query: Query, measurement: Measurement) -> Row:
    """A measurement's fields, with `void_reason`."""
    row, position = measurement._asdict(), measurement.voided_at
    row["void_reason"] = query.reason_at(position) if position else None
    return row


def void_reasons(query: Query, episodes: Mapping[int, int]) -> str | None:
    """The reasons for several voids, from the number of episodes by each void's position."""
    reasons = Counter[str]()
    for position, number in episodes.items():
        reasons[query.reason_at(position)] += number
    if len(reasons) <= 1:
        return next(iter(reasons), None)
    listed = [f"{reason} ({number:,})" for reason, number in reasons.most_common(MOST_REASONS)]
    more = len(reasons) - len(listed)
    return "; ".join(listed) + (f"; and {more:,} more, which `measurements` lists" if more else "")


def full_reason(row: Row) -> str | None:
    """`reason` and `void_reason` as people are shown them: "struck by lead: the key is wrong"."""
    return ": ".join(filter(None, (row["reason"], row["void_reason"]))) or None
