"""The fields of a simulation request: a session, and the true rewards of its arms."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError, model_validator

from bandit.experiment import LARGEST_BATCH
from bandit.fields import LARGEST_COUNT, Name, Number, Positive, refusal
from bandit.policies.base import PolicyOptions
from bandit.rewards.families import Binary
from bandit.spec import MOST_VECTORS, AnyOptions, SessionSpec, Vector
from solvers.numerics.arrays import Floats
from solvers.quoting import quoted
from solvers.validation import WHOLE_NUMBER

LONGEST_HORIZON = 10_000_000
LONGEST_DELAY = 1_000_000
MOST_RUNS = 10_000
MOST_POLICIES = 10
_LIVE_ONLY = {"metrics", "attributes", "traffic", "fallback", "sticky", "values", "vector_size"}

_Whole = Annotated[int, Field(strict=True), WHOLE_NUMBER]
_Horizon = Annotated[_Whole, Field(ge=1, le=LONGEST_HORIZON)]
_HORIZON = TypeAdapter(_Horizon)
_Numbers = Annotated[list[Number], Field(max_length=MOST_VECTORS, fail_fast=True)]


class SimulationSpec(SessionSpec):
    """A request to simulate a session: its usual fields, the arms' true means, and a `horizon`.

    Give the truth as `means`, or as the coefficients `theta` of a linear model.
    """

    policies: Annotated[list[AnyOptions], Field(min_length=1, max_length=MOST_POLICIES)] | None = (
        None
    )
    """Several policies to compare, instead of `policy`."""
    means: _Numbers | Annotated[dict[Name, Number], Field(max_length=MOST_VECTORS)] | None = None
    """Each arm's true mean reward, in order or by name."""
    theta: Vector | Annotated[list[_Numbers], Field(max_length=MOST_VECTORS)] | None = None
    """Instead of `means`: the true coefficients of the arms' vectors. With `context_size`, a
    list for each arm of its intercept and slopes; contexts are then standard normal."""
    noise: Positive | None = None
    """The rewards' true standard deviation, unless they are binary. It defaults to
    `reward.sigma`, or else 1; for bounded rewards, to half the most that each mean allows."""
    horizon: _Horizon
    """The decisions in each run. An `etc` policy with no options plans for these."""
    runs: Annotated[_Whole, Field(ge=1, le=MOST_RUNS)] = 20
    """How often each policy is run."""
    per_day: Annotated[float, Field(strict=True, ge=1, le=LARGEST_COUNT)] | None = None
    """The decisions of a day. With it, `duration` applies, and the answer has days."""
    delay: Annotated[_Whole, Field(ge=0, le=LONGEST_DELAY)] = 0
    """The decisions made while one waits to be counted. For a backend that sends only clicks,
    that is the traffic of one `reward.window`."""
    batch: Annotated[_Whole, Field(ge=1, le=LARGEST_BATCH)] | None = None
    """The decisions between updates. By default 10% of those made so far, and enough for a few
    clicks, which is quick and close to updating after each."""

    @model_validator(mode="before")
    @classmethod
    def _resolve_policies(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given

        def planned(policy: Any) -> Any:
            if not isinstance(policy, dict):
                return policy
            policy = cls.with_default_type(given, policy)
            if policy["type"] == "etc" and not policy.keys() & {"m", "horizon"}:
                try:
                    policy["horizon"] = _HORIZON.validate_python(given.get("horizon"))
                except ValidationError:
                    policy["m"] = 1  # so that the error is the horizon's own
            return policy

        if not isinstance(policies := given.get("policies"), list):
            return {**given, "policy": planned(given.get("policy", {}))}
        if "policy" in given:
            raise refusal("policy and policies cannot both be given.")
        return {**given, "policies": [planned(policy) for policy in policies]}

    @model_validator(mode="after")
    def _check_truth(self) -> Self:
        for name in self.model_fields_set & _LIVE_ONLY:
            raise refusal(f"{name} has no part in a simulation.")
        if self.duration and self.per_day is None:
            raise refusal("per_day is required with duration: give the decisions of a day.")
        for policy in self.policies or ():
            policy.check(self.traits())
        if (self.means is None) == (self.theta is None):
            raise refusal("Exactly one of means and theta is required.")
        if self.noise is not None and isinstance(self.reward.family, Binary):
            raise refusal("noise cannot be given for binary rewards, whose means fix it.")
        if self.context_size:
            self._check_context(self.context_size)
        else:
            self._check_means()
        return self

    def _check_context(self, size: int) -> None:
        rows: list[Any] = list(self.theta or ())
        if [isinstance(row, list) and len(row) for row in rows] != [size + 1] * len(
            self.arm_names()
        ):
            raise refusal(
                f"theta must have, for each of the {len(self.arm_names())} arms, "
                f"a list of {size + 1} numbers: its intercept and its slopes."
            )
        if self.batch not in (None, 1):
            raise refusal("batch cannot be used with context, which differs with each decision.")

    def _check_means(self) -> None:
        names, length = self.arm_names(), self.arm_vectors().shape[1]
        if self.theta is not None:
            if not length:
                raise refusal("theta needs arms that are vectors: give means instead.")
            if len(self.theta) != length or isinstance(self.theta[0], list):
                raise refusal(f"theta must be a list of {length} numbers, like the arms' vectors.")
        elif len(self.means or ()) != len(names):
            raise refusal(f"means must have a number for each of the {len(names)} arms.")
        elif isinstance(self.means, dict) and (missing := set(names) - set(self.means)):
            raise refusal(f"means has no number for arm {quoted(min(missing))}.")

        low, high = self.reward.family.limits
        for name, mean in zip(names, self.true_means().tolist(), strict=True):
            if not low <= mean <= high:
                raise refusal(
                    f"{'means' if self.means else 'theta'} gives arm {quoted(name)} a mean of "
                    f"{mean:g}, but with reward.type {self.reward.type} it must be "
                    f"from {low:g} to {high:g}."
                )
            if self.reward.family.is_bounded and (self.noise or 0) ** 2 > (mean - low) * (
                high - mean
            ):
                raise refusal(f"noise is more than a bounded reward with mean {mean:g} can have.")

    def true_means(self, context: Floats | None = None) -> Floats:
        """Return each arm's true mean reward, at this context if the session has one."""
        if isinstance(self.means, dict):
            return np.array([self.means[name] for name in self.arm_names()])
        if self.means is not None:
            return np.array(self.means)
        theta = np.array(self.theta)
        if context is None:
            return np.asarray(self.arm_vectors() @ theta)
        return np.asarray(np.clip(theta[:, 0] + theta[:, 1:] @ context, *self.reward.family.limits))

    @property
    def decisions(self) -> int:
        """The total number of decisions to simulate, over all runs and policies."""
        return self.horizon * self.runs * len(self.compared())

    def compared(self) -> list[PolicyOptions]:
        """Return the policies to simulate: `policies`, or else the one `policy`."""
        return self.policies or [self.policy]
