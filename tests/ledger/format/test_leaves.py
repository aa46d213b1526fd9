import hashlib
import json
import zlib
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import example as example_of
from hypothesis import given
from hypothesis import strategies as st

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import BadInput, CheckFailed
from evalledger.ledger.events import REGISTRY, JudgeScored, RunFinished, RunStopped, SandboxStarted
from evalledger.ledger.format import content, leaves
from evalledger.ledger.format.content import Content, Sealed, seal, unseal
from evalledger.ledger.format.leaves import decode, encode, stamp
from evalledger.ledger.format.streams import Stream

TIME = "2026-01-02T03:04:05.000006Z"
NAME = 'Zoë "評" \\ \u2028 😀'
BY_FORMAT = {"date-time": "2026-01-02T03:04:05+02:00"}
BY_TYPE = {"integer": 7, "number": 0.1 + 0.2, "boolean": False, "string": NAME}


def example(schema, definitions):
    """A value with every optional field filled in."""
    if "$ref" in schema:
        return example(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in schema:
        return example(schema["anyOf"][0], definitions)
    if "enum" in schema:
        return schema["enum"][-1]
    if schema["type"] == "array":
        return [
            example(each, definitions) for each in schema.get("prefixItems") or [schema["items"]]
        ]
    if "properties" in schema:
        fields = {name: example(each, definitions) for name, each in schema["properties"].items()}
        # A published row's `group` is an index into a list that has one entry here.
        return fields | ({"group": 0} if "group" in fields else {})
    if schema["type"] == "object":
        (values,) = schema.get(
            "patternProperties", {0: schema.get("additionalProperties")}
        ).values()
        return {NAME: example(values, definitions)}
    return BY_FORMAT.get(schema.get("format"), BY_TYPE[schema["type"]])


@pytest.mark.parametrize("kind", REGISTRY.values(), ids=REGISTRY)
def test_every_type_comes_back_from_one_line_of_ascii(kind):
    schema = kind.model_json_schema()
    event = kind.model_validate(example(schema, schema.get("$defs")))
    leaf = stamp(encode(f"run/{NAME}", 3, event, {}), TIME)
    assert all(32 <= byte < 127 for byte in leaf)
    entry = decode(leaf)
    assert (entry.event, entry.stream, entry.seq) == (event, f"run/{NAME}", 3)
    assert entry.time == TIME


@example_of(1e-4, "\x7f")
@example_of(9.5e-5, "")
@example_of(1e-7, "")
@example_of(1e16, "")
@example_of(1.0, "é")
@given(st.floats(allow_nan=False, allow_infinity=False), st.text())
def test_a_leaf_is_spelled_as_the_json_module_spells_it(number, text):
    data = {"attempt": 1, "image": "i", "controls": {"number": number, "text": text}}
    names = {NAME: "all:" + "0" * 64, "other": "public:" + "1" * 64}
    fields = {"type": "sandbox.started", "v": 1, "stream": NAME, "seq": 3, "data": data}
    expected = json.dumps(fields | {"content": names}, separators=(",", ":")).encode()
    assert encode(NAME, 3, SandboxStarted(**data), names) == expected


def leaf_of(type, version, **data):
    fields = {"time": TIME, "type": type, "v": version, "stream": "s", "seq": 1, "data": data}
    return json.dumps(fields, separators=(",", ":")).encode()


def test_old_versions_are_upcast_in_order(monkeypatch):
    steps = (lambda data: {"why": data["code"]}, lambda data: {"cause": data["why"].lower()})
    monkeypatch.setattr(RunStopped, "UPCASTS", steps)
    monkeypatch.setattr(leaves, "_reader", leaves._reader.__wrapped__)
    monkeypatch.setattr(leaves, "_writer", leaves._writer.__wrapped__)
    for version, data in enumerate([{"code": "KEY"}, {"why": "KEY"}, {"cause": "key"}], 1):
        assert decode(leaf_of("run.stopped", version, **data)).event == RunStopped(cause="key")
    assert json.loads(encode("s", 1, RunStopped(cause="key"), {}))["v"] == 3


@pytest.mark.parametrize(
    ("type", "version"), [("run.finished", 0), ("run.finished", 2), ("json:JSONDecoder", 1)]
)
def test_an_unknown_type_or_version_is_refused(type, version):
    with pytest.raises(CheckFailed, match="unknown type"):
        decode(leaf_of(type, version))


@pytest.mark.parametrize("again", [b'"type":"run.stopped"', b'"v":2'])
def test_a_leaf_that_two_parsers_could_read_as_two_types_is_refused(again):
    with pytest.raises(CheckFailed, match="two types"):
        decode(leaf_of("run.finished", 1)[:-1] + b"," + again + b"}")


def test_a_date_that_does_not_exist_is_refused():
    with pytest.raises(CheckFailed, match="time"):
        decode(leaf_of("run.finished", 1).replace(b"01-02", b"02-30"))


def test_a_payload_changed_after_recording_is_stored_as_it_was(ledger):
    settings, stream = {"t": 0}, Stream("s")
    event = JudgeScored(judge="j", scores={"m": 1})
    stream.record(event, settings=Content.of(settings))
    settings["t"], event.scores["m"] = 1, 9
    ledger.commit(stream)
    replayed = ledger.stream("s")
    assert replayed.at(1).event.scores == {"m": 1}
    assert replayed.read(replayed.at(1), "settings") == {"t": 0}


@pytest.mark.parametrize("text", ["hi \ud83d", "a\0b", "", {"_type_": "x", "_data_": 1}])
def test_any_text_is_stored_without_loss(ledger, text):
    stream = Stream("s")
    entry = stream.record(RunFinished(), text=Content.of(text))
    ledger.commit(stream)
    assert ledger.stream("s").read(entry, "text") == text


def test_time_holds_still_while_the_clock_is_behind(location):
    start = datetime(2026, 1, 1, tzinfo=UTC)
    for second in (5, 2, 9, 0):
        ledger = Ledger(location, clock=lambda s=second: start + timedelta(seconds=s))
        stream = ledger.stream("s")
        stream.record(RunFinished())
        ledger.commit(stream)
        times = [entry.time for entry in ledger.stream("s").entries]
        ledger.close()
    assert times == [f"2026-01-01T00:00:0{second}.000000Z" for second in (5, 5, 9, 9)]


def test_equal_texts_get_different_salts_and_names():
    sealed = dict(seal(Content.of("yes")) for _ in range(20))
    assert len({salt for salt, _ in sealed.values()}) == 20
    for name, (salt, _) in sealed.items():
        assert name == "shared:" + hashlib.sha256(salt + b'"yes"').hexdigest()


def test_content_that_unpacks_past_the_limit_is_refused_even_with_its_true_hash(monkeypatch):
    monkeypatch.setattr(content, "MAX_CONTENT_BYTES", 1000)
    assert len(unseal(*seal(Content.of("a" * 998)))) == 1000
    with pytest.raises(BadInput, match="1,001 bytes"):
        Content.of("a" * 999)
    for size in (1001, 10**7):
        salt, data = bytes(32), b"1" * size
        name = "all:" + hashlib.sha256(salt + data).hexdigest()
        with pytest.raises(CheckFailed):
            unseal(name, Sealed(salt, zlib.compress(data)))


def test_a_refused_event_takes_no_number(monkeypatch):
    monkeypatch.setattr("evalledger.ledger.format.leaves.MAX_LEAF_BYTES", 400)
    stream = Stream("s")
    with pytest.raises(BadInput, match="over the limit"):
        stream.record(RunStopped(cause="x" * 500))
    assert stream.record(RunFinished()).seq == 1
