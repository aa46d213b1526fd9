"""A run's plan read back from the record. Episodes run from this, never from the files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from evalledger.ledger.events import EpisodesPlanned, PanelConvened, Party, PlannedEpisode
from evalledger.ledger.events.definitions import own_rubrics
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import Stream, battery_stream, model_stream, run_stream
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.state.episodes import planned
from evalledger.projections.state.runs import Run
from evalledger.runners.episode.calls import NamedModel
from evalledger.runners.episode.inputs import Streams
from evalledger.runners.graders.base import Grader
from evalledger.runners.graders.builtin import RubricGrader
from evalledger.runners.graders.panel import PanelConfig, PanelSession
from evalledger.runners.graders.registry import graders_for
from evalledger.runners.graders.rubric import JudgeSettings, Rubric
from evalledger.runners.items.item import ResolvedItem
from evalledger.runners.items.prompt import Prompt
from evalledger.runners.providers import Paths
from evalledger.runners.providers.settings import ModelSettings
from evalledger.runners.providers.versions import Runner, runner_of


@dataclass(frozen=True)
class RunSpec:
    """All that a run's episodes are run from."""

    context: ScoringContext
    episodes: Sequence[PlannedEpisode]
    subject: NamedModel
    panel: PanelConfig | None
    battery: Stream

    @property
    def run(self) -> str:
        return self.context.run.id

    @property
    def seed(self) -> int:
        """For scripted models, whose replies vary from one draw of a pool to the next."""
        plan = self.context.run.plan
        return plan.seed if plan.draw is None else plan.draw

    def graders(self, item: ResolvedItem) -> list[Grader]:
        """Returns an item's graders, as they are on record."""
        rubric = RubricGrader.recorded_as(self.panel.rubric) if self.panel else None
        return graders_for([item], rubric)

    def first_session(self, plan: PlannedEpisode) -> PanelSession | None:
        """Returns the judges who grade an episode as it runs, if the run has a panel."""
        if self.panel is None:
            return None
        names = [judge.name for judge in self.panel.judges]
        if self.context.rules.panel_size and self.context.by_response:
            of = self.context.of_response
            return PanelSession(self.panel, names, drawn=lambda n: of(n).seating_for(plan).called)
        if self.context.rules.panel_size:
            names = [name for name in self.context.seating_for(plan).called if name in names]
        return PanelSession(self.panel, names)

    def item(self, plan: PlannedEpisode) -> ResolvedItem:
        """Reads an episode's item from the record, as the run's prompt has it sent."""
        text = _defined(self.battery, plan.edition, "item")
        planned = {"id": plan.item, "domain": plan.domain, "condition": plan.condition}
        return ResolvedItem.model_validate(planned | text).under(self._prompt)

    @cached_property
    def _prompt(self) -> Prompt:
        edition = self.context.run.plan.prompt
        return Prompt.model_validate(_defined(self.battery, edition, "prompt") if edition else {})


def read_spec(
    streams: Streams, context: ScoringContext, panel: PanelConfig | None = None
) -> RunSpec:
    """Reads a run's spec from the record. `panel` stands in for the run's first panel."""
    run = context.run
    stream = streams(run_stream(run.id))
    if run.judged and panel is None:
        panel = read_panel(streams, run, next(stream.of(PanelConvened)))
    return RunSpec(
        context=context,
        episodes=planned(stream.of(EpisodesPlanned)),
        subject=_named_model(streams, run.subject, runner_of(run.plan.runner)),
        panel=panel,
        battery=streams(battery_stream(run.plan.battery)),
    )


def read_items(streams: Streams, context: ScoringContext) -> RunSpec:
    """Reads a spec without the run's panel, whose texts may be erased or withheld."""
    return read_spec(streams, replace(context, run=replace(context.run, judged=())))


def read_panel(
    streams: Streams,
    run: Run,
    convened: Entry[PanelConvened],
    briefing: JudgeSettings | None = None,
) -> PanelConfig:
    """Reads a convened panel from the record. `briefing` stands in for the recorded one."""
    stream, edition = streams(convened.stream), convened.event.rubric
    battery = streams(battery_stream(run.plan.battery))
    runner = runner_of(convened.event.runner)
    own = own_rubrics(battery.at(edition or 0).event)

    def own_rubric(item: str) -> Rubric | None:
        if item not in own:
            return None
        return Rubric.model_validate(_defined(battery, own[item], "rubric"))

    return PanelConfig(
        seq=convened.seq,
        edition=edition or 0,
        rubric=Rubric.model_validate(_defined(battery, edition, "rubric")),
        briefing=briefing
        or JudgeSettings.model_validate(_defined(stream, convened.seq, "briefing")),
        judges=[_named_model(streams, judge, runner) for judge in convened.event.judges],
        runner=runner,
        metric=convened.event.metrics[0],
        own_rubric=own_rubric,
    )


def _named_model(streams: Streams, party: Party, runner: Runner) -> NamedModel:
    settings = _defined(streams(model_stream(party.name)), party.edition, "settings")
    # Not validated again: a later release may refuse settings that an earlier one recorded.
    fields = settings | {"api": party.api, "model": party.model}
    if "response" in settings:
        fields["response"] = Paths(**settings["response"])
    return NamedModel(party.name, ModelSettings.model_construct(**fields), runner)


def _defined(stream: Stream, seq: int | None, name: str) -> Any:
    return stream.require(stream.at(seq or 0), name)
