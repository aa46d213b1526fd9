import pytest

from evalledger.runners.files.groups import MAX_CHARACTERS, in_groups


def test_a_group_ends_at_a_hundred_items_or_at_a_long_text():
    texts = ["a"] * 102 + ["b" * MAX_CHARACTERS, "c"]
    assert list(in_groups(texts, len)) == [texts[:100], texts[100:103], ["c"]]
    assert list(in_groups([], len)) == []


def test_what_was_read_before_an_error_comes_first():
    groups = in_groups(map(int, "12x3"), abs)
    assert next(groups) == [1, 2]
    with pytest.raises(ValueError, match="'x'"):
        next(groups)
