"""A run's plan read back from the record. Episodes are played from this, never from the files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from evalledger.ledger.events import EpisodesPlanned, PanelConvened, Party, PlannedEpisode
from evalledger.ledger.leaves import Entry
from evalledger.ledger.streams import Stream, battery_stream, model_stream, run_stream
from evalledger.projections.episodes import planned
from evalledger.projections.footing import Footing
from evalledger.projections.history import Run
from evalledger.runners.grading.judging import Bench
from evalledger.runners.grading.rubrics import Briefing, Rubric
from evalledger.runners.identity import identity
from evalledger.runners.playing.calls import Speaker
from evalledger.runners.providers import Model, Paths
from evalledger.runners.studies.items import Brief
from evalledger.runners.versions import Runner, runner_of

Streams = Callable[[str], Stream]
_SETTINGS = {"system", "params", "structured", "request", "response"}


def settings_of(model: Model) -> dict[str, Any]:
    """What shapes a model's requests and their reading. Its address and prices do not."""
    return identity(model, include=_SETTINGS)


@dataclass(frozen=True)
class Assignment:
    footing: Footing
    episodes: Sequence[PlannedEpisode]
    subject: Speaker
    bench: Bench | None
    battery: Stream

    @property
    def run(self) -> str:
        return self.footing.run.id

    @property
    def seed(self) -> int:
        """For scripted models, whose replies vary from one draw of a pool to the next."""
        plan = self.footing.run.plan
        return plan.seed if plan.draw is None else plan.draw

    @property
    def checked(self) -> str:
        """The metric that checks give."""
        return self.footing.run.plan.metrics[-1]

    def item(self, plan: PlannedEpisode) -> Brief:
        text = _defined(self.battery, plan.edition, "item")
        return Brief.model_validate({"id": plan.item, "domain": plan.domain, **text})


def read_assignment(streams: Streams, footing: Footing, bench: Bench | None = None) -> Assignment:
    """`bench` stands in for the run's first panel."""
    run = footing.run
    stream = streams(run_stream(run.id))
    if run.judged and bench is None:
        bench = read_bench(streams, run, next(stream.of(PanelConvened)))
    return Assignment(
        footing=footing,
        episodes=planned(stream.of(EpisodesPlanned)),
        subject=_speaker(streams, run.subject, runner_of(run.plan.runner)),
        bench=bench,
        battery=streams(battery_stream(run.plan.battery)),
    )


def read_bench(
    streams: Streams, run: Run, convened: Entry[PanelConvened], briefing: Briefing | None = None
) -> Bench:
    """`briefing` stands in for the recorded one."""
    stream, edition = streams(convened.stream), convened.event.rubric
    battery = streams(battery_stream(run.plan.battery))
    runner = runner_of(convened.event.runner)
    return Bench(
        seq=convened.seq,
        edition=edition or 0,
        rubric=Rubric.model_validate(_defined(battery, edition, "rubric")),
        briefing=briefing or Briefing.model_validate(_defined(stream, convened.seq, "briefing")),
        judges=[_speaker(streams, judge, runner) for judge in convened.event.judges],
        runner=runner,
    )


def _speaker(streams: Streams, party: Party, runner: Runner) -> Speaker:
    settings = _defined(streams(model_stream(party.name)), party.edition, "settings")
    # Not validated as a study's model would be: this one has no address, and needs none.
    fields: dict[str, Any] = {name: settings[name] for name in _SETTINGS if name in settings}
    fields |= {"api": party.api, "model": party.model}
    if "response" in settings:
        fields["response"] = Paths(**settings["response"])
    return Speaker(party.name, Model.model_construct(**fields), runner)


def _defined(stream: Stream, seq: int | None, name: str) -> Any:
    return stream.require(stream.at(seq or 0), name)


def erased_inputs(streams: Streams, run: Run, *, judges: bool = True) -> list[str]:
    """What the run's requests were made from and is erased. Without `judges`, what no later
    panel can replace."""
    own = streams(run_stream(run.id))
    parties, inputs = [run.subject], {}
    if first := next(own.of(PanelConvened), None):
        inputs["the judges' briefing"] = own.id, first.seq, "briefing"
        if judges:
            parties += first.event.judges
            inputs["the rubric"] = (
                battery_stream(run.plan.battery),
                first.event.rubric or 0,
                "rubric",
            )
    for party in parties:
        where = model_stream(party.name), party.edition or 0, "settings"
        inputs[f"the settings of {party.name}"] = where
    return [
        what
        for what, (id, seq, name) in inputs.items()
        if seq and (stream := streams(id)).erasures.of(stream.at(seq), name)
    ]
