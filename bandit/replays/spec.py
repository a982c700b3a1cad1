"""The fields of a replay (off-policy evaluation): its request and its answer."""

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
    """A policy to evaluate that serves one arm to everyone."""

    arm: Text
    """Everyone gets this arm."""


class LoggedPolicy(StrictModel):
    """A policy to evaluate whose probabilities are given in a column of the log."""

    column: Name
    """The column of another policy's probability of each row's arm."""


def _kind(policy: Any) -> str:
    given = policy if isinstance(policy, dict) else getattr(policy, "__dict__", {})
    return next((f"by {key}" for key in ("arm", "column") if key in given), "learning")


def _spelt_out(policies: Any) -> Any:
    """Expand policies written as `soft_ucb`, `arm=NAME` or `column=NAME` into a list of dicts.

    They may be given as a list, or as one string with commas.
    """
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
    """A request to estimate what some policies would have earned on a log of decisions.

    A session's own exported log needs no fields to name its columns.
    """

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
    """Whether the policies that learn should seek a high reward (`max`) or a low one (`min`)."""
    alpha: Annotated[ErrorLevel, Field(le=0.5)] = Field(
        0.05, description="The chance that one policy's interval misses."
    )
    seed: Annotated[int, Field(strict=True, ge=0, lt=2**63), WHOLE_NUMBER] = Field(
        0, description="The seed of the policies' random draws."
    )


class Estimators(Described):
    """A policy's mean reward by three standard off-policy estimators.

    Below, y is a row's reward, and w is the policy's probability of the row's arm over the logged
    probability.
    """

    ips: float
    """Inverse propensity scoring: the mean of w·y."""
    snips: float | None
    """Self-normalised IPS: Σw·y/Σw. `null` if the policy agrees with no row."""
    doubly_robust: float
    """A cross-fitted model's prediction for the policy, plus the mean of w times its residuals."""


class PolicyValue(Described):
    """What one policy would have earned on the log: its mean reward, with an interval."""

    policy: dict[str, Any]
    estimate: float | None
    """Its mean reward on the log's traffic. `null` where the log says too little."""
    lower: float | None
    upper: float | None
    effective_size: float
    """The effective sample size: how many rows of a real run of the policy would be as precise."""
    unsupported: float
    """The part of its traffic that goes to arms which the log gave no chance. `lower` and `upper`
    allow for any reward there."""
    estimators: Estimators
    note: str | None = None


class Replay(Described, Tabular):
    """The result of a replay: the log's own mean reward, and each policy's estimated one."""

    logged: float
    """The log's own mean reward."""
    rows: int
    """The number of the log's rows that were used."""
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
                    int(each.effective_size),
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
    """Return a policy's short name for a printed table, such as `epsilon_greedy epsilon=0.2`."""
    return " ".join(
        str(value) if key == "type" else f"{key}={value}" for key, value in policy.items()
    )
