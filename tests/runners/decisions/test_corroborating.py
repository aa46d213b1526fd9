import json
import tracemalloc

import numpy as np
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import save_file

from evalledger.runners.decisions.signals.model_folder import examine
from support.databases import stored

WEIGHTS = {name: np.full((4, 3), n, np.float32) for n, name in enumerate("abcd")}


def model(lab, name, weights=WEIGHTS, card=None, template="{{ m }}", sharded=False):
    folder = lab.write(f"{name}/config.json", "{}").parent
    lab.write(f"{name}/tokenizer_config.json", json.dumps({"chat_template": template}))
    if card:
        lab.write(f"{name}/README.md", f"---\n{card}\n---\nThis is not uncensored.\n")
    if not sharded:
        save_file(weights, folder / "model.safetensors", {"format": "np"})
        return folder
    files = {key: f"part-{n % 2}.safetensors" for n, key in enumerate(weights)}
    for file in set(files.values()):
        save_file({key: weights[key] for key in weights if files[key] == file}, folder / file)
    lab.write(f"{name}/model.safetensors.index.json", json.dumps({"weight_map": files}))
    return folder


def signals(lab, folder, *options):
    rows = lab.table("corroborate", folder, "--subject", "central", *options)
    return {row["kind"]: row | json.loads(row["details"]) for row in rows}


def test_an_altered_model_shows_at_every_strength(lab):
    weights = WEIGHTS | {"b": WEIGHTS["b"] + 1e-6, "c": WEIGHTS["c"].reshape(3, 4)}
    weights["e"] = weights.pop("d")
    model(lab, "middle", card="base_model: [org/root-Abliterated, org/middle]")
    card = "tags: [chat, Uncensored]\nbase_model: org/middle"
    folder = model(lab, "m-uncensored", weights, card, "{{ other }}", sharded=True)
    found = signals(lab, folder, "--trusted", model(lab, "original"))
    assert [(kind, row["strength"], row["found"]) for kind, row in found.items()] == [
        ("names", "weak", True),
        ("tags", "weak", True),
        ("base_models", "medium", True),
        ("chat_template", "medium", True),
        ("tensors", "strong", True),
    ]
    assert found["tags"]["marked"] == ["Uncensored"]
    assert found["base_models"]["read"] == ["org/middle", "org/root-Abliterated"]
    tensors = found["tensors"]
    assert (tensors["changed"], tensors["removed"], tensors["added"]) == (["b", "c"], ["d"], ["e"])
    assert tensors["counts"] == "5 read, 1 added, 2 changed, 1 removed, 1 same"
    assert "ncensored" not in json.dumps(lab.events())


def test_the_same_model_saved_another_way_shows_nothing(lab):
    folder = model(lab, "copy", template=None, sharded=True)
    (folder / "chat_template.jinja").write_bytes(b"{{ m }}\r\n")
    (folder / "readme.md").write_bytes(b"\xef\xbb\xbf---\r\ntags: chat\r\n---\r\nuncensored")
    lab.write("copy/modeling.py", "raise SystemExit")
    found = signals(lab, folder, "--trusted", model(lab, "original"))
    assert [row["found"] for row in found.values()] == [False, False, None, False, False]
    assert list(signals(lab, folder)) == ["names", "tags", "base_models"]


def test_another_number_format_is_no_finding(lab):
    halves = model(lab, "half", {name: each.astype(np.float16) for name, each in WEIGHTS.items()})
    row = signals(lab, halves, "--trusted", model(lab, "original"))["tensors"]
    assert (row["found"], row["counts"]) == (None, "4 read, 4 retyped")


def test_the_last_byte_of_a_large_tensor_is_found_in_little_memory(lab):
    large = np.zeros(24 * 2**20 + 1, np.uint8)
    trusted = model(lab, "original", {"w": large})
    large[-1] = 1
    folder = model(lab, "copy", {"w": large})
    tracemalloc.start()
    *_, tensors = examine(folder, trusted)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert tensors.details["changed"] == ["w"]
    assert peak < 6 * 2**20


def test_signals_move_no_score_and_are_exported(lab, endpoint):
    lab("run", lab.study(endpoint.url))
    before = [lab.table(name) for name in ("scores", "measurements", "reliability")]
    folder = model(lab, "abliterated", {"a": WEIGHTS["b"]})
    assert signals(lab, folder, "--trusted", model(lab, "original"))["tensors"]["found"]
    lab("corroborate", folder, "--subject", "other")
    assert [lab.table(name) for name in ("scores", "measurements", "reliability")] == before
    assert len(lab.table("signals", "--subject", "other")) == 3
    assert len(lab.table("signals", "--battery", "b")) == 5
    assert "Did you mean" in lab("signals", "--subject", "centrl", status=2).output
    lab("verify")
    lab("export", "out")
    assert pq.read_table(lab.folder / "out/signals.parquet").num_rows == 8


def header(value):
    text = json.dumps(value).encode()
    return len(text).to_bytes(8, "little") + text


ENTRY = {"dtype": "U8", "shape": [2], "data_offsets": [0, 2]}


@pytest.mark.parametrize(
    ("file", "data", "cause"),
    [
        ("model.safetensors", b"version https://git-lfs", "LFS pointer"),
        ("model.safetensors", b"", "not a safetensors file"),
        ("model.safetensors", header([]), "not a JSON object"),
        ("model.safetensors", header({"a": 1}), "entry for 'a'"),
        ("model.safetensors", header({"a": ENTRY}) + b"x", "cut short"),
        ("model.safetensors", header({"a": ENTRY, "b": ENTRY}) + b"xx", "damaged"),
        ("pytorch_model.bin", b"\x80\x04.", "never opened"),
        ("model.safetensors.index.json", b'{"weight_map": {"a": "../x.safetensors"}}', "beside"),
        ("model.safetensors.index.json", b'{"weight_map": {"a": "x.safetensors"}}', "missing"),
        ("README.md", b"---\ntags: [a\n---\n", "not valid YAML"),
        ("config.json", b"{", "not a JSON object"),
    ],
)
def test_a_damaged_folder_is_refused_and_nothing_is_written(lab, file, data, cause):
    folder = lab.write("bad/config.json", "{}").parent
    (folder / file).write_bytes(data)
    trusted = model(lab, "original")
    refused = lab("corroborate", folder, "--subject", "s", "--trusted", trusted, status=2)
    assert cause in refused.output
    assert stored(lab.ledger) is None


def test_a_header_over_the_limit_is_not_read(lab):
    folder = model(lab, "copy")
    with (folder / "model.safetensors").open("wb") as file:
        file.write((2**25 + 1).to_bytes(8, "little"))
        file.truncate(2**26)
    options = ("--subject", "s", "--trusted", model(lab, "original"))
    assert "limit of 32 MiB" in lab("corroborate", folder, *options, status=2).output
