"""The files of one import, as a format sees them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import MAX_SCORE, Call, ResponseReceived
from evalledger.projections.rules.rule_set import OVERALL, STRICT
from evalledger.runners.files.text import quote
from evalledger.runners.intake.clusters import with_numbered_clusters
from evalledger.runners.intake.details import OF_GRADERS, Details, Screen
from evalledger.runners.intake.events import open_run
from evalledger.runners.intake.json import name, plain, sha256
from evalledger.runners.intake.scratch import Staging
from evalledger.runners.intake.source import InputTurn, Reply, SourceEpisode, SourceRun, Step
from evalledger.runners.intake.tables.cells import as_name, fixed
from evalledger.runners.intake.tables.roles import TableOptions, by_role
from evalledger.runners.writer.stand_ins import OPEN

# The roles that `--set` may give a log, with their fields.
SETTABLE = {
    **{role: role for role in ("subject", "battery", "model", "harness", "temperature")},
    **{"run": "label", "battery_version": "version", "time": "occurred"},
}
_MAX_COUNT = 2**53


@dataclass
class Batch:
    """The files of one import, and what a log format needs in order to read them."""

    # Every file that was named or found, with the kind of the format that recognises it.
    files: Mapping[Path, str | None]
    # The fields that `--set` gave. They are applied to each run after the format has read it.
    overrides: Mapping[str, Any]
    say: Callable[[str], None]
    staging: Staging
    # The key that `--column cluster=` named. None leaves it to the format.
    cluster: str | None = None
    claimed: set[Path] = field(default_factory=set)
    # What a format has found out about all its files, by its kind, so that it looks only once.
    indexes: dict[str, Any] = field(default_factory=dict)

    def claim(self, *paths: Path) -> None:
        """Mark files as part of a run, so that they are neither read again nor reported."""
        self.claimed.update(path.resolve() for path in paths)

    def is_claimed(self, path: Path) -> bool:
        """Whether a file is already part of a run."""
        return path.resolve() in self.claimed

    def unread(self, kind: str) -> list[Path]:
        """List a format's unclaimed files, for a run that is spread over several."""
        return [p for p, found in self.files.items() if found == kind and not self.is_claimed(p)]

    def source(self, path: Path, companions: Sequence[Path] = ()) -> dict[str, Any]:
        """Claim a run's files, and return their names and hashes for the ledger."""
        self.claim(path, *companions)
        others = [{"file": other.name, "sha256": sha256(other)} for other in companions]
        return {"file": path.name, "sha256": sha256(path)} | ({"with": others} if others else {})

    def kept(self, run: SourceRun) -> SourceRun:
        """The run with its episodes read once, checked and put in order, and `--set` applied."""
        number, metrics = self.staging.new_number(), dict[str, None]()
        clusters, any_episode, screen = dict[str, str](), False, Screen()
        for episode in run.episodes():
            any_episode = True
            item = name(episode.item)
            if episode.cluster and clusters.setdefault(item, episode.cluster) != episode.cluster:
                raise BadInput(
                    f"{run.where}: the repeats of item {quote(item)} are in different clusters. "
                    "An item has one. Name another key with --column cluster=KEY, or none with "
                    "`--column cluster=`."
                )
            try:
                details = screen.passed(_nameable(episode)) if episode.details else {}
                episode = _fit(episode._replace(cluster=None, details=details))
            except BadInput as error:
                raise BadInput(f"{run.where}, item {quote(episode.item)}: {error}") from None
            if not self.staging.keep(number, episode):
                raise BadInput(
                    f"{run.where}: item {episode.item!r}, repeat {episode.repeat}, is there "
                    "twice. Remove one."
                )
            for scores in (*episode.checks.values(), *episode.grades.values()):
                metrics |= dict.fromkeys(scores)
        for note in screen.notes():
            self.say(f"{run.where}: {note}")
        metrics |= dict.fromkeys(claim.metric for claim in run.claims)
        run = replace(
            run,
            metrics=run.metrics or tuple(sorted(metrics)) or (OVERALL,),
            episodes=partial(self.staging.kept, number),
            **self.overrides,
        )
        if clusters:
            run = with_numbered_clusters(run, clusters.get)
        elif self.cluster and any_episode:
            raise BadInput(
                f"{run.where}: --column cluster={self.cluster} gives no item a cluster. It takes a "
                "key of an Inspect sample's metadata, a field of an lm-eval document, or `repo` "
                "for SWE-bench."
            )
        # Whatever the opening events cannot hold is refused now, while the file is known.
        open_run(run, STRICT)
        return replace(run, source=plain(dict(run.source)))


def overrides(options: TableOptions) -> dict[str, Any]:
    """Turn the values of `--set` into fields of a `SourceRun`."""
    given = by_role("--set", options.values.items()).items()
    found = {SETTABLE[r]: fixed(r, text, options) for r, text in given if r in SETTABLE}
    if "occurred" in found:
        found["occurred"] = datetime.fromisoformat(found["occurred"])
    return found


def _nameable(episode: SourceEpisode) -> Details:
    """A grader whose name is text gets an edition only through its grades."""
    return {
        key: value
        for key, value in episode.details.items()
        if key.kind not in OF_GRADERS or OPEN not in key.name or key.name in episode.checks
    }


def _fit(episode: SourceEpisode) -> SourceEpisode:
    """As events can hold it. Nothing may be refused once writing has begun."""
    episode = episode._replace(
        item=name(episode.item),
        domain=None if episode.domain is None else name(episode.domain),
        transcript=tuple(map(_fit_step, episode.transcript)),
    )
    if not 0 <= episode.plan.repeat < _MAX_COUNT:
        raise BadInput(f"{episode.repeat} cannot be the number of a repeat.")
    for grader, scores in (*episode.checks.items(), *episode.grades.items()):
        as_name(grader)
        for metric, value in scores.items():
            if not abs(value) <= MAX_SCORE:
                raise BadInput(f"its {as_name(metric)} is {value}, beyond ±{MAX_SCORE:g}.")
            as_name(metric)
    return episode


def _fit_step(step: Step) -> Step:
    text = (step.text if isinstance(step, InputTurn | Reply) else step.output) or ""
    if not isinstance(text, str):
        raise BadInput("one of its turns is not text.")
    if isinstance(step, InputTurn):
        return step._replace(text=text)
    if not isinstance(step, Reply):
        return step._replace(
            tool=str(step.tool) or "unknown", arguments=plain(dict(step.arguments))
        )
    served, finish = (str(each) if each else None for each in (step.served, step.finish))
    step = step._replace(text=text, served=served, finish=finish)
    if step.tokens_in is not None or step.tokens_out is not None or step.cost is not None:
        usage = {"tokens_in": step.tokens_in, "tokens_out": step.tokens_out, "cost": step.cost}
        ResponseReceived.model_validate({"call": Call(), "outcome": step.outcome, **usage})
    return step
