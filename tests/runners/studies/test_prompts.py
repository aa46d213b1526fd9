"""Templates, examples and chats: what is sent, what is recorded, and what can be erased."""

import pytest

from evalledger.runners import open_ledger
from support.lab import said, verdict
from support.manual import not_printed, run_page

QUESTIONS = (
    "qid,question,answer,topic,hint\na,What is 2+2?,4,small,fingers\nb,And 30+4?,34,,abacus\n"
)
SOLVED = "question,answer,hint\nWhat is 1+1?,2,thumbs\nWhat is 5+5?,10,hands\n"
TEMPLATE = "Puzzle: ${question}\nUse ${hint}."
EXAMPLES = {"items": "solved.csv", "count": 1}
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Pick a number."},
    {"role": "assistant", "content": "The answer is 7."},
    {"role": "user", "content": "Another."},
]


@pytest.fixture
def quiz(lab, endpoint):
    endpoint.handler = lambda request: verdict(8) if request.model == "judge" else "4"
    lab.write("questions.csv", QUESTIONS)
    lab.write("solved.csv", SOLVED)

    def quiz(study=(), model=(), **keys):
        api = {"api": "openai-chat", "base_url": endpoint.url, "retries": 0}
        names = ["bot", "judge"] if "rubric" in keys else ["bot"]
        battery = {"name": "b", "items": "questions.csv", "columns": {"id": "qid"}}
        battery |= {"scorers": {"correct": {"match": "number"}}} | keys
        models = {name: api | {"model": name, "company": name} | dict(model) for name in names}
        file = {"name": "s", "subjects": ["bot"], "models": models, "concurrency": 1}
        file["battery"] = {key: value for key, value in battery.items() if value is not None}
        return lab.write("study.yaml", file | dict(study))

    return quiz


def sent(endpoint, model="bot"):
    requests = (each.json["messages"] for each in endpoint.requests if each.model == model)
    return [[(turn["role"], turn["content"]) for turn in turns] for turns in requests]


def shown(lab, item):
    with open_ledger(lab.ledger) as ledger:
        rows = ledger.table("messages").to_pylist()
    return [(r["role"], r["text"] or r["absent"]) for r in rows if r["item"] == item]


def runs(lab):
    return [leaf["stream"].split("/")[1] for leaf in lab.events("run.planned")]


def test_what_is_shown_is_what_was_sent_and_replays_without_the_files(lab, endpoint, quiz):
    lab("run", quiz(prompt=TEMPLATE, examples=EXAMPLES, rubric="Rate it."))
    texts = ["Puzzle: What is 1+1?\nUse thumbs.", "2", "Puzzle: What is 2+2?\nUse fingers."]
    assert list(zip(["user", "assistant", "user"], texts, strict=True)) in sent(endpoint)
    roles = ["example_user", "example_assistant", "user", "assistant"]
    assert shown(lab, "a")[:4] == list(zip(roles, [*texts, "4"], strict=True))
    assert "Use fingers." in lab("show", "--item", "a").stdout
    judged = [said(request) for request in endpoint.requests if request.model == "judge"]
    assert any(texts[2] in each for each in judged) and "1+1" not in str(judged)

    lab("run", quiz(prompt="Secret wording: ${question}"))
    for name in ("questions.csv", "solved.csv", "study.yaml"):
        (lab.folder / name).unlink()
    first, bundle = runs(lab)[0], lab.folder / "bundle"
    lab("bundle", bundle, "--run", first, "--disclose", "all")
    lab("verify", "--ledger", bundle)
    assert "4 requests" in lab("replay", first, "--ledger", bundle).output
    lab("replay", runs(lab)[1], "--ledger", bundle, status=(2, 4))


def test_a_prompt_is_no_part_of_an_edition(lab, quiz):
    for keys in ({}, {"prompt": TEMPLATE}, {"examples": EXAMPLES}, {"prompt": TEMPLATE}):
        lab("run", quiz(**keys))
    plans = [leaf["data"] for leaf in lab.events("run.planned")]
    assert len({plan["edition"] for plan in plans}) == 1
    none, template, examples, again = (plan.get("prompt") for plan in plans)
    assert none is None and template == again != examples
    assert (lab.counts()["item.defined"], lab.counts()["prompt.defined"]) == (2, 2)
    assert [row["item"] for row in lab.table("compare", *runs(lab)[:2], "--by", "item")] == [*"ab"]


def test_a_battery_of_the_first_release_keeps_its_editions(lab, quiz, first_release):
    lab.write("old.csv", "ID,Prompt,target,notes,context\na,Hi,x,y,z\n")
    old = {"items": "old.csv", "columns": None, "scorers": None, "rubric": "Rate it."}
    rules = {"rules": {"name": "r", "version": "1"}}
    first_release("run", quiz(rules, **old))
    assert "nothing uses 'context'" in lab("run", quiz(rules, **old), status=2).stderr
    lab("run", quiz(rules, **old, ignore=["context"]))
    assert (lab.counts()["run.planned"], lab.counts()["item.defined"]) == (2, 1)


def test_resume_refuses_a_changed_prompt(lab, endpoint, quiz):
    prices = {"prices": {"input": 1e6, "output": 1e6}}
    lab("run", quiz({"max_cost": 0.01}, prices, prompt=TEMPLATE), status=3)
    for changed in ({}, {"prompt": "${question}"}, {"prompt": TEMPLATE, "examples": EXAMPLES}):
        refusal = lab("run", quiz((), prices, **changed), "--resume", status=2).stderr
        assert "planned: the prompt or examples." in refusal
    lab("run", quiz((), prices, prompt=TEMPLATE), "--resume")
    assert lab.score()["score"] == 0.5 and len(endpoint.requests) == 2


def test_a_template_works_with_prefaces_paraphrases_and_later_turns(lab, endpoint, quiz):
    item = {"turns": ["Two twos?", "Sure?"], "paraphrases": [["2x2?", "Really?"]], "target": "4"}
    factors = {"mood": {"plain": {}, "urgent": {"preface": "Hurry."}}, "tone": {"flat": {}}}
    factors["tone"]["kind"] = {"preface": "Please."}
    study = {"repeats": 2, "factors": factors}
    lab("run", quiz(study, items=[item], columns=None, prompt="Q: ${prompt}"))
    prefaces = ["", "Hurry.\n\n", "Please.\n\n", "Please.\n\nHurry.\n\n"]
    wordings = [item["turns"], *item["paraphrases"]]
    expected = {(f"{each}Q: {first}", then) for each in prefaces for first, then in wordings}
    assert {(turns[0][1], turns[2][1]) for turns in sent(endpoint) if turns[1:]} == expected
    assert {text for role, text in shown(lab, "1") if role == "user"} == {*sum(expected, ())}
    lab("replay", runs(lab)[0])


def test_a_paraphrase_stands_in_for_the_questions_column_in_a_pool(lab, endpoint, quiz):
    lab.write("pool.csv", 'qid,question,answer,paraphrases\na,Two twos?,4,"[""2x2?""]"\n')
    lab("run", quiz({"repeats": 2}, items="pool.csv", prompt="Q: ${question}", draw=1))
    assert sorted(map(said, endpoint.requests)) == ["Q: 2x2?", "Q: Two twos?"]


def test_earlier_turns_are_sent_as_given_and_never_graded(lab, endpoint, quiz):
    checklist = [{"point": "Says 7", "contains": "7"}]
    items = [{"id": "a", "prompt": CHAT, "target": "7", "checklist": checklist}]
    lab("run", quiz(items=items, columns=None))
    assert sent(endpoint) == [[(turn["role"], turn["content"]) for turn in CHAT]]
    assert [row["score"] for row in lab.table("scores")] == [0, 0]
    roles = ["system", "user", "given_assistant", "user", "assistant"]
    assert [role for role, _ in shown(lab, "a")] == roles


def test_a_judge_is_told_which_turns_came_with_the_item(lab, endpoint, quiz):
    lab("run", quiz(items=[{"prompt": CHAT}], columns=None, scorers=None, rubric="Rate it."))
    asked = said(endpoint.requests[-1])
    assert (asked.count("<assistant-"), asked.count("<given_assistant-")) == (1, 1)
    assert "Do not grade this turn.]\nThe answer is 7." in asked and "Pick a number." in asked
    lab("replay", runs(lab)[0])


def test_an_agent_that_keeps_its_own_history_is_not_given_examples(lab, endpoint, quiz):
    agent = {"api": "http", "request": {"say": "${message}", "in": "${conversation}"}}
    study = quiz((), agent | {"response": {"reply": "text"}}, examples=EXAMPLES)
    assert "Put in ${messages}" in lab("run", study, status=2).stderr and not endpoint.requests


def test_only_slices_are_public(lab, quiz):
    lab("run", quiz(prompt=TEMPLATE, examples=EXAMPLES, slices=["topic"]))
    (plan,), (part,) = lab.events("run.planned"), lab.events("episodes.planned")
    assert plan["data"]["slices"] == ["topic"]
    assert [episode["slices"] for episode in part["data"]["episodes"]] == [["small"], [None]]
    assert not [word for word in ("Puzzle", "fingers", "thumbs") if word in str(lab.events())]


@pytest.mark.parametrize(
    ("text", "asked", "digests_stay"),
    [
        ("abacus", "Puzzle: What is 2+2?\nUse fingers.", True),
        ("Use abacus", "Puzzle: What is 2+2?\nUse fingers.", True),
        ("Puzzle", "erased", False),
        ("thumbs", "erased", False),
    ],
)
def test_erasing_a_text_reaches_fields_templates_and_examples(lab, quiz, text, asked, digests_stay):
    lab("run", quiz(prompt=TEMPLATE, examples=EXAMPLES))
    told = lab("erase", "--text", text, "--reason", "private", "--author", "me").stdout
    assert ("The digests of 2 requests" not in told) == digests_stay
    assert ("user", asked) in shown(lab, "a")
    assert text not in str(shown(lab, "a") + shown(lab, "b"))
    assert "Nothing in the ledger" in lab("erase", "--text", text, "--dry-run").stdout
    lab("verify")
    assert "erased" in lab("replay", runs(lab)[0], status=(0, 4)).output
    assert lab.score()["score"] == 0.5


def test_erasing_an_item_reaches_a_prompt_that_has_it_as_an_example(lab, quiz):
    lab("run", quiz())
    lab("run", quiz(items="solved.csv", columns=None, examples={"items": "questions.csv"}))
    lab("erase", "--item-text", "b", "--battery", "b", "--reason", "private", "--author", "me")
    for text in ("30+4", "abacus"):
        assert "Nothing in the ledger" in lab("erase", "--text", text, "--dry-run").stdout


def test_the_manuals_page_shows_what_its_commands_print(tmp_path):
    page = "docs/how-to/use-your-own-questions.md"
    assert not_printed(page, run_page(page, tmp_path)) == []
