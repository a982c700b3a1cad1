"""A fixed split: the classic A/B test."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from bandit.arms.choice import Propensities
from bandit.arms.offer import Visit
from bandit.errors import InvalidInput
from bandit.fields import Name, refusal
from bandit.models.base import Draw, Model
from bandit.policies.base import Policy, PolicyOptions, SessionTraits
from solvers.numerics.arrays import Floats, Ints
from solvers.quoting import quoted

Weight = Annotated[float, Field(strict=True, ge=1e-9, le=1e9)]
Shares = list[Weight] | dict[Name, Weight]

_EVEN = 1e-9


class UniformOptions(PolicyOptions):
    """A fixed traffic split, as in a classic A/B test.

    It names a winner soonest, and loses the most reward meanwhile.
    """

    type: Literal["uniform"] = "uniform"
    split: Shares | None = None
    """The arms' shares, in order or by name, in any unit. Equal if left out."""

    def check(self, traits: SessionTraits) -> None:
        super().check(traits)
        if self.split is not None and (fault := fault_in_split(self.split, traits.names, "arms")):
            raise refusal(fault)


class Uniform(Policy[UniformOptions, Model]):
    """Serves a fixed split, whatever the rewards."""

    options_model = UniformOptions
    randomised = True
    _live_split: Propensities | None = None

    def new_model(self) -> Model:
        return Model(self.evidence)

    def select(
        self, rng: np.random.Generator, count: int, allowed: Ints, visit: Visit | None
    ) -> Draw:
        if allowed is self.arms.live:
            split = self._live_split = self._live_split or self._split(allowed)
        else:
            split = self._split(allowed)
        return Draw(split, count)

    def shares(self, rng: np.random.Generator) -> Propensities:
        return self._split(self.arms.live)

    def drop_cache(self) -> None:
        self._live_split = None

    def weights(self) -> Floats:
        """Return every arm's unnormalised share. An arm added to an even split gets the average."""
        split = self.options.split or [1.0]
        if isinstance(split, dict):
            split = [split[name] for name in self.traits.names]
        return np.append(split, [sum(split) / len(split)] * (len(self.arms) - len(split)))

    def checked_options(self, changes: dict[str, Any]) -> dict[str, Any]:
        """Validate a new split of the active arms, and return it as a split of all the arms.

        A retired arm keeps its share, in case it comes back.
        """
        arms, weights, split = self.arms, self.weights(), super().checked_options(changes)["split"]
        active = [arms.names[arm] for arm in arms.live.tolist()]
        if fault := fault_in_split(split, active, "active arms"):
            raise InvalidInput(fault)
        given = [split[name] for name in active] if isinstance(split, dict) else split
        weights *= sum(given) / weights[arms.live].sum()
        weights[arms.live] = given
        return {"split": weights.tolist()}

    def options_with(self, arm: int, share: float | None) -> dict[str, Any]:
        weights = self.weights()
        active = weights[self.arms.live]
        if share is None and arm == len(weights) and np.ptp(active) > _EVEN * active.max():
            raise InvalidInput(
                "share: this session's split is uneven, so say what part of the traffic the new "
                'arm is to get, as in {"share": 0.05}.'
            )
        if share is None and (arm < len(weights) or self.options.split is None):
            return {}
        own = active.mean() if share is None else active.sum() * share / (1 - share)
        return {"split": [*weights[:arm].tolist(), float(own), *weights[arm + 1 :].tolist()]}

    def _split(self, allowed: Ints) -> Propensities:
        return Propensities.over(allowed, self.weights()[allowed])


def fault_in_split(split: Shares, names: list[str], arms: str) -> str | None:
    """Return an error message if the split does not match the arms' `names`, or else None.

    `arms` is what the message calls them.
    """
    if isinstance(split, dict) and set(split) != set(names):
        odd = min(set(split) ^ set(names))
        return f"policy.split must name exactly the {arms}, but differs in {quoted(odd)}."
    if len(split) != len(names):
        return (
            f"policy.split must have a share for each of the {len(names)} {arms}, not {len(split)}."
        )
    return None
