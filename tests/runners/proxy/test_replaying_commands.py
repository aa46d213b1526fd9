"""`replay RUN -- COMMAND`, with a harness that starts at once."""

import json
import shutil
import sys
from contextlib import closing
from pathlib import Path

import pytest
from parsers.logs import LOGS

from evalledger.ledger.application import Ledger
from evalledger.ledger.open import open_snapshot
from evalledger.projections.state.calls import WireReply, WireRequest
from evalledger.projections.state.runs import read_runs
from evalledger.runners.proxy.comparison import LogRun, compare
from evalledger.runners.proxy.recorder import CallRecorder
from support import harnesses
from support.endpoint import Endpoint, completion

SCRIPT = sys.executable, "-S", harnesses.HERE / "plain_script.py"
PROMPTS = "Toss a coin.", "Toss another coin.", "Toss a coin."


@pytest.fixture
def recorded(lab):
    """The tosses are tails, tails and heads."""
    with Endpoint(harnesses.CoinModel()) as model:
        flags = "--log", "out", "--label", "coins", "--upstream", model.url
        lab("record", *flags, "--", *SCRIPT, *PROMPTS)
    return lab


def replay(lab, *prompts, flags=(), status=1):
    return lab("replay", "coins", *flags, "--", *SCRIPT, *prompts, status=status).output


def record_replies(lab, *replies):
    """A recording without a log, in which each reply is to the prompt `Toss.`."""
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Toss."}]})
    with closing(Ledger(lab.ledger)) as ledger:
        recorder = CallRecorder(ledger, label="coins")
        for reply in replies:
            request = WireRequest("openai", "POST", "/v1/chat/completions", body=body.encode())
            recorder.record(request, reply)
        recorder.finish()


def saying(text, **how):
    return WireReply(200, json.dumps(completion(text)).encode(), **how)


def answers():
    return [line.split(",")[2] for line in Path("out/log.csv").read_text().splitlines()[1:]]


@pytest.mark.both_databases
def test_a_replay_that_agrees_writes_nothing_and_ignores_other_files(recorded):
    before = recorded.events()
    recorded.write("older.csv", "item,score\n1,1\n")

    said = replay(recorded, *PROMPTS, status=0)

    assert "3 episodes with the same answers, outcomes and scores." in said
    assert recorded.events() == before
    recorded("replay", "coins")


def test_what_was_decided_or_graded_since_is_no_difference(recorded):
    recorded.write("checks.py", "def long(item, turns):\n    return True\n")
    graders = recorded.write("graders.yaml", {"scorers": {"long": {"python": "checks.py:long"}}})
    recorded("judge", graders, "--run", "coins")
    recorded("void", "--run", "coins", "--item", "1", "--reason", "unclear")

    assert "3 episodes with the same" in replay(recorded, *PROMPTS, status=0)


def test_names_that_stand_for_text_are_compared_by_that_text(lab, public_data):
    """Each ledger numbers promptfoo's prompts and items in the order of its own imports."""
    earlier, log = (public_data / "promptfoo" / f"v3-{n}.json" for n in ("nicheiq", "simple-cli"))
    lab("import", earlier)
    others = {row["run"] for row in lab.table("runs")}
    for ledger in lab.ledger, "new.db":
        lab("import", log, "--ledger", ledger)

    with open_snapshot(lab.ledger) as one, open_snapshot("new.db") as other:
        recorded = [LogRun(one, run) for run in read_runs(one) if run.id not in others]
        new = [LogRun(other, run) for run in read_runs(other)]

        assert {run.run.subject.name for run in recorded} != {run.run.subject.name for run in new}
        assert list(compare(recorded, new[::-1])) == []
        assert [each.facts for each in compare(recorded, new[1:])] == [
            ["the new log does not have it"]
        ]
        assert [each.facts for each in compare(recorded[1:], new)] == [["only the new log has it"]]


def test_another_scorer_fails_it(recorded, monkeypatch):
    monkeypatch.setenv("WORD", "Toss")

    said = replay(recorded, *PROMPTS, flags=("--log", "out"))

    assert "The new log has 2 differences" in said
    assert "item 1, repeat 1:\n    score for score: recorded 0.0, now 1.0" in said


def test_replies_in_other_episodes_fail_it_although_every_call_matches(recorded):
    said = replay(recorded, PROMPTS[1], PROMPTS[0], PROMPTS[2])

    assert "3 calls answered from the recording.\nThe new log has 2 differences" in said
    assert 'turn 2 (assistant): recorded "Toss 1 is tails.", now "Toss 2 is tails."' in said
    assert "several replies to 1 request" in said


def test_a_miss_is_shown_beside_the_nearest_request(recorded):
    said = replay(recorded, PROMPTS[0], "Toss another \x1b[2Jcoin.", PROMPTS[2])

    assert "One differs from the nearest, call-2, in:\n    body.messages[0].content: " in said
    assert r'recorded "Toss another coin.", now "Toss another \u001b[2Jcoin."' in said
    assert "1 recorded call not made again: call-2." in said


def test_the_original_log_is_not_taken_for_the_new_one(recorded):
    elsewhere = "sh", "-c", 'mkdir other && cd other && exec "$@"', "sh", *SCRIPT, *PROMPTS

    said = recorded("replay", "coins", "--log", "out", "--", *elsewhere, status=1).output

    assert "3 calls answered" in said
    assert "what is there is older" in said


def _then(shell):
    return "sh", "-c", f'"$@" && {shell}', "sh", *SCRIPT, "Toss."


def test_a_copy_of_a_harnesss_log_is_not_taken_for_a_new_one(lab, endpoint):
    endpoint.handler, files = lambda _: "Heads.", LOGS["every-eval-ever"]
    lab.write("kept", json.dumps(files["e.json"] | {"evaluation_timestamp": "2026-01-02T03:04:05"}))
    command = _then("cp kept e.json")
    lab("record", "--log", "e.json", "--label", "coins", "--upstream", endpoint.url, "--", *command)

    assert "is a copy" in lab("replay", "coins", "--", *command, status=1).output


def test_a_table_is_read_again_with_the_options_of_its_import(lab):
    record_replies(lab, saying("né"))
    table = "item;prompt;response;time;score\n1;Toss.;né;03/04/2026;1,250\n"
    Path("kept").write_bytes(table.encode("cp850"))
    shutil.copy("kept", "t.csv")
    options = "--encoding", "cp850", "--decimal", "comma", "--date-order", "dmy"
    lab("import", "t.csv", "--recording", "coins", *options)

    assert "1 episode with the same" in lab("replay", "t", "--", *_then("cp kept t.csv")).output


def test_without_a_log_each_call_must_be_made_exactly_once(lab):
    record_replies(lab, saying("one"), saying("two"))

    assert "only its calls were compared" in replay(lab, "Toss.", "Toss.", status=0)
    assert "1 recorded call not made again: call-2." in replay(lab, "Toss.")
    assert "more often than that was answered" in replay(lab, "Toss.", "Toss.", "Toss.")
    assert "made no call" in replay(lab)
    failing = "sh", "-c", '"$@"; exit 7', "sh", *SCRIPT, "Toss.", "Toss."
    assert "exited with 7" in lab("replay", "coins", "--", *failing, status=1).output


def test_successes_come_first_and_a_reply_that_nobody_received_never(lab):
    record_replies(
        lab,
        WireReply(429, b"{}"),
        saying("abandoned", ending="client_left"),
        saying("whole"),
        saying("cut", ending="cut"),
    )

    assert "1 call answered" in replay(lab, "Toss.", status=0)
    assert "3 calls answered" in replay(lab, "Toss.", "Toss.", status=0)
    assert answers() == ["whole", ""]
    assert "3 calls answered" in replay(lab, "Toss.", "Toss.", "Toss.")


def test_missing_text_gives_status_4_before_the_command_runs(recorded):
    Path("out/log.csv").unlink()
    recorded("bundle", "public.zip", "--disclose", "public")
    assert "withheld" in replay(recorded, *PROMPTS, flags=("--ledger", "public.zip"), status=4)

    recorded("erase", "--run", "coins", "--item", "1", "--reason", "asked")
    assert "erased" in replay(recorded, *PROMPTS, status=4)
    assert not Path("out/log.csv").exists()


def test_a_plain_import_has_no_calls_to_serve(lab):
    lab("import", lab.write("scores.csv", "item,score\n1,1\n"), "--set", "run=coins")

    assert "was not made by `evalledger record`" in replay(lab, "Toss.", status=2)
