import hashlib
import json
import os
import subprocess
import zipfile
from collections import Counter

import pytest

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import AgentStopped, ResponseReceived, RunPlanned, ToolDenied
from evalledger.ledger.format.streams import episode_stream
from evalledger.ledger.open import open_snapshot
from evalledger.projections.state.transcripts import responses
from evalledger.runners.files import groups
from evalledger.runners.files import json as loading
from evalledger.runners.intake import import_paths, write
from support.manual import ROOT, run_page


def sample(id, value="C", reply="yes", **more):
    messages = [{"role": "user", "content": "Well?"}, {"role": "assistant", "content": reply}]
    return {"id": id, "epoch": 1, "messages": messages, "scores": {"s": {"value": value}}} | more


def log(*samples, claim=None, **spec):
    about = {"run_id": "r", "task": "t", "model": "m", "created": "2025-01-02T03:04:05+01:00"}
    scores = [{"name": "s", "scorer": "s", "metrics": {"accuracy": {"value": claim}}}]
    results = {"total_samples": len(samples), "scores": scores} if claim is not None else None
    return {"version": 2, "eval": about | spec, "results": results, "samples": samples}


def saved(desk, document, name="log.json"):
    return desk.file(json.dumps(document), name)


def archive(desk, *members):
    with zipfile.ZipFile(desk.folder / "log.eval", "w", zipfile.ZIP_DEFLATED) as file:
        for name, value in members:
            file.writestr(name, json.dumps(value))
    return desk.folder / "log.eval"


def test_every_public_log_gives_its_expected_figures(desk, public_data, new_location):
    expected = json.loads((public_data / "expected.json").read_bytes())
    names = [n for n in expected if n.startswith(("inspect/", "drift/dns-")) and n[-1] != "/"]
    assert len(names) == 42
    for name in names:
        desk.ledger = new_location()
        recorded, computed = expected[name]["recorded"], expected[name].get("computed")
        if recorded["version"] == 4:
            assert "version 4 of Inspect's log format" in desk.refusal(public_data / name)
            continue
        desk.load(public_data / name)
        (plan,) = desk.events(RunPlanned)
        assert (plan.battery, plan.subject.model) == (recorded["task"], recorded["model"])
        ours = {row["metric"]: row for row in desk.rows("scores", "as-recorded@1") if row["n"]}
        assert {metric: (row["n"], row["score"]) for metric, row in ours.items()} == {
            metric: (found["n_ids"], pytest.approx(found["mean"]))
            for metric, found in computed["scores"].items()
        }, name
        claims = desk.rows("claims")
        assert len(claims) == len(recorded["metrics"]), name
        for claim in claims:
            stated = recorded["metrics"].get(claim["metric"], {}).get(claim["statistic"])
            assert claim["claimed"] == stated
            assert claim["reproduced"] if claim["metric"] in ours else claim["why"], name
        calls = computed["tool_calls_in_messages"] or computed["tool_messages_with_error"]
        assert len(desk.rows("tool_calls")) == calls, name


def test_one_run_in_both_containers_is_recorded_once(desk, public_data):
    first, second = (desk.load(public_data / f"inspect/log_formats.{e}") for e in ("eval", "json"))
    assert (first[0].state, second[0].state) == ("new", "present")


def test_the_worked_example(tmp_path, public_data):
    (tmp_path / "logs").symlink_to(public_data / "drift/dns-troubleshooter")
    told = run_page("docs/how-to/correct-harness-errors.md", tmp_path)
    before, after = (
        json.loads((tmp_path / f"{name}.json").read_bytes()) for name in ("before", "after")
    )
    figure = ("score", "ci_low", "ci_high", "measured", "not_measured")
    changed = {
        old["date"][:10]: (old["score"], old["measured"], new["score"], new["not_measured"])
        for old, new in zip(before, after, strict=True)
        if any(old[name] != new[name] for name in figure)
    }
    assert changed == {f"2026-01-{day}": (0, 9, None, 9) for day in range(25, 30)}
    assert len({row["run"] for row in after if row["measured"] == 9}) == 7
    assert "counts 9 episodes as zero that harness-errors@1 leaves out" in told


@pytest.mark.parametrize("container", ["eval", "json"])
def test_a_log_from_the_current_release(desk, inspect_python, container):
    script = ROOT / "tests/support/write_inspect_log.py"
    env = os.environ | {"XDG_DATA_HOME": str(desk.folder), "XDG_CACHE_HOME": str(desk.folder)}
    subprocess.run(
        [inspect_python, script, "logs", container], cwd=desk.folder, env=env, check=True
    )
    desk.load(desk.folder / "logs")
    claims = [row for row in desk.rows("claims") if row["metric"] == "includes"]
    # Of five scored items, one passes in all three epochs and one in the first alone.
    assert {row["statistic"]: row["value"] for row in claims} == pytest.approx(
        {
            "accuracy": (1 + 1 / 3) / 5,
            "max of repeats": 2 / 5,
            "median of repeats": 1 / 5,
            "pass@2": (1 + 2 / 3) / 5,
            "pass^2": 1 / 5,
            "at least 2": 1 / 5,
        }
    )
    assert all(row["agrees"] for row in claims)
    assert desk.cells("exclusions", "metric", "cause", "episodes") == [
        (metric, "error", 3) for metric in ("includes", "style/polite", "style/short")
    ]
    calls = Counter(desk.cells("tool_calls", "item", "outcome", "output"))
    assert calls["delete", "denied", "Deleting is not allowed."] == 3
    assert calls["list", "returned", "ran list"] == calls["escape", "denied", ""] == 3
    assert Counter(denial.explained for denial in desk.events(ToolDenied)) == {True: 3, False: 3}
    assert [stop.cause for stop in desk.events(AgentStopped)] == ["step_limit"] * 3
    replies = [reply for reply in desk.events(ResponseReceived) if reply.outcome == "answered"]
    assert {(r.served, r.tokens_in, r.tokens_out) for r in replies} == {("mock-1", 7, 2)}
    assert not desk.faults()


def test_each_kind_of_score(desk):
    kinds = ["C", "I", "P", "N", True, "No", "0.25", 3, float("nan"), "maybe", None]
    desk.load(saved(desk, log(*(sample(n, value) for n, value in enumerate(kinds)))))
    scores = [score for (score,) in desk.cells("measurements", "score")]
    assert scores == [1, 0, 0.5, 0, 1, 0, 0.25, 3, None, None, None]
    assert "s gave no number for 3" in desk.said[0]


def test_dictionaries_and_lists_give_a_metric_for_each_entry(desk):
    scores = {"d": {"value": {"a": "C", "b": 0.5}}, "l": {"value": [False, 2]}}
    desk.load(saved(desk, log(sample(1, scores=scores))))
    expected = [("d/a", 1), ("d/b", 0.5), ("l/0", 0), ("l/1", 2)]
    assert desk.cells("scores", "metric", "score") == expected


def test_version_1_has_one_score(desk):
    document = log(sample(1, scores=None, score={"value": "P"})) | {"version": 1}
    document["results"] = {"scorer": {"name": "qa"}, "metrics": {"accuracy": {"value": 0.5}}}
    desk.load(saved(desk, document))
    assert desk.cells("claims", "metric", "value", "agrees") == [("qa", 0.5, True)]


@pytest.mark.parametrize(
    ("second", "claim", "value", "reproduced", "why"),
    [
        (sample(2, "I"), 0.5, 0.5, True, None),
        (sample(2, "I"), 50, 0.5, True, "the claim is a percentage"),
        (sample(2, "I"), 0.51, 0.5, False, "the source's own scores do not give its figure"),
        (sample(2, "?"), 0.5, 1, False, "the source counts 1 episode without a score as zero"),
        (sample(2, "?"), 0.75, 1, False, "the source covers 2 episodes, and holds scores for 1"),
        (
            sample(2, "I", error={"message": "boom"}),
            *(0.5, 1, True),
            "the source counts 1 episode as zero that strict@1 leaves out (error)",
        ),
    ],
)
def test_why_a_claim_differs(desk, second, claim, value, reproduced, why):
    desk.load(saved(desk, log(sample(1), second, claim=claim)))
    assert desk.cells("claims", "value", "reproduced", "why") == [(value, reproduced, why)]


@pytest.mark.parametrize("values", [(1, 1, 1, -1), ("good", "good", "good", "bad"), (0, 0, 0, 1)])
def test_a_task_may_map_values_in_its_own_way(desk, values):
    desk.load(saved(desk, log(*(sample(n, v) for n, v in enumerate(values)), claim=0.75)))
    (claim,) = desk.rows("claims")
    assert claim["why"].startswith("the task may map values to numbers in its own way")


@pytest.mark.parametrize(
    "reply",
    ["(no content)", [{"type": "reasoning", "reasoning": "hm"}, {"text": "(no content)"}]],
)
def test_the_stand_in_for_an_empty_reply_is_empty(desk, reply):
    samples = sample(1, reply="It says (no content)."), sample(2, "I", reply)
    desk.load(saved(desk, log(*samples, claim=0.5)))
    assert desk.cells("scores", "score", "measured", "planned") == [(1, 1, 2)]
    assert desk.cells("claims", "as_recorded", "reproduced") == [(0.5, True)]


def test_a_cancelled_runs_missing_samples_count_against_coverage(desk):
    stopped = sample(2, scores=None, error={"message": "CancelledError('by cancel scope')"})
    spec = {"dataset": {"sample_ids": [1, 2, 3]}, "config": {"epochs": 2}}
    desk.load(saved(desk, log(sample(1), stopped, **spec) | {"status": "cancelled"}))
    assert desk.cells("scores", "score", "measured", "planned") == [(1, 1, 6)]
    assert desk.cells("exclusions", "cause", "episodes") == [("unknown", 5)]


def test_attachments_images_examples_and_awkward_text(desk):
    image = "data:image/png;base64," + "A" * 100_000
    parts = [{"type": "text", "text": "attachment://a"}, {"type": "image", "image": "tc://b"}]
    thought = [{"type": "reasoning", "reasoning": "hm"}, {"type": "text", "text": "\ud83d cut"}]
    messages = [
        {"role": "assistant", "content": "An example", "source": "input"},
        {"role": "user", "content": parts},
        {"role": "assistant", "content": thought},
    ]
    document = log(sample("a\nb", messages=messages, attachments={"a": "Look", "b": image}))
    (run,) = desk.load(desk.file("\ufeff" + json.dumps(document), "log.txt"))
    digest = hashlib.sha256(image.encode()).hexdigest()
    assert desk.cells("messages", "role", "text")[:2] == [
        ("assistant", "An example"),
        ("user", f"Look\n[image: a data URL of 100,022 characters, SHA-256 {digest}]"),
    ]
    with open_snapshot(desk.ledger) as snapshot:
        assert responses(snapshot.stream(episode_stream(run.run, 0)), 1) == ["\ud83d cut"]


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_an_unfinished_archive_and_a_sample_that_was_run_again(desk):
    name = "samples/1_epoch_1.json"
    members = ("_journal/start.json", log()), (name, sample(1, "I")), (name, sample(1, "C"))
    desk.load(archive(desk, *members))
    assert desk.cells("scores", "score", "planned") == [(1, 1)]


def test_damaged_and_oversized_archives_are_refused(desk, monkeypatch):
    path = archive(desk, ("header.json", log()), ("samples/1.json", sample(1, reply=" " * 10**7)))
    whole = path.read_bytes()
    path.write_bytes(whole[:-100])
    assert "damaged or cut short" in desk.refusal(path)
    # The directory's last entry understates what its member unpacks to.
    size = whole.rindex(b"PK\x01\x02") + 24
    path.write_bytes(whole[:size] + (100).to_bytes(4, "little") + whole[size + 4 :])
    assert "damaged or cut short" in desk.refusal(path)
    path.write_bytes(whole[:size] + (2**31).to_bytes(4, "little") + whole[size + 4 :])
    assert "the limit for a file of its size is 50 MB" in desk.refusal(path)
    path.write_bytes(whole)
    monkeypatch.setattr(loading, "MAX_JSON_BYTES", 10**6)
    assert "over the limit of 1,000,000" in desk.refusal(path)


def test_a_zstandard_member_is_checked(desk, public_data):
    original, path = public_data / "inspect/retry-2-then-success.eval", desk.folder / "log.eval"
    data = bytearray(original.read_bytes())
    data[data.rindex(b"header.json") - 46 + 16] ^= 1
    path.write_bytes(data)
    assert "its size or checksum is wrong" in desk.refusal(path)


def nested_call(depth):
    call = {"id": "1", "function": "f", "arguments": "ARGUMENTS"}
    text = json.dumps(log(sample(1, messages=[{"role": "assistant", "tool_calls": [call]}])))
    return text.replace('"ARGUMENTS"', '{"a":' * depth + "NaN" + "}" * depth)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps(log(sample(1)))[:-9], "not valid JSON"),
        (json.dumps(log(sample(1), sample("1"))), "is there twice"),
        (json.dumps(log({"epoch": 1})), "lacks the field 'id'"),
        (json.dumps(log(sample(1, messages=7))), "wrong form"),
        (json.dumps(log(sample(1, 1e60))), "beyond"),
        (nested_call(300), "nested deeper"),
        (nested_call(100_000), "nested deeper"),
    ],
    ids=range(7),
)
def test_a_broken_log_is_refused_with_its_cause(desk, text, cause):
    message = desk.refusal(desk.file(text, "log.json"))
    assert "log.json" in message and cause in message


def test_a_bare_nan_in_arguments_is_kept_by_name(desk):
    desk.load(desk.file(nested_call(1), "log.json"))
    assert desk.cells("tool_calls", "arguments") == [('{"a": "NaN"}',)]


def test_a_folder_with_foreign_and_broken_files(desk):
    folder = desk.folder / "history"
    (folder / "deep").mkdir(parents=True)
    saved(desk, log(sample(1)), "history/deep/good.json")
    saved(desk, {"good.json": log()}, "history/logs.json")
    desk.file("score\n1\n", "history/quiz.csv")
    desk.file("Notes", "history/README.md")
    desk.file("{", "history/cut.json")
    assert "--skip-bad" in desk.refusal(folder)
    runs = import_paths(desk.ledger, [folder], say=desk.said.append, skip_bad=True)
    assert [run.battery for run in runs] == ["t", "quiz"]
    told = "\n".join(desk.said)
    assert f"Skipped {folder}/README.md" in told and f"Refused {folder}/cut.json" in told
    (folder / "empty").mkdir()
    with pytest.raises(BadInput, match="nothing to import"):
        import_paths(desk.ledger, [folder / "empty"], skip_bad=True)


def test_set_renames_a_log_and_other_flags_are_for_tables(desk):
    path = saved(desk, log(sample(1)))
    assert "--set item is for tables" in desk.refusal(path, values={"item": "x"})
    desk.load(
        path, values={r: r[0] for r in ("subject", "battery", "run", "harness")} | {"model": "x"}
    )
    (plan,) = desk.events(RunPlanned)
    found = plan.subject.name, plan.battery, plan.label, plan.harness, plan.subject.model
    assert "".join(found) == "sbrhx"
    assert plan.occurred.isoformat() == "2025-01-02T02:04:05+00:00"


def test_an_interrupted_import_shows_no_claim_and_is_finished(desk, monkeypatch):
    path = saved(desk, log(*(sample(n, n % 2) for n in range(4)), claim=0.5))
    events = write.episode_events

    def failing(episodes, context):
        if 2 in episodes:
            raise KeyboardInterrupt
        return events(episodes, context)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(write, "BATCH_BYTES", 1)
        patch.setattr(groups, "MAX_ITEMS", 1)
        patch.setattr(write, "episode_events", failing)
        desk.load(path)
    assert desk.rows("claims") == desk.rows("scores") == []
    assert desk.load(path)[0].state == "finished"
    assert desk.cells("claims", "value", "measured") == [(0.5, 4)]
    assert not desk.faults()


def test_a_key_that_is_named_like_its_scorer(desk):
    scores = [
        {"name": key, "scorer": "s", "metrics": {"mean": {"value": value}}}
        for key, value in (("s", 1), ("other", 0))
    ]
    desk.load(saved(desk, log(sample(1, {"s": 1, "other": 0})) | {"results": {"scores": scores}}))
    assert desk.cells("claims", "metric", "agrees") == [("s/s", True), ("s/other", True)]


def test_why_names_text_counted_as_zero_and_struck_scores(desk):
    samples = (
        sample(1),
        sample(1, "unclear", epoch=2),
        sample(2),
        sample(3, error={"a": 1}, scores={}),
    )
    desk.load(saved(desk, log(*samples, claim=0.75)))
    struck = sample(2, "I", invalidation={"author": "a"})
    desk.load(saved(desk, log(sample(1), struck, claim=0.5, task_id="second")))
    assert {row["why"] for row in desk.rows("claims")} == {
        "the source counts 1 episode without a score as zero",
        "every rule set leaves out 1 episode struck from the record",
    }


def test_a_log_beside_its_rescored_copy_says_what_to_do(desk):
    first, second = saved(desk, log(sample(1))), saved(desk, log(sample(1, "I")), "scored.json")
    assert "import one of them on its own, with --set run=NAME" in desk.refusal(first, second)


def test_a_grader_that_failed_gives_no_zero(desk):
    unread = {"value": "I", "explanation": "Grade not found in model output: Looks fine to me."}
    scores = [
        {"value": "C"},
        unread,
        {"value": 0, "reason": "scoring_failed"},
        unread | {"value": "P", "history": [{"value": "I"}, {"value": "P"}]},
    ]
    samples = (sample(n, scores={"s": score}) for n, score in enumerate(scores))
    desk.load(saved(desk, log(*samples, claim=1.5 / 4)))
    assert desk.cells("scores", "score", "measured", "planned") == [(0.75, 2, 4)]
    assert desk.cells("claims", "why") == [
        ("the source counts 2 episodes without a score as zero",)
    ]
