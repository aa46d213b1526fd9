"""A small valid log of each format, as files by name, under the format's `KIND`."""

STAMP = "2026-01-21T03-44-18.458309"
TIME = "2026-01-02T03:04:05+01:00"
CALL = {"id": "c", "function": {"name": "bash", "arguments": '{"command": "ls"}'}}
CHAT = [
    {"role": "user", "content": "Go"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c", "content": "ok"},
    {"role": "assistant", "content": [{"type": "text", "text": "Done"}]},
]

INSPECT_HEADER = {
    "version": 2,
    "status": "success",
    "eval": {
        **{"run_id": "r", "task": "t", "task_version": 1, "model": "m", "created": TIME},
        **{"config": {"epochs": 1}, "dataset": {"sample_ids": [1]}, "packages": {"a": "1"}},
    },
    "plan": {"config": {"temperature": 0.5}},
    "results": {
        "total_samples": 1,
        "scores": [{"name": "s", "scorer": "s", "metrics": {"accuracy": {"value": 1}}}],
    },
}
INSPECT_SAMPLE = {
    "id": 1,
    "epoch": 1,
    "messages": [
        CHAT[0],
        CHAT[1] | {"tool_calls": [{"id": "c", "function": "bash", "arguments": {"a": 1}}]},
        *CHAT[2:],
    ],
    "output": {"model": "m", "choices": [{"stop_reason": "stop"}], "usage": {"input_tokens": 1}},
    "scores": {"s": {"value": "C", "explanation": "It says so."}},
    **{"target": "B", "choices": ["No", "Done"], "metadata": {"x": "easy"}},
}
_REPLY = {
    "source": "agent",
    "message": "Done",
    "timestamp": TIME,
    "tool_calls": [{"tool_call_id": "c", "function_name": "mark_task_complete", "arguments": {}}],
    "observation": {"results": [{"source_call_id": "c", "content": "ok"}]},
    "metrics": {"prompt_tokens": 3, "completion_tokens": 2, "cost_usd": 0.1},
}
_PROMPTED = {
    **{"provider": {"id": "p", "label": "l"}, "prompt": {"raw": "Q", "label": "q"}},
    **{"testIdx": 0, "promptIdx": 0, "vars": {"x": 1}, "success": True, "score": 1},
    "response": {"output": "A", "tokenUsage": {"prompt": 1, "completion": 2}},
    "namedScores": {"tone": 0.5},
    "testCase": {"assert": [{"type": "equals", "value": "A{{x}}"}]},
    "gradingResult": {"pass": True, "reason": "It says so."},
}
_ASKED = {
    **{"doc_id": 0, "doc": {"x": "easy"}, "arguments": {"gen_args_0": {"arg_0": "Q", "arg_1": {}}}},
    **{"resps": [["A"]], "filter": "none", "metrics": ["em"], "em": 1, "target": "A"},
}
_INFO = {"task": {"x": "easy"}, "reward_info": {"info": {"r_actions": 1.0}}}
_STAT = {"name": {"name": "em", "split": "test"}, "count": 1, "sum": 1, "mean": 1}
HELM_REQUEST = {
    "instance": {
        **{"id": "id1", "split": "test"},
        "references": [{"output": {"text": "q"}, "tags": ["correct"]}],
    },
    **{"train_trial_index": 0, "output_mapping": {"A": "q"}, "request": {"prompt": "q"}},
    "result": {
        **{"success": True, "request_datetime": 1768967058},
        "completions": [{"text": "q", "logprob": -1, "finish_reason": {"reason": "stop"}}],
    },
}
EEE_RESULT = {
    **{"evaluation_name": "sums", "evaluation_result_id": "em"},
    **{"metric_config": {"lower_is_better": False}, "score_details": {"score": 1}},
}
EEE_SAMPLE = {
    **{"evaluation_id": "e", "model_id": "m", "evaluation_name": "sums", "sample_id": "1"},
    **{"interaction_type": "single_turn", "input": {"raw": "Q", "reference": ["q"]}},
    **{"output": {"raw": ["A"]}, "evaluation": {"score": 1}, "metadata": {"stop_reason": "stop"}},
}


def _otlp(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": attributes(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(_otlp, value))}}
    return {{str: "stringValue", int: "intValue", float: "doubleValue"}[type(value)]: value}


def attributes(given, prefix=""):
    return [{"key": prefix + key, "value": _otlp(value)} for key, value in given.items()]


def said(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def span(number, given, trace=1, **more):
    ids = {"traceId": f"{trace:032x}", "spanId": f"{number:016x}"}
    time = str(1768967058 * 10**9 + number)
    return ids | {"startTimeUnixNano": time, "attributes": attributes(given, "gen_ai."), **more}


def chat(question, answer):
    return {
        **{"operation.name": "chat", "request.model": "m", "usage.input_tokens": 3},
        **{
            "input.messages": [said("user", question)],
            "output.messages": [said("assistant", answer)],
        },
    }


def evaluation(given):
    named = attributes({"name": "right", **given}, "gen_ai.evaluation.")
    return {"name": "gen_ai.evaluation.result", "attributes": named}


def traces(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


_GRADED = evaluation({"score.value": 1.0, "explanation": "q"})

LOGS = {
    "opentelemetry": {"traces.jsonl": [traces(span(1, chat("q", "q"), events=[_GRADED]))]},
    "helm": {
        "run_spec.json": {"name": "sums:model=m", "adapter_spec": {"model": "m"}},
        "scenario_state.json": {"request_states": [HELM_REQUEST]},
        "per_instance_stats.json": [
            {"instance_id": "id1", "train_trial_index": 0, "stats": [_STAT]}
        ],
        "stats.json": [_STAT],
    },
    "every-eval-ever": {
        "e.json": {
            **{"evaluation_id": "e", "evaluation_timestamp": TIME, "model_info": {"id": "m"}},
            "evaluation_results": [EEE_RESULT],
        },
        "e_samples.jsonl": [EEE_SAMPLE],
    },
    "swe-bench": {
        "m.r.json": {
            **{"total_instances": 3, "resolved_instances": 1, "resolved_ids": ["a"]},
            **{"error_ids": ["b"], "incomplete_ids": ["c"], "failure_reasons": {"b": "q"}},
        }
    },
    "inspect": {"log.json": INSPECT_HEADER | {"samples": [INSPECT_SAMPLE]}},
    "atif": {
        "result.json": {
            "n_total_trials": 1,
            "stats": {"evals": {"t__m__tb": {"metrics": [{"mean": 1}]}}},
        },
        "a/result.json": {
            **{"task_name": "a", "source": "tb", "started_at": TIME},
            "agent_info": {"name": "t", "version": "2", "model_info": {"name": "m"}},
            "verifier_result": {"rewards": {"reward": 1}},
        },
        "a/agent/trajectory.json": {
            "schema_version": "ATIF-v1.6",
            "agent": {"name": "t"},
            "steps": [{"source": "user", "message": "Go"}, _REPLY],
        },
    },
    "lm-eval": {
        f"results_{STAMP}.json": {
            "results": {"sums": {"alias": "sums", "em,none": 1.0, "em_stderr,none": 0.1}},
            **{"group_subtasks": {"sums": []}, "versions": {"sums": 1}, "model_name": "m"},
            "date": 1768967058.4,
        },
        f"samples_sums_{STAMP}.jsonl": [_ASKED, _ASKED | {"doc_id": 1}],
    },
    "promptfoo": {
        "out.json": {
            **{"version": 3, "timestamp": TIME, "results": [_PROMPTED]},
            "stats": {"successes": 1, "failures": 0, "errors": 0},
        }
    },
    "mini-swe-agent": {
        "a/a.traj.json": {
            "info": {"model_stats": {"instance_cost": 0.1}, "exit_status": "Submitted"},
            "messages": CHAT,
        },
        "a/report.json": {"a": {"resolved": True}},
    },
    "tau-bench": {
        "tool-calling-m-0.0_range_0--1_user-x.json": [
            {"task_id": 0, "reward": 1.0, "info": _INFO, "traj": CHAT, "trial": trial}
            for trial in (0, 1)
        ]
    },
}
