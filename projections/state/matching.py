"""Matching a log's answers with a recording's replies, one to one, by their text.

`record` keeps the result as ties, and `audit` works it out again. A log's ids only choose among
replies that are equal, so they can never pass an answer off as one that a call returned.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product

from evalledger.projections.groups import grouped
from evalledger.projections.state.logged import Answer, LoggedEpisode
from evalledger.projections.state.quotes import Quotes, places
from evalledger.projections.state.returned import Returned

# All that a harness says to see whether a model is there, as `words` gives it.
_PROBE = re.compile(r"(?i)\W*(please )?(say )?\W*(hello\W+world|hello|hi|ping|test|ok)\W*")
# A shorter answer, such as a letter, is in requests that have nothing to do with it.
_DISTINCT_WORDS, _HELPER_WORDS = 6, 4
# Stands for the prompt of a request that was sent as tokens.
_TOKENS = ""


@dataclass(eq=False)
class Matched:
    """One episode of a log, with the numbers of its calls."""

    episode: LoggedEpisode
    # The calls that the log's ids give as its subject's and as its graders'.
    named: frozenset[int] = frozenset()
    named_graders: frozenset[int] = frozenset()
    answers: list[int] = field(default_factory=list)
    graders: list[int] = field(default_factory=list)
    # Those that failed, and those whose reply it has in a user's turn, such as a critique.
    others: list[int] = field(default_factory=list)
    # Those that asked its prompt, and whose reply is not in the log.
    dropped: list[int] = field(default_factory=list)
    # How many of its answers no call returned, and how many of those have a call that differs.
    unreturned: int = 0
    differing: int = 0
    # How many of its answers fit a call only as far as the two can be compared.
    uncertain: int = 0
    # The calls that gave one of its answers, but went to another model than the log names.
    other_model: list[int] = field(default_factory=list)

    @property
    def calls(self) -> set[int]:
        return {*self.answers, *self.graders, *self.others, *self.dropped}


@dataclass(eq=False)
class _Candidate:
    """A reply, with what its request has of the log. The request itself is not kept."""

    call: int
    delivered: bool
    request: int
    digests: frozenset[bytes]
    tools: frozenset[bytes] | None
    models: frozenset[str]
    # The log's prompts that it quotes, and those of them that are a whole turn.
    prompts: frozenset[str]
    turns: frozenset[str]
    # The log's replies that it quotes beside them, each with the words on either side.
    replies: frozenset[tuple[str, str]]
    # The hash of what it has beside those prompts.
    wording: int
    # The log's explanations that its own text holds.
    explanations: frozenset[str]
    # Its text, kept only where it asks none of the log's prompts.
    said: str
    has_text: bool
    is_probe: bool
    owner: Matched | None = None


_Open = list[tuple[Matched, Answer]]
_Fits = Callable[[Matched, Answer, _Candidate], bool]


def match(episodes: Sequence[Matched], returned: Iterable[Returned]) -> list[int]:
    """Fills in each episode's calls. Returns the other answered calls, apart from probes."""
    candidates = list(_candidates([each.episode for each in episodes], returned))
    answers = [(each, answer) for each in episodes for answer in each.episode.answers]
    # One prompt may be a part of another, so the longer ones choose first.
    answers.sort(key=lambda pair: -sum(map(len, pair[1].prompts)))
    left = _pair_equal(answers, candidates)
    _pair_differing(left, candidates)
    leftovers = _Leftovers(episodes, candidates)
    return sorted(set(leftovers.assign_helpers(list(leftovers.assign()))))


def _candidates(
    episodes: Sequence[LoggedEpisode], returned: Iterable[Returned]
) -> Iterable[_Candidate]:
    prompts = Quotes(text for each in episodes for text in each.prompts)
    replies = Quotes(text for each in episodes for text in each.replies)
    logged = {answer.digest for each in episodes for answer in each.answers}
    explanations = Quotes(text for each in episodes for text in each.explanations)
    for each in returned:
        rest = request = each.request
        quoted = prompts.within(request)
        for prompt in sorted(quoted, key=len, reverse=True):
            rest = rest.replace(prompt, " ", 1)
        yield _Candidate(
            each.call,
            each.delivered,
            hash(each.turns or each.call),
            each.digests & logged,
            each.tools,
            each.models,
            quoted,
            quoted.intersection(each.turns),
            frozenset((text, at) for text in replies.within(rest) for at in places(text, rest)),
            wording=hash(rest),
            explanations=explanations.within(each.said),
            said="" if quoted else each.said,
            has_text=bool(each.turns),
            is_probe=not quoted and len(request) < 50 and bool(_PROBE.fullmatch(request)),
        )


def _pair_equal(answers: _Open, candidates: Sequence[_Candidate]) -> _Open:
    """Gives each answer a reply with its text, and returns the answers that have none."""

    def asked(_: Matched, answer: Answer, reply: _Candidate) -> bool:
        return bool(answer.prompts) and answer.prompts <= reply.prompts

    def asked_alone(_: Matched, answer: Answer, reply: _Candidate) -> bool:
        return bool(answer.prompts) and answer.prompts <= reply.turns

    def named(episode: Matched, answer: Answer, reply: _Candidate) -> bool:
        return reply.call in episode.named and asked(episode, answer, reply)

    def unknown(_: Matched, answer: Answer, reply: _Candidate) -> bool:
        return not (answer.prompts and reply.has_text)

    # By its text, and by each prompt that it quotes. Every reply is under None too.
    filed: dict[tuple[bytes | None, str | None], deque[_Candidate]] = defaultdict(deque)
    for each in sorted(candidates, key=lambda reply: not reply.delivered):
        for key in product(each.digests, (None, *(each.prompts if each.has_text else [_TOKENS]))):
            filed[key].append(each)

    def among(answer: Answer, fits: _Fits) -> Iterable[_Candidate]:
        keys: Iterable[str | None] = answer.prompts
        if fits is unknown:
            keys = [_TOKENS if answer.prompts else None]
        found = min((filed[answer.digest, key] for key in keys), key=len, default=deque())
        # Thousands of answers may be the same letter.
        while found and found[0].owner:
            found.popleft()
        return found

    for own_model, fits in product((True, False), (named, asked_alone, asked, unknown)):
        left = []
        for episode, answer in answers:
            free = (r for r in among(answer, fits) if not r.owner and _has_tools(r, answer))
            free = (r for r in free if _of_model(r, episode) == own_model)
            if reply := next((r for r in free if fits(episode, answer, r)), None):
                _give(reply, episode)
                episode.other_model += [] if own_model else [reply.call]
                episode.uncertain += fits is unknown or answer.is_likelihood
            else:
                left.append((episode, answer))
        answers = left
    return answers


def _of_model(reply: _Candidate, episode: Matched) -> bool:
    return not (episode.episode.model and reply.models) or episode.episode.model in reply.models


def _has_tools(reply: _Candidate, answer: Answer) -> bool:
    """A harness may leave a tool call out of its log, but not make one up."""
    return answer.tools <= (reply.tools or frozenset())


def _pair_differing(answers: _Open, candidates: Sequence[_Candidate]) -> None:
    """An edited answer keeps its call, which would otherwise pass for a dropped try as well."""
    free = [reply for reply in candidates if reply.delivered and not reply.owner]
    by_prompt = grouped((prompt, reply) for reply in free for prompt in reply.prompts)
    for episode, answer in answers:
        if not answer.gradable:
            continue
        same = min((by_prompt.get(prompt, []) for prompt in answer.prompts), key=len, default=[])
        fitting = [reply for reply in same if not reply.owner and answer.prompts <= reply.prompts]
        fitting.sort(key=partial(_likeness, episode, answer), reverse=True)
        if fitting:
            _give(fitting[0], episode)
        if fitting and fitting[0].tools is None:
            episode.uncertain += 1
        elif answer.digest is not None:
            episode.unreturned += 1
            episode.differing += bool(fitting)


def _likeness(episode: Matched, answer: Answer, reply: _Candidate) -> tuple[bool, ...]:
    return reply.call in episode.named, _of_model(reply, episode), answer.prompts <= reply.turns


def _give(reply: _Candidate, episode: Matched) -> None:
    reply.owner = episode
    episode.answers.append(reply.call)


class _Leftovers:
    """Says what each call was for whose reply is no answer in the log."""

    def __init__(self, episodes: Sequence[Matched], candidates: Sequence[_Candidate]) -> None:
        self._candidates = candidates
        self._by_request: dict[int, list[Matched]] = defaultdict(list)
        # A template may hold a short answer, as in "Say A or B", and that is no quotation.
        self._template: dict[Matched, set[tuple[str, str]]] = defaultdict(set)
        for reply in candidates:
            if reply.owner:
                self._by_request[reply.request].append(reply.owner)
                self._template[reply.owner] |= reply.replies
        self._by_prompt = grouped((text, e) for e in episodes for text in e.episode.prompts)
        self._by_reply = grouped((text, e) for e in episodes for text in e.episode.replies)
        self._by_explanation = grouped((t, e) for e in episodes for t in e.episode.explanations)
        self._by_id = {call: e for e in episodes for call in e.named | e.named_graders}
        self._given: Counter[Matched] = Counter()
        # Nor is a text in a wording that was also sent with an item that never had that answer.
        self._boilerplate = {
            (text, reply.wording)
            for reply in candidates
            if reply.delivered and reply.prompts and not reply.owner
            for text, _ in reply.replies
            if not any(text in e.episode.replies for p in reply.prompts for e in self._by_prompt[p])
        }

    def assign(self) -> Iterable[_Candidate]:
        """Adds each to its episode, and yields the answered ones that have none."""
        for reply in (each for each in self._candidates if not each.owner):
            repeated = self._by_request[reply.request]
            graded = [] if repeated else self._graded_by(reply)
            named = self._by_id.get(reply.call)
            if owners := [named] if named else repeated or graded or self._asked_by(reply):
                # Repeats of an item may be alike, and then they take turns.
                owner = min(owners, key=self._given.__getitem__)
                self._given[owner] += reply.delivered
                grades = reply.call in owner.named_graders if named else bool(graded)
                # A solver's own critic is shown the answer too, and is no further try.
                calls = owner.graders if grades else owner.others if graded else owner.dropped
                (calls if reply.delivered else owner.others).append(reply.call)
            elif reply.delivered and not reply.is_probe:
                yield reply

    def assign_helpers(self, strays: Sequence[_Candidate]) -> Iterable[int]:
        """Does the same for replies that the log has in a user's turn, and yields the rest."""
        said = Quotes(each.said for each in strays if len(each.said.split()) >= _HELPER_WORDS)
        prompts = self._by_prompt.items() if strays else ()
        quoting = grouped(
            (text, each)
            for prompt, episodes in prompts
            for text in {prompt, *said.within(prompt)}
            for each in episodes
        )
        for reply in strays:
            if owners := quoting.get(reply.said):
                min(owners, key=lambda each: len(each.others)).others.append(reply.call)
            else:
                yield reply.call

    def _asked_by(self, reply: _Candidate) -> list[Matched]:
        """The episodes with the rarest of the prompts that it quotes."""
        longest = sorted(reply.prompts, key=lambda prompt: (-len(prompt), prompt))
        return min((self._by_prompt[prompt] for prompt in longest), key=len, default=[])

    def _graded_by(self, reply: _Candidate) -> list[Matched]:
        """A grader is shown an earlier answer, and is known by that and one more sign."""
        own = {each for each in reply.replies if (each[0], reply.wording) not in self._boilerplate}

        def shown(episodes: Iterable[Matched]) -> list[Matched]:
            quoted = ((e, own - self._template[e]) for e in episodes)
            found = [e for e, new in quoted if any(text in e.episode.replies for text, _ in new)]
            # Alike repeats may have each other's calls, so any one of them will do.
            in_time = any(min(e.answers, default=-1) < reply.call for e in found)
            return found if in_time else []

        explained = (e for text in sorted(reply.explanations) for e in self._by_explanation[text])
        longest = max(sorted(text for text, _ in reply.replies), key=len, default="")
        distinct = self._by_reply[longest] if len(longest.split()) >= _DISTINCT_WORDS else []
        return shown(self._asked_by(reply)) or shown(explained) or shown(distinct)
