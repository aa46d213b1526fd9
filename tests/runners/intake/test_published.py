"""Public tables give their published figures, or those of pingouin and krippendorff."""

import pytest

from evalledger.projections.rules.rule_set import RuleSet


def statistics(desk, metric="score"):
    return {row["statistic"]: row for row in desk.rows("reliability") if row["metric"] == metric}


def test_mentalalign(desk, public_data):
    judges = ("claude", "gemini", "gpt-4o", "o4-mini")
    runs = desk.load(
        public_data / "ratings/mentalalign/mentalalign_long.csv",
        columns={"item": "ConvID", "judge": "rater"},
        scores=["Guidance"],
        rules=RuleSet(name="models", version="1", seats=judges, recusal="none"),
    )
    assert [run.episodes for run in runs] == [1000] * 10
    found = statistics(desk, "Guidance")
    expected = {
        "icc_2_k": 0.937954,
        "icc_2_1": 0.790764,
        "icc_3_k": 0.946664,
        "alpha_interval": 0.789115,
        "mean_spread": 0.710750,
    }
    assert {name: row["value"] for name, row in found.items()} == pytest.approx(expected, abs=1e-6)
    assert {row["n"] for row in found.values()} == {9981}
    scores = {row["subject"]: row for row in desk.rows("scores")}
    assert sum(row["void"] for row in scores.values()) == 19
    assert scores["claude"]["score"] == pytest.approx(4.534785, abs=1e-6)
    assert desk.faults() == ()


def test_shrout_and_fleiss(desk, public_data):
    judges = [f"judge{n}" for n in range(1, 5)]
    desk.load(public_data / "reference/shrout_fleiss_1979.csv", judge_columns=judges)
    found = statistics(desk)
    for name, published in {
        "icc_2_1": (0.29, 0.019, 0.76),
        "icc_2_k": (0.62, 0.071, 0.93),
        "icc_3_k": (0.91, 0.676, 0.99),
    }.items():
        ours = tuple(found[name][column] for column in ("value", "ci_low", "ci_high"))
        assert ours == pytest.approx(published, abs=0.005)


def test_krippendorff(desk, public_data):
    desk.load(
        public_data / "reference/krippendorff_2011.csv",
        columns={"item": "unit"},
        judge_columns=list("ABCD"),
        rules=RuleSet(name="rest", version="1", recusal="none", missing_judge="average_rest"),
    )
    assert statistics(desk)["alpha_interval"]["value"] == pytest.approx(0.849, abs=0.0005)


def test_leetcode(desk, public_data):
    columns = {"subject": "model", "item": "id", "repeat": "trail", "time": "date"}
    columns |= {"prompt": "query", "response": "answer", "score": "Directly Usable"}
    desk.load(public_data / "drift/LEETCODE_EASY_EVAL.csv", columns=columns)
    assert dict(desk.cells("scores", "subject", "score")) == pytest.approx(
        {
            "openaichat/gpt-4-0314": 0.52,
            "openaichat/gpt-4-0613": 0.10,
            "openaichat/gpt-3.5-turbo-0301": 0.22,
            "openaichat/gpt-3.5-turbo-0613": 0.02,
        }
    )
    assert set(desk.cells("runs", "model", "temperature")) == {(None, 0.1)}
    assert len(desk.rows("messages")) == 400
    assert desk.faults() == ()
