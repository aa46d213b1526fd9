"""A run's transcripts for a person who must not know its subject."""

from collections.abc import Iterator

from evalledger.ledger.events import PanelConvened
from evalledger.ledger.format.streams import episode_stream, run_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.state.episodes import Episode
from evalledger.projections.state.runs import Run
from evalledger.projections.state.transcripts import SharedText, messages
from evalledger.runners.graders.mask import mask, names_to_mask


class BlindReader:
    """Reads episodes as a judge saw them: masked, without the subject's system prompt."""

    def __init__(self, snapshot: Snapshot, run: Run) -> None:
        self._snapshot, self._run = snapshot, run
        self.shared = SharedText(snapshot, run)
        plan = snapshot.stream(run_stream(run.id))
        briefings = [plan.read(entry, "briefing") or {} for entry in plan.of(PanelConvened)]
        recorded = (name for briefing in briefings for name in briefing.get("masked", ()))
        subject = run.subject
        self._names = names_to_mask([subject.name, subject.model, subject.company, *recorded])

    def turns(self, episode: Episode) -> Iterator[tuple[str, str]]:
        """Yield each turn's role and text."""
        stream = self._snapshot.stream(episode_stream(self._run.id, episode.number))
        system, asked = (self.shared.settings or {}).get("system"), [""]
        for message in messages(stream, episode.plan, self.shared):
            if message.call.branch or message.call.attempt != episode.attempt:
                continue
            if message.role.startswith("example_"):
                continue
            if message.role == "system" and message.text == system:
                continue
            if message.role in ("user", "system") or message.text is None:
                asked.append(message.text or "")
                yield message.role, message.display_text
            elif message.text:
                yield message.role, mask(self._names, message.text, asked[-1], asked)
