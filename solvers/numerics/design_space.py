"""Types for an approximate design (weights on arms), and for the set of designs allowed."""

from dataclasses import dataclass, replace

import numpy as np

from solvers.numerics.arrays import Floats, Ints, Numbers, row_blocks, squared_norms
from solvers.numerics.information import Information
from solvers.numerics.limits import Limits, PoolLimits
from solvers.numerics.linalg import qr_triangle
from solvers.numerics.stacks import StackedVectors, stacked_forms, stacked_product
from solvers.numerics.vectors import Vectors


@dataclass(frozen=True)
class DesignMeasure:
    """An approximate design: the indices of the arms that it uses, and a weight for each."""

    arms: Ints  # ascending
    weights: Floats

    def weights_on(self, arms: Ints) -> Floats:
        """Return the design's weight on each of the given arms, which is 0 if it is unused."""
        at = np.minimum(np.searchsorted(self.arms, arms), len(self.arms) - 1)
        return np.where(self.arms[at] == arms, self.weights[at], 0.0)


@dataclass(frozen=True)
class Subproblem:
    """A design problem restricted to a few arms, whose vectors are held as a dense matrix.

    Weights w within the limits give the information matrix M = baseᵀbase + Σ wᵢ rowᵢ rowᵢᵀ, where
    `base` stands for what is known already.
    """

    rows: Floats
    base: Floats
    limits: Limits

    def weighted_rows(self, weights: Floats) -> Floats:
        """Return rows whose Gram matrix is the information matrix of these weights."""
        rows = self.rows * np.sqrt(weights)[:, None]
        return np.vstack([rows, self.base]) if len(self.base) else rows

    def information(self, weights: Floats) -> Information:
        return Information.of(self.weighted_rows(weights))

    def prices(self, dual: Floats) -> Floats:
        """Return ‖xᵀ dual‖² for each arm's vector x, which solvers call the arm's price.

        If dual·dualᵀ is the criterion's gradient in the information matrix, this is the criterion's
        derivative with respect to the arm's weight.
        """
        return squared_norms(self.rows @ dual)

    def grams(self, root: Floats) -> Floats:
        """Return each arm's information matrix xxᵀ, transformed to rootᵀxxᵀroot.

        The arms are the last axis.
        """
        rows = self.rows @ root
        return np.asarray(np.einsum("ki,kj->ijk", rows, rows))

    def on(self, positions: Ints) -> "Subproblem":
        """Return the subproblem restricted to the arms at these positions."""
        return Subproblem(self.rows[positions], self.base, self.limits.on(positions))

    def completed(self) -> "Subproblem":
        """Return a copy whose information matrix can be inverted, even if the arms do not span.

        It adds artificial prior information in the directions that no arm covers. The variance of
        anything that the arms can estimate is unchanged.
        """
        unseen = self.information(np.ones(self.limits.matrix.shape[1])).null_space
        return replace(self, base=np.concatenate([self.base, unseen.mT], axis=-2))


class StackedSubproblem(Subproblem):
    """A design problem on a few arms that have several rows each, or several guesses at the model.

    Its rows are guess × arm × row × rank, and each guess has its own information matrix.
    """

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
    """All the designs that a problem allows: its whole pool of arms, and the limits on weights.

    Weights w give the information matrix M = baseᵀbase + Σ wₓ gainₓ xxᵀ. `base` stands for existing
    pulls, and an arm's gain is proportional to 1 / (noise variance × cost). With costs, a weight is
    a share of the spending, and the budget is an amount of money.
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
        """Build the design space from a pool, its limits, and the arms' variances and costs.

        If the limits have one arm more than the pool, that is an *idle* arm: a vector of zeros that
        stands for money not spent.
        """
        unit_costs = information_costs(variances, costs)
        variance = float(unit_costs.min())
        if costs is not None and limits.size > len(arms):
            arms = arms.others(np.concatenate([arms.raw, 0 * arms.raw[:1]]))
            unit_costs, costs = np.append(unit_costs, variance), np.append(costs, 0)
        gains = variance / unit_costs if unit_costs.max() > variance else None
        return cls(arms, gains, arms.padding, limits, variance, 0.0, costs)

    def after(self, root: Floats, pulls: float, budget: float) -> "DesignSpace":
        """Return the design space for a further budget, after some pulls were already made.

        `pulls` is their number, and rootᵀroot is their information matrix.
        """
        earlier = pulls / budget if self.costs is None else 0.0
        return replace(self, base=root / np.sqrt(budget), earlier=earlier)

    def root_of(self, pulls: Floats) -> Floats:
        """Return a square root R of the information matrix, RᵀR, of each arm's count of pulls."""
        pulled, root = np.flatnonzero(pulls), self.arms.padding
        amounts = self.spending(pulled, pulls[pulled])
        for block in row_blocks(self.arms.raw[: len(pulled)]):
            root = qr_triangle(
                replace(self.on(pulled[block]), base=root).weighted_rows(amounts[block])
            )
        return root

    def spending(self, arms: Ints, pulls: Numbers) -> Floats:
        """Return how much of the budget each arm's pulls take: their cost, or else their number."""
        return np.asarray(pulls * (1.0 if self.costs is None else self.costs[arms]))

    def pulls_bought(self, arms: Ints, spending: Floats) -> Floats:
        """Convert amounts of the budget spent on these arms to numbers of pulls, with fractions."""
        costs = np.ones(len(arms)) if self.costs is None else self.costs[arms]
        return np.asarray(spending / np.where(costs > 0, costs, np.inf))

    @property
    def rank(self) -> int:
        return self.arms.span.rank

    @property
    def is_stacked(self) -> bool:
        return isinstance(self.arms, StackedVectors)

    @property
    def is_plain(self) -> bool:
        """Whether the problem has no caps, constraints, existing pulls, or unequal noise or costs.

        Then the information matrix is Σ weight · xxᵀ, and any weights are allowed.
        """
        limited = self.limits.has_rows or self.limits.caps is not None
        return not limited and self.gains is None and not len(self.base)

    def per_pull(self, score: float, spent: float = 1.0) -> float:
        """Convert a criterion's internal score to a score per pull, at the true noise variance.

        Existing pulls count towards the number of pulls. `spent` is the sum of the design's
        weights.
        """
        return score / (self.variance * (self.earlier + spent))

    def rows(self, arms: Ints | slice) -> Floats:
        """Return these arms' vectors in the pool's coordinates, scaled for their noise and cost."""
        rows = self.arms.rows(arms)
        if self.gains is None:
            return rows
        sizes = np.sqrt(self.gains[arms])[:, None]
        return rows * (sizes[:, None] if self.is_stacked else sizes)

    def on(self, arms: Ints) -> Subproblem:
        """Return the design problem restricted to these arms."""
        kind = StackedSubproblem if self.is_stacked else Subproblem
        return kind(self.rows(arms), self.base, self.limits.on(arms))

    def information(self, design: DesignMeasure) -> Information:
        return self.on(design.arms).information(design.weights)

    def prices(self, dual: Floats, arms: Ints | None = None) -> Floats:
        """Return ‖xᵀ dual‖² for each arm's vector x, scaled for the arm's noise variance and cost.

        Solvers call this the arm's price. If dual·dualᵀ is the criterion's gradient in the
        information matrix, it is the criterion's derivative with respect to the arm's weight.
        `arms` selects some arms; the default is the whole pool.
        """
        forms = self.arms.forms(dual, arms)
        if self.gains is None:
            return forms
        return forms * (self.gains if arms is None else self.gains[arms])


def information_costs(variances: Floats | None, costs: Floats | None) -> Floats:
    """Return each arm's noise variance times its cost, which is what a unit of information costs.

    With neither given, the result is the single number 1.
    """
    return np.asarray((1.0 if variances is None else variances) * (1.0 if costs is None else costs))
