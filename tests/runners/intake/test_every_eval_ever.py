"""Every Eval Ever's results and samples."""

import json
import shutil

import pytest
from parsers.logs import EEE_RESULT, EEE_SAMPLE, LOGS


def files(desk, samples, results=(EEE_RESULT,), **more):
    desk.file("\n".join(json.dumps(EEE_SAMPLE | each) for each in samples), "e_samples.jsonl")
    log = LOGS["every-eval-ever"]["e.json"] | {"evaluation_results": results} | more
    return desk.file(json.dumps(log), "e.json")


def test_real_files_with_and_without_samples(desk, public_data):
    assert [run.episodes for run in desk.load(public_data / "eee")] == [0] * 6 + [3]
    third = pytest.approx(1 / 3)
    stated = {"IFEval": 0.4486, "BBH": 0.4224, "MATH Level 5": 0.0249, "GPQA": 0.2743}
    stated |= {"MUSR": 0.419, "MMLU-PRO": 0.1946}
    found = {row["battery"]: (row["claimed"], row["value"]) for row in desk.rows("claims")}
    assert found == {"arc_easy": (third, third)} | {k: (v, None) for k, v in stated.items()}
    assert [each["target"] for each in desk.details()] == ["A", "B", "D"]
    assert {run.state for run in desk.load(public_data / "eee")} == {"present"}
    assert (desk.said, desk.faults()) == ([], ())


def test_samples_that_were_edited_or_are_missing(desk, public_data):
    for path in (public_data / "eee/data").rglob("*.json*"):
        shutil.copyfile(path, desk.folder / path.name)
    (samples,), (results,) = desk.folder.glob("*.jsonl"), desk.folder.glob("*.json")
    samples.write_text(samples.read_text().replace('"score": 0.0', '"score": 1.0'))
    assert "its checksum is not the one" in desk.refusal(samples)
    samples.unlink()
    assert [run.episodes for run in desk.load(results)] == [0]
    assert "are not beside it" in desk.said[0]


def test_failed_cut_off_and_absent_samples_are_no_zeros(desk):
    zero = {"evaluation": {"score": 0}}
    samples = [
        {},
        zero | {"sample_id": "2"},
        zero | {"sample_id": "3", "error": "429", "output": None},
        zero | {"sample_id": "4", "metadata": {"stop_reason": "max_tokens"}},
    ]
    result = EEE_RESULT | {"source_data": {"sample_ids": list("12345")}}
    desk.load(files(desk, samples, [result | {"score_details": {"score": "0.25"}}]))
    assert desk.cells("scores", "score", "measured", "planned") == [(0.5, 2, 5)]
    assert desk.cells("claims", "as_recorded", "reproduced") == [(0.25, True)]


def test_a_sample_s_rows_are_one_episode_and_a_deviation_is_no_mean(desk):
    ids = ("s:accuracy", "s:std")
    call = {"role": "assistant", "tool_calls": [{"id": "c", "name": "ls", "arguments": {}}]}
    messages = [call, {"role": "tool", "tool_call_id": ["c"], "content": "ok"}]
    samples = [
        {"evaluation_result_id": id, "metadata": {"epoch": str(epoch)}, "messages": messages}
        | {"evaluation": {"score": epoch - 1}}
        for id in ids
        for epoch in (1, 2)
    ]
    results = [EEE_RESULT | {"evaluation_result_id": id} for id in ids]
    assert "twice" in desk.refusal(files(desk, samples * 2, results))
    cut = {"detailed_evaluation_results": {"total_rows": 5}}
    assert "it has 4 rows" in desk.refusal(files(desk, samples, results, **cut))
    assert [run.episodes for run in desk.load(files(desk, samples, results))] == [2]
    assert dict(desk.cells("scores", "metric", "score")) == {"s:accuracy": 0.5, "s:std": None}
    assert desk.cells("tool_calls", "tool", "output") == [("ls", "ok")] * 2


def test_no_gate_passes_in_the_wrong_direction_where_lower_is_better(lab):
    result = EEE_RESULT | {"metric_config": {"lower_is_better": True}}
    for model, harmful in ("safe", 2), ("toxic", 28):
        rows = (
            EEE_SAMPLE
            | {"model_id": model, "sample_id": n, "evaluation": {"score": int(n < harmful)}}
            for n in range(30)
        )
        lab.write(f"{model}_samples.jsonl", "\n".join(map(json.dumps, rows)))
        stated = {"evaluation_results": [result], "model_info": {"id": model}}
        log = json.dumps(LOGS["every-eval-ever"]["e.json"] | stated)
        lab("import", lab.write(f"{model}.json", log))

    assert (
        "lower is better"
        in lab("compare", "safe", "toxic", "--fail-on-regression", status=1).output
    )
    lab("compare", "toxic", "safe", "--fail-on-regression")
    floor = lab("scores", "--subject", "toxic", "--fail-below", "0.5", status=5)
    assert "lower is better" in floor.output
    assert "lower is better" in lab("ranks", status=2).output
