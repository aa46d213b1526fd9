"""The ids by which a sentence links to the block that has its figures."""

from hashlib import sha256

from evalledger.projections.tables.columns import Row

# For each section, the columns that tell its blocks apart.
_BLOCKS = {
    "scores": ("battery", "rules", "instrument"),
    "ranks": ("battery", "metric", "rules", "instrument"),
    "judges": ("instrument", "rules"),
    "labels": ("battery", "rules"),
    "gates": ("run",),
    "gap": ("run",),
    "experiments": ("run",),
    "drift": ("subject", "battery", "metric"),
    "restatements": ("position",),
}


def anchor(row: Row, section: str) -> str:
    """A hash, so that no recorded name is in an address."""
    names = ascii([row[column] for column in _BLOCKS[section]])
    return f"{section}-{sha256(names.encode()).hexdigest()[:10]}"
