"""A ledger's format rises with the first event that an older release could misread."""

import json
from functools import cache
from typing import Annotated, Literal
from zipfile import ZipFile

import pyarrow.parquet as pq
import pytest

from evalledger.cli.schemas import schemas
from evalledger.ledger import events
from evalledger.ledger.events import REGISTRY, Fact, PanelConvened, RunFinished
from evalledger.ledger.events.since import Since, format_needed
from evalledger.ledger.format.streams import Stream
from support.databases import query, tamper

pytestmark = pytest.mark.both_databases

current_schemas = cache(schemas)
NEWER = PanelConvened(metrics=("score",), judges=(), runner=2)


class Part(Fact):
    note: Annotated[int | None, Since(3)] = None
    cause: Annotated[Literal["old", "new"], Since(2, codes=("new",))] = "old"


class Whole(Fact):
    parts: tuple[Part, ...] = ()
    one: Part | None = None


@pytest.mark.parametrize(
    ("fact", "needed"),
    [
        (Whole(parts=(Part(), Part())), 1),
        (Whole(parts=(Part(), Part(cause="new"))), 2),
        (Whole(one=Part(note=0)), 3),
        (NEWER, 2),
        (NEWER.model_copy(update={"runner": None}), 1),
    ],
)
def test_a_fact_needs_the_format_of_its_newest_part(fact, needed):
    assert format_needed(fact) == needed


def codes(schema):
    if isinstance(schema, list):
        return {code for each in schema for code in codes(each)}
    if not isinstance(schema, dict):
        return set()
    own = {*schema.get("enum", ()), *([schema["const"]] if "const" in schema else ())}
    return own | codes(list(schema.values()))


def models(schema):
    data = schema["properties"]["data"]
    return {data["title"]: data, **schema.get("$defs", {})}


@pytest.mark.parametrize("type", REGISTRY)
def test_whatever_the_first_release_lacks_is_marked(first_release_source, type):
    released = first_release_source / "evalledger" / "schemas" / "events" / f"{type}.json"
    assert (REGISTRY[type].SINCE == 1) == released.exists()
    if not released.exists():
        return
    now = models(json.loads(current_schemas()[f"events/{type}.json"]))
    for model, before in models(json.loads(released.read_text())).items():
        for name, schema in now[model]["properties"].items():
            field = getattr(events, model).model_fields[name]
            marks = [mark for mark in field.metadata if isinstance(mark, Since)]
            if name in before["properties"]:
                marked = {code for mark in marks for code in mark.codes}
                assert codes(schema) - codes(before["properties"][name]) == marked
            else:
                assert marks and field.default is None, f"{model}.{name}"


def append(ledger, name, event):
    stream = Stream(name)
    stream.record(event)
    ledger.commit(stream)


def test_the_head_rises_only_when_an_event_needs_it(ledger, location):
    formats = []
    for name, event in (("a", RunFinished()), ("b", NEWER), ("c", RunFinished())):
        append(ledger, name, event)
        formats += query(location, "SELECT format FROM head")
    assert formats == [(1,), (2,), (2,)]


def test_the_first_release_reads_a_ledger_until_it_has_something_new(lab, ledger, first_release):
    append(ledger, "a", RunFinished())
    first_release("verify")
    append(ledger, "b", NEWER)
    for command in ("scores", "verify", "demo"):
        assert "Upgrade evalledger" in first_release(command, status=2).stderr


def test_a_head_that_understates_the_format_is_a_fault(lab, ledger, location):
    append(ledger, "a", NEWER)
    tamper(location, "UPDATE head SET format = 1")
    assert "its events need format 2" in lab("verify", status=1).output


@pytest.mark.parametrize("format", [1, 2])
def test_bundles_and_parquet_state_the_format_of_their_ledger(lab, ledger, format):
    tamper(lab.ledger, f"UPDATE head SET format = {format}")
    lab("bundle", "b.zip")
    lab("export", "out", "--ledger", "b.zip")
    with ZipFile(lab.folder / "b.zip") as bundle:
        assert json.loads(bundle.read("manifest.json"))["format"] == format
    metadata = pq.read_schema(lab.folder / "out" / "events.parquet").metadata
    assert metadata[b"evalledger.format"] == str(format).encode()
