"""The flags that several commands share, and the query that they describe."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, fields, replace
from datetime import UTC, date, datetime
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from evalledger.cli.terminal.formats import Format
from evalledger.cli.terminal.output import say
from evalledger.ledger.application import Ledger
from evalledger.ledger.errors import BadInput
from evalledger.ledger.open import open_snapshot
from evalledger.projections.query import Query, Selection
from evalledger.projections.read_model.model import open_read_model

DEFAULT_LEDGER = "ledger.db"
LedgerOption = Annotated[
    str, Option("--ledger", envvar="EVALLEDGER_LEDGER", metavar="FILE|URL", help="The ledger.")
]
FormatOption = Annotated[Format, Option("--format", case_sensitive=False, help="How to print.")]


def _names(flag: str, help: str) -> Any:
    return Option(flag, metavar="NAME", help=f"{help} May be repeated.")


SubjectsOption = Annotated[list[str] | None, _names("--subject", "Only this subject's runs.")]
MetricsOption = Annotated[list[str] | None, _names("--metric", "Only this metric.")]
ItemOption = Annotated[str, Option("--item", metavar="ID", help="The item's id.")]
RepeatOption = Annotated[int | None, Option("--repeat", help="Only this repeat.")]
RunArgument = Annotated[
    str, Argument(metavar="RUN", help="Its id, a prefix of it, its label or its subject.")
]
StudyArgument = Annotated[Path, Argument(metavar="STUDY", help="A study file, or its folder.")]
CheckpointsOption = Annotated[
    list[Path] | None,
    Option("--checkpoint", metavar="FILE", help="A kept one to verify against. May be repeated."),
]
KeyOption = Annotated[
    str | None,
    Option("--key", metavar="VERIFIER_KEY", help="The signer's, or a file that holds it."),
]
WitnessKeysOption = Annotated[
    list[str] | None,
    Option("--witness", metavar="KEY", help="A witness's, or a file with it. May be repeated."),
]
WitnessOption = Annotated[
    list[str] | None,
    Option("--witness", metavar="URL", help="Have the record cosigned by this witness."),
]
InferenceOption = Annotated[
    bool,
    Option("--allow-inference", help="Write it even if its figures determine protected weights."),
]


class Disclose(StrEnum):
    """How much content a bundle or a report holds."""

    public = "public"
    shared = "shared"
    all = "all"


class By(StrEnum):
    """The values of --by for drift."""

    domain = "domain"


class ByItem(StrEnum):
    """The values of --by for comparisons and restatements."""

    item = "item"


ByOption = Annotated[By | None, Option("--by", case_sensitive=False, help="Split each figure.")]
ByItemOption = Annotated[ByItem | None, Option("--by", help="List each change.")]
MarginOption = Annotated[
    float | None,
    Option("--margin", metavar="POINTS", help="Demand proof that any drop is smaller."),
]
SharedItemsOption = Annotated[
    bool, Option("--shared-items", help="Compare only the items that both sides planned.")
]
DetectOption = Annotated[
    float | None,
    Option("--detect", metavar="D", help="The change to detect; by default `drift_margin`."),
]
LowCoverageOption = Annotated[
    bool, Option("--fail-on-low-coverage", help="Exit 1 if too much of a plan is unmeasured.")
]


@dataclass(frozen=True)
class Filters:
    """Which ledger, and which of its runs."""

    ledger: LedgerOption = DEFAULT_LEDGER
    run: Annotated[
        list[str] | None,
        _names("--run", "A run's id or its start, a label or subject, or NAME@latest."),
    ] = None
    subject: SubjectsOption = None
    battery: Annotated[list[str] | None, _names("--battery", "Only this battery's runs.")] = None

    @property
    def selection(self) -> Selection:
        return Selection(self.run or (), self.subject or (), self.battery or ())

    @contextmanager
    def writer(self) -> Iterator[Ledger]:
        """Opens the ledger for writing."""
        with closing(Ledger(self.ledger)) as ledger:
            yield ledger

    def under(self, rules: str | None) -> "View":
        """Gives a view of the same runs under these rules, or under their own."""
        return View(self.ledger, self.run, self.subject, self.battery, rules)


@dataclass(frozen=True)
class View(Filters):
    """Which ledger and runs, under which rules and at what point in history."""

    rules: Annotated[
        str | None,
        Option("--rules", metavar="NAME@VERSION|FILE", help="Preview these rules; writes nothing."),
    ] = None
    as_of: Annotated[
        str | None,
        Option("--as-of", metavar="N|TIME", help="Read only the first N events, or up to a time."),
    ] = None
    latest: Annotated[
        bool, Option("--latest", help="Only each subject's last run of each battery.")
    ] = False

    @property
    def selection(self) -> Selection:
        return replace(super().selection, latest=self.latest)

    @contextmanager
    def open(self, *, checking: bool = False, cached: bool = False) -> Iterator[Query]:
        """Opens the ledger for reading, and gives the query that the flags describe.

        `checking` is for whatever may verify or audit: a bundle is then always unpacked afresh.
        `cached` uses the read model. Whatever checks, records or gates on a figure leaves it off.
        """
        rules = None
        if self.rules is not None:
            # It brings the HTTP client with it, which reading a ledger has no other use for.
            from evalledger.runners.studies.rules import load_rules

            rules = load_rules(self.rules)
        with open_snapshot(self.ledger, reuse=not checking) as snapshot:
            earlier = None if self.as_of is None else snapshot.as_of(read_moment(self.as_of))
            if earlier and not earlier.size:
                say(f"The ledger had no event yet at --as-of {self.as_of}.")
            with open_read_model(snapshot) if cached else nullcontext() as model:
                yield Query(snapshot, self.selection, rules=rules, as_of=earlier, read_model=model)


def read_moment(text: str) -> int | date:
    """Parses --as-of: a number of events, a date or a time. A time without a zone is UTC."""
    text = text.strip()
    try:
        if text.isdecimal():
            return int(text)
        if len(text) <= len("2026-01-31"):
            return date.fromisoformat(text)
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise BadInput(
            f"--as-of {text!r}: give a number of events, or a time such as 2026-01-31T09:00Z."
        ) from None


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Spreads a command's first parameter, one of the classes above, into its flags."""
    group, *own = inspect.signature(command).parameters.values()
    shared = [
        inspect.Parameter(f.name, group.KEYWORD_ONLY, default=f.default, annotation=f.type)
        for f in fields(group.annotation)
    ]

    @wraps(command)
    def spread(**arguments: Any) -> None:
        command(group.annotation(**{p.name: arguments.pop(p.name) for p in shared}), **arguments)

    parameters = [*(p.replace(kind=p.KEYWORD_ONLY) for p in own), *shared]
    spread.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    spread.__annotations__ = {p.name: p.annotation for p in parameters}
    return spread
