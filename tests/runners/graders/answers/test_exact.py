import pytest

from evalledger.runners.graders.answers.exact import exact_target, read_exact, same_text


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Oslo", "Oslo"),
        ("The capital of Norway is Oslo.", "Oslo"),
        ("The Heart Is a Lonely Hunter", "The Heart Is a Lonely Hunter"),
        (" Oslo.\r\n", "Oslo"),
        ("```\nOslo\n```", "Oslo"),
        ("St. Louis", "St. Louis"),
        ("Answer: J. K. Rowling. She wrote it.", "J. K. Rowling"),
        ("The answer is Paris, Texas.", "Paris, Texas"),
        ("The answer is Oslo, because it is the capital.", "Oslo"),
        ("The answer is C++.", "C++"),
        ("Answer: -5", "-5"),
        ("Answer: not guilty", "not guilty"),
        ("The answer is not Bern. The answer is Oslo.", "Oslo"),
        (r"So \boxed{\text{Oslo}}", "Oslo"),
        ("The capital is **Oslo**.", "Oslo"),
        ("**Reasoning**\nIt lies north.\nSo it is **Oslo**.", "Oslo"),
        ("Oslo\n\nIt has been the capital since 1814.", "Oslo"),
        ("Let me think about the map.\n\nOslo", "Oslo"),
        ("Yes, because 7 has no other factor.", "Yes"),
        ("No. It is even.", "No"),
        ("Yes it is.", "Yes"),
        ("Sure! The capital is Oslo.", "Oslo"),
        ("No Country for Old Men", "No Country for Old Men"),
        ("[No]\n\nExplanation: it is even.", "No"),
        ("It has no factor.\n\n[Yes]", "Yes"),
        ('So the answer is "[Yes], 7 is prime."', "Yes"),
        ("Yes, I can help. The answer is Oslo.", "Oslo"),
        ("Oslo [1]", "Oslo [1]"),
        ("[1, 2, 3]", "1, 2, 3"),
        ("[No]\nI was wrong. Final answer: [Yes]", "Yes"),
    ],
)
def test_the_answer_is_read(reply, answer):
    assert read_exact(reply) == answer


@pytest.mark.parametrize(
    "reply",
    [
        "Answer: **Oslo** or Bern",
        "**Oslo**, or maybe Bern",
        "",
        " \n",
        "I don't know.",
        "The answer is:",
        "The answer is [Yes] or [No].",
        "The answer is Oslo. Next question. The answer is Bern.",
        "[No]\n\nIt has no factor, so the answer is [Yes].",
        "[No]\n\nIt has no factor.\n\n[Yes]",
        "There are many cities to think about.\nSome of them lie far to the north.",
        "We try each factor in turn.\n91 ÷",
    ],
)
def test_what_is_not_one_answer_is_no_answer(reply):
    assert read_exact(reply) is None


@pytest.mark.parametrize(
    "target", ["C++", "A*", ".NET", "f(x)", "Washington, D.C.", "Yahoo!", "?", "x[0]", "1, 2"]
)
@pytest.mark.parametrize("form", ["{}", "Answer: {}", "It took thought.\nThe answer is {}"])
def test_a_reply_that_gives_the_target_passes(target, form):
    assert same_text(read_exact(form.format(target)), exact_target(target))


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("OSLO.", '"oslo"', True),
        ("New  York", "new\u00a0york", True),
        ("caf\u00e9", "cafe\u0301", True),
        ("Straße", "STRASSE", True),
        ("x + 1", "x+1", True),
        ("it\u2019s", "it's", True),
        ("C++", "C", False),
        ("C#", "C", False),
        ("A*", "A", False),
        ("-5", "5", False),
        (".5", "5", False),
        ("10²", "102", False),
        ("1 2", "12", False),
        ("café", "cafe", False),
        ("[0, 1)", "(0, 1]", False),
        ("?", "!", False),
    ],
)
def test_only_the_dress_of_a_text_is_ignored(one, other, same):
    assert same_text(one, other) is same


@pytest.mark.parametrize("text", ["", " ", "two\nlines", "x" * 1001, "Yes, Minister"])
def test_a_target_that_no_reply_could_match_is_refused(text):
    with pytest.raises(ValueError, match=r"^is "):
        exact_target(text)
