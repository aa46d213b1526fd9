"""Everything that could refuse an import, before anything is written."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import ContentErased, EpisodeFinished, EpisodesPlanned
from evalledger.ledger.format.content import MAX_CONTENT_BYTES
from evalledger.ledger.format.streams import Stream, locate, rules_stream, run_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.rules.rule_set import BUILT_IN, RuleSet
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.scoring.items import domain_weights
from evalledger.projections.state.runs import adopted, read_rules, require_same
from evalledger.runners.intake.additions import (
    Additions,
    merged,
    survey_additions,
    without_erased_text,
)
from evalledger.runners.intake.corrections import (
    Correction,
    Corrections,
    RecordedImport,
    as_tied,
    newly_dated,
    recorded_imports,
)
from evalledger.runners.intake.decisions import Decisions, decisions_about
from evalledger.runners.intake.events import open_run, transcribe
from evalledger.runners.intake.names import (
    Editions,
    define,
    stand_ins_of,
    with_names,
    with_safe_addresses,
)
from evalledger.runners.intake.source import SourceRun
from evalledger.runners.intake.tables.roles import IDENTITY
from evalledger.runners.intake.tables.runs import KIND as TABLE
from evalledger.runners.writer.stand_ins import OPEN, spelled_out

# As `canonical` writes it.
_STAND_IN = OPEN.encode("unicode_escape")

_RENAME = "If it is another run, give it another name with --set run=NAME or in its run column."


class NameTaken(BadInput):
    """Another run is on record under a source's names."""


@dataclass(frozen=True)
class Checked:
    """A source's run that may be recorded, and how much of it already is."""

    source: SourceRun
    context: ScoringContext
    digest: str
    episodes: int
    # Whether any of its items or names may be known only by its text.
    has_text: bool
    has_details: bool
    # Events in the run's own stream, those of them that hold its plan, and finished episodes.
    version: int = 0
    plan_parts: int = 0
    finished: int = 0
    # What people decided about the runs that it corrects.
    decisions: Decisions = field(default_factory=Decisions)
    # The details that its finished episodes lack.
    additions: Additions = field(default_factory=Additions)


def resolve_rules(rules: RuleSet | str, snapshot: Snapshot | None) -> RuleSet:
    """Find a rule set by its label, or check a given one against the record."""
    if isinstance(rules, RuleSet):
        recorded = adopted(snapshot.stream(rules_stream(rules.label))) if snapshot else None
        require_same(rules, recorded or BUILT_IN.get(rules.label))
        return rules
    if snapshot:
        return read_rules(snapshot, rules)
    if rules not in BUILT_IN:
        raise BadInput(f"{rules} is neither a file nor a built-in rule set: {', '.join(BUILT_IN)}.")
    return BUILT_IN[rules]


def check(
    sources: Iterable[SourceRun],
    rules: RuleSet,
    snapshot: Snapshot | None,
    overrides: Mapping[str, Any],
    names: Editions,
) -> tuple[list[Checked], list[Correction]]:
    """Check the sources, and return each run once, with the corrections of recorded runs."""
    runs: dict[str, Checked] = {}
    recorded = recorded_imports(snapshot) if snapshot else {}
    for given in sources:
        checked = _survey(with_safe_addresses(given), rules)
        if checked.has_text:
            checked = _named(checked.source, rules, names, recorded)
        source = as_tied(checked.source, checked.digest, recorded, overrides)
        checked = replace(checked, source=source)
        if (first := runs.get(source.id)) is None:
            runs[source.id] = checked
        elif first.digest != checked.digest:
            raise BadInput(f"{source.where}: {_clash(source, first.source)}")
        elif checked.has_details:
            runs[source.id] = replace(first, source=merged(first.source, source), has_details=True)
    if snapshot is None:
        return list(runs.values()), []
    finder = Corrections(recorded, [run.source for run in runs.values()], overrides)
    revised = [replace(run, source=finder.revised(run.source, run.digest)) for run in runs.values()]
    runs = {run.source.id: run for run in revised}
    corrections = finder.among([run.source for run in revised], {run.digest for run in revised})
    digested = ((run.source, run.digest) for run in revised)
    corrections += list(newly_dated(recorded, digested, corrections))
    for correction in corrections:
        before = recorded[correction.old[0].id]
        runs |= _correcting(correction, before, [runs[id] for id in correction.new], snapshot)
    compared = (_against_record(run, recorded, snapshot) for run in runs.values())
    return [_with_additions(run, snapshot) for run in compared], corrections


def _named(
    source: SourceRun, rules: RuleSet, names: Editions, recorded: Mapping[str, RecordedImport]
) -> Checked:
    """The run with an edition in place of each stand-in."""
    stand_ins = stand_ins_of(source)
    # A run on record keeps its names, or importing it again would bring erased text back.
    for old in recorded.values():
        editions = old.run.plan.names or ()
        if len(editions) == len(stand_ins) and names.any_erased(editions):
            as_before = with_names(source, dict(zip(stand_ins, editions, strict=True)))
            if not old.source and as_before.id == old.run.id:
                return _survey(as_before, rules)
            same_file = old.source.get("sha256") == source.source.get("sha256")
            if same_file and (found := _survey(as_before, rules)).digest == old.source["digest"]:
                return found
    return _survey(with_names(source, {each: define(each, names) for each in stand_ins}), rules)


def _correcting(
    correction: Correction, before: RecordedImport, runs: Sequence[Checked], snapshot: Snapshot
) -> dict[str, Checked]:
    """The new runs, under the rules and the decisions that hold for the old."""
    rules = read_rules(snapshot, correction.old[0].rules)
    decisions = decisions_about(snapshot, correction.old)
    if decisions.name_episodes and _renumbered(before.source, runs[0].source.source):
        raise BadInput(
            f"{runs[0].source.where}: run {before.run.id} was made of it, and has voids, rulings "
            "or erasures for episodes that these columns number otherwise. Import the file with "
            "--set run=NAME, repeat those decisions there, and void the old run with "
            "`void --run`."
        )
    if lost := decisions.erased:
        lost -= {(spelled_out(e.item), e.repeat) for run in runs for e in run.source.episodes()}
    if lost:
        raise BadInput(
            f"{runs[0].source.where}: run {correction.old[0].id} misread it, but the erased item "
            f"{min(lost)[0]!r} has another id in the corrected reading, which would bring its "
            "text back. Take that text out of the file, import the file with --set run=NAME, "
            "and void the old run with `void --run`."
        )
    return {r.source.id: replace(_survey(r.source, rules), decisions=decisions) for r in runs}


def _renumbered(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    """Whether a table's rows get other ids. Without items, they are counted within their run."""
    then, now = old.get("columns", {}), new.get("columns", {})
    roles = ("repeat",) if "item" in then else ("item", "repeat", *IDENTITY)
    return any(then.get(role) != now.get(role) for role in roles)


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
    has_text = _STAND_IN in source.canonical() or OPEN in (
        f"{source.battery}{source.version}{source.subject}{source.label}"
    )
    has_details = False
    for episode in source.episodes():
        has_details = has_details or bool(episode.details)
        canonical = episode.canonical()
        has_text = has_text or episode.definition is not None or _STAND_IN in canonical
        digest.update(canonical)
        count += 1
        if isinstance(rules.weighting, dict):
            domains.add(episode.domain)
        # This would otherwise refuse halfway through writing.
        if len(canonical) > MAX_CONTENT_BYTES:
            transcribe(Stream("trial"), episode.steps)
    _, context = open_run(source, rules)
    try:
        domain_weights(context.rules, sorted(domains, key=lambda name: name or ""))
    except BadInput as error:
        raise BadInput(f"{source.where}: {error}") from None
    return Checked(source, context, digest.hexdigest(), count, has_text, has_details)


def _against_record(
    checked: Checked, imports: Mapping[str, RecordedImport], snapshot: Snapshot
) -> Checked:
    source, id = checked.source, run_stream(checked.source.id)
    if source.id not in imports:
        # A revision has changed its id.
        return replace(checked, context=open_run(source, checked.context.rules)[1])
    run, recorded = imports[source.id].run, imports[source.id].source
    if recorded.get("digest") != checked.digest:
        how = (
            f"with different rows, from {recorded.get('file')}. Nothing recorded is changed."
            if recorded
            else "and what it came from was erased, so the two cannot be compared."
        )
        raise NameTaken(
            f"{source.where}: {_described(source)} is already recorded as {source.id} {how} "
            f"{_RENAME}"
        )
    # Such as a shard, of which the whole is on record.
    while run.replaced_by:
        run = imports[run.replaced_by[0]].run
    checked = replace(checked, context=ScoringContext.of(run, read_rules(snapshot, run.rules)))
    if run.state == "finished":
        return replace(checked, finished=checked.episodes if run.id == source.id else 0)
    return replace(
        checked,
        version=sum(1 for _ in snapshot.leaves(stream=id)),
        plan_parts=sum(1 for _ in snapshot.leaves(EpisodesPlanned, stream=id)),
        finished=sum(1 for _ in snapshot.leaves(EpisodeFinished, under=id)),
    )


def _with_additions(checked: Checked, snapshot: Snapshot) -> Checked:
    source, carried = checked.source, checked.decisions.erased
    if not checked.has_details or not (checked.finished or carried):
        return checked
    erasures = snapshot.entries(ContentErased, under=run_stream(source.id))
    erased = {locate(entry.stream)[1] or 0 for entry in erasures}
    if carried:
        keys = ((spelled_out(episode.item), episode.repeat) for episode in source.episodes())
        erased |= {number for number, key in enumerate(keys) if key in carried}
    source, quoting = without_erased_text(source, erased) if erased else (source, 0)
    found = survey_additions(source, checked.finished, snapshot.stream)
    return replace(checked, source=source, additions=replace(found, erased=found.erased + quoting))


def _described(source: SourceRun) -> str:
    label = f" {source.label!r}" if source.label else ""
    return f"the run{label} of {source.subject!r} on {source.battery!r}"
