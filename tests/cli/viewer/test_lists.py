"""Lists sort and filter over all their rows, and an episode's Next follows them."""

import re
from html import unescape

import pytest

from evalledger.cli.viewer import following, listing, lists, pagination
from support.lab import Lab
from support.viewer import get, in_process, numbers, rows

# Each score from 0 to 1.19 once, in no order. Every thirtieth episode of A has none.
A = [None if n % 30 == 7 else n * 37 % 120 / 100 for n in range(120)]
B = [0.005, 2.0, 0.1 + 0.2]
KNOWN = sorted(score for score in A + B if score is not None)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("lists"))
    lines = ["subject,item,score,prompt,response"] + [
        f"{subject},q{n},{'' if score is None else score},Ask {n}.,{'rare' * (n % 50 == 1)} <b>{n}"
        for subject, scores in (("a", A), ("b", B))
        for n, score in enumerate(scores)
    ]
    lab("import", lab.write("table.csv", "\n".join(lines)))
    return lab


@pytest.fixture
def client(recorded):
    with in_process(recorded.ledger) as client:
        yield client


@pytest.fixture
def slow(monkeypatch):
    """As on a huge ledger, where nothing is read in the time that it has."""
    for module in (following, lists, pagination):
        monkeypatch.setattr(module, "SECONDS", -1)


def scores(client, query):
    return numbers(rows(client, f"/tables/measurements?{query}", "measurements"), "score")


def link(text, rel):
    found = re.search(f'rel="{rel}" href="([^"]*)"', text)
    return found and unescape(found[1])


def walk(client, url, rel="next"):
    """The item and place of each episode that a link leads through, and the last page."""
    passed = []
    while url:
        text = client.get(url).raise_for_status().text
        if item := re.search(r"<h1>Item (\w+)", text):
            place = re.search(r"Episode (\d+ of [^<]*)", text)
            passed.append((item[1], place and place[1]))
        # Any other page is on its way to one.
        url = link(text, rel if item else "next")
    return passed, text


def test_a_sort_is_over_every_page_and_run_and_puts_no_score_last(client):
    assert scores(client, "sort=score") == KNOWN + [None] * 4
    assert scores(client, "sort=-score") == KNOWN[::-1] + [None] * 4
    assert scores(client, "sort=item&subject=a") == A  # q9 comes before q10.
    assert (
        "Those without a value come last: 4" in client.get("/tables/measurements?sort=score").text
    )


def test_a_range_includes_its_ends_and_no_episode_without_a_score(client):
    assert scores(client, "max_score=0.01&sort=score") == [0, 0.005, 0.01]
    assert scores(client, "min_score=1.19") == [1.19, 2]
    assert scores(client, "min_score=0.3&max_score=0.3&subject=b") == [0.1 + 0.2]


def test_a_sort_keeps_only_its_first_rows_and_says_so(client, monkeypatch):
    monkeypatch.setattr(listing, "MOST_ROWS", 7)
    assert scores(client, "sort=-score") == KNOWN[::-1][:7]
    assert "The first 7 are listed" in client.get("/tables/measurements?sort=-score").text


def test_a_run_and_a_score_lead_to_the_worst_answers_with_their_text(client):
    from_run = re.search(r'href="([^"]*)">Worst answers', client.get("/").text)[1]
    from_score = rows(client, "/tables/scores?columns=all", "scores")[0]["score"][1]
    for url in (unescape(from_run), from_score):
        assert numbers(get(client, url).tables["measurements"], "score")[:2] == [0, 0.01]
    # 13 * 37 is 481, which leaves 1.
    assert re.search(r"q13</a>.*Ask 13\..*&lt;b&gt;13", client.get(from_score).text)


def test_next_follows_a_sorted_list_across_pages_and_runs(client):
    listed = rows(client, "/tables/measurements?sort=-score&min_score=0.65", "measurements")
    scored = [(s, f"q{n}") for each in (A, B) for n, s in enumerate(each) if s and s >= 0.65]
    items = [item for _, item in sorted(scored, reverse=True)]
    expected = [(item, f"{at} of {len(items)}") for at, item in enumerate(items, 1)]
    passed, last = walk(client, listed[48]["score"][1])
    assert len(items) > 51 and passed == expected[48:]
    assert get(client, link(last, "up")).tables["measurements"] == listed[50:]
    assert walk(client, listed[2]["score"][1], "prev")[0] == expected[2::-1]


def test_next_follows_a_search_a_comparison_or_else_the_run(client):
    hit = next(url for url in get(client, "/search?q=rare").links if "list=" in url)
    assert [item for item, _ in walk(client, hit)[0]] == ["q1", "q51", "q101", "q1"]
    assert walk(client, hit.partition("?")[0], "prev")[0] == [
        ("q1", "2 of 120"),
        ("q0", "1 of 120"),
    ]

    items = get(client, "/compare?a=a&b=b&change=better&sort=delta").tables["items"]
    assert numbers(items, "delta") == pytest.approx([0.005, 2 - 0.37])
    whole = next(url for url in get(client, items[0]["delta"][1]).links if "list=" in url)
    assert [item for item, _ in walk(client, whole)[0]] == ["q0", "q0", "q1", "q1"]


@pytest.mark.parametrize(
    ("url", "items"),
    [
        ("/tables/measurements?subject=b&max_score=0.5", ["q0", "q2"]),
        ("/tables/measurements?item=q2", ["q2", "q2"]),
        ("/tables/messages?subject=b", ["q0", "q1", "q2"]),
    ],
)
def test_a_list_too_long_to_count_is_followed_all_the_same(client, slow, url, items):
    while not (episodes := [each for each in get(client, url).links if "list=" in each]):
        url = get(client, url).next
    # Under other rules it is another list, of which nothing is cached.
    passed, last = walk(client, episodes[0] + "&rules=as-recorded@1")
    assert passed == [(item, None) for item in items] and "That was the last" in last
    back = unescape(re.search(r'href="([^"]*)">Back to the episode', last)[1])
    assert [item for item, _ in walk(client, back, "prev")[0]] == items[::-1]


def test_a_page_with_no_row_yet_goes_on_by_itself_and_counts_all_that_it_passed(client, slow):
    def onward(text):
        found = re.search(r'http-equiv="refresh" content="0; url=([^"]*)"', text)
        return found and unescape(found[1])

    url, pages = "/search?q=nowhere&subject=b", []
    while url:
        pages.append(client.get(url).text)
        url = onward(pages[-1])
    assert len(pages) == 3 and "Nothing yet in 2 episodes" in pages[1]
    assert "Nothing found in 3 episodes" in pages[2]

    stopped = client.get(unescape(re.search(r'href="([^"]*)" autofocus>Stop', pages[0])[1])).text
    assert onward(stopped) is None and link(stopped, "next") == onward(pages[0])

    sorting = client.get("/tables/measurements?sort=-score").text
    assert numbers(get(client, onward(sorting)).tables["measurements"], "score")[0] == 2


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("sort=colour", "no column"),
        ("max_score=nan", "must be a number"),
        ("min_item=3", "no filter"),
        ("sort=score&from=10000", "ends after 10,000"),
        ("slice=2", "needs `by`"),
        ("gate=open", "must be hit or"),
    ],
)
def test_a_mistake_is_named(client, query, words):
    response = client.get(f"/tables/measurements?{query}")
    assert (response.status_code, words in response.text) == (400, True)


def test_the_list_in_an_address_is_one_of_our_own_pages(client):
    episode = rows(client, "/tables/measurements?subject=b", "measurements")[0]["score"][1]
    path = episode.partition("?")[0]
    for other in ("//example.test/search", "javascript:1", "/tables/../x", "/compare", "/size"):
        for url in (path, f"{path}/next"):
            response = client.get(url, params={"list": other}, follow_redirects=False)
            assert response.status_code in (400, 404), other
