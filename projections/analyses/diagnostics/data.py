"""What the checks read: every gradable episode of one instrument under one rule set."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from statistics import fmean
from typing import NamedTuple, TypeVar

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import Party, PlannedEpisode
from evalledger.projections.analyses.drift.series import format_value
from evalledger.projections.analyses.pairs import shared_clusters
from evalledger.projections.groups import grouped
from evalledger.projections.query import Query
from evalledger.projections.rules.panel import company_key, company_of, conflicts
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.scoring.combine import Measurement, exclusion, first_valid
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.scoring.instruments import Instrument
from evalledger.projections.scoring.items import weight_of
from evalledger.projections.state.episodes import Episode
from evalledger.projections.statistics import Estimate

FEWEST_SUBJECTS = 5
_NOBODY: frozenset[str] = frozenset()

K = TypeVar("K")


class Diagnosis(NamedTuple):
    """One statistic that a diagnostic check gives."""

    target: str | None
    statistic: str
    over: str
    estimate: Estimate
    note: str | None = None


def undefined(reason: str, n: int = 0, method: str = "") -> Estimate:
    return Estimate(None, None, None, n, method, reason)


def too_few(n: int, needed: int, what: str = "subjects") -> Estimate:
    return undefined(f"too few {what} to say: {n}, and it takes {needed}", n)


class Subject(NamedTuple):
    """A name under one model and settings. Each such set-up is a subject of its own."""

    name: str
    model: str | None
    harness: str | None
    temperature: float | None
    edition: int | None
    prompt: int | None = None


def titles(subjects: Iterable[Subject]) -> dict[Subject, str]:
    """Each subject's name, with what tells it from others of that name."""
    found = {}
    for name, namesakes in grouped((subject.name, subject) for subject in subjects).items():
        parts = [
            part
            for part in ("model", "harness", "temperature", "prompt")
            if len({getattr(each, part) for each in namesakes}) > 1
        ]
        if len({each._replace(edition=None) for each in namesakes}) < len(namesakes):
            parts.append("edition")
        for each in namesakes:
            details = ", ".join(f"{part} {format_value(getattr(each, part))}" for part in parts)
            found[each] = f"{name} ({details})" if details else name
    return found


@dataclass(frozen=True)
class JudgedRun:
    """A run, and how each of its judges stands to its subject."""

    context: ScoringContext
    subject: Subject
    company: str | None
    companies: Mapping[str, str | None]
    own: frozenset[str]
    recused: frozenset[str]
    # Its seated judges, unless they are drawn for each episode.
    seated: frozenset[str]
    # By item, over all the runs of its instrument.
    clusters: Mapping[Hashable, str] = field(default_factory=dict)

    @classmethod
    def of(cls, context: ScoringContext, clusters: Mapping[Hashable, str]) -> "JudgedRun":
        run, rules = context.run, context.rules
        company = _company(rules, run.subject)
        companies = {name: _company(rules, party) for name, party in run.panel.judges.items()}
        own = frozenset(name for name, theirs in companies.items() if company and theirs == company)
        recused = own
        if rules.recusal != "same_company":
            judges = run.panel.judges.items()
            recused = frozenset(n for n, party in judges if conflicts(rules, run.subject, party))
        party, plan = run.subject, run.plan
        subject = Subject(
            party.name, party.model, plan.harness, plan.temperature, party.edition, plan.prompt
        )
        seated = frozenset(run.panel.judges).intersection(context.seating.counted)
        # Its own model is its own company's, even where no company is known.
        return cls(context, subject, company, companies, own | recused, recused, seated, clusters)

    def expected(self, plan: PlannedEpisode) -> frozenset[str]:
        """The judges from whom an imported episode should have a row."""
        if not self.context.run.plan.imported:
            return _NOBODY
        if self.context.rules.panel_size is None:
            return self.seated
        drawn = self.context.seating_for(plan).counted
        return frozenset(judge for judge in drawn if judge in self.companies)


def _company(rules: RuleSet, party: Party) -> str | None:
    try:
        return company_key(company_of(rules, party) or "") or None
    except BadInput:
        # Patterns that contradict each other leave it unknown, and the findings say so.
        return None


class GradedEpisode(NamedTuple):
    """One episode on one metric, with every judge's grade."""

    judged_run: JudgedRun
    number: int
    plan: PlannedEpisode
    length: int | None
    score: float | None
    # Every judge's valid grade, and those of them that are the panel's.
    grades: Mapping[str, float]
    panel: Mapping[str, float]
    # Judges that were asked and gave no valid grade.
    failed: tuple[str, ...]
    # In a source, a seated judge's absent row means the same as a blank score. A crowd has
    # thousands of seats, so episodes share one set of them.
    expected: frozenset[str] = _NOBODY

    @property
    def cluster(self) -> str:
        """The unit that is independent of the others: its item's cluster, or else its item."""
        return self.judged_run.clusters.get(self.plan.item, self.plan.item)


@dataclass
class DiagnosticData:
    """The episodes of all runs with one instrument and rule set, by metric."""

    instrument: Instrument
    contexts: list[ScoringContext] = field(default_factory=list)
    cases: dict[str, list[GradedEpisode]] = field(default_factory=dict)
    clusters: dict[Hashable, str] = field(default_factory=dict)

    @property
    def seed(self) -> int:
        return min(context.run.plan.seed for context in self.contexts)


def read_data(query: Query, metrics: Sequence[str] = ()) -> list[DiagnosticData]:
    """Reads the query's gradable episodes, grouped by instrument and rule set."""
    datasets: dict[tuple[Instrument, str], DiagnosticData] = {}
    for measured in query:
        context = measured.context
        gradable = [exclusion(episode, context.rules) is None for episode in measured.episodes]
        # A metric that was added is pooled only with the same grader's.
        instruments = grouped((Instrument.of_metric(context, m), m) for m in context.metrics)
        for instrument, own in instruments.items():
            key = instrument, measured.rules.label
            data = datasets.setdefault(key, DiagnosticData(instrument))
            data.contexts.append(context)
            # In place, so that earlier runs get the clusters that only a later one declares.
            data.clusters.update(shared_clusters([measured], known=data.clusters))
            judged_run = JudgedRun.of(context, data.clusters)
            for metric in (metric for metric in own if not metrics or metric in metrics):
                data.cases.setdefault(metric, []).extend(
                    _case(episode, metric, found, judged_run)
                    for episode, found in compress(measured.of(metric), gradable)
                    if metric not in (episode.voided_by or ())
                )
    return list(datasets.values())


def _case(
    episode: Episode, metric: str, found: Measurement, judged_run: JudgedRun
) -> GradedEpisode:
    context, length = judged_run.context, episode.end.length if episode.end else None
    # `unmeasured: lowest` puts a score in the place of one that was never given.
    score = found.score if found.status == "measured" and found.cause != "unscored" else None
    if not context.judges(episode, metric):
        return GradedEpisode(judged_run, episode.number, episode.plan, length, score, {}, {}, ())
    grades = {j: g.scores[metric] for j, g in first_valid(episode, metric, context).items()}
    # Mostly the panel is everyone who graded, and one mapping then does for both.
    everyone = found.panel.keys() == grades.keys()
    panel = grades if everyone else {judge: grades[judge] for judge in found.panel}
    failed = tuple(_asked(episode, context) - grades.keys())
    expected = judged_run.expected(episode.plan)
    return GradedEpisode(
        judged_run, episode.number, episode.plan, length, score, grades, panel, failed, expected
    )


def _asked(episode: Episode, context: ScoringContext) -> set[str]:
    run = context.run
    current = True, episode.attempt, run.rubric
    whole = (grading for grading in episode.gradings if grading.response is None)
    return {g.grader for g in whole if (g.by_judge, g.attempt, g.rubric) == current}


def judges_of(cases: Sequence[GradedEpisode]) -> list[str]:
    asked = {judge for case in cases for judge in (*case.grades, *case.failed)}
    return sorted(asked.union(*{case.expected for case in cases}))


def item_means(cases: Iterable[tuple[K, GradedEpisode]]) -> dict[K, float]:
    """Each key's mean score over repeats, and then over items by their weights."""
    scored = grouped((key, case) for key, case in cases if case.score is not None)
    return {key: _mean_of_items(own) for key, own in scored.items()}


def _mean_of_items(scored: Sequence[GradedEpisode]) -> float:
    repeats = grouped(((c.plan.item, weight_of(c.plan)), c.score or 0.0) for c in scored)
    return fmean([*map(fmean, repeats.values())], [weight for _, weight in repeats])
