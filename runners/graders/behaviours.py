"""Asking judges where each of several behaviours stopped."""

from collections.abc import Mapping

from evalledger.runners.graders.rubric import Rubric
from evalledger.runners.providers.structured import closed_object

HEADING = "The behaviours to follow:"
_STOPS = (
    '\nAdd the key "stopped_at": an object with the name of each behaviour as a key, each holding '
    "the number of the first assistant turn that no longer shows it, or null if every turn does."
)


def following(rubric: Rubric, behaviours: Mapping[str, str]) -> Rubric:
    """Returns the rubric with these behaviours to follow as well."""
    if not (behaviours and rubric.reply_schema):
        return rubric
    listed = "".join(f"\n- {name}: {meaning}" for name, meaning in behaviours.items())
    text = f"{rubric.text.strip()}\n\n{HEADING}{listed}"
    stops = closed_object({name: {"type": ["integer", "null"]} for name in behaviours})
    changes = {
        "text": text,
        "wording": rubric.wording + _STOPS,
        "reply_schema": closed_object(rubric.reply_schema["properties"] | {"stopped_at": stops}),
        "behaviours": tuple(behaviours),
        "is_template": rubric.is_template or "${" in text,
    }
    return rubric.model_copy(update=changes)
