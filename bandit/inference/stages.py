"""What a policy knows and the sums do not: its model, and where its plan has got to."""

from dataclasses import dataclass
from typing import NamedTuple

from bandit.rewards.totals import Tally
from solvers.numerics.arrays import Floats, Ints


class ModelEstimates(NamedTuple):
    """What a linear model predicts for the arms, and its coefficients."""

    means: Floats  # one for each arm; NaN where there is no estimate
    theta: Floats | None = None
    arm_thetas: Floats | None = None


@dataclass(frozen=True)
class WarmUp:
    """A model has too few rewards to predict from."""


@dataclass(frozen=True)
class Rotation:
    """How far explore-then-commit has got."""

    rewards: Tally  # of the time when all arms took turns
    pulls_each: int
    committed: int | None


@dataclass(frozen=True)
class Phases:
    """How far a policy that rules arms out in phases has got."""

    survivors: Ints
    phase: int
    missing: float | None  # rewards that the phase needs, once it has a design
    delta: float  # the chance of dropping the best arm


Stage = WarmUp | Rotation | Phases | None
