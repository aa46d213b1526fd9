"""Which of a table's columns plays which role."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from evalledger.ledger.errors import BadInput
from evalledger.projections.rules.rule_set import STRICT, RuleSet
from evalledger.projections.state.runs import did_you_mean
from evalledger.runners.files.tables.layout import header_key
from evalledger.runners.files.tables.spellings import DateOrder, DecimalMark
from evalledger.runners.files.tables.summaries import Summaries
from evalledger.runners.files.tables.table import Table

IDENTITY = ("battery", "battery_version", "subject", "run")
SUBSTRATE = ("model", "harness", "temperature")
USAGE = ("tokens_in", "tokens_out", "cost")
_OF_ROW = "time item repeat domain cluster judge score status prompt response target"
# A column with such a header may be private, or mean something else, so it takes a flag.
_ON_REQUEST = ("choices", "explanation", *USAGE)
_BY_HEADER = (*IDENTITY, *_OF_ROW.split(), *SUBSTRATE, "claimed", "verified")
ROLES = (*_BY_HEADER, *_ON_REQUEST)
# A table that has these holds votes, and `votes.py` reads it.
OF_VOTE = ("model_a", "model_b", "winner")
# Only in flags: a column headed `version` could be the version of anything.
_SPELLINGS = {header_key(role): role for role in (*ROLES, *OF_VOTE)} | {
    "version": "battery_version"
}
_ITEM_ID = re.compile("(item|question|sample|task|doc|instance|prompt|example|problem|case|q)?id")
_SCORE_NAME = re.compile(
    ".*(score|grade|rating|reward|verdict|accuracy|judge?ment|correctness).*"
    "|(is|was)?(correct|right|pass|passed|success|solved|resolved|(exact)?match)"
    "|acc|accnorm|em|f1|bleu|rouge.?|label|result|outcome|points|marks?|passat[0-9]+|passfail"
)
_SUBJECT_NAME = re.compile(
    "(ai|base|target|tested|evaluated|candidate|generator|policy|llm)?"
    "(models?|modell|modele|modèle|modelo|llm|agent|system|engine|checkpoint|ckpt|subject)"
    "(name|id|slug|version|path|nameorpath|used|tested|undertest)?"
)


@dataclass(frozen=True)
class TableOptions:
    """The options of `import`."""

    # Role to header. An empty header leaves the role unfilled.
    columns: Mapping[str, str] = field(default_factory=dict)
    scores: Sequence[str] = ()
    judge_columns: Sequence[str] = ()
    # Columns to keep as their items' fields.
    fields: Sequence[str] = ()
    # Role to its value in every row.
    values: Mapping[str, str] = field(default_factory=dict)
    # The same, for a table that has no column for the role.
    defaults: Mapping[str, str] = field(default_factory=dict)
    rules: RuleSet | str = STRICT
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    keep_summaries: bool = False

    @property
    def cluster(self) -> str | None:
        """The header, or a log's key, that was named for clusters. An empty one asks for none."""
        return by_role("--column", self.columns.items()).get("cluster")

    @property
    def headers(self) -> list[str]:
        named = [*self.scores, *self.judge_columns, *self.fields]
        return [*_BY_HEADER, *OF_VOTE, *filter(None, self.columns.values()), *named]


@dataclass(frozen=True)
class Roles:
    """The column or fixed value that fills each role in one table."""

    columns: Mapping[str, str]
    values: Mapping[str, str]
    # Metric to header.
    scores: Mapping[str, str]
    judge_columns: tuple[str, ...]
    # Columns that spell a role of a run's identity, and that a value took the place of.
    replaced: Mapping[str, str]
    fields: tuple[str, ...] = ()
    # None where the user has said that every row is data.
    summaries: Summaries | None = None
    # In a table without items, an unused column that may well hold their ids.
    likely_item: str | None = None
    # Unused columns that may well say whose answers the rows are.
    likely_subjects: tuple[str, ...] = ()

    @property
    def metrics(self) -> tuple[str, ...]:
        scored = self.judge_columns or self.has("verified")
        return tuple(self.scores) or (("score",) if scored else ())

    def has(self, role: str) -> bool:
        """Whether a column or a value fills the role."""
        return role in self.columns or role in self.values

    def unused(self, headers: Sequence[str]) -> list[str]:
        """List the headers that have no role."""
        taken = {*self.columns.values(), *self.scores.values(), *self.judge_columns}
        return [header for header in headers if header not in taken]

    def described(self, headers: Sequence[str]) -> str:
        """Say how the columns are used, in a sentence."""
        used = [f"{role} from {header!r}" for role, header in self.columns.items()]
        used += [f"{role} is {value!r}" for role, value in self.values.items()]
        for what, names in (("scores", self.scores.values()), ("judges", self.judge_columns)):
            used += [f"{what} from {_listed(names)}"] if names else []
        used += [f"fields from {_listed(self.fields)}"] if self.fields else []
        if not self.scores and not self.judge_columns:
            used.append("the score is 1 or 0 as verified" if self.metrics else "no scores")
        if not self.has("item"):
            used.append("each row is its own item")
        ignored = [header for header in self.unused(headers) if header not in self.fields]
        return "; ".join(used) + (f". Ignored: {_listed(ignored)}." if ignored else ".")


def by_role(flag: str, pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Key a flag's values by role, refusing an unknown or repeated one."""
    found: dict[str, str] = {}
    for name, value in pairs:
        role = _SPELLINGS.get(header_key(name))
        if role is None:
            raise BadInput(f"{flag}: {name!r} is not a role. The roles are {', '.join(ROLES)}.")
        if found.setdefault(role, value) != value:
            more = " For several metrics, use --score HEADER." if role == "score" else ""
            raise BadInput(f"{flag} gives {role} twice. Give it once.{more}")
    return found


def assign(table: Table, options: TableOptions) -> Roles:
    """Give a table's columns their roles, from the options and then the headers."""
    asked = by_role("--column", options.columns.items())
    values = by_role("--set", options.values.items())
    if both := sorted(role for role in values if asked.get(role)):
        raise BadInput(f"Both --column and --set give {both[0]}. Keep one.")
    if of_vote := values.keys() & OF_VOTE:
        raise BadInput(f"--set cannot give {min(of_vote)}. Name its column with --column.")
    if "score" in values:
        raise BadInput("--set cannot give a score. Name its column with --column score=HEADER.")
    columns = {role: _find(table, f"--column {role}=", h) for role, h in asked.items() if h}
    scores = {h: h for h in (_find(table, "--score ", name) for name in options.scores)}
    judges = tuple(dict.fromkeys(_find(table, "--judge-column ", h) for h in options.judge_columns))
    taken = {*columns.values(), *scores, *judges}
    closed = {*asked, *(["score"] if scores or judges else []), *(["judge"] if judges else [])}
    spelled = {
        role: header
        for role in _BY_HEADER
        if role not in closed and (header := table.find(role)) and header not in taken
    }
    replaced = {role: spelled[role] for role in IDENTITY if role in spelled and role in values}
    columns |= {role: header for role, header in spelled.items() if role not in values}
    if (single := columns.pop("score", None)) and scores.setdefault("score", single) != single:
        raise BadInput("Both --column score= and --score give the metric `score`. Keep one.")
    # Without it, a reply that was cut off would later be graded as a wrong answer.
    settled = scores or judges or {"status", "verified"} & {*columns, *values, *asked}
    if not settled and (finish := table.find("finish_reason") or table.find("stop_reason")):
        columns["status"] = finish
    defaults = dict.fromkeys(("battery", "subject"), table.path.stem) | {**options.defaults}
    defaults = {role: value for role, value in defaults.items() if role not in columns}
    ordered = {role: columns[role] for role in ROLES if role in columns}
    fields = tuple(dict.fromkeys(_find(table, "--field ", header) for header in options.fields))
    roles = Roles(ordered, defaults | values, scores, judges, replaced, fields)
    if problem := _unscored(roles, table, asked.get("score") == "") or _problem(roles):
        raise BadInput(f"{table.path}: {problem} Its columns are {_listed(table.headers)}.")
    if not options.keep_summaries:
        roles = replace(roles, summaries=_summaries(roles, table))
    if asked.get("model") != "":
        unused = (h for h in roles.unused(table.headers) if header_key(h) not in _BY_HEADER)
        likely = (header for header in unused if _SUBJECT_NAME.fullmatch(header_key(header)))
        roles = replace(roles, likely_subjects=tuple(likely))
    if "item" in asked or roles.has("item"):
        return roles
    ids = (each for each in roles.unused(table.headers) if _ITEM_ID.fullmatch(header_key(each)))
    return replace(roles, likely_item=next(ids, None))


def _summaries(roles: Roles, table: Table) -> Summaries:
    """A summary is labelled in a column that tells rows apart. Without items, any may."""

    def of(*names: str) -> list[str]:
        return [roles.columns[role] for role in names if role in roles.columns]

    columns = of("item", "repeat", "judge", "subject", "run")
    if "item" not in roles.columns:
        columns += of("domain", "cluster", "model", "battery", "prompt")
        columns += roles.unused(table.headers)
    scores = [*roles.scores.values(), *roles.judge_columns]
    texts, runs = of("prompt", "response"), of(*IDENTITY, "model")
    return Summaries(columns, texts, "add --keep-summaries", scores, runs)


def _unscored(roles: Roles, table: Table, confirmed: bool) -> str | None:
    """Why a table without scores cannot be imported, if it cannot."""
    if roles.scores or roles.judge_columns or (roles.metrics and not roles.has("judge")):
        return None
    problem = (
        "no column holds scores. Name one with --column score=HEADER, several metrics with "
        "--score HEADER, or one column per judge with --judge-column HEADER."
    )
    if roles.has("judge"):
        return problem
    unused = [header for header in roles.unused(table.headers) if header not in roles.fields]
    if not roles.has("response"):
        problem += " To grade its responses later, name them with --column response=HEADER."
        if (answer := table.find("answer")) in unused:
            problem += f" {answer!r} may be the response, or the right answer (target)."
        return problem
    likely = [header for header in unused if _SCORE_NAME.fullmatch(header_key(header))]
    if likely and not confirmed:
        return (
            f"{problem} {_listed(likely)} may hold them. If not, import the responses without "
            "scores with `--column score=`."
        )
    return None


def _problem(roles: Roles) -> str | None:
    graded = {*roles.scores.values(), *roles.judge_columns}
    if roles.judge_columns and (roles.scores or roles.has("judge")):
        return (
            "--judge-column is for one column per judge, and cannot be combined with a judge or "
            "score column. For several metrics, give each judge its own row."
        )
    if roles.has("explanation") and (roles.judge_columns or not roles.metrics):
        return "an explanation is of one grade, so it needs a row with one grader's scores."
    if not roles.has("response") and (usage := next(filter(roles.has, USAGE), None)):
        return f"{usage} is recorded with a response. Name that with --column response=HEADER."
    if (target := roles.columns.get("target")) and target == roles.columns.get("response"):
        return f"{target!r} cannot be both the response and its target. Name another column."
    if (claim := roles.columns.get("claimed")) and (
        claim in graded or claim == roles.columns.get("verified")
    ):
        return f"{claim!r} holds claims, and a claim is never evidence. Name another column."
    for role in ("judge", "repeat"):
        if role in roles.columns and not roles.has("item"):
            return (
                f"it has a {role} column, but nothing says which rows are about the same item. "
                "Name that column with --column item=HEADER."
            )
    return None


def _find(table: Table, flag: str, name: str) -> str:
    if header := table.find(name):
        return header
    raise BadInput(
        f"{table.path}: {flag}{name} names no column. {did_you_mean(name, table.headers)}"
    )


def _listed(names: Iterable[str], most: int = 30) -> str:
    listed = [repr(name) for name in names]
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more
