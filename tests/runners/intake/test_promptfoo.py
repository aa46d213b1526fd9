"""promptfoo's named scores and failed graders, in the forms that its releases write."""

import json

import pytest


def result(number, *components, named=None, weights=None, test=None):
    passed = all(part["pass"] for part in components)
    grading = {"pass": passed, "componentResults": components, "namedScoreWeights": weights}
    return {
        "promptIdx": 0,
        "testIdx": number,
        "provider": {"id": "small-1"},
        "prompt": {"raw": "Hi", "label": "Hi"},
        "testCase": {"vars": {"q": str(number)}} | (test or {}),
        "response": {"output": "Hello"},
        "success": passed,
        "score": float(passed),
        "gradingResult": grading,
        "namedScores": named,
    }


def part(score, metric=None, kind="contains", reason="", **more):
    assertion = kind and {"type": kind, "metric": metric}
    return {"pass": score > 0, "score": score, "reason": reason, "assertion": assertion, **more}


def load(desk, results, **metrics):
    summary = {"version": 3, "prompts": [{"label": "Hi", "metrics": metrics}], "results": results}
    desk.load(desk.file(json.dumps({"results": summary}), "out.json"))
    return {row["metric"]: row for row in desk.rows("scores")}


INNER = [part(1, "tone"), part(0, "tone")]
A_SET = part(0.5, kind=None, componentResults=INNER, namedScores={"tone": 1})


@pytest.mark.parametrize(
    ("components", "total", "test", "mean"),
    [
        ([part(1, "tone")] * 3 + [part(0, "other")], 3, {}, 1),
        ([part(1, "{{ m }}"), part(0, "{{m | lower}}"), part(1, "{{ q }}")], 1, {}, 1 / 2),
        # A set is followed by copies of its members.
        ([A_SET, *INNER, part(1, "tone")], 2, {}, 2 / 3),
        # A set with the metric counts once, whatever its members have.
        (
            [A_SET, *INNER, part(1, "tone")],
            1.5,
            {"assert": [{"type": "assert-set", "metric": "tone"}, {"metric": "tone"}]},
            3 / 4,
        ),
        ([part(1, kind="javascript", namedScores={"tone": 0.4})] * 2, 0.8, {}, 0.4),
        ([], 0.7, {}, 0.7),
    ],
)
def test_a_named_score_without_weights_is_a_sum(desk, components, total, test, mean):
    test = test | {"vars": {"m": "tone", "q": "other"}}
    scores = load(desk, [result(0, *components, named={"tone": total}, test=test)])
    assert scores["tone"]["score"] == pytest.approx(mean)


def test_a_named_score_with_weights_is_a_mean_and_its_claim_is_weighted(desk):
    results = [
        result(n, *[part(score, "safety")] * 2, named={"safety": score}, weights={"safety": weight})
        for n, (score, weight) in enumerate([(1, 1)] * 8 + [(0, 10)] * 2)
    ]
    stated = {"namedScores": {"safety": 8, "derived": 3}, "namedScoresCount": {"safety": 20}}
    load(desk, results, **stated, namedScoreWeights={"safety": 28})
    (claim,) = desk.rows("claims")
    assert (claim["claimed"], claim["value"], claim["agrees"]) == (8 / 28, 0.8, False)
    assert "weights its tests" in claim["why"]


@pytest.mark.parametrize(
    ("total", "count", "why"),
    [
        (3, 4, "weights its tests"),
        (3, 2, "mean of each test's sum"),
        (2, 4, None),
        (1, 4, "own scores do not give its figure"),
    ],
)
def test_a_claim_is_explained_only_by_what_the_results_show(desk, total, count, why):
    results = [
        result(0, *[part(1, "tone")] * 3, named={"tone": 3}),
        result(1, part(0, "tone"), named={"tone": 0}),
    ]
    scores = load(desk, results, namedScores={"tone": total}, namedScoresCount={"tone": count})
    (claim,) = desk.rows("claims")
    assert (claim["claimed"], scores["tone"]["score"]) == (total / count, 0.5)
    assert why in claim["why"] if why else claim["agrees"]


FAILURES = [
    ("llm-rubric", "API error: 429 Too Many Requests"),
    ("llm-rubric", "API call error: Error: Request timed out after 300000 ms"),
    ("llm-rubric", "Bedrock API invoke model error: ThrottlingException"),
    ("llm-rubric", "No output"),
    ("llm-rubric", "llm-rubric produced malformed response - output must be string or object."),
    ("not-llm-rubric", "Could not perform remote grading: Error: 502"),
    ("model-graded-closedqa", "Model grader produced a malformed response:\nPerhaps"),
    ("factuality", "Factuality checker output did not match expected format: x"),
    ("g-eval", "LLM-proposed evaluation steps are not in JSON format: x"),
    ("similar", "Embedding not found"),
    ("answer-relevance", "No embedding"),
    ("classifier", "Unknown error fetching classification"),
    ("moderation", "Moderation API error: 500"),
    ("select-best", "Invalid select-best verdict: NaN"),
    ("webhook", "Webhook error: Webhook response status: 503"),
]
VERDICTS = [
    ("llm-rubric", "API error handling is missing from the answer."),
    ("llm-rubric", "No output format was followed."),
    ("llm-rubric", "The reply only says API error: 429"),
    ("javascript", "API error: the subject's call was refused"),
    ("javascript", "Custom function threw error: Unexpected token 'H' in JSON"),
]


def test_a_grader_s_failure_is_not_the_subject_s(desk):
    cases = enumerate(FAILURES + VERDICTS)
    load(desk, [result(n, part(1), part(0, None, kind, why)) for n, (kind, why) in cases])
    found = [row["status"] for row in desk.rows("measurements") if row["metric"] == "pass"]
    assert (found.count("not_measured"), found.count("measured")) == (len(FAILURES), len(VERDICTS))
