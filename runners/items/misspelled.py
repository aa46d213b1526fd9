"""Placeholders in another tool's spelling, which a template or a rubric would send unfilled."""

import re
from collections.abc import Collection
from functools import lru_cache

from evalledger.projections.state.placeholders import names_in

_FORMS = re.compile(
    r"""
      (?<![$\w}{])\{\{?\ ?([\w-]++)\ ?\}\}?  # Python's and Jinja's, but not \frac{a}{b}
    | (?<!\$)\$(\w++)(?!\$)  # the shell's, but not $x$
    | (?<!\$)\$\{\ ?([\w-]++)(?![^{}\n]*\})  # ours, left open
    """,
    re.X,
)


def misspelled(template: str, names: Collection[str]) -> str | None:
    """Says how one of these names is written wrongly, if the template never fills it in."""
    for written, name in _candidates(template):
        if name in names:
            return f"has {written}, which would be sent as it stands. A placeholder is ${{NAME}}."
    return None


@lru_cache(maxsize=16)
def _candidates(template: str) -> list[tuple[str, str]]:
    found = ((match[0], match[1] or match[2] or match[3]) for match in _FORMS.finditer(template))
    filled = names_in(template)
    return [(written, name) for written, name in found if name not in filled]
