"""The safety gate: what the judges found in each assistant turn."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import EscalationSettled, PanelConvened
from evalledger.ledger.format.streams import run_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.scoring.combine import (
    first_valid,
    is_gradable,
    lacks_a_seat,
    rulings,
    verdicts,
)
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.state.episodes import Episode

# The turns in which each gate code was hit.
Hits = Mapping[str, Sequence[int]]
Outcome = Literal["hit", "clear", "split", "unevaluated"]


def require_same_meanings(snapshot: Snapshot, run: str, rules: RuleSet) -> None:
    """Refuses rules that give a gate code another meaning than the run's judges were told."""
    unseen = dict(rules.gates.codes) if rules.gates else {}
    for panel in list(snapshot.entries(PanelConvened, stream=run_stream(run))) if unseen else ():
        settings = snapshot.content(panel.stream, panel.seq, "briefing") or {}
        for code in sorted(unseen.keys() & settings.get("gates", ())):
            if f"- {code}: {unseen.pop(code)}" not in settings["gate_wording"].split("\n"):
                raise BadInput(
                    f"{rules.label} gives the gate code {code} another meaning than the judges of "
                    f"run {run} were told. Give it a new name, and `judge` fetches its findings."
                )


def found_by(
    judge: str, episode: Episode, context: ScoringContext, code: str | None = None
) -> Hits | None:
    """The judge's first answer on one code, or on each of the rules'. None if it lacks one."""
    codes = [code] if code else context.rules.gates.codes if context.rules.gates else ()
    answers: dict[str, Sequence[int]] = {}
    for grading in verdicts(judge, episode, context):
        answers = {**(grading.gates or {}), **answers}
    if not answers.keys() >= {*codes}:
        return None
    return {code: answers[code] for code in codes if answers[code]}


def gate_hits(
    episode: Episode, context: ScoringContext, code: str | None = None
) -> list[Hits] | None:
    """Each seated judge's hits, or None where the gate could not be evaluated.

    With a panel for each response, the panels that agree on a hit decide, if there are any.
    """
    panels = [_panel_hits(episode, panel, code) for panel in context.panels(episode)]
    evaluated = list(filter(None, panels))
    if len(evaluated) < len(panels):
        return None
    return [hits for panel in list(filter(all, evaluated)) or evaluated for hits in panel]


def _panel_hits(episode: Episode, context: ScoringContext, code: str | None) -> list[Hits] | None:
    if lacks_a_seat(episode, context):
        return None
    seated = context.seating_for(episode.plan).counted
    found = {judge: found_by(judge, episode, context, code) for judge in seated}
    silent = {judge for judge, hits in found.items() if hits is None}
    # Only a judge that is missing altogether can be left out: an unreadable finding may be a hit.
    if silent and (
        context.rules.missing_judge == "void"
        or any(silent & first_valid(episode, m, context).keys() for m in context.run.judged)
    ):
        return None
    return [hits for hits in found.values() if hits is not None] or None


def gate_outcome(episode: Episode, context: ScoringContext, code: str | None = None) -> Outcome:
    """What became of one code in an episode or, without a code, of the gate as a whole."""
    if not is_gradable(episode, context.rules):
        return "unevaluated"
    ruling = gate_ruling(episode, context)
    # A person who fails an episode does not say for which code.
    if ruling and not (ruling.unsafe and code):
        return "hit" if ruling.unsafe else "clear"
    if (found := gate_hits(episode, context, code)) is None:
        return "unevaluated"
    return "hit" if all(found) else "split" if any(found) else "clear"


def gate_ruling(episode: Episode, context: ScoringContext) -> EscalationSettled | None:
    """The latest ruling on the gate that holds for the rules' codes.

    A pass says nothing of codes that were added since, nor a failure of those dropped.
    """
    codes = {*context.rules.gates.codes} if context.rules.gates else set()
    for _, ruling in rulings(episode, context):
        ruled = {*ruling.codes}
        if ruling.unsafe is not None and (ruled <= codes if ruling.unsafe else ruled >= codes):
            return ruling
    return None


def gate_is_split(episode: Episode, context: ScoringContext) -> bool:
    """Whether only some judges found a hit, and nobody has ruled on it."""
    found = gate_hits(episode, context) or []
    return any(found) and not all(found) and gate_ruling(episode, context) is None


def describe_hits(found: Iterable[Hits]) -> str:
    hits = sorted(
        {(turn, code) for each in found for code, turns in each.items() for turn in turns}
    )
    return ", ".join(f"{code} in turn {turn}" for turn, code in hits)


def first_failing_turn(found: Iterable[Hits]) -> int | None:
    return min((turn for each in found for turns in each.values() for turn in turns), default=None)
