"""The page of the audit: each published figure, its findings, and the episodes behind those."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from evalledger.cli.terminal.findings import BEYOND_ANY_RECORD, FORKS, as_sentence, merged_findings
from evalledger.cli.viewer.request import PAGE, Page, PageRequest
from evalledger.cli.viewer.run_record import changes_since
from evalledger.cli.viewer.status import Audited
from evalledger.ledger.events import MeasurementVoided
from evalledger.ledger.format.streams import locate
from evalledger.projections.state.episodes import read_plan
from evalledger.projections.state.publications import Publication, read_publications
from evalledger.projections.tables.columns import Row, episode_key
from evalledger.runners.audit.figures import VERDICTS

# Of the events that one finding cites, and of their episodes.
MOST_LINKS = 10
# What each check is about. docs/reference/audit.md has all that it looks for.
TITLES = {
    "record": "The record is damaged",
    "replay": "The grades and the raw replies",
    "erasure": "Text is erased or withheld",
    "origin": "The grades were made elsewhere",
    "wire": "The log and the recorded calls",
    "rules": "The rules were changed",
    "rulings": "A person settled scores",
    "voids": "Episodes were voided",
    "retries": "Episodes were tried again",
    "regrading": "It was graded in more than one way",
    "siblings": "Other results were left out",
    "missing": "Part of the plan has no score",
    "identity": "Which model answered",
    "registration": "It departs from its registered plan",
    "labels": "How people's labels were gathered",
    "baseline": "What it is compared with",
}


class Link(NamedTuple):
    text: str
    url: str


class Finding(NamedTuple):
    """A row of `audit --by finding` in words, and where it leads."""

    row: Row
    title: str
    detail: str
    metrics: list[str]
    links: list[Link]


def audit_page(request: PageRequest) -> Page | str:
    """The page of the audit, which is always of the whole ledger under its recorded rules."""
    request.accept("run", "from")
    if request.scope:
        return request.here(dict.fromkeys(request.scope))
    audit = request.status.audit
    if not isinstance(audit, list):
        return Page("audit", "Audit", {"groups": None, "message": audit})
    if request.status.state == "failed":
        # No figure of such a record may stand as clean.
        audit = [group for group in audit if group.verdict == "fault"]
    chosen = _chosen(request, audit)
    start = request.number("from")
    groups = chosen[start : start + PAGE + 1]
    verdicts = Counter(row["verdict"] for group in chosen for row in group.figures)
    forks = any(row["level"] != "witnessed" for group in chosen for row in group.figures)
    publications = {each.name: each for each in read_publications(request.present)}
    values = {
        "groups": [
            (group, list(_findings(request, group)), _changes(request, group, publications))
            for group in groups[:PAGE]
        ],
        "verdicts": {verdict: verdicts[verdict] for verdict in VERDICTS if verdicts[verdict]},
        "left_out": sum(len(group.figures) for group in audit) - verdicts.total(),
        "publications": publications,
        "limits": [*BEYOND_ANY_RECORD.splitlines()[1:], *([FORKS] if forks else [])],
    }
    return Page("audit", "Audit", values | request.paged(groups, start))


def _chosen(request: PageRequest, audit: Sequence[Audited]) -> list[Audited]:
    """The latest publication first, and in each the gravest verdict."""
    if "run" in request.params:
        ids = request.query.run_ids
        audit = [group for group in audit if ids.intersection(group.figures[0]["run"].split())]
    return sorted(audit, key=lambda g: (-g.figures[0]["position"], VERDICTS.index(g.verdict)))


def _changes(
    request: PageRequest, group: Audited, publications: Mapping[str, Publication]
) -> list[str]:
    """A verdict is of the figure as it was published, so the page says what came after."""
    if request.status.state == "failed":
        return []
    publication = publications[group.figures[0]["name"]]
    runs = (run for run in request.runs if any(map(run.answers_to, group.subjects)))
    found = (words for run in runs for words in changes_since(request.present, run, publication))
    return list(dict.fromkeys(found))


def _findings(request: PageRequest, group: Audited) -> Iterator[Finding]:
    size = group.figures[0]["position"]
    for row, metrics in merged_findings(group.findings):
        links = _links(request, row, size, metrics[0] if len(metrics) == 1 else None)
        title = TITLES.get(row["check"], "Another finding")
        yield Finding(row, title, as_sentence(row["detail"]), metrics, links)


def _links(request: PageRequest, row: Row, size: int, metric: str | None) -> list[Link]:
    """To the episodes that a finding cites, to the list that has all of them, and to its events."""
    positions = [int(each) for each in (row["events"] or "").split()[:MOST_LINKS]]
    events = [Link(f"Event {at}", request.url("events", at)) for at in positions]
    if request.status.state == "failed":
        return events
    episodes = dict.fromkeys(link for at in positions for link in _episodes(request, at, size))
    links = list(episodes)[:MOST_LINKS]
    for run in row["run"].split()[:MOST_LINKS]:
        links.append(_list_of(request, row["check"], run=run, metric=metric, as_of=size))
    return links + events[:1]


def _episodes(request: PageRequest, position: int, size: int) -> Iterator[Link]:
    """Those that an event is about, as they stood at the publication unless it came later."""
    entry = request.present.entry(position)
    run, number = locate(entry.stream)
    named = entry.event.episodes if isinstance(entry.event, MeasurementVoided) else None
    numbers = (named or ())[:MOST_LINKS] if number is None else [number]
    if run and numbers:
        key = "plan", request.present.size, run
        plan = request.memo.get(key, lambda: read_plan(request.present, run))
        for each in numbers:
            url = request.url("runs", run, each, as_of=size if position <= size else None)
            yield Link(f"Episode {episode_key(plan[each])}", url)


def _list_of(request: PageRequest, check: str, **where: object) -> Link:
    if check == "voids":
        return Link("All void episodes", request.table("measurements", **where, status="void"))
    if check == "missing":
        return Link("The episodes with no score", request.table("exclusions", **where))
    return Link(f"All episodes of run {where['run']}", request.table("measurements", **where))
