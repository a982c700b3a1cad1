"""A replay's request and its answer."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, Discriminator, Field, Tag

from bandit.fields import ErrorLevel, StrictModel
from bandit.log_fields import LogFields
from bandit.report.schema import Described
from bandit.rewards.spec import Goal
from bandit.session.observation import Text
from bandit.spec import AnyOptions
from solvers.answers.display import Section, Tabular
from solvers.fields import Headings, Name
from solvers.tables.sheet import Sheet
from solvers.validation import WHOLE_NUMBER

MOST_POLICIES = 20


class FixedArm(StrictModel):
    arm: Text
    """Everyone gets this arm."""


class LoggedPolicy(StrictModel):
    column: Name
    """The column of another policy's probability of each row's arm."""


def _kind(policy: Any) -> str:
    given = policy if isinstance(policy, dict) else getattr(policy, "__dict__", {})
    return next((f"by {key}" for key in ("arm", "column") if key in given), "learning")


def _spelt_out(policies: Any) -> Any:
    """Allow the short forms `soft_ucb`, `arm=NAME` and `column=NAME`, in a list or with commas."""
    policies = policies.split(",") if isinstance(policies, str) else policies

    def whole(policy: Any) -> Any:
        if not isinstance(policy, str):
            return policy
        key, is_pair, name = policy.strip().partition("=")
        return {key: name} if is_pair else {"type": key}

    if isinstance(policies, dict):
        return [policies]
    return list(map(whole, policies)) if isinstance(policies, list) else policies


Target = Annotated[
    Annotated[AnyOptions, Tag("learning")]
    | Annotated[FixedArm, Tag("by arm")]
    | Annotated[LoggedPolicy, Tag("by column")],
    Discriminator(_kind),
]


class ReplaySpec(LogFields):
    """A log, and the policies to judge on it. A session's own log needs no column fields."""

    policies: Annotated[
        list[Target], Field(min_length=1, max_length=MOST_POLICIES), BeforeValidator(_spelt_out)
    ] = Field(default_factory=lambda: ["uniform"], validate_default=True)
    """Each is a session's `policy`, which learns along the log; `{"arm": NAME}`; or
    `{"column": NAME}`, which holds a policy's probability of each row's arm. By default an even
    split."""
    probability: Name | None = None
    """The column of the chance that each row had of its arm. By default `probability`."""
    eligible: Name | None = None
    """The column that lists the arms on offer. By default `eligible`, if there is one."""
    categories: Headings | None = None
    """Columns of the context whose numbers are only labels."""
    goal: Goal = "max"
    """Which way the policies that learn are to steer the reward."""
    alpha: Annotated[ErrorLevel, Field(le=0.5)] = Field(
        0.05, description="The chance that one policy's interval misses."
    )
    seed: Annotated[int, Field(strict=True, ge=0, lt=2**63), WHOLE_NUMBER] = Field(
        0, description="Of the policies' random draws."
    )


class Estimators(Described):
    """With w = the policy's probability of a row's arm over the logged one, and y the reward."""

    ips: float
    """The mean of w·y."""
    snips: float | None
    """Σw·y/Σw. `null` if the policy agrees with no row."""
    doubly_robust: float
    """A cross-fitted model's prediction for the policy, plus the mean of w times its residuals."""


class PolicyValue(Described):
    policy: dict[str, Any]
    estimate: float | None
    """Its mean reward on the log's traffic. `null` where the log says too little."""
    lower: float | None
    upper: float | None
    effective_size: float
    """The rows of a real run that would give an estimate as steady."""
    unsupported: float
    """The part of its traffic that goes to arms which the log gave no chance. `lower` and `upper`
    allow for any reward there."""
    estimators: Estimators
    note: str | None = None


class Replay(Described, Tabular):
    logged: float
    """The log's own mean reward."""
    rows: int
    """Those that were used."""
    results: list[PolicyValue]
    notes: list[str]
    read_as: dict[str, str]
    """Each column's role."""

    def to_sheet(self) -> Sheet:
        figures = ("estimate", "lower", "upper")
        return Sheet(
            ["policy", *figures, "effective_size"],
            [
                (
                    label(each.policy),
                    *(getattr(each, name) for name in figures),
                    round(each.effective_size),
                )
                for each in self.results
            ],
        )

    def sections(self) -> Sequence[Section]:
        own = [f"{label(each.policy)}: {each.note}" for each in self.results if each.note]
        head = f"The log earned {self.logged:.4g} on average, over {self.rows:,} rows."
        return [head, self.to_sheet(), "\n".join([*own, *self.notes])]

    __str__ = Tabular.__str__


def label(policy: dict[str, Any]) -> str:
    return " ".join(
        str(value) if key == "type" else f"{key}={value}" for key, value in policy.items()
    )
