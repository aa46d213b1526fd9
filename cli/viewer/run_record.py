"""What has happened to a run's record: its publications, and what was erased or is withheld."""

from collections.abc import Iterator
from typing import NamedTuple

from evalledger.ledger import events
from evalledger.ledger.bundle.disclosure import used_by
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import locate, run_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.groups import grouped
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.state.publications import Publication, read_publications
from evalledger.projections.state.runs import Run

# Each has a reason to read, and a run may have one for every episode.
MOST_ERASURES = 50
_CHANGES = {
    events.MeasurementVoided.TYPE: "a void",
    events.VoidLifted.TYPE: "a lifted void",
    events.EscalationSettled.TYPE: "a ruling",
    events.EpisodeFinished.TYPE: "more answers",
    events.JudgeScored.TYPE: "more grades",
    events.CheckScored.TYPE: "more grades",
    events.ContentErased.TYPE: "an erasure",
    events.PiecesErased.TYPE: "an erasure",
}


class Published(NamedTuple):
    """A publication that rests on a run, and what the run has had since, in words."""

    publication: Publication
    changes: list[str]


class Erased(NamedTuple):
    """What one person erased for one reason."""

    author: str
    reason: str
    episodes: list[int]
    # The position of each erasure outside the episodes, with the names of what it destroyed.
    others: list[tuple[int, str]]


def publications_of(snapshot: Snapshot, run: Run) -> list[Published]:
    """The publications of a run, or of an import that it corrects. No episode is read."""
    own = (each for each in read_publications(snapshot) if any(map(run.answers_to, each.runs)))
    return [Published(each, list(changes_since(snapshot, run, each))) for each in own]


def changes_since(snapshot: Snapshot, run: Run, publication: Publication) -> Iterator[str]:
    """What a run has had since a publication, in words."""
    if run.id not in publication.runs:
        yield "a corrected reading of its source"
        return
    if run.restated_after(publication.size):
        yield "a restatement"
    later = snapshot.types_after(publication.size, run_stream(run.id))
    named = dict.fromkeys(words for kind, words in _CHANGES.items() if kind in later)
    yield from named or (["further events"] if later else [])


def erasures_of(present: Snapshot, run: Run) -> tuple[list[Erased], int]:
    """The first erasures of a run's text, and how many more there are. They hold at any time."""
    found = sorted(_erasures(present, run), key=lambda entry: entry.position)
    decisions = grouped(
        ((vars(entry.event)["author"], present.reason(entry)), entry)
        for entry in found[:MOST_ERASURES]
    )
    erased = []
    for (author, reason), entries in decisions.items():
        episodes = [locate(e.stream)[1] for e in entries if type(e.event) is events.ContentErased]
        others = [
            (entry.position, " and ".join(dict.fromkeys(p.name for p in entry.event.pieces)))
            for entry in entries
            if isinstance(entry.event, events.PiecesErased)
        ]
        erased.append(Erased(author, reason, [n for n in episodes if n is not None], others))
    return erased, max(len(found) - MOST_ERASURES, 0)


def _erasures(present: Snapshot, run: Run) -> Iterator[Entry[events.Event]]:
    yield from present.entries(events.ContentErased, under=run_stream(run.id))
    by_run = grouped((locate(e.stream)[0], e) for e in present.entries(events.PiecesErased))
    yield from by_run.get(run.id, ())
    # Items, rubrics and models' settings are recorded once, for all the runs that use them.
    used = set(used_by(present, run.id)) if None in by_run else set()
    for entry in by_run.get(None, ()):
        if any((entry.stream, piece.seq) in used for piece in entry.event.pieces):
            yield entry


def withheld_from(snapshot: Snapshot, run: Run, rules: RuleSet) -> Iterator[str]:
    """What a bundle leaves out of a run, in words."""
    if snapshot.bundle is None:
        return
    manifest = snapshot.bundle.manifest
    if manifest.disclose == "public" or (manifest.runs is not None and run.id not in manifest.runs):
        yield "all its text, such as prompts and replies"
    if rules.withheld:
        yield f"the protected {', '.join(rules.withheld)} of {rules.label}"
    streams = (snapshot.entry(position).stream for position in manifest.withheld or ())
    if own := sum(locate(stream)[0] == run.id for stream in streams):
        yield f"the text of {own:,} of its events, which tells of other runs"
    if run.id in (manifest.partial_history or ()):
        yield "its subject's other runs of this battery"
