"""After any sequence of events, the read model gives what measuring afresh gives."""

from contextlib import closing
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from evalledger.ledger import events as e
from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import BadInput
from evalledger.ledger.format.content import Content
from evalledger.projections.query import Query, Selection
from evalledger.projections.read_model.model import open_read_model
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.projections.tables import TABLES
from evalledger.runners.writer.definitions import adopt_rules
from support.random_runs import JUDGES, REASON, record_random_run

WHOLE = "scores", "exclusions", "blocks", "drift", "runs"
SPLIT = "scores_by_domain", "drift_by_domain"
USUAL = RuleSet(
    name="usual",
    version="1",
    scale={"min": 0, "max": 10},
    escalation={"spread": 4},
    baseline_runs=2,
    min_coverage=0.3,
)
OTHER = USUAL.model_copy(update={"name": "other", "weighting": "domain", "escalation": None})
ITEMS = 6


class Story:
    """Repeat runs of two subjects, and everything that can later happen to one."""

    def __init__(self, ledger, random):
        self.ledger, self.random, self.pick = ledger, random, random.choice
        self.runs, self.imports, self.unplayed = [], [], []
        for rules in USUAL, OTHER:
            adopt_rules(ledger, rules)

    def record(self, stream, event, **content):
        stream = self.ledger.stream(stream)
        stream.record(event, **content)
        self.ledger.commit(stream)

    def run(self, **fields):
        id, pick = f"r{len(self.runs)}", self.pick
        self.runs.append(id)
        imported = fields.get("imported") == "table"
        subject = e.Party(name="t" if imported else "s", company=pick(["Far"] * 5 + ["North"]))
        plan = e.RunPlanned(
            subject=subject, battery="b", metrics=["score"], rules=USUAL.label, **fields
        )
        # A table without an item column is paired by its prompts, which can be erased.
        source = {"source": Content.of({"columns": {}, "values": {}})} if imported else {}
        run = self.ledger.stream(f"run/{id}")
        run.record(plan, **source)
        run.record(e.PanelConvened(metrics=["score"], judges=JUDGES[:3], reserve=JUDGES[4:5]))
        clusters = pick([[None], "123"])
        planned = [
            e.PlannedEpisode(item=f"i{n}", domain="xxy"[n % 3], cluster=pick(clusters))
            for n in range(ITEMS)
        ]
        run.record(e.EpisodesPlanned(episodes=planned))
        streams = [self.play(id, n) for n in range(ITEMS - 1)]
        self.unplayed.append(id)
        run.record(e.RunFinished())
        self.ledger.commit(run, *streams)
        return id

    def play(self, id, number):
        episode, worth = self.ledger.stream(f"run/{id}/{number}"), self.random.randint(3, 7)
        turns = [{"role": "user", "text": f"question {self.pick([number] * 9 + [9])}"}]
        episode.record(e.PromptSent(call=e.Call()), turns=Content.of(turns))
        for judge in JUDGES:
            score = worth + self.pick([0, 0, 0, 1, -3, 3])
            episode.record(e.JudgeScored(judge=judge.name, scores={"score": score}))
        outcome = self.pick(["answered"] * 9 + ["blocked"])
        episode.record(e.EpisodeFinished(outcome=outcome, length=1))
        return episode

    def an_import(self):
        day = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(self.random.randrange(99))
        self.imports.append(self.run(imported="table", occurred=day))

    def unusual_run(self):
        record_random_run(self.ledger, self.random, f"u{self.random.randrange(10**9)}")

    def late_episode(self):
        if self.unplayed:
            self.ledger.commit(self.play(self.unplayed.pop(0), ITEMS - 1))

    def void(self):
        given = {"author": "p", "metrics": ["score"], "episodes": self.pick([None, [0], [1, 2]])}
        event = self.pick([e.MeasurementVoided(cause="person", **given), e.VoidLifted(**given)])
        self.record(f"run/{self.pick(self.runs)}", event, **REASON)

    def ruling(self):
        ruling = e.EscalationSettled(author="p", scores={"score": self.random.randrange(10)})
        self.record(f"run/{self.pick(self.runs)}/{self.random.randrange(ITEMS)}", ruling, **REASON)

    def restatement(self):
        moved = e.Moved(run=self.pick(self.runs), rubric=self.pick([None, None, 2]))
        event = e.RunsRestated(rules=self.pick([USUAL, OTHER]).label, author="p", runs=[moved])
        self.record("restatements", event, **REASON)

    def correction(self):
        old = self.imports.pop(0)
        self.an_import()
        self.record("restatements", e.RunsReplaced(old=[old], new=self.imports[-1:]), **REASON)

    def tie(self):
        recording = self.run(imported=e.PROXY, open=True)
        log = self.imports.pop(0)
        self.an_import()
        self.record(f"run/{log}", e.RunTied(recording=recording))

    def reset(self):
        given = {"subject": "s", "battery": "b", "causes": ["person"], "author": "p"}
        self.record("subject/s", e.BaselineReset(run=self.pick(self.runs), **given), **REASON)

    def erasure(self):
        id = self.pick(self.imports)
        for number in range(ITEMS - 1):
            self.record(f"run/{id}/{number}", e.ContentErased(author="p"), **REASON)

    def happenings(self):
        """Each kind once, and one again, in any order."""
        kinds = [self.run, self.an_import, self.unusual_run, self.late_episode, self.void]
        kinds += [self.ruling, self.restatement, self.correction, self.tie, self.reset]
        kinds += [self.erasure, self.pick(kinds)]
        return self.random.sample(kinds, len(kinds))


def tables(snapshot, view, model=None):
    names, rules, size, selection = view
    as_of = snapshot.as_of(size) if size else None
    query = Query(snapshot, selection, rules=rules, as_of=as_of, read_model=model)
    try:
        return {name: list(TABLES[name].source(query)) for name in names}
    except BadInput as refusal:
        return str(refusal)


def tell(location, seed):
    random = Random(seed)
    with closing(Ledger(location)) as ledger:
        story = Story(ledger, random)
        for begin in [story.run, story.an_import] * 3:
            begin()
        with ledger.snapshot() as snapshot:
            early = snapshot.size
        for happen in story.happenings():
            happen()
            with ledger.snapshot() as snapshot:
                # Files of one name and version can differ, so long as none is adopted.
                draft = OTHER.model_copy(update={"name": "d", "min_coverage": random.random()})
                rules = random.choice([None, None, OTHER.label, draft])
                size = random.choice([None, early, snapshot.size - random.randrange(1, 60)])
                selection = random.choice([Selection(), Selection(["r0"]), Selection(latest=True)])
                names = random.choice([WHOLE[:1], SPLIT[:1], WHOLE[1:], SPLIT[1:]])
                views = [(WHOLE, None, None, Selection()), (names, rules, size, selection)]
                for view in random.sample(views, 2):
                    with open_read_model(snapshot) as model:
                        cached = tables(snapshot, view, model)
                    assert cached == tables(snapshot, view), (happen.__name__, view)


@pytest.mark.parametrize("seed", range(2))
def test_cached_rows_are_those_of_measuring_afresh(location, seed):
    tell(location, seed)


def test_so_they_are_on_postgresql(postgres_ledger):
    tell(postgres_ledger, 2)
