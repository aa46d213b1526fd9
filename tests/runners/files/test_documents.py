import json
from pathlib import Path
from typing import Annotated, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field, field_validator

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.yaml import documents
from evalledger.runners.files.yaml.documents import AsGiven, FileOr, PathIn, read_document, validate


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Rules(Strict):
    name: str
    version: str = "1"
    recusal: Literal["none", "same_company"] = "none"


class Served(Strict):
    api: Literal["chat"]
    model: str = ""
    retries: int = Field(0, ge=0)
    stream: bool = True
    params: dict[str, AsGiven] = {}
    headers: dict[str, str] = {}
    api_key_env: str | None = None

    @field_validator("api_key_env")
    @classmethod
    def a_name(cls, value):
        if not value.isidentifier():
            raise ValueError(f"{value!r} is not a variable's name.")
        return value


class Scripted(Strict):
    api: Literal["scripted"]
    script: PathIn


class Turn(Strict):
    content: str


class Item(Strict):
    id: str
    turns: tuple[str | Turn, ...] = Field(("hello",), min_length=1)


class Study(Strict):
    rules: FileOr[Rules] | None = None
    items: FileOr[list[Item]] = []
    models: dict[str, Annotated[Served | Scripted, Field(discriminator="api")]] = {}
    either: Rules | Item | None = None
    limit: int | Literal["all"] = "all"


@pytest.fixture
def read(tmp_path):
    def read(content, shape=Study, name="study.yaml"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_document(path, shape)

    return read


@pytest.fixture
def refusal(read, tmp_path):
    def refusal(*args):
        with pytest.raises(BadInput) as caught:
            read(*args)
        return str(caught.value).replace(f"{tmp_path}/", "")

    return refusal


def test_scalars_stay_as_typed_unless_the_field_says_otherwise(read):
    study = read(
        "rules: {name: no, version: 1.10}\nitems: [{id: 007}, {id: 2026-01-02}]\nlimit: 12\n"
        "models: {010: {api: chat, retries: 010, stream: no}, null: {api: chat}}"
    )
    assert study.rules == Rules(name="no", version="1.10")
    assert type(study.rules.name) is str
    assert [item.id for item in study.items] == ["007", "2026-01-02"]
    assert list(study.models) == ["010", "null"]
    assert (study.limit, study.models["010"].retries, study.models["010"].stream) == (12, 10, False)


def test_only_three_spellings_are_nothing(read):
    values = read("- \n- null\n- ~\n- None\n- 'null'\n- !!str null", list[str | None])
    assert values == [None, None, None, "None", "null", "null"]


def test_free_form_values_get_core_types(read):
    values = read("[0.7, 1e-3, true, 12, no, 007, '12', {a: [-1, FALSE, ~]}, 1_0]", list[AsGiven])
    expected = [0.7, 0.001, True, 12, "no", "007", "12", {"a": [-1, False, None]}, "1_0"]
    assert json.dumps(values) == json.dumps(expected)
    assert type(values[4]) is str
    assert validate(["12", 0.5, {"a": "true"}], list[AsGiven], "x") == ["12", 0.5, {"a": "true"}]


@pytest.mark.parametrize("value", [".inf", ".nan", "1e999", "[-.inf]"])
def test_free_form_numbers_are_finite(refusal, value):
    assert "line 1, a: a number here must be finite" in refusal(f"a: {value}", dict[str, AsGiven])


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=20), inner),
    max_leaves=10,
)


@given(value=JSON, indent=st.sampled_from([None, 2, "\t"]))
def test_json_reads_as_json_does(tmp_path_factory, value, indent):
    path = tmp_path_factory.getbasetemp() / "any.json"
    path.write_text(json.dumps([value], indent=indent))
    assert read_document(path, list[AsGiven]) == [value]


@pytest.mark.parametrize("escaped", [True, False])
def test_json_keeps_characters_that_yaml_would_not(read, escaped):
    texts = ["\U0001f600", "a\x85b \u2028 c\x7f", "\\ud83d\\ude00"]
    assert read(json.dumps(texts, ensure_ascii=escaped), list[str], "a.json") == texts


def test_own_keys_win_over_merges_and_earlier_merges_over_later(read):
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}"
    assert read(text, dict[str, dict[str, int]])["c"] == {"x": 3, "y": 1, "z": 2}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_files_saved_on_windows(read, encoding, ending):
    text = "name: |\n  café\n  two\nversion: 2\n".replace("\n", ending)
    assert read(text.encode(encoding), Rules) == Rules(name="café\ntwo\n", version="2")


def test_paths_are_relative_to_the_document(read, tmp_path):
    study = read("rules: r.yaml\nitems: data\\i.csv\nmodels: {a: {api: scripted, script: /s}}")
    assert (study.rules, study.items) == (tmp_path / "r.yaml", tmp_path / "data/i.csv")
    assert study.models["a"].script == Path("/s")
    assert Study(rules="r.yaml").rules == Path("r.yaml")


@pytest.mark.filterwarnings("error")
def test_file_or_inline_has_a_schema_and_serialises():
    file, inline = Study.model_json_schema()["properties"]["items"]["oneOf"]
    assert (file["type"], inline["type"]) == ("string", "array")
    dumped = Study(rules="r.yaml", items=[{"id": "a"}]).model_dump(mode="json")
    assert (dumped["rules"], dumped["items"]) == ("r.yaml", [{"id": "a", "turns": ["hello"]}])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("limit: 1\nRule: x", "line 2, Rule: unknown key. Did you mean 'rules'?"),
        ("rules:\n  nmae: x", "line 2, rules.nmae: unknown key. Did you mean 'name'?"),
        ("rules:\n  version: 1", "line 1, rules.name: this is required. Add it."),
        ("items:\n- id: a\n- {id: b, zzz: 1}", "line 3, items[1].zzz: unknown key. The keys here"),
        (
            "items:\n- id: a\n  turns:\n  - contnet: b",
            "line 4, items[0].turns[0].contnet: unknown key. Did you mean 'content'?",
        ),
        ("either: {id: a, turn: []}", "line 1, either.turn: unknown key. Did you mean 'turns'?"),
        (
            "models:\n  a: &a\n    api: chat\n    retrys: 1\n  b: {<<: *a}",
            "line 4, models.a.retrys: unknown key. Did you mean 'retries'?",
        ),
        (
            "models:\n  a:\n    api: caht",
            "line 3, models.a.api: expected one of 'chat', 'scripted', found 'caht'.",
        ),
        (
            "rules: {name: a, recusal: x}",
            "line 1, rules.recusal: expected 'none' or 'same_company', found 'x'.",
        ),
        ("limit: x", "line 1, limit: expected a whole number or 'all', found 'x'."),
        ("items:\n- id: Note: x", "line 2, column 11: not valid YAML"),
        ("items:\n- id: {a: b}", "line 2, items[0].id: expected text, found a mapping. Put quotes"),
        ("models: {a: {api: chat, retries: -1}}", "line 1, models.a.retries: should be greater"),
        (
            "models: {a: {api: scripted, script: []}}",
            "line 1, models.a.script: expected a file name, found a list.",
        ),
        ("limit: 1\n\nlimit: 2", "line 3: the key 'limit' is also on line 1."),
        ("limit: 1\n---\nlimit: 2", "line 3: a second document"),
        ("limit: !include x", "line 1: YAML tags are not supported."),
        ("limit: &a [*a]", "line 1: this alias names no finished anchor"),
        ("limit: {{x}}", "line 1: a key must be text."),
        ("<<: 1", "line 1: '<<' merges mappings only."),
        ("- a", "line 1: expected a mapping (key: value), found a list."),
        ("limit: 1\nrules: café".encode("cp1252"), "line 2: this is not readable text"),
    ],
)
def test_one_mistake_gets_one_line(refusal, text, message):
    said = refusal(text)
    assert said.startswith(f"study.yaml, {message}")
    assert "\n" not in said


@pytest.mark.parametrize(
    "entry",
    [
        "api_key: sk-SECRET",
        "token: sk-SECRET",
        "api_key:sk-SECRET",
        "api_key_env: sk-SECRET",
        "headers: sk-SECRET",
        "headers: [sk-SECRET]",
        "headers: {Authorization:Bearer sk-SECRET}",
        "headers: {a: 'sk-SECRET}",
    ],
)
def test_a_pasted_credential_is_not_echoed(refusal, entry):
    assert "SECRET" not in refusal(f"models: {{a: {{api: chat, {entry}}}}}")


def test_problems_are_listed_together_up_to_a_cap(refusal):
    lines = refusal("items:\n" + "- {}\n" * 25).splitlines()
    assert lines[9] == "study.yaml, line 11, items[9].id: this is required. Add it."
    assert lines[10:] == ["... and 15 more."]


def test_other_data_gets_the_same_messages():
    with pytest.raises(BadInput) as caught:
        validate({"api": "chat", "api_key_env": "a b"}, Served, "a.csv, line 4")
    assert str(caught.value) == "a.csv, line 4, api_key_env: '...' is not a variable's name."


def test_missing_and_empty_files(refusal, tmp_path):
    assert "the file is empty" in refusal("# nothing yet\n")
    with pytest.raises(BadInput, match=r"absent\.yaml: no such file"):
        read_document(tmp_path / "absent.yaml", Study)


def test_limits(read, refusal, monkeypatch):
    assert read("[" * 50 + "]" * 50, AsGiven)
    assert "more than 50 levels" in refusal("[" * 200_000)
    chain = "".join(f"- &a{n + 1} [*a{n}]\n" for n in range(60))
    assert "more than 50 levels" in refusal("- &a0 x\n" + chain)
    doubling = "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
    assert "aliases expanded" in refusal("- &a0 x\n" + doubling)
    assert "aliases expanded" in refusal(f"- &a {'x' * 10**6}\n" + "- *a\n" * 300)
    monkeypatch.setattr(documents, "MAX_BYTES", 10)
    assert "larger than the limit" in refusal("limit: 1000")
