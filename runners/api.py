"""The ledger from Python: record runs, run a study, and get any table as Arrow."""

import os
import threading
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import OWN_HARNESS, PanelConvened, Party, PlannedEpisode, RunPlanned
from evalledger.ledger.format.streams import Stream, run_stream
from evalledger.ledger.open import ledger_exists, open_snapshot
from evalledger.projections.query import Query, Selection
from evalledger.projections.rules.panel import company_key
from evalledger.projections.rules.rule_set import STRICT, RuleSet
from evalledger.projections.scoring.items import domain_weights
from evalledger.projections.state.runs import did_you_mean
from evalledger.projections.tables.slices import scores_by
from evalledger.runners.audit.tables import ALL_TABLES
from evalledger.runners.engine.run import run_study
from evalledger.runners.files.yaml.documents import validate
from evalledger.runners.intake.check import resolve_rules
from evalledger.runners.intake.python import RunRecorder, as_bad_input
from evalledger.runners.providers.versions import RUNNER
from evalledger.runners.studies.rules import load_rules
from evalledger.runners.studies.study import load_study
from evalledger.runners.writer.clusters import ClusterNumbers
from evalledger.runners.writer.definitions import adopt_rules
from evalledger.runners.writer.run import RunWriter, new_id
from evalledger.runners.writer.substrate import record_changes

if TYPE_CHECKING:
    import pyarrow

Rules = str | os.PathLike[str] | Mapping[str, Any]
Names = str | Sequence[str]


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _loaded(rules: Rules) -> RuleSet | str:
    if isinstance(rules, Mapping):
        return validate(dict(rules), RuleSet, "rules")
    return load_rules(os.fspath(rules))


class OpenLedger:
    """An open ledger, to record runs in and read tables from. The first write creates it."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self._location, self._lock = location, threading.Lock()
        self._ledger: Ledger | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection. A later write opens it again."""
        with self._lock:
            if self._ledger:
                self._ledger.close()
            self._ledger = None

    def _writer(self) -> Ledger:
        with self._lock:
            self._ledger = self._ledger or Ledger(self._location)
            return self._ledger

    def table(
        self,
        name: str,
        *,
        by: str | None = None,
        run: Names = (),
        subject: Names = (),
        battery: Names = (),
        rules: Rules | None = None,
        as_of: int | date | None = None,
        latest: bool = False,
    ) -> "pyarrow.Table":
        """Get a table as its command gives it. `compare` takes its two runs as `run=[A, B]`."""
        from evalledger.projections.export import to_arrow

        field = by if name == "scores" and by not in (None, "slice") else None
        if (name := f"{name}_by_{by}" if by and not field else name) not in ALL_TABLES:
            raise BadInput(f"There is no table {name!r}. {did_you_mean(name, ALL_TABLES)}")
        if not isinstance(as_of, int | date | None):
            raise BadInput("`as_of` is a number of events, a datetime or a date.")
        selection = Selection(_listed(run), _listed(subject), _listed(battery), latest)
        preview = None if rules is None else _loaded(rules)
        with open_snapshot(self._location) as snapshot:
            earlier = None if as_of is None else snapshot.as_of(as_of)
            query = Query(snapshot, selection, rules=preview, as_of=earlier)
            return to_arrow(scores_by(field, query) if field else ALL_TABLES[name], query)

    def run_study(
        self, study: str | os.PathLike[str], *, times: int | None = None, resume: bool = False
    ) -> list[str]:
        """Run a study and return its runs' ids. From asyncio, use `asyncio.to_thread`.

        `times` is by default 1, or as the study was registered.
        """
        if times is not None and times < 1:
            raise BadInput("run_study: `times` is at least 1.")
        loaded = load_study(Path(study))
        return list(run_study(self._location, loaded, times=times, resume=resume).runs)

    @contextmanager
    def record_run(
        self,
        *,
        subject: str,
        battery: str,
        items: Iterable[str] | Mapping[str, str | None],
        clusters: Mapping[str, Hashable] | None = None,
        repeats: int = 1,
        metrics: Names = "score",
        judges: Names | Mapping[str, str | None] = (),
        rules: Rules | None = None,
        version: str | None = None,
        model: str | None = None,
        company: str | None = None,
        harness: str | None = None,
        temperature: float | None = None,
    ) -> Iterator[RunRecorder]:
        """Record a run from your own harness. A planned episode that never comes is pending.

        `items` are ids, or map them to domains. `judges` are names, or map them to companies.
        `clusters` maps ids to what their items share, such as a passage. Its text is not recorded.
        `version` is the battery's: change it when the items or the rubric change.
        """
        with as_bad_input("record_run"):
            plan = _plan(items, {} if clusters is None else clusters, repeats)
            companies = judges if isinstance(judges, Mapping) else dict.fromkeys(_listed(judges))
            panel = [Party(name=name, company=maker) for name, maker in companies.items()]
            adopted = self._resolved(STRICT.label if rules is None else rules)
            if rules is None:
                _require_strangers(company, panel)
            planned = RunPlanned(
                subject=Party(name=subject, model=model, company=company),
                harness=harness,
                temperature=temperature,
                battery=battery,
                battery_version=version,
                metrics=tuple(dict.fromkeys(_listed(metrics))),
                rules=adopted.label,
                imported=OWN_HARNESS,
                runner=RUNNER.version,
            )
        if not planned.metrics:
            raise BadInput("record_run: `metrics` needs at least one name.")
        if adopted.gates:
            raise BadInput(
                f"record_run: {adopted.label} has gates, which only a study can evaluate."
            )
        domain_weights(adopted, {episode.domain for episode in plan})
        seated = tuple(judge for judge in panel if judge.name not in adopted.substitutes)
        reserve = tuple(judge for judge in panel if judge not in seated)
        convened = PanelConvened(metrics=planned.metrics, judges=seated, reserve=reserve)
        writer = RunWriter(Stream(run_stream(new_id())))
        context = writer.open(planned, adopted, convened if panel else None, where="record_run")
        stream, ledger = writer.plan(plan), self._writer()
        adopt_rules(ledger, adopted, stream)
        recorder = RunRecorder(ledger, context, plan)
        try:
            yield recorder
        finally:
            recorder._close()
            record_changes(ledger, [(subject, battery)])

    def _resolved(self, rules: Rules) -> RuleSet:
        if not ledger_exists(self._location):
            return resolve_rules(_loaded(rules), None)
        with open_snapshot(self._location) as snapshot:
            return resolve_rules(_loaded(rules), snapshot)


def _plan(
    items: Iterable[str] | Mapping[str, str | None], clusters: Mapping[str, Hashable], repeats: int
) -> list[PlannedEpisode]:
    ids = [] if isinstance(items, str) else list(items)
    if not ids or repeats < 1:
        raise BadInput(
            "record_run: `items` is a list of at least one id, and `repeats` at least 1."
        )
    if twice := [item for item, times in Counter(ids).items() if times > 1]:
        raise BadInput(f"record_run: duplicate item id {twice[0]!r}. For repeats, use `repeats`.")
    domains = items if isinstance(items, Mapping) else dict.fromkeys(ids)
    if not isinstance(clusters, Mapping) or not all(
        isinstance(name, Hashable) for name in clusters.values()
    ):
        raise BadInput("record_run: `clusters` is a dict from item ids to texts or numbers.")
    if unknown := [item for item in clusters if item not in domains]:
        raise BadInput(f"record_run: `clusters` has {unknown[0]!r}, which is not among `items`.")
    numbers = ClusterNumbers()
    return [
        PlannedEpisode(
            item=item, repeat=repeat, domain=domain, cluster=numbers.of(clusters.get(item))
        )
        for item, domain in domains.items()
        for repeat in range(1, repeats + 1)
    ]


def _require_strangers(company: str | None, judges: Sequence[Party]) -> None:
    """The default rules recuse nobody, which whoever names companies would not expect."""
    for judge in judges:
        if company and company_key(company) == company_key(judge.company or ""):
            raise BadInput(
                f"record_run: {judge.name} is from the subject's company. Give `rules` that say "
                f"what becomes of its seat, or rules={STRICT.label!r} to count it."
            )


def open_ledger(location: str | os.PathLike[str] | None = None) -> OpenLedger:
    """Open a ledger or a bundle: by default EVALLEDGER_LEDGER, or else `ledger.db`."""
    return OpenLedger(location or os.environ.get("EVALLEDGER_LEDGER") or "ledger.db")
