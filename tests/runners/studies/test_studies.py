import pytest

from support.databases import stored
from support.lab import said

TWO = [{"id": "a", "turns": ["x"]}, {"id": "a", "turns": ["y"]}]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"repeets": 2}, ["study.yaml", "line", "repeets", "repeats"]),
        ({"rules": {"recusel": "none"}}, ["rules.yaml", "recusel", "recusal"]),
        ({"battery": {"items": TWO}}, ["study.yaml", "duplicate item id 'a'"]),
        ({"battery": {"items": []}}, ["at least one item"]),
        ({"model": {"api_key_env": "NEVER_SET_KEY"}}, ["NEVER_SET_KEY", "not set"]),
        ({"rules": {"seats": ["jn", "jss"]}}, ["'jss'", "'js'"]),
        ({"rules": {"substitutes": []}, "subjects": {"n": "North"}}, ["jn", "no substitute"]),
        ({"rules": {"substitutes": []}, "subjects": {"n": "North"}}, ["`recusal: none`"]),
        ({"rules": {"companies": {"East": ["jr"]}}, "subjects": {"n": "North"}}, ["no substitute"]),
        ({"rules": {"companies": {"East": ["jw"]}}}, ["East", "more than one seat"]),
        ({"subjects": {"nameless": None}}, ["nameless", "company"]),
        ({"rules": {"weighting": {"a": 1}}}, ["'b'", "weight"]),
        ({"rules": {"unmeasured_if": ["("]}}, ["regular expression"]),
        ({"rules": {"name": "strict"}}, ["strict@1", "new version"]),
        ({"model": {"params": {"api_key": "sk-1"}}}, ["credential", "api_key_env"]),
        ({"rules": {"related": [["a", "bb"]]}}, ["related", "'bb'"]),
        ({"max_cost": 1}, ["prices"]),
    ],
)
def test_bad_input_is_refused_before_anything_is_written_or_spent(lab, endpoint, change, words):
    message = lab("run", lab.study(endpoint.url, **change), status=2).stderr
    assert [word for word in words if word not in message] == []
    assert stored(lab.ledger) is None and not endpoint.requests


def test_a_rule_sets_name_is_never_reused_for_other_content(lab, endpoint):
    lab("run", lab.study(endpoint.url))
    before, changed = lab.events(), lab.study(endpoint.url, rules={"recusal": "none"})
    for flags in ([], ["--dry-run"]):
        assert "differs in recusal" in lab("run", changed, *flags, status=2).stderr
    assert lab.events() == before


def test_versions_and_ids_stay_as_typed(lab, endpoint):
    study = lab.study(endpoint.url, worths=[4, 6])
    lab.write("study.yaml", study.read_text().replace("i0", "007").replace("i1", "no"))
    lab.write("rules.yaml", "name: r\nversion: 1.10\nsubstitutes: [jr]\n")
    lab("run", study)
    assert [(r["item"], r["rules"]) for r in lab.table("measurements")] == [
        ("007", "r@1.10"),
        ("no", "r@1.10"),
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("items.csv", "id,domain,turn1,turn2\n007,d,Hi worth 1,Bye worth 4\nno,d,Only worth 6,\n"),
        (
            "items.csv",
            "My items\n\nID;Turn 2;Turn 1;Note\n007;Bye worth 4;Hi worth 1;x\nno;;Only worth 6;\n",
        ),
        ("items.csv", 'id,turns\n007,"[""Hi worth 1"", ""Bye worth 4""]"\nno,Only worth 6\n'),
        ("items.csv", "id,turns\n007,\"['Hi worth 1', 'Bye worth 4']\"\nno,['Only worth 6']\n"),
        (
            "items.jsonl",
            '{"id": "007", "turns": ["Hi worth 1", "Bye worth 4"]}\n\n'
            '{"id": "no", "prompt": "Only worth 6"}\n',
        ),
    ],
)
def test_items_may_come_from_a_file(lab, endpoint, name, text):
    lab.write(name, text)
    lab("run", lab.study(endpoint.url, battery={"items": name}))
    assert [(r["item"], r["score"]) for r in lab.table("measurements")] == [("007", 4), ("no", 6)]
    assert sum(said(request) == "Hi worth 1" for request in endpoint.requests) == 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("id,prompt\na,x\na,y\n", "line 3: duplicate item id 'a', first on line 2"),
        ("id,text\na,x\n", "no question among id, text"),
        ("id,prompt,domian\na,x,d\n", "Did you mean 'domain'"),
        ("id,prompt\na,\n", "line 2"),
        ("id,prompt,domain\na,x,facts\nb,y,Facts\n", "Spell it one way"),
        ("id,prompt,my system text\na,x,y\n", "Did you mean 'system'"),
    ],
)
def test_a_bad_file_of_items_names_the_place(lab, endpoint, text, words):
    lab.write("items.csv", text)
    assert (
        words
        in lab("run", lab.study(endpoint.url, battery={"items": "items.csv"}), status=2).stderr
    )
