"""The designs to choose from, and the information that each one gives."""

from dataclasses import dataclass, replace

import numpy as np

from solvers.numerics.arrays import Floats, Ints, Numbers, row_blocks, squared_norms
from solvers.numerics.information import Information
from solvers.numerics.limits import Limits
from solvers.numerics.linalg import compressed
from solvers.numerics.pool_limits import PoolLimits
from solvers.numerics.stacks import Stacks, stacked_forms, stacked_product
from solvers.numerics.vectors import Vectors


@dataclass(frozen=True)
class DesignMeasure:
    arms: Ints  # ascending
    weights: Floats

    def weights_on(self, arms: Ints) -> Floats:
        """Its weights on other ascending arms, 0 where it has none."""
        at = np.minimum(np.searchsorted(self.arms, arms), len(self.arms) - 1)
        return np.where(self.arms[at] == arms, self.weights[at], 0.0)


@dataclass(frozen=True)
class Subproblem:
    """A few arms, held densely: M(w) = baseᵀbase + Σ wᵢ rowsᵢ rowsᵢᵀ, for w within the limits."""

    rows: Floats
    base: Floats
    limits: Limits

    def weighted_rows(self, weights: Floats) -> Floats:
        rows = self.rows * np.sqrt(weights)[:, None]
        return np.vstack([rows, self.base]) if len(self.base) else rows

    def information(self, weights: Floats) -> Information:
        return Information.of(self.weighted_rows(weights))

    def prices(self, dual: Floats) -> Floats:
        """Return each arm's ‖xᵀ dual‖²."""
        return squared_norms(self.rows @ dual)

    def grams(self, root: Floats) -> Floats:
        """Return rootᵀxxᵀroot for each arm, which is the last axis."""
        rows = self.rows @ root
        return np.asarray(np.einsum("ki,kj->ijk", rows, rows))

    def on(self, positions: Ints) -> "Subproblem":
        return Subproblem(self.rows[positions], self.base, self.limits.on(positions))

    def completed(self) -> "Subproblem":
        """With made-up information where no arm has any, so that an engine can invert M.

        Whatever the arms can estimate keeps its variance.
        """
        unseen = self.information(np.ones(self.limits.matrix.shape[1])).null_space
        return replace(self, base=np.concatenate([self.base, unseen.mT], axis=-2))


class StackedSubproblem(Subproblem):
    """The same for `Stacks`: its rows are guess × arm × row × rank, with an M for each guess."""

    def weighted_rows(self, weights: Floats) -> Floats:
        rows = self.rows * np.sqrt(weights)[:, None, None]
        rows = rows.reshape(len(rows), -1, rows.shape[-1])
        return np.concatenate([rows, self.base], axis=1) if self.base.size else rows

    def prices(self, dual: Floats) -> Floats:
        return stacked_forms(self.rows, dual)

    def grams(self, root: Floats) -> Floats:
        rows = stacked_product(self.rows, root)
        return np.moveaxis(rows.mT @ rows, 1, -1)

    def on(self, positions: Ints) -> Subproblem:
        return StackedSubproblem(self.rows[:, positions], self.base, self.limits.on(positions))


@dataclass(frozen=True)
class DesignSpace:
    """The whole pool: M(w) = baseᵀbase + Σ wₓ gainₓ xxᵀ, for w within the limits.

    With costs, a weight is a share of the spending, and the budget is an amount of money.
    """

    arms: Vectors
    gains: Floats | None  # None where they are all 1
    base: Floats
    limits: PoolLimits
    variance: float  # of an arm whose gain is 1, times its cost
    earlier: float  # existing pulls, as a multiple of the budget
    costs: Floats | None = None  # 0 marks the idle arm

    @classmethod
    def of(
        cls,
        arms: Vectors,
        limits: PoolLimits,
        variances: Floats | None,
        costs: Floats | None = None,
    ) -> "DesignSpace":
        """If the limits have one more arm, it is an idle one that stands for money not spent."""
        dear = dearness(variances, costs)
        variance = float(dear.min())
        if costs is not None and limits.size > len(arms):
            arms = arms.others(np.concatenate([arms.raw, 0 * arms.raw[:1]]))
            dear, costs = np.append(dear, variance), np.append(costs, 0)
        gains = variance / dear if dear.max() > variance else None
        return cls(arms, gains, arms.padding, limits, variance, 0.0, costs)

    def after(self, root: Floats, pulls: float, budget: float) -> "DesignSpace":
        """With so many pulls already made, whose information is rootᵀroot."""
        earlier = pulls / budget if self.costs is None else 0.0
        return replace(self, base=root / np.sqrt(budget), earlier=earlier)

    def root_of(self, pulls: Floats) -> Floats:
        """R with RᵀR the information of these pulls, one count for each arm."""
        pulled, root = np.flatnonzero(pulls), self.arms.padding
        amounts = self.spending(pulled, pulls[pulled])
        for block in row_blocks(self.arms.raw[: len(pulled)]):
            root = compressed(
                replace(self.on(pulled[block]), base=root).weighted_rows(amounts[block])
            )
        return root

    def spending(self, arms: Ints, pulls: Numbers) -> Floats:
        """Return how much of the budget these arms' pulls take."""
        return np.asarray(pulls * (1.0 if self.costs is None else self.costs[arms]))

    def pulls_bought(self, arms: Ints, spending: Floats) -> Floats:
        """Return how many pulls that buys, as fractions."""
        costs = np.ones(len(arms)) if self.costs is None else self.costs[arms]
        return np.asarray(spending / np.where(costs > 0, costs, np.inf))

    @property
    def rank(self) -> int:
        return self.arms.span.rank

    @property
    def is_stacked(self) -> bool:
        return isinstance(self.arms, Stacks)

    @property
    def is_plain(self) -> bool:
        """Whether any distribution is allowed and M = Σ wₓ xxᵀ."""
        limited = self.limits.has_rows or self.limits.caps is not None
        return not limited and self.gains is None and not len(self.base)

    def per_pull(self, score: float, spent: float = 1.0) -> float:
        """A score in the caller's units, for weights that sum to `spent`."""
        return score / (self.variance * (self.earlier + spent))

    def rows(self, arms: Ints | slice) -> Floats:
        rows = self.arms.rows(arms)
        if self.gains is None:
            return rows
        sizes = np.sqrt(self.gains[arms])[:, None]
        return rows * (sizes[:, None] if self.is_stacked else sizes)

    def on(self, arms: Ints) -> Subproblem:
        kind = StackedSubproblem if self.is_stacked else Subproblem
        return kind(self.rows(arms), self.base, self.limits.on(arms))

    def information(self, design: DesignMeasure) -> Information:
        return self.on(design.arms).information(design.weights)

    def prices(self, dual: Floats, arms: Ints | None = None) -> Floats:
        """gainₓ ‖xᵀ dual‖² for the given arms, or for all."""
        forms = self.arms.forms(dual, arms)
        if self.gains is None:
            return forms
        return forms * (self.gains if arms is None else self.gains[arms])


def dearness(variances: Floats | None, costs: Floats | None) -> Floats:
    """Return what a unit of each arm's information takes of the budget; one number if all alike."""
    return np.asarray((1.0 if variances is None else variances) * (1.0 if costs is None else costs))
