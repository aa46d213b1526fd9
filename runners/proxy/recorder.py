"""Writing calls down as a run with an open plan. It knows nothing of HTTP:

    recorder = CallRecorder(ledger, subject="ours")
    recorder.record(WireRequest("openai", "POST", "/v1/chat/completions", body=b"{…}"),
                    WireReply(200, b"{…}"))
    recorder.finish()

What it is given must already be without credentials.
"""

from collections.abc import Callable

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import Conflict
from evalledger.ledger.events import (
    PROXY,
    Party,
    PlannedEpisode,
    ProxyReplied,
    ProxyRequested,
    RunPlanned,
)
from evalledger.ledger.events.proxy import UNKNOWN_SUBJECT
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.streams import Stream, episode_stream, run_stream
from evalledger.projections.rules.rule_set import STRICT, RuleSet
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.state.calls import WireReply, WireRequest, body_text
from evalledger.runners.engine.locks import RunLocks
from evalledger.runners.providers.exchanges import read_request
from evalledger.runners.providers.versions import RUNNER
from evalledger.runners.writer.definitions import CONFLICT_TRIES, adopt_rules
from evalledger.runners.writer.exchange import Exchange, model_of, plan_of
from evalledger.runners.writer.run import RunWriter, new_id

BATTERY = "calls"


class CallRecorder:
    """Opens a run at the first call, and plans an episode for each. It keeps no finished call.

    The subject's calls are those to `model`, which by default is the first that is asked for.
    """

    def __init__(
        self,
        ledger: Ledger,
        *,
        subject: str | None = None,
        model: str | None = None,
        battery: str | None = None,
        label: str | None = None,
        rules: RuleSet = STRICT,
        locks: RunLocks | None = None,
    ) -> None:
        self.id = new_id()
        self.calls = 0
        self.model = model
        self.subject_calls = 0
        self._ledger, self._rules, self._subject = ledger, rules, subject
        self._locks = locks
        # Whether there has been a call to record, even if that failed.
        self.called = False
        # Made now, so that a bad name or rule set is refused before the command starts.
        self._plan = RunPlanned(
            subject=Party(name=subject or UNKNOWN_SUBJECT, model=model),
            battery=battery or BATTERY,
            metrics=(),
            rules=rules.label,
            label=label,
            imported=PROXY,
            runner=RUNNER.version,
            open=True,
        )
        RunWriter(Stream(run_stream(self.id))).open(self._plan, rules, where="record")
        self._context: ScoringContext | None = None
        self._unplanned: list[PlannedEpisode] = []
        # The events in the run's own stream.
        self._version = 0

    def request(self, wire: WireRequest, origin: str | None = None) -> Exchange:
        """Begins a call. It is on record once its stream is committed, which must be in order."""
        self.called = True
        asked = read_request(wire.method, wire.path, wire.body)
        model = model_of(asked)
        self.model = self.model or model
        self._context = self._context or self._open()
        plan = plan_of(self.calls, asked is not None and model == self.model)
        stream = Stream(episode_stream(self.id, self.calls))
        event = ProxyRequested(
            upstream=wire.upstream, api=asked.api if asked else None, model=model
        )
        sent = {"origin": origin, "method": wire.method, "path": wire.path, "query": wire.query}
        rest = {"headers": dict(wire.headers), "body": body_text(wire.body)}
        stream.record(event, sent=Content.of(sent | rest))
        exchange = Exchange(stream, plan, self._context, asked)
        self.calls += 1
        self.subject_calls += not plan.aside
        self._unplanned.append(plan)
        return exchange

    def reply(self, exchange: Exchange, wire: WireReply, *, redacted: bool = False) -> None:
        """Ends a call, whose stream must then be committed again."""
        event = ProxyReplied(ending=wire.ending, status=wire.status, redacted=redacted or None)
        got = {"headers": dict(wire.headers), "body": body_text(wire.body)}
        exchange.stream.record(event, received=Content.of(got))
        exchange.finish(wire)

    def record(self, request: WireRequest, reply: WireReply | None) -> None:
        """Records a whole call at once, or one that never ended."""
        exchange = self.request(request)
        if reply is not None:
            self.reply(exchange, reply)
        self.commit(exchange.stream)

    def commit(self, *streams: Stream) -> None:
        """Makes these calls' streams durable, with the plan of those that are new."""
        self._commit_with(lambda writer: writer.plan(self._unplanned), *streams)
        self._unplanned = []

    def finish(self, cause: str | None = None) -> None:
        """Ends the run, if there was a call. With a `cause`, it is recorded as stopped."""
        if self.calls:
            self._commit_with(lambda writer: writer.stop(cause) if cause else writer.finish())

    def _open(self) -> ScoringContext:
        subject = Party(name=self._subject or self.model or UNKNOWN_SUBJECT, model=self.model)
        writer = RunWriter(Stream(run_stream(self.id)))
        plan = self._plan.model_copy(update={"subject": subject})
        context = writer.open(plan, self._rules, where="record")
        if self._locks:
            # While this is held, `judge` refuses the run. A recorder that is killed loses it.
            self._locks.take_run(context.run)
        adopt_rules(self._ledger, self._rules, writer.stream)
        self._version = writer.stream.version
        return context

    def _commit_with(self, write: Callable[[RunWriter], Stream], *streams: Stream) -> None:
        for tries_left in reversed(range(CONFLICT_TRIES)):
            own = write(RunWriter.after(self.id, self._version))
            try:
                self._ledger.commit(own, *streams)
            except Conflict:
                if not tries_left:
                    raise
                # A command such as `void` has written to the run meanwhile.
                self._version = self._ledger.stream(own.id).version
            else:
                self._version = own.version
                return
