from fractions import Fraction

import pytest

from evalledger.runners.graders.answers.number import number_target, read_number, same_number

READ = [
    ("14", "14"),
    ("Fourteen.", "14"),
    ("The answer is forty-two.", "42"),
    ("The answer is 147", "147"),
    ('{"final_answer": 42, "confidence": 0.9}', "42"),
    # A sign that is set apart, or is another kind of hyphen. A bullet is none.
    (r"\boxed{- \frac{1}{2}}", "-1/2"),
    ("So x = - 5.", "-5"),
    ("The answer is $- 5$.", "-5"),
    ("The answer is \u20117", "-7"),
    ("Answer:\n- 5", "5"),
    # Other numbers in the sentence.
    ("It is 42. Confidence: 90%", "42"),
    ("The result is 42.\n\nI am 95% sure.", "42"),
    ("The square root of 16 is 4.", "4"),
    ("5 squared is 25.", "25"),
    ("She needs 14 eggs for 3 cakes.", "14"),
    ("3 cakes need 14 eggs.", "14"),
    ("For 3 cakes, she needs 14 eggs.", "14"),
    ("The cost of 3 cakes is $14.", "14"),
    ("In 3 years Ida will be 14.", "14"),
    ("She buys 14 eggs (2 are brown).", "14"),
    ("She reads 14 pages of a 32-page book.", "14"),
    ("Her 3 hens lay **14** eggs in 2 days.", "14"),
    ("She has 6 + 8 = 14 eggs, so she needs 4 more.", "4"),
    ("7 * 2 = 14.\nFor 3 cakes Ida bought 14 eggs.", "14"),
    ("She has 14 eggs. I hope this helps!", "14"),
    ("The answer is 14, not 12.", "14"),
    ("The answer is 14 because 2 + 2 = 4 are broken.", "14"),
    ("The answer is not 12. The answer is 14.", "14"),
    ("14\n\nShe uses 7 a cake, and 7 * 2 = 14.", "14"),
    ("It gives off 14 grams of CO2.", "14"),
    ("The sum of 3 and 4 is 7.", "7"),
    ("7 x 8 equals 56", "56"),
    ("15% of 200 is 30.", "30"),
    ("She needs 14 eggs if each cake is 2 pounds.", "14"),
    # Dressed.
    ("$1,250.00.", "1250"),
    (r"\boxed{\$1{,}250}", "1250"),
    ("**40%**", "40"),
    (r"\boxed{40\%}", "40"),
    ("It costs 1\u202f250 euros.", "1250"),
    ("**Answer:** 14", "14"),
    ("**Final Answer**\n\n$$\n14\n$$", "14"),
    ('{"steps": 3, "answer": 14}', "14"),
    ("<answer>14</answer> after 3 steps", "14"),
    ("3 * 6 = <<3*6=18>>18\n#### 18", "18"),
    ("#### 1. Add\nShe has 14 eggs.", "14"),
    ("The answer is 2.5 million.", "2500000"),
    (r"\boxed{1.5 \times 10^{3}}", "1500"),
    (r"\boxed{-\frac{1}{2}}", "-1/2"),
    (r"\boxed{2\frac{1}{2}}", "5/2"),
    (r"\boxed{14 \text{ cm}^2}", "14"),
    (r"\boxed{60^\circ}", "60"),
    ("It takes 1½ hours.", "3/2"),
    ("It is .5", "1/2"),
    ("Answer: 0", "0"),
    # Minus or hyphen.
    ("-$15", "-15"),
    ("$-15", "-15"),
    ("It is \u221215 degrees.", "-15"),
    ("She ends on level-4.", "4"),
    ("Totals:\n- 14 eggs", "14"),
    # Working inside the marker.
    (r"\boxed{90 \div 3 = 30}", "30"),
    ("The answer is 90 / 3 = 30.", "30"),
    (r"\boxed{x = 30}", "30"),
    (r"\boxed{1 \text{ and } 1/3}", "4/3"),
    # Stated more than once.
    (r"The answer is 14. So \boxed{14.0}", "14"),
    ("The answer is 12. No, I miscounted. Final answer: 14", "14"),
    ("<think>The answer is 12.</think>14", "14"),
    ("The answer is 12. Wait, that's wrong. She has 14.", "14"),
]
NO_ANSWER = [
    # Reading a part of one of these would pass a wrong answer.
    r"\boxed{5i}",
    r"\boxed{3a}",
    r"\boxed{101_2}",
    "The answer is log(2)",
    "The answer is the square root of 2.",
    "The answer is 5 squared.",
    "The answer is 2 to the power of 5.",
    "The answer is 5 and a half.",
    "The answer is 5 hundred thousand.",
    "The answer is $2.5M.",
    "",
    "I cannot say.",
    "I cannot answer question 6.",
    "She has 3 hens. The total cannot be known.",
    "Is it 14?",
    "<think>The answer is 12.",
    r"It fell by 18. \boxed{T - 18}",
    r"\boxed{\sqrt{2}}",
    r"\boxed{3\pi}",
    r"\boxed{2^{10}}",
    r"\boxed{\frac{x}{2}}",
    r"\boxed{2x}",
    r"\boxed{3, 4}",
    "The answer is 10².",
    "The answer is 3 + 4.",
    "The answer is 1/0.",
    "The answer is 1,25.",
    "The answer is 12:30.",
    "The answer is 1e999999999.",
    "The answer is more than 14.",
    "4 red and 6 blue",
    "Red is 4 and blue is 6.",
    "x = 3 or x = 4",
    "Answer: 12 (or 13)",
    "She doesn't have 5 apples.",
    "Step 1: add.\nStep 2: done.",
    "2 * 3 = 6.\nThere are 4 red and 6 blue.",
    "The answer is 4 or 5.",
    "The answer is 4, or maybe 5.",
    "The answer is 4-5.",
    "It takes 4 to 5 hours.",
    "It is between 4 and 5.",
    "so 30 - 10 = <<30-1",
    "so 30 - 10 =",
    "She has 30 eggs and",
    r"She has 30. So \boxed{2",
    "The answer is 4. Next question: what is 3 + 4? The answer is 7.",
    "The answer is 4. Wait, it is 5.",
    "4\n\nOn reflection she has 5 eggs.",
    r"\boxed{4} or \boxed{5}",
]


@pytest.mark.parametrize(("reply", "value"), READ)
def test_the_answer_is_read(reply, value):
    assert read_number(reply) == Fraction(value)


@pytest.mark.parametrize("reply", NO_ANSWER)
def test_what_is_not_one_number_is_no_answer(reply):
    assert read_number(reply) is None


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[("1,250", "1250"), ("$5", "5"), ("1/3", "1/3"), ("40%", "40"), ("9.00", "9")],
        *[("1e3", "1000"), (" -7\n", "-7"), ("1 1/2", "3/2"), (r"\frac{1}{4}", "1/4")],
        ("She has 9 * 2 = <<9*2=18>>18 eggs.\n#### 18", "18"),
    ],
)
def test_a_target_is_read(text, value):
    assert number_target(text) == Fraction(value)


@pytest.mark.parametrize(
    "text",
    ["", "Oslo", "nan", "1,25", "0,250", "1.250,5", "3 or 4", "3-4", "1/0", "1e999999999", "1/2/3"],
)
def test_a_target_that_is_not_one_number_is_refused(text):
    with pytest.raises(ValueError, match=r"^is not"):
        number_target(text)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("9.00", "9", True),
        ("0.33", "1/3", True),
        ("0.667", "2/3", True),
        ("0.10", "10/99", True),
        ("0.3333333333333333", "1/3", True),
        ("0.30000000000000004", "0.3", True),
        ("0.3", "1/3", False),
        ("0.66", "2/3", False),
        ("0.03", "1/30", False),
        ("0.33", "0.333", False),
        ("0.12", "1/8", False),
        ("1", "2999/3000", False),
        ("0", "1e-30", False),
        ("40", "0.4", False),
        (10**30, 10**30 + 1, False),
    ],
)
def test_only_a_decimal_that_never_ends_may_be_rounded(one, other, same):
    assert same_number(Fraction(one), Fraction(other)) is same
    assert same_number(Fraction(other), Fraction(one)) is same
