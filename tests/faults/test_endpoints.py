"""A provider that misbehaves on some calls, and later recovers."""

import json
import random
import time
from itertools import count, repeat

import pytest

from evalledger.ledger.open import open_snapshot
from faults.jobs import WORTHS, command, figures, require_sound
from faults.processes import Child
from support.endpoint import Response, completion
from support.lab import panel

TIMEOUT = 0.5
WHOLE = json.dumps(completion('{"reasoning": "never to be counted", "score": 1}')).encode()


def stall(*_):
    time.sleep(2 * TIMEOUT)
    return Response(None)


def reset(endpoint, request):
    endpoint.reset(request)
    return Response(None)


def drip():
    while True:
        time.sleep(0.05)
        yield b" "


def cut_off():
    yield WHOLE
    raise ConnectionError


FAULTS = {
    "stalls": stall,
    "resets": reset,
    "hangs up": lambda *_: Response(None),
    "rate-limits": lambda *_: Response(429, {"error": {"message": "Slow"}}, {"Retry-After": "0"}),
    "is overloaded": lambda *_: Response(503, b"<html>\xff</html>"),
    "breaks its JSON": lambda *_: Response(body=WHOLE[:-20]),
    "breaks its gzip": lambda *_: Response(body=WHOLE, headers={"Content-Encoding": "gzip"}),
    "dies in the body": lambda *_: Response(body=cut_off()),
    "drips for ever": lambda *_: Response(body=drip()),
    "floods for ever": lambda *_: Response(body=repeat(b" " * 2**20)),
}


def misbehave(endpoint, faults):
    """`faults` names one for some calls, by their number."""
    calls = count(1)

    def handler(request):
        fault = faults.get(next(calls))
        return FAULTS[fault](endpoint, request) if fault else panel(request)

    endpoint.handler = handler


def finish(lab, endpoint, study, child):
    assert child.status == 0, child.output
    command(lab, "run", study, "--resume")
    with open_snapshot(lab.ledger) as snapshot:
        require_sound(snapshot, [child], endpoint.requests)
        assert [(row["n"], row["score"]) for row in figures(snapshot)] == [
            (3, pytest.approx(16 / 3))
        ]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failed_call_is_not_measured_until_it_is_resumed(lab, endpoint, fault):
    study = lab.study(endpoint.url, WORTHS, model={"timeout": TIMEOUT})
    # The first is a subject's, and the other a judge's.
    misbehave(endpoint, dict.fromkeys([1, random.Random(fault).randint(6, 11)], fault))
    child = Child(lab, ["run", study]).wait()
    with open_snapshot(lab.ledger) as snapshot:
        assert figures(snapshot)[0]["n"] <= 1
    finish(lab, endpoint, study, child)


@pytest.mark.both_databases
def test_retries_get_through_every_fault_in_one_run(lab, endpoint):
    study = lab.study(endpoint.url, WORTHS, model={"timeout": TIMEOUT, "retries": 3})
    calls = random.Random(0).sample(range(1, 20), len(FAULTS))
    misbehave(endpoint, dict(zip(calls, FAULTS, strict=True)))
    finish(lab, endpoint, study, Child(lab, ["run", study]).wait())
    assert len(endpoint.requests) >= 15 + len(FAULTS)
    lab("replay", "central")
