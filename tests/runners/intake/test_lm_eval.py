"""Samples of lm-evaluation-harness that do not name their filter, as up to 0.4.5, or are cut."""

import json

import pytest

STAMP = "2026-01-05T10-00-00.000001"
RESULTS = {"exact_match,strict": 0.5, "exact_match,flexible": 1.0}


def log(desk, results, lines, **config):
    fixed = {"doc": {}, "arguments": [["2+2?", {}]], "resps": [["4"]]}
    samples = ({"doc_id": id, **fixed, "exact_match": score} for id, score in lines)
    desk.file("\n".join(map(json.dumps, samples)), f"samples_sums_{STAMP}.jsonl")
    head = {"results": {"sums": results}, "versions": {}, "configs": {"sums": config}}
    return desk.file(json.dumps(head | {"model_name": "m"}), f"results_{STAMP}.json")


def claims(desk):
    return set(desk.cells("claims", "metric", "value", "agrees"))


@pytest.mark.parametrize(
    "lines",
    [[(0, 1), (1, 0), (0, 1), (1, 1)], [(0, 1), (0, 1), (1, 0), (1, 1)]],
    ids=["one process", "a process for each document"],
)
def test_each_filter_has_its_own_lines(desk, lines):
    desk.load(log(desk, RESULTS, lines))
    assert claims(desk) == {("exact_match,strict", 0.5, True), ("exact_match,flexible", 1, True)}


def test_the_order_of_filters_outlasts_sorted_keys(desk):
    results, lines = dict(sorted(RESULTS.items())), [(0, 1), (1, 0), (0, 1), (1, 1)]
    desk.load(log(desk, results, lines, filter_list=[{"name": "strict"}, {"name": "flexible"}]))
    assert claims(desk) == {("exact_match,strict", 0.5, True), ("exact_match,flexible", 1, True)}


def test_a_lone_filter_s_scores_meet_its_claim(desk):
    desk.load(log(desk, {"exact_match,get-answer": 0.5}, [(0, 1), (1, 0)]))
    assert claims(desk) == {("exact_match,get-answer", 0.5, True)}


def test_documents_that_the_samples_lack_count_against_coverage(desk):
    lines = [(0, 1), (2, 0)]
    huge = log(desk, {"exact_match,none": 0.5, "sample_len": 10**12}, lines)
    assert "the limit is 1,000,000" in desk.refusal(huge)
    desk.load(log(desk, {"exact_match,none": 0.5, "sample_len": 5}, lines))
    columns = ("score", "measured", "planned", "low_coverage")
    assert desk.cells("scores", *columns) == [(0.5, 2, 5, True)]


def test_more_lines_than_filters_must_agree(desk):
    path = log(desk, RESULTS, [(0, 1), (0, 1), (0, 0)])
    assert "two values for exact_match,strict" in desk.refusal(path)
