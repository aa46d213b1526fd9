"""In YAML, ` #` starts a comment even in the middle of a sentence, and so can cut a prompt."""

import re
from collections.abc import Iterable

from evalledger.runners.files.tables.spellings import number_readings

# Keys whose text is put to a model or looked for in a reply.
_PROSE_KEY = re.compile(
    "turns|prompt|paraphrases|system|preface|rubric|behaviour|point|trap|contains"
    "|pattern|ask|text|framings|reason|denial_reason|reply|last|stdout|target"
)
# Mappings from the user's own names to such text.
_PROSE_BY_NAME = {"metrics", "codes", "files", "solution"}

_COMMENT = re.compile(r"([ \t]+)#(.?)")
_SENTENCE_END = re.compile(r"[.?!\u3002\uff1f\uff01][\"')\u2019\u201d]*$")


def may_be_cut(text: str, rest_of_line: str, keys: Iterable[object]) -> bool:
    """Whether the comment after this unquoted text, under these keys, may be more of the text."""
    comment = _COMMENT.match(rest_of_line)
    if comment is None or number_readings(text):
        return False
    gap, first = comment.groups()
    if first.isdigit():
        return True
    signs_of_comment = (gap != " ") + (not first.strip()) + bool(_SENTENCE_END.search(text))
    # Keys further out say nothing: a model may well be named `target`.
    *_, outer, own = "", "", *(key for key in keys if isinstance(key, str))
    if text and (_PROSE_KEY.fullmatch(own) or outer in _PROSE_BY_NAME):
        return signs_of_comment < 2 and text not in ("true", "false", "null", "~")
    return " " in text and not signs_of_comment
