"""Whether two runs' scores under one metric's name measure the same thing."""

from evalledger.projections.scoring.context import ScoringContext


def added_grading(context: ScoringContext, metric: str) -> tuple[str, frozenset[str]] | None:
    """The added grader that counts in a metric, with the judges that recusal leaves it."""
    if (grader := context.run.grader_of(metric)) is None:
        return None
    own = context.for_metric(metric)
    return grader, frozenset(own.seating.counted if own.is_added else ())
