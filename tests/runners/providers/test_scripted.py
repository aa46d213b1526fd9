import pytest

from evalledger.ledger.errors import BadInput
from evalledger.runners.providers import Cue, Model, Request, Turn, Usage, decode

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


@pytest.fixture
def ask(tmp_path, call):
    def ask(script, text="Hi", item="a", repeat=1, step=0, tries=0, seed=7, name="north"):
        (tmp_path / "script.yaml").write_text(script, encoding="utf-8")
        model = Model(api="scripted", script=tmp_path / "script.yaml")
        cue = Cue(item, repeat, step, tries, seed)
        return decode("scripted", call(model, Request((Turn("user", text),)), cue, name))

    return ask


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
    for part in ("item", "name"):
        assert len({ask(script, **{part: value}).text for value in "abcd"}) > 1


def test_no_match_is_a_final_error_that_says_so(ask):
    reply = ask("- {item: b, reply: Hi}", item="temperature")
    assert (reply.outcome, reply.retry, reply.halt) == ("error", False, None)
    assert "no entry in the script of 'north' matches item 'temperature'" in reply.error


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("- {item: a}", "exactly one"),
        ("- {reply: a, replies: [b]}", "exactly one"),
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
