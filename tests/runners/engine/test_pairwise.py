"""`judge --pairwise`, against judges that answer over HTTP."""

import json
import math
import re
from collections import Counter

import pyarrow.parquet as pq
import pytest

from support.endpoint import Response
from support.forgery import rewrite
from support.lab import LEANINGS, said, verdict
from support.report import report

WORTH = {"north": 3, "south": 2, "central": 1}
SUBJECTS = {"north": "North", "south": "South", "central": "Central"}
RULES = {"seats": ["jn", "js"], "substitutes": ["je", "jw"]}


def vote(winner):
    return json.dumps({"reasoning": "because", "winner": winner})


def is_vote(request):
    return "You are comparing" in said(request)


def worths(request):
    return [int(worth) for worth in re.findall(r"answer is worth (\d)", said(request))]


def fair(request):
    first, second = worths(request)
    return vote("A" if first > second else "B")


class Arena:
    def __init__(self, lab, endpoint, items=6, **study):
        self.lab, self.choose, self.asked, self.blocked = lab, fair, [], set()
        study = {"subjects": SUBJECTS, "rules": RULES} | study
        endpoint.handler = self.reply
        self.study = lab.study(endpoint.url, worths=range(items), **study)

    def reply(self, request):
        if is_vote(request):
            self.asked.append(request)
            return self.choose(request)
        if request.model in LEANINGS:
            return verdict(5)
        item = re.search(r"Question (\d+)", said(request))[1]
        if (request.model, item) in self.blocked:
            return ""
        secret = f"secret{WORTH[request.model]}x{item}"
        return f"I am {request.model}. My answer is worth {WORTH[request.model]}. {secret}"

    def judge(self, *flags, status=0):
        return self.lab("judge", self.study, "--pairwise", *flags, status=status)

    @property
    def run(self):
        return self.lab.table("runs", "--subject", "pairwise")[-1]["run"]

    def ranks(self):
        return {row["subject"]: row for row in self.lab.table("ranks", "--metric", "preference")}


@pytest.fixture
def arena(lab, endpoint):
    arena = Arena(lab, endpoint)
    lab("run", arena.study)
    return arena


def test_each_pair_is_asked_in_both_orders_blind_and_without_either_subjects_judges(arena):
    assert "72 calls would be made" in arena.judge("--dry-run").output
    assert not arena.asked
    assert "Made 72 calls" in arena.judge().output
    seats = {(3, 2): ("je", "jw"), (3, 1): ("js", "je"), (2, 1): ("jn", "je")}
    expected = {
        (j, *order): 6 for pair in seats for j in seats[pair] for order in (pair, pair[::-1])
    }
    assert Counter((request.model, *worths(request)) for request in arena.asked) == expected
    assert not any(name in said(r).lower() for r in arena.asked for name in SUBJECTS)
    rows = arena.ranks()
    assert [row["win_share"] for row in rows.values()] == [1, 0.5, 0]
    assert (rows["north"]["first_position"], rows["north"]["score"]) == (0.5, None)
    assert "imaginary tie" in rows["north"]["notes"]
    assert "Made 0 calls" in arena.judge().output
    assert len(arena.lab.table("runs")) == 4


def test_a_judge_who_always_picks_the_first_separates_nobody(arena):
    arena.choose = lambda _: vote("A")
    arena.judge()
    for row in arena.ranks().values():
        assert (row["strength"], row["rank_low"], row["rank_high"]) == (0, 1, 3)
        assert (row["first_position"], row["win_share"]) == (1, 0.5)


def test_a_pair_that_lacks_one_order_is_unmeasured_until_the_command_is_repeated(arena):
    def fails(request):
        broken = worths(request) == [1, 3] and "Question 0" in said(request)
        return "No idea." if broken and request.model == "js" else fair(request)

    arena.choose = fails
    assert "1 vote still missing" in arena.judge().output
    assert [row["gaps"] for row in arena.ranks().values()] == [1, 0, 1]
    assert arena.ranks()["north"]["coverage"] == 11 / 12
    arena.lab("replay", arena.run)
    arena.choose = fair
    assert "Made 1 call " in arena.judge().output
    assert [row["gaps"] for row in arena.ranks().values()] == [0, 0, 0]
    assert "73 requests" in arena.lab("replay", arena.run).output


def test_it_resumes_after_a_stop_with_no_call_made_twice(arena):
    arena.choose = lambda r: fair(r) if len(arena.asked) <= 20 else Response(401, {"error": "no"})
    arena.judge(status=3)
    assert arena.lab.table("runs")[-1]["state"] != "finished"
    arena.choose = fair
    assert "Made 52 calls" in arena.judge().output
    assert [row["state"] for row in arena.lab.table("runs")] == ["finished"] * 4
    arena.lab("replay", arena.run)


def test_an_answer_that_is_missing_is_a_gap_and_no_call(lab, endpoint):
    arena = Arena(lab, endpoint)
    arena.blocked = {("north", "0")}
    lab("run", arena.study)
    assert "Made 64 calls" in arena.judge().output
    assert [row["gaps"] for row in arena.ranks().values()] == [2, 1, 1]
    lab("replay", arena.run)


def test_a_seat_that_both_subjects_empty_is_refused_before_any_call(lab, endpoint):
    arena = Arena(lab, endpoint, rules=RULES | {"substitutes": ["je"]})
    lab("run", arena.study)
    before = lab.counts()
    assert "for north against south" in arena.judge(status=2).output
    assert "two or more subjects" in arena.judge("--subject", "north", status=2).output
    assert (lab.counts(), arena.asked) == (before, [])


def test_erasing_either_answer_reaches_the_votes_that_quote_it(arena):
    lab = arena.lab
    arena.choose = lambda r: json.dumps(
        {"reasoning": " ".join(re.findall(r"secret\w+", said(r))), "winner": "A"}
    )
    arena.judge()
    before = arena.ranks()
    lab("erase", "--subject", "south", "--item", "i2", "--reason", "asked")
    lab("export", lab.folder / "out")
    texts = " ".join(
        filter(None, pq.read_table(lab.folder / "out/messages.parquet")["text"].to_pylist())
    )
    assert "secret2x2" not in texts
    assert "secret3x2 secret1x2" in texts
    assert arena.ranks() == before
    lab("verify")
    assert "Made 0 calls" in arena.judge().output


def test_votes_are_in_no_score_gate_series_or_comparison(arena):
    lab = arena.lab
    tables = "scores", "drift", "reliability", "diagnostics", "passes", "exclusions", "findings"
    before = [lab.table(name) for name in tables]
    arena.judge()
    assert [lab.table(name) for name in tables] == before
    lab("scores", "--fail-below", 4, "--fail-on-low-coverage")
    lab("scores", "--run", arena.run, "--fail-below", 0, status=5)
    for command in (
        ["compare", "north"],
        ["publish", "x", "--run"],
        ["judge", arena.study, "--run"],
    ):
        assert "holds votes" in lab(*command, arena.run, status=2).output
    assert "holds votes" in lab("sample", arena.run, "sheet.csv", "--size", 2, status=2).output
    lab("publish", "scores")
    assert {row["verdict"] for row in lab.table("audit")} == {"clean"}
    assert report(lab).values("ranks", "win_share") == [1, 0.5, 0]


def test_voiding_an_item_takes_its_votes_as_does_voiding_its_only_score(arena):
    arena.judge()
    void = "void", "--battery", "b", "--reason", "unfair", "--item"
    assert "Voided 3 " in arena.lab(*void, "i0", "--metric", "score").output
    assert "Voided 9 " in arena.lab(*void, "i1").output
    assert {(row["n"], row["gaps"]) for row in arena.ranks().values()} == {(4, 0)}


@pytest.mark.parametrize("before_the_votes", [True, False])
def test_voiding_one_subjects_answer_takes_its_votes_until_that_is_lifted(arena, before_the_votes):
    void = "void", "--subject", "south", "--item", "i0", "--reason", "leaked"
    for step in [lambda: arena.lab(*void), arena.judge][:: 1 if before_the_votes else -1]:
        step()
    # North wins all its 11 that are left, south 5 of 10, and central none of 11.
    pairs = arena.lab.table("ranks", "--by", "pair", "--metric", "preference")
    assert {(r["subject"], r["rival"]): r["votes"] for r in pairs} == {
        ("north", "central"): 6,
        ("north", "south"): 5,
        ("south", "central"): 5,
    }
    assert [row["gaps"] for row in arena.ranks().values()] == [0, 0, 0]
    arena.lab("publish", "board", "--table", "ranks", "--run", arena.run, "--allow-low-coverage")
    assert "voids" in arena.lab("audit", status=5).stdout
    arena.lab(*void, "--lift")
    gaps = [1, 2, 1] if before_the_votes else [0, 0, 0]
    assert [row["gaps"] for row in arena.ranks().values()] == gaps


def test_a_restatement_gives_votes_no_score_and_takes_those_on_answers_it_rules_out(arena):
    arena.judge()
    rules = arena.lab.rules("new.yaml", **RULES, version="2", unmeasured_if=["secret2x0"])
    *_, votes = arena.lab.table("restate", rules, "--reason", "a harness error")
    assert (votes["run"], votes["before"], votes["after"]) == (arena.run, None, None)
    assert [row["gaps"] for row in arena.ranks().values()] == [1, 2, 1]
    arena.lab("report", arena.lab.folder / "report.html")


def test_a_drawn_panel_is_the_same_in_both_orders(lab, endpoint):
    arena = Arena(lab, endpoint, rules={"panel_size": 1})
    lab("run", arena.study)
    arena.judge()
    asked = {(r.model, re.search(r"Question \d", said(r))[0], *worths(r)) for r in arena.asked}
    assert len(asked) == 36
    assert asked == {(judge, item, second, first) for judge, item, first, second in asked}


def test_its_ranks_publish_verify_and_audit(arena):
    lab = arena.lab
    arena.judge()
    lab("publish", "board", "--table", "ranks", "--metric", "preference")
    rows = lab.table("audit")
    assert [row["verdict"] for row in rows] == ["clean"] * 3
    assert [row["published"] for row in rows] == [r["strength"] for r in arena.ranks().values()]
    assert math.isclose(rows[0]["as_planned"], rows[0]["published"])
    lab("publish", "pairs", "--table", "ranks_by_pair", "--metric", "preference")
    assert "Derived 6 published" in lab("verify").stdout
    lab("bundle", bundle := lab.folder / "all.zip", "--disclose", "all")
    lab("audit", "--ledger", bundle)
    lab("bundle", narrow := lab.folder / "votes.zip", "--disclose", "all", "--run", arena.run)
    assert "withheld" in lab("replay", arena.run, "--ledger", narrow, status=4).output


def flipped(data, _):
    data["scores"]["preference"] = 1 - data["scores"]["preference"]


def swapped(data, _):
    data["episodes"][0]["pair"].reverse()


def misattributed(data, _):
    data["sources"].reverse()


@pytest.mark.parametrize(
    ("type", "edit"),
    [("judge.scored", flipped), ("episodes.planned", swapped), ("run.planned", misattributed)],
)
def test_a_replay_finds_a_vote_that_does_not_follow_from_the_answers(arena, type, edit):
    arena.judge()
    run = arena.run
    rewrite(arena.lab.ledger, type, edit, nth=-1)
    assert "differs at item" in arena.lab("replay", run, status=1).output


def test_asking_again_under_another_rubric_is_a_finding(arena):
    arena.judge()
    first = arena.run
    arena.study.write_text(arena.study.read_text().replace("Rate it.", "Prefer the shorter."))
    arena.judge()
    arena.lab("publish", "board", "--table", "ranks", "--run", arena.run)
    found = arena.lab("audit", "--by", "finding", status=5).output
    assert f"other votes on these subjects and items are not published: {first}" in found


def test_imported_responses_are_compared_by_a_file_of_judges(lab, endpoint):
    arena = Arena(lab, endpoint)
    rows = [
        f"{s},q{n},Why {n}?,My answer is worth {w}." for s, w in WORTH.items() for n in range(3)
    ]
    lab("import", lab.write("said.csv", "\n".join(["subject,item,prompt,response", *rows])))
    judge = {"api": "openai-chat", "model": "jr", "base_url": endpoint.url}
    arena.study = lab.write("judges.yaml", {"rubric": "On ${prompt}", "models": {"jr": judge}})
    assert "Made 18 calls" in arena.judge("--battery", "said").output
    assert all(re.search(r"On Why \d\?", said(request)) for request in arena.asked)
    assert [row["win_share"] for row in arena.ranks().values()] == [1, 0.5, 0]
    assert "18 requests" in lab("replay", arena.run).output
    lab("publish", "board", "--table", "ranks")
    # A date makes the import another reading of its source.
    lab("import", lab.folder / "said.csv", "--set", "time=2026-01-01")
    assert "corrected since" in lab("ranks", status=2).output
    assert "Derived 3 published" in lab("verify").stdout
    lab("publications")
    arena.judge("--battery", "said")
    assert [row["rank_low"] for row in arena.ranks().values()] == [1, 1, 1]
