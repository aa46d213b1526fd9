import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalledger.cli.options import Disclose, Filters, InferenceOption, with_flags
from evalledger.cli.signing import checkpoint_for, signer
from evalledger.cli.terminal.output import count, one_line, out, say
from evalledger.cli.verification import require_sound
from evalledger.ledger.bundle.disclosure import runs_named
from evalledger.ledger.bundle.write import (
    Contents,
    manifest_for,
    narrowed,
    require_target,
    require_within,
    withholding,
    write_bundle,
)
from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import (
    ContentErased,
    FiguresPublished,
    PiecesErased,
    RunsReplaced,
    RunsRestated,
    TablePublished,
)
from evalledger.ledger.format.content import Tier
from evalledger.ledger.format.streams import NAMES_STREAM, locate
from evalledger.ledger.manifest import Manifest
from evalledger.ledger.open import open_snapshot
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.ledger.verify import Keeper
from evalledger.projections.analyses.drift.series import key_of
from evalledger.projections.audit.inference import Equations
from evalledger.projections.query import Query
from evalledger.projections.state.publications import read_publications
from evalledger.projections.state.runs import Run, read_runs
from evalledger.projections.state.sources import hashes, read_sources
from evalledger.projections.state.ties import with_recordings
from evalledger.projections.state.transcripts import named_text

# A run's own content that may name others: the subjects that its judges must not see, the file
# that it was imported from, and what people wrote.
_ABOUT_SEVERAL = ("briefing", "source", "reason")
# Not inside a longer word. In JSON, the letter of an escape may come before it.
_WORD = r"(?:(?<![^\W_])|(?<=\\[nrt]))(?:{})(?![^\W_])"


@with_flags
def bundle(
    filters: Filters,
    file: Annotated[Path, Argument(metavar="FILE")],
    disclose: Annotated[
        Disclose,
        Option(
            "--disclose",
            case_sensitive=False,
            help="public has no text; shared adds it; all adds protected rule fields.",
        ),
    ] = Disclose.shared,
    all_events: Annotated[
        bool,
        Option("--all-events", help="Show every run's names and grades: filters narrow only text."),
    ] = False,
    allow_inference: InferenceOption = False,
) -> None:
    """One file for an auditor. With filters, other runs' events are hashes only."""
    with open_snapshot(filters.ledger) as snapshot:
        require_target(file, Path(filters.ledger))
        query = Query(snapshot, filters.selection)
        if query.filtered and not query.runs:
            raise BadInput("No run fits all of these filters. `evalledger runs` lists them.")
        key = snapshot.bundle.manifest.key if snapshot.bundle else str(signer().verifier)
        manifest = _manifest(query, key, disclose.value, all_events=all_events)
        contents = Contents(snapshot, manifest)

        def vouch(keep: Keeper) -> str:
            require_sound(snapshot, keep)
            if disclose != Disclose.all and not allow_inference:
                _refuse_inference(contents)
            return checkpoint_for(snapshot)

        write_bundle(contents, file, vouch)
        out(f"{file}: {count(snapshot.size, 'event')}, disclosing {manifest.scope}.")
        for note in (*_shared_recordings(query, manifest), *_notes(contents)):
            say(note)
    say(f"Send the verifier key by another route: {manifest.key}")


def _manifest(query: Query, key: str, tier: Tier, *, all_events: bool) -> Manifest:
    snapshot = query.snapshot
    source = snapshot.bundle.manifest if snapshot.bundle else None
    runs = source.runs if source else None
    if query.filtered:
        runs = tuple(_with_replaced(query))
    manifest = manifest_for(snapshot.format, key, tier, runs)
    if not all_events and (query.filtered or (source and source.narrowed)):
        manifest = _narrowed(snapshot, manifest, source or manifest)
    if snapshot.bundle:
        require_within(snapshot.bundle, manifest)
    contents = Contents(snapshot, manifest)
    withheld = {*_naming_others(contents), *_sources_of_absent_text(contents)}
    return withholding(manifest, withheld.union(source.withheld or () if source else ()))


def _own_and_others(snapshot: Snapshot, manifest: Manifest) -> tuple[list[Run], list[Run]]:
    ids, runs = set(manifest.runs or ()), read_runs(snapshot, replaced=True)
    return [run for run in runs if run.id in ids], [run for run in runs if run.id not in ids]


def _narrowed(snapshot: Snapshot, manifest: Manifest, source: Manifest) -> Manifest:
    """What its source already lacks, it lacks too."""
    own, others = _own_and_others(snapshot, manifest)
    series = {key_of(run) for run in others if not run.replaced_by}
    before = set(source.partial_history or ())
    return narrowed(manifest, [run.id for run in own if key_of(run) in series or run.id in before])


def _naming_others(contents: Contents) -> Iterator[int]:
    own, others = _own_and_others(contents.snapshot, contents.manifest)
    if contents.manifest.narrowed and (names := _names(others) - _names(own)):
        naming = re.compile(_WORD.format("|".join(map(re.escape, names))))
        for piece in contents.pieces(*_ABOUT_SEVERAL):
            if naming.search(_as_json(json.loads(piece.data))):
                yield piece.position


def _sources_of_absent_text(contents: Contents) -> Iterator[int]:
    """With most of a file in hand, its hash lets a reader find the rest by trying values."""
    snapshot, manifest = contents.snapshot, contents.manifest
    erasures = [*snapshot.entries(ContentErased), *snapshot.entries(PiecesErased)]
    places = (locate(entry.stream) for entry in erasures)
    erased = {run for run, episode in places if episode is not None}
    names, absent, unknown = snapshot.stream(NAMES_STREAM), set[str](), False
    for run, source in read_sources(snapshot):
        named = named_text(names, editions) if (editions := run.plan.names) else {}
        is_erased = run.id in erased or None in named.values()
        if is_erased or (manifest.narrowed and run.id not in (manifest.runs or ())):
            absent |= hashes(source)
        # Its own source is gone too, so any other may be of the same file.
        unknown |= is_erased and not source and not snapshot.bundle
    for piece in contents.pieces("source"):
        if (files := hashes(json.loads(piece.data))) and (unknown or files & absent):
            yield piece.position


def _names(runs: Sequence[Run]) -> set[str]:
    parties = [party for run in runs for party in (run.subject, *run.judges.values())]
    names = [name for party in parties for name in (party.name, party.model)]
    names += [run.plan.battery for run in runs]
    # One letter, or a number, would be found in any text.
    return {_as_json(name)[1:-1] for name in names if name and len(name) > 1 and not name.isdigit()}


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).casefold()


def _with_replaced(query: Query) -> set[str]:
    """The selected runs, and the recordings and misread imports that they stand for."""
    snapshot = query.snapshot
    ids = with_recordings(snapshot, {run.id for run in query.runs})
    held = snapshot.bundle.manifest.runs if snapshot.bundle else None
    for entry in reversed(list(snapshot.entries(RunsReplaced))):
        old, new = set(entry.event.old), set(entry.event.new)
        # An old run that turned out to be several holds the episodes of them all.
        if new <= ids and (held is None or old <= set(held)):
            ids |= old
    return ids


def _refuse_inference(contents: Contents) -> None:
    """A bundle's reader has every grade, and of the figures only those that were published."""
    snapshot, equations = contents.snapshot, Equations()
    for publication in read_publications(snapshot):
        entry = snapshot.entry(publication.position)
        if contents.shows(entry.stream, entry.seq):
            equations.add_publication(snapshot, publication)
    equations.require_undetermined("the grades and published figures in this bundle")


def _shared_recordings(query: Query, manifest: Manifest) -> Iterator[str]:
    held = {*(manifest.runs or ())} - query.run_ids
    if others := [run.id for run in read_runs(query.snapshot) if run.recording and run.id in held]:
        yield (
            f"The bundle also has {', '.join(others)}. One command made all of these runs, and "
            "its recording cannot be checked in part."
        )


def _notes(contents: Contents) -> Iterator[str]:
    """What was left out unasked, and what narrowing could not hide."""
    if withheld := contents.manifest.withheld:
        yield (
            f"The text of {count(len(withheld), 'event')} is withheld. Either it names another "
            "subject, model or battery, or it has the hash of an imported file that is partly "
            "erased or left out, which would let a reader test guesses at that part."
        )
    if not contents.manifest.narrowed:
        return
    runs = set(contents.manifest.runs or ())
    kinds = (FiguresPublished, TablePublished, RunsRestated, RunsReplaced)
    for entry in contents.snapshot.entries(*kinds):
        if (named := runs_named(entry.event)).isdisjoint(runs) or named <= runs:
            continue
        if isinstance(entry.event, FiguresPublished | TablePublished):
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
    if unsalted := contents.unsalted():
        yield (
            f"{count(unsalted, 'hidden event')} had no salt when recorded in format 1. A reader "
            "who knows another run's id, or guesses an import's subject, can find its grades by "
            "trying values against the hashes. Only separate ledgers rule that out."
        )
