"""Means, rates and agreement with 95% intervals. See docs/explanation/statistics.md."""

from evalledger.projections.statistics.estimate import Agreement, Estimate
from evalledger.projections.statistics.means import mean_of_items, weighted_mean
from evalledger.projections.statistics.rates import rate
from evalledger.projections.statistics.reliability import agreement, icc

__all__ = ["Agreement", "Estimate", "agreement", "icc", "mean_of_items", "rate", "weighted_mean"]
