"""Determinant and trace criteria, worked out separately under each guess at the model.

Both judge the covariance C = KᵀM⁻K of the combinations K of coefficients that matter, where M is
the information matrix. The arms are `StackedVectors`, and arrays have a first axis for the guesses.
The scores φ are kept as logarithms, since they may differ by hundreds of orders of magnitude.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np
import scipy

from solvers.criteria.base import Criterion, SmoothCriterion
from solvers.criteria.trace import TraceCriterion, covariance_bound
from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats
from solvers.numerics.linalg import upper_gram
from solvers.numerics.stacks import StackedVectors
from solvers.numerics.vectors import Vectors

if TYPE_CHECKING:
    import cvxpy as cp


class PerGuessCriterion(ABC):
    """An optimality criterion that scores a design separately under each guess at the model."""

    def __init__(self, combinations: Floats) -> None:
        """Take the combinations of coefficients to estimate, as the columns of a matrix per guess.

        The array is guess × rank × combination, padded with zero columns where a guess has fewer.
        """
        self.combinations = combinations

    @abstractmethod
    def log_scores(self, root: Floats) -> Floats:
        """Return the logarithm of a design's criterion score under each guess at the model.

        root·rootᵀ is each guess's inverse information matrix. Further first axes hold more designs.
        """

    @abstractmethod
    def spread(self, root: Floats) -> Floats:
        """Return a matrix Q for each guess at the model, which gives its log score's gradient.

        The derivative with respect to the weight of an arm x is ‖xᵀ root Q‖², where root·rootᵀ is
        the inverse information matrix. Q has a Frobenius norm of 1.
        """

    @abstractmethod
    def mean(self, log_scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Average the guesses' log scores, along the last axis, with these prior weights.

        Return the average's log score, and its derivative with respect to each guess's log score.
        """

    @abstractmethod
    def values(self, log_scores: Floats) -> Floats:
        """Convert log scores to the reported values: log determinants, or sums of variances."""

    @abstractmethod
    def log_score_of(self, guess: int, value: float) -> float:
        """Convert a value that users see, under one guess, back to its log score."""

    @abstractmethod
    def curvature(self, whitened: Floats, gains: Floats, shares: Floats, of_loss: bool) -> Floats:
        """Return the Hessian, in the arms' weights, of a loss summed over the guesses at the model.

        Each guess counts by its entry in `shares`. Without `of_loss`, the loss is that of the
        average criterion. With `of_loss`, as for maximin, each guess's loss is 1 / score, scaled to
        be 1 at this design. `whitened` has the arms' rows in coordinates where the information
        matrix is the identity, and `gains` is `whitened` times the result of `spread`.
        """

    @abstractmethod
    def conic_loss(
        self, guess: int, matrix: "cp.Expression", root: Floats
    ) -> "tuple[cp.Expression, cp.Constraint]":
        """Return one guess's convex loss for CVXPY, and the semidefinite constraint that it needs.

        `matrix` is the guess's information matrix M in well-scaled coordinates: rootᵀ M root.
        """

    @abstractmethod
    def shifted(self, losses: "cp.Expression", log_factors: Floats) -> "cp.Expression":
        """Adjust the guesses' CVXPY losses as if each score were divided by exp(log_factor)."""

    @abstractmethod
    def log_polars(self, dual: Floats) -> Floats:
        """Return, for each guess at the model, the log of its score's polar function at `dual`.

        The polar is the largest a with a·score(M) ≤ tr(dualᵀ M dual) for every information matrix
        M. Dividing `dual` by √a therefore makes that trace an upper bound on the score.
        """

    @abstractmethod
    def mean_polar(self, log_polars: Floats, weights: Floats) -> float:
        """Return the log polar function of the average score, given that of each guess's score.

        The polar is the largest a for which a · score never exceeds Σ tr(dualᵀ M dual), summed over
        the guesses' information matrices M. It rescales a dual solution into a bound on the score.
        """


class Determinants(PerGuessCriterion):
    """D-optimality under each guess at the model, or Ds if only some coefficients matter.

    The score is (det C)^(−1/k), where C is the covariance of the k combinations that matter.
    """

    def __init__(self, combinations: Floats) -> None:
        is_used = np.asarray(combinations.any(axis=1))
        self.counts = is_used.sum(axis=1)
        self._unused = np.eye(is_used.shape[1]) * ~is_used[:, None]
        basis, triangle = self._factorised(combinations)
        self._log_sizes = 2 * np.log(np.abs(np.linalg.diagonal(triangle))).sum(axis=1)
        super().__init__(basis)

    def _factorised(self, columns: Floats) -> tuple[Floats, Floats]:
        basis, triangle = np.linalg.qr(np.concatenate([columns, self._unused], axis=1))
        return basis[:, : columns.shape[1]] * (1 - self._unused.sum(axis=1))[:, None], triangle

    def _log_det(self, columns: Floats) -> Floats:
        """Return log det(columnsᵀcolumns) for each guess, corrected for the combinations' scaling.

        The constructor made the combinations orthonormal, and the correction undoes that.
        """
        gram = columns.mT @ columns + self._unused
        return np.asarray(np.linalg.slogdet(gram)[1] + self._log_sizes)

    def log_scores(self, root: Floats) -> Floats:
        return np.asarray(-self._log_det(root.mT @ self.combinations) / self.counts)

    def spread(self, root: Floats) -> Floats:
        basis = self._factorised(root.mT @ self.combinations)[0]
        return np.asarray(basis / np.sqrt(self.counts)[:, None, None])

    def mean(self, log_scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
        shares = weights * self.counts / (weights @ self.counts)
        return log_scores @ shares, shares

    def values(self, log_scores: Floats) -> Floats:
        return np.asarray(self.counts * log_scores)

    def log_score_of(self, guess: int, value: float) -> float:
        return float(value / self.counts[guess])

    def curvature(self, whitened: Floats, gains: Floats, shares: Floats, of_loss: bool) -> Floats:
        own = _paired(gains, gains, shares * self.counts)
        is_whole = (self.counts == gains.shape[-1]).all() and gains.shape == whitened.shape
        hessian = own if is_whole else 2 * _paired(whitened, gains, shares) - own
        if of_loss:
            hessian += upper_gram(guess_prices(gains).T * np.sqrt(shares))
        return hessian

    def conic_loss(
        self, guess: int, matrix: "cp.Expression", root: Floats
    ) -> "tuple[cp.Expression, cp.Constraint]":
        import cvxpy as cp

        count = int(self.counts[guess])
        basis = np.linalg.qr(root.T @ self.combinations[guess, :, :count])[0]
        information = cp.Variable((count, count), symmetric=True)
        return -cp.log_det(information) / count, matrix - basis @ information @ basis.T >> 0

    def shifted(self, losses: "cp.Expression", log_factors: Floats) -> "cp.Expression":
        return losses + log_factors

    def log_polars(self, dual: Floats) -> Floats:
        log_dets = self._log_det(dual.mT @ self.combinations)
        return np.asarray(np.log(self.counts) + log_dets / self.counts)

    def mean_polar(self, log_polars: Floats, weights: Floats) -> float:
        shares = self.mean(log_polars, weights)[1]
        return float(shares @ (log_polars - np.log(shares)))


class Traces(PerGuessCriterion):
    """A-, I- or c-optimality under each guess at the model: the score is 1 / a sum of variances."""

    def log_scores(self, root: Floats) -> Floats:
        return np.asarray(-np.log(np.square(root.mT @ self.combinations).sum(axis=(-2, -1))))

    def spread(self, root: Floats) -> Floats:
        spread = root.mT @ self.combinations
        return np.asarray(spread / np.linalg.matrix_norm(spread, keepdims=True))

    def mean(self, log_scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
        terms = np.log(weights) - log_scores
        return -np.logaddexp.reduce(terms, axis=-1), scipy.special.softmax(terms, axis=-1)

    def values(self, log_scores: Floats) -> Floats:
        return np.exp(-log_scores)

    def log_score_of(self, guess: int, value: float) -> float:
        return -float(np.log(value))

    def curvature(self, whitened: Floats, gains: Floats, shares: Floats, of_loss: bool) -> Floats:
        return _paired(whitened, gains, 2 * shares)

    def conic_loss(
        self, guess: int, matrix: "cp.Expression", root: Floats
    ) -> "tuple[cp.Expression, cp.Constraint]":
        import cvxpy as cp

        spread = root.T @ self.combinations[guess]
        covariance, inverts = covariance_bound(matrix, spread / np.linalg.norm(spread))
        return cp.trace(covariance), inverts

    def shifted(self, losses: "cp.Expression", log_factors: Floats) -> "cp.Expression":
        import cvxpy as cp

        return cp.multiply(np.exp(log_factors - log_factors.max()), losses)

    def log_polars(self, dual: Floats) -> Floats:
        return np.asarray(2 * np.log(np.linalg.matrix_norm(dual.mT @ self.combinations, ord="nuc")))

    def mean_polar(self, log_polars: Floats, weights: Floats) -> float:
        return 2 * float(scipy.special.logsumexp((log_polars + np.log(weights)) / 2))


def under_each_guess(
    criterion: Criterion, targets: Vectors | None, is_named: bool
) -> PerGuessCriterion:
    """Return the form of a criterion that scores a design separately under each guess.

    `is_named` says that the targets are single coefficients, chosen by name. G and E are refused.
    """
    arms = criterion.arms
    assert isinstance(arms, StackedVectors)
    if not isinstance(criterion, SmoothCriterion):
        raise InvalidProblem(
            f"criterion: {criterion.name} cannot be combined with several guesses, arms of several "
            "rows, or targets by name; use D, A or I."
        )
    if criterion.takes_targets and not is_named:
        return Traces(criterion.targets.moment_root)
    is_trace = isinstance(criterion, TraceCriterion)
    scale = arms.coefficient_scale if is_trace and not criterion.takes_targets else None
    if targets is None or not is_named:
        combinations = [span.axes(scale) for span in arms.spans]
    else:
        picks = (targets.raw[:, 0, own] for own in arms.columns)
        if criterion.takes_targets:  # their mean variance
            picks = (own / np.sqrt(own.sum()) for own in picks)
        scaled = (own if scale is None else own @ scale for own in picks)
        combinations = [
            span.coordinates(own).T for span, own in zip(arms.spans, scaled, strict=True)
        ]
    return (Traces if is_trace else Determinants)(arms.stacked(combinations))


def guess_prices(gains: Floats) -> Floats:
    """Return the derivative of each guess's log score with respect to each arm's weight.

    The result is guess × arm. `gains` is the arms' rows times F, where FFᵀ is the log score's
    gradient in the information matrix.
    """
    return np.asarray(np.einsum("gark,gark->ga", gains, gains))


def _paired(left: Floats, right: Floats, weights: Floats) -> Floats:
    """Return an arms × arms matrix for a Hessian: entry (i, j) is Σ weight · (lᵢ·lⱼ)(rᵢ·rⱼ).

    lᵢ and rᵢ are arm i's rows in `left` and `right`. The sum is over the guesses at the model and
    over all pairs of the two arms' rows. Only the upper triangle is filled in.
    """
    (guesses, arms, rows, rank), count = left.shape, right.shape[-1]
    right = right * np.sqrt(weights)[:, None, None, None]
    # Narrow rows are multiplied out, so that one large product sums over all guesses.
    if rank * count <= rows**2 * (rank + count + 30):
        left, right = left.swapaxes(0, 1), right.swapaxes(0, 1)
        products = left.mT * right if rows == 1 else left.mT @ right
        return upper_gram(products.reshape(arms, -1))
    total = np.zeros((arms, arms))
    for guess in range(guesses):
        own, other = left[guess].reshape(-1, rank), right[guess].reshape(-1, count)
        kernel = own @ own.T
        kernel *= other @ other.T
        total += kernel.reshape(arms, rows, -1).sum(axis=1).reshape(arms, arms, rows).sum(axis=2)
    return np.triu(total)
