import pytest

from support.databases import unguarded
from support.endpoint import Response
from support.forgery import rewrite
from support.lab import panel

BOTH = {"central": "Central", "north": "North"}
WHY = ("--reason", "because")


def test_a_publication_says_what_it_leaves_out_and_what_superseded_it(lab, endpoint):
    endpoint.handler = lambda _: Response(401)
    lab("run", lab.study(endpoint.url), status=3)
    endpoint.handler = panel
    lab("run", lab.study(endpoint.url, subjects=BOTH))
    abandoned, central, north = (row["run"] for row in lab.table("runs"))
    (row,) = lab.table("publish", "Q4 / report", "--subject", "central")
    assert (row["run"], row["left_out"], row["unfinished"]) == (
        central,
        f"{abandoned} {north}",
        abandoned,
    )
    figure = lab.score("--run", central, "--as-of", row["position"])
    assert row["value"] == figure["score"] == pytest.approx(16 / 3)
    assert (row["icc_2_k"], row["icc_2_1"]) == (figure["icc_2_k"], figure["icc_2_1"])
    lab("verify", "--checkpoint", "Q4-report.checkpoint", "--key", lab("key").stdout.strip())
    assert "Q4 / report" in lab("restate", lab.rules(version="2", seats=["jn"]), *WHY).stderr
    (after,) = lab.table("publications")
    now = dict.fromkeys(["value_now", "worst_now", "best_now"], pytest.approx(19 / 3))
    assert after == row | now | {"superseded_by": "r@2"}
    lab("verify")
    assert "already published" in lab("publish", "Q4 / report", status=2).stderr


def test_low_coverage_is_published_only_when_allowed(lab):
    lab("import", lab.write("t.csv", "item,score\na,1\nb,\n"))
    assert "--allow-low-coverage" in lab("publish", "p", status=2).stderr
    assert not (lab.folder / "p.checkpoint").exists() and lab.table("publications") == []
    assert lab.table("publish", "p", "--allow-low-coverage")[0]["despite"] == "low_coverage"


@pytest.mark.parametrize(
    ("type", "edit"),
    [
        ("figures.published", lambda data, _: data["figures"][0].update(score=9.0)),
        ("figures.published", lambda data, _: data["figures"][0].pop("ci_low")),
        ("figures.published", lambda data, _: data["figures"][0].update(icc_2_k=0.5)),
        ("figures.published", lambda data, _: data["figures"][0].update(run="nobody")),
        ("figures.published", lambda data, _: data.update(left_out=[])),
        ("figures.published", lambda data, _: data.update(size=10**6)),
        ("judge.scored", lambda data, _: data["scores"].update(score=10.0)),
        ("rules.adopted", lambda _, texts: texts["rules"].update(seats=["jn"])),
    ],
)
def test_a_published_number_that_does_not_follow_fails_with_every_hash_in_order(
    lab, endpoint, type, edit
):
    lab("run", lab.study(endpoint.url))
    lab("run", lab.study(endpoint.url, subjects={"north": "North"}))
    lab("publish", "p", "--subject", "central")
    rewrite(lab.ledger, type, edit)
    assert "publication 'p'" in lab("verify", status=1).output


def test_publishing_hashes_the_record_but_derives_no_earlier_publication(lab):
    lab("import", lab.write("t.csv", "item,score\na,1\nb,0\n"))
    lab("publish", "p")
    # Deriving this one would raise an error that asks for an upgrade.
    rewrite(lab.ledger, "figures.published", lambda data, _: data.update(method=99))
    lab("publish", "q")
    with unguarded(lab.ledger) as sql:
        sql("UPDATE events SET nodes = ? WHERE position = 2", bytes(64))
    assert "does not verify" in lab("publish", "r", status=1).stderr


def test_a_publication_names_its_battery_model_coverage_and_origin(lab, endpoint):
    lab("run", lab.study(endpoint.url))
    table = lab.write("t.csv", "item,score\na,1\nb,\nc,1\nd,0\n")
    lab("import", table, "--set", "battery=typed")
    rows = lab.table("publish", "p", "--allow-low-coverage")
    assert [(r["battery"], r["model"], r["coverage"], r["origin"]) for r in rows] == [
        ("b", "central", 1, "run"),
        ("typed", None, 0.75, "import"),
    ]


def test_a_figure_by_a_newer_method_asks_for_an_upgrade(lab, endpoint):
    lab("run", lab.study(endpoint.url))
    lab("publish", "p")
    rewrite(lab.ledger, "figures.published", lambda data, _: data.update(method=data["method"] + 1))
    assert "Upgrade evalledger" in lab("verify", status=2).stderr


def test_protected_weights_are_in_no_output_and_leave_a_figure_unchecked(lab, endpoint):
    rules = {"weighting": {"a": 0.8125, "b": 0.1875}, "protected": ["weighting"]}
    lab("run", lab.study(endpoint.url, rules=rules))
    lab("publish", "p")
    lab("export", "out")
    assert lab.score()["score"] == 0.8125 * 5.5 + 0.1875 * 5
    shown = [lab.table("rules"), lab.table("scores", "--by", "domain"), lab.events()]
    assert "0.8125" not in str(
        [shown, [path.read_bytes() for path in (lab.folder / "out").iterdir()]]
    )
    for tier, status in (("public", 4), ("shared", 4), ("all", 0)):
        lab("bundle", f"{tier}.zip", "--disclose", tier, "--allow-inference")
        lab("verify", "--ledger", f"{tier}.zip", status=status)
    assert lab.score("--ledger", "shared.zip")["score"] is None


def test_explain_walks_down_to_the_events(lab, endpoint):
    lab("run", lab.study(endpoint.url, worths=[5], subjects={"north": "North"}))
    grade = next(row for row in lab.table("grades") if row["judge"] == "jn")
    told = lab("explain", "--item", "i0", "--proof").stdout
    assert "score = 4.500" in told and "jr takes the seat" in told
    assert f"jn 6 @{grade['position']} (recused)" in told
    assert f"c2sp.org/tlog-proof@v1\nindex {grade['position'] - 1}\n" in told
    assert told.count('"type":"judge.scored"') == 5


def test_explain_gives_the_weights_unless_they_are_protected(lab, endpoint):
    lab("run", lab.study(endpoint.url, rules={"weighting": {"a": 3, "b": 1}}))
    assert "weights: a 0.75, b 0.25" in lab("explain").stdout
    secret = lab.rules(version="2", weighting={"a": 3, "b": 1}, protected=["weighting"])
    assert "0.75" not in lab("explain", "--rules", secret).stdout
    assert "No run fits" in lab("explain", "--as-of", 1, status=2).stderr


@pytest.mark.parametrize(
    ("type", "edit", "told"),
    [
        ("figures.published", lambda data, _: data.update(despite=[]), "its low coverage"),
        ("figures.published", lambda data, _: data["figures"].pop(), "it omits b"),
        ("rules.adopted", lambda _, t: t["rules"].update(weighting={"z": 1}), "gives no figure"),
    ],
)
def test_a_publication_cannot_drop_what_is_unwelcome(lab, type, edit, told):
    lab("import", lab.write("t.csv", "item,a,b\np,9,1\nq,9,\n"), "--score", "a", "--score", "b")
    lab("publish", "p", "--allow-low-coverage")
    rewrite(lab.ledger, type, edit)
    assert told in lab("verify", status=1).stderr


def test_a_published_figure_that_is_gone_does_not_look_unchanged(lab):
    lab("import", lab.write("t.csv", "item,score\na,1\nb,3\n"))
    lab("publish", "p")
    assert "undefined" not in lab("publications").stdout
    assert "published as: p." in lab("void", "--run", "t", *WHY).stderr
    assert "undefined" in lab("publications").stdout


def test_verify_says_which_results_it_took_as_recorded(lab, endpoint):
    lab("run", lab.study(endpoint.url, rules={"unmeasured_if": ["oops"]}))
    lab("publish", "p")
    lab("bundle", "public.zip", "--disclose", "public")
    assert "3 results of `unmeasured_if`" in lab("verify", "--ledger", "public.zip").stdout
    told = lab("verify").stdout
    assert "unmeasured_if" not in told and "raw replies of 3 episodes" in told
