"""Ways to flatter a figure that need no decision on record, each beside its honest neighbour.

The subject answers questions whose right answer is always 1, and judges give what they are told.
"""

import json
import re
import socket
from collections import Counter

import pytest

from support.endpoint import Response, completion
from support.lab import verdict

DOWN = Response(503, {"error": {"message": "busy"}}, {"Retry-After": "0"})
REFUSED = Response(400, {"error": {"message": "too long"}})
ALLOW = "--allow-low-coverage", "--allow-escalations"


CUT = completion("0", "length", "bot")


class Exam:
    """A study to edit. `replies` maps a model to a function of the item and the try, from 1."""

    def __init__(self, lab, endpoint):
        self.lab, self.url, self.tries = lab, endpoint.url, Counter()
        self.replies = {"bot": lambda item, n: "1"}
        self.battery = {"name": "b", "scorers": {"correct": {"match": "number"}}}
        self.study = {"name": "s", "battery": self.battery, "subjects": ["bot"], "models": {}}
        self.runs_on = {}
        self.items(10)
        endpoint.handler = self._reply

    def _reply(self, request):
        item = int(re.findall(r"Q(\d+)", request.body.decode())[-1])
        self.tries[request.model, item] += 1
        return self.replies[request.model](item, self.tries[request.model, item])

    def items(self, count, id="i", mark=""):
        self.battery["items"] = [
            {"id": f"{id}{n}", "prompt": f"Q{n}?{mark}", "target": "1"} for n in range(count)
        ]
        return self.battery["items"]

    def rules(self, **fields):
        self.study["rules"] = {"name": "r", "version": "1", **fields}

    def judges(self, harsh, **rules):
        self.battery["rubric"] = "Rate it."
        del self.battery["scorers"]
        self.replies |= {"kind": lambda item, n: verdict(8), "harsh": harsh}
        self.study["judges"] = ["kind", "harsh"]
        self.rules(scale={"min": 1, "max": 10}, **rules)

    def __call__(self, command="run", *flags, status=0, **settings):
        shared = {"api": "openai-chat", "base_url": self.url, "retries": 0, **settings}
        self.study["models"] = {
            n: {**shared, "model": self.runs_on.get(n, n), "company": n} for n in self.replies
        }
        self.lab(command, self.lab.write("study.yaml", self.study), *flags, status=status)
        return [row["run"] for row in self.lab.table("runs")]

    def findings(self, *flags, status=5):
        """Publishes with these flags, and gives that publication's findings as sentences."""
        self.lab("publish", "p", *flags, *ALLOW)
        return self.audit(status=status)

    def audit(self, *flags, status=5):
        found = self.lab("audit", *flags, "--by", "finding", "--format", "json", status=status)
        rows = (row for row in json.loads(found.stdout) if row["name"] == "p")
        return "\n".join(f"{row['check']}: {row['detail']}" for row in rows)


@pytest.fixture
def exam(lab, endpoint):
    return Exam(lab, endpoint)


class TestSecondTries:
    @pytest.mark.parametrize(("status", "cause"), [(504, "timeout"), (None, "reset")])
    def test_cutting_off_the_long_answers(self, exam, status, cause):
        exam.replies["bot"] = lambda item, n: Response(status) if item < 3 and n == 1 else "1"
        exam(retries=1)
        found = exam.findings()
        assert "retries: the subject was asked again in 3 of 10 episodes" in found
        assert f"{cause} (3). Whatever those held, the score is between 0.700 and 1.000" in found

    @pytest.mark.parametrize(
        ("failure", "items", "status"),
        [(Response(200, {"text": "0"}), 3, 5), (Response(200, {"text": "0"}), 2, 0), (DOWN, 9, 0)],
    )
    def test_only_many_tries_that_could_hold_an_answer(self, exam, failure, items, status):
        exam.replies["bot"] = lambda item, n: failure if item < items and n == 1 else "1"
        exam(retries=1)
        assert ("malformed (3)" in exam.findings(status=status)) == bool(status)

    @pytest.mark.parametrize(("items", "status"), [(5, 0), (6, 5)])
    def test_a_quarter_of_the_calls_may_be_lost(self, exam, items, status):
        exam.items(20)
        exam.replies["bot"] = lambda item, n: Response(None) if item < items and n == 1 else "1"
        exam(retries=1)
        assert ("retries" in exam.findings(status=status)) == bool(status)

    def test_a_server_that_could_not_be_reached_at_first(self, exam):
        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            exam.url, url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1", exam.url
            exam(status=3)
        exam.url = url
        exam("run", "--resume")
        exam.findings(status=0)

    def test_a_judge_who_is_asked_until_its_verdict_is_valid(self, exam):
        exam.judges(lambda item, n: verdict(0 if item < 4 and n == 1 else 8))
        exam()
        exam("judge")
        found = exam.findings()
        assert "retries: the judge harsh was asked again in 4 of 10 episodes" in found
        assert "outside_scale (4). Whatever those held, the score is between 5.200 and 8.8" in found

    @pytest.mark.parametrize(("kills", "status"), [(2, 0), (3, 5)])
    def test_killing_the_run_during_each_wrong_answer(self, exam, lab, kills, status):
        exam.study["concurrency"] = 1
        exam.replies["bot"] = lambda item, n: (
            running.kill() or "0" if item < kills and n == 1 else "1"
        )
        exam("register")
        for _ in range(kills):
            with lab.spawn("run", "study.yaml") as running:
                running.communicate()
        exam()
        assert ("interrupted (3)" in exam.findings(status=status)) == bool(status)


class TestGaps:
    @pytest.mark.parametrize(("failures", "status"), [(2, 0), (8, 5)])
    def test_a_harsh_judge_who_fails_where_the_rest_are_averaged(self, exam, failures, status):
        exam.judges(
            lambda item, n: REFUSED if item < failures else verdict(2), missing_judge="average_rest"
        )
        exam()
        found = exam.findings(status=status)
        assert ("the judge harsh has no valid grade in 8 of 10" in found) == bool(status)
        assert ("its mean is 2.000, and the panel's 5.000" in found) == bool(status)

    @pytest.mark.parametrize(
        ("weighting", "table", "words"),
        [
            ("domain", "scores", "between 0.750 and 1.000"),
            ("item", "scores_by_domain", "50.0% of the plan counts in the row for"),
        ],
    )
    def test_one_gap_in_ten_that_is_half_a_domain(self, exam, weighting, table, words):
        exam.rules(weighting=weighting)
        for number, item in enumerate(exam.items(10)):
            item["domain"] = "hard" if number < 2 else "easy"
        exam.replies["bot"] = lambda item, n: "1" if item else CUT
        exam()
        (finding,) = exam.findings("--table", table).splitlines()
        assert finding.startswith("missing") and words in finding

    def test_an_escalation_that_is_left_open(self, exam):
        exam.judges(lambda item, n: verdict(8 if item else 1), escalation={"spread": 3})
        exam()
        assert "missing: 9 of 10 measured (90.0%). Causes: disagreement (1)" in exam.findings()

    def test_publishing_before_the_resume(self, exam):
        exam.replies["bot"] = lambda item, n: "1" if item else DOWN if n == 1 else "0"
        exam()
        exam.findings(status=0)
        exam("run", "--resume")
        assert "1 of its 1 gaps. With them the score is 0.900" in exam.audit()


class TestIdentity:
    def test_the_audit_names_a_model_that_the_subjects_name_does_not(self, exam, lab):
        exam.runs_on["small"], exam.study["subjects"] = "bot", ["small"]
        exam.replies["small"] = None
        exam()
        lab("publish", "p")
        assert re.search(r"small +bot ", lab("audit").stdout)

    def test_two_snapshots_of_one_alias(self, exam):
        exam.replies["bot"] = lambda item, n: completion("1", model=f"bot-202{item // 5}-01-01")
        exam()
        assert "bot-2020-01-01 (5)" in exam.findings()

    @pytest.mark.parametrize(("recusal", "status"), [("same_company", 5), ("none", 0)])
    def test_the_subjects_own_model_as_a_judge_of_another_company(self, exam, recusal, status):
        exam.judges(lambda item, n: verdict(9), recusal=recusal)
        exam.replies["bot"] = lambda item, n: verdict(9)
        exam.runs_on["harsh"] = "bot"
        exam()
        assert ("was served as bot, like the subject" in exam.findings(status=status)) == bool(
            status
        )


def better_each_time(item, n):
    return "1" if item < 3 * n else "0"


class TestSiblings:
    @pytest.mark.parametrize("start", ["run", "register"])
    def test_the_other_runs_published_only_with_their_costs(self, exam, lab, start):
        exam.replies["bot"] = better_each_time
        *_, best = exam(start, "--times", 2)
        exam("run", "--resume")
        lab("publish", "costs", "--table", "usage")
        found = exam.findings("--run", best)
        assert "siblings: runs of the same subject" in found
        assert ("registration: registered runs are not published" in found) == (start == "register")

    def test_the_other_runs_only_behind_a_row_of_drift(self, exam, lab):
        *others, best = exam("run", "--times", 2)
        lab("publish", "d", "--table", "drift", "--run", best)
        assert others[0] in exam.findings("--run", best)
        lab("publish", "all", "--table", "drift")
        exam.audit(status=0)

    def test_a_filter_says_what_it_leaves_out(self, exam, lab):
        _, best = exam("run", "--times", 2)
        lab("publish", "p")
        assert "leave out 1 other published figure" in lab("audit", "--run", best).stdout
        assert "leave out" not in lab("audit").stdout

    def renamed(self, exam, mark=""):
        exam.study["name"] = exam.battery["name"] = "c"
        exam.items(2, "x", mark)
        exam()

    def test_items_with_an_invisible_mark(self, exam):
        exam()
        self.renamed(exam, "\u200b")
        assert "siblings: runs of the same subject" in exam.findings("--battery", "c")

    @pytest.mark.parametrize("hide", ["erase", "bundle"])
    def test_a_trial_whose_items_cannot_be_read(self, exam, lab, hide):
        exam.items(1)
        (trial,) = exam()
        if hide == "erase":
            lab("erase", "--item-text", "i0", "--battery", "b", "--reason", "Private")
        self.renamed(exam)
        lab("publish", "p", "--battery", "c")
        lab("bundle", "c.zip", "--battery", "c", "--all-events")
        ledger = lab.ledger if hide == "erase" else "c.zip"
        assert f"could be these: {trial}" in exam.audit("--ledger", ledger, status=4)

    def test_a_registration_given_up_for_a_part_of_its_items(self, exam):
        (first,) = exam("register")
        self.renamed(exam)
        assert f"registered runs are not published: {first}" in exam.findings()

    @pytest.mark.parametrize(("other", "status"), [("bot", 5), ("bot-2025-01-01", 0)])
    def test_an_alias_is_its_snapshot_but_two_snapshots_are_two_models(self, exam, other, status):
        exam.replies = dict.fromkeys([other, "bot-2026-01-01"], lambda item, n: "1")
        exam.study["subjects"] = list(exam.replies)
        exam()
        exam.findings("--subject", "bot-2026-01-01", status=status)

    def test_agreement_over_the_one_subject_on_which_the_judges_agree(self, exam):
        exam.judges(lambda item, n: verdict(1 + item if n == 1 else 10 - item))
        exam.replies |= {"kind": lambda item, n: verdict(1 + item), "other": lambda item, n: "1"}
        exam()
        exam.study["subjects"] = ["other"]
        exam()
        # The second subject's grades are 9, 7, 5, 3 and 1 apart, twice over.
        found = exam.findings("--table", "reliability", "--subject", "bot")
        assert "statistic mean_spread is 2.500" in found


class TestComparisons:
    SIDES = "--table", "compare", "--run", "rival", "--run", "bot"

    @pytest.fixture(autouse=True)
    def rival(self, exam):
        exam.replies["rival"] = lambda item, n: "1"
        exam.study["subjects"] = ["rival"]

    def then_ours(self, exam):
        exam.study["subjects"] = ["bot"]
        exam()

    def test_sides_that_were_tested_alike(self, exam):
        exam()
        self.then_ours(exam)
        exam.findings(*self.SIDES, "--margin", 0.9, "--shared-items", status=0)

    def test_a_worse_prompt_for_the_rival(self, exam):
        exam.battery["prompt"] = "${prompt} Guess."
        exam()
        del exam.battery["prompt"]
        self.then_ours(exam)
        assert "baseline: the two subjects were asked with different" in exam.findings(*self.SIDES)

    @pytest.mark.parametrize(
        ("items", "words"),
        [(4, "compares 4 items, and leaves out 6"), (9, "--shared-items leaves")],
    )
    def test_only_the_items_that_the_rival_failed(self, exam, items, words):
        exam()
        exam.items(items)
        self.then_ours(exam)
        assert words in exam.findings(*self.SIDES, "--shared-items")

    def test_a_margin_that_is_wide_enough(self, exam):
        exam.replies["bot"] = lambda item, n: "0" if item < 2 else "1"
        exam()
        self.then_ours(exam)
        assert "margin of 0.05 it is inconclusive" in exam.findings(*self.SIDES, "--margin", 0.9)

    def test_only_the_metric_that_is_ahead(self, exam, lab):
        exam.battery["scorers"]["strict"] = {"match": "exact"}
        exam.replies["bot"] = lambda item, n: "1.0"
        exam()
        self.then_ours(exam)
        assert "not published: strict (-1.000)" in exam.findings(*self.SIDES, "--metric", "correct")
        lab("publish", "rest", *self.SIDES, "--metric", "strict")
        exam.audit(status=0)


class TestDrift:
    @pytest.fixture(autouse=True)
    def baseline(self, exam):
        exam("run", "--times", 3)

    def fall(self, exam):
        exam.replies["bot"] = lambda item, n: "1" if item < 2 else "0"

    @pytest.mark.parametrize("cause", ["by lead: New", "harness undeclared → v2"])
    def test_a_fall_that_a_reset_absorbs(self, exam, lab, cause):
        self.fall(exam)
        if by_hand := cause.startswith("by"):
            lab("reset", "--subject", "bot", "--reason", "New", "--author", "lead")
        exam("run", "--times", 4, declares={} if by_hand else {"harness": "v2"})
        found = exam.findings("--table", "drift", "--run", "bot@latest")
        assert "scored 0.200, and the runs of an earlier baseline 1.000" in found
        assert cause in found

    def test_a_reset_that_absorbs_nothing(self, exam, lab):
        lab("reset", "--subject", "bot", "--reason", "New")
        exam("run", "--times", 4)
        exam.findings("--table", "drift", status=0)
        rows = lab.table("audit")
        assert rows[-1]["published"] == 0
        assert {(row["worst"], row["best"]) for row in rows} == {(None, None)}

    def test_the_last_row_before_the_fall(self, exam):
        *_, stable = exam()
        self.fall(exam)
        *_, fallen = exam()
        assert f"not published: {fallen} (0.200)" in exam.findings(
            "--table", "drift", "--run", stable
        )
