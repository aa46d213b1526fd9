"""Writes the reference of commands, keys and tables from the source: `make schemas`."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from evalledger.cli.app import COMMANDS, load
from evalledger.cli.schemas import schemas
from evalledger.runners.audit.tables import ALL_TABLES

FOLDER = Path(__file__).parent / "reference"
NOTICE = "<!-- Written by docs/generate.py. Edit the source, and run `make schemas`. -->"
TITLES = {
    "StudyFile": "Study",
    "RuleSet": "Rule set",
    "GradersFile": "File of graders",
    "ScorerSettings": "Scorer",
    "Entry": "Script entry",
}
TYPES = {"string": "text", "boolean": "`true`, `false`", "object": "mapping"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}

Schema = dict[str, Any]


def table(head: str, rows: Iterable[Iterable[str]]) -> str:
    """A Markdown table, under a head such as "Key | Meaning"."""
    lines = [head, " | ".join("---" for _ in head.split("|"))]
    lines += [" | ".join(cell.replace("|", "\\|") for cell in row) for row in rows]
    return "\n".join(f"| {line} |" for line in lines)


def arguments(command: Any) -> list[tuple[str, str]]:
    """Each argument and flag, as the command's help gives it."""
    records = (param.get_help_record(command.context_class(command)) for param in command.params)
    return [
        (f"`{name.replace('|', '/')}`", text.replace("<", "&lt;"))
        for name, text in filter(None, records)
    ]


def commands() -> Iterator[str]:
    loaded = {entry.name: load(entry) for entry in COMMANDS}
    uses = Counter(row for command in loaded.values() for row in arguments(command))
    shared = [row for row, count in uses.items() if count >= 10]
    yield "# Commands"
    yield (
        "Every command, as `evalledger COMMAND --help` describes it. See also the "
        "[exit statuses](exit-statuses.md)."
    )
    yield "## Shared flags"
    yield "[Reading tables](tables.md#flags) says more about these."
    yield table("Flag | Meaning", shared)
    for section, entries in groupby(COMMANDS, lambda entry: entry.section):
        yield f"## {section.capitalize()}"
        for entry in entries:
            rows = arguments(loaded[entry.name])
            yield f"### `{entry.name}`"
            yield entry.help
            if own := [row for row in rows if row not in shared]:
                yield table("Argument | Meaning", own)
            if flags := [f"`{row[0].strip('`').split()[0]}`" for row in rows if row in shared]:
                yield f"[Shared flags](#shared-flags): {', '.join(flags)}."


def title(name: str) -> str:
    return TITLES.get(name, name)


def values(schema: Schema) -> str:
    """What a key takes, in words."""
    if "$ref" in schema:
        name = title(schema["$ref"].rpartition("/")[2])
        return f"[{name}](#{name.lower().replace(' ', '-')})"
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(values(each) for each in options if each.get("type") != "null")
    if words := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return ", ".join(f"`{word}`" for word in words)
    if schema.get("format") == "path":
        return "a file"
    if schema.get("type") == "array":
        return f"list of {values(schema['items'])}" if "items" in schema else "two names"
    for inner in [
        *schema.get("patternProperties", {}).values(),
        schema.get("additionalProperties"),
    ]:
        if isinstance(inner, dict):
            return f"mapping to {values(inner)}"
    kind = schema.get("type", "anything")
    bounds = [
        f"{sign} {schema[key]:,.10g}"
        for key, sign in BOUNDS.items()
        if key in schema and abs(schema[key]) < 1e10
    ]
    return f"{TYPES.get(kind, kind)} {' and '.join(bounds)}".strip()


def default(key: str, model: Schema) -> str:
    if key in model.get("required", ()):
        return "required"
    value = model["properties"][key].get("default")
    if value in (None, [], {}):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def keys() -> Iterator[str]:
    yield "# Keys"
    yield (
        "Every key of a [study, a battery](studies.md), a [rule set](rules.md) and a "
        "[model or its script](models.md), and of a file of graders for "
        "[`judge`](../how-to/grade-a-recorded-run.md). The kinds of file come first, and "
        "then their parts."
    )
    study, graders, script = (
        json.loads(schemas()[f"{name}.json"]) for name in ("study", "graders", "script")
    )
    models = {"StudyFile": study, "GradersFile": graders, **study["$defs"], **script["$defs"]}
    for name in dict.fromkeys(["StudyFile", "Battery", "RuleSet", "GradersFile", "Entry", *models]):
        model = models[name]
        yield f"## {title(name)}"
        if "description" in model:
            yield model["description"].partition("\n\n")[0]
        rows = (
            (f"`{key}`", values(field), default(key, model), field.get("description", ""))
            for key, field in model["properties"].items()
        )
        yield table("Key | Takes | Default | Meaning", rows)


def tables() -> Iterator[str]:
    yield "# Tables"
    yield "Every table and column. [Reading tables](tables.md) says how to print and export them."
    yield table(
        "Table | Holds",
        ((f"[`{name}`](#{name})", each.description) for name, each in ALL_TABLES.items()),
    )
    for name, each in ALL_TABLES.items():
        yield f"## `{name}`"
        rows = ((f"`{column.name}`", column.kind, column.description) for column in each.columns)
        yield table("Column | Type | Meaning", rows)


def pages() -> dict[Path, str]:
    """Each generated page's text, by its path."""
    found = {"commands.md": commands(), "keys.md": keys(), "columns.md": tables()}
    return {FOLDER / name: "\n\n".join([*parts, NOTICE]) + "\n" for name, parts in found.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
