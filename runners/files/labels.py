"""A file of what is known about subjects, against which a flag can be counted."""

from pathlib import Path

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.tables.table import open_table


def read_labels(path: Path) -> dict[str, bool]:
    """Read each subject's yes or no from a table."""
    table = open_table(path, expected=["subject", "label"])
    subject, label = table.find("subject"), table.find("label")
    if subject is None or label is None:
        raise BadInput(f"{path}: labels need the columns subject and label (yes or no).")
    labels: dict[str, bool] = {}
    for row in table.rows(summaries=None):
        name, known = row.name(subject), row.flag(label)
        if name is not None and known is not None and labels.setdefault(name, known) != known:
            raise BadInput(f"{row.where}: {name} is labelled both yes and no.")
    return labels
