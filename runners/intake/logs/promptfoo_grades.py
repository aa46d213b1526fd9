"""What promptfoo's assertions gave: named scores, and graders that reached no verdict."""

import re
from collections.abc import Iterator, Sequence
from math import fsum, isclose
from statistics import fmean

from evalledger.ledger.events import ClaimRecorded
from evalledger.runners.intake.json import Json, name, number

# The assertions that call a model or a service. Any other's `reason` is about the subject.
_CALLS_OUT = re.compile(
    r"(not-)?(.+-rubric|model-graded-.+|context-.+|.+-relevance|similar(:.+)?|factuality|g-eval"
    r"|classifier|moderation|select-best|pi|webhook|trajectory:goal-success|promptfoo:redteam:.+)"
)
# Only some graders, in recent releases, set `graderError`. The others give the failure as their
# `reason`: either a message of their own or their provider's error, as it came.
_NO_VERDICT = re.compile(
    r"""
    (No\ output|No\ embedding|Embedding\ not\ found|No\ classification\ scores\ returned)\Z
    | Could\ not\ (extract\ (JSON|context-)|parse\ context-|perform\ remote\ grading)
    | (\S+|Model\ grader)\ produced\ (a\ )?malformed\ response
    | Error\ parsing\ output: | Unknown\ error\ fetching\ | Search\ rubric\ evaluation\ failed:
    | Factuality\ checker\ output\ did\ not | Invalid\ category\ value:
    | Invalid\ (select-best\ verdict|similarity\ score|moderation\ response)
    | LLM\ does\ not\ propose\ any | LLM-proposed\ evaluation
    # A provider's error. The colon sets it apart from a verdict that speaks of errors.
    | ([A-Z][\w.-]*\ ){0,3}(API|Webhook|Service|Vertex\ AI)\ ((call|response|invoke\ model)\ )?
      error(\ [0-9]{3})?:
    | (Malformed\ response\ data|Rate\ limit\ exceeded|Thread\ run\ failed):
    | Error\ calling\ [\w\ .-]+: | API\ returned\ invalid\ JSON\ response\ \( | Request\ aborted\Z
    | No\ output\ found\ in\ response: | API\ key\ not\ found\.\ Set
    """,
    re.VERBOSE,
)
_VARIABLE = re.compile(r"\{\{(.*?)\}\}")


def grader_failed(grading: Json | None) -> bool:
    """Whether a grader gave no verdict. promptfoo scores that as a failure, or a `not-` pass."""
    if not grading:
        return False
    if (grading.get("metadata") or {}).get("graderError"):
        return True
    if components := grading.get("componentResults"):
        # The reason of the whole is only that of the last part to fail.
        return any(map(grader_failed, components))
    kind = (grading.get("assertion") or {}).get("type")
    if kind and not _CALLS_OUT.fullmatch(kind):
        return False
    return bool(_NO_VERDICT.match(str(grading.get("reason"))))


def metric_name(named: str) -> str:
    """Name a named score's metric, apart from the built-in `pass` and `score`."""
    return f"{named} (named)" if named in ("pass", "score") else name(named)


def named_scores(result: Json) -> dict[str, float]:
    """Each named score as the mean of its assertions. A file without weights has their sum."""
    return {
        metric: value if metric in _weights(result) else value / _assertions(result, metric)
        for metric, value in _stated(result).items()
    }


def _stated(result: Json) -> dict[str, float]:
    given = (result.get("namedScores") or {}).items()
    return {metric: n for metric, value in given if (n := number(value)) is not None}


def _weights(result: Json) -> Json:
    return (result.get("gradingResult") or {}).get("namedScoreWeights") or {}


def _assertions(result: Json, metric: str) -> int:
    """How many scores were added up to give this one."""
    test = result.get("testCase") or {}
    variables = test.get("vars") or result.get("vars") or {}

    def count(grading: Json, declared: Sequence[Json]) -> int:
        parts, total = list(_unflattened(grading.get("componentResults") or ())), 0
        # A set's result may not say which assertion it is of, but the two lists are in step.
        in_step = declared if len(declared) == len(parts) else [{}] * len(parts)
        for part, assertion in zip(parts, in_step, strict=True):
            of_set = (part.get("metadata") or {}).get("assertionSet")
            own = of_set or part.get("assertion") or assertion
            if _renders_as(own.get("metric"), variables, metric):
                total += 1
            elif metric in (part.get("namedScores") or {}):
                total += count(part, assertion.get("assert") or ()) or 1
        return total

    return count(result.get("gradingResult") or {}, test.get("assert") or ()) or 1


def _unflattened(components: Sequence[Json]) -> Iterator[Json]:
    """promptfoo lists a component's own components again, right after it."""

    def verdicts(parts: Sequence[Json]) -> list[object]:
        return [(part.get("score"), part.get("reason")) for part in parts]

    at = 0
    while at < len(components):
        yield components[at]
        inner = components[at].get("componentResults") or ()
        at += 1
        if verdicts(components[at : at + len(inner)]) == verdicts(inner):
            at += len(inner)


def _renders_as(template: str | None, variables: Json, metric: str) -> bool:
    """A metric's name may be a template. What is more than one text variable matches anything."""
    if not template or template == metric:
        return template == metric
    pieces = _VARIABLE.split(template)
    values = (variables.get(expression.strip()) for expression in pieces[1::2])
    pieces[::2] = map(re.escape, pieces[::2])
    pieces[1::2] = (re.escape(value) if isinstance(value, str) else ".*" for value in values)
    return bool(re.fullmatch(re.sub(r"(\.\*)+", ".*", "".join(pieces)), metric))


def named_claims(stated: Json, results: Sequence[Json]) -> Iterator[ClaimRecorded]:
    """The figure that promptfoo shows for each name. A derived metric has no count, nor claim."""
    divisors = {**(stated.get("namedScoresCount") or {}), **(stated.get("namedScoreWeights") or {})}
    for metric, total in sorted(_stated(stated).items()):
        scored = [result for result in results if metric in _stated(result)]
        if divisor := number(divisors.get(metric)):
            yield ClaimRecorded(
                metric=metric_name(metric),
                statistic=_statistic(total / divisor, metric, scored),
                value=total / divisor,
                n=len(scored) or None,
                percent=False,
            )


def _statistic(claimed: float, metric: str, results: Sequence[Json]) -> str:
    """It is taken for a plain mean unless the results show it to be something else."""
    scores = [named_scores(result)[metric] for result in results]
    if not scores or isclose(claimed, fmean(scores)):
        return "mean"
    weights = [_weights(result).get(metric, _assertions(result, metric)) for result in results]
    if fsum(weights) and isclose(claimed, fmean(scores, weights)):
        return "weighted mean"
    # Early releases divide by the number of tests, so their figure can pass 100%.
    sums = fmean(_stated(result)[metric] for result in results)
    return "mean of each test's sum" if isclose(claimed, sums) else "mean"
