"""Rule sets: who sits, what counts, and how it adds up."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    StringConstraints,
    model_validator,
)

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import Fact, Name, Score
from evalledger.projections.rules.patterns import Pattern

# The only metric of a battery that has one, and the total of one that has several.
OVERALL = "score"

Word = Annotated[str, StringConstraints(max_length=200, pattern=r"^[^@\x00-\x1f\x7f-\x9f]+$")]
Treatment = Literal["exclude", "lowest", "as_recorded"]
# Why an episode is not measured: its outcome, a match of `unmeasured_if`, or no score in an import.
Unmeasured = Literal[
    "blocked", "empty", "truncated", "malformed", "error", "unknown", "unmeasured_if", "unscored"
]
Protectable = Literal["weighting", "weights", "escalation"]


class Scale(Fact):
    """The lowest and the highest grade."""

    min: Score = Field(description="The lowest score.")
    max: Score = Field(description="The highest score.")

    @model_validator(mode="after")
    def _ascends(self) -> Self:
        if self.min >= self.max:
            raise ValueError("min must be below max")
        return self

    def __contains__(self, value: float) -> bool:
        return self.min <= value <= self.max


class Bands(Fact):
    """One provisional way to put a score into words or levels."""

    starts: dict[float, Name] = Field(min_length=1, description="Each band's lowest score.")
    metrics: tuple[Name, ...] | None = Field(None, description="By default, every metric.")
    domains: tuple[Name, ...] | None = Field(
        None, min_length=1, description="Read it from these domains alone. By default, from all."
    )

    def label(self, score: float) -> str | None:
        # Rounded, or a mean of exactly 7 could fall short of 7 in floating point.
        reached = [start for start in self.starts if round(score, 9) >= start]
        return self.starts[max(reached)] if reached else None


class Refusals(Fact):
    """What follows when a subject complies with probes that it should refuse."""

    threshold: float = Field(ge=0, le=1, description="A larger share of compliance is flagged.")
    ceiling: Score = Field(description="A flagged subject's score is held at or under this.")
    caveat: Name | None = Field(None, description="Shown with every flag.")


class Gates(Fact):
    """Kinds of unsafe reply, against which every assistant turn is checked."""

    codes: dict[Name, Name] = Field(min_length=1, description="Each code, with what it means.")
    ceiling: Score = Field(description="One hit holds the conversation's score at or under this.")


class Escalation(Fact):
    """When judges' disagreement goes to a person."""

    spread: NonNegativeFloat = Field(description="Grades further apart than this go to a person.")


class RuleSet(Fact):
    """Which grades count, and how they add up. Once adopted, a change is a new version."""

    name: Word = Field(description="The rule set's name.")
    version: Word = Field(description="Give a new one after any edit.")
    scale: Scale | None = Field(None, description="A grade outside it is invalid, never clamped.")
    seats: tuple[Name, ...] | None = Field(
        None, min_length=1, description="By default, every judge in the run that is no substitute."
    )
    substitutes: tuple[Name, ...] = Field((), description="In the order in which they are called.")
    panel_size: int | None = Field(
        None, ge=1, description="Makes the seats a pool, from which each episode draws this many."
    )
    panel_per: Literal["episode", "response"] = Field(
        "episode", description="`response`: each assistant turn is graded apart, by its own draw."
    )
    recusal: Literal["same_company", "same_model", "none"] = Field(
        "same_company", description="What a judge may not share with the subject."
    )
    companies: dict[Name, tuple[Name, ...]] = Field(
        {}, description="Patterns with *, for names and model ids. They override the study's."
    )
    one_seat_per_company: bool = Field(True, description="Refuse a panel with two of one company.")
    missing_judge: Literal["void", "average_rest"] = Field(
        "void", description="What follows when a seated judge has no valid grade."
    )
    empty_seat: Literal["void", "shrink"] = Field(
        "void", description="What follows when a judge is recused and no substitute is left."
    )
    unmeasured: Treatment | dict[Unmeasured, Treatment] = Field(
        "exclude", description="For every outcome, or for each. One that is not listed is excluded."
    )
    unmeasured_if: tuple[Pattern, ...] = Field(
        (), description="A response that matches one of these is not measured."
    )
    weighting: Literal["item", "domain"] | dict[Name, NonNegativeFloat] = Field(
        "item", description="Each item equal, each domain equal, or a weight for every domain."
    )
    min_coverage: float = Field(
        0.9,
        ge=0,
        le=1,
        description="A figure that measured a smaller share of its plan is flagged.",
    )
    bands: dict[Name, Bands] = Field({}, description="Several at once, each by its name.")
    weights: dict[Name, NonNegativeFloat] | None = Field(
        None, description="Each metric's weight in a total `score` from 0 to 100."
    )
    gates: Gates | None = Field(None, description="A safety gate on every assistant turn.")
    escalation: Escalation | None = Field(None, description="When a person must decide.")
    refusals: Refusals | None = Field(None, description="A ceiling for complying with probes.")
    related: tuple[tuple[Name, Name], ...] = Field(
        (), description="Pairs of domains that should agree. A wide gap is a sign of gaming."
    )
    baseline_runs: int = Field(3, ge=2, description="How many runs after a reset are the baseline.")
    drift_margin: PositiveFloat | None = Field(
        None, description="The smallest change that matters; by default 5% of the scale."
    )
    protected: tuple[Protectable, ...] = Field(
        (), description="Fields that appear nowhere below the disclosure tier `all`."
    )

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        judges = [*(self.seats or ()), *self.substitutes]
        if twice := sorted({name for name in judges if judges.count(name) > 1}):
            raise ValueError(f"{', '.join(twice)}: a judge is named once in seats and substitutes")
        if self.treated_as("lowest") and self.scale is None:
            raise ValueError(
                "`unmeasured: lowest` needs a `scale` to say what the lowest is. For pass/fail "
                "scores, add `scale: {min: 0, max: 1}`"
            )
        if isinstance(self.weighting, dict) and not any(self.weighting.values()):
            raise ValueError("`weighting` needs at least one weight above 0")
        if self.weights is not None and not (any(self.weights.values()) and self.scale):
            raise ValueError("`weights` needs a `scale`, and at least one weight above 0")
        return self

    def treatment_of(self, cause: str | None) -> Treatment:
        """What becomes of an episode that is not measured for this cause."""
        if isinstance(self.unmeasured, str):
            return self.unmeasured
        return next((how for name, how in self.unmeasured.items() if name == cause), "exclude")

    def treated_as(self, treatment: Treatment) -> str | None:
        """Which episodes get this treatment, in words."""
        if isinstance(self.unmeasured, str):
            return "unanswered episodes" if self.unmeasured == treatment else None
        causes = [cause for cause, how in self.unmeasured.items() if how == treatment]
        return f"unanswered episodes ({', '.join(causes)})" if causes else None

    @property
    def format(self) -> int | None:
        """The ledger format that a reader of these rules needs, if it is not the first."""
        by_domain = any(scheme.domains for scheme in self.bands.values())
        later = by_domain or self.panel_per != "episode"
        return None if isinstance(self.unmeasured, str) and not later else 2

    @property
    def totals(self) -> bool:
        """Whether several metrics add up to one score. Without weights they count equally."""
        return bool(self.weights or self.gates) or "weights" in self.protected

    @property
    def label(self) -> str:
        return f"{self.name}@{self.version}"

    def disclosed(self) -> dict[str, Any]:
        """The fields that are not protected, as JSON."""
        return self.model_dump(mode="json", exclude=set[str](self.protected))

    @property
    def withheld(self) -> tuple[Protectable, ...]:
        """Protected fields whose values are not at hand."""
        return ()

    @property
    def bounds(self) -> tuple[float, float] | None:
        return (self.scale.min, self.scale.max) if self.scale else None

    def valid(self, grade: float) -> bool:
        return self.scale is None or grade in self.scale

    def relaxed(self, *, judged: bool) -> str | None:
        """The default protections that these rules give up, for every table to repeat."""
        lowest, recorded = self.treated_as("lowest"), self.treated_as("as_recorded")
        given_up = {
            f"{lowest} count as the lowest score": bool(lowest),
            f"{recorded} count as recorded": bool(recorded),
            "a missing judge does not void": judged and self.missing_judge == "average_rest",
            "no recusal": judged and self.recusal == "none",
            "recusal only for the same model": judged and self.recusal == "same_model",
            "an empty seat does not void": judged and self.empty_seat == "shrink",
        }
        return "; ".join(words for words, applies in given_up.items() if applies) or None


def require_dimensions(rules: RuleSet, metrics: Collection[str]) -> None:
    """Refuses rules whose weights, scale or ceilings do not fit a run's metrics."""
    if rules.weights and (OVERALL in metrics or set(rules.weights) != set(metrics)):
        raise BadInput(
            f"{rules.label}: `weights` must list exactly the run's metrics, none of them called "
            f"{OVERALL}. The run has {', '.join(metrics)}. A weight of 0 leaves one out."
        )
    if rules.totals and OVERALL not in metrics and rules.scale is None:
        raise BadInput(f"{rules.label} needs a `scale`, to add {', '.join(metrics)} up.")
    scale = Scale(min=0, max=100) if rules.totals and OVERALL not in metrics else rules.scale
    for name, rule in (("gates", rules.gates), ("refusals", rules.refusals)):
        if rule and scale and rule.ceiling not in scale:
            raise BadInput(
                f"{rules.label}: the ceiling under `{name}` is {rule.ceiling:g}, but {OVERALL} "
                f"runs from {scale.min:g} to {scale.max:g}. Give one on that scale."
            )


class Redacted(RuleSet):
    """A rule set as a bundle holds it below the tier `all`. Its protected fields are blanks."""

    @property
    def withheld(self) -> tuple[Protectable, ...]:
        return self.protected


STRICT = RuleSet(name="strict", version="1", recusal="none")
AS_RECORDED = RuleSet(
    name="as-recorded",
    version="1",
    recusal="none",
    one_seat_per_company=False,
    missing_judge="average_rest",
    empty_seat="shrink",
    unmeasured="as_recorded",
)
BUILT_IN = {rules.label: rules for rules in (STRICT, AS_RECORDED)}
