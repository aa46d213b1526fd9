"""Choices about draws and labels that can move a corrected score."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from evalledger.projections.analyses.calibration import REGRADED, Calibration
from evalledger.projections.audit.audited_run import AuditedRun
from evalledger.projections.audit.checks.base import Finding
from evalledger.projections.audit.checks.wording import mean_in_words
from evalledger.projections.audit.planned import episodes_without
from evalledger.projections.groups import grouped
from evalledger.projections.state.labels import Draw, GivenLabel, Labelling, read_labelling
from evalledger.projections.tables.layout import cell, first_few


def check(audited: AuditedRun) -> Iterator[Finding]:
    """Reports a second draw on any figure of the run, and the rest on rows of `calibration`."""
    snapshot, run = audited.query.snapshot, audited.run
    labelling = read_labelling(snapshot, run.id)
    # A corrected import is shuffled anew.
    before = [draw for id in run.replaces for draw in read_labelling(snapshot, id).draws]
    draws = sorted((*before, *labelling.draws), key=lambda draw: draw.entry.position)
    if audited.table != "calibration":
        if len(draws) > 1:
            yield _drawn_again(draws, "")
        return
    for metric in (metric for metric in audited.rows if metric in labelling.metrics):
        found = Calibration(audited.scored, metric, labelling)
        findings = [
            *_draws(found, draws),
            *_corrections(found),
            *_second_opinions(found),
            *_later_people(found),
            *_outside_the_draw(found),
            *_skipped(found),
            *_taken_out(audited, found),
        ]
        if found.regraded:
            findings.append(Finding("qualified", REGRADED))
        yield from (finding._replace(metric=metric) for finding in findings)


def _drawn_again(draws: Sequence[Draw], more: str) -> Finding:
    sizes = first_few([f"{draw.entry.event.size:,}" for draw in draws], 10)
    first, *others = (draw.entry.position for draw in draws)
    return Finding(
        "qualified",
        f"items were drawn for labels {len(draws)} times, with the sizes {sizes}{more}",
        first,
        author=first_few(dict.fromkeys(draw.entry.event.author for draw in draws)),
        other_positions=tuple(others),
    )


def _draws(found: Calibration, draws: Sequence[Draw]) -> Iterator[Finding]:
    if len(draws) > 1:
        first = _with(found, replace(found.labelling, draws=found.labelling.draws[:1]))
        own = bool(found.labelling.draws) and draws[0] is found.labelling.draws[0]
        more = f". The first gives {_in_words(first)}" if own else ", before and after a new import"
        yield _drawn_again(draws, more)._replace(effect=_effect(found, first) if own else None)


def _corrections(found: Calibration) -> Iterator[Finding]:
    own = [label for label in found.labelling.labels if label.metric == found.metric]
    histories = grouped(((label.episode, label.person), label) for label in own).values()
    changed = [each[-1] for each in histories if len({label.value for label in each}) > 1]
    if changed:
        # Each keeps its place in time, so that only its value differs.
        firsts = [each[-1]._replace(value=each[0].value, scale=each[0].scale) for each in histories]
        without = _keeping(found, firsts)
        message = f"labels that were changed: {len(changed):,}. The first give {_in_words(without)}"
        yield _about(changed, message, _effect(found, without))


def _second_opinions(found: Calibration) -> Iterator[Finding]:
    """Asking again only where the first label is unwelcome moves the mean one way."""
    episodes = grouped((label.episode, label) for label in found.of_draw).values()
    if len({len(labels) for labels in episodes}) > 1:
        fewest = min(map(len, episodes))
        in_order = (sorted(labels, key=lambda label: label.position) for labels in episodes)
        extra = {label for labels in in_order for label in labels[fewest:]}
        without = _keeping(found, [label for label in found.given if label not in extra])
        message = (
            f"some drawn episodes were labelled by more people than others. Without the "
            f"{len(extra):,} further labels, the rest give {_in_words(without)}"
        )
        yield _about(list(extra), message, _effect(found, without))


def _later_people(found: Calibration) -> Iterator[Finding]:
    """People can be added until the mean pleases. They always differ a little, which is none."""
    given = sorted(found.of_draw, key=lambda label: label.position)
    first = {label.episode: label.person for label in reversed(given)}
    if not (later := {label for label in given if label.person != first[label.episode]}):
        return
    without = _keeping(found, [label for label in found.given if label not in later])
    value, alone = found.corrected.estimate.value, without.corrected.estimate
    if value is None or alone.low is None or alone.high is None:
        return
    if not alone.low <= value <= alone.high:
        message = (
            f"each episode's first labeller alone gives {_in_words(without)}, and later people's "
            f"labels move it out of its interval, {cell(alone.low)} to {cell(alone.high)}"
        )
        yield _about(list(later), message, _effect(found, without))


def _outside_the_draw(found: Calibration) -> Iterator[Finding]:
    labelling = found.labelling
    own = (label for label in labelling.labels if label.metric == found.metric)
    if labelling.draws and (early := [each for each in own if not labelling.follows_a_draw(each)]):
        yield _about(early, f"labels that were known when the draw's size was set: {len(early):,}")
    elif chosen := list({*found.counted} - {*found.of_draw}):
        message = "labels that are not from a recorded draw, and may have been chosen to agree"
        yield _about(chosen, f"{message}: {len(chosen):,}")


def _skipped(found: Calibration) -> Iterator[Finding]:
    if found.skipped:
        corrected = found.corrected
        message = f"{found.skipped:,} of {len(found.asked):,} drawn episodes have no label"
        if corrected.worst is not None:
            ends = f"{cell(corrected.worst)} and {cell(corrected.best)}"
            message += f", which leaves the corrected score between {ends}"
        yield Finding("qualified", message, found.labelling.draws[-1].entry.position)


def _taken_out(audited: AuditedRun, found: Calibration) -> Iterator[Finding]:
    """A void moves the score by one item of all, but the corrected score by one of the draw."""
    scored = audited.scored
    episodes = episodes_without(audited.query.snapshot, audited.run, scored.episodes, ["voids"])
    without = replace(found, scored=replace(scored, episodes=episodes))
    if lost := without.asked - found.asked:
        labels = mean_in_words(without.answered.get(number) for number in lost)
        message = (
            f"{len(lost):,} of {len(without.asked):,} drawn episodes are void, and their mean "
            f"label is {labels}. With them the labels give {_in_words(without)}"
        )
        yield Finding("qualified", message, effect=_effect(found, without))


def _with(found: Calibration, labelling: Labelling) -> Calibration:
    return replace(found, labelling=labelling)


def _keeping(found: Calibration, own: Sequence[GivenLabel]) -> Calibration:
    """The same, with only these labels of its metric."""
    others = [label for label in found.labelling.labels if label.metric != found.metric]
    labels = sorted((*others, *own), key=lambda label: label.position)
    return _with(found, replace(found.labelling, labels=labels))


def _in_words(found: Calibration) -> str:
    value = found.corrected.estimate.value
    return "no corrected score" if value is None else f"a corrected score of {cell(value)}"


def _effect(found: Calibration, other: Calibration) -> float | None:
    value, without = found.corrected.estimate.value, other.corrected.estimate.value
    return None if value is None or without is None else value - without


def _about(labels: Sequence[GivenLabel], message: str, effect: float | None = None) -> Finding:
    first, *others = sorted({label.position for label in labels})
    people = first_few(sorted({label.person for label in labels}))
    return Finding("qualified", message, first, None, effect, people, other_positions=tuple(others))
