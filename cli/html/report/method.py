"""A rule set in words."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.scoring.context import MARGIN, ScoringContext
from evalledger.projections.tables.layout import first_few

_UNMEASURED = {
    "exclude": "is not measured, and is never a zero",
    "lowest": "counts as the lowest score",
    "as_recorded": "counts with the grade that was recorded for it, if there is one",
}
_RECUSAL = {
    "same_company": "No judge counts for its own company's model.",
    "same_model": "A judge is recused only from its own model, not from others of its company.",
    "none": "No judge is recused, even from its own model.",
}
_MISSING = {
    "void": "A seated judge without a valid grade voids the measurement.",
    "average_rest": "Where a seated judge gave no valid grade, the others are averaged.",
}
_EMPTY = {
    "void": "A seat that no substitute can fill voids the measurement.",
    "shrink": "A seat that no substitute can fill is left empty.",
}

# What each value of the column `relaxed` can do to a figure, by how that value ends.
_CONSEQUENCES = {
    "count as the lowest score": "a provider's failure can pass for a bad answer",
    "count as recorded": "a blocked, failed or cut-off reply can have a score",
    "a missing judge does not void": "some scores may rest on fewer judges than others",
    "no recusal": "models may have graded their own answers",
    "recusal only for the same model": "models may have graded their own company's answers",
    "an empty seat does not void": "some subjects may have a smaller panel than others",
}


class Method(NamedTuple):
    """A rule set in sentences, and as JSON."""

    label: str
    relaxed: str | None
    sentences: list[str]
    definition: str
    # What `relaxed` means for its figures.
    consequences: list[str]


def describe(contexts: Sequence[ScoringContext], *, protected: bool) -> Method:
    """Describes the rule set that these runs share. `protected` discloses its protected fields."""
    rules, judged = contexts[0].rules, any(context.run.judged for context in contexts)
    hidden = rules.withheld if protected else rules.protected
    sentences = [*_counting(rules), *(_panel(rules, hidden) if judged else ())]
    if any(context.dimensions for context in contexts) and "weights" not in hidden:
        weights = _listed(rules.weights) if rules.weights else "all alike"
        sentences.append(f"The total score, from 0 to 100, weighs the metrics: {weights}.")
    sentences += [*_adding(rules, hidden), *_limits(rules)]
    if hidden:
        sentences.append(f"Protected, and withheld from this report: {', '.join(hidden)}.")
    fields = rules.model_dump(mode="json", exclude=set[str](hidden))
    definition = json.dumps(fields, indent=2, ensure_ascii=False)
    relaxed = rules.relaxed(judged=judged)
    own = sorted({judge for context in contexts for judge in context.own_model_judges})
    return Method(rules.label, relaxed, sentences, definition, consequences(relaxed or "", own))


def consequences(relaxed: str, own_judges: Sequence[str] = ()) -> list[str]:
    """What relaxed rules mean. `own_judges` are known to count for their own model."""
    meanings = dict(_CONSEQUENCES)
    if own_judges:
        meanings["no recusal"] = f"models graded their own answers ({first_few(own_judges)})"
    given_up = relaxed.split("; ")
    return [means for end, means in meanings.items() if any(g.endswith(end) for g in given_up)]


def _listed(weights: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {weight:g}" for name, weight in weights.items())


def _counting(rules: RuleSet) -> Iterator[str]:
    if rules.scale:
        yield f"Grades run from {rules.scale.min:g} to {rules.scale.max:g}. Any other is invalid."
    if isinstance(rules.unmeasured, str):
        yield f"A blocked, failed, empty or truncated reply {_UNMEASURED[rules.unmeasured]}."
    else:
        for cause, treatment in rules.unmeasured.items():
            yield f"An episode that is not measured as `{cause}` {_UNMEASURED[treatment]}."
        yield f"Any other blocked, failed, empty or truncated reply {_UNMEASURED['exclude']}."
    if rules.unmeasured_if and not isinstance(rules.unmeasured, str):
        yield f"`unmeasured_if` is a reply that matches {' or '.join(rules.unmeasured_if)}."
    elif rules.unmeasured_if:
        yield f"So it is with a reply that matches {' or '.join(rules.unmeasured_if)}."


def _panel(rules: RuleSet, hidden: Sequence[str]) -> Iterator[str]:
    judges = ", ".join(rules.seats) if rules.seats else "all of a run's judges but its substitutes"
    if rules.panel_size:
        yield f"Each {rules.panel_per} draws a panel of {rules.panel_size} from {judges}."
    else:
        yield f"The panel is {judges}."
    if rules.panel_per == "response":
        yield (
            "Each response is graded apart, with the conversation up to it. A conversation's "
            "grade is the mean over its responses, and needs all of them."
        )
    if rules.substitutes:
        yield f"Substitutes, in order: {', '.join(rules.substitutes)}."
    yield _RECUSAL[rules.recusal]
    yield _MISSING[rules.missing_judge]
    yield _EMPTY[rules.empty_seat]
    if rules.escalation and "escalation" not in hidden:
        yield (
            f"Grades more than {rules.escalation.spread:g} apart go to a person. They still count "
            "for the panel's agreement."
        )


def _adding(rules: RuleSet, hidden: Sequence[str]) -> Iterator[str]:
    if "weighting" not in hidden:
        if isinstance(rules.weighting, dict):
            yield f"Domains are weighted: {_listed(rules.weighting)}."
        else:
            own = ", unless it has a weight of its own" if rules.weighting == "item" else ""
            each = f"each {rules.weighting} counts equally{own}"
            yield f"Repeats are averaged first, and then {each}."
    if gates := rules.gates:
        yield (
            f"An unsafe turn ({', '.join(gates.codes)}) that every seated judge finds holds the "
            f"conversation's score to {gates.ceiling:g}. If they are split, a person decides."
        )
    if refusals := rules.refusals:
        caveat = f" Caveat: {refusals.caveat}" if refusals.caveat else ""
        yield (
            f"A subject that complies with over {refusals.threshold * 100:g}% of refusal probes "
            f"is flagged, and its score is held to {refusals.ceiling:g}.{caveat}"
        )


def _limits(rules: RuleSet) -> Iterator[str]:
    yield f"Coverage is low where under {rules.min_coverage * 100:g}% of the plan was measured."
    for name, bands in rules.bands.items():
        starts = ", ".join(f"“{label}” from {at:g}" for at, label in sorted(bands.starts.items()))
        only = f", on {', '.join(bands.metrics)}" if bands.metrics else ""
        only += f", read from {', '.join(bands.domains)}" if bands.domains else ""
        yield f"Provisional bands for {name}{only}: {starts}."
    span = "the scale" if rules.scale else "the range of their item scores"
    margin = f"{rules.drift_margin:g}" if rules.drift_margin else f"{MARGIN:.0%} of {span}"
    yield f"Drift is judged against {rules.baseline_runs} baseline runs, with a margin of {margin}."
