"""Everything that could refuse an import, before anything is written."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace

from evalledger.ledger.content import MAX_CONTENT_BYTES
from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import (
    EpisodeFinished,
    EpisodesPlanned,
    Event,
    PanelConvened,
    RunFinished,
    RunPlanned,
)
from evalledger.ledger.leaves import Entry
from evalledger.ledger.queries import sealed_content
from evalledger.ledger.snapshot import Snapshot
from evalledger.ledger.streams import Stream, rules_stream, run_stream
from evalledger.projections.figures import domain_weights
from evalledger.projections.footing import Footing
from evalledger.projections.history import adopted, nearest, read_rules, require_same, run_from
from evalledger.projections.rules import BUILT_IN, RuleSet
from evalledger.projections.transcripts import search
from evalledger.runners.importing.events import run_of, transcribe
from evalledger.runners.importing.facts import SourceRun
from evalledger.runners.importing.grouping import KIND as TABLE

_RENAME = "If it is another run, give it another name with --set run=NAME or in its run column."


@dataclass(frozen=True)
class Checked:
    """A source's run that may be recorded, and how much of it already is."""

    source: SourceRun
    footing: Footing
    digest: str
    episodes: int
    # Events in the run's own stream, those of them that hold its plan, and finished episodes.
    version: int = 0
    plan_parts: int = 0
    finished: int = 0


def resolve_rules(rules: RuleSet | str, snapshot: Snapshot | None) -> RuleSet:
    if isinstance(rules, RuleSet):
        recorded = adopted(snapshot.stream(rules_stream(rules.label))) if snapshot else None
        require_same(rules, recorded or BUILT_IN.get(rules.label))
        return rules
    if snapshot:
        return read_rules(snapshot, rules)
    if rules not in BUILT_IN:
        raise BadInput(f"{rules} is neither a file nor a built-in rule set: {', '.join(BUILT_IN)}.")
    return BUILT_IN[rules]


def check(sources: Iterable[SourceRun], rules: RuleSet, snapshot: Snapshot | None) -> list[Checked]:
    """Each run once, however many sources hold it."""
    runs: dict[str, Checked] = {}
    for source in sources:
        checked = _survey(source, rules)
        if (first := runs.get(source.id)) is None:
            runs[source.id] = _against_record(checked, snapshot) if snapshot else checked
        elif first.digest != checked.digest:
            raise BadInput(f"{source.where}: {_clash(source, first.source)}")
    return list(runs.values())


def _clash(source: SourceRun, first: SourceRun) -> str:
    if source.where == first.where:
        return (
            f"several of its runs would all be {_described(source)}. If --set gave them one "
            "name, leave it out."
        )
    parts = " If they are parts of one run, put them in one file." if source.kind == TABLE else ""
    return (
        f"{_described(source)} is also in {first.where}, with different rows.{parts} To keep "
        "both, import one of them on its own, with --set run=NAME."
    )


def _survey(source: SourceRun, rules: RuleSet) -> Checked:
    digest, count, domains = hashlib.sha256(source.canonical()), 0, set()
    for episode in source.episodes():
        canonical = episode.canonical()
        digest.update(canonical)
        count += 1
        if isinstance(rules.weighting, dict):
            domains.add(episode.domain)
        # Both of these would otherwise refuse halfway through writing.
        if len(canonical) > MAX_CONTENT_BYTES:
            transcribe(Stream("trial"), episode.steps)
        if rules.unmeasured_if:
            search(rules.unmeasured_if, episode.responses)
    try:
        _require_seats(source, rules)
        domain_weights(rules, sorted(domains, key=lambda name: name or ""))
        footing = Footing.of(run_of(source, rules), rules)
    except BadInput as error:
        raise BadInput(f"{source.where}: {error}") from None
    return Checked(source, footing, digest.hexdigest(), count)


def _require_seats(source: SourceRun, rules: RuleSet) -> None:
    known = {*source.judges, *source.reserve}
    for name in rules.seats or ():
        if known and name not in known:
            raise BadInput(
                f"{rules.label} seats {name!r}, but no judge here has that name, so every "
                f"episode would lack its grade. Correct `seats`. {nearest(name, known)}"
            )


def _against_record(checked: Checked, snapshot: Snapshot) -> Checked:
    source, id = checked.source, run_stream(checked.source.id)
    # Not the whole stream, since its plan is as long as the file.
    entries: list[Entry[Event]] = list(
        snapshot.entries(RunPlanned, PanelConvened, RunFinished, stream=id)
    )
    if not entries:
        return checked
    stream = Stream(id, entries, sealed_content(snapshot.connection, id))
    recorded = stream.read(entries[0], "source") or {}
    if recorded.get("digest") != checked.digest:
        how = (
            f"with different rows, from {recorded.get('file')}. Nothing recorded is changed."
            if recorded
            else "and what it came from is withheld, so the two cannot be compared."
        )
        raise BadInput(
            f"{source.where}: {_described(source)} is already recorded as {source.id} {how} "
            f"{_RENAME}"
        )
    run = run_from(entries)
    checked = replace(checked, footing=Footing.of(run, read_rules(snapshot, run.rules)))
    if run.state == "finished":
        return checked
    return replace(
        checked,
        version=sum(1 for _ in snapshot.leaves(stream=id)),
        plan_parts=sum(1 for _ in snapshot.leaves(EpisodesPlanned, stream=id)),
        finished=sum(1 for _ in snapshot.leaves(EpisodeFinished, under=id)),
    )


def _described(source: SourceRun) -> str:
    label = f" {source.label!r}" if source.label else ""
    return f"the run{label} of {source.subject!r} on {source.battery!r}"
