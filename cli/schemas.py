"""Writes the JSON Schemas of events, study files and tables: `make schemas`."""

import json
import sys
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from evalledger.ledger.events import REGISTRY
from evalledger.ledger.format.leaves import Envelope
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.tables.columns import Table
from evalledger.runners.audit.tables import ALL_TABLES
from evalledger.runners.providers.transport.scripted import Entry
from evalledger.runners.studies.battery import Battery
from evalledger.runners.studies.graders_file import GradersFile
from evalledger.runners.studies.study import StudyFile

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
_TYPES = {
    "text": "string",
    "time": "string",
    "flag": "boolean",
    "integer": "integer",
    "number": "number",
}


def _leaf(type: str) -> dict[str, Any]:
    kind, envelope = REGISTRY[type], TypeAdapter(Envelope[Any]).json_schema()
    data = kind.model_json_schema()
    definitions = {"$defs": data.pop("$defs")} if "$defs" in data else {}
    own = {"type": {"const": type}, "v": {"const": kind.version()}, "data": data}
    return envelope | definitions | {"title": type, "properties": envelope["properties"] | own}


def _rows(table: Table) -> dict[str, Any]:
    properties = {
        name: {"type": [_TYPES[kind], "null"], "description": description}
        | ({"format": "date-time"} if kind == "time" else {})
        for name, kind, description in table.columns
    }
    row = {"type": "object", "properties": properties, "required": table.names}
    return {"title": table.name, "description": table.description, "type": "array", "items": row}


def schemas() -> dict[str, str]:
    """Each file's text, by its path within the folder."""
    files: dict[str, Any] = {
        "study": StudyFile,
        "battery": Battery,
        "rules": RuleSet,
        "graders": GradersFile,
        "script": list[Entry],
    }
    found = {
        **{name: TypeAdapter(shape).json_schema() for name, shape in files.items()},
        **{f"events/{type}": _leaf(type) for type in REGISTRY},
        **{f"tables/{name}": _rows(table) for name, table in ALL_TABLES.items()},
    }
    return {f"{name}.json": json.dumps(_DIALECT | s, indent=1) + "\n" for name, s in found.items()}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for stale in folder.rglob("*.json"):
        stale.unlink()
    for name, text in schemas().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
