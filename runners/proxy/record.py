"""Running a command behind the proxy, and recording its calls as a run."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import EvalledgerError, Stopped
from evalledger.ledger.store.locations import Location
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.state.runs import read_rules, recorded_rules, require_same
from evalledger.runners.engine.locks import run_locks
from evalledger.runners.intake.python import as_bad_input
from evalledger.runners.proxy.command import Ended, serve_command
from evalledger.runners.proxy.forward import Forwarder
from evalledger.runners.proxy.recorder import CallRecorder
from evalledger.runners.proxy.upstreams import Upstream, upstreams_of

NO_CALL = """The command made no call through the proxy, so nothing was recorded. Usually:
- It has an address of its own, such as Inspect's --model-base-url, lm-eval's base_url or
  promptfoo's apiBaseUrl. Write {proxy}/v1 there, and give the real one as --upstream.
- A .env file, or its own code, overrides OPENAI_BASE_URL and the like.
- It answered from a cache, such as Inspect's cache=True or lm-eval's --use_cache.
- It runs its model in its own process, or calls it from a container."""


class Recording(NamedTuple):
    """A command's calls, as they are on record."""

    # None if there was no call.
    run: str | None
    calls: int
    # The subject's model, and the calls to it.
    model: str | None
    subject_calls: int
    ended: Ended


def record_command(
    location: Location,
    command: Sequence[str],
    *,
    upstream: str | None = None,
    rules: RuleSet | str = "strict@1",
    **names: str | None,
) -> Recording:
    """Runs the command to its end. `names` are those that `CallRecorder` takes."""
    upstreams = upstreams_of(command, os.environ, upstream)
    with closing(Ledger(location)) as ledger, run_locks(ledger) as locks:
        with ledger.snapshot() as snapshot:
            adopted = read_rules(snapshot, rules) if isinstance(rules, str) else rules
            require_same(adopted, recorded_rules(snapshot, adopted.label))
        with as_bad_input("record"):
            recorder = CallRecorder(ledger, rules=adopted, locks=locks, **names)
        try:
            ended = asyncio.run(_serve(command, upstreams, recorder))
        except EvalledgerError as error:
            if not recorder.called:
                raise
            raise Stopped(
                f"Calls were stopped and the command was ended, since the ledger cannot be "
                f"written. Every reply that the command got is on record. {error}"
            ) from error
        recorder.finish("interrupted" if ended.interrupted else "failed" if ended.status else None)
    run = recorder.id if recorder.calls else None
    return Recording(run, recorder.calls, recorder.model, recorder.subject_calls, ended)


async def _serve(
    command: Sequence[str], upstreams: dict[str, Upstream], recorder: CallRecorder
) -> Ended:
    forwarder = Forwarder(upstreams, recorder)
    try:
        return await serve_command(command, forwarder)
    finally:
        await forwarder.close()
