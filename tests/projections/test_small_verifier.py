"""The small verifier agrees with the product, catches forgeries, and admits what it cannot do."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from random import Random
from typing import get_args
from zipfile import ZipFile
from zlib import decompress

import pytest
from pydantic import BaseModel

from evalledger.ledger.application import Ledger
from evalledger.ledger.bundle.load import Piece
from evalledger.ledger.events import REGISTRY, FiguresPublished
from evalledger.ledger.manifest import Manifest
from evalledger.ledger.proofs.keys import load_signer
from evalledger.ledger.proofs.merkle import Frontier
from evalledger.ledger.proofs.notes import to_base64
from evalledger.projections.audit import small_verifier
from evalledger.projections.audit.publications import published_rows
from evalledger.projections.query import Query
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.scoring.methods import METHODS, PRESENT
from support.databases import unguarded
from support.endpoint import Endpoint
from support.forgery import rewrite
from support.lab import Lab, panel
from support.manual import ROOT, commands, follow, not_printed, run_page
from support.quiz import even_sums, quiz
from support.random_runs import record_random_run
from support.small import small
from support.witness import WitnessProcess

# Runs the file with nothing importable but the standard library and `cryptography`.
ALONE = """
import runpy, sys
class Only:
    def find_spec(name, *_):
        if name.split(".")[0] not in {*sys.stdlib_module_names, "cryptography", "_cffi_backend"}:
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Only)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def sign_bundle(lab, edit=lambda leaves: None, **manifest):
    """Writes b.zip as a dishonest publisher would: signed, and with no check of the ledger."""
    with unguarded(lab.ledger) as sql:
        leaves = [leaf for (leaf,) in sql("SELECT leaf FROM events ORDER BY position")]
        pieces = sql("SELECT position, name, salt, packed FROM content ORDER BY 1, 2")
    edit(leaves)
    tree, signer = Frontier(), load_signer(lab.folder / "signing.key")
    for leaf in leaves:
        tree.append(leaf)
    origin = f"evalledger/{json.loads(leaves[0])['data']['id']}"
    fields = {"format": 2, "key": str(signer.verifier), "disclose": "all", "runs": None}
    lines = (Piece(at, name, salt, decompress(packed)).line() for at, name, salt, packed in pieces)
    with ZipFile(lab.folder / "b.zip", "w") as bundle:
        bundle.writestr("manifest.json", json.dumps(fields | manifest))
        note = signer.sign(f"{origin}\n{tree.size}\n{to_base64(tree.root())}\n")
        bundle.writestr("checkpoint", str(note))
        bundle.writestr("leaves.jsonl", b"".join(leaf + b"\n" for leaf in leaves))
        bundle.writestr("content.jsonl", b"".join(lines))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Two subjects, of which `north` is published with one of its items voided."""
    lab = Lab(tmp_path_factory.mktemp("original"))
    with Endpoint(panel) as server:
        lab("run", lab.study(server.url, subjects={"central": "Central", "north": "North"}))
    lab("void", "--subject", "north", "--item", "i0", "--reason", "Ambiguous")
    kept = "--checkpoint", lab.folder / "paper.checkpoint"
    lab("publish", "paper", "--subject", "north", "--allow-low-coverage", *kept)
    lab.write("publisher.key", lab("key").stdout)
    lab("bundle", lab.folder / "b.zip")
    return lab


@pytest.fixture
def lab(lab, original):
    original("copy", lab.ledger)
    for name in ("signing.key", "publisher.key", "paper.checkpoint", "b.zip"):
        shutil.copy(original.folder / name, lab.folder)
    return lab


@pytest.mark.parametrize("name", ["format-1", "format-1-branches"])
def test_alone_it_reads_the_released_bundles(lab, name):
    lab.write("copy.py", lab("small-verifier").stdout)
    assert Path("copy.py").read_text() == Path(small_verifier.__file__).read_text()
    kept = ROOT / "tests/compatibility" / name
    trust = "--key", kept / "verifier.key", "--checkpoint", kept / "first.checkpoint"
    command = [sys.executable, "-I", "-c", ALONE, "copy.py", kept / "bundle.zip", *trust]
    done = subprocess.run(command, capture_output=True, text=True)
    # The first has one conversation's total, under `weights` and `gates`.
    underived = int(name == "format-1")
    assert (done.returncode, done.stderr) == (4 * underived, "")
    assert done.stdout.count("Cannot derive") == underived
    published = len(lab.table("publications", "--ledger", kept / "bundle.zip"))
    assert done.stdout.count("Derived") == published - underived


@pytest.mark.parametrize("seed", range(3))
def test_it_derives_what_the_product_publishes_from_random_runs(tmp_path, seed):
    lab, random = Lab(tmp_path), Random(seed)
    with closing(Ledger(lab.ledger)) as ledger:
        for number in range(60):
            record_random_run(ledger, random, f"r{number}")
        with ledger.snapshot() as snapshot:
            query = Query(snapshot)
            rows = published_rows(query, query.runs)
            stated = {"left_out": rows.left_out, "unfinished": rows.unfinished}
            stated |= {"figures": rows.figures, "despite": tuple(rows.caveats)}
            stated |= {"size": snapshot.size, "method": PRESENT.version}
        stream = ledger.stream("publication/all")
        stream.record(FiguresPublished(name="all", author="p", **stated))
        ledger.commit(stream)
    sign_bundle(lab)
    told = small(tmp_path / "b.zip")
    assert told.count("Derived") == len(rows.figures)
    assert told.count("has no score") < len(rows.figures) / 3
    # With no caveat declared, it objects to exactly the figures that have one.
    sign_bundle(lab, last_leaf(rb'"despite":\[.*?\]', b'"despite":[]'))
    told = small(tmp_path / "b.zip", status=1)
    for caveat, column in (("low_coverage", "low_coverage"), ("escalations", "escalated")):
        found = re.findall(rf"run (\w+), metric (\w+): .* does not declare .*{caveat}", told)
        assert found == [(row["run"], row["metric"]) for row in rows.rows if row[column]] != []


def test_a_corrected_import_takes_the_place_of_the_misread_one(tmp_path):
    lab = Lab(tmp_path)
    table = lab.write("t.csv", "subject,item,score\ns,i,1\ns,j,0\n")
    lab("import", table)
    lab("import", table, "--set", "time=2020-01-01")
    lab("publish", "paper", "--checkpoint", tmp_path / "paper.checkpoint")
    assert lab.counts()["runs.replaced"] == 1
    for narrowing in ([], ["--subject", "s"]):
        lab("bundle", tmp_path / "b.zip", *narrowing)
        assert "s has 0.5" in small(tmp_path / "b.zip")
    rewrite(lab.ledger, "run.planned", lambda data, _: data.pop("imported"))
    sign_bundle(lab)
    assert "only imports are replaced" in small(tmp_path / "b.zip", status=1)


def test_another_table_is_named_as_not_derived(lab):
    lab("publish", "panel", "--table", "reliability", "--allow-low-coverage")
    lab("publish", "later", "--allow-low-coverage")
    lab("bundle", "b.zip")
    told = small("b.zip", status=4)
    assert "Cannot derive: publication panel: it is of the table reliability" in told
    assert told.count("Derived: publication later") == 2


def test_the_demo_at_every_tier(tmp_path):
    lab = Lab(tmp_path)
    lab("demo", "--ledger", lab.ledger)
    allow = "--allow-low-coverage", "--allow-escalations"
    lab("publish", "all", *allow, "--checkpoint", tmp_path / "all.checkpoint")
    published = len(lab.table("publications"))
    for tier in ("public", "all"):
        lab("bundle", tmp_path / "b.zip", "--disclose", tier)
        told = small(tmp_path / "b.zip", status=(0, 4))
        underived = re.findall("Cannot derive: .*", told)
        assert all("neither `weights` nor `gates`" in line for line in underived)
        assert told.count("Derived") == published - len(underived) > published / 2


def figure(**changes):
    return lambda data, _: data["figures"][0].update(changes)


def field(**changes):
    return lambda data, _: data.update(changes)


def rule(**changes):
    return lambda _, texts: texts["rules"].update(changes)


PUBLISHED = "figures.published"


# The judges who count for `north` lean by 0, 0, -1 and -1, so i1 and i2 score 4.5 and 7.5.
@pytest.mark.parametrize(
    ("type", "edit", "saying"),
    [
        (PUBLISHED, figure(score=6.00001), "published as 6.00001, but the record gives 6.0"),
        (PUBLISHED, figure(score=None), "score is published as None"),
        (PUBLISHED, figure(n=3), "n is published as 3, but the record gives 2"),
        (PUBLISHED, figure(measured=3), "measured is published as 3"),
        (PUBLISHED, figure(planned=2), "planned is published as 2"),
        (PUBLISHED, figure(worst=7.0), "worst is published as 7.0"),
        (PUBLISHED, figure(best=7.0), "best is published as 7.0"),
        (PUBLISHED, figure(flagged=False), "flagged is published as False"),
        (PUBLISHED, figure(rules="strict@1"), "rules is published as strict@1"),
        (PUBLISHED, figure(run="other"), "no such run"),
        (PUBLISHED, figure(metric="\x1b[2J"), "metric \\x1b[2J: the record has no such metric"),
        (PUBLISHED, field(despite=[]), "does not declare low_coverage"),
        (PUBLISHED, field(left_out=[]), "its list `left_out` should be"),
        (PUBLISHED, field(unfinished=["other"]), "its list `unfinished` should be []"),
        (PUBLISHED, field(size=10**6), "rests on events that follow it"),
        ("run.planned", field(metrics=["score", "hard"]), "omits this run's hard"),
        ("measurement.voided", field(episodes=[2]), "but the record gives 3.5"),
        ("measurement.voided", field(episodes=[3]), "no such episode"),
        ("rules.adopted", rule(recusal="none"), "but the record gives 6.5"),
    ],
)
def test_a_forged_figure_with_valid_hashes_is_a_fault(lab, type, edit, saying):
    rewrite(lab.ledger, type, edit, nth=-1)
    sign_bundle(lab)
    assert saying in small("b.zip", "--key", "publisher.key", status=1)
    lab("verify", "--ledger", "b.zip", status=1)


def test_rounding_is_no_fault(lab):
    rewrite(lab.ledger, PUBLISHED, figure(score=6 + 1e-10))
    sign_bundle(lab)
    assert "north has 6, with 2 of 3 episodes measured" in small("b.zip")


def last_leaf(old, new):
    def edit(leaves):
        leaves[-1] = re.sub(old, new, leaves[-1], count=1)

    return edit


@pytest.mark.parametrize(
    ("edit", "saying"),
    [
        (last_leaf(rb'"time":"2', b'"time":"1'), "is dated before"),
        (last_leaf(rb'"seq":1', b'"seq":2'), "out of sequence"),
        (last_leaf(rb"figures.published", b"ledger.created"), "a ledger is created first"),
        (last_leaf(rb"figures.published", b"run.finished"), "outside a run's own stream"),
        (last_leaf(rb"figures.published", b"content.erased"), "outside an episode's stream"),
        (last_leaf(rb"\}$", b""), "malformed"),
    ],
)
def test_a_signed_leaf_that_breaks_the_format_is_a_fault(lab, edit, saying):
    sign_bundle(lab, edit)
    assert saying in small("b.zip", status=1)


def test_a_kept_checkpoint_shows_another_history(lab):
    kept = "--checkpoint", "paper.checkpoint", "--key", "publisher.key"
    assert "match paper.checkpoint" in small("b.zip", *kept)
    for edit in (list.pop, last_leaf(rb'"author":"', b'"author":"x')):
        sign_bundle(lab, edit)
        small("b.zip")
        assert "do not hash to the root in paper.checkpoint" in small("b.zip", *kept, status=1)
    sign_bundle(lab)
    honest = Path("paper.checkpoint").read_text("utf-8")
    body, stranger = honest.split("\n\n")[0] + "\n", load_signer(lab.folder / "other.key")
    for text, saying in [
        (str(stranger.sign(body)), "Wrong key: paper.checkpoint"),
        (honest.replace("evalledger/", "evalledger/0"), "of another ledger"),
        (honest.replace("\n\n", "\nmore\n\n"), "does not fit its text"),
    ]:
        Path("paper.checkpoint").write_text(text, "utf-8")
        assert saying in small("b.zip", *kept, status=1)
    # As an editor on Windows saves it, and with a line of someone else's key.
    cosigned = honest + str(stranger.sign(body)).split("\n\n")[1]
    Path("paper.checkpoint").write_text(cosigned, "utf-8-sig", newline="\r\n")
    small("b.zip", *kept)


@pytest.mark.parametrize(
    ("type", "edit", "saying"),
    [
        ("judge.scored", field(weight=2), "the field weight of judge.scored"),
        ("run.planned", lambda data, _: data["subject"].update(age=2), "the field subject.age"),
        ("episode.finished", field(outcome="partial"), "the code partial"),
        ("rules.adopted", rule(trim=0.1), "the rule trim"),
        ("rules.adopted", rule(escalation={"spread": 9, "to": "x"}), "the rule escalation.to"),
        ("rules.adopted", rule(recusal="same_country"), "the code same_country"),
        ("rules.adopted", rule(weighting="cluster"), "the code cluster"),
        ("rules.adopted", rule(unmeasured={"no_answer": "exclude"}), "the code no_answer"),
        ("rules.adopted", rule(gates={"codes": {"a": "b"}, "ceiling": 1}), "nor `gates`"),
        ("rules.adopted", rule(seats=["js", "js", "je"]), "names a judge twice"),
        (PUBLISHED, figure(median=6), "the field figures.median"),
        (PUBLISHED, field(method=3), "its method"),
    ],
)
@pytest.mark.parametrize("score", [6.0, 9.0])
def test_what_it_does_not_know_is_neither_derived_nor_a_fault(lab, type, edit, saying, score):
    rewrite(lab.ledger, PUBLISHED, figure(score=score))
    # Episodes finish in any order, and the last may be the voided one, which nothing reads.
    for nth in range(6) if type == "episode.finished" else [-1]:
        rewrite(lab.ledger, type, edit, nth=nth)
    sign_bundle(lab)
    told = small("b.zip", status=4)
    assert saying in told and "Derived" not in told


def test_an_unknown_event_stops_only_later_figures_but_is_never_passed_over(lab):
    def rename(leaves):
        at = next(at for at, leaf in enumerate(leaves) if b'"measurement.voided"' in leaf)
        leaves[at] = leaves[at].replace(b"measurement.voided", b"measurement.doubled")

    sign_bundle(lab, rename)
    assert "publication paper: this verifier does not know the event" in small("b.zip", status=4)
    sign_bundle(lab, last_leaf(rb'"v":1', b'"v":2'))
    assert "Derived" not in small("b.zip", status=4)
    sign_bundle(lab, sample=0.5)
    assert "the field sample of the manifest" in small("b.zip", status=4)

    def append(leaves):
        leaves.append(leaves[-1].replace(b"publi", b"x"))

    sign_bundle(lab, append)
    assert "Derived" in small("b.zip", status=4)
    sign_bundle(lab, append, narrowed=True, runs=[row["run"] for row in lab.table("runs")])
    assert "Derived" not in small("b.zip", status=4)


def test_registered_runs_after_a_cosigned_checkpoint(lab, endpoint):
    study, endpoint.handler = quiz(lab, endpoint.url), even_sums
    lab("register", study, "--times", 2)
    with WitnessProcess(lab.folder / "witness") as witness:
        witness.enrol(lab)
        lab.write("kept", lab("checkpoint", "--witness", witness.url).stdout)
    lab("run", study)
    lab("publish", "sums", "--subject", "bot")
    for narrowing in (["--subject", "bot"], []):
        lab("bundle", "b.zip", *narrowing)
        told = small("b.zip", "--checkpoint", "kept", "--key", "publisher.key")
        assert told.count("bot has 0.5,") == 2
    assert "Not checked: witnesses'" in told


def test_a_narrowed_bundle_cannot_show_part_of_a_run_that_it_does_not_list(lab):
    sign_bundle(lab, narrowed=True, runs=[lab.score("--subject", "central")["run"]])
    assert "not those of the manifest" in small("b.zip", status=1)


def test_bad_input(lab):
    secret = Path("signing.key").read_text().strip()
    Path("cut.zip").write_bytes(Path("b.zip").read_bytes()[:-30])
    for arguments, saying in [
        (["absent.zip"], "cannot be read as a bundle"),
        (["cut.zip"], "cannot be read as a bundle"),
        ([lab.ledger], "cannot be read as a bundle"),
        (["b.zip", "--checkpoint", "publisher.key"], "cannot be read as a checkpoint"),
        (["b.zip", "--checkpoint", "absent"], "cannot be read as a checkpoint"),
        (["b.zip", "--key", ""], "neither a verifier key nor a file"),
        (["b.zip", "--key", secret], "neither a verifier key nor a file"),
    ]:
        told = small(*arguments, status=2)
        assert saying in told and secret not in told


def models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from models_in(inner)


def test_it_knows_all_that_this_release_writes():
    """If this fails, decide whether the new field bears on a score before you add it."""
    known = {model: small_verifier.EVENTS[type] for type, model in REGISTRY.items()}
    known |= {RuleSet: small_verifier.RULES, Manifest: small_verifier.MANIFEST}
    for model, fields in known.items():
        assert {*fields.split()} >= model.model_fields.keys(), model
        for name in model.model_fields.keys() & small_verifier.NESTED.keys():
            for inner in models_in(model.model_fields[name].annotation):
                assert {*small_verifier.NESTED[name].split()} >= inner.model_fields.keys(), inner
    assert {*small_verifier.METHODS} == METHODS.keys()


def test_its_page_shows_what_it_prints(tmp_path):
    run_page("docs/how-to/publish.md", tmp_path, slice(2))
    page = "docs/how-to/verify-without-evalledger.md"
    python = f'python() {{ {shlex.quote(sys.executable)} "$@"; }}'
    lines = [line for line in commands(page) if not line.startswith("pip ")]
    assert not_printed(page, "".join(follow([python, *lines], tmp_path))) == []
