"""Reading the metrics' definitions back from a recorded rubric, and no other part of its text."""

from evalledger.runners.graders import behaviours
from evalledger.runners.graders.rubric import BEHAVIOUR_HEADING, METRICS_HEADING, Rubric


def metric_definitions(rubric: Rubric) -> dict[str, str] | None:
    """What each metric means, as the judges were told. None if the text can be cut in two ways.

    The definitions are recorded only within the text, where they must stay for its edition to.
    """
    if not rubric.metrics:
        return {}
    first, *others = rubric.metrics
    starts = [f"\n\n{METRICS_HEADING}\n- {first}: ", *(f"\n- {name}: " for name in others)]
    ends = [f"\n\n{BEHAVIOUR_HEADING} "] if rubric.follows_behaviour else []
    ends += [f"\n\n{behaviours.HEADING}\n- "] if rubric.behaviours else []
    text = rubric.text
    for end in ends:
        text, *after = text.split(end)
        if len(after) != 1:
            return None
    parts = []
    for start in starts:
        if text.count(start) != 1:
            return None
        before, _, text = text.partition(start)
        parts.append(before.strip())
    return dict(zip(rubric.metrics, [*parts[1:], text.strip()], strict=True))
