"""The flags on each run, and how they fare against known labels."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from evalledger.ledger.errors import BadInput
from evalledger.projections.analyses import findings
from evalledger.projections.analyses.findings import Flag
from evalledger.projections.groups import grouped
from evalledger.projections.query import Query, ScoredRun, Selection
from evalledger.projections.scoring.instruments import Instrument
from evalledger.projections.tables import columns as c
from evalledger.projections.tables.columns import Column, Row, Table
from evalledger.projections.tables.layout import Layout, names


def _open_to_gaming(measured: ScoredRun) -> bool:
    return bool(measured.rules.related) or any(e.plan.paraphrase for e in measured.episodes)


def _gaming(query: Query) -> dict[str, list[Flag]]:
    """By run. What is usual comes from the whole battery, whatever the filters."""
    batteries = sorted({each.run.plan.battery for each in query if _open_to_gaming(each)})
    selection = Selection(batteries=batteries)
    whole = Query(query.present, selection, rules=query.preview, as_of=query.snapshot)
    groups: dict[tuple[Instrument, str, str], dict[str, list[ScoredRun]]] = defaultdict(dict)
    for measured in whole if batteries else ():
        if _open_to_gaming(measured):
            for metric in measured.context.metrics:
                key = Instrument.of_metric(measured.context, metric), measured.rules.label, metric
                groups[key].setdefault(measured.run.subject.name, []).append(measured)
    found: dict[str, list[Flag]] = defaultdict(list)
    for (_, _, metric), subjects in groups.items():
        gaps = {name: findings.domain_gaps(runs[-1], metric) for name, runs in subjects.items()}
        wordings = {name: findings.wordings(runs, metric) for name, runs in subjects.items()}
        for name, runs in subjects.items():
            others = [other for other in subjects if other != name]
            for measured in runs:
                peers = [gaps[other] for other in others]
                found[measured.run.id] += findings.related_domains(measured, metric, peers)
            found[runs[-1].run.id] += findings.paraphrases(
                metric, wordings[name], [wordings[o] for o in others]
            )
    return found


def _findings(query: Query) -> Iterator[Row]:
    gaming = _gaming(query)
    for measured in query:
        run = measured.run
        served = findings.served_models(query.snapshot, run)
        for finding in (*findings.refusals(measured), *served, *gaming.get(run.id, ())):
            yield c.about(measured.context) | finding._asdict()


_KIND = Column(
    "finding",
    "text",
    "`refusal`, `safety_claim`, `served_model`, `related_domains` or `paraphrases`.",
)
FINDINGS = Table(
    "findings",
    "One row per run and thing looked for.",
    (
        c.RUN,
        c.SUBJECT,
        c.BATTERY,
        _KIND,
        Column("metric", "text", "The metric that it rests on, if any."),
        Column("target", "text", "The model or the pair of domains that it is about."),
        Column("flagged", "flag", "Null where there is too little to go on."),
        Column("value", "number", "A share of probes or replies, or a disagreement in points."),
        Column("limit", "number", "A larger value is flagged."),
        Column("n", "integer", "Probes, replies or items."),
        Column("detail", "text", "The same in words, with the rule set's caveat."),
        c.RULES,
        c.DATE,
        *c.LABELS,
    ),
    _findings,
    key=["run", "finding", "metric", "target", "rules"],
    layout=Layout(
        names("run, subject, rules, finding, metric, target, flagged, value, limit, n, detail"),
        shared=["rules", "metric"],
        optional=["metric", "target"],
    ),
)

_OUTCOMES = {
    (True, True): "hits",
    (True, False): "misses",
    (False, True): "false_alarms",
    (False, False): "correct_rejections",
}
AGAINST_LABELS = ("finding", "rules", *_OUTCOMES.values(), "undecided", "unlabelled", "subjects")


def against_labels(rows: Sequence[Row], finding: str, labels: Mapping[str, bool]) -> Row:
    """Counts hits and false alarms over every run. A subject's runs are too alike for a rate."""
    rows = [row for row in rows if row["finding"] == finding]
    if len(rules := sorted({row["rules"] for row in rows})) != 1:
        problem = f"are under {' and '.join(rules)}" if rules else f"have no finding {finding!r}"
        raise BadInput(
            f"The selected runs {problem}. Choose one rule set that has it with --rules."
        )
    counts: Counter[str] = Counter()
    runs = grouped(((row["subject"], row["run"]), row["flagged"]) for row in rows)
    for (subject, _), flags in runs.items():
        if subject not in labels:
            counts["unlabelled"] += 1
        elif all(flag is None for flag in flags):
            counts["undecided"] += 1
        else:
            counts[_OUTCOMES[labels[subject], any(flags)]] += 1
    subjects = {subject for subject, _ in runs}
    counts["undecided"] += len(labels.keys() - subjects)
    counts["subjects"] = len(labels.keys() & subjects)
    return {"finding": finding, "rules": rules[0]} | {
        name: counts[name] for name in AGAINST_LABELS[2:]
    }
