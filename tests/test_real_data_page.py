"""Our scorers on public replies, against the sources' own scores and the replies' own brackets."""

import csv
import json
import re
from collections import defaultdict
from statistics import mean

import pytest

from support.manual import ROOT, commands, follow

PAGE = "docs/explanation/real-data.md"
PRIMES = "drift/PRIME_FULL_EVAL.csv"
MARCH = "openaichat/gpt-3.5-turbo-0301"
# In the order of the page's table. The first four are in the figures of arXiv 2307.09009's
# repository, and the others in the logs' own results.
PUBLISHED = {
    "openaichat/gpt-4-0314": 0.840,
    "openaichat/gpt-4-0613": 0.511,
    MARCH: 0.496,
    "openaichat/gpt-3.5-turbo-0613": 0.762,
    "anthropic/claude-sonnet-4-0": 1.0,
    "google/gemini-2.5-flash-lite": 0.7,
}


@pytest.fixture(scope="module")
def graded(tmp_path_factory, public_data):
    """Our scores and the sources', each by subject and item."""
    folder = tmp_path_factory.mktemp("real-data")
    for pattern in (PRIMES, "inspect/data_arc_sonnet.json", "inspect/*_popularity_CzDP*.eval"):
        (file,) = public_data.glob(pattern)
        (folder / file.name).symlink_to(file)
    *_, rows = follow([*commands(PAGE), "evalledger measurements --format json"], folder)
    ours, theirs = defaultdict(dict), defaultdict(dict)
    for row in json.loads(rows):
        (ours if row["metric"] == "ours" else theirs)[row["subject"]][row["item"]] = row["score"]
    return ours, theirs


def test_the_sources_own_rules_give_their_published_scores(graded):
    _, theirs = graded
    assert {name: mean(each.values()) for name, each in theirs.items()} == pytest.approx(PUBLISHED)


def test_we_agree_with_the_sources_on_every_row_but_those_of_gpt_3_5(graded):
    ours, theirs = graded
    assert [name for name in PUBLISHED if ours[name] == theirs[name]] == [
        name for name in PUBLISHED if "gpt-3.5" not in name
    ]


def test_a_reply_with_one_answer_in_brackets_is_scored_by_it(graded, public_data):
    ours, _ = graded
    expected = {}
    with (public_data / PRIMES).open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if len(said := set(re.findall(r"\[(yes|no)\]", row["answer"].lower()))) == 1:
                expected[row["model"], row["id"]] = said == {row["ref_answer"].lower()}
    # It takes its "[No]" back in words: "The correct answer is: 16997 is a prime number."
    expected[MARCH, "934"] = False
    assert len(expected) > 3500
    assert [(name, n) for (name, n), right in expected.items() if ours[name][n] != right] == []


def test_the_pages_table_is_current(graded):
    ours, theirs = graded
    page = (ROOT / PAGE).read_text("utf-8")
    shown = re.findall(r"\| ([\d,]+) \| ([\d.]+) \| ([\d.]+) \| (\d+) \|$", page, re.M)
    assert shown == [
        (
            f"{len(ours[name]):,}",
            f"{published:.3f}",
            f"{mean(ours[name].values()):.3f}",
            str(sum(score != theirs[name][item] for item, score in ours[name].items())),
        )
        for name, published in PUBLISHED.items()
    ]
