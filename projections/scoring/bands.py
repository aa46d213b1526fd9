"""The provisional bands of a figure, each read from the whole of it or from chosen domains."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evalledger.projections.rules.rule_set import Bands, RuleSet
from evalledger.projections.scoring.figures import Figure, figure, worst_and_best
from evalledger.projections.scoring.items import Results, as_listed
from evalledger.projections.statistics.intervals import UNBOUNDED, Range


class Band(NamedTuple):
    """One scheme, and the score that it is read from."""

    name: str
    scheme: Bands
    score: float | None
    # Where there are gaps, what the score could be with them filled.
    ends: Range | None = None
    # Chosen domains in which nothing was measured.
    absent: Sequence[str] = ()


def read_bands(
    results: Results, found: Figure, metric: str, rules: RuleSet, *, weighted: bool = True
) -> list[Band]:
    """The schemes that apply to a figure, which is `found` from these results."""
    schemes = {n: s for n, s in rules.bands.items() if s.metrics is None or metric in s.metrics}
    if not schemes:
        return []
    whole = _read(results, found, rules, weighted=weighted)
    return [
        _of_domains(Band(name, scheme, None), results, found, rules, weighted=weighted)
        if scheme.domains
        else Band(name, scheme, *whole)
        for name, scheme in schemes.items()
    ]


def _read(
    results: Results, found: Figure, rules: RuleSet, *, weighted: bool
) -> tuple[float | None, Range | None]:
    if not found.gaps or (score := found.estimate.value) is None:
        return found.estimate.value, None
    ends = worst_and_best(results, found, rules, weighted=weighted)
    # Without a range, the missing scores could be anything.
    return score, (ends[0].value or 0, ends[1].value or 0) if ends else UNBOUNDED


def _of_domains(
    band: Band, results: Results, whole: Figure, rules: RuleSet, *, weighted: bool
) -> Band:
    """As if the run had only these domains, but under any ceiling that holds the whole down."""
    chosen = band.scheme.domains or ()
    own = [each for each in results if as_listed(each[0].plan.domain, chosen) in chosen]
    measured = {as_listed(e.plan.domain, chosen) for e, m in own if m.score is not None}
    if absent := [name for name in chosen if name not in measured]:
        # A single domain's row, or a slice's, is not expected to have them all.
        return band._replace(absent=absent if weighted else ())
    uncapped = rules.model_copy(update={"refusals": None})
    part = figure(own, uncapped, weighted=weighted)
    if part.weights and not any(part.weights.values()):
        # Domains that are kept out of the score can still have a band.
        part, weighted = figure(own, uncapped, weighted=False), False
    score, ends = _read(own, part, uncapped, weighted=weighted)
    if score is not None and rules.refusals and whole.probes and whole.probes.flagged:
        ceiling = rules.refusals.ceiling
        score, ends = min(score, ceiling), ends and (min(ends[0], ceiling), min(ends[1], ceiling))
    return band._replace(score=score, ends=ends)


def describe_bands(bands: Sequence[Band]) -> str | None:
    """Names the provisional band in each scheme."""
    labels = [
        f"{name}: {label}"
        for name, scheme, score, *_ in bands
        if score is not None and (label := scheme.label(score)) is not None
    ]
    return f"{', '.join(labels)} (provisional)" if labels else None


def band_notes(bands: Sequence[Band]) -> Iterator[str]:
    """Says which schemes lack a domain, and in which the gaps leave more than one band open."""
    for name, scheme, _, ends, absent in bands:
        if absent:
            yield f"it has no {name}, since nothing was measured in {absent[0]}"
        elif ends:
            low, high = ends
            inside = (start for start in scheme.starts if low < start < high)
            if len({scheme.label(score) for score in (low, *inside, high)}) > 1:
                span = f"{scheme.label(low) or 'no band'} to {scheme.label(high)}"
                yield f"its missing scores leave the {name} open, from {span}"
