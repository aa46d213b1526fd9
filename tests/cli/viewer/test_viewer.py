"""The viewer over HTTP: its numbers, its trails and its refusals."""

import json
import shutil
import socket
from contextlib import ExitStack
from statistics import fmean
from uuid import uuid4

import httpx
import pyarrow.parquet as pq
import pytest

from evalledger.cli.viewer import pagination
from evalledger.cli.viewer.access import REFUSAL
from evalledger.cli.viewer.request import PageRequest
from evalledger.cli.viewer.search import search
from evalledger.cli.viewer.source import Memo
from evalledger.ledger.open import open_snapshot
from evalledger.projections.tables import EXPORTED
from support.databases import query, stored
from support.lab import Lab, panel, said
from support.viewer import get, numbers, rows, serve

BROWSABLE = [table for table in EXPORTED if table.browsable]

WHY = ("--reason", "because", "--author", "lead")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory, demo_folder):
    lab = Lab(tmp_path_factory.mktemp("demo"))
    shutil.copy(demo_folder / "ledger.db", lab.ledger)
    lab("void", "--subject", "central-small", "--item", "product", "--repeat", "2", *WHY)
    kept = "--checkpoint", lab.folder / "first.checkpoint"
    lab("publish", "first", *kept, "--subject", "north-large", "--author", "lead")
    lab("restate", "as-recorded@1", "--battery", "firmness", *WHY)
    lab("export", lab.folder / "parquet")
    return lab


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def demo(request, recorded):
    """On PostgreSQL it is a copy, which must show the numbers that SQLite exported."""
    with ExitStack() as stack:
        lab = recorded
        if request.param == "postgresql":
            url, name = request.getfixturevalue("postgres_url"), f"test_{uuid4().hex}"
            query(url, f"CREATE SCHEMA {name}")
            stack.callback(query, url, f"DROP SCHEMA {name} CASCADE")
            lab = Lab(recorded.folder, f"{url}?options=-csearch_path%3D{name}")
            recorded("copy", lab.ledger)
        yield lab, stack.enter_context(serve(lab.ledger))


def cells(row, names):
    return {name: json.loads(row[name][0] or "null") for name in names}


def episode_major(found):
    """The viewer lists an episode's metrics together, and the table a metric's episodes."""
    return sorted(found, key=lambda row: json.dumps(row, sort_keys=True).replace(".0,", ","))


@pytest.mark.parametrize("table", BROWSABLE, ids=lambda table: table.name)
def test_every_number_is_that_of_parquet_and_the_terminal(demo, table):
    lab, client = demo
    if table.name in ("events", "messages"):
        run = lab.table("runs")[0]["run"]
        flags, chosen = ["--run", run], f"&run={run}"
    else:
        run, flags, chosen = None, [], ""
    names = [c.name for c in table.columns if c.kind in ("integer", "number", "flag")]
    order = episode_major if table.name in ("measurements", "grades") else list
    listed = rows(client, f"/tables/{table.name}?columns=all{chosen}", table.name)
    shown = order(cells(row, names) for row in listed)

    exported = pq.read_table(lab.folder / "parquet" / f"{table.name}.parquet").to_pylist()
    assert shown == order({n: r[n] for n in names} for r in exported if not run or r["run"] == run)

    command, _, by = table.name.partition("_by_")
    if command not in ("messages", "tool_calls", "self_reports") and by != "slice":
        words = ["log" if command == "events" else command, *(["--by", by] if by else []), *flags]
        assert shown == order({name: row[name] for name in names} for row in lab.table(*words))


def test_a_score_is_the_mean_of_the_measurements_behind_it(demo):
    _, client = demo
    for row in rows(client, "/tables/scores_by_domain?subject=north-large", "scores_by_domain"):
        score, link = row["score"]
        assert fmean(numbers(rows(client, link, "measurements"), "score")) == pytest.approx(
            float(score)
        )


def test_reliability_leads_to_the_grades_that_it_pools(demo):
    _, client = demo
    row = rows(client, "/tables/reliability?battery=firmness&columns=all", "reliability")[0]
    (n,), (k,) = numbers([row], "n"), numbers([row], "k")
    assert len(rows(client, row["value"][1], "grades")) == pytest.approx(n * k, abs=1)


def test_every_page_under_other_rules_and_at_earlier_times(demo):
    lab, client = demo
    run = lab.table("runs")[0]["run"]
    for scope in (
        "",
        "rules=strict@1",
        "rules=support@1",
        "as_of=0",
        "as_of=60",
        "as_of=2001-01-01",
    ):
        for path in ("/", "/tables", "/changes", "/search", "/compare", "/events/2"):
            assert client.get(f"{path}?{scope}").status_code == 200, (path, scope)
        for path in (f"/runs/{run}", f"/runs/{run}/3", f"/changes/{run}", "/tables/grades"):
            assert client.get(f"{path}?{scope}").status_code < 500, (path, scope)


@pytest.mark.parametrize(
    ("url", "status", "words"),
    [
        ("/nowhere", 404, "no such page"),
        ("/tables/compare", 404, "no table"),
        ("/runs/nobody", 404, "no run"),
        ("/events/0", 404, "numbered from 1"),
        ("/events/99999999999999999999999", 404, "numbered from 1"),
        ("/tables/scores?subject=north-larg", 400, "Did you mean"),
        ("/tables/scores?colour=red", 400, "no filter"),
        ("/tables/scores?blank=colour", 400, "no column"),
        ("/tables/grades?blank=under", 400, "no column"),
        ("/search?q=a&blank=colour", 400, "no filter"),
        ("/tables/scores?subject=helper&subject=companion", 400, "2 times"),
        ("/tables/scores?from=-1", 400, "whole number"),
        ("/tables/grades?from=x.1", 400, "no place"),
        ("/tables/scores?as_of=soon", 400, "number of events"),
        ("/tables/scores?as_of=99999999", 400, "the ledger holds"),
        ("/compare?a=north-large&b=companion", 400, "different batteries"),
        ("/search?q=" + "x" * 501, 400, "at most 500"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_mistake_is_a_page_that_names_it(demo, url, status, words):
    response = demo[1].get(url)
    assert (response.status_code, words in response.text) == (status, True)
    assert "default-src 'none'" in response.headers["content-security-policy"]


def test_it_refuses_other_hosts_methods_and_rule_files(demo):
    lab, client = demo
    for host in ("example.test", "127.0.0.1.example.test", "localhost.example.test:80"):
        response = client.get("/", headers={"Host": host})
        assert (response.status_code, "north-large" in response.text) == (400, False)
    for method in ("POST", "PUT", "DELETE"):
        assert client.request(method, "/").status_code == 405
    response = client.get("/tables/scores", params={"rules": str(lab.rules(name="from-a-file"))})
    assert (response.status_code, "is no rule set of this ledger" in response.text) == (400, True)


def test_nothing_is_served_without_the_token(demo):
    printed = demo[1].printed
    home, _, token = printed.partition("?token=")
    cookie = f"evalledger-{demo[1].base_url.port}"
    with httpx.Client(base_url=home, trust_env=False) as client:
        for path in ("/", "/status", "/events/1", "/tables/scores", "/style.css", "/nowhere"):
            for given in ("", "?token=", f"?token={token[:-1]}", "?token=é"):
                response = client.get(path + given, headers={"Cookie": f"{cookie}={token[1:]}"})
                assert (response.status_code, response.text) == (403, REFUSAL)
        assert not client.cookies
        first = client.get(printed)
        assert (first.status_code, "north-large" in first.text) == (200, True)
        assert "HttpOnly" in first.headers["set-cookie"]
        assert client.get("/tables/scores").status_code == 200
        # Any page takes it, and passes it on to no link.
        client.cookies.clear()
        deep = client.get(f"/tables/measurements?token={token}&subject=north-large")
        assert (deep.status_code, token in deep.text + first.text) == (200, False)


def test_two_viewers_have_their_own_tokens_and_share_a_browser(lab, endpoint):
    lab("run", lab.study(endpoint.url))
    with serve(lab.ledger) as first, serve(lab.ledger) as second:
        assert first.get(second.base_url).status_code == 403
        assert first.get(second.printed).status_code == 200
        assert [first.get(each.base_url).status_code for each in (first, second)] == [200, 200]


def test_a_busy_port_and_a_missing_ledger(lab):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in lab("view", "--port", taken.getsockname()[1], status=2).output
    assert "There is no ledger" in lab("view", "--port", 0, status=2).output
    assert stored(lab.ledger) is None


def test_filters_and_pages_lose_no_episode(lab, endpoint):
    worths = [2 + n % 7 for n in range(130)]
    lab("run", lab.study(endpoint.url, worths))
    lab("void", "--battery", "b", "--item", "i7", *WHY)
    lab("void", "--battery", "b", "--item", "i128", *WHY)
    expected = [None if n in (7, 128) else worth for n, worth in enumerate(worths)]
    with serve(lab.ledger) as client:
        # First from single episodes and then, once a figure has read the run, from the cache.
        for _ in range(2):
            found = rows(client, "/tables/grades?judge=js&domain=b&status=measured", "grades")
            assert numbers(found, "score") == [worth for worth in expected[1::2] if worth]
            assert len(get(client, "/tables/measurements").tables["measurements"]) == 50
            assert (
                numbers(rows(client, "/tables/measurements", "measurements"), "score") == expected
            )
        void = rows(client, "/tables/measurements?status=void", "measurements")
        assert [row["score"][1].partition("?")[0].split("/")[3] for row in void] == ["7", "128"]


def test_a_search_that_runs_out_of_time_goes_on_where_it_stopped(lab, endpoint, monkeypatch):
    lab("run", lab.study(endpoint.url, worths=(3, 5, 3, 8)))
    monkeypatch.setattr(pagination, "SECONDS", -1)
    asked, found = {"q": "HAS WORTH 3."}, []
    with open_snapshot(lab.ledger) as snapshot:
        for _ in range(4):
            page = search(PageRequest(snapshot, Memo(), "/search", asked)).values["found"]
            found.append([(row["item"], row["match"]) for row in page["rows"]])
            asked["from"] = (page["later"] or "").rpartition("from=")[2]
    assert found == [[("i0", "has worth 3.")], [], [("i2", "has worth 3.")], []]
    assert page["later"] is None


def test_two_runs_item_by_item(lab, endpoint):
    def weaker(request):
        lapse = request.model == "second" and "Question 1" in said(request)
        return "My answer has worth 2." if lapse else panel(request)

    endpoint.handler = weaker
    lab("run", lab.study(endpoint.url, subjects={"first": "One", "second": "Two"}))
    with serve(lab.ledger) as client:
        page = get(client, "/compare?a=first&b=second")
        assert numbers(page.tables["compare"], "delta") == [pytest.approx(-1)]
        assert numbers(page.tables["items"], "delta") == [-3, 0, 0]
        assert "My answer has worth 2." in client.get(page.tables["items"][0]["score_b"][1]).text


def test_what_changes_back_in_time(lab, endpoint):
    lab("run", lab.study(endpoint.url))
    size = len(lab.events())
    lab("void", "--battery", "b", "--item", "i2", *WHY)
    with serve(lab.ledger) as client:
        (row,) = rows(client, f"/changes?as_of={size}", "changes")
        assert cells(row, ["score_now", "score_here", "changed"]) == pytest.approx(
            {"score_now": 4, "score_here": 16 / 3, "changed": 1}
        )
        (changed,) = rows(client, row["changed"][1], "changed")
        assert cells(changed, ["score_now", "score_here"]) == {"score_now": None, "score_here": 8}


def test_erased_text_is_gone_at_once_and_at_every_time(lab, endpoint):
    lab("run", lab.study(endpoint.url))
    run, size = lab.score()["run"], len(lab.events())
    urls = [f"/runs/{run}/0", "/tables/messages", f"/runs/{run}/0?as_of={size}"]
    with serve(lab.ledger) as client:
        assert all("has worth 3" in client.get(url).text for url in urls)
        # It would exit with 3 if the viewer held the ledger open.
        lab("erase", "--battery", "b", "--item", "i0", *WHY)
        pages = [client.get(url).text for url in urls]
        assert not any("has worth 3" in page for page in pages)
        assert all("erased" in page for page in pages)
        assert "could not be searched" in client.get("/search?q=worth").text


def test_protected_rules_never_show(lab, endpoint):
    rules = {"weighting": {"a": 0.41357, "b": 0.58643}, "protected": ["weighting"]}
    lab("run", lab.study(endpoint.url, rules=rules))
    run, (adopted,) = lab.score()["run"], lab.table("rules")
    urls = [f"/tables/{table.name}?columns=all" for table in BROWSABLE]
    urls += [f"/runs/{run}", f"/runs/{run}/0", f"/events/{adopted['position']}"]
    with serve(lab.ledger) as client:
        pages = [client.get(url).raise_for_status().text for url in urls]
    assert [
        line for page in pages for line in page.splitlines() if "0.4135" in line or "41.4%" in line
    ] == []
    assert "Protected" in pages[-1]


def test_a_bundle_is_loaded_once_and_leaves_nothing(lab, endpoint):
    lab("run", lab.study(endpoint.url))
    lab("bundle", bundle := lab.folder / "audit.zip")
    (scratch := lab.folder / "scratch").mkdir()
    with serve(bundle, TMPDIR=str(scratch)) as client:
        bundle.unlink()
        assert numbers(rows(client, "/tables/measurements", "measurements"), "score") == [3, 5, 8]
        assert len(list(scratch.glob("*/bundle.db"))) == 1
    assert not list(scratch.iterdir())


@pytest.mark.both_databases
def test_a_ledger_that_goes_away_is_a_page(lab, endpoint, database):
    lab("run", lab.study(endpoint.url))
    with serve(lab.ledger) as client:
        if database == "sqlite":
            lab.ledger.unlink()
        else:
            query(lab.ledger, "DROP TABLE head, events, content")
        response = client.get("/")
        assert (response.status_code, "There is no ledger" in response.text) == (500, True)
