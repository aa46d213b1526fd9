"""`${name}` in a prompt or a rubric. Only `$${` is an escape, so `$5` and LaTeX stay as typed."""

import json
import re
from collections.abc import Collection, Mapping
from string import ascii_uppercase
from typing import Any

MAX_CHOICES = len(ascii_uppercase)

_PLACEHOLDER = re.compile(r"\$\$\{|\$\{([^{}\n]*)\}")


def names_in(template: str) -> list[str]:
    """Returns the names that a template uses, each once."""
    found = (match[1].strip() for match in _PLACEHOLDER.finditer(template) if match[1] is not None)
    return list(dict.fromkeys(found))


def fill(template: str, values: Mapping[str, Any]) -> str:
    """Puts each value in its place. A value is never searched for placeholders of its own."""

    def replacement(match: re.Match[str]) -> str:
        return "${" if match[1] is None else _as_text(values[match[1].strip()], values)

    return _PLACEHOLDER.sub(replacement, template)


def end_of_line_with(template: str, names: Collection[str]) -> int:
    """Returns where the last line that uses one of the names ends, or else the template does."""
    ends = [m.end() for m in _PLACEHOLDER.finditer(template) if m[1] and m[1].strip() in names]
    end = template.find("\n", ends[-1]) if ends else -1
    return len(template.rstrip()) if end < 0 else end


def _as_text(value: Any, values: Mapping[str, Any]) -> str:
    # Also under the header that the choices had in their file.
    if isinstance(value, list) and value == values.get("choices") and len(value) <= MAX_CHOICES:
        lettered = zip(ascii_uppercase, value, strict=False)
        return "\n".join(f"{letter}. {text}" for letter, text in lettered)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
