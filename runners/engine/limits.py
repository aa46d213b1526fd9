"""What a worker needs from a study that the record does not hold, and what it has spent."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from math import fsum
from typing import cast

from evalledger.ledger.application import Ledger
from evalledger.ledger.events import ResponseReceived
from evalledger.ledger.format.leaves import decode
from evalledger.ledger.format.streams import locate, run_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.runners.engine.witness import Witness
from evalledger.runners.episode.calls import ScoreFunction
from evalledger.runners.items.agent import Sandbox
from evalledger.runners.items.tasks import MakeTask
from evalledger.runners.providers import Model, ModelClient
from evalledger.runners.studies.study import Study

PAGE = 1000


@dataclass(frozen=True)
class RunConfig:
    """The models' addresses and the study's limits. It names API keys, and never holds them."""

    models: Mapping[str, Model]
    concurrency: int
    requests_per_minute: float | None
    max_cost: float | None
    sandboxes: frozenset[Sandbox]
    task: MakeTask | None
    scorers: Mapping[str, ScoreFunction]
    # It holds the signing key, so it is never set for a cluster's workers.
    witness: Witness | None = None

    @classmethod
    def of(cls, study: Study, models: Mapping[str, Model]) -> "RunConfig":
        """Returns a study's limits, for calls to these models."""
        file, sandboxes = study.file, frozenset(study.sandboxes)
        limits = file.concurrency, file.requests_per_minute, file.max_cost
        return cls(models, *limits, sandboxes, study.task, study.functions)

    def model_client(self) -> ModelClient:
        """Reads the keys from this process's environment, and refuses if one is missing."""
        rate = self.requests_per_minute
        return ModelClient(self.models, concurrency=self.concurrency, requests_per_minute=rate)

    def share(self, parts: int) -> "RunConfig":
        """Returns the limits for one of several workers that together must keep to these."""

        def part(rate: float | None) -> float | None:
            return rate and rate / parts

        models = {
            name: model.model_copy(update={"requests_per_minute": part(model.requests_per_minute)})
            for name, model in self.models.items()
        }
        rate, concurrency = part(self.requests_per_minute), self.concurrency // parts
        return replace(self, models=models, concurrency=concurrency, requests_per_minute=rate)

    @property
    def longest_gap(self) -> float:
        """In seconds, between two requests under the tightest limit."""
        rates = (self.requests_per_minute, *(m.requests_per_minute for m in self.models.values()))
        return max((60 / rate for rate in rates if rate), default=0)


@dataclass
class Spending:
    """What some runs have cost. It is read from the log, so every writer's calls count."""

    runs: frozenset[str]
    position: int
    spent: float = 0
    # Since the position at which the counting began.
    calls: int = 0

    @classmethod
    def from_now(cls, ledger: Ledger, runs: Iterable[str]) -> "Spending":
        """Counts only what is spent from now on."""
        return cls(frozenset(runs), ledger.recorder.max_notification_id() or 0)

    @classmethod
    def so_far(cls, snapshot: Snapshot, runs: Iterable[str]) -> "Spending":
        """Counts what these runs have already spent too."""
        runs = frozenset(runs)
        replies = (
            e for run in runs for e in snapshot.entries(ResponseReceived, under=run_stream(run))
        )
        return cls(runs, snapshot.size, fsum(entry.event.cost or 0 for entry in replies))

    def total(self, ledger: Ledger) -> float:
        """Reads the log's new events, and returns the spend."""
        while True:
            news = ledger.recorder.select_notifications(self.position + 1, PAGE)
            for each in news:
                ours = locate(str(each.originator_id))[0] in self.runs
                if ours and each.topic == ResponseReceived.TYPE:
                    self.spent += cast(ResponseReceived, decode(each.state).event).cost or 0
                    self.calls += 1
            self.position += len(news)
            if len(news) < PAGE:
                return self.spent
