"""What `bundle` puts into its file, and what its sender has to know about that."""

import json
import re
from collections.abc import Iterator, Sequence

from evalledger.cli.terminal import count, one_line
from evalledger.ledger.bundling import Contents, manifest_for, narrowed, require_within
from evalledger.ledger.content import Tier
from evalledger.ledger.disclosure import runs_named
from evalledger.ledger.events import FiguresPublished, RunsReplaced, RunsRestated
from evalledger.ledger.manifest import Manifest
from evalledger.ledger.snapshot import Snapshot
from evalledger.projections.drift.series import key_of
from evalledger.projections.history import Run, read_runs
from evalledger.projections.inference import ESTIMATE, FIELDS, Equations
from evalledger.projections.methods import METHODS
from evalledger.projections.reading import Reading

# A run's own content that may name others: the subjects that its judges must not see, the file
# that it was imported from, and what people wrote.
_ABOUT_SEVERAL = ("briefing", "source", "reason")
# Not inside a longer word. In JSON, the letter of an escape may come before it.
_WORD = r"(?:(?<![^\W_])|(?<=\\[nrt]))(?:{})(?![^\W_])"


def choose(reading: Reading, key: str, tier: Tier, *, all_events: bool) -> Manifest:
    snapshot = reading.snapshot
    source = snapshot.bundle.manifest if snapshot.bundle else None
    runs = source.runs if source else None
    if reading.filtered:
        runs = tuple(_with_replaced(reading))
    manifest = manifest_for(snapshot.format, key, tier, runs)
    if not all_events and (reading.filtered or (source and source.narrowed)):
        manifest = _narrowed(snapshot, manifest, source or manifest)
    if snapshot.bundle:
        require_within(snapshot.bundle, manifest)
    return manifest


def _narrowed(snapshot: Snapshot, manifest: Manifest, source: Manifest) -> Manifest:
    """What its source already lacks, it lacks too."""
    ids, runs = set(manifest.runs or ()), read_runs(snapshot, replaced=True)
    own, others = ([run for run in runs if (run.id in ids) == side] for side in (True, False))
    series = {key_of(run) for run in others if not run.replaced_by}
    partial = {run.id for run in own if key_of(run) in series}
    partial |= ids.intersection(source.partial_history or ())
    withheld = set(source.withheld or ())
    if names := _names(others) - _names(own):
        naming = re.compile(_WORD.format("|".join(map(re.escape, names))))
        contents = Contents(snapshot, narrowed(manifest, partial, withheld))
        for piece in contents.pieces(*_ABOUT_SEVERAL):
            if naming.search(_as_json(json.loads(piece.data))):
                withheld.add(piece.position)
    return narrowed(manifest, partial, withheld)


def _names(runs: Sequence[Run]) -> set[str]:
    parties = [party for run in runs for party in (run.subject, *run.panel.judges.values())]
    names = [name for party in parties for name in (party.name, party.model)]
    names += [run.plan.battery for run in runs]
    # One letter, or a number, would be found in any text.
    return {_as_json(name)[1:-1] for name in names if name and len(name) > 1 and not name.isdigit()}


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).casefold()


def _with_replaced(reading: Reading) -> set[str]:
    """The selected runs, and the misread imports that they stand for."""
    snapshot, ids = reading.snapshot, {run.id for run in reading.runs}
    held = snapshot.bundle.manifest.runs if snapshot.bundle else None
    for entry in reversed(list(snapshot.entries(RunsReplaced))):
        old, new = set(entry.event.old), set(entry.event.new)
        # An old run that turned out to be several holds the episodes of them all.
        if new <= ids and (held is None or old <= set(held)):
            ids |= old
    return ids


def refuse_inference(contents: Contents) -> None:
    """A bundle's reader has every grade, and of the figures only those that were published."""
    snapshot, equations = contents.snapshot, Equations()
    for entry in list(snapshot.entries(FiguresPublished)):
        if contents.shows(entry.stream, entry.seq):
            method = METHODS[entry.event.method]
            pinned = (*ESTIMATE, "icc_2_k", "icc_2_1")
            columns = [name for name in pinned if name not in method.unpublished]
            then = Reading(snapshot, method=method).at(entry.event.size)
            runs = {run.id: run for run in then.runs}
            for found in entry.event.figures:
                if then.rules_of(run := runs[found.run]).protected:
                    equations.add_figure(then.measured(run), found.metric, columns, FIELDS)
    equations.require_undetermined("the grades and published figures in this bundle")


def notes(contents: Contents) -> Iterator[str]:
    """What narrowing cost, and what it could not hide."""
    if not contents.manifest.narrowed:
        return
    runs = set(contents.manifest.runs or ())
    for entry in contents.snapshot.entries(FiguresPublished, RunsRestated, RunsReplaced):
        if (named := runs_named(entry.event)).isdisjoint(runs) or named <= runs:
            continue
        if isinstance(entry.event, FiguresPublished):
            yield one_line(
                f"The publication {entry.event.name!r} is left out, since it has other runs' "
                "figures too. For figures that this reader can verify, `publish` with the same "
                "filters and bundle again."
            )
        else:
            yield (
                f"The restatement at position {entry.position} covers other runs too. The bundle "
                "has their ids, and withholds the reason."
            )
    if withheld := contents.manifest.withheld:
        yield (
            f"The text of {count(len(withheld), 'event')} is withheld, since it names another "
            "subject, model or battery: a list of names to mask, a file's name or a reason."
        )
    if unsalted := contents.unsalted():
        yield (
            f"{count(unsalted, 'hidden event')} had no salt when recorded in format 1. A reader "
            "who knows another run's id, or guesses an import's subject, can find its grades by "
            "trying values against the hashes. Only separate ledgers rule that out."
        )
