import pytest

from evalledger.runners.graders.answers.choice import choice_target, read_choice

CITIES = ["Rome", "Bern", "Oslo", "St. Gallen"]


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        *[(reply, "C") for reply in ("C", "c", "c)", "(c)", "C.", "[C]", "Option C", "C) Oslo")],
        ("**(C)**", "C"),
        (r"\(\boxed{C}\)", "C"),
        (r"\boxed{\text{(C) }42}", "C"),
        ("The answer is:\nC. Oslo", "C"),
        ("ANSWER: C", "C"),
        ("Answer - C", "C"),
        ("**Answer**: c", "C"),
        ('{"answer": "C"}', "C"),
        ("C\n\nA. Rome is too far south.\nB. Bern is inland.", "C"),
        ("C, because it is furthest north.", "C"),
        ("The answer is I. Rome", "I"),
        ("The answer is A because it is south.", "A"),
        ("The answer is C, and I am sure.", "C"),
        ("The answer is (C), and (B) is wrong.", "C"),
        ("The answer is not (B). The answer is (A).", "A"),
        ("Not listed, but the closest is (D).", "D"),
        ("The likely cause is H. Anaemia, unlike option B.", "H"),
        ("Option A is incorrect. Option C is correct.", "C"),
        ("I would choose C.", "C"),
        (r"So x = \boxed{42}. The answer is (C).", "C"),
        ("The answer is (D). No: I misread. The final answer is (A).", "A"),
        ("<think>The answer is (D).</think>\nA", "A"),
    ],
)
def test_the_letter_is_read(reply, letter):
    assert read_choice(reply, ()) == letter


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I cannot answer",
        "Answer: I cannot tell.",
        "The answer is (Incomplete data)",
        "21 °C",
        "A. Rome is wrong.",
        "A: B",
        "A plant grows",
        "The answer is a plant.",
        "Answer: A plant grows.",
        "The answer is H2O.",
        "The work is F * d.",
        "(None of the above)",
        "The answer is not (B).",
        "I don't think it is (B).",
        "I don't think the answer is (B).",
        "If the answer is (B), then Bern is a port.",
        "The answer is (B) or (C).",
        "The answer is B or C",
        "The answer is (B, C).",
        "The answer is B/C.",
        "The answer is (B) Bern or (C) Oslo.",
        "Either B or C is correct.",
        "A. Rome\nB. Bern\nC. Oslo",
        "Answer:\nA. Rome\nB. Bern\nC. Oslo",
        "The answer is (D). Next question… The answer is (A).",
        "The answer is (D). Actually, it's (A).",
        "B\n\nThe answer is (C).",
    ],
)
def test_what_is_not_one_letter_is_no_answer(reply):
    assert read_choice(reply, ()) is None


@pytest.mark.parametrize(
    ("reply", "choices", "letter"),
    [
        ("oslo.", CITIES, "C"),
        ("The answer is **Oslo**, because it is north of Rome.", CITIES, "C"),
        ("The capital of Norway is Oslo.", CITIES, "C"),
        ("Answer: St. Gallen", CITIES, "D"),
        ("C. Oslo", CITIES, "C"),
        ("B. Oslo", CITIES, None),
        ("A\nB\nC\nD", CITIES, None),
        ("Answer: (A) (C)", CITIES, None),
        ("Answer: A; C", CITIES, None),
        ("Answer: A; C is in Norway.", CITIES, "A"),
        ("The answer is (E).", CITIES, None),
        ("Oslo or Bern", CITIES, None),
        ("It is not Oslo.", CITIES, None),
        ("Oslo", ["Oslo", "Oslo"], None),
        ("The answer is B cells.", ["B cells", "T cells"], "A"),
        ("The answer is B.", ["B", "O"], "B"),
        ("The answer is (A).", ["O", "A"], "A"),
        ("The answer is (None of the above)", ["Rome", "None of the above"], "B"),
        (r"\boxed{42}", ["-42", "42"], "B"),
    ],
)
def test_the_choices_limit_the_letters_and_lend_their_texts(reply, choices, letter):
    assert read_choice(reply, choices) == letter


@pytest.mark.parametrize(
    ("text", "choices", "numbered_from", "letter"),
    [
        ("b", CITIES, None, "B"),
        (" (B) ", (), None, "B"),
        ("Oslo", CITIES, None, "C"),
        ("2", CITIES, 0, "C"),
        ("2", CITIES, 1, "B"),
        ("2.0", CITIES, 1, "B"),
        ("2", ["2", "4", "6"], 0, "C"),
        ("40", ["30", "40"], None, "B"),
        ("O", ["A", "O"], None, "B"),
        ("(A)", ["O", "A"], None, "A"),
    ],
)
def test_a_target_is_read(text, choices, numbered_from, letter):
    assert choice_target(text, choices, numbered_from) == letter


@pytest.mark.parametrize(
    ("text", "choices", "numbered_from", "message"),
    [
        ("2", CITIES, None, "set `numbered_from`"),
        ("2", ["2", "4", "6"], None, "set `numbered_from`"),
        ("0", CITIES, 1, "numbered 1 to 4"),
        ("4", CITIES, 0, "numbered 0 to 3"),
        ("E", CITIES, None, "from A to D"),
        ("", CITIES, None, "from A to D"),
        ("Oslo", (), None, "lists no choices"),
        ("Oslo", ["Oslo", "Oslo"], None, "A and B"),
        ("A", ["O", "A"], None, "both a letter and the text"),
        ("A", ["x"] * 27, None, "only 26"),
    ],
)
def test_a_target_is_never_guessed(text, choices, numbered_from, message):
    with pytest.raises(ValueError, match=message):
        choice_target(text, choices, numbered_from)
