"""What each format allows, and the public logs do not show."""

import json

import pytest

STAMP = "2026-01-21T03-44-18.458309"


@pytest.fixture
def write(desk):
    def write(name, *values):
        path = desk.folder / "logs" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(map(json.dumps, values)))
        return path

    return write


def scores(desk, rules=None):
    return dict(desk.cells("scores", "metric", "score", rules=rules))


def sample(id, filter="none", request=("Q", {}), answer="A", **metrics):
    return {
        "doc_id": id,
        "doc": {},
        "arguments": {"gen_args_0": {"arg_0": request[0], "arg_1": request[1]}},
        "resps": [[answer]],
        "filter": filter,
        "metrics": list(metrics),
        **metrics,
    }


def test_lm_eval_filters_likelihoods_corpus_metrics_and_groups(desk, write):
    results = {
        "all": {"alias": "all", "acc,none": 0.7},
        "sums": {"em,strict": 0.5, "em_stderr,strict": "N/A", "em,loose": 1.0, "bleu,loose": 31.0},
        "sums_mc": {"acc,none": 1.0, "perplexity,none": 7.39},
    }
    log = {"results": results, "group_subtasks": {"all": ["sums"]}, "model_name": "m"}
    write(f"results_{STAMP}.json", log)
    lines = [sample(0, "strict", em=1), sample(1, "strict", em=0)]
    lines += [sample(n, "loose", em=1, bleu=["a", "b"]) for n in (0, 1)]
    path = write(f"samples_sums_{STAMP}.jsonl", *lines)
    choice = sample(0, request=("Q", " yes"), answer=["-2.0", "False"], acc=True, perplexity=-2.0)
    write(f"samples_sums_mc_{STAMP}.jsonl", choice)
    assert [run.episodes for run in desk.load(path)] == [0, 2, 1]
    assert set(desk.cells("claims", "battery", "metric", "statistic", "value")) == {
        ("all", "acc", "group aggregate", None),
        ("sums", "em,strict", "mean", 0.5),
        ("sums", "em,loose", "mean", 1),
        ("sums", "bleu,loose", "corpus-level bleu", None),
        ("sums_mc", "acc", "mean", 1),
        ("sums_mc", "perplexity", "corpus-level perplexity", None),
    }
    assert scores(desk)["perplexity"] is None
    assert ('[{"continuation": " yes", "loglikelihood": "-2.0"}]',) in desk.cells(
        "messages", "text"
    )
    write(path.name, *lines, sample(0, "strict", em=0))
    assert "two values for em,strict" in desk.refusal(path)
    assert "which model" in desk.refusal(write("alone/samples.jsonl", *lines))


def test_a_table_may_have_a_column_that_a_log_has(desk, write):
    rows = [{"score": n, "lm_eval_version": "0.4"} for n in (0, 1)]
    desk.load(write("mine.jsonl", *rows))
    assert scores(desk) == {"score": 0.5}


def test_promptfoo_errors_failures_and_repeats(desk, write):
    def result(n, variable, success, **more):
        fixed = {"provider": {"id": "p"}, "prompt": {"raw": "Q"}, "response": {"output": "A"}}
        return fixed | {"testIdx": n, "vars": {"x": variable}, "success": success} | more

    results = [
        result(0, 1, True),
        result(1, 1, False, error="Expected B", failureReason=1),
        result(2, 2, False, error="429", failureReason=2),
        result(3, 2, False, error="429", response={"error": "429"}),
    ]
    stats = {"successes": 1, "failures": 1, "errors": 2}
    desk.load(write("out.json", {"version": 3, "results": results, "stats": stats}))
    assert desk.cells("claims", "claimed", "value", "as_recorded") == [(0.25, 0.5, 0.25)]
    assert desk.cells("passes", "k", "pass_at_k") == [(1, 0.5), (2, 1)]
    assert "version 4" in desk.refusal(write("new.json", {"version": 4, "results": []}))


def test_tau_bench_errors_and_ids_that_are_used_again(desk, write):
    def turn(tool, arguments, output):
        call = {"id": "same", "function": {"name": tool, "arguments": arguments}}
        yield {"role": "assistant", "content": None, "tool_calls": [call]}
        yield {"role": "tool", "tool_call_id": "same", "content": output}

    traj = [{"role": "user", "content": "Go"}, *turn("a", "{}", "one"), *turn("b", "{cut", "two")]
    records = [
        {"task_id": 0, "reward": 1.0, "traj": traj},
        {"task_id": 1, "reward": 0.0, "info": {"error": "429"}, "traj": []},
    ]
    desk.load(write("tool-calling-gpt-4.1-0.0_range_0--1_user-x.json", records))
    assert desk.cells("tool_calls", "tool", "output") == [("a", "one"), ("b", "two")]
    assert (scores(desk), scores(desk, "as-recorded@1")) == ({"reward": 1}, {"reward": 0.5})
    assert desk.cells("runs", "model", "temperature") == [("gpt-4.1", 0)]


def trajectory(*tools, **more):
    calls = [{"tool_call_id": tool, "function_name": tool, "arguments": {}} for tool in tools]
    steps = [{"source": "agent", "message": "I did it!", "tool_calls": calls}]
    return {"schema_version": "ATIF-v1.6", "agent": {"name": "t"}, "steps": steps, **more}


def test_a_harbor_job(desk, write):
    done = ["mark_task_complete"]
    trials = {
        "true": (1, None, done),
        "false": (0, None, done),
        "prose": (0, None, []),
        "late": (0, "AgentTimeoutError", []),
        "unverified": (None, None, done),
        "crashed": (None, "EnvironmentStartTimeoutError", None),
    }
    for task, (reward, error, tools) in trials.items():
        result = {
            "task_name": task,
            "source": "tb",
            "agent_info": {"name": "t", "version": "2", "model_info": {"name": "m"}},
            "verifier_result": {"rewards": {"reward": reward}},
            "exception_info": error and {"exception_type": error},
        }
        write(f"{task}/result.json", result)
        write(f"{task}/agent/sessions/own.jsonl", {"type": "not a table of scores"})
        if tools is not None:
            write(f"{task}/agent/trajectory.json", trajectory(continued_trajectory_ref="b.json"))
            write(f"{task}/agent/b.json", trajectory(*tools))
    stats = {"evals": {"t__m__tb": {"metrics": [{"mean": 1 / 6}]}}}
    job = write("result.json", {"n_total_trials": 6, "stats": stats}).parent
    assert [run.episodes for run in desk.load(job)] == [6]
    columns = ("true_claims", "false_claims", "no_claim", "no_artifact")
    assert desk.cells("gap", *columns) == [(1, 1, 2, 2)]
    assert desk.cells("claims", "claimed", "value") == [(1 / 6, 0.25)]
    assert desk.cells("claims", "as_recorded", "reproduced") == [(pytest.approx(1 / 6), True)]
    assert "1 episode as zero that strict@1 leaves out (error)" in desk.rows("claims")[0]["why"]
    desk.load(job / "false/agent/trajectory.json", values={"run": "one"})
    assert (0, 1, 0, 0) in desk.cells("gap", *columns)


def test_continuations_that_are_missing_or_go_round(desk, write):
    cut = trajectory("mark_task_complete", continued_trajectory_ref="next.json")
    desk.load(path := write("first.json", cut))
    assert desk.rows("self_reports") == []
    assert "next.json is missing" in desk.said[0]
    write("next.json", cut)
    assert "circle" in desk.refusal(path)


def test_mini_swe_agent_2_with_the_harness_s_own_folders(desk, write):
    call = {"type": "function_call", "call_id": "c", "name": "bash", "arguments": "{}"}
    messages = [
        {"role": "user", "content": "Fix it"},
        {"object": "response", "output": [call]},
        {"type": "function_call_output", "call_id": "c", "output": "ok"},
    ]
    ends = {"a": "Submitted", "b": "Submitted", "c": "LimitsExceeded", "d": "RateLimitError"}
    for id, status in ends.items():
        info = {"model_stats": {}, "exit_status": status}
        write(f"{id}/{id}.traj.json", {"info": info, "messages": messages})
    write("logs/run_evaluation/r/m/a/report.json", {"a": {"resolved": False}})
    desk.load(desk.folder / "logs")
    assert desk.cells("gap", "false_claims", "no_artifact") == [(1, 3)]
    assert desk.cells("tool_calls", "tool", "output") == [("bash", "ok")] * 4
    write("a/report.json", {"resolved": True})
    assert "its reports disagree" in desk.refusal(desk.folder / "logs")


def test_promptfoo_s_json_lines_keep_providers_apart(desk, write):
    results = [
        {"promptIdx": at, "provider": {"id": id}, "prompt": {"raw": "Q"}, "success": id == "good"}
        | {"response": {"output": "A"}, "score": float(id == "good")}
        for at, id in enumerate(("good", "bad"))
    ]
    path = write("out.jsonl", *results)
    assert "If --set gave them one name" in desk.refusal(path, values={"subject": "one"})
    desk.load(path)
    assert set(desk.cells("scores", "subject", "score")) == {("good", 1), ("bad", 0)}


def test_a_promptfoo_grader_that_failed_is_not_a_failed_assertion(desk, write):
    gradings = [
        {"pass": True},
        {"pass": False, "reason": "Rude"},
        {"pass": False, "reason": "Could not extract JSON from llm-rubric response"},
        {"pass": False, "componentResults": [{"pass": True}, {"metadata": {"graderError": True}}]},
    ]
    fixed = {"provider": {"id": "p"}, "prompt": {"raw": "Q"}, "response": {"output": "A"}}
    results = [
        fixed | {"vars": {"x": n}, "success": grading["pass"], "gradingResult": grading}
        for n, grading in enumerate(gradings)
    ]
    stats = {"successes": 1, "failures": 3}
    desk.load(write("out.json", {"version": 3, "results": results, "stats": stats}))
    assert desk.cells("claims", "claimed", "value", "as_recorded") == [(0.25, 0.5, 0.25)]
    assert "2 had no verdict from a model grader" in desk.said[0]


def test_a_log_without_a_date_can_be_given_one(desk, write):
    path = write("m.json", [{"task_id": 0, "reward": 1.0, "traj": []}])
    for day in (4, 5):
        desk.load(path, values={"time": f"2026-03-0{day}", "temperature": "0.7", "version": "2"})
    found = desk.cells("runs", "date", "temperature")
    assert [(date.day, temperature) for date, temperature in found] == [(4, 0.7), (5, 0.7)]
