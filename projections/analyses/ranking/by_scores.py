"""A board from scores: every two subjects are compared as `compare` would compare them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from evalledger.projections.analyses.comparison.difference import Difference, difference
from evalledger.projections.analyses.comparison.match import Matcher
from evalledger.projections.analyses.comparison.sides import Sides
from evalledger.projections.analyses.ranking.board import Board, Lead, Standing
from evalledger.projections.analyses.ranking.entrants import Entrants
from evalledger.projections.groups import grouped
from evalledger.projections.query import Query, ScoredRun
from evalledger.projections.scoring.figures import figure, filled
from evalledger.projections.scoring.instruments import Instrument
from evalledger.projections.scoring.items import summary_of
from evalledger.projections.scoring.quotas import draw_notes
from evalledger.projections.statistics.intervals import Summary
from evalledger.projections.statistics.ranks import two_sided

_NO_JUDGE = (
    "no judge counts for every subject. Choose fewer with --subject, or seat a judge from another "
    "company and fetch its grades with `judge STUDY --rules FILE`"
)


def rank_by_scores(query: Query, entrants: Entrants) -> Board:
    """Ranks subjects on one metric, by the judges who count for all of them."""
    metric, contexts = entrants.metric, entrants.contexts
    seated = [
        set(c.for_metric(metric).seating.counted if metric in c.by_any_panel else ())
        for c in contexts
    ]
    shared, every = set.intersection(*seated), set.union(*seated)
    runs = [query.measured(context.run) for context in contexts]
    if every - shared:
        runs = [replace(each, context=each.context.judged_by(shared, metric)) for each in runs]
    sides = grouped((each.run.subject.name, each) for each in runs)
    matcher = Matcher(query.snapshot, Sides(runs, (), (), ()), shared_only=False)
    standings = {
        subject: _standing(side, matcher, metric, entrants.unused.get(subject, ()))
        for subject, side in sides.items()
    }
    board = Board(metric, Instrument.of_metric(contexts[0], metric).id, contexts, standings)
    board = replace(board, judges=sorted(shared))
    if len(sides) == 1:
        alone = "no other subject was measured in the same way"
        return replace(board, reason=". ".join(filter(None, (alone, entrants.apart))))
    if every and not shared:
        return replace(board, reason=_NO_JUDGE)
    if any(context.run.lower_is_better(metric) for context in contexts):
        return replace(board, reason="lower is better for this metric, and ranks put higher first")
    if withheld := contexts[0].withheld(metric):
        return replace(board, reason=f"it needs rules that are withheld: {', '.join(withheld)}")
    rules = contexts[0].rules_for(metric)
    held = {subject for subject, side in sides.items() if _may_be_held(side, metric)}
    leads, unbounded = {}, False
    for a, b in combinations(sides, 2):
        found = difference(matcher.between(sides[a], sides[b]).match(metric), rules)
        unbounded |= found.worst is None
        b_leads, lead = lead_of(found)
        pair = (b, a) if b_leads else (a, b)
        leads[pair] = lead._replace(p=1.0) if pair[0] in held else lead
    notes = {
        "a ranking uses only the judges who count for every subject, so these scores leave out "
        f"{', '.join(sorted(every - shared))}": shared != every,
        f"a ceiling may hold down {', '.join(sorted(held))}, and nobody is shown to be worse than "
        "a subject that is held down": held,
        "missing scores could hide any difference, since the rules have no `scale`": unbounded,
        "the runs' items cannot be paired": matcher.pooled or matcher.by_row,
        f"other subjects are ranked apart. {entrants.apart}": entrants.apart,
    }
    return replace(board, leads=leads, notes=[note for note, applies in notes.items() if applies])


def lead_of(found: Difference) -> tuple[bool, Lead]:
    """Whether it is B that leads, and the evidence with every gap filled against the leader."""
    for_b, for_a = _p_ahead(found.worst, 1), _p_ahead(found.best, -1)
    delta = found.measured.mean
    b_leads = for_b < for_a if for_b != for_a else (delta or 0) > 0
    return b_leads, Lead(delta if b_leads else delta and -delta, min(for_a, for_b))


def _p_ahead(found: Summary | None, sign: int) -> float:
    if found is None or found.mean is None or found.reason:
        return 1.0
    ahead = sign * found.mean > 0 and sign * found.centre > 0
    return two_sided(found.centre, found.variance, found.df) if ahead else 1.0


def _standing(
    side: Sequence[ScoredRun], matcher: Matcher, metric: str, unused: Sequence[str]
) -> Standing:
    rules, method = side[0].context.rules_for(metric), side[0].method
    results, run = [result for each in side for result in each.of(metric)], side[0].run
    checklist = run.plan.full_marks is not None and metric not in run.scales
    found = figure(results, rules, method=method, all_or_nothing=checklist)
    estimate = found.estimate
    if len(side) > 1 and estimate == found.uncapped:
        # One item need not have the same id in each run.
        estimate = summary_of(
            [*matcher.items(side, metric).values()], rules, rules.bounds
        ).estimate()
    notes = _notes(side, unused)
    return Standing(estimate, [e.run.id for e in side], found.gaps, found.coverage, list(notes))


def _notes(side: Sequence[ScoredRun], unused: Sequence[str]) -> Iterator[str]:
    run = side[0].run
    if len(side) > 1:
        yield "its runs with the same model and settings count as repeats; --latest takes the last"
    if unused:
        yield "its runs that are unfinished, limited or set up otherwise are left out"
    yield from draw_notes(run, side[0].rules, weighted=True)
    if run.state != "finished":
        yield "its run is unfinished"


def _may_be_held(side: Sequence[ScoredRun], metric: str) -> bool:
    """Differences are between items' scores, which know nothing of a ceiling on the whole."""
    rules = side[0].context.rules_for(metric)
    if not rules.refusals:
        return False
    results = [result for each in side for result in each.of(metric)]
    cases = [results, *([filled(results, rules.bounds[0])] if rules.bounds else [])]
    return any(found.estimate != found.uncapped for found in (figure(c, rules) for c in cases))
