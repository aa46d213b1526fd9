"""Bands that are read from chosen domains."""

STARTS = {1: "low", 4: "middle", 7: "high"}


def imported(lab, domains, scores=(2, 9, 9), **rules):
    rows = (f"bot,q{n},{d},{s}" for n, (d, s) in enumerate(zip("abc", scores, strict=True)))
    table = lab.write("scores.csv", "\n".join(["subject,item,domain,score", *rows]))
    bands = {"all": {"starts": STARTS}, "part": {"starts": STARTS, "domains": list(domains)}}
    given = {"name": "r", "version": "1", "scale": {"min": 1, "max": 10}, "bands": bands, **rules}
    lab("import", table, "--rules", lab.write("rules.yaml", given))
    return lab.score()


def test_a_band_is_read_from_its_domains_and_shown_in_their_rows(lab):
    assert imported(lab, "a")["bands"] == "all: middle, part: low (provisional)"
    shown = ["part" in row["bands"] for row in lab.table("scores", "--by", "domain")]
    assert shown == [True, False, False]
    assert lab.events("rules.adopted")[0]["data"]["format"] == 2


def test_its_domains_keep_their_weights(lab):
    # (2 + 9 * 3) / 4 is 7.25, where their plain mean is 5.5.
    assert "part: high" in imported(lab, "ab", weighting={"a": 1, "b": 3, "c": 1})["bands"]


def test_a_domain_that_is_kept_out_of_the_score_can_have_one(lab):
    row = imported(lab, "a", weighting={"a": 0, "b": 1, "c": 1})
    assert row["bands"] == "all: high, part: low (provisional)"


def test_there_is_none_while_one_of_its_domains_has_no_score(lab):
    row = imported(lab, "ab", ("", 9, 9))
    assert row["bands"] == "all: high (provisional)"
    assert "no part, since nothing was measured in a" in row["notes"]


def test_a_study_refuses_an_unknown_domain(lab):
    rules = {"bands": {"part": {"starts": STARTS, "domains": ["z"]}}}
    refused = lab("run", lab.study("http://127.0.0.1:9", rules=rules), status=2)
    assert "`bands` names no domain 'z'" in refused.output
