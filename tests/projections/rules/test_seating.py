from hashlib import sha256

import pytest

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import Party
from evalledger.projections.rules.panel import NOBODY, Panel, Seating, company_of, seat
from support.facts import SUBJECT, context, episode, panel, rules

JUDGES = panel(a="A", a2="a", own="s", t="T", u="U", own2="S")


@pytest.mark.parametrize(
    ("seats", "substitutes", "fields", "expected"),
    [
        ("a t", "u", {}, Seating(("a", "t"), {}, ())),
        ("a own", "own2 a2 t u", {}, Seating(("a", "t"), {"own": "t"}, ())),
        ("own own2", "t", {}, Seating(("t",), {"own": "t", "own2": None}, ())),
        ("a own", "t", {"recusal": "none"}, Seating(("a", "own"), {}, ())),
        (
            "a own own2",
            "a2 t",
            {"one_seat_per_company": False},
            Seating(("a", "a2", "t"), {"own": "a2", "own2": "t"}, ("a",)),
        ),
        ("x y", "", {}, Seating(("x", "y"), {}, ())),
    ],
)
def test_who_sits(seats, substitutes, fields, expected):
    under = rules(seats=seats.split(), substitutes=substitutes.split(), **fields)
    assert seat(under, SUBJECT, JUDGES) == expected


def test_what_each_judge_is_called():
    seating = seat(rules(substitutes=["t", "u"]), SUBJECT, panel(a="A", own="S", t="T", u="U"))
    assert [*map(seating.seat, ["a", "own", "t", "u"])] == [
        *("seated", "recused", "substitute", "unseated")
    ]
    assert (seating.called, seating.empty, NOBODY.short) == (("a", "t", "own"), (), False)
    assert Seating((), {"own": None}, (), short=True).empty == ("own",)


def test_judges_of_no_known_company_do_not_crowd_each_other():
    under = rules(recusal="same_model", seats=["s", "x"], substitutes=["y"])
    assert seat(under, SUBJECT, panel(s=None, x=None, y=None)).counted == ("x", "y")


@pytest.mark.parametrize(
    ("subject", "judge", "recused"),
    [
        (("s", "M"), ("j", "m"), True),
        (("s", "m"), ("s", "n"), False),
        (("s", "n"), ("s", "m"), False),
        (("M", None), ("j", "m"), True),
        (("s", "m"), ("M", None), True),
        (("s", None), ("j", "m"), False),
    ],
)
def test_the_same_model_is_known_by_its_id_or_else_by_any_name(subject, judge, recused):
    subject, judge = (Party(name=name, model=model) for name, model in (subject, judge))
    judges = Panel({judge.name: judge}, (judge.name,))
    assert bool(seat(rules(recusal="same_model"), subject, judges).recused) == recused
    assert not seat(rules(recusal="none"), subject, judges).recused


def test_recusal_by_company_needs_every_company():
    with pytest.raises(BadInput, match=r"none is known for s, b\."):
        seat(rules(seats=["a"], substitutes=["b"]), Party(name="s"), panel(a="A", b=None))
    assert seat(rules(), Party(name="s"), panel()) == NOBODY


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        *((pattern, True) for pattern in ("AB.CD", "a*", "*d", "a*c*d", "a*b*c*d", "*", "id")),
        *((pattern, False) for pattern in ("ab", "a*c", "a*x*d", "a*c*b*d", "a*b*x*d", "a..cd")),
    ],
)
def test_a_pattern_matches_a_whole_name_or_model_id(pattern, matches):
    party = Party(name="ab.cd", model="id", company="Declared")
    found = company_of(rules(companies={"Ruled": [pattern]}), party)
    assert found == ("Ruled" if matches else "Declared")


def test_an_exact_name_beats_a_pattern_and_two_patterns_are_refused():
    under = rules(companies={"A": ["a*"], "B": ["*b"], "C": ["ab"]})
    assert company_of(under, Party(name="ab")) == "C"
    with pytest.raises(BadInput, match="patterns of A and B"):
        company_of(under, Party(name="axb"))


def drawn(lot, names):
    return sorted(names, key=lambda name: sha256(f"{lot}/{name}".encode()).hexdigest())


@pytest.mark.parametrize("lot", "wxyz")
def test_a_pool_is_drawn_by_hash_and_the_next_in_line_substitutes(lot):
    first, second, third, _ = drawn(lot, "abcd")
    pool, under = panel(a="a", b="b", c="c", d="d"), rules(panel_size=2)
    assert seat(under, SUBJECT, pool, lot) == Seating((first, second), {}, ())
    rival = Party(name="s", company=first)
    assert seat(under, rival, pool, lot) == Seating((second, third), {first: third}, ())


@pytest.mark.parametrize(
    ("size", "apart", "short"),
    [(1, True, False), (2, True, False), (3, True, True), (3, False, False)],
)
def test_a_pool_with_too_few_companies_is_short(size, apart, short):
    under, pool = rules(panel_size=size, one_seat_per_company=apart), panel(a="A", b="A", c="C")
    assert seat(under, SUBJECT, pool) == Seating(("a", "b", "c"), {}, (), short)
    seating = seat(under, SUBJECT, pool, "lot")
    assert len(seating.counted) == size - short
    assert seating.empty == ("a seat of the pool",) * short


def test_each_episode_has_its_own_lot():
    under = context("abcdefg", panel_size=3)
    for plan, lot in [({}, "0/s/i/1/"), ({"repeat": 2, "condition": "c"}, "0/s/i/2/c")]:
        assert under.seating_for(episode(plan=plan).plan).counted == (*drawn(lot, "abcdefg")[:3],)
    assert under == context("abcdefg", panel_size=3)
    assert context("", panel_size=3).seating_for(episode().plan) == NOBODY


def test_a_substitute_of_no_known_company_can_join_those_of_a_known_one():
    under = rules(recusal="same_model", seats=["s", "x"], substitutes=["y"])
    assert seat(under, SUBJECT, panel(s="S", x="X", y=None)).counted == ("x", "y")


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        *(("OpenAI", other, True) for other in ("Open AI", "open-ai ", "\uff2fpenAI")),
        *[("Caf\u00e9", "Cafe\u0301", True), ("AI21", "AI2", False), ("+", "#", False)],
    ],
)
def test_a_company_is_known_however_it_is_spelled(one, other, same):
    assert bool(seat(rules(), Party(name="s", company=one), panel(a=other)).recused) == same
    assert bool(seat(rules(), SUBJECT, panel(a=one, b=other)).shared_companies) == same
