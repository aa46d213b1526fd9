"""An episode's answer with the reasons for its grades, for any page that shows one."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import dropwhile, takewhile

from evalledger.cli.viewer import folding
from evalledger.cli.viewer.pagination import rows_about
from evalledger.cli.viewer.source import CachedQuery
from evalledger.ledger.events import CLAIM_BRANCH, EscalationSettled
from evalledger.ledger.format.leaves import Entry
from evalledger.ledger.format.streams import episode_stream
from evalledger.projections.analyses.findings import served_instead
from evalledger.projections.scoring.context import ScoringContext
from evalledger.projections.state.artifacts import checks
from evalledger.projections.state.marking import Note, checklist, marking
from evalledger.projections.state.transcripts import Message, SharedText, last_exchange, messages
from evalledger.projections.tables import TABLES
from evalledger.projections.tables.columns import Row
from evalledger.runners.providers.structured import read_object


class Answer:
    """One episode with its text. `attempt` is by default the one that counts."""

    def __init__(
        self, query: CachedQuery, context: ScoringContext, number: int, attempt: int | None = None
    ) -> None:
        self._query, self.context, self.run = query, context, context.run
        (self.episode,) = query.some(self.run, [number])
        self.attempt = attempt or self.episode.attempt
        self.stream = query.snapshot.stream(episode_stream(self.run.id, number))
        self.shared = SharedText(query.snapshot, self.run)
        self.messages = list(messages(self.stream, self.episode.plan, self.shared))
        self.prompt, self.reply, self.replies = last_exchange(self.messages, self.attempt)
        self._item = self.shared.item(self.episode.plan)
        self.checks = list(checks(self.stream, self._item))

    def rows(self, table: str) -> list[Row]:
        """Gives its rows of a table. An import that was interrupted is in none."""
        found = rows_about(TABLES[table], self._query, self.context, self.episode)
        return list(found) if self.run.counts else []

    @property
    def last_turns(self) -> list[folding.Turn]:
        """The last reply with its tool calls, in which an agent may have submitted its answer."""
        rest = list(dropwhile(lambda message: message is not self.reply, self.messages))
        acts = takewhile(lambda message: message.role.startswith("tool"), rest[1:])
        turns = folding.turns([*rest[:1], *(act for act in acts if act.role == "tool_call")])
        return [turn for turn in turns if not turn.repeats]

    @property
    def earlier_turns(self) -> list[folding.Turn]:
        """The conversation before the last reply, if there is one and it is short."""
        before = takewhile(lambda message: message is not self.reply, self.messages)
        own = [m for m in before if m.call.attempt == self.attempt and m.call.role != "judge"]
        turns = folding.turns(own)
        return [] if self.replies < 2 or folding.is_long(turns) else turns

    @cached_property
    def notes(self) -> list[Note]:
        """All but the output of tests, which stands with its check."""
        testers = {check.grader for check in self.checks if check.grader}
        return [note for note in marking(self.stream, self._item) if note.grader not in testers]

    @property
    def task(self) -> list[Note]:
        """The item's choices and its target."""
        return [note for note in self.notes if note.kind in ("choices", "target")]

    @property
    def findings(self) -> list[Note]:
        """What its graders read and said."""
        return [note for note in self.notes if note.grader]

    @property
    def reasons(self) -> list[Note]:
        """Its task and findings. Where no reading is on record, the reply stands by the target."""
        kinds, reply = {note.kind for note in self.notes}, self.reply
        if "target" not in kinds or kinds & {"answer", "no_answer"} or not (reply and reply.text):
            return self.task + self.findings
        return [*self.task, Note("reply", "reply", reply.text), *self.findings]

    @property
    def prompts(self) -> int:
        """How many turns the user had."""
        own = (
            m for m in self.messages if self.prompt and m.call.attempt == self.prompt.call.attempt
        )
        return sum(m.role == "user" and m.call.role == "subject" and not m.call.branch for m in own)

    def is_reply(self, text: str | None) -> bool:
        """Whether a text is just its last reply, which some scorers give as their explanation."""
        return bool(text and self.reply and text.strip() == (self.reply.text or "").strip())

    def served_instead(self, message: Message) -> str | None:
        """The model that gave a reply, if it is not the declared one."""
        return served_instead(self.run, message.entry.event)

    @property
    def reports_more(self) -> bool:
        """Whether the subject reported anything about itself but its claim of success."""
        reports = self.episode.reports
        return any(
            r.branch not in (None, CLAIM_BRANCH) or r.fields.keys() - {"success"} for r in reports
        )

    @property
    def rulings(self) -> list[tuple[Entry[EscalationSettled], str]]:
        """What people have ruled, each with its reason."""
        return [(entry, self.stream.reason(entry)) for entry in self.stream.of(EscalationSettled)]

    @cached_property
    def marks(self) -> list[Row]:
        """The verdicts on its checklist."""
        return [row | {"note": self._outdated(row)} for row in checklist(self.stream)]

    def _outdated(self, mark: Row) -> str | None:
        if self.episode.end and mark["attempt"] != self.episode.attempt:
            return "from an earlier attempt"
        other = mark["judge"] and mark["rubric"] != self.run.rubric
        return "under another rubric" if other else None

    @cached_property
    def verdicts(self) -> list[Row]:
        """Each judge's reply, with its reasoning and the grade that was read from it."""
        return list(self._verdicts([each for each in self.messages if each.call.role == "judge"]))

    def _verdicts(self, replies: list[Message]) -> Iterator[Row]:
        counted = {row["position"] for row in self.rows("grades") if row["counted"]}
        for message in replies:
            judge, at = message.call.judge, message.entry.position
            later = (m.entry.position for m in replies if m.call.judge == judge)
            until = min((position for position in later if position > at), default=float("inf"))
            own = (grading for grading in self.episode.gradings if grading.grader == judge)
            grading = next((each for each in own if at < each.position < until), None)
            said = read_object(message.text or "")
            reasoning = (said or {}).get("reasoning")
            yield {
                "message": message,
                "grading": grading,
                "counted": grading is not None and grading.position in counted,
                "reasoning": reasoning if isinstance(reasoning, str) else None,
                # A checklist's reasons stand with its elements.
                "itemised": bool(said) and any(m["judge"] == judge for m in self.marks),
            }


def common_task(answers: Sequence[Answer]) -> Answer | None:
    """Gives one that can show the task for all, unless their prompts or targets differ."""
    asked = [each for each in answers if each.prompt]
    # Saving a table again can change its line ends and spaces.
    prompts = {tuple(each.prompt.display_text.split()) for each in asked if each.prompt}
    if len(prompts) > 1 or len({tuple(each.task) for each in asked or answers}) > 1:
        return None
    return next(iter(asked or answers), None)
