"""The padded interval by its definition, for expected values."""

from statistics import NormalDist, fmean, pstdev


def padded(scores, lowest, highest, tail=0.025):
    """A normal interval for the scores with one more at each end of their range."""
    more = [*scores, lowest, highest]
    reach = NormalDist().inv_cdf(1 - tail) * pstdev(more) / len(more) ** 0.5
    return max(fmean(more) - reach, lowest), min(fmean(more) + reach, highest)
