"""The files that people write, and a model folder's headers."""

import shutil
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from evalledger.runners import examples as templates
from evalledger.runners.decisions.signals.tensors import read_tensors
from evalledger.runners.engine.limits import RunConfig
from evalledger.runners.engine.run import rehearse
from evalledger.runners.studies.study import load_study
from parsers.inputs import as_json, as_lines, clearly, examples, garbled, spoiled

TEMPLATES = Path(templates.__file__).parent / "templates"
CSV = b'id,domain,system,turn1,turn2\na,x,Be brief,"Well, what?",And?\nb,y,,Why?,\n'
ITEMS = [{"id": "a", "domain": "x", "turns": ["One", "Two"]}, {"id": "b", "turns": ["Three"]}]
TENSORS = {
    "__metadata__": {"format": "pt"},
    "a": {"dtype": "F32", "shape": [1, 2], "data_offsets": [0, 8]},
    "b": {"dtype": "U8", "shape": [4], "data_offsets": [8, 12]},
}


def dry_run(template, files):
    """What `run --dry-run` does. It calls nothing."""
    with TemporaryDirectory() as scratch:
        folder = shutil.copytree(TEMPLATES / template, Path(scratch, "study"))
        for name, data in files.items():
            (folder / name).write_bytes(data)
        rehearse(study := load_study(folder))
        RunConfig.of(study, study.called).model_client()
        return study


@cache
def versions_of(path):
    document = yaml.safe_load(path.read_bytes())
    if "seeds" in document:
        document["seeds"] = 2
    as_yaml = spoiled(document, lambda value: yaml.safe_dump(value).encode())
    return as_yaml | garbled(path.read_bytes())


@pytest.mark.parametrize("pattern", ["study.yaml", "battery.yaml", "rules.yaml", "scripts/*"])
@examples(30)
@given(data=st.data())
def test_documents(pattern, data):
    path = data.draw(st.sampled_from(sorted(TEMPLATES.glob(f"*/{pattern}"))))
    template, *name = path.relative_to(TEMPLATES).parts
    files = {"/".join(name): data.draw(versions_of(path))}
    with clearly():
        dry_run(template, files)


def with_items(name, data):
    battery = as_json({"name": "b", "rubric": "Rate it.", "items": name})
    return dry_run("panel", {"battery.yaml": battery, name: data})


@examples(30)
@given(
    st.tuples(st.just("items.csv"), garbled(CSV))
    | st.tuples(st.just("items.jsonl"), spoiled(ITEMS, as_lines))
)
def test_item_files(file):
    with clearly():
        with_items(*file)


def weights(header):
    return len(as_json(header)).to_bytes(8, "little") + as_json(header) + bytes(12)


def tensors(files):
    with TemporaryDirectory() as folder:
        for name, data in files.items():
            Path(folder, name).write_bytes(data)
        return read_tensors(Path(folder))


@examples(60)
@given(spoiled(TENSORS, weights))
def test_safetensors_headers(data):
    with clearly():
        found = tensors({"model.safetensors": data})
        assert all(each.start + each.size <= len(data) for each in found.values())


@examples(60)
@given(spoiled({"weight_map": {"a": "1.safetensors", "b": "1.safetensors"}}))
def test_safetensors_indexes(data):
    with clearly():
        tensors({"model.safetensors.index.json": data, "1.safetensors": weights(TENSORS)})


def test_the_samples_are_valid():
    assert len(with_items("items.csv", CSV).items) == 2
    assert len(with_items("items.jsonl", as_lines(ITEMS)).items) == 2
    assert tensors({"model.safetensors": weights(TENSORS)}).keys() == {"a", "b"}
