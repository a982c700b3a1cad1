"""Robust criteria over several guesses at the model: the Bayesian average, and maximin."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import scipy

from solvers.criteria.base import ConicModel, Criterion, SmoothCriterion
from solvers.criteria.each_guess import PerGuessCriterion, guess_prices
from solvers.criteria.local_model import Expansion, LocalModel, MinimaxModel
from solvers.numerics.arrays import Floats
from solvers.numerics.linalg import semidefinite_root
from solvers.numerics.stacks import StackedVectors, stacked_product

if TYPE_CHECKING:
    import cvxpy as cp


class RobustCriterion(Criterion):
    """The base of the criteria that combine a design's scores under several guesses into one.

    With a single guess, it also serves for arms of several rows and for Ds-optimality.
    """

    arms: StackedVectors

    def __init__(self, arms: StackedVectors, each: PerGuessCriterion, references: Floats) -> None:
        """Take the arms, the criterion to apply under each guess, and a baseline for each guess.

        `references` has the baselines, which are subtracted from the guesses' log scores.
        """
        super().__init__(arms)
        self.each, self.references = each, references

    @cached_property
    def directions(self) -> Floats:
        combinations = self.each.combinations
        sizes = np.maximum(np.linalg.vector_norm(combinations, axis=1, keepdims=True), 1e-300)
        basis, singular, _ = np.linalg.svd(combinations / sizes, full_matrices=False)
        least = max(1e-12, 10 * self.arms.rounding_error)
        return np.asarray(basis * (singular > least * singular[:, :1])[:, None])

    @cached_property
    def allows_singular(self) -> bool:
        return bool((self.directions.any(axis=1).sum(axis=1) < self.arms.ranks).any())

    def score_of_root(self, root: Floats) -> float:
        return float(self.scores_of_roots(root))

    def rough_dual(self, root: Floats) -> Floats:
        return self.local_model(0.1).expand(root.mT[:, None], root).dual

    def _conic_parts(
        self, matrix: "cp.Expression", root: Floats
    ) -> "tuple[cp.Expression, list[cp.Constraint]]":
        import cvxpy as cp

        rank = root.shape[-1]
        parts = [
            self.each.conic_loss(guess, matrix[guess * rank : (guess + 1) * rank], own)
            for guess, own in enumerate(root)
        ]
        return cp.hstack([loss for loss, _ in parts]), [limit for _, limit in parts]

    def _conic_dual(self, limits: "list[cp.Constraint]", root: Floats) -> tuple[Floats, Floats]:
        """Read the dual matrices from CVXPY's solved constraints, one for each guess at the model.

        Also return the log of each one's polar function, which the caller uses to rescale them into
        an upper bound on the score.
        """
        rank = root.shape[-1]
        factors = [semidefinite_root(np.array(own.dual_value)[:rank, :rank]) for own in limits]
        dual = root @ np.array(factors)
        with np.errstate(divide="ignore"):
            return dual, self.each.log_polars(dual) + self.references


class AverageOverGuesses(RobustCriterion, SmoothCriterion):
    """The Bayesian criterion: a design's value averaged over several guesses at the model.

    For D it maximises Σ weight · log det M, where M is a guess's information matrix. For A, I and c
    it minimises the weighted mean of the guesses' sums of variances.
    """

    step_power = 0.5

    def __init__(
        self,
        arms: StackedVectors,
        each: PerGuessCriterion,
        weights: Floats,
        references: Floats | None = None,
    ) -> None:
        if references is None:
            # Scores near 1 leave the engines the whole range of a float.
            typical = each.log_scores(np.eye(arms.span.rank))
            references = np.full(len(weights), each.mean(typical, weights)[0])
        super().__init__(arms, each, references)
        self.weights = weights

    def mean(self, root: Floats) -> tuple[Floats, Floats]:
        """Return a design's mean score over the guesses at the model, and each guess's influence.

        The influence is the derivative of the mean's logarithm with respect to the guess's log
        score.
        """
        log_score, shares = self.each.mean(
            self.each.log_scores(root) - self.references, self.weights
        )
        return np.exp(log_score), shares

    def scores_of_roots(self, roots: Floats) -> Floats:
        return self.mean(roots)[0]

    def value(self, score: float) -> float:
        return float(self.weights @ self.each.values(np.log(score) + self.references))

    def gradient(self, root: Floats) -> Floats:
        score, shares = self.mean(root)
        return np.asarray(root @ self.each.spread(root) * np.sqrt(score * shares)[:, None, None])

    def local_model(self, looseness: float) -> LocalModel:
        return _AverageModel(self)

    def conic_model(self, matrix: "cp.Expression", root: Floats) -> ConicModel:
        import cvxpy as cp

        losses, limits = self._conic_parts(matrix, root)

        def read_dual() -> Floats:
            dual, polars = self._conic_dual(limits, root)
            return np.asarray(dual * np.exp(-self.each.mean_polar(polars, self.weights) / 2))

        return ConicModel(cp.Minimize(self.mean(root)[1] @ losses), limits, read_dual)


class WorstOverGuesses(RobustCriterion):
    """The maximin criterion: a design's lowest efficiency under any of the guesses at the model.

    Its `references` are the best log score that can be had under each guess.
    """

    def scores_of_roots(self, roots: Floats) -> Floats:
        return np.asarray(np.exp((self.each.log_scores(roots) - self.references).min(axis=-1)))

    def value(self, score: float) -> float:
        return score

    def guide(self) -> SmoothCriterion:
        even = np.full(len(self.references), 1 / len(self.references))
        return AverageOverGuesses(self.arms, self.each, even, self.references)

    def local_model(self, looseness: float) -> LocalModel:
        return _WorstModel(self, looseness)

    def conic_model(self, matrix: "cp.Expression", root: Floats) -> ConicModel:
        import cvxpy as cp

        losses, limits = self._conic_parts(matrix, root)
        shortfalls = self.each.shifted(losses, self.references - self.each.log_scores(root))

        def read_dual() -> Floats:
            dual, polars = self._conic_dual(limits, root)
            return np.asarray(dual * np.exp(-scipy.special.logsumexp(polars) / 2))

        return ConicModel(cp.Minimize(cp.max(shortfalls)), limits, read_dual)


class _AverageModel(LocalModel):
    def __init__(self, criterion: AverageOverGuesses) -> None:
        self._criterion = criterion

    def expand(self, rows: Floats, root: Floats) -> Expansion:
        score, self._shares = self._criterion.mean(root)
        spread = self._criterion.each.spread(root)
        self.whitened = stacked_product(rows, root)
        self._gains = stacked_product(self.whitened, spread)
        self.prices = self._shares @ guess_prices(self._gains)
        dual = root @ spread * np.sqrt(score * self._shares)[:, None, None]
        return Expansion(float(score), dual, self.prices, float(score))

    def curvature(self) -> Floats:
        return self._criterion.each.curvature(self.whitened, self._gains, self._shares, False)


class _WorstModel(MinimaxModel):
    """The interior-point model of maximin efficiency. Each guess's loss is 1 / its efficiency."""

    def __init__(self, criterion: WorstOverGuesses, looseness: float) -> None:
        super().__init__(len(criterion.references), looseness)
        self._each, self._references = criterion.each, criterion.references

    def expand(self, rows: Floats, root: Floats) -> Expansion:
        losses = np.exp(self._references - self._each.log_scores(root))
        worst, spread = self._move_to(losses), self._each.spread(root)
        losses /= worst
        self.whitened = stacked_product(rows, root)
        self._gains = stacked_product(self.whitened, spread)
        prices = guess_prices(self._gains)
        self._slopes, self._parts = losses[:, None] * prices, losses * self._shares
        self._parts /= self._shares.sum()
        self.prices = self._parts @ prices
        # The least efficiency is at most their mean, with weights in proportion to share · loss².
        unit = 1 / (worst * float(self._parts @ losses))
        dual = root @ spread * np.sqrt(unit * self._parts)[:, None, None]
        return Expansion(1 / worst, dual, self.prices, unit)

    def _mean_curvature(self) -> Floats:
        return self._each.curvature(self.whitened, self._gains, self._parts, True)
