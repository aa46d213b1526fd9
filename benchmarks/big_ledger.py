"""A large ledger, written directly: episodes as a live study with four judges records them.

python benchmarks/big_ledger.py FILE [--events N] [--runs N]
python benchmarks/big_ledger.py FILE --add-run
"""

import argparse
import json
from base64 import b32encode
from contextlib import closing
from pathlib import Path
from random import Random

from workload import EVENTS_PER_ITEM, JUDGES, PROMPT_WORDS, REASONING_WORDS, REPLY_WORDS, prose

from evalledger.ledger import events as e
from evalledger.ledger.application import Ledger
from evalledger.ledger.format.content import Content
from evalledger.ledger.format.streams import (
    Stream,
    battery_stream,
    episode_stream,
    rules_stream,
    run_stream,
)
from evalledger.projections.rules.rule_set import RuleSet, Scale

# Runs share the item's definition.
EVENTS_PER_EPISODE = EVENTS_PER_ITEM - 1
RULES = RuleSet(name="bench", version="1", scale=Scale(min=1, max=10), seats=JUDGES)
_BATCH, _SUBJECTS = 1000, 5


def build(path: Path, *, events: int, runs: int) -> None:
    """At least `events` events. Every run has the same items."""
    random, items = Random(0), -(-events // (EVENTS_PER_EPISODE * runs + 1))
    rules, battery = Stream(rules_stream(RULES.label)), Stream(battery_stream("bench"))
    # Without the defaults, some of which the first release does not know.
    stated = RULES.model_dump(mode="json", exclude_unset=True)
    rules.record(e.RulesAdopted(rules=RULES.label), rules=Content.of(stated, "public"))
    for n in range(items):
        item = {"id": f"q{n}", "turns": [prose(random, PROMPT_WORDS)]}
        battery.record(e.ItemDefined(item=f"q{n}"), item=Content.of(item))
    battery.record(e.BatteryDefined(items=tuple(range(1, items + 1))))
    with closing(Ledger(path)) as ledger:
        ledger.commit(rules, battery)
        for number in range(runs):
            _run(ledger, random, f"subject-{number % _SUBJECTS}", items)


def add_run(path: Path) -> None:
    """One more run of the first subject, in a ledger that `build` wrote."""
    with closing(Ledger(path)) as ledger:
        with ledger.snapshot() as snapshot:
            seed, items = snapshot.size, len(list(snapshot.leaves(e.ItemDefined)))
        _run(ledger, Random(seed), "subject-0", items)


def _run(ledger: Ledger, random: Random, subject: str, items: int) -> None:
    id = b32encode(random.randbytes(10)).decode().lower()[:10]
    run, metrics = Stream(run_stream(id)), ("score",)
    party, *judges = (e.Party(name=name, company=f"{name} Ltd") for name in (subject, *JUDGES))
    run.record(
        e.RunPlanned(
            subject=party, battery="bench", edition=items + 1, metrics=metrics, rules=RULES.label
        )
    )
    run.record(e.PanelConvened(metrics=metrics, judges=tuple(judges)))
    batches = [range(at, min(at + _BATCH, items)) for at in range(0, items, _BATCH)]
    for batch in batches:
        plan = (e.PlannedEpisode(item=f"q{n}", domain=f"d{n % 5}", edition=n + 1) for n in batch)
        run.record(e.EpisodesPlanned(episodes=tuple(plan)))
    ledger.commit(run)
    for batch in batches:
        ledger.commit(*(episode(Stream(episode_stream(id, n)), random) for n in batch))
    run.record(e.RunFinished())
    ledger.commit(run)


def episode(stream: Stream, random: Random) -> Stream:
    def call(key: e.Call, text: str, *parts: str) -> None:
        request = Content.of(random.randbytes(32).hex())
        stream.record(e.PromptSent(call=key, parts=parts), request=request)
        answered = e.ResponseReceived(call=key, outcome="answered", status=200, finish="stop")
        stream.record(answered, reply=Content.of({"text": text}))

    reply, worth = prose(random, REPLY_WORDS), random.randint(2, 9)
    call(e.Call(), reply, "item:0")
    for judge in JUDGES:
        score = worth + random.randint(-1, 1)
        verdict = json.dumps({"reasoning": prose(random, REASONING_WORDS), "score": score})
        key = e.Call(role="judge", judge=judge, branch="panel:2")
        call(key, verdict, "panel:2", "event:1", "event:2")
        stream.record(e.JudgeScored(judge=judge, scores={"score": score}))
    stream.record(e.EpisodeFinished(outcome="answered", length=len(reply)))
    return stream


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--add-run", action="store_true", help="to a file that this wrote")
    options = parser.parse_args()
    if options.file.exists() != options.add_run:
        parser.error(f"{options.file} {'does not exist' if options.add_run else 'exists'}")
    if options.add_run:
        add_run(options.file)
    else:
        build(options.file, events=options.events, runs=options.runs)
