"""Tables of votes between two subjects' answers, as arenas and annotation tools write them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import PREFERENCE
from evalledger.projections.analyses.ranking.by_votes import describe_groups
from evalledger.projections.state.runs import PAIRWISE, did_you_mean
from evalledger.projections.statistics.bradley_terry import groups_that_met
from evalledger.runners.files.tables.layout import header_key
from evalledger.runners.files.tables.spellings import MISSING, name_key
from evalledger.runners.files.tables.table import Row, Table
from evalledger.runners.files.text import quote
from evalledger.runners.intake.json import sha256
from evalledger.runners.intake.source import SourceEpisode, SourceRun
from evalledger.runners.intake.tables.cells import as_name, fixed
from evalledger.runners.intake.tables.roles import OF_VOTE, TableOptions, by_role

KIND = "votes"
MAX_SUBJECTS = 500
_COLUMNS = (*OF_VOTE, "item", "cluster")
_SETTABLE = ("battery", "battery_version", "run", "time")
# Of a header's key: without case, spaces, underscores and hyphens.
_POSITION = re.compile(r"(?:model|response|answer|assistant|output)?([ab])(?:wins|isbetter)?")
_SIDES = {"a": 1.0, "left": 1.0, "first": 1.0, "b": 0.0, "right": 0.0, "second": 0.0}
_TIE = re.compile(r"(?:tied?|draw)(?:\(.*\))?|(?:tie)?both(?:are)?(?:bad|good)?|neither|equal|same")


class _Vote(NamedTuple):
    item: str
    cluster: str | None
    pair: tuple[str, str]
    line: int
    winner: str | None
    # The first subject's share, if the winner is read as a name and if as a position.
    by_name: float | None
    by_position: float | None


def holds_votes(table: Table, options: TableOptions) -> bool:
    """Whether its headers or the flags say so, and no flag names scores or responses."""
    asked = by_role("--column", options.columns.items())
    if any(asked.get(role) for role in OF_VOTE):
        return True
    other = options.scores or options.judge_columns or {"score", "response", *OF_VOTE} & {*asked}
    found = sum(table.find(role) is not None for role in OF_VOTE)
    # With one of them missing and nothing else to import, the message should name that one.
    alone = not any(map(table.find, ("score", "response", "verified")))
    return not other and found >= len(OF_VOTE) - alone


def read_votes(table: Table, options: TableOptions, say: Callable[[str], None]) -> SourceRun:
    """Reads a table as one pairwise run, with an episode for each vote."""
    path, columns, values = table.path, _columns(table, options), _values(table, options)
    used = [f"{role} from {header!r}" for role, header in columns.items()]
    used += [f"{role} is {value!r}" for role, value in values.items()]
    ignored = ", ".join(repr(each) for each in table.headers if each not in columns.values())
    say(f"{path}: votes, with {'; '.join(used)}." + (f" Ignored: {ignored}." if ignored else ""))
    votes = list(_votes(table, columns, say))
    episodes = list(_episodes(votes, _shares(table, votes)))
    subjects = sorted({name for vote in votes for name in vote.pair})
    if len(subjects) > MAX_SUBJECTS:
        raise BadInput(f"{path}: it has more than the limit of {MAX_SUBJECTS} subjects.")
    groups = groups_that_met(each.pair for each in episodes if each.pair and each.checks)
    if not groups:
        raise BadInput(f"{path}: no row has a winner between two subjects. Add some.")
    groups += [[name] for name in sorted({*subjects}.difference(*groups))]
    if len(groups) > 1:
        raise BadInput(
            f"{path}: {describe_groups(groups)}. Add votes that join the groups, or import each "
            "from a file of its own. Nothing was written."
        )
    time = values.get("time")
    return SourceRun(
        kind=KIND,
        where=str(path),
        source={"file": path.name, "sha256": sha256(path), "columns": columns, "values": values},
        battery=values["battery"],
        version=values.get("battery_version"),
        subject=PAIRWISE,
        label=values.get("run"),
        occurred=datetime.fromisoformat(time) if time else None,
        metrics=(PREFERENCE,),
        compared=tuple(subjects),
        episodes=lambda: iter(episodes),
    )


def _columns(table: Table, options: TableOptions) -> dict[str, str]:
    asked = by_role("--column", options.columns.items())
    unused = [f"--column {r}" for r, header in asked.items() if header and r not in _COLUMNS]
    unused += ["--score"] * bool(options.scores) + ["--field"] * bool(options.fields)
    if unused := unused + ["--judge-column"] * bool(options.judge_columns):
        raise BadInput(f"{unused[0]} is not for votes, whose columns are {', '.join(_COLUMNS)}.")
    columns = {}
    for role in _COLUMNS:
        if (name := asked.get(role, role)) and (header := table.find(name)):
            columns[role] = header
        elif role in OF_VOTE or asked.get(role):
            hint = did_you_mean(name, table.headers)
            raise BadInput(f"{table.path}: name its {role} with --column {role}=HEADER. {hint}")
    if "item" not in columns and "item" not in asked:
        raise BadInput(
            f"{table.path}: votes on one item are not independent, so name the items' column with "
            "--column item=HEADER. If every row is about another item, confirm that with "
            f"`--column item=`. Its columns are {', '.join(map(repr, table.headers[:30]))}."
        )
    if len({*columns.values()}) < len(columns):
        raise BadInput(f"{table.path}: one column has two roles. Give each its own with --column.")
    return columns


def _values(table: Table, options: TableOptions) -> dict[str, str]:
    """A column that names a run is read too, since the votes of several must not be pooled."""
    given = by_role("--set", options.values.items())
    if unused := given.keys() - _SETTABLE:
        raise BadInput(f"--set {min(unused)} is not for votes, which take {', '.join(_SETTABLE)}.")
    closed = {"time", *by_role("--column", options.columns.items())}
    for role in (role for role in _SETTABLE if role not in closed):
        if header := table.find(role):
            names = sorted({name for row in table.rows(None) if (name := row.group(header))})
            if len(names) > 1:
                raise BadInput(
                    f"{table.path}: the column {header!r} has both {quote(names[0])} and "
                    f"{quote(names[1])}, whose votes would be pooled. Give each a file of its own "
                    f"or, to pool them, add `--column {role}=`."
                )
            given = dict.fromkeys([role], *names) | given if names else given
    given = {"battery": table.path.stem} | given
    return {role: fixed(role, text, options) for role, text in given.items()}


def _votes(table: Table, columns: Mapping[str, str], say: Callable[[str], None]) -> Iterator[_Vote]:
    spellings: dict[str, tuple[str, int]] = {}
    clusters: dict[str, str | None] = {}
    left: Counter[str] = Counter()
    judge = table.find("judge")

    def subject(row: Row, header: str) -> str:
        name = _name(row, header)
        # The two columns share their names, so a second spelling may be in the other one.
        first, line = spellings.setdefault(name_key(name), (name, row.line))
        if first != name:
            cause = f"differs only in case or spacing from {quote(first)} on line {line}."
            raise row.refusal(header, f"{cause} Spell them alike, or rename one.")
        return name

    for number, row in enumerate(table.rows(None), 1):
        pair = subject(row, columns["model_a"]), subject(row, columns["model_b"])
        item = _name(row, columns["item"]) if "item" in columns else str(number)
        cluster = row.group(columns["cluster"]) if "cluster" in columns else None
        if clusters.setdefault(item, cluster) != cluster:
            raise row.refusal(columns["cluster"], f"is a second cluster for item {quote(item)}.")
        winner = row.name(columns["winner"])
        by_name, by_position = _readings(winner or "", pair)
        if by_name is None and by_position is None:
            if (winner or "").lower() not in MISSING:
                raise row.refusal(
                    columns["winner"],
                    f"is no winner here. Write model_a, model_b, tie, {quote(pair[0])} or "
                    f"{quote(pair[1])}, or leave it blank if the vote is missing.",
                )
            winner = None
        if pair[0] == pair[1]:
            left["Left out, since a subject meets itself"] += 1
            continue
        left["Without a winner, and so counted as missing"] += winner is None
        if judge and name_key(row.name(judge) or "") in map(name_key, pair):
            left["Counted, although the judge is one of the two subjects"] += 1
        yield _Vote(item, cluster, pair, row.line, winner, by_name, by_position)
    for what, rows in (+left).items():
        say(f"{table.path}: {what}: {rows:,} of its rows.")


def _name(row: Row, header: str) -> str:
    # A baseline may well be called none.
    if (name := row.group(header) or "").lower() in MISSING - {"none"}:
        raise BadInput(
            f"{row.where}, column {header!r}: it is {name or 'blank'}. Fill it in, or remove the "
            "row if it is a total or a note."
        )
    try:
        return as_name(name)
    except ValueError as error:
        raise row.refusal(header, error) from None


def _readings(winner: str, pair: tuple[str, str]) -> tuple[float | None, float | None]:
    by_name = {name_key(pair[0]): 1.0, name_key(pair[1]): 0.0}.get(name_key(winner))
    word = header_key(winner)
    if _TIE.fullmatch(word):
        return 0.5 if by_name is None else by_name, 0.5
    return by_name, _SIDES.get(found[1] if (found := _POSITION.fullmatch(word)) else word)


def _shares(table: Table, votes: Sequence[_Vote]) -> list[float | None]:
    """A subject may be called A. The other rows must then show what the winner `A` means."""
    by_name, by_position = [v.by_name for v in votes], [v.by_position for v in votes]
    both = (v for v in votes if None not in (v.by_name, v.by_position))
    if not (unclear := next((v for v in both if v.by_name != v.by_position), None)):
        return [b if a is None else a for a, b in zip(by_name, by_position, strict=True)]
    missing = sum(vote.winner is None for vote in votes)
    fitting = [shares for shares in (by_name, by_position) if shares.count(None) == missing]
    if len(fitting) != 1:
        raise BadInput(
            f"{table.path}, line {unclear.line}: the winner {quote(unclear.winner)} is both a "
            "subject's name and the other subject's position. Rename the subject, or write every "
            "winner as model_a, model_b or tie."
        )
    return fitting[0]


def _episodes(votes: Sequence[_Vote], shares: Sequence[float | None]) -> Iterator[SourceEpisode]:
    """In an order of their own, so that a file that was sorted again is the same run."""
    rows = zip(votes, shares, strict=True)
    repeats: Counter[str] = Counter()
    numbers: dict[str, str] = {}
    for vote, share in sorted(rows, key=lambda row: (row[0].item, row[0].pair, str(row[1]))):
        repeats[vote.item] += 1
        yield SourceEpisode(
            item=vote.item,
            repeat=repeats[vote.item],
            outcome="unknown" if share is None else "answered",
            checks={} if share is None else {KIND: {PREFERENCE: share}},
            cluster=vote.cluster and numbers.setdefault(vote.cluster, str(len(numbers) + 1)),
            pair=vote.pair,
        )
