"""A transcript in parts, of which the long ones fold to a line that says what they are."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evalledger.projections.state.commands import sole_argument, with_repeats
from evalledger.projections.state.transcripts import Message, last_exchange

# In lines on the page, of about this many characters.
LONG_TURN, LONG_TRANSCRIPT, _WIDTH = 15, 120, 80
_USUAL = (None, "answered", "exited", "returned")
_CONVERSATION = ("user", "assistant")


class Turn(NamedTuple):
    """A message as a page shows it."""

    message: Message
    # The name of a tool call's one argument, where the text is its value.
    argument: str | None
    text: str | None
    # It is a tool call whose command stands in the reply above.
    repeats: bool

    @property
    def troubled(self) -> bool:
        """Whether it was denied, or ended in any other unusual way."""
        return bool(self.message.error) or self.message.outcome not in _USUAL

    @property
    def height(self) -> int:
        return 0 if self.repeats else height(self.text or "")


class Part(NamedTuple):
    """One turn, or one step of an agent: a reply with its tool calls and their results."""

    turns: Sequence[Turn]
    folded: bool

    @property
    def calls(self) -> list[Turn]:
        return [turn for turn in self.turns if turn.message.role == "tool_call"]

    @property
    def opening(self) -> str:
        """How its first command begins, or else its text."""
        text = (self.calls or self.turns)[0].text or ""
        return " ".join(text[: 10 * _WIDTH].split())[: 2 * _WIDTH]

    @property
    def lines(self) -> int:
        """Those of a step's results, or of a turn's own text."""
        counted = (t for t in self.turns if t.message.role == "tool" or len(self.turns) == 1)
        return sum(len((turn.text or "").splitlines()) for turn in counted)

    @property
    def exit_codes(self) -> list[int]:
        """Those that are not 0."""
        codes = (getattr(turn.message.entry.event, "exit_code", 0) for turn in self.turns)
        return [code for code in codes if code]


def height(text: str) -> int:
    """About how many lines a text takes on the page."""
    return sum(1 + len(line) // _WIDTH for line in text.splitlines())


def is_long_text(text: str | None) -> bool:
    """Whether a text would push what follows it out of sight."""
    return height(text or "") > LONG_TURN


def turns(messages: Sequence[Message]) -> list[Turn]:
    """Gives each message with the text to show for it."""
    found = []
    for message, repeats in with_repeats(messages):
        argument, text = sole_argument(message) or (None, message.text)
        found.append(Turn(message, argument, text, repeats))
    return found


def is_long(every: Sequence[Turn]) -> bool:
    """Whether a transcript runs to several screens. A turn's heading takes about two lines."""
    return sum(turn.height + 2 for turn in every) > LONG_TRANSCRIPT


def parts(messages: Sequence[Message], attempt: int) -> Iterator[Part]:
    """Folds what is long, apart from denials, errors and this attempt's last answer."""
    every, (_, answer, _) = turns(messages), last_exchange(messages, attempt)
    long = is_long(every)
    for step in _steps(every):
        stays = [turn.troubled or turn.message is answer for turn in step]
        if long and len(step) > 1 and not any(stays):
            yield Part(step, folded=True)
            continue
        for turn, must_stay in zip(step, stays, strict=True):
            may_fold = long or turn.message.role not in _CONVERSATION
            yield Part([turn], folded=may_fold and not must_stay and turn.height > LONG_TURN)


def _steps(every: Sequence[Turn]) -> list[list[Turn]]:
    steps: list[list[Turn]] = []
    for turn in every:
        if steps and turn.message.role.startswith("tool") and _is_action(steps[-1][0]):
            steps[-1].append(turn)
        else:
            steps.append([turn])
    return steps


def _is_action(turn: Turn) -> bool:
    return turn.message.role in ("assistant", "tool_call")
