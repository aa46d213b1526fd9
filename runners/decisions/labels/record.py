"""Recording people's labels. A later label corrects the same person's earlier one."""

from typing import NamedTuple

from evalledger.ledger.events import Label, LabelsRecorded
from evalledger.ledger.format.streams import Stream
from evalledger.projections.groups import grouped
from evalledger.projections.state.labels import Labelling, latest_labels
from evalledger.runners.decisions.labels.read import ReadLabels

_LABELS_PER_EVENT = 5_000


class Recorded(NamedTuple):
    """How many labels were written, and how many of those correct an earlier one."""

    written: int
    corrections: int


def record_labels(stream: Stream, labelling: Labelling, read: ReadLabels) -> Recorded:
    """Record the labels that are not on record already."""
    scales = read.scales
    earlier, new, corrections = latest_labels(labelling.labels), [], 0
    for episode, metric, person, value, _ in read.labels:
        if old := earlier.get((episode.number, metric, person)):
            same = (old.attempt, old.value, old.scale) == (episode.attempt, value, scales[metric])
            # A label from before the draw counts for the draw only once it is given again.
            if same and (labelling.follows_a_draw(old) or not labelling.draws):
                continue
            corrections += not same
        label = Label(episode=episode.number, attempt=episode.attempt, value=value)
        new.append(((person, metric), label))
    for (author, metric), group in sorted(grouped(new).items()):
        group.sort(key=lambda label: label.episode)
        for start in range(0, len(group), _LABELS_PER_EVENT):
            part = tuple(group[start : start + _LABELS_PER_EVENT])
            stream.record(
                LabelsRecorded(author=author, metric=metric, scale=scales[metric], labels=part)
            )
    return Recorded(len(new), corrections)
