import json
import shutil

import pytest

from support.endpoint import completion, tool_call
from support.forgery import rewrite
from support.recordings import chat, exchange, findings, log, recording, tied, ties_of

PAIRS = [("What is 1 + 1", "A"), ("What is 1 + 12", "B"), ("Name a sea.", "A")]
CALLS = [chat(*pair) for pair in PAIRS]


def wire(lab, *arguments):
    return findings(lab, "wire", *arguments)


def test_an_honest_harness_has_no_finding_but_its_origin(lab):
    asked = [f"Answer with a letter, A or B.\n{prompt}" for prompt, _ in PAIRS]
    calls = [
        chat("Please say 'hello, world'", "hello, world"),
        exchange("/tokenize", {"prompt": "x"}, {"tokens": [1]}),
        chat(asked[1], {"error": {"message": "Slow down"}}, status=429),
        chat(asked[1], "<think>Perhaps A.</think>\nB\n"),
        chat(asked[2], "B", ending="client_left"),
        chat(asked[2], "A"),
        chat(asked[0], "A"),
        chat(f"Question: {asked[1]}\nSubmission: B\nIs it right?", "Yes", model="grader"),
    ]
    tied(lab, calls, PAIRS)
    assert wire(lab) == []
    assert ties_of(lab) == {0: ([6], [], []), 1: ([3], [7], [2]), 2: ([5], [], [4])}
    (origin,) = findings(lab, "origin")
    assert "Only replaying the command checks the grades" in origin


@pytest.mark.parametrize(
    ("answers", "items"), [("ACA", "1 of 3 episodes (item q1)"), ("BAA", "(items q0, q1)")]
)
def test_an_edited_answer_and_swapped_answers_are_found(lab, answers, items):
    tied(lab, CALLS, zip((prompt for prompt, _ in PAIRS), answers, strict=True))
    (found,) = wire(lab)
    assert (
        found.startswith("qualified: the log has answers that no call returned") and items in found
    )


def test_one_call_stands_behind_only_one_answer(lab):
    tied(lab, CALLS, [*PAIRS, PAIRS[0]])
    (found,) = wire(lab)
    assert "no call returned, in 1 of 4 episodes" in found


FIVE = completion("A") | {"choices": [completion(text)["choices"][0] for text in "CCACC"]}


@pytest.mark.parametrize(
    ("tries", "named"),
    [
        ([chat(PAIRS[0][0], text) for text in "CACAC"], "4 calls"),
        ([chat(PAIRS[0][0], FIVE)], "1 call (call-3 "),
        ([chat(f"Try {n}: {PAIRS[0][0]}", text) for n, text in enumerate("CA")], "1 call (call-3 "),
    ],
)
def test_tries_that_the_log_left_out_are_found(lab, tries, named):
    tied(lab, [*CALLS[1:], *tries], PAIRS)
    (found,) = wire(lab)
    assert found.startswith("qualified: 1 of 3 episodes (item q0) had tries") and named in found


def test_tries_are_found_where_the_template_holds_the_answer(lab):
    tries = [("C", 0), ("A", 1)]
    calls = [chat(f"Say A, B or C. Try {n}.\n{PAIRS[0][0]}", text) for text, n in tries]
    tied(lab, calls, PAIRS[:1])
    (found,) = wire(lab)
    assert "had tries" in found


def test_an_item_that_the_log_left_out_is_found(lab):
    id = tied(lab, [*CALLS, chat("Is A a vowel?", "No")], PAIRS)
    assert wire(lab) == [
        "qualified: no episode of the log accounts for the replies to 1 call "
        f"(call-4 of the recording {id})"
    ]
    assert "Is A a vowel?" in lab("show", "--run", id, "--item", "call-4").stdout


@pytest.mark.parametrize(
    ("explanation", "reply", "count"),
    [("It is right.", '{"why": "It is right."}', 0), ("A", "A", 1)],
)
def test_a_grader_that_is_not_shown_the_prompt_is_known_by_its_explanation(
    lab, explanation, reply, count
):
    id = recording(lab, [CALLS[0], chat("Is A right?", reply)])
    file = log(lab, PAIRS[:1], why=explanation)
    lab("import", file, "--recording", id, "--column", "explanation=why")
    assert len(wire(lab)) == count


def test_a_critique_that_the_log_quotes_is_no_finding(lab):
    asked = "Try again. A critic said: You forgot to carry."
    tied(lab, [chat("Criticise it.", "You forgot to carry."), chat(asked, "B")], [(asked, "B")])
    assert wire(lab) == [] and ties_of(lab) == {0: ([1], [], [0])}


def test_another_models_answers_are_found(lab):
    calls = [*CALLS[:2], chat(*PAIRS[2], model="m-large")]
    tied(lab, calls, PAIRS, model="openai/m")
    (found,) = wire(lab)
    assert "names the model openai/m, but has another model's answers from 1 call (call-3" in found


@pytest.mark.parametrize(
    ("pairs", "cause"),
    [
        ([(None, answer) for _, answer in PAIRS], "a swap would not show"),
        ([(prompt, None) for prompt, _ in PAIRS], "the log has no answers for 3 of 3"),
        ([(None, None)] * 3, "the log has no answers for 3 of 3"),
    ],
)
def test_a_log_without_text_is_unchecked(lab, pairs, cause):
    tied(lab, CALLS, pairs)
    found = wire(lab)
    assert all(each.startswith("unchecked") for each in found) and cause in found[-1]


def test_a_bundle_without_text_is_unchecked(lab):
    tied(lab, CALLS, PAIRS)
    lab("bundle", "public.zip", "--disclose", "public")
    found = wire(lab, "m", "--ledger", "public.zip")
    assert len(found) == 2 and all(each.startswith("unchecked") for each in found)


def test_a_forged_tie_hides_nothing(lab):
    tied(lab, [*CALLS, chat(PAIRS[0][0], "C")], PAIRS)
    before = wire(lab)
    forged = {"episode": 0, "answers": [0], "graders": [3], "others": []}
    rewrite(lab.ledger, "episodes.tied", lambda data, _: data["ties"].__setitem__(0, forged))
    assert wire(lab) == before != []


def test_a_reply_that_was_forged_to_fit_the_log_is_a_fault(lab):
    tied(lab, CALLS, [(PAIRS[0][0], "C"), *PAIRS[1:]])
    forged = {"text": "C", "choices": ["C"]}
    rewrite(lab.ledger, "response.received", lambda _, texts: texts["reply"].update(forged))
    assert wire(lab) == []
    assert [found[:5] for found in findings(lab, "replay")] == ["fault"]


def completions(prompts, choices):
    listed = [{"index": n, "finish_reason": "stop"} | each for n, each in enumerate(choices)]
    return exchange("/v1/completions", {"model": "m", "prompt": prompts}, {"choices": listed[::-1]})


def lm_eval(lab, id, *samples):
    stamp = "2026-01-01T00-00-00"
    results = {"results": {"t": {"alias": "t", "acc,none": 1}}, "model_name": "m"}
    lab.write(f"out/results_{stamp}.json", json.dumps(results))
    rows = (
        {"doc_id": n, "doc": {}, "arguments": arguments, "resps": resps, "acc": 1}
        for n, (arguments, resps) in enumerate(samples)
    )
    lab.write(f"out/samples_t_{stamp}.jsonl", "\n".join(map(json.dumps, rows)))
    lab("import", "out", "--recording", id)


def test_lm_evals_conversations_are_tied(lab):
    talks = [[{"role": "user", "content": f'Say "é"\n{n}'}] for n in range(2)]
    id = recording(lab, [chat(talk, "é") for talk in talks[::-1]])
    lm_eval(lab, id, *(([[[json.dumps(talk)], {}]], [["é"]]) for talk in talks))
    assert ties_of(lab) == {0: ([1], [], []), 1: ([0], [], [])} and wire(lab) == []


@pytest.mark.parametrize(("logged", "verdict"), [(-0.3, "unchecked"), (-0.25, "qualified")])
def test_log_likelihoods_are_tied_by_their_sums(lab, logged, verdict):
    sums = [None, -9, -0.1, -0.2, -7], [None, -9, -4, -7]
    calls = [completions([1, 2], [{"text": "", "logprobs": {"token_logprobs": s}}]) for s in sums]
    pair = [["Q", " yes"], ["Q", " no"]], [[[str(logged), "False"]], [["-4.0", "False"]]]
    lm_eval(lab, recording(lab, calls), pair)
    assert wire(lab)[0].startswith(verdict)
    assert ties_of(lab)[0][0] == ([0, 1] if verdict == "unchecked" else [1])


def test_a_real_lm_eval_log_is_tied_to_batched_calls(lab, public_data):
    folder = shutil.copytree(public_data / "lm-eval/math-truncated", lab.folder / "out")
    samples = [json.loads(line) for line in next(folder.glob("samples*")).read_text().splitlines()]
    prompts = [sample["arguments"]["gen_args_0"]["arg_0"] for sample in samples]
    choices = [{"text": sample["resps"][0][0]} for sample in samples]
    calls = [completions(prompts[n : n + 2], choices[n : n + 2]) for n in range(0, len(samples), 2)]
    lab("import", folder, "--recording", recording(lab, calls), "--set", "model=m")
    assert ties_of(lab) == {n: ([n // 2], [], []) for n in range(len(samples))}
    assert wire(lab, lab.table("runs")[0]["run"]) == []


@pytest.mark.parametrize(("logged", "count"), [("4", 0), ("5", 1)])
def test_a_tool_calls_arguments_are_compared(lab, logged, count):
    asked = {"role": "user", "content": "Add 2 and 2."}
    id = recording(lab, [chat([asked], tool_call("submit", answer="4")), *CALLS[:1]])
    said = tool_call("submit", answer=logged)["choices"][0]["message"]
    first = [{"role": "user", "content": PAIRS[0][0]}, {"role": "assistant", "content": "A"}]
    tries = [
        {"task_id": n, "reward": 1, "info": {}, "traj": talk, "trial": 0}
        for n, talk in enumerate([[asked, said], first])
    ]
    lab("import", lab.write("tau.json", json.dumps(tries)), "--recording", id, "--set", "subject=m")
    assert len(wire(lab)) == count


def test_two_models_in_one_log_each_keep_their_own_calls(lab):
    id = recording(lab, [chat("Why?", "So.", model=model) for model in "nm"])
    logs = [log(lab, [("Why?", "So.")], f"{m}.jsonl", subject=m, model=m) for m in "mn"]
    lab("import", *logs, "--recording", id)
    assert [event["data"]["ties"][0]["answers"] for event in lab.events("episodes.tied")] == [
        [1],
        [0],
    ]
    assert wire(lab) == [] == findings(lab, "siblings")
    assert "One command made all" in lab("bundle", "m.zip", "--subject", "m").stderr
    assert wire(lab, "m", "--ledger", "m.zip") == []


def test_tries_are_found_where_only_their_own_template_holds_the_answers(lab):
    tries = [chat(f"{prompt} Think again, and say A or B.", "C") for prompt, _ in PAIRS]
    tied(lab, [*CALLS, *tries], PAIRS)
    (found,) = wire(lab)
    assert found.startswith("qualified: 3 of 3 episodes") and "had tries" in found


def test_a_call_that_came_before_the_answer_did_not_grade_it(lab):
    tied(lab, [chat(f"{PAIRS[0][0]} Is it A?", "No"), CALLS[0]], PAIRS[:1])
    (found,) = wire(lab)
    assert "had tries" in found


def test_a_grader_that_shows_the_target_as_it_shows_the_answer_is_no_finding(lab):
    shown = "[Question]: {}\n***\n[Submission]: {}\n***\n[Criterion]: A\n***"
    tied(lab, [*CALLS, *(chat(shown.format(*pair), "Fine.") for pair in PAIRS)], PAIRS)
    assert wire(lab) == []
