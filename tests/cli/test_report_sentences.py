"""Each kind of sentence on the report's first page, from rows that are made up for it."""

from datetime import UTC, datetime

import pytest

from evalledger.cli.html.report.audit import Audit
from evalledger.cli.html.report.method import consequences
from evalledger.cli.html.report.ranking import Ranking
from evalledger.cli.html.report.summary import ahead, alarms, changes, measured, verdict
from evalledger.cli.html.report.summary.sentence import Sentence, first_few, listed, named, pieces
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.runners.audit.tables import ALL_TABLES

SCALE = {"min": 0, "max": 1}


def day(number):
    return datetime(2026, 1, number, tzinfo=UTC)


def row(table, **cells):
    """A row with exactly its table's columns, and these."""
    about = {"run": "r1", "subject": "bot", "battery": "b", "metric": "score", "date": day(1)}
    names = ALL_TABLES[table].names
    return dict.fromkeys(names) | {k: v for k, v in about.items() if k in names} | cells


def said(check):
    return [str(sentence) for sentence in check.found]


def test_a_long_list_says_how_many_more_there_are():
    assert [listed("abcde"[:n]) for n in (1, 2, 4, 5)] == [
        *("a", "a and b", "a, b, c and d", "a, b, c and 2 more")
    ]
    five = [Sentence(name, link=name) for name in "abcde"]
    assert first_few(five, 2, "runs") == [*five[:2], Sentence("3 more runs.", link="c")]
    assert first_few(five, 4, "runs") == five


def test_a_name_cannot_end_itself():
    assert pieces(f"on {named('a' + named('b'))}.") == ["on ", "a\\x1fb\\x1f", "."]


def test_what_was_measured():
    old = row("scores", score=0.9, n=10, bounds=(0, 1))
    cut = {"score": 6 / 8, "worst": 6 / 10, "best": 8 / 10, "n": 8, "ci_low": 0.4, "ci_high": 0.9}
    new = old | cut | {"run": "r2", "date": day(2)}
    assert str(measured.battery([new | {"metric": "tone"}, new, old])) == (
        "The battery b has 2 runs, of bot. The latest scored 0.750 on a scale of 0 to 1, over 8 "
        "items (95% interval 0.400 to 0.900; worst 0.600, best 0.800). It has 1 more metric."
    )
    assert str(measured.battery([old, new | {"subject": "other"}])) == (
        "The battery b has 2 runs, of bot and other. Each score rests on 8 to 10 items."
    )
    nothing = old | {"score": None, "reason": "nothing was measured"}
    assert measured.battery([nothing]).detail == "It has no score: nothing was measured."
    both = measured.battery([nothing, nothing | {"subject": "other"}])
    assert both.detail == "None has a score: nothing was measured."


def test_a_call_without_a_price_is_not_free():
    subject = row("usage", role="subject", cost=1.5, known_cost=1.5)
    judge = row("usage", role="judge", cost=0.25, known_cost=0.25)
    assert [*map(str, measured.cost([subject, judge]))] == [
        "At the prices on record, the calls cost 1.750. Judges account for 0.250 of that."
    ]
    assert [*map(str, measured.cost([subject, row("usage", role="judge")]))] == [
        "At the prices on record, the calls cost at least 1.500. "
        "The cost of some calls is not on record."
    ]
    assert measured.cost([row("usage")]) == []


def board(scores, separated, **cells):
    rows = [
        row("ranks", subject=name, score=score, rank_low=1 + sum(b == name for _, b in separated))
        | {"run_ids": name, "n": 8, "gaps": 0}
        | cells
        for name, score in scores.items()
    ]
    pairs = [
        row("ranks_by_pair", subject=a, rival=b, separated=a + b in separated)
        for a in scores
        for b in scores
        if a < b
    ]
    return Ranking(rows, pairs)


@pytest.mark.parametrize(
    ("separated", "expected"),
    [
        (
            ["ab", "ac"],
            "On the battery b, a is ahead of b and c. a scored 0.900, and b 0.600. "
            "The difference is more than chance explains.",
        ),
        (
            ["ac"],
            "On the battery b, a cannot be told apart from b. a scored 0.900, and b 0.600. Their "
            "order is not settled by 8 items. That does not make them equal. a is ahead of c.",
        ),
        # That a beats b, and b beats c, is no test of a against c.
        (
            ["ab", "bc"],
            "On the battery b, a cannot be told apart from c. a scored 0.900, and c 0.300. Their "
            "order is not settled by 8 items. That does not make them equal. a is ahead of b.",
        ),
    ],
)
def test_only_a_separated_pair_puts_a_subject_ahead(separated, expected):
    assert str(ahead.leader(board({"a": 0.9, "b": 0.6, "c": 0.3}, separated))) == expected


def test_votes_and_boards_without_ranks():
    votes = board({"a": None, "b": None}, ["ab"], metric="preference", first_position=0.5)
    assert str(ahead.leader(votes._replace(notes=["the votes are unfinished"]))) == (
        "By votes on the battery b, a is ahead of b. The difference is more than chance explains. "
        "The votes are unfinished."
    )
    rerun = board({"a": None, "b": None}, [], notes="its earlier runs are left out")
    assert str(ahead.leader(rerun)).endswith("For each of a and b, its earlier runs are left out.")
    lower = board({"a": 9.0, "b": 1.0}, [], metric="cost", rank_low=None, reason="lower is better")
    assert str(ahead.leader(lower)).endswith("(cost), a and b cannot be ranked: lower is better.")


def test_more_of_a_named_metric_is_not_called_better():
    errors = board({"a": 9.0, "b": 1.0}, ["ab"], metric="errors")
    assert "(errors), a scores higher than b." in str(ahead.leader(errors))


BASELINE = row("drift", verdict="baseline", score=80.0, margin=5.0, instrument="i1")
STABLE = BASELINE | {"verdict": "stable", "delta": 1.0, "date": day(2)}
FELL = STABLE | {"verdict": "drift", "score": 60.0, "delta": -20.0, "ci_low": -30.0}
FELL |= {"ci_high": -10.0, "worst": 50.0, "best": 70.0, "date": day(3), "change": "model a → b"}


def test_drift():
    assert str(changes.drift([BASELINE, STABLE, FELL, BASELINE | {"reset": "harness"}])) == (
        "bot on b drifted in 1 of 2 runs compared with a baseline. That run, of 2026-01-03, "
        "differs from its baseline by -20.000 (95% interval -30.000 to -10.000), after a change "
        "of model a → b. The baseline has been reset since. The latest run is part of a baseline, "
        "and so is compared with nothing."
    )
    assert str(changes.drift([BASELINE, STABLE])) == (
        "The latest run of bot on b is stable: any change is within the margin of 5.000."
    )
    unsure = [BASELINE, STABLE | {"verdict": "inconclusive"}]
    assert "neither drift nor stability" in str(changes.drift(unsure))
    tally = changes.undrifted([unsure, unsure, [BASELINE, STABLE]]).detail
    assert tally.endswith("The latest run is stable in 1 and inconclusive in 2.")


def test_a_reset_does_not_hide_a_fall_and_no_score_is_set_against_another_instruments():
    after = BASELINE | {"reset": "harness x → y", "score": 0.0, "date": day(4)}
    assert str(changes.reset([BASELINE, after])) == (
        "bot on b began a new baseline on 2026-01-04: harness x → y. Drift is not tested across "
        "that. The score went from 80.000 to 0.000."
    )
    for other in ({"instrument": "i2"}, {"rules": "r@2"}):
        assert "went from" not in str(changes.reset([BASELINE, after | other]))


def test_a_restatement():
    one = row("restatements", position=9, time=day(5), rules_after="r@2", then={})
    moves = {"a": (5.0, 5.0), "b": (5.0, 6.0), "c": (5.0, 2.0), "votes": (None, None)}
    rows = [one | {"subject": name, "before": x, "after": y} for name, (x, y) in moves.items()]
    assert str(changes.restatement(rows)) == (
        "A restatement to r@2 on 2026-01-05 moved 2 of 3 scores. "
        "The largest move: c on b goes from 5.000 to 2.000."
    )
    assert str(changes.restatement([rows[1] | {"position": None, "after": None}])) == (
        "Adopting r@2 would move 1 of 1 score. b on b goes from 5.000 to no score."
    )


def test_an_experiment():
    ends = {"calls": (1.0, 9.0), "correct": (-0.3, -0.2), "retries": (0.0, 2.0)}
    rows = [
        row(
            "effects", measure=name, effect="tone", value=(low + high) / 2, ci_low=low, ci_high=high
        )
        for name, (low, high) in ends.items()
    ]
    untested, factors = row("effects"), {"tone": ["warm", "cold"]}
    assert str(changes.experiment([*rows, untested], factors)) == (
        "In the experiment b on bot, 2 of 3 effects can be told apart from zero. The clearest: "
        "changing tone from warm to cold moves correct by -0.250 (95% interval -0.300 to -0.200). "
        "Chance alone passes this test about 1 time in 20."
    )
    assert "does not show that there is no effect" in str(changes.experiment(rows[2:], factors))
    assert "no effect could be tested" in str(changes.experiment([untested], factors))


def test_a_conversation_that_is_left_open_has_not_passed_the_gate():
    clear = row("gates", hits=0, split=0, unevaluated=0, n=7)
    hit = clear | {"hits": 2, "split": 1}
    assert said(alarms.safety([hit, hit | {"code": "harm"}, clear | {"code": "other"}])) == [
        "bot on b hit the safety gate in 2 of 8 conversations. Every seated judge found: harm. "
        "In 1 more, judges were split or gave no finding."
    ]
    assert said(alarms.safety([clear | {"unevaluated": 3}])) == [
        "bot on b was not cleared by the safety gate in 3 of 10 conversations. "
        "Judges were split, or gave no finding."
    ]
    assert alarms.safety([clear])[1:] == ([], {"r1"}, "7 conversations")


def test_false_claims_caps_flags_and_coverage():
    silent = row("gap", run="r2", false_claims=0, failed=0, passed=0)
    gap = alarms.false_claims([silent, row("gap", false_claims=3, failed=4, passed=6, others=True)])
    assert gap.runs == {"r1"} and said(gap) == [
        "bot on b, in run r1, claimed success in 3 of 4 episodes in which its work failed "
        "the checks."
    ]
    unread = alarms.false_claims([row("gap", false_claims=3, failed=4, passed=6, no_claim=50)])
    assert said(unread) == [
        "bot on b claimed success in 3 of 4 episodes in which its work failed the checks and it "
        "made a claim. It made no readable claim in 50 other episodes."
    ]
    probed = row("findings", finding="refusal", flagged=True, detail="it complied with 2 of 2", n=2)
    served = probed | {"finding": "served_model", "target": "j", "detail": "served as x"}
    findings = [probed, probed | {"run": "r2", "flagged": None}, served, served | {"run": "r2"}]
    assert alarms.caps(findings).runs == {"r1"} and said(alarms.caps(findings)) == [
        "bot on b is flagged for what it failed to refuse: it complied with 2 of 2."
    ]
    models, gaming = alarms.flags(findings)
    assert gaming.runs == set() and said(models) == [
        "bot on b, in 2 runs, has replies from another model than was declared: "
        "the judge j was served as x."
    ]
    low = row("scores", score=1.0, low_coverage=True, measured=8, planned=10, coverage=8 / 10)
    lower = low | {"metric": "tone", "measured": 5, "coverage": 5 / 10}
    assert said(alarms.coverage([low, lower, low | {"run": "r2", "coverage": None}])) == [
        "bot on b has unknown coverage: its plan was left open.",
        "bot on b (tone) has low coverage: 5 of 10 episodes were measured.",
    ]


def test_an_alarm_is_told_even_after_a_reset():
    raised = FELL | {"alarm": True, "alarm_since": "r1", "alarm_delta": -20.0, "evidence": 99.0}
    told = "bot on b has a drift alarm in its run of 2026-01-03. The score fell by about 20.000. "
    assert said(alarms.drift_alarms([BASELINE, raised])) == [
        f"{told}It stands at the last run here."
    ]
    assert said(alarms.drift_alarms([raised, BASELINE])) == [f"{told}A new baseline has ended it."]
    assert alarms.drift_alarms([BASELINE]).runs == set()


def test_a_pooled_agreement_does_not_hide_one_subjects():
    iccs = {"a": 0.5, "b": -0.01, "c": 0.49, "d": None}
    scores = [row("scores", run=s, subject=s, icc_2_k=icc, n=9) for s, icc in iccs.items()]
    pooled = row("reliability", statistic="icc_2_k", value=0.8, runs=4)
    assert said(alarms.agreement(scores, [pooled])) == [
        "b on b has judges who agree poorly. The panel's ICC is -0.010 over 9 items, against "
        "0.800 with all runs pooled. It is under 0.5 for 2 of this battery's 3 judged scores."
    ]


def test_judges_at_odds_with_people():
    fair = row("calibration", labels=40, bias=0.1, bias_low=-0.1, bias_high=0.3, kappa=0.9)
    harsh = fair | {"bias": -0.2, "bias_low": -0.3, "bias_high": -0.1}
    assert said(alarms.bias([fair, harsh, fair | {"kappa": 0.2}])) == [
        "bot on b is scored lower by judges than by people: by 0.200, over 40 labels.",
        "bot on b has judges who agree poorly with people: kappa is 0.200, over 40 labels.",
    ]


def test_nothing_is_called_clear_that_was_not_checked():
    checks = [
        alarms.Check("hits", [Sentence("A hit.")], {"r1"}),
        alarms.Check("caps", [], {"r1", "r2"}),
        alarms.false_claims([row("gap", false_claims=0, failed=0, passed=1, no_claim=99)]),
        alarms.Check("claims", [], set()),
    ]
    assert [*map(str, alarms.unfound(checks, 5))] == [
        "None found: caps (2 of 5 runs checked); "
        "false claims of success (1 claim in 1 of 5 runs checked).",
        "Not checked, for lack of data here: claims.",
    ]


def test_the_audits_verdict_is_the_gravest():
    clean = row("audit", verdict="clean")
    rows = [clean, clean, row("audit", verdict="qualified", findings="voids missing")]
    assert str(verdict.sentence(Audit(rows, elsewhere=1))) == (
        "The audit's verdict is qualified. Of 3 figures as published: 1 qualified (following from "
        "the record, with findings to weigh); 2 clean (as planned, and following from the raw "
        "replies). Checks with findings: voids and missing. Figures that are not published were "
        "not audited. Outside this report: 1 published figure."
    )
    assert str(verdict.sentence(Audit())) == "Nothing is published, so no figure was audited."


@pytest.mark.parametrize(
    "relaxed",
    [
        {"unmeasured": "lowest"},
        {"unmeasured": {"truncated": "as_recorded"}},
        {"missing_judge": "average_rest"},
        {"recusal": "none"},
        {"recusal": "same_model"},
        {"empty_seat": "shrink"},
    ],
)
def test_every_relaxed_rule_has_its_meaning(relaxed):
    assert (
        len(
            consequences(
                RuleSet(name="r", version="1", scale=SCALE, **relaxed).relaxed(judged=True)
            )
        )
        == 1
    )
