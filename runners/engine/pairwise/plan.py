"""Planning a pairwise run, or finding the one to go on with. Nothing is spent before its checks."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import comb

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import (
    GRADABLE,
    PREFERENCE,
    ContentErased,
    PairedAnswer,
    PanelConvened,
    Party,
    PlannedEpisode,
    RubricDefined,
    RunPlanned,
)
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.streams import battery_stream, episode_stream, run_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.analyses.pairs import Keys, item_keys, shared_clusters
from evalledger.projections.query import Query, ScoredRun, Selection
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.scoring.combine import is_gradable
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.scoring.instruments import Instrument
from evalledger.projections.scoring.measure import whole_void
from evalledger.projections.state.episodes import Episode
from evalledger.projections.state.runs import PAIRWISE, Run, latest, read_runs
from evalledger.runners.engine.episode import recorded_item
from evalledger.runners.engine.pairwise.episode import Source
from evalledger.runners.engine.ungraded import chosen_runs
from evalledger.runners.episode.inputs import erased_inputs
from evalledger.runners.graders.mask import names_to_mask
from evalledger.runners.graders.pairwise import for_pairs
from evalledger.runners.graders.rubric import SHOWN, JudgeSettings
from evalledger.runners.identity import identity
from evalledger.runners.providers.versions import RUNNER
from evalledger.runners.studies.graders_file import Graders, Judges
from evalledger.runners.studies.plan import with_edition
from evalledger.runners.studies.study import party_of
from evalledger.runners.writer.definitions import Definitions
from evalledger.runners.writer.run import RunWriter, new_id, require_seats

MAX_EPISODES = 1_000_000
_OWN_FILE = (
    "Give `judge` a file with only a `rubric` that says what is better and the judges' `models`, "
    "and choose the runs with --battery or --run."
)


@dataclass(frozen=True)
class PairwiseRun:
    """A pairwise run that is on record, or will be once its definitions are committed."""

    context: ScoringContext
    episodes: Sequence[PlannedEpisode]
    is_new: bool


def plan_pairs(
    snapshot: Snapshot,
    graders: Graders,
    selection: Selection,
    rules: RuleSet | None,
    definitions: Definitions,
) -> PairwiseRun:
    """The run in which this file's judges compare the subjects' latest answers."""
    if snapshot.bundle:
        raise BadInput("A bundle cannot be graded further. Name the ledger with --ledger.")
    query, judges = Query(snapshot, selection), _judges(graders)
    runs = _sources(query, graders, definitions)
    rules = rules or _rules(query, graders, runs)
    first, study = runs[0], graders.study
    plan = RunPlanned(
        subject=Party(name=PAIRWISE),
        battery=first.plan.battery,
        battery_version=first.plan.battery_version,
        edition=first.plan.edition,
        limit=first.plan.limit,
        metrics=(PREFERENCE,),
        rules=rules.label,
        seed=study.file.seed if study else 0,
        runner=RUNNER.version,
        compared=tuple(run.subject for run in runs),
        sources=tuple(run.id for run in runs),
    )
    definitions.adopt(rules)
    panel = _panel(graders, judges, rules, plan, definitions)
    names = (n for run in runs for n in (run.subject.name, run.subject.model, run.subject.company))
    masked = names_to_mask([*names, *graders.calling.mask])
    briefing = identity(JudgeSettings(scale=None, masked=masked))
    episodes = list(_episodes(query, graders, judges, runs))
    for run in reversed(read_runs(snapshot)):
        if run.plan.model_copy(update={"rules": run.rules}) == plan:
            stream = snapshot.stream(run_stream(run.id))
            convened = next(stream.of(PanelConvened))
            if convened.event == panel and stream.read(convened, "briefing") == briefing:
                recorded = [episode.plan for episode in query.episodes(run)]
                if _answers(episodes) <= _answers(recorded):
                    return PairwiseRun(ScoringContext.of(run, rules), recorded, False)
    writer, where = RunWriter(definitions.stream(run_stream(new_id()))), str(graders.path)
    context = writer.open(plan, rules, panel, where=where, briefing=Content.of(briefing))
    for episode in episodes:
        between = " against ".join(each.subject for each in episode.pair or ())
        require_seats(where, rules, between, context.seating_for(episode))
    writer.plan(episodes)
    return PairwiseRun(context, episodes, True)


def _answers(episodes: Sequence[PlannedEpisode]) -> set[PairedAnswer]:
    """An answer that was erased since calls for no new run, but one that was added does."""
    return {each for episode in episodes for each in episode.pair or () if not each.lacks}


def _judges(graders: Graders) -> Judges:
    if (judges := graders.judges) is None:
        raise BadInput(
            f"{graders.path} has no rubric for judges to choose by on every item. {_OWN_FILE}"
        )
    if judges.grader.verdict or {*judges.grader.rubric.names} & {*SHOWN}:
        raise BadInput(
            f"{graders.path}: its rubric has a `verdict`, or places the response itself, and so "
            f"is written for one answer. {_OWN_FILE}"
        )
    return judges


def _sources(query: Query, graders: Graders, definitions: Definitions) -> list[Run]:
    named = bool(query.selection.runs)
    chosen = chosen_runs(query, graders)
    finished = [run for run in chosen if run.state == "finished"]
    runs = sorted(chosen if named else latest(finished), key=lambda run: run.subject.name)
    for run in runs:
        if run.state != "finished":
            raise BadInput(f"Run {run.id} is unfinished. Finish it with `run STUDY --resume`.")
        if inputs := erased_inputs(definitions.stream, run, judges=False):
            raise BadInput(f"Run {run.id} cannot be graded without what was erased: {inputs[0]}.")
    measured = {(run.plan.battery, Instrument.of(query.context(run)).items) for run in runs}
    if len(measured) > 1 or len({run.plan.limit for run in runs}) > 1:
        raise BadInput(
            f"Runs {', '.join(run.id for run in runs[:8])} are not of one edition of one battery, "
            "with one --limit. Choose some that are with --battery, --subject or --run."
        )
    subjects = Counter(run.subject.name for run in runs)
    if len(subjects) < max(len(runs), 2):
        found = ", ".join(f"{n} of {name}" for name, n in subjects.items()) or "none"
        raise BadInput(
            f"--pairwise needs one finished run each of two or more subjects, and has {found}."
        )
    return runs


def _rules(query: Query, graders: Graders, runs: Sequence[Run]) -> RuleSet:
    """The study's, unless its runs have been restated from those."""
    study = graders.study
    if study and not any(study.rules.label in dict(run.earlier).values() for run in runs):
        return study.rules
    if len({run.rules for run in runs}) > 1:
        raise BadInput("These runs are under different rule sets. Name one with --rules.")
    return query.rules_of(runs[0])


def _panel(
    graders: Graders, judges: Judges, rules: RuleSet, plan: RunPlanned, definitions: Definitions
) -> PanelConvened:
    """Substitutes are convened with the rest, since most pairs need none and some need several."""
    study, models = graders.study, dict(judges.models)
    if study:
        models = {name: study.models[name] for name in models if not rules.seats}
        models |= {n: m for n, m in study.models.items() if n in (rules.seats or ())}
        models |= {n: m for n, m in study.models.items() if n in rules.substitutes}
    rubric = identity(for_pairs(judges.grader.rubric))
    return PanelConvened(
        rubric=definitions.edition(
            battery_stream(plan.battery), RubricDefined(metrics=plan.metrics), rubric=rubric
        ),
        metrics=plan.metrics,
        judges=tuple(
            with_edition(definitions, party_of(graders.path, name, model), model)
            for name, model in models.items()
        ),
        runner=RUNNER.version,
    )


def _episodes(
    query: Query, graders: Graders, judges: Judges, runs: Sequence[Run]
) -> Iterator[PlannedEpisode]:
    """Each two subjects' answers to each item and repeat, in both orders."""
    scored = [query.measured(run) for run in runs]
    if any(episode.plan.weight for each in scored for episode in each.episodes):
        raise BadInput(
            "These runs' items have weights, which votes between two answers cannot take. "
            "`ranks` ranks the subjects by their weighted scores."
        )
    if (keys := item_keys(query.snapshot, scored)) is None:
        raise BadInput("Nothing says which items of these runs are the same. Import their ids.")
    by_run = {each.run.id: found for each, found in zip(scored, keys, strict=True)}
    clusters = shared_clusters(scored, lambda each, item: by_run[each.run.id][item].name)
    numbers = {name: str(n) for n, name in enumerate(dict.fromkeys(clusters.values()), 1)}
    slots = [_slots(each, by_run[each.run.id]) for each in scored]
    every = {slot: e for own in reversed(slots) for slot, e in own.items()}
    if (size := 2 * comb(len(runs), 2) * len(every)) > MAX_EPISODES:
        raise BadInput(
            f"Both orders of every pair come to {size:,} episodes, over the limit of "
            f"{MAX_EPISODES:,}. Choose fewer subjects with --subject."
        )
    answers = [
        _answers_of(query, graders, judges, each, own)
        for each, own in zip(scored, slots, strict=True)
    ]
    drawn, any_answered = runs[0].plan.draw is not None, False
    names: dict[Hashable, str] = {}
    taken: set[str] = set()
    for slot, episode in every.items():
        plan, name = episode.plan, slot[0]
        # Tables without ids number their rows, so one id may stand for another item in each.
        if name not in names:
            names[name] = plan.item if plan.item not in taken else f"{plan.item} ({len(names)})"
            taken.add(names[name])
        present = [
            own.get(slot, None if drawn else PairedAnswer(subject=r.subject.name, lacks="unknown"))
            for r, own in zip(runs, answers, strict=True)
        ]
        for pair in combinations(filter(None, present), 2):
            any_answered |= not (pair[0].lacks or pair[1].lacks)
            for first, second in (pair, pair[::-1]):
                order = f"{first.subject[:150]} vs {second.subject[:150]}"
                yield PlannedEpisode(
                    item=names[name],
                    repeat=plan.repeat,
                    condition=f"{order}, {plan.condition}"[:500] if plan.condition else order,
                    domain=plan.domain,
                    cluster=numbers.get(clusters.get(name, "")),
                    pair=(first, second),
                )
    if not any_answered:
        raise BadInput("No item has the responses of two of these subjects on record.")


Slot = tuple[Hashable, ...]


def _slots(scored: ScoredRun, keys: Keys) -> dict[Slot, Episode]:
    """Its episodes, by what makes one comparable with another run's. The item's name is first."""
    seen: Counter[Slot] = Counter()
    found: dict[Slot, Episode] = {}
    for episode in scored.episodes:
        plan = episode.plan
        slot = keys[plan.item].name, plan.edition, plan.repeat, plan.condition
        seen[slot] += 1
        found[*slot, seen[slot]] = episode
    return found


def _answers_of(
    query: Query, graders: Graders, judges: Judges, scored: ScoredRun, slots: Mapping[Slot, Episode]
) -> dict[Slot, PairedAnswer]:
    """What a person voided is not shown. It stays in the plan, as a gap if the void is lifted."""
    run, snapshot = scored.run, query.snapshot
    source, found = Source.read(snapshot, run), dict[Slot, PairedAnswer]()
    erased = {e.stream for e in snapshot.entries(ContentErased, under=run_stream(run.id))}
    for slot, episode in slots.items():
        end, stream = episode.end, episode_stream(run.id, episode.number)
        answer = PairedAnswer(subject=run.subject.name, episode=episode.number)
        if (
            end
            and not whole_void(episode.voided_by or {}, run)
            and end.length is not None
            and stream not in erased
            and is_gradable(episode, scored.rules)
        ):
            if judges.grader.rubric.names:
                item = recorded_item(source.spec, episode.plan, snapshot.stream(stream))
                if problem := judges.grader.check(item):
                    raise BadInput(f"{graders.path} cannot grade run {run.id}: {problem}")
            found[slot] = answer.model_copy(update={"attempt": end.attempt})
        else:
            lacks = end.outcome if end and end.outcome not in GRADABLE else "unknown"
            found[slot] = answer.model_copy(update={"lacks": lacks})
    return found
