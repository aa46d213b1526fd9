"""Votes from elsewhere, and the strengths that follow from them."""

import csv
import math

import choix
import pytest

HEADER = "item,model_a,model_b,winner"


def imported(lab, *rows, flags=(), header=HEADER, status=0):
    return lab("import", lab.write("votes.csv", "\n".join([header, *rows])), *flags, status=status)


def by_subject(lab, column):
    return {row["subject"]: row[column] for row in lab.table("ranks")}


def test_winners_as_people_write_them(lab):
    first = ["model_a", "A", "Model A", "OAK", "a", "left"]
    ties = ["tie", "tie (bothbad)", "Tie", "both_bad"]
    imported(lab, *(f"{n},oak,elm,{w}" for n, w in enumerate([*first, *ties, "model_b", "elm"])))
    # 6 wins and 4 ties in 12 are odds of 2 to 1.
    assert by_subject(lab, "win_share") == pytest.approx({"oak": 2 / 3, "elm": 1 / 3})
    assert by_subject(lab, "strength")["oak"] == pytest.approx(math.log(2) / 2)
    assert by_subject(lab, "first_position")["elm"] == pytest.approx(2 / 3)
    assert lab.table("scores") == lab.table("drift") == []


def test_subjects_called_a_and_b_are_told_from_positions_by_the_other_rows(lab):
    assert "both a subject's name and" in imported(lab, "1,B,A,A", "2,A,B,A", status=2).output
    imported(lab, "1,B,A,A", "2,A,C,C", "3,B,C,tie")
    assert by_subject(lab, "win_share") == {"C": 0.75, "A": 0.5, "B": 0.25}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["1,oak,elm,A", "1,fir,yew,B"], "2 groups with no vote between them"),
        (["1,oak,elm,A", "1,oak,yew,"], "elm, oak; yew"),
        (["1,oak,elm,A", "2,oak,elm,fir"], "line 3, column 'winner': 'fir' is no winner"),
        (["1,oak,elm,1"], "is no winner"),
        (["1,oak,elm,A", "2,fir,Oak,A"], "differs only in case"),
        (["1,oak,,A"], "it is blank"),
        (["n/a,oak,elm,A"], "column 'item': it is n/a"),
        (["1,oak,oak,A"], "no row has a winner"),
    ],
)
def test_bad_votes_are_refused_and_nothing_is_written(lab, rows, cause):
    assert cause in imported(lab, *rows, status=2).output
    assert not (lab.folder / "ledger.db").exists()


def test_a_missing_column_is_named(lab):
    refused = imported(lab, "1,oak,elm,A", header="item,model_a,model_b,choice", status=2)
    assert "--column winner=HEADER" in refused.output


def test_other_headers_take_flags_and_items_are_never_assumed(lab):
    header, flags = "question,x,y,best", ["--column=model_a=x", "--column=model_b=y"]
    flags.append("--column=winner=best")
    refused = imported(lab, "1,oak,elm,A", header=header, flags=flags, status=2)
    assert "--column item=HEADER" in refused.output
    rows = "1,oak,elm,A", "1,oak,elm,B", "2,oak,elm,A"
    imported(lab, *rows, header=header, flags=[*flags, "--column=item=question"])
    assert by_subject(lab, "n") == {"oak": 2, "elm": 2}


def test_the_same_votes_in_another_order_are_the_same_run(lab):
    rows = ["1,oak,elm,A", "1,oak,elm,tie", "2,elm,oak,A"]
    imported(lab, *rows)
    assert "Already recorded" in imported(lab, *rows[::-1]).output


@pytest.mark.parametrize(("blank", "worst"), [(2, 1), (20, 2)])
def test_missing_votes_count_against_the_leader(lab, blank, worst):
    winners = ["A"] * 27 + ["B"] * 3 + [""] * blank
    imported(lab, *(f"{n},oak,elm,{winner}" for n, winner in enumerate(winners)))
    assert by_subject(lab, "strength")["oak"] == pytest.approx(math.log(9) / 2)
    assert by_subject(lab, "rank_high")["oak"] == worst
    lab("publish", "board", "--table", "ranks", "--allow-low-coverage")
    lab("verify")
    assert "origin" in lab("audit", status=5).output


def test_real_votes_give_the_strengths_of_choix(lab, public_data):
    path = public_data / "answers/pairwise.csv"
    with path.open() as file:
        votes = list(csv.DictReader(file))
    names = sorted({vote[side] for vote in votes for side in ("model_a", "model_b")})
    wins = []
    for vote in votes:
        a, b = names.index(vote["model_a"]), names.index(vote["model_b"])
        # A win counts twice, so that a tie can be one win for each.
        wins += {"model_a": [(a, b)] * 2, "model_b": [(b, a)] * 2}.get(
            vote["winner"], [(a, b), (b, a)]
        )
    lab("import", path)
    expected = dict(zip(names, choix.ilsr_pairwise(len(names), wins, tol=1e-12), strict=True))
    assert by_subject(lab, "strength") == pytest.approx(expected, abs=1e-8)
