"""The list of checks: each sees the record, and none runs after a fault."""

from evalledger.ledger.open import open_snapshot
from evalledger.projections.audit.checks.base import Finding
from evalledger.projections.audit.verify import check_integrity


def test_checks_run_in_order_up_to_the_first_fault(lab):
    lab.write("t.csv", "item,subject,score\na,bot,2\nb,bot,4\n")
    lab("import", "t.csv")
    checks = [
        lambda query: [Finding("unchecked", run.subject.name) for run in query.runs],
        lambda _: [Finding("fault", "wrong", 3), Finding("fault", "also wrong")],
        lambda _: [Finding("unchecked", "too late")],
    ]
    with open_snapshot(lab.ledger) as snapshot:
        found = check_integrity(snapshot, checks)
    assert found.messages("unchecked") == ["bot"]
    assert [str(fault) for fault in found.faults] == ["position 3: wrong", "also wrong"]
