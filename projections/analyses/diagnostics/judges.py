"""Checks on each judge: severity, favour to its own company, length and failures."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from evalledger.projections.analyses.diagnostics.data import (
    Diagnosis,
    GradedEpisode,
    judges_of,
    undefined,
)
from evalledger.projections.groups import grouped
from evalledger.projections.statistics import Estimate
from evalledger.projections.statistics.clustered import numbered
from evalledger.projections.statistics.judge_effects import JudgeEffects
from evalledger.projections.statistics.rates import counted_rate

# The fit inverts a matrix of judges by judges, which then takes about 500 MB.
MOST_JUDGES = 4000
ALONE = "it shares no episode with another judge"


class JudgeGrades:
    """Checks on judges. Each is two raters: of its own company's subjects, and of the rest."""

    def __init__(self, cases: Sequence[GradedEpisode]) -> None:
        self.cases = cases

    @cached_property
    def judges(self) -> list[str]:
        return judges_of(self.cases)

    @cached_property
    def _shared(self) -> list[GradedEpisode]:
        return [case for case in self.cases if len(case.grades) > 1]

    def _seats(self) -> Iterator[tuple[str, bool]]:
        return ((j, j in case.judged_run.own) for case in self._shared for j in case.grades)

    @cached_property
    def _raters(self) -> dict[tuple[str, bool], int]:
        return {rater: number for number, rater in enumerate(sorted(set(self._seats())))}

    @cached_property
    def _fit(self) -> JudgeEffects:
        cases = self._shared
        episode = np.repeat(np.arange(len(cases)), [len(case.grades) for case in cases])
        value = np.array([grade for case in cases for grade in case.grades.values()], dtype=float)
        rater = np.array([self._raters[seat] for seat in self._seats()])
        return JudgeEffects.of(value, episode, rater, numbered([c.cluster for c in cases])[episode])

    @cached_property
    def _case_of_each_run(self) -> list[GradedEpisode]:
        return list({case.judged_run.context.run.id: case for case in self.cases}.values())

    def _obstacle(self, judge: str) -> Estimate | None:
        if len(self.judges) > MOST_JUDGES:
            return undefined(f"at most {MOST_JUDGES:,} judges can be compared")
        return None if self._roles(judge) else undefined(ALONE)

    def _roles(self, judge: str) -> list[int]:
        return [self._raters[judge, own] for own in (False, True) if (judge, own) in self._raters]

    def severity(self) -> Iterator[Diagnosis]:
        """How far each judge's grades lie from the others'."""
        for judge in self.judges:
            found = self._obstacle(judge) or self._severity(judge)
            note = _direction(found, "harsher than the others", "more lenient than the others")
            yield Diagnosis(judge, "points", "episodes", found, note)

    def _severity(self, judge: str) -> Estimate:
        rater = self._raters.get((judge, False))
        if rater is None:
            return undefined("it graded only its own company's subjects")
        if rater not in self._severities:
            return undefined("the judges beside it were grading their own company's subjects")
        return self._severities[rater]

    @cached_property
    def _severities(self) -> dict[int, Estimate]:
        fit = self._fit
        groups = grouped((fit.group[n], n) for (_, own), n in self._raters.items() if not own)
        return {
            rater: found
            for raters in groups.values()
            if len(raters) > 1
            for rater, found in zip(raters, fit.each_against_the_rest(raters), strict=True)
        }

    def own_company(self) -> Iterator[Diagnosis]:
        """How much higher each judge grades its own company's subjects."""
        runs = [case.judged_run for case in self._case_of_each_run]
        unknown = sorted({run.subject.name for run in runs if run.company is None})
        hint = "list it under `companies` in the rules"
        for judge in self.judges:
            if not any(run.companies.get(judge) for run in runs):
                found = undefined(f"its company is unknown: {hint}")
            elif unknown and (judge, True) not in self._raters:
                found = undefined(f"the company of {_some(unknown)} is unknown: {hint}")
            else:
                found = self._obstacle(judge) or self._favour(judge)
            note = _direction(found, "harder on its own company", "favours its own company")
            if note and unknown:
                note += f"; {_some(unknown)}, of unknown company, taken as not its own"
            yield Diagnosis(judge, "points", "episodes", found, note)

    def _favour(self, judge: str) -> Estimate:
        own, other = self._raters.get((judge, True)), self._raters.get((judge, False))
        if own is None:
            return undefined("it graded no subject of its own company beside another judge")
        if other is None or self._fit.group[own] != self._fit.group[other]:
            return undefined("too few other companies' subjects to tell favour from severity")
        return self._fit.against(own, [other])

    def length(self) -> Iterator[Diagnosis]:
        """How much more than the others each judge rewards long responses."""
        lengths = [math.log2(c.length) if c.length else math.nan for c in self._shared]
        doublings = np.array(lengths, dtype=float)
        for judge in self.judges:
            found = self._obstacle(judge)
            if found is None and np.isnan(doublings).all():
                found = undefined("the record holds no response text")
            found = found or self._fit.slope(self._roles(judge), doublings)
            than = "responses more than the others do"
            note = _direction(found, f"rewards shorter {than}", f"rewards longer {than}")
            yield Diagnosis(judge, "points_per_doubling", "episodes", found, note)

    def failure_rate(self) -> Iterator[Diagnosis]:
        """How often each judge gave no valid grade. One at a time, or a crowd fills memory."""
        cases = list(zip(self.cases, numbered([c.cluster for c in self.cases]), strict=True))
        graded = grouped((judge, item) for c, item in cases for judge in c.grades)
        unseated = grouped(
            (j, item) for c, item in cases for j in (*c.grades, *c.failed) if j not in c.expected
        )
        panels = {p: np.array(of) for p, of in grouped((c.expected, i) for c, i in cases).items()}
        seated = grouped((judge, items) for panel, items in panels.items() for judge in panel)
        for judge in self.judges:
            put = [*seated.get(judge, ()), np.array(unseated.get(judge, ()), dtype=int)]
            asked = np.bincount(np.concatenate(put))
            failed = asked - np.bincount(graded.get(judge, []), minlength=len(asked))
            base = int(asked.max()) + 1
            kinds, times = np.unique((failed * base + asked)[asked > 0], return_counts=True)
            tallies = (divmod(kind, base) for kind in kinds.tolist())
            found = counted_rate(dict(zip(tallies, times.tolist(), strict=True)))
            note = f"no valid grade for {failed.sum()} of {found.n}"
            yield Diagnosis(judge, "rate", "episodes", found, note)


def _direction(found: Estimate, below: str, above: str) -> str | None:
    if found.low is None or found.high is None:
        return None
    return below if found.high < 0 else above if found.low > 0 else "not beyond chance"


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
