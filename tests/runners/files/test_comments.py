from typing import Any

import pytest

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.yaml.documents import read_document
from evalledger.runners.studies.battery import Battery


def read(tmp_path, text, shape=dict[str, Any], encoding="utf-8"):
    (path := tmp_path / "s.yaml").write_bytes(text.encode(encoding))
    return read_document(path, shape)


@pytest.mark.parametrize(
    "text",
    [
        "turns:\n  - What is issue #12 about?",
        "turns:\n  - Explain #include",
        "turns:\n  - What does # mean in Python?",
        "turns:\n  - Lovely day. #blessed",
        "turns:\n  - Is 😀 in issue  #12?",
        "rubric: Rate it, and\n  count the # of errors.",
        "a: b\nsystem: #1 rule is kindness",
        "metrics:\n  tone: Uses no # signs",
        "files:\n  notes.txt: Count the # signs",
        "a: b\nid: case #2",
        "a: b\nname: the colour #fff",
    ],
)
@pytest.mark.parametrize(
    ("encoding", "ending"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_text_that_a_comment_would_cut_is_refused(tmp_path, text, encoding, ending):
    with pytest.raises(BadInput, match=r"line 2: ' #' starts a comment.*quotes"):
        read(tmp_path, text.replace("\n", ending), encoding=encoding)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("turns: 'What is issue #12 about?' # quoted", "What is issue #12 about?"),
        ("turns: |-\n  What is issue #12 about?", "What is issue #12 about?"),
        ("turns: Write it in C#", "Write it in C#"),
        ("turns: What is 2+2? # easy", "What is 2+2?"),
        ("turns: Say hello  # a greeting", "Say hello"),
        ("turns: #first\n  - Hello", ["Hello"]),
        ("name: My study # a draft", "My study"),
        ("api: scripted #offline", "scripted"),
        ("models:\n  target:\n    api: scripted # offline", {"target": {"api": "scripted"}}),
        ("params:\n  text:\n    verbosity: low # cheaper", {"text": {"verbosity": "low"}}),
        ("seeds: 30 #5 is too few", "30"),
    ],
)
def test_comments_and_quoted_text_are_read(tmp_path, text, value):
    assert list(read(tmp_path, text).values()) == [value]


@pytest.mark.parametrize(
    "items", ["items.csv", "[{id: a, domain: %s, turns: Hi}, {id: b, domain: %s, turns: Ho}]"]
)
@pytest.mark.parametrize(
    ("written", "domain"),
    [(("cafe\u0301", "caf\xe9"), "caf\xe9"), (("cafe\u0301", "cafe\u0301"), "cafe\u0301")],
)
def test_two_spellings_of_an_accent_are_one_domain(tmp_path, items, written, domain):
    rows = "id,domain,prompt\na,{},Hi\nb,{},Ho\n".format(*written)
    (tmp_path / "items.csv").write_text(rows, encoding="utf-8")
    listed = items % written if "%" in items else items
    battery = read(tmp_path, f"name: b\nrubric: Rate it.\nitems: {listed}", Battery)
    assert [item.domain for item in battery.read_items().items] == [domain, domain]
