"""No reply makes a reader raise or hang."""

import random

import pytest

from evalledger.runners.graders.answers.choice import read_choice
from evalledger.runners.graders.answers.exact import read_exact
from evalledger.runners.graders.answers.number import read_number

PIECES = [
    *'19.,-/=([{}])*$"\n A²½٣İ\u017f\x00\ud800',
    *("1 ", " 000", "**", "<<", "e9", " or ", "A. ", "is (B) ", "is ", "Yes, ", "#### ", "\\frac{"),
    *("\\boxed{", "\\text{", "<answer>", "Answer: ", "final answer is ", " thou\u017fand", "(ab"),
]


def read(reply):
    return read_number(reply), read_choice(reply, ["Rome", "1", ""]), read_exact(reply)


def test_any_mixture_is_read_alike_with_either_line_ending():
    chance = random.Random(0)
    for _ in range(2000):
        reply = "".join(chance.choices(PIECES, k=chance.randrange(12)))
        assert read(reply) == read(reply.replace("\n", "\r\n"))


@pytest.mark.parametrize("piece", PIECES, ids=ascii)
def test_the_answer_is_found_after_a_long_loop(piece):
    loop = piece.replace("final ", "") * (50_000 // len(piece))
    read(loop)
    assert read(f"{loop}\n\nSo.\nFinal answer: 1") == (1, "B", "1")
