"""Graders that are added to a recorded run: recording each once, and grading with it.

`judge` and `replay` both grade from what is recorded here, never from the user's file.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from evalledger.ledger.events import (
    GraderAdded,
    PanelConvened,
    RubricDefined,
)
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.streams import battery_stream, run_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.state.runs import Run
from evalledger.runners.engine.spec import read_panel
from evalledger.runners.episode.calls import Calls
from evalledger.runners.episode.inputs import Streams
from evalledger.runners.graders.base import Attempt, Grader, grade
from evalledger.runners.graders.builtin import RubricGrader
from evalledger.runners.graders.mask import names_to_mask
from evalledger.runners.graders.panel import PanelConfig, PanelSession
from evalledger.runners.graders.registry import from_record, to_record
from evalledger.runners.graders.rubric import JudgeSettings
from evalledger.runners.graders.scorers import Scorer
from evalledger.runners.identity import identity
from evalledger.runners.providers.versions import RUNNER
from evalledger.runners.studies.graders_file import Graders, Judges
from evalledger.runners.studies.plan import with_edition
from evalledger.runners.studies.study import party_of
from evalledger.runners.writer.definitions import Definitions, text_key
from evalledger.runners.writer.run import new_id


@dataclass
class Adder:
    """Adds a file's graders to runs that lack them. The caller commits `definitions`."""

    snapshot: Snapshot
    definitions: Definitions
    graders: Graders

    @cached_property
    def _ids(self) -> dict[str, str]:
        """Each id on record, by its grader's definition."""
        return {
            text_key(self.snapshot.content(entry.stream, entry.seq, "grader")): entry.event.id
            for entry in self.snapshot.entries(GraderAdded)
        }

    def scorer(self, run: Run, scorer: Scorer) -> int:
        """Returns the scorer's edition in the run."""
        added = GraderAdded(
            id=self._id(defined := to_record([scorer])[0]),
            check=scorer.check_name,
            metrics=scorer.metric_names,
            scale=scorer.ends,
        )
        return self._present(run, added) or self._record(run, added, defined)

    def panel(self, run: Run, judges: Judges) -> int:
        """Returns the panel's edition in the run."""
        path, rubric, scale = self.graders.path, identity(judges.grader.rubric), judges.scale
        parties = tuple(
            with_edition(self.definitions, party_of(path, name, model), model)
            for name, model in sorted(judges.models.items())
        )
        ends, mask = (scale.min, scale.max) if scale else None, self.graders.calling.mask
        defined = {
            "rubric": rubric,
            "metrics": judges.metrics,
            "scale": ends,
            "mask": mask,
            "judges": [identity(party) for party in parties],
        }
        added = GraderAdded(
            id=self._id(defined), check="rubric", metrics=judges.metrics, scale=ends
        )
        if edition := self._present(run, added):
            return edition
        edition = self._record(run, added, defined)
        rubric_defined = RubricDefined(metrics=judges.metrics, grader=added.id)
        battery, subject = battery_stream(run.plan.battery), run.subject
        convened = PanelConvened(
            rubric=self.definitions.edition(battery, rubric_defined, rubric=rubric),
            metrics=judges.metrics,
            judges=parties,
            runner=RUNNER.version,
            grader=edition,
        )
        masked = names_to_mask([subject.name, subject.model, subject.company, *mask])
        briefing = Content.of(identity(JudgeSettings(scale=scale, masked=masked)))
        self.definitions.stream(run_stream(run.id)).record(convened, briefing=briefing)
        return edition

    def _id(self, defined: Mapping[str, Any]) -> str:
        return self._ids.setdefault(text_key(defined), new_id())

    def _present(self, run: Run, added: GraderAdded) -> int | None:
        """Its edition, if it is still the run's latest grader for all of its metrics."""
        first, *others = (run.latest_graders.get(metric) for metric in added.metrics)
        same = first and {*others} <= {first} and run.added[first].event == added
        return first if same else None

    def _record(self, run: Run, added: GraderAdded, defined: Mapping[str, Any]) -> int:
        stream = self.definitions.stream(run_stream(run.id))
        return stream.record(added, grader=Content.of(defined)).seq


@dataclass(frozen=True)
class AddedSpec:
    """An added grader, as it is on record."""

    edition: int
    grader: Grader
    panel: PanelConfig | None = None

    @classmethod
    def read(
        cls, streams: Streams, run: Run, edition: int, briefing: JudgeSettings | None = None
    ) -> "AddedSpec":
        """`briefing` stands in for a panel's recorded one."""
        stream = streams(run_stream(run.id))
        for convened in stream.of(PanelConvened):
            if convened.event.grader == edition:
                panel = read_panel(streams, run, convened, briefing)
                return cls(edition, RubricGrader.recorded_as(panel.rubric), panel)
        defined = stream.require(stream.at(edition), "grader")
        return cls(edition, from_record(defined, f"Grader {edition} of run {run.id}"))

    async def grade(self, attempt: Attempt, calls: Calls, session: PanelSession | None) -> None:
        await grade([self.grader], replace(attempt, session=session, added=self.edition), calls)
