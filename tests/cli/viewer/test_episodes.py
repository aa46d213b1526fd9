"""An episode's page says why it has its score, and a comparison shows two answers together."""

import json
import re
from html import unescape

import pytest
from parsers.logs import EEE_RESULT, EEE_SAMPLE, LOGS

from support.lab import LEANINGS, said, verdict
from support.quiz import quiz
from support.viewer import get, numbers, serve

WHY = ("--reason", "because", "--author", "lead")


def words(html):
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", html)).split())


def notes(html):
    return [(kind, words(text)) for kind, text in re.findall(r'(?s)note="(\w+)">(.*?)</dd>', html)]


def sides(html):
    return [words(side) for side in re.findall(r'(?s)<section id="side-.">(.*?)</section>', html)]


def first_episode(lab, **files):
    for name, value in files.items():
        lab.write(f"logs/{name}", value if isinstance(value, str) else json.dumps(value))
    if files:
        lab("import", lab.folder / "logs")
    with serve(lab.ledger) as client:
        return client.get(f"/runs/{lab.table('runs')[0]['run']}/0").text


def test_our_scorer_says_what_it_read_or_that_it_found_nothing(lab, endpoint):
    endpoint.handler = lambda request: "It is 7." if "0 + 1" in said(request) else "Who knows?"
    lab("run", quiz(lab, endpoint.url, size=2))
    with serve(lab.ledger) as client:
        read, unread = (client.get(f"/runs/{lab.score()['run']}/{n}").text for n in (0, 1))
    assert notes(read) == [("target", "1"), ("answer", "7")]
    assert [kind for kind, _ in notes(unread)] == ["target", "no_answer"]


def test_an_inspect_scorers_answer_and_explanation(lab):
    ((name, log),) = json.loads(json.dumps(LOGS["inspect"])).items()
    log["samples"][0]["scores"]["s"]["answer"] = "<i>A</i>"
    assert notes(first_episode(lab, **{name: log}))[1:] == [
        ("target", "B"),
        ("answer", "<i>A</i>"),
        ("explanation", "It says so."),
    ]
    assert (
        "answer read by s:\n    <i>A</i>" in lab("show", "--item", log["samples"][0]["id"]).stdout
    )


def test_what_each_filter_of_lm_eval_read(lab):
    (results, stated), (samples, (sample, _)) = LOGS["lm-eval"].items()
    sample = sample | {"resps": [["So 18."]]}
    filtered = {"strict": "[invalid]", "none": "So 18.", "loose": "18"}
    lines = (sample | {"filter": f, "filtered_resps": [read]} for f, read in filtered.items())
    page = first_episode(lab, **{results: stated, samples: "\n".join(map(json.dumps, lines))})
    assert notes(page) == [("target", "A"), ("answer", "[invalid]"), ("answer", "18")]


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        (
            "== short test summary info ==\nPASSED t.py::a\nFAILED t.py::b - no\n",
            "1 failing test t.py::b The whole",
        ),
        (
            "installing\n" + "FAILED\n" * 11 + "make: stop\n",
            f"No failing test is named. The output ends: {'FAILED ' * 11}make: stop The whole",
        ),
    ],
)
def test_a_harbor_trial_names_its_failing_tests_or_shows_its_end(lab, output, shown):
    agent = {"name": "bot", "version": "1"}
    result = {"task_name": "a", "agent_info": agent, "verifier_result": {"rewards": {"reward": 0}}}
    page = first_episode(lab, **{"a/result.json": result, "a/verifier/test-stdout.txt": output})
    assert shown in words(page) and notes(page) == []
    named = "failing tests:\n    t.py::b\n" in lab("show", "--item", "a").stdout
    assert named == shown.startswith("1")


def test_our_sandbox_names_its_failing_tests_and_what_a_check_expected(lab, endpoint, docker_image):
    tests = "from calc import *\ndef test_add(): assert add(2, 3) == 5\ndef test_zero(): add(0, 0)"
    item = {
        "id": "add",
        "turns": ["Fix it."],
        "files": {"calc.py": "def add(a, b): return a - b"},
        "solution": {"calc.py": "def add(a, b): return a + b"},
        "collect": ["calc.py"],
        "checks": [
            {"run": "python3 -m pytest -q -p no:cacheprovider", "files": {"test_it.py": tests}},
            {"run": "python3 -c 'from calc import *; print(add(9, 4))'", "stdout": "13"},
        ],
    }
    endpoint.handler = lambda request: "Done."
    battery = {"name": "b", "sandbox": {"image": docker_image}, "items": [item]}
    bot = {"api": "openai-chat", "base_url": endpoint.url, "model": "m"}
    study = {"name": "s", "battery": battery, "subjects": ["bot"], "models": {"bot": bot}}
    lab("run", lab.write("study.yaml", study))
    page = words(first_episode(lab))
    assert "1 failing test test_it.py::test_add The whole output" in page
    assert "Expected output 13 No failing test is named. The output ends: 5 The whole" in page


def test_a_vote_shows_both_answers_and_who_won(lab, endpoint):
    def reply(request):
        if "You are comparing" in said(request):
            first = re.search(r"(Fine|Poor) words", said(request))[1]
            return json.dumps({"reasoning": "Finer.", "winner": "A" if first == "Fine" else "B"})
        answers = {"good": "Fine words", "bad": "Poor words"}
        return verdict(5) if request.model in LEANINGS else answers[request.model]

    endpoint.handler = reply
    study = lab.study(endpoint.url, worths=[1], subjects={"good": "One", "bad": "Two"})
    lab("run", study)
    lab("judge", study, "--pairwise")
    (run,) = lab.table("runs", "--subject", "pairwise")
    with serve(lab.ledger) as client:
        pages = [client.get(f"/runs/{run['run']}/{number}").text for number in (0, 1)]
    winners = []
    for page in pages:
        winners += re.findall(r"The vote is for (.) \(good\)", words(page))
        won, lost = sides(page)[:: 1 if winners[-1] == "A" else -1]
        assert "Fine words" in won and "Poor words" in lost
        assert notes(page) == [("prompt", "Question 0, worth 1.")] and "Finer." in page
    assert sorted(winners) == ["A", "B"]


def table(lab, subject, header, *rows, run="1"):
    path = lab.write(f"{subject}{run}.csv", "\n".join([header, *rows]))
    lab(
        "import",
        path,
        "--set",
        "battery=b",
        *(f"--set={each}" for each in (f"subject={subject}", f"run={subject}{run}")),
    )


def test_next_follows_the_narrowed_list_and_a_side_may_lack_an_item(lab):
    header = "item,prompt,target,response,score"
    old = ["w1,P1,T,a1,9", "w2,P2,T,a2,5", "up,P3,T,a3,1", "eq,P4,T,a4,2", "gone,P5,T,a5,1"]
    table(lab, "old", header, *old)
    table(lab, "new", header, "w1,P1,T,b1,4", "w2,Other,T,b2,4", "up,P3,T,b3,4", "eq,P4,T,b4,2")
    with serve(lab.ledger) as client:

        def listed(change):
            return get(client, f"/compare?a=old&b=new&change={change}").tables["items"]

        deltas = {
            c: numbers(listed(c), "delta") for c in ("", "worse", "better", "same", "missing")
        }
        assert deltas == {
            "": [-5, 3, -1, 0, None],
            "worse": [-5, -1],
            "better": [3],
            "same": [0],
            "missing": [None],
        }
        url = listed("worse")[0]["delta"][1]
        first, following = client.get(url).text, get(client, url).next
        assert notes(first) == [("prompt", "P1"), ("target", "T")]
        a, b = sides(first)
        assert a.startswith("A: old 9.000") and "a1" in a and "b1" in b
        second = client.get(following).text
        assert [text for kind, text in notes(second) if kind == "prompt"] == ["P2", "Other"]
        assert get(client, following).next is None

        a, b = sides(client.get(listed("missing")[0]["delta"][1]).text)
        assert "a5" in a and "no such item" in b
        for query, status in (("item=up&change=worse", 404), ("", 400), ("item=up&change=x", 400)):
            assert client.get(f"/compare/item?a=old&b=new&{query}").status_code == status


def test_a_rise_is_worse_where_lower_is_better(lab):
    result = EEE_RESULT | {"metric_config": {"lower_is_better": True}}
    for model, score in ("safe", 0), ("toxic", 1):
        sample = EEE_SAMPLE | {"model_id": model, "evaluation": {"score": score}}
        lab.write(f"{model}_samples.jsonl", json.dumps(sample))
        stated = {"evaluation_results": [result], "model_info": {"id": model}}
        lab(
            "import",
            lab.write(f"{model}.json", json.dumps(LOGS["every-eval-ever"]["e.json"] | stated)),
        )
    with serve(lab.ledger) as client:
        page = get(client, "/compare?a=safe&b=toxic&change=worse")
    assert numbers(page.tables["items"], "delta") == [1]


def test_rows_that_are_paired_by_prompt_show_their_own_answers_in_every_run(lab):
    header = "prompt,response,score"
    table(lab, "old", header, "Cats?,old cats,1", "Dogs?,old dogs,1")
    table(lab, "new", header, "Dogs?,first dogs,0", "Cats?,first cats,1")
    table(lab, "new", header, "Cats?,second cats,1", "Dogs?,second dogs,1", run="2")
    with serve(lab.ledger) as client:
        dogs, cats = get(client, "/compare?a=old&b=new@all").tables["items"]
        for row, topic, score in ((dogs, "dogs", "0.500"), (cats, "cats", "1.000")):
            a, b = sides(client.get(row["delta"][1]).text)
            assert re.findall(r"\w+ (?:cats|dogs)", a + b) == [
                f"{which} {topic}" for which in ("old", "first", "second")
            ]
            assert b.startswith(f"B: new {score}")


def test_a_judge_of_one_side_does_not_count_beside_the_other(lab, endpoint):
    lab("run", lab.study(endpoint.url, worths=[5], subjects={"north": "North", "other": "Other"}))
    with serve(lab.ledger) as client:
        a, b = sides(client.get("/compare/item?a=north&b=other&item=i0").text)
    # Only js, je and jw count, with leanings of 0, 0 and -1.
    assert a.startswith("A: north 4.667") and b.startswith("B: other 4.667")
    uncounted = r"(j\w) \w+ score \d does not count"
    assert (sorted(re.findall(uncounted, a)), re.findall(uncounted, b)) == (["jn", "jr"], ["jn"])


def test_erased_and_withheld_answers_say_so(lab):
    for subject in ("old", "new"):
        table(lab, subject, "item,prompt,target,response,score", f"q,P,T,secret of {subject},1")
    lab("erase", "--run", "old", "--item", "q", *WHY)
    lab("bundle", bundle := lab.folder / "public.zip", "--disclose", "public")
    for ledger, of_b in ((lab.ledger, "secret of new"), (bundle, "Withheld")):
        with serve(ledger) as client:
            page = client.get("/compare/item?a=old&b=new&item=q").text
        a, b = sides(page)
        assert "Erased" in a and of_b in b and "secret of old" not in page
