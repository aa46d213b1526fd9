"""A link leads to exactly the rows behind its figure, and a page says what weakens one."""

from support.lab import panel, said
from support.viewer import get, numbers, rows, serve

WHY = ("--reason", "because", "--author", "lead")


def scores_behind(client, link):
    return numbers(rows(client, link, "measurements"), "score")


def test_a_publication_leads_to_the_measurements_of_its_time(lab, endpoint):
    lab("run", lab.study(endpoint.url))
    lab("publish", "first", "--author", "lead")
    lab("void", "--battery", "b", "--item", "i2", *WHY)
    with serve(lab.ledger) as client:
        (row,) = rows(client, "/tables/publications?columns=all", "publications")
        assert scores_behind(client, row["value"][1]) == [3, 5, 8]
        assert scores_behind(client, row["value_now"][1]) == [3, 5, None]
        assert row["position"][1] == f"/?as_of={row['position'][0]}"


def test_each_side_of_a_restatement_leads_to_its_own_measurements(lab, endpoint):
    lab("run", lab.study(endpoint.url))
    lab("restate", lab.rules("two.yaml", version="2", seats=["jn"], recusal="none"), *WHY)
    lab("void", "--battery", "b", "--item", "i2", *WHY)
    with serve(lab.ledger) as client:
        (row,) = rows(client, "/tables/restatements", "restatements")
        assert scores_behind(client, row["before"][1]) == [3, 5, 8]
        assert scores_behind(client, row["after"][1]) == [4, 6, 9]
        (row,) = rows(client, "/tables/restatements?rules=r@1", "restatements")
        assert scores_behind(client, row["before"][1]) == [4, 6, None]
        assert scores_behind(client, row["after"][1]) == [3, 5, None]

        page = client.get("/changes?rules=r@1").text
        assert "under r@2, no judge is recused" in page and "low coverage now" in page
        (row,) = rows(client, "/changes?rules=r@1", "changes")
        assert "under r@2, no judge is recused" in client.get(row["changed"][1]).text


def test_a_count_of_exclusions_or_failures_leads_to_that_many(lab, endpoint):
    def failing(request):
        lapses = {"js": ("worth 3", "worth 5"), "je": ("worth 8",)}.get(request.model, ())
        return "no verdict" if any(words in said(request) for words in lapses) else panel(request)

    endpoint.handler = failing
    lab("run", lab.study(endpoint.url))
    with serve(lab.ledger) as client:
        found = rows(client, "/tables/exclusions", "exclusions")
        assert [len(scores_behind(client, row["episodes"][1])) for row in found] == [2, 1]
        (row,) = rows(client, "/tables/diagnostics?check=failure_rate&target=je", "diagnostics")
        assert {*numbers(rows(client, row["value"][1], "grades"), "score")} == {3, 5, None}


def test_a_filter_takes_a_value_as_people_type_it(lab, endpoint):
    lab("run", lab.study(endpoint.url, subjects={"north": "North"}))
    day = lab.score()["date"][:10]
    with serve(lab.ledger) as client:
        for query in ("score=4", "score=4.000", "counted=no&item=i0", "counted=False&item=i0"):
            assert numbers(rows(client, f"/tables/grades?{query}&judge=jn", "grades"), "score") == [
                4
            ]
        assert len(rows(client, f"/tables/scores?date={day}", "scores")) == 1
        for query in ("date=2001-01-01", "n=many", "blank=date"):
            assert rows(client, f"/tables/scores?{query}", "scores") == []


def test_a_page_says_what_it_cuts_and_which_scores_do_not_compare(lab):
    lines = [f"s,{version},i{n},d{n},{n}" for version in (1, 2) for n in range(60)]
    table = "\n".join(["subject,battery_version,item,domain,score", *lines])
    lab("import", lab.write("table.csv", table))
    first, second = lab.table("scores")
    with serve(lab.ledger) as client:
        page = client.get("/tables/scores").text
        assert first["instrument"] in page and second["instrument"] in page
        assert len(get(client, f"/runs/{first['run']}").tables["scores_by_domain"]) == 50
        assert "60 rows" in client.get(f"/runs/{first['run']}").text


def test_reasoning_under_another_rubric_says_so(lab, endpoint):
    lab("run", lab.study(endpoint.url))
    lab("judge", lab.study(endpoint.url, battery={"rubric": "Rate it again."}))
    with serve(lab.ledger) as client:
        page = client.get(f"/runs/{lab.score()['run']}/0").text
    cards = page.split('class="verdict"')[1:]
    assert ["under another rubric" in card for card in cards] == [False] * 4 + [True] * 4
