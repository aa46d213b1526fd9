"""`pieces.erased`: what the recorder deletes, and what `verify` makes of it."""

import pytest

from evalledger.ledger.errors import Erased
from evalledger.ledger.events import ErasedPiece, PiecesErased, RulesAdopted, RunStopped
from evalledger.ledger.format.content import Content
from evalledger.ledger.verify import verify_record
from support.databases import query

pytestmark = pytest.mark.both_databases


def erase(ledger, stream, *pieces):
    named = tuple(ErasedPiece(seq=seq, name=name) for seq, name in pieces)
    stream.record(PiecesErased(author="me", pieces=named), reason=Content.of("asked", "public"))
    ledger.commit(stream)


def verified(ledger):
    with ledger.snapshot() as snapshot:
        return verify_record(snapshot, lambda *_: None)


def faults(ledger):
    return [str(fault) for fault in verified(ledger).faults]


@pytest.fixture
def stream(ledger):
    """At positions 2 and 3."""
    stream = ledger.stream("s")
    for _ in range(2):
        stream.record(RunStopped(cause="x"), a=Content.of("A", "public"), b=Content.of("B"))
    ledger.commit(stream)
    return stream


def test_only_the_named_pieces_go_whatever_their_tier(ledger, stream):
    erase(ledger, stream, (1, "a"), (2, "b"))
    with ledger.snapshot() as snapshot:
        # An earlier snapshot lacks the erasure's event, and must still know of it.
        then = snapshot.as_of(3).stream("s")
        assert snapshot.format == 2
    assert [then.read(e, name) for e in then.entries for name in "ab"] == [None, "B", "A", None]
    with pytest.raises(Erased):
        then.require(then.at(1), "a")
    assert (verified(ledger).erased, faults(ledger)) == (2, [])


def test_a_piece_that_is_put_back_is_a_fault(ledger, location, stream):
    (row,) = query(location, "SELECT * FROM content WHERE position = 2 AND name = 'a'")
    erase(ledger, stream, (1, "a"))
    query(location, "INSERT INTO content VALUES (?, ?, ?, ?)", *row)
    assert faults(ledger) == ["position 2: content 'a' is there, though position 4 erased it"]


def test_an_erasure_excuses_no_other_piece(ledger, location, stream):
    erase(ledger, stream, (1, "a"))
    query(location, "DELETE FROM content WHERE position = 2")
    assert faults(ledger) == ["position 2: content 'b' is missing"]


@pytest.mark.sqlite_only
@pytest.mark.parametrize("piece", [(1, "c"), (3, "reason"), (9, "a")])
def test_an_erasure_names_only_earlier_content(ledger, stream, piece):
    erase(ledger, stream, piece)
    assert faults(ledger) == ["position 4: it erases content that no earlier event of s names"]


@pytest.mark.sqlite_only
def test_erasing_a_rule_set_cannot_put_a_figure_beyond_checking(ledger):
    rules = ledger.stream("rules/r@1")
    rules.record(RulesAdopted(rules="r@1"), protected=Content.of({}, "all"))
    erase(ledger, rules, (1, "protected"))
    assert faults(ledger) == ["position 2: position 3 erases a rule set, which figures need"]
