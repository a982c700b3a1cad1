"""The arms of a multivariate test: each combination of its factors' levels."""

import math
from collections.abc import Mapping

import numpy as np

from bandit.fields import LONGEST_NAME
from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats, Ints
from solvers.quoting import printable, quoted
from solvers.requests.pool_spec import FactorLevels, PoolSpec
from solvers.requests.regions import read_model, read_region
from solvers.space.candidates import Grid
from solvers.space.factors import settings_of
from solvers.tables.dataset import Level

MOST_COMBINATIONS = 10_000


class Combinations:
    """Every allowed combination of some factors' levels, as arms with names and model vectors.

    Raises InvalidProblem for factors or a model that a design would refuse too.
    """

    def __init__(
        self, factors: FactorLevels, model: str | None, exclude: list[dict[str, Level]]
    ) -> None:
        spec = PoolSpec.model_construct(factors=factors, model=model, exclude=exclude)
        region = read_region(spec)
        assert region is not None
        self.factors = region.factors
        for at in region.continuous:
            raise InvalidProblem(f"factors: {quoted(self.factors[at].name)} needs levels.")
        if (count := math.prod(len(factor.levels) for factor in self.factors)) > MOST_COMBINATIONS:
            raise InvalidProblem(
                f"factors: they make {count:,} combinations, and a session may have "
                f"{MOST_COMBINATIONS:,}."
            )
        fitted = read_model(spec, self.factors)
        values = Grid(self.factors, exclude).values(slice(None))
        self.vectors: Floats = np.ascontiguousarray(fitted.rows(values))
        self.settings = settings_of(self.factors, values)
        self.levels: Ints = np.column_stack(
            [
                (column[:, None] == factor.level_values).argmax(axis=1)
                for factor, column in zip(self.factors, values.T, strict=True)
            ]
        )
        """For each arm, the position of each factor's level."""
        self.names = [_name(settings, arm) for arm, settings in enumerate(self.settings)]


def _name(settings: Mapping[str, Level], arm: int) -> str:
    name = printable(", ".join(f"{factor}={level}" for factor, level in settings.items()))
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 10]}… #{arm}"
