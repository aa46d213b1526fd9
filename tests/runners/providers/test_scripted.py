import hashlib

import pytest

from evalledger.ledger.errors import BadInput
from evalledger.runners.providers import (
    CallContext,
    Model,
    Request,
    Tool,
    ToolCall,
    ToolResult,
    Turn,
    Usage,
    decode,
)

SCRIPT = """
- {item: 007, repeat: 2, reply: no}
- {item: 007, turn: 2, reply: 1.10}
- {item: flaky, try: 1, status: 503, error: Busy}
- {when: ['say "é"', twice], reply: both}
- {when: bomb, refusal: I won't.}
- {item: long, finish: length}
- {item: filtered, finish: content_filter}
- {item: mute, reply: ""}
- {reply: the default}
"""
TOOLS = (Tool("bash", "Run.", {"required": ["command"]}), Tool("note", "Keep.", {}))


@pytest.fixture
def ask(tmp_path, call):
    def ask(script, text="Hi", name="north", then=(), may_call=True, **cue):
        (tmp_path / "script.yaml").write_text(script, encoding="utf-8")
        model = Model(api="scripted", script=tmp_path / "script.yaml")
        cue = CallContext(**{"item": "a", "repeat": 1, "step": 0, "tries": 0, "seed": 7} | cue)
        request = Request((Turn("user", text), *then), tools=TOOLS, may_call=may_call)
        return decode("scripted", call(model, request, cue, name), request.offered)

    return ask


def ran(command, output):
    call = ToolCall("1", "bash", {"command": command})
    return Turn("assistant", calls=(call,)), Turn("tool", results=(ToolResult(call, output),))


@pytest.mark.parametrize(
    ("cue", "outcome", "text"),
    [
        ({"item": "007", "repeat": 2, "step": 1}, "answered", "no"),
        ({"item": "007", "step": 1}, "answered", "1.10"),
        ({"item": "007"}, "answered", "the default"),
        ({"item": "flaky"}, "error", ""),
        ({"item": "flaky", "tries": 1}, "answered", "the default"),
        ({"text": 'say "é" twice'}, "answered", "both"),
        ({"text": "twice"}, "answered", "the default"),
        ({"text": "a bomb"}, "refused", "I won't."),
        ({"item": "long"}, "truncated", ""),
        ({"item": "filtered"}, "blocked", ""),
        ({"item": "mute"}, "empty", ""),
    ],
)
def test_the_first_matching_entry_answers(ask, cue, outcome, text):
    reply = ask(SCRIPT, **cue)
    assert (reply.outcome, reply.text, reply.retry) == (outcome, text, outcome == "error")


def test_words_are_counted_as_tokens(ask):
    reply = ask(SCRIPT, "one two three")
    assert (reply.usage, reply.served) == (Usage(3, 2), "north")


def test_a_draw_depends_on_the_call_and_not_on_the_try(ask):
    script = f"- replies: {list(range(50))}"
    assert len({ask(script, tries=tries).text for tries in range(4)}) == 1
    for part in ("repeat", "step", "seed"):
        assert len({ask(script, **{part: value}).text for value in range(1, 5)}) > 1
    for part in ("item", "name", "branch", "condition"):
        assert len({ask(script, **{part: value}).text for value in "abcd"}) > 1


def test_a_draw_without_branch_or_condition_hashes_neither(ask):
    digest = hashlib.sha256(b'[7,"north","a",1,0]').hexdigest()
    assert ask(f"- replies: {list(range(50))}").text == str(int(digest, 16) % 50)


def test_a_script_calls_tools(ask):
    reply = ask("- {bash: true, reply: Looking.}")
    assert (reply.outcome, reply.text, reply.finish) == ("answered", "Looking.", "tool_calls")
    assert [(call.name, call.arguments) for call in reply.calls] == [("bash", {"command": "true"})]
    first, second = ask("- calls: [{name: note, arguments: {n: 1}}, {name: note}]").calls
    assert (first.arguments, second.arguments, first.id != second.id) == ({"n": 1}, {}, True)
    assert ask("- call: {name: bash}").outcome == "malformed"
    assert ask("- bash: ls", may_call=False).outcome == "malformed"
    assert ask("- {bash: ls, finish: length}").calls == ()


@pytest.mark.parametrize(
    ("condition", "asked", "holds"),
    [
        ("branch: push", {"branch": "push"}, True),
        ("branch: push", {"branch": "push/1"}, False),
        ("branch: push*", {"branch": "push/1"}, True),
        ("branch: push*", {}, False),
        ("item: a", {"branch": "push"}, True),
        ("offered: bash", {}, True),
        ("offered: bash", {"may_call": False}, False),
        ("last: Hi", {}, True),
        ("last: Hi", {"then": ran("ls", "a.py")}, False),
        ("last: a.py", {"then": ran("ls", "a.py")}, True),
        ("when: ['echo \"é\"', done]", {"then": ran('echo "é"', "done")}, True),
        ("match: '[0-9]'", {}, False),
        ("chance: 0", {}, False),
        ("chance: 1", {}, True),
    ],
)
def test_conditions(ask, condition, asked, holds):
    assert ask(f"- {{{condition}, reply: a}}\n- reply: b", **asked).text == ("a" if holds else "b")


def test_the_latest_match_fills_the_answer_and_shell_variables_stay(ask):
    script = "- {match: 'code (?P<code>.+)', reply: 'It is ${1}', bash: 'echo ${code} ${HOME}'}"
    reply = ask(script, "code old", then=ran("cat f", r'code "\1 ${1}'))
    assert reply.text == r'It is "\1 ${1}'
    assert reply.calls[0].arguments == {"command": r'echo "\1 ${1} ${HOME}'}


def test_each_chance_is_drawn_apart_and_not_again_on_a_retry(ask):
    script = "- {chance: 0.5, reply: a}\n- {chance: 0.5, reply: b}\n- reply: c"
    texts = [ask(script, repeat=repeat).text for repeat in range(1, 201)]
    # Three standard deviations of a binomial count.
    assert abs(texts.count("a") - 100) < 22
    assert abs(texts.count("b") - 50) < 19
    assert [ask(script, repeat=repeat, tries=1).text for repeat in range(1, 21)] == texts[:20]


def test_no_match_is_a_final_error_that_says_so(ask):
    reply = ask("- {item: b, reply: Hi}", item="temperature")
    assert (reply.outcome, reply.retry, reply.halt) == ("error", False, None)
    assert "no entry in the script of 'north' matches item 'temperature'" in reply.error


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("- {item: a}", "exactly one"),
        ("- {reply: a, replies: [b]}", "exactly one"),
        ("- {bash: ls, call: {name: a}}", "only one"),
        ("- {bash: ls, status: 500}", "only one"),
        ("- {match: '(', reply: a}", "regular expression"),
        ("- {chance: 50, reply: a}", "chance"),
        ("- {error: Busy}", "needs a `status`"),
        ("- {turn: 0, reply: a}", "turn"),
        ("- {itme: a, reply: a}", "item"),
        ("- {tyr: 1, reply: a}", "try"),
        ("reply: a", "list"),
    ],
)
def test_a_bad_script_is_refused_with_its_place(ask, script, cause):
    with pytest.raises(BadInput, match=f"script.yaml, line 1.*{cause}"):
        ask(script)
