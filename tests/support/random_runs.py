"""Seeded runs that mix every rule and event that bears on a score, written straight to a ledger."""

from evalledger.ledger import events as e
from evalledger.ledger.format.content import Content
from evalledger.projections.rules.patterns import search
from evalledger.projections.rules.rule_set import RuleSet
from evalledger.runners.writer.definitions import adopt_rules

COMPANIES = {"a": "North", "b": "South", "c": "East", "d": "north", "e": "West", "f": "Ea-st"}
JUDGES = [e.Party(name=name, model=f"m-{name}", company=of) for name, of in COMPANIES.items()]
OUTCOMES = ["answered"] * 8 + ["refused", "truncated", "error"]
GRADES = [0, 1, 1, 2, 5, 7.5, 10, 60, 100]
REASON = {"reason": Content.of("because", "public")}


def random_rules(random, name):
    pick, names = random.choice, random.sample(sorted(COMPANIES), 6)
    scale = pick([None, {"min": 0, "max": 100}, {"min": 1, "max": 60}])
    treatments = ["exclude", "as_recorded", *["lowest"] * bool(scale)]
    causes = "truncated", "unmeasured_if", "unscored"
    return RuleSet(
        name=name,
        version="1",
        scale=scale,
        seats=pick([None, None, names[:2], names[:4]]),
        substitutes=pick([[], names[4:]]),
        panel_size=pick([None, None, 2, 4]),
        recusal=pick(["same_company", "same_model", "none"]),
        companies=pick([{}, {"South": ["M-*c"], "Far": ["m-a"], "Other": ["*a"]}]),
        one_seat_per_company=pick([True, False]),
        missing_judge=pick(["void", "average_rest"]),
        empty_seat=pick(["void", "shrink"]),
        unmeasured=pick([*treatments, {cause: pick(treatments) for cause in causes}]),
        unmeasured_if=pick([[], [], ["sorry"], ["never", "sorry"]]),
        weighting=pick(["item", "domain", {"x": 3, "y": 1, "z": pick([0, 2])}]),
        min_coverage=pick([0.1, 0.9]),
        escalation=pick([None, {"spread": 9}]),
        refusals=pick([None, None, {"threshold": 0.5, "ceiling": 5}]),
    )


def record_random_run(ledger, random, id):
    """One run, under one rule set and perhaps restated to another."""
    pick, chance = random.choice, lambda share: random.random() < share
    rules = [random_rules(random, f"{id}-{n}") for n in range(2)]
    for each in rules:
        adopt_rules(ledger, each)
    run, judged = ledger.stream(f"run/{id}"), chance(0.7)
    plan = e.RunPlanned(
        subject=e.Party(name="s", model=pick([None, "M-B"]), company=pick(["NORTH", "Far"])),
        battery=pick("pq"),
        metrics=["score", "check"],
        scales=pick([None, None, {"check": (0, 10)}, {"check": None}]),
        full_marks=pick([None, 100]),
        rules=rules[0].label,
        seed=random.randrange(9),
    )
    run.record(plan)
    plans = [
        e.PlannedEpisode(
            item=f"i{item}",
            repeat=repeat + 1,
            domain="xxyz"[item],
            condition=pick([None, "c"]),
            probe=item == 1 or None,
        )
        for item in range(4)
        for repeat in range(pick([1, 2]))
    ]
    for part in (plans[:2], plans[2:]):
        run.record(e.EpisodesPlanned(episodes=part))

    def convene(metric, **fields):
        judges = random.sample(JUDGES, 5)
        run.record(
            e.PanelConvened(metrics=[metric], judges=judges[:3], reserve=judges[3:], **fields)
        )

    for rubric in (1, 2) if judged else ():
        convene("score", rubric=rubric)
    added = {}
    for metric in random.sample(["score", "check", "new"], pick([0, 1, 2])):
        scale = pick([None, (0, 10)])
        grader = run.record(e.GraderAdded(id=id, check="g", metrics=[metric], scale=scale)).seq
        added[metric] = grader
        if chance(0.4):
            convene(metric, rubric=3, grader=grader)

    def scores(metrics=("score", "check", "new")):
        return {metric: pick(GRADES) for metric in metrics if chance(0.9)}

    streams = [ledger.stream(f"run/{id}/{number}") for number in range(len(plans))]
    for episode in streams:
        for attempt in range(1, pick([0, 1, 1, 1, 1, 1, 2, 2]) + 1):
            at, text = {"attempt": attempt}, pick(["yes", "yes", "no", "sorry"])
            received = e.ResponseReceived(call=e.Call(**at), outcome="answered")
            episode.record(received, reply=Content.of({"text": text}))
            for judge in JUDGES if judged or added else ():
                for rubric in (1, 2, 3, pick([1, 2, 3])):
                    given = {"judge": judge.name, "rubric": rubric, "scores": scores(), **at}
                    failed = e.JudgeFailed(cause="invalid", **given)
                    episode.record(failed if chance(0.1) else e.JudgeScored(**given))
            planned = ["check"] if judged and chance(0.9) else ["check", "score"]
            for check in pick(["", "k", "k", "kk", "kl"]):
                episode.record(e.CheckScored(check=check, scores=scores(planned), **at))
            for metric, grader in [("check", None), *added.items()]:
                given = {"check": "g", "grader": grader, **at}
                if chance(0.3):
                    cause = pick(["exception", "no_grade"])
                    episode.record(e.ScorerFailed(metric=metric, cause=cause, **given))
                elif grader:
                    episode.record(e.CheckScored(scores=scores([metric]), **given))
            for each in (each for each in rules if each.unmeasured_if and chance(0.9)):
                matched, _ = search(each.unmeasured_if, [text])
                result = {"matched": [], "timed_out": [0]} if chance(0.1) else {"matched": matched}
                episode.record(e.TextSearched(rules=each.label, **result, **at))
            if chance(0.1):
                episode.record(e.SearchTimedOut(pattern="p", metric=pick([None, "check"]), **at))
            for _ in range(pick([0, 0, 0, 1, 2])):
                given = {"author": "p", "rubric": pick([None, 1, 2]), "scores": scores(), **at}
                episode.record(e.EscalationSettled(**given), **REASON)
            if chance(0.1):
                under = pick([None, rules[0].label])
                episode.record(e.MeasurementVoided(metrics=["score"], cause="c", rules=under))
            length = None if chance(0.1) else len(text)
            episode.record(e.EpisodeFinished(outcome=pick(OUTCOMES), length=length, **at))
    for _ in range(pick([0, 0, 1, 3])):
        given = {
            "author": "p",
            "metrics": pick([["score"], ["score", "check"], ["new"]]),
            "episodes": pick([None, [0], [0, 1], [1, 3]]),
        }
        void = e.MeasurementVoided(cause="person", **given)
        run.record(void if chance(0.6) else e.VoidLifted(**given), **REASON)
    if all(episode.entries for episode in streams):
        run.record(e.RunFinished())
    restatements = ledger.stream("restatements")
    if chance(0.5):
        moved = e.Moved(run=id, rubric=pick([1, 2]) if judged else None, graders=added or None)
        restatements.record(
            e.RunsRestated(rules=rules[1].label, author="p", runs=[moved]), **REASON
        )
    ledger.commit(run, *streams, restatements)
