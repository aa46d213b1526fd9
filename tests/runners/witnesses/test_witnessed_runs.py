"""Runs whose prompts wait for a witness, and what an auditor can tell from its key."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from evalledger.ledger.application import Ledger
from evalledger.ledger.format.streams import Stream, cosignature_streams
from evalledger.ledger.open import open_snapshot
from evalledger.ledger.proofs.cosignatures import WitnessKey
from evalledger.projections.audit.witnessed import is_witnessed
from evalledger.projections.state.runs import read_runs
from support.forgery import rewrite
from support.lab import Lab
from support.manual import commands, follow, not_printed
from support.quiz import even_sums, quiz
from support.witness import WitnessProcess, witness_key

STRANGER = witness_key(Ed25519PrivateKey.from_private_bytes(bytes(32)))


def witnessed(location, key):
    with open_snapshot(location) as snapshot:
        keys = [WitnessKey.parse(key)]
        return [is_witnessed(snapshot, run.id, keys) for run in read_runs(snapshot)]


@pytest.fixture
def study(lab, endpoint):
    endpoint.handler = even_sums
    return quiz(lab, endpoint.url, concurrency=2)


def test_no_prompt_goes_out_before_it_is_cosigned(lab, witness, endpoint, study):
    cosigned = (
        "SELECT count(*) FROM events WHERE type = 'prompt.sent' AND position <= (SELECT "
        "max(CAST(leaf AS TEXT) ->> '$.data.size') FROM events WHERE type = 'checkpoint.cosigned')"
    )
    seen = []

    def model(request):
        with closing(sqlite3.connect(lab.ledger)) as database:
            seen.append(database.execute(cosigned).fetchone()[0])
        return even_sums(request)

    endpoint.handler = model
    witness.set("delay", 0.02)
    lab("run", study, "--witness", witness.url)
    assert len(seen) == 6 and all(count >= n for n, count in enumerate(sorted(seen), 1))
    assert witnessed(lab.ledger, witness.key) == [True]
    assert witnessed(lab.ledger, STRANGER) == [False]
    assert "has not seen" not in lab("verify", "--witness", witness.key).stdout
    lab("replay", "bot")


@pytest.mark.both_databases
def test_bundles_keep_the_cosignatures_of_their_runs(lab, witness, endpoint):
    study = lab.study(endpoint.url, subjects={"central": "Central", "north": "North"})
    lab("run", study, "--witness", witness.url)
    lab("publish", "p", "--subject", "north", "--author", "a", "--witness", witness.url)
    assert "— witness.example/w1 " in (lab.folder / "p.checkpoint").read_text("utf-8")
    lab("bundle", "all.zip")
    lab("bundle", "one.zip", "--subject", "north")
    witness.stop()
    assert witnessed("all.zip", witness.key) == [True, True]
    assert witnessed("one.zip", witness.key) == [True]
    lab("verify", "--ledger", "one.zip", "--witness", lab.write("w.key", witness.key + "\r\n"))
    shown = Lab(lab.folder, "one.zip").events("checkpoint.cosigned")
    assert len({leaf["data"].get("run") for leaf in shown} - {None}) == 1


def test_only_one_of_three_copies_can_be_witnessed(lab, witness, endpoint, study):
    kept = lab.write("plan", lab("register", study, "--witness", witness.url).stdout)
    first, second, third = (
        Lab(lab.folder, shutil.copy(lab.ledger, lab.folder / f"{n}.db")) for n in range(3)
    )
    first("run", study, "--witness", witness.url)
    for copy in (second, third):
        refused = copy("run", study, "--witness", witness.url, status=1)
        assert "another history" in refused.stderr and copy.events("prompt.sent") == []
        copy("run", study)
        copy("publish", "p", "--author", "a", "--witness", witness.url, status=1)
        copy("publish", "p", "--author", "a", "--checkpoint", f"{copy.ledger}.checkpoint")
    first("publish", "p", "--author", "a", "--witness", witness.url)
    for copy, status, level in [
        (first, 0, "witnessed"),
        (second, 5, "registered"),
        (third, 5, "registered"),
    ]:
        copy("verify", "--checkpoint", kept)  # The plan's checkpoint cannot tell them apart.
        copy("verify", "--checkpoint", kept, "--witness", witness.key, status=status)
        audit = copy("audit", "--witness", witness.key, "--format", "json", status=status)
        assert f'"{level}"' in audit.stdout


def test_cosigning_the_best_copy_afterwards_is_not_witnessing(lab, witness, study):
    lab("run", study)
    lab("checkpoint", "--witness", witness.url)
    assert witnessed(lab.ledger, witness.key) == [False]


def test_cosignatures_recorded_after_the_replies_do_not_count(lab, witness, study, monkeypatch):
    late, commit = [], Ledger.commit

    def hold_back(ledger, *streams):
        if streams and streams[0].id.startswith("cosignatures/run/"):
            return late.extend(entry.event for stream in streams for entry in stream.entries)
        return commit(ledger, *streams)

    monkeypatch.setattr(Ledger, "commit", hold_back)
    lab("run", study, "--witness", witness.url)
    with closing(Ledger(lab.ledger)) as ledger:
        stream = Stream(f"{cosignature_streams(late[0].run)}/late")
        for event in late:
            stream.record(event)
        commit(ledger, stream)
    lab("verify", "--witness", witness.key)
    assert witnessed(lab.ledger, witness.key) == [False]


@pytest.mark.parametrize("answers", [0, 2])
def test_a_dead_witness_stops_the_run_and_loses_nothing(lab, witness, endpoint, study, answers):
    witness.set("answers", answers)
    told = lab("run", study, "--witness", witness.url, status=3).stderr
    assert "cannot be reached" in told and f"--witness {witness.url} --resume" in told
    assert len(endpoint.requests) == lab.counts()["response.received"] == answers
    witness.set("answers", "")
    lab("run", study, "--witness", witness.url, "--resume")
    assert len(endpoint.requests) == 6 and lab.score()["score"] == 0.5
    assert "2 prompts with no reply" in lab("verify", "--witness", witness.key).stdout
    assert witnessed(lab.ledger, witness.key) == [True]
    lab("replay", "bot")


def test_a_resume_drops_the_witness_only_when_told_to(lab, witness, study):
    witness.set("answers", 2)
    lab("run", study, "--witness", witness.url, status=3)
    assert "--no-witness" in lab("run", study, "--resume", status=2).stderr
    lab("run", study, "--resume", "--no-witness")
    witness.set("answers", "")
    lab("checkpoint", "--witness", witness.url)
    assert witnessed(lab.ledger, witness.key) == [False]


def test_a_refusal_plans_nothing_and_a_cluster_is_refused(lab, witness, study):
    witness.set("logs", "")
    assert "enrol" in lab("run", study, "--witness", witness.url, status=2).stderr
    told = lab("run", study, "--witness", witness.url, "--scheduler", "127.0.0.1:1", status=2)
    assert "signing key" in told.stderr and len(lab.events()) == 1


def test_two_processes_share_a_ledger_and_its_witness(lab, witness, endpoint, monkeypatch):
    endpoint.handler = even_sums
    monkeypatch.setenv("EVALLEDGER_KEY", str(lab.folder / "signing.key"))
    study = quiz(lab, endpoint.url, 60, concurrency=2)
    for process in [lab.spawn("run", study, "--witness", witness.url) for _ in range(2)]:
        output, _ = process.communicate()
        assert process.returncode == 0, output
    assert witnessed(lab.ledger, witness.key) == [True, True]


def test_a_publication_outlives_a_witness_that_dies(lab, witness, study):
    lab("run", study)
    publish = "publish", "p", "--author", "a", "--witness", witness.url
    witness.set("answers", 0)
    lab(*publish, status=3)
    assert lab.events("figures.published") == [] and not (lab.folder / "p.checkpoint").exists()
    witness.set("answers", 1)
    assert "signed but not cosigned" in lab(*publish, status=3).stderr
    lab("verify", "--checkpoint", "p.checkpoint")
    lab("verify", "--witness", witness.key, status=5)
    witness.set("answers", "")
    lab("checkpoint", "--witness", witness.url)
    lab("verify", "--witness", witness.key)


def test_a_key_that_cosigned_nothing_fails(lab, witness):
    assert "cosigned nothing" in lab("verify", "--witness", witness.key, status=1).stderr
    lab("checkpoint", "--witness", witness.url)
    assert "Give the witness's key" in lab("verify").stdout
    lab("verify", "--witness", witness.key, "--witness", STRANGER, status=1)
    assert "a signer's key" in lab("verify", "--witness", lab("key").stdout, status=2).stderr


def other_time(data, texts):
    value = data["cosignatures"][0]["value"]
    data["cosignatures"][0]["value"] = f"{value[:7]}B{value[8:]}"


@pytest.mark.parametrize(
    "type, edit",
    [
        ("checkpoint.cosigned", other_time),
        ("checkpoint.cosigned", lambda data, texts: data.update(size=10**6)),
        ("run.planned", lambda data, texts: data.update(label="rewritten")),
    ],
    ids=["signature", "size", "history"],
)
def test_a_forged_cosignature_fails(lab, witness, study, type, edit):
    lab("run", study, "--witness", witness.url)
    rewrite(lab.ledger, type, edit, nth=-1 if type == "run.planned" else -2)
    lab("verify")
    lab("verify", "--witness", witness.key, status=1)
    if type == "run.planned":
        assert witnessed(lab.ledger, witness.key) == [False]


def test_the_manual(tmp_path):
    page = "docs/how-to/witness.md"
    with WitnessProcess(tmp_path / "witness") as witness:
        (witness.folder / "logs").symlink_to(tmp_path / "enrol.txt")
        setup = [f"export WITNESS={witness.url}", f"echo {witness.key} > witness.key"]
        assert not_printed(page, "".join(follow([*setup, *commands(page)], tmp_path))) == []
