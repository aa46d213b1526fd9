"""Finish reasons, reasoning and silent cut-offs, in every API and each version of the runner."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalledger.runners.providers import Model, RawResponse, Request, Tool, Turn, decoder
from evalledger.runners.providers.structured import read_object
from evalledger.runners.providers.versions import RUNNERS
from support.apis import APIS, response
from support.endpoint import completion
from support.lab import verdict

HTTP = {
    "base_url": "http://127.0.0.1/",
    "request": {"all": "${messages}"},
    "response": {"reply": "out.text"},
}
every_api = pytest.mark.parametrize("api", [*APIS, "http"])


def read(api, body, version=2, asked="What is 3 times 4?", params=(), **fields):
    model = Model(api=api, model="m", params=dict(params), **(HTTP if api == "http" else {}))
    request = Request((Turn("user", asked),), **fields)
    return decoder(model, request, RUNNERS[version])(RawResponse(200, json.dumps(body).encode()))


# From LiteLLM's `_FINISH_REASON_MAP` and Inspect's providers. Where they call a failure "stop" for
# want of a word, the reason's own meaning is expected.
FINISHES = {
    "answered": "eos eos_token end_turn stop_sequence COMPLETE STOP_SEQUENCE STOP REASON_STOP",
    "truncated": "length max_tokens MAX_TOKENS model_length REASON_MAX_LEN REASON_MAX_CONTEXT",
    "blocked": "ERROR_TOXIC sensitive guardrail_intervened content_filtered SAFETY refusal",
    "error": "ERROR network_error",
    "malformed": "MALFORMED_FUNCTION_CALL",
}


@every_api
@pytest.mark.parametrize("outcome", FINISHES)
def test_any_servers_finish_reason_is_known_in_any_api(api, outcome):
    for finish in FINISHES[outcome].split():
        assert read(api, response(api, "12", finish)).outcome == outcome, finish


@pytest.mark.parametrize("api", APIS)
def test_a_novel_reason_stays_unknown_as_eos_does_under_version_1(api):
    assert read(api, response(api, "12", "novel")).outcome == "unknown"
    assert read(api, response(api, "12", "eos"), version=1).outcome == "unknown"
    body = response(api, finish="eos", call=("f", {}))
    assert [call.name for call in read(api, body, tools=(Tool("f", "", {}),)).calls] == ["f"]


def chat(**choice):
    body = completion("Half")
    body["choices"][0] |= choice
    return body


def responses(**fields):
    return response("openai-responses", "Half") | fields


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("openai-chat", chat(native_finish_reason="MAX_TOKENS")),
        ("openai-chat", chat(provider_specific_fields={"native_finish_reason": "pause_turn"})),
        ("openai-responses", responses(incomplete_details={"reason": "max_output_tokens"})),
        (
            "openai-responses",
            responses(output=[responses()["output"][0] | {"status": "incomplete"}]),
        ),
        ("http", response("http", "Half", "length")),
        ("http", response("http", "Half") | {"done_reason": "length"}),
    ],
)
def test_a_cut_off_that_is_stated_beside_a_normal_finish_counts(api, body):
    assert [read(api, body, version).outcome for version in (1, 2)] == ["answered", "truncated"]


@every_api
@pytest.mark.parametrize(
    "text",
    [
        "Maybe 11. No.</think>12",
        "Maybe 11? No, it is twelve\n</think>\n\n12",
        'Maybe "11"</think>12',
        "Maybe 11. </seed:think> 12",
        "<reasoning>Maybe 11.</reasoning>12",
        "Maybe 11.</reasoning>12",
        " <thinking>Maybe</thinking>\n<thought>11</thought>\n12",
        "[THINK]Maybe 11.[/THINK]12",
        "\u25c1think\u25b7Maybe 11.\u25c1/think\u25b712",
        "<|channel|>analysis<|message|>11?<|end|><|start|>assistant<|channel|>final<|message|>12",
    ],
)
def test_reasoning_is_no_part_of_the_answer(api, text):
    assert read(api, response(api, text)).text == "12"
    assert read(api, response(api, text), version=1).text == text
    assert read(api, response(api, text.removesuffix("12"))).outcome == "empty"


@pytest.mark.parametrize(
    ("asked", "text"),
    [
        ("?", "It ends with `</think>`, always."),
        ("?", 'It ends with "</think>".'),
        ("?", "The tag </think> ends it."),
        ("?", "Like this:\n```\nHm.\n</think>\n```"),
        ("?", "Like this: <think>Hm.</think>12"),
        ("?", '{"reasoning": "It leaks.</think>", "score": 2}'),
        ("Repeat: a.</think>b", "a.</think>b"),
        ("Explain in <reasoning> tags.", "<reasoning>3 + 3 + 3 + 3</reasoning>12"),
    ],
)
def test_a_tag_that_is_shown_or_asked_for_hides_nothing(asked, text):
    assert read("openai-chat", completion(text), asked=asked).text == text


def test_a_prompt_may_describe_the_tags_but_a_judge_that_quotes_them_gives_no_verdict():
    asked = f"<think>Hm.</think>{verdict(10)}"
    quoting = completion(f"It ends thus.</think>{verdict(10)}")
    assert read("openai-chat", quoting, asked=asked).text == verdict(10)
    assert read_object(read("openai-chat", quoting, asked=asked, schema={}).text) is None


@pytest.mark.parametrize(
    "reasoning", [r"\(3 \cdot 4\)", r"\underline{12} \[x\]", r"C:\Users\x", r"\d+\.\$", r"it\'s"]
)
def test_a_backslash_that_is_no_escape_stands_for_itself(reasoning):
    text = f'{{"reasoning": "{reasoning}", "score": 7}}'
    assert read_object(text) == {"reasoning": reasoning, "score": 7}
    assert read_object(text, RUNNERS[1]) is None


def test_markdowns_escape_in_a_key_is_dropped():
    assert read_object(r'{"stopped\_at": 2}') == {"stopped_at": 2}


@given(st.text('\\"u_0(:,{} n'))
def test_mending_backslashes_changes_no_valid_verdict(reasoning):
    said = {"reasoning": reasoning + '", "score": 10, "x": "', "score": 1}
    assert read_object(json.dumps(said)) == said


@pytest.mark.parametrize(
    ("text", "read_and_written", "params", "outcome"),
    [
        ("a tapestry of", (36, 256), {}, "truncated"),
        ("a tapestry.", (36, 1000), {}, "truncated"),
        ("a tapestry.", (36, 255), {}, "answered"),
        ("a tapestry.", (36, 256), {"max_output_tokens": 300}, "answered"),
        ("a tapestry of", (36, 7), {"max_tokens": 7}, "truncated"),
        ("a tapestry of", (501, 11), {"max_output_tokens": 300}, "truncated"),
        (verdict(7), (36, 256), {}, "answered"),
    ],
)
def test_the_counts_tell_where_llama_cpp_cut_a_reply_off(text, read_and_written, params, outcome):
    usage = dict(zip(("input_tokens", "output_tokens"), read_and_written, strict=True))
    body = response("openai-responses", text) | {"usage": usage}
    assert read("openai-responses", body, params=params).outcome == "answered"
    del body["incomplete_details"]
    assert read("openai-responses", body, params=params).outcome == outcome
    assert read("openai-responses", body, version=1, params=params).outcome == "answered"


def test_a_real_reply_that_the_servers_own_limit_cut_off(call, model_url):
    params = {"ignore_eos": True}
    model = Model(api="openai-responses", model="smol", base_url=model_url, params=params)
    reply = decoder(model, Request(()))(call(model))
    assert (reply.outcome, reply.usage.output) == ("truncated", 256)


@pytest.mark.parametrize(
    ("words", "tokens", "outcome"),
    [(3000, 31, "error"), (1900, 2048, "error"), (3000, 3031, "answered"), (5, 36, "answered")],
)
def test_the_count_tells_where_ollama_cut_the_prompt(words, tokens, outcome):
    body = completion("Hi") | {"usage": {"prompt_tokens": tokens}}
    assert read("openai-chat", body, asked="cat " * words).outcome == "answered"
    body["system_fingerprint"] = "fp_ollama"
    reply = read("openai-chat", body, asked="cat " * words)
    assert (reply.outcome, reply.retry) == (outcome, False)
    assert read("openai-chat", body, version=1, asked="cat " * words).outcome == "answered"
