"""Each statistic in a line, for the place where the report first shows it."""

from collections.abc import Iterator

TERMS = {
    "interval": (
        "95% interval",
        "the range of values that the sample of items leaves plausible.",
    ),
    "worst": (
        "Worst, best",
        "the score if every episode without one had the lowest score, or the highest.",
    ),
    "coverage": (
        "n, coverage",
        "the number of items measured, and the share of planned episodes that were.",
    ),
    "icc": (
        "ICC",
        "how well judges agree on which answers are better: 1 is perfectly, and 0 is no better "
        "than chance. It is also low where the answers hardly differ.",
    ),
    "one_judge": (
        "Panel ICC, one judge",
        "the ICC of the judges' mean grade, and that of a single judge's grade.",
    ),
    "bands": ("Provisional bands", "words for ranges of scores. Their limits are not validated."),
    "alpha": (
        "Krippendorff's \N{GREEK SMALL LETTER ALPHA}, consistency, spread",
        "another measure like one judge's ICC; the panel's ICC if a harsh or lenient judge is "
        "forgiven; the mean distance between an episode's highest and lowest grade.",
    ),
    "kappa": ("Kappa", "how well judges agree with people: 1 is perfectly, and 0 is by chance."),
    "ranks": (
        "Best and worst rank",
        "the places that a subject could hold. With 95% confidence, all the ranges hold at once. "
        "Missing scores or votes count against whichever of two subjects leads.",
    ),
    "strength": (
        "Strength",
        "a rating from votes (Bradley-Terry). A lead of 1 means winning about 73% of them.",
    ),
    "p": (
        "Adjusted p",
        "the chance of so large a lead between equals, allowing for the number of pairs. At 0.05 "
        "or less, the two are told apart.",
    ),
    "noise": (
        "Baseline, noise",
        "the mean of the first runs, and how much their scores vary (a standard deviation).",
    ),
    "margin": (
        "Margin, detectable",
        "the smallest change that matters, and one that would be called drift four times in five.",
    ),
    "evidence": (
        "E-value",
        "the evidence for a lasting change, from all runs since the last reset. 1 is none, and "
        "an alarm needs at least 20.",
    ),
    "passes": (
        "pass@k, pass^k",
        "the chance that at least one of k tries at an item passes, and that all k do.",
    ),
    "correlation": (
        "Correlation",
        "how closely two things move together, from -1 (opposite) through 0 (not at all) to 1.",
    ),
    "origin": (
        "Origin, level",
        "who made the calls (run means evalledger itself), and whether the plan was registered, "
        "or also witnessed, before them.",
    ),
    "percentile": ("p50, p95", "half of the replies came within this many seconds, and 95%."),
}


class Explained:
    """The terms that one report has explained so far."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def new(self, *names: str) -> Iterator[tuple[str, str]]:
        """Each of these terms with its meaning, the first time that it is asked for."""
        for name in names:
            if name not in self._seen:
                self._seen.add(name)
                yield TERMS[name]
