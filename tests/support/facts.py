"""Runs and episodes made directly, for tests of the rules that need no ledger."""

from datetime import UTC, datetime

from evalledger.ledger.events import (
    EpisodeFinished,
    EscalationSettled,
    Party,
    PlannedEpisode,
    RunPlanned,
)
from evalledger.projections.rules.panel import Panel
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.state.episodes import Episode, Grading
from evalledger.projections.state.runs import Run

SUBJECT = Party(name="s", company="S")
# In the middle of their neighbours, so that a test can tell `!=` from `<` and from `>`.
ATTEMPT, RUBRIC = 2, 5


def rules(kind=RuleSet, **fields):
    return kind.model_validate({"name": "r", "version": "1"} | fields)


def panel(**companies):
    return Panel({n: Party(name=n, company=c) for n, c in companies.items()}, tuple(companies))


def context(judges="ab", metrics=("score",), judged=None, subject=SUBJECT, **fields):
    """Each judge's company is its name in capitals. The scale is 1 to 9."""
    plan = RunPlanned(subject=subject, battery="b", metrics=metrics, rules="r@1")
    run = Run(
        "run",
        plan,
        datetime(2020, 1, 1, tzinfo=UTC),
        "r@1",
        panel=panel(**{name: name.upper() for name in judges}),
        rubric=RUBRIC,
        judged=(metrics if judges else ()) if judged is None else judged,
    )
    return ScoringContext.of(run, rules(**{"scale": {"min": 1, "max": 9}} | fields))


def grade(judge, scores, **fields):
    scores = scores if isinstance(scores, dict) else {"score": scores}
    return Grading(ATTEMPT, judge, True, RUBRIC, scores, None, 0)._replace(**fields)


def check(scores, name="check", **fields):
    return grade(name, scores, by_judge=False, rubric=None, **fields)


def ruling(**fields):
    base = {"attempt": ATTEMPT, "rubric": RUBRIC, "author": "ruler", "scores": {}}
    return EscalationSettled(**base | fields)


def episode(*gradings, outcome="answered", rulings=(), plan=(), length=1, **fields):
    end = outcome and EpisodeFinished(attempt=ATTEMPT, outcome=outcome, length=length)
    planned = PlannedEpisode(**{"item": "i"} | dict(plan))
    return Episode(
        0, planned, end, gradings=list(gradings), rulings=tuple(enumerate(rulings)), **fields
    )
