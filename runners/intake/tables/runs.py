"""From a table's rows to runs and episodes. Rows that disagree are refused, never chosen among."""

import json
import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple, NoReturn
from zlib import crc32

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import Outcome
from evalledger.runners.files.tables.spellings import MISSING, without_zero_fraction
from evalledger.runners.files.tables.table import Row, Table
from evalledger.runners.files.text import quote
from evalledger.runners.intake.clusters import with_numbered_clusters
from evalledger.runners.intake.details import Details, Key, Screen, details
from evalledger.runners.intake.scratch import Rows, Staging
from evalledger.runners.intake.source import Reply, Scores, SourceEpisode, SourceRun
from evalledger.runners.intake.tables.cells import Cells
from evalledger.runners.intake.tables.ids import ItemSpellings
from evalledger.runners.intake.tables.roles import IDENTITY, SUBSTRATE, USAGE, Roles

KIND = "table"
MAX_JUDGES = 20_000

_OF_EPISODE = ("status", "prompt", "response", "target", "choices", "claimed", "verified", *USAGE)
_DETAILS = ("target", "choices", "explanation")
_SEPARATE = (
    "Correct one, or name the column that tells them apart with --column repeat=HEADER, "
    "judge=HEADER, subject=HEADER or run=HEADER."
)

# A column headed `system` may hold system prompts, which are sentences.
_SENTENCE = re.compile(r"(\S+\s+){5}|.*[a-z][.!?:]$", re.DOTALL)

# A value, and the first line that gave it.
Stated = tuple[Any, int]


class _Rating(NamedTuple):
    """What one row holds from one judge."""

    line: int
    metrics: frozenset[str]
    # A checksum of each cell that the episode does not keep. A blank has None.
    ignored: list[int | None]


@dataclass
class _Run:
    number: int
    # The items that share their domains and clusters with this run's.
    scope: str
    rows: int = 0
    earliest: str | None = None
    stated: dict[str, Stated] = field(default_factory=dict)
    # By header, what the columns that may name its subject hold.
    named: dict[str, Stated] = field(default_factory=dict)
    judges: set[str] = field(default_factory=set)


class Grouping:
    """Groups one table's rows into runs and episodes."""

    def __init__(self, table: Table, roles: Roles, cells: Cells, staging: Staging) -> None:
        self._table, self._roles, self._cells, self._staging = table, roles, cells, staging
        self._runs: dict[tuple[Any, ...], _Run] = {}
        self._judges: set[str] = set()
        self._number = staging.new_number()
        self._spellings = ItemSpellings(table.path, staging)
        self._detailed = bool(roles.fields) or any(map(roles.has, _DETAILS))
        self._screen = Screen()
        # A run keeps only its earliest time.
        timed = [roles.columns["time"]] if "time" in roles.columns else []
        self._ignored = [*roles.unused(table.headers), *timed] if roles.has("item") else []

    def read(self, source: Mapping[str, Any]) -> list[SourceRun]:
        """Read every row, and return the runs in order."""
        for row in self._table.rows(self._roles.summaries):
            self._add(row)
        if not self._runs:
            raise BadInput(f"{self._table.path}: there are no rows under the header. Add some.")
        if self._spellings.alike:
            self._spellings.require_distinct(self._raters())
        runs = [self._source_run(key, run, source) for key, run in self._runs.items()]
        return sorted(runs, key=_order)

    def notes(self) -> Iterator[str]:
        """Say which details were left out."""
        return self._screen.notes()

    def _add(self, row: Row) -> None:
        values = self._cells.values(row)
        grades = self._cells.grades(row, values.get("judge"))
        run = self._run(values)
        run.rows += 1
        self._declare(run, row, values)
        if not run.judges.issuperset(grades):
            run.judges.update(grades)
            self._judges.update(filter(None, grades))
            if len(self._judges) > MAX_JUDGES:
                raise BadInput(
                    f"{row.where}: more than the limit of {MAX_JUDGES:,} judges. Check that the "
                    "judge column holds their names."
                )
        item = values.get("item") or str(run.rows)
        if "item" in values:
            self._spellings.add(values["battery"], item, row.line)
        if self._roles.likely_item:
            self._require_distinct(run, row, self._roles.likely_item)
        for role in ("domain", "cluster"):
            if group := values.get(role):
                self._place(run, role, item, group, row.line)
        facts = {role: values[role] for role in _OF_EPISODE if values.get(role) is not None}
        if domain := values.get("domain"):
            facts["domain"] = domain
        if self._detailed:
            facts = self._with_details(facts, row, values)
        data = [facts, grades, [_checksum(row.name(header)) for header in self._ignored]]
        self._staging.add(run.number, item, values.get("repeat", 1), row.line, data)

    def _with_details(
        self, facts: dict[str, Any], row: Row, values: Mapping[str, Any]
    ) -> dict[str, Any]:
        fields = {header: row.value(header) for header in self._roles.fields}
        explained = {values.get("judge", KIND): values.get("explanation")}
        given = details(facts.pop("target", None), facts.pop("choices", None), fields, explained)
        return facts | {":".join(key): value for key, value in self._screen.passed(given).items()}

    def _raters(self) -> Iterator[tuple[str, Hashable, str | None]]:
        for row in self._table.rows(None):
            values = self._cells.values(row)
            for judge in self._graders(self._cells.grades(row, values.get("judge"))):
                rater = (*map(values.get, (*IDENTITY, "repeat")), judge)
                yield values["item"], rater, values.get("prompt")

    def _graders(self, grades: Mapping[str, Scores]) -> list[str]:
        """Whose row it is. With a column for each judge, every row names them all."""
        if self._roles.judge_columns:
            return [judge for judge, scores in grades.items() if scores]
        return list(grades) if self._roles.has("judge") else [""]

    def _run(self, values: Mapping[str, Any]) -> _Run:
        key = tuple(map(values.get, IDENTITY))
        if key not in self._runs:
            number = self._staging.new_number()
            # Row numbers are not the same items from one run to the next.
            scope = ascii((self._number, key[:2]) if self._roles.has("item") else number)
            self._runs[key] = _Run(number, scope)
        return self._runs[key]

    def _declare(self, run: _Run, row: Row, values: Mapping[str, Any]) -> None:
        if time := values.get("time"):
            run.earliest = min(time, run.earliest or time)
        for role in SUBSTRATE:
            if role in values and (first := _clash(run.stated, role, values[role], row.line)):
                header = self._roles.columns[role]
                hint = (
                    f"A run has one {role}. Separate them with --column subject={header} or "
                    f"--column run=HEADER, or leave the column out with `--column {role}=`."
                )
                self._refuse(f"the {role} of one run", first, (values[role], row.line), hint)
        for role, header in self._roles.replaced.items():
            value = row.name(header)
            if value and (first := _clash(run.stated, role, value, row.line)):
                hint = (
                    f"--set {role} would merge them. Rename them in the file or, to merge them, "
                    f"add `--column {role}=`."
                )
                self._refuse(f"the {role}", first, (value, row.line), hint)
        for header in self._roles.likely_subjects:
            value = row.name(header) or ""
            if value.lower() in MISSING or _SENTENCE.match(value):
                continue
            if first := _clash(run.named, header, value, row.line):
                hint = (
                    f"Their scores would be pooled. Separate them with --column subject={header}, "
                    "or confirm that they are of one subject with `--column model=`."
                )
                self._refuse(f"the ignored column {header!r}", first, (value, row.line), hint)

    def _require_distinct(self, run: _Run, row: Row, header: str) -> None:
        """Repeats that were counted as items would make the interval too narrow."""
        id = without_zero_fraction(row.name(header) or "")
        if id and (
            first := self._staging.remember(f"ids of {run.number}", ascii(id), "", row.line)
        ):
            raise BadInput(
                f"{self._table.path}, lines {first[1]} and {row.line}: both have the {header!r} "
                f"{quote(id)}, but each row would count as an item of its own. Name the items' "
                "column with --column item=HEADER, or confirm that with `--column item=`."
            )

    def _place(self, run: _Run, role: str, item: str, group: str, line: int) -> None:
        # As JSON, which can hold any text that a cell can.
        first = self._staging.remember(f"{role} {run.scope}", item, json.dumps(group), line)
        if first and (earlier := json.loads(first[0])) != group:
            hint = (
                f"An item has one {role}. Correct one, give the two items different ids, or "
                f"leave the column out with `--column {role}=`."
            )
            self._refuse(f"the {role} of item {item!r}", (earlier, first[1]), (group, line), hint)

    def _placed(self, run: _Run, role: str, item: str) -> str | None:
        known = self._staging.recall(f"{role} {run.scope}", item) if self._roles.has(role) else None
        return json.loads(known[0]) if known else None

    def _source_run(self, key: tuple[Any, ...], run: _Run, source: Mapping[str, Any]) -> SourceRun:
        battery, version, subject, label = key
        declared = {role: value for role, (value, _) in run.stated.items()}
        found = SourceRun(
            kind=KIND,
            where=str(self._table.path),
            source=source,
            battery=battery,
            version=version,
            subject=subject,
            label=label,
            occurred=datetime.fromisoformat(run.earliest) if run.earliest else None,
            model=declared.get("model"),
            harness=declared.get("harness"),
            temperature=declared.get("temperature"),
            metrics=self._roles.metrics,
            judges=tuple(sorted(self._judges & run.judges)),
            reserve=tuple(sorted(self._judges - run.judges)),
            episodes=self._staging.made_once(partial(self._episodes, run)),
        )
        if not self._roles.has("cluster"):
            return found
        return with_numbered_clusters(found, partial(self._placed, run, "cluster"))

    def _episodes(self, run: _Run) -> Iterator[SourceEpisode]:
        roles = self._roles
        for item, repeat, rows in self._staging.episodes(run.number):
            facts, grades = self._merge(item, rows)
            scores = grades.pop("", None)
            if "verified" in facts and not (roles.scores or roles.judge_columns):
                scores = {"score": float(facts["verified"])}
            status = facts.get("status", "answered")
            outcome: Outcome = "answered" if status == "void" else status
            if outcome == "answered" and roles.has("response") and not facts.get("response"):
                outcome = "empty"
            response = facts.get("response")
            usage = {role: facts[role] for role in USAGE if role in facts}
            yield SourceEpisode(
                item=item,
                repeat=repeat,
                domain=facts.get("domain") or self._placed(run, "domain", item),
                outcome=outcome,
                prompt=facts.get("prompt"),
                transcript=(Reply(response or "", outcome, **usage),) if usage else (),
                response=None if usage else response,
                grades=grades,
                checks={KIND: scores} if scores else {},
                claimed=facts.get("claimed"),
                verified=facts.get("verified"),
                void=status == "void",
                details=_details(facts) if self._detailed else {},
            )

    def _merge(self, item: str, rows: Rows) -> tuple[dict[str, Any], dict[str, dict[str, float]]]:
        stated: dict[str, Stated] = {}
        graded: dict[str, dict[str, Stated]] = {}
        ratings: dict[str, list[_Rating]] = {}
        for line, (facts, grades, ignored) in rows:
            for judge in self._graders(grades) if ignored else ():
                rating = _Rating(line, frozenset(grades.get(judge, ())), ignored)
                earlier = ratings.setdefault(judge, [])
                if all(each[1:] != rating[1:] for each in earlier):
                    for each in earlier:
                        self._require_same_thing(item, each, rating)
                    earlier.append(rating)
            for role, value in facts.items():
                if first := _clash(stated, role, value, line):
                    what = f"the {self._header(role)!r} of item {item!r}"
                    self._refuse(what, first, (value, line), _SEPARATE)
            for judge, scores in grades.items():
                known = graded.setdefault(judge, {})
                for metric, value in scores.items():
                    if first := _clash(known, metric, value, line):
                        what = f"the {metric} of item {item!r}" + (judge and f" from {judge!r}")
                        self._refuse(what, first, (value, line), _SEPARATE)
        return _values(stated), {judge: _values(scores) for judge, scores in graded.items()}

    def _header(self, fact: str) -> str:
        role, _, name = fact.partition(":")
        return name if role == "field" else self._roles.columns[role]

    def _require_same_thing(self, item: str, first: _Rating, second: _Rating) -> None:
        """Rows that give different metrics complete each other. Of any others, one is dropped."""
        if first.metrics and second.metrics and first.metrics.isdisjoint(second.metrics):
            return
        cells = zip(self._ignored, first.ignored, second.ignored, strict=True)
        if differing := [header for header, a, b in cells if a and b and a != b]:
            raise BadInput(
                f"{self._table.path}, lines {first.line} and {second.line}: these rows would be "
                f"one episode of item {item!r}, but they disagree on "
                f"{', '.join(map(repr, differing[:5]))}. {_SEPARATE} Of two copies, remove one."
            )

    def _refuse(self, what: str, first: Stated, second: Stated, hint: str) -> NoReturn:
        raise BadInput(
            f"{self._table.path}, lines {first[1]} and {second[1]}: these rows disagree on "
            f"{what} ({quote(first[0])} and {quote(second[0])}). {hint}"
        )


def _clash(stated: dict[str, Stated], name: str, value: Any, line: int) -> Stated | None:
    """Notes a value, and gives the earlier one if that differs."""
    first = stated.setdefault(name, (value, line))
    return first if first[0] != value else None


def _details(facts: Mapping[str, Any]) -> Details:
    """Among an episode's facts, a detail stands under `KIND:NAME`."""
    return {Key(*fact.split(":", 1)): value for fact, value in facts.items() if ":" in fact}


def _checksum(cell: str | None) -> int | None:
    if cell is None or cell.lower() in MISSING:
        return None
    return 1 + crc32(without_zero_fraction(cell).encode(errors="surrogatepass"))


def _values(stated: Mapping[str, Stated]) -> dict[str, Any]:
    return {name: value for name, (value, _) in stated.items()}


def _order(run: SourceRun) -> tuple[str, ...]:
    return run.battery, run.version or "", run.subject, str(run.occurred or ""), run.label or ""
