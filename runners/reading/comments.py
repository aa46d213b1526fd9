"""In YAML, ` #` starts a comment even in the middle of a sentence, and so can cut a prompt."""

import re
from collections.abc import Iterable

from evalledger.runners.reading.spellings import number_readings

# Keys whose text is put to a model or looked for in a reply.
_PROSE_KEY = re.compile(
    "turns|prompt|paraphrases|system|preface|rubric|metrics|behaviour|codes|point|trap|contains"
    "|pattern|ask|text|framings|reason|denial_reason|reply|last|stdout|target"
)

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
    if text and any(_PROSE_KEY.fullmatch(str(key)) for key in keys):
        return signs_of_comment < 2 and text not in ("true", "false", "null", "~")
    return " " in text and not signs_of_comment
