"""The small verifier's command, run in this process."""

from contextlib import redirect_stdout
from io import StringIO

from evalledger.projections.audit import small_verifier


def small(*arguments, status=0):
    """What it prints. It must exit with this status, or with one of these."""
    with redirect_stdout(StringIO()) as printed:
        found = small_verifier.main(list(map(str, arguments)))
    assert found in (status if isinstance(status, tuple) else (status,)), printed.getvalue()
    return printed.getvalue()
