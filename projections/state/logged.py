"""What a harness's log says that its model was asked and answered, in a form to compare."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from evalledger.ledger.events import GRADABLE, EpisodeFinished, GradeExplained, PlannedEpisode
from evalledger.ledger.format.streams import Stream, episode_stream
from evalledger.ledger.store.snapshot import Snapshot
from evalledger.projections.state.episodes import read_plan
from evalledger.projections.state.quotes import words
from evalledger.projections.state.runs import Run
from evalledger.projections.state.transcripts import Message, SharedText, is_response, messages

# An importer's line in place of media, which no request spells out.
_MEDIA = re.compile(r"^\[(image|audio|video|document|file|input_)\w*(: .*)?\]$", re.MULTILINE)
# Inspect writes this in place of an empty reply.
_NO_CONTENT = "(no content)"
_LIKELIHOODS = '[{"continuation": '


class Answer(NamedTuple):
    """One reply in a log."""

    # The first and the latest of the user's turns before it, as `words` gives them.
    prompts: frozenset[str]
    # Of its text or its log-likelihood. None where the log has a grade but no reply.
    digest: bytes | None
    tools: frozenset[bytes] = frozenset()
    # Otherwise it tells of a failure, in words that may be the harness's own.
    gradable: bool = True
    is_likelihood: bool = False


class LoggedEpisode(NamedTuple):
    """One episode of a log."""

    run: str
    number: int
    # As `model_name` gives it, where the log names one.
    model: str | None = None
    answers: tuple[Answer, ...] = ()
    # Its user's turns, and its replies, as `words` gives them.
    prompts: frozenset[str] = frozenset()
    replies: frozenset[str] = frozenset()
    # Its graders' explanations in the same way, apart from any that only repeats a reply.
    explanations: frozenset[str] = frozenset()
    # Otherwise its text is erased or withheld.
    readable: bool = True


def digest(text: str) -> bytes:
    """Harnesses trim a reply, and join its parts with or without line breaks."""
    plain = re.sub("[\r\n]", "", text.replace(_NO_CONTENT, "").strip())
    return hashlib.sha256(plain.encode(errors="surrogatepass")).digest()


def model_name(name: str) -> str:
    """Without the provider, which a harness writes before it."""
    return name.rpartition("/")[2].casefold()


def tool_digest(name: str | None, arguments: Any) -> bytes:
    return digest(json.dumps([name, arguments], sort_keys=True))


def likelihood_digest(value: float) -> bytes:
    """A sum's last digits depend on the order of adding."""
    return digest(f"log-likelihood {value + 0.0:.11g}")


def logged_episodes(snapshot: Snapshot, run: Run) -> Iterator[LoggedEpisode]:
    """The episodes of an imported run."""
    shared = SharedText(snapshot, run)
    model = run.subject.model and model_name(run.subject.model)
    for number, plan in enumerate(read_plan(snapshot, run.id)):
        stream = snapshot.stream(episode_stream(run.id, number))
        yield _filled(LoggedEpisode(run.id, number, model), stream, plan, shared)


def _filled(
    episode: LoggedEpisode, stream: Stream, plan: PlannedEpisode, shared: SharedText
) -> LoggedEpisode:
    said = [each for each in messages(stream, plan, shared) if each.call.role != "judge"]
    if stream.erasures.whole or any(message.text is None for message in said):
        return episode._replace(readable=False)
    asked: list[str] = []
    answers: list[Answer] = []
    for message in said:
        text = message.text or ""
        if message.role == "user":
            asked += filter(None, (words(_MEDIA.sub("", turn)) for turn in _turns_in(text)))
        elif is_response(message.entry.event):
            answers += _answers(message, frozenset(asked[:1] + asked[-1:]))
        elif message.role == "tool_call" and answers:
            tools = answers[-1].tools | {tool_digest(message.tool, json.loads(text))}
            answers[-1] = answers[-1]._replace(tools=tools)
    if not answers and any(end.event.outcome in GRADABLE for end in stream.of(EpisodeFinished)):
        answers = [Answer(frozenset(asked[:1] + asked[-1:]), None)]
    explained = (stream.read(entry, "explanation") for entry in stream.of(GradeExplained))
    explanations = {words(text) for text in explained if isinstance(text, str)} - {""}
    replies = {words(each.text or "") for each in said if is_response(each.entry.event)} - {""}
    return episode._replace(
        answers=tuple(answers),
        prompts=frozenset(asked),
        replies=frozenset(replies),
        explanations=frozenset(e for e in explanations if not any(e in reply for reply in replies)),
    )


def _answers(message: Message, prompts: frozenset[str]) -> list[Answer]:
    """Each log-likelihood of lm-eval is the reply to a request of its own."""
    text = message.text or ""
    if text.startswith(_LIKELIHOODS):
        with suppress(ValueError, TypeError, LookupError, RecursionError):
            values = [float(each["loglikelihood"]) for each in json.loads(text)]
            return [Answer(prompts, likelihood_digest(v), is_likelihood=True) for v in values]
    return [Answer(prompts, digest(text), gradable=message.outcome in GRADABLE)]


def _turns_in(prompt: str) -> list[str]:
    """The user's turns in a prompt that is a conversation in JSON, as lm-eval's can be."""
    with suppress(ValueError, TypeError, LookupError, RecursionError):
        chat = json.loads(prompt) if prompt.startswith("[") else []
        chat = json.loads(chat[0]) if isinstance(chat[0], str) else chat
        contents = [turn["content"] for turn in chat if turn["role"] == "user"]
        return [c if isinstance(c, str) else " ".join(p["text"] for p in c) for c in contents]
    return [prompt]
