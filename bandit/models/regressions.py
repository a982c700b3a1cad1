"""One regression for each arm, all drawn towards what the arms have seen together.

An arm's slopes are the shared ones, β, plus its own. A prior worth λ observations holds those at 0
until the rewards show that the arms differ.
"""

import numpy as np

from bandit.models.linear import inverse_root_of_gram
from bandit.records import Recorded, Stored
from solvers.numerics.arrays import Floats, squared_norms

_SMALLEST_EIGENVALUE = 1e-10
_SMALLEST_SQUARE = 1e-200
_STRENGTHS = 4.0 ** np.arange(9)
_EVIDENCE = 3.0  # the log of how much likelier the rewards must be with slopes of their own
_TINY = 1e-9
_ROUNDING = 1e-13


class Moments(Recorded):
    """Each arm's V = Σxxᵀ and b = Σxy."""

    grams: Stored[Floats]
    moments: Stored[Floats]

    def __init__(self, size: int, length: int) -> None:
        self.grams = np.zeros((size, length, length))
        self.moments = np.zeros((size, length))

    @property
    def count(self) -> float:
        return float(self.grams[:, 0, 0].sum())

    def add(self, arm: int, x: Floats, count: float, total: float) -> None:
        self.grams[arm] += np.outer(count * x, x)
        self.moments[arm] += total * x

    def move_origin(self, step: Floats) -> None:
        """Rewrite the sums for x − step·x₀, where x₀ is the constant 1."""
        before = self.grams.diagonal(0, 1, 2).copy()
        self.grams -= step[:, None] * self.grams[:, :1, :]
        self.grams -= step * self.grams[:, :, :1]
        self.moments -= step * self.moments[:, :1]
        self._drop_rounding(before)

    def remove_group(self, mark: int) -> float:
        """Take out each arm's mean of the observations whose x is 1 at `mark`, and 0 for the rest.

        Zeroing the mark alone would leave their rewards to whoever else has no mark.
        Return the part of Σy² that went with them.
        """
        squares, before = 0.0, self.grams.diagonal(0, 1, 2).copy()
        for gram, moment in zip(self.grams, self.moments, strict=True):
            own, total = gram[mark].copy(), moment.item(mark)
            if (count := own.item(mark)) > _TINY * max(gram.item(0, 0), 1.0):
                gram -= np.outer(own, own / count)
                moment -= own * (total / count)
                squares += total * total / count
        self.grams[:, mark] = self.grams[:, :, mark] = self.moments[:, mark] = 0
        self._drop_rounding(before, _TINY)
        return squares

    def _drop_rounding(self, before: Floats, least: float = _ROUNDING) -> None:
        """Empty the columns whose squares have all but cancelled, lest `prior` scale them up."""
        is_gone = self.grams.diagonal(0, 1, 2) <= least * before
        is_gone |= is_gone[:, :1]
        self.grams[is_gone[:, :, None] | is_gone[:, None, :]] = self.moments[is_gone] = 0

    def grow(self) -> None:
        self.grams = np.pad(self.grams, ((0, 1), (0, 0), (0, 0)))
        self.moments = np.pad(self.moments, ((0, 1), (0, 0)))

    def lengthen(self, more: int) -> None:
        self.grams = np.pad(self.grams, ((0, 0), (0, more), (0, more)))
        self.moments = np.pad(self.moments, ((0, 0), (0, more)))

    def prior(self) -> tuple[Floats, Floats]:
        """A basis in which the mean of xxᵀ is the identity, and the mean of xy."""
        count = max(self.count, _SMALLEST_SQUARE)
        gram = self.grams.sum(axis=0) / count
        squares = gram.diagonal()
        scales = (squares > _SMALLEST_SQUARE) / np.sqrt(np.maximum(squares, _SMALLEST_SQUARE))
        eigenvalues, eigenvectors = np.linalg.eigh(gram * scales * scales[:, None])
        kept = eigenvalues > _SMALLEST_EIGENVALUE * eigenvalues[-1]
        basis = scales[:, None] * eigenvectors[:, kept] / np.sqrt(eigenvalues[kept])
        return np.ascontiguousarray(basis), self.moments.sum(axis=0) / count


class Regressions:
    """Each arm's fit under one prior, redone only for the arms that are marked stale."""

    def __init__(self, sums: Moments, basis: Floats, prior_moment: Floats) -> None:
        self._sums, self._basis, self._prior_moment = sums, basis, prior_moment
        self._identity = np.eye(basis.shape[1])
        size, length = sums.moments.shape
        self._thetas = np.empty((size, length))
        self._roots = np.empty((size, length, basis.shape[1]))
        self._pending_roots: dict[int, Floats] = {}
        self._stale = set(range(size))

    def reward_came(self, arm: int) -> None:
        self._stale.add(arm)
        self.pending_changed(arm)

    def pending_changed(self, arm: int) -> None:
        self._pending_roots.pop(arm, None)

    def thetas(self) -> Floats:
        while self._stale:
            arm = self._stale.pop()
            self._roots[arm] = self._root(self._sums.grams[arm])
            root = self._roots[arm]
            self._thetas[arm] = root @ ((self._sums.moments[arm] + self._prior_moment) @ root)
        return self._thetas

    def widths(self, x: Floats, pending: Moments | None) -> Floats:
        self.thetas()
        whitened = x @ self._roots
        if pending:
            for arm in pending.grams[:, 0, 0].nonzero()[0].tolist():
                if arm not in self._pending_roots:
                    gram = self._sums.grams[arm] + pending.grams[arm]
                    self._pending_roots[arm] = self._root(gram)
                whitened[arm] = x @ self._pending_roots[arm]
        return np.sqrt(squared_norms(whitened))

    def _root(self, gram: Floats) -> Floats:
        return self._basis @ inverse_root_of_gram(
            self._basis.T @ gram @ self._basis + self._identity
        )


def shrunk_prior(sums: Moments, sigma: float, caution: float) -> tuple[Floats, Floats]:
    """As `Moments.prior`, with the λ of greatest restricted likelihood, given this noise.

    Without evidence, λ is `caution` times the observations so far.
    """
    basis, moment = sums.prior()
    if basis.shape[1] < 2 or not sigma:
        return basis, moment
    mean_gram = sums.grams.sum(axis=0) / sums.count
    # Turned so that the first coordinate is the constant 1, and the others have mean 0.
    turn, _ = np.linalg.qr(np.column_stack([mean_gram[0] @ basis, np.eye(basis.shape[1])]))
    basis = basis @ turn
    basis[:, 0] *= np.sign(mean_gram[0] @ basis[:, 0])
    is_tried = sums.grams[:, 0, 0] > _TINY
    grams, moments = basis.T @ sums.grams[is_tried] @ basis, sums.moments[is_tried] @ basis
    centres = grams[:, 1:, 0] / grams[:, :1, 0]
    scatters = grams[:, 1:, 1:] - centres[:, :, None] * grams[:, :1, 1:]
    spread = _Spread(scatters, moments[:, 1:] - centres * moments[:, :1], sigma)

    strength = max(caution * sums.count, 1.0)
    least, slopes = spread.fit(strength)
    least += _EVIDENCE
    for tried in _STRENGTHS[strength > _STRENGTHS].tolist():
        if (fit := spread.fit(tried))[0] > least:
            strength, (least, slopes) = tried, fit
    precisions = np.append(1.0, np.full(len(slopes), strength))
    centre = np.append(moment @ basis[:, 0], slopes)
    return np.ascontiguousarray(basis / np.sqrt(precisions)), mean_gram @ basis @ (
        precisions * centre
    )


class _Spread:
    """Each arm's scatter S of the contexts about their mean, and its products s with rewards."""

    def __init__(self, scatters: Floats, products: Floats, sigma: float) -> None:
        sizes, self._axes = np.linalg.eigh(scatters)
        self._sizes = np.maximum(sizes, 0)
        self._products = np.einsum("kij,ki->kj", self._axes, products / sigma) * (sizes > _TINY)
        self._sigma = sigma

    def fit(self, strength: float) -> tuple[float, Floats]:
        """The log likelihood, but for a constant, and β.

        With A = ΣS·λ(S + λ)⁻¹ and a = Σλ(S + λ)⁻¹s, β = A⁻¹a, and twice the log likelihood is
        Σsᵀ(S + λ)⁻¹s/σ² + aᵀβ/σ² − Σlog|I + S/λ| − log|A|.
        """
        sizes, axes, products = self._sizes, self._axes, self._products
        kept = strength / (sizes + strength)
        rows = (
            (axes * np.sqrt(sizes * kept)[:, None, :])
            .transpose(0, 2, 1)
            .reshape(-1, sizes.shape[1])
        )
        shared = rows.T @ rows + np.eye(sizes.shape[1])
        pull = np.einsum("kij,kj->i", axes, products * kept)
        slopes = np.linalg.solve(shared, pull)
        explained = np.sum(products**2 * kept) / strength + pull @ slopes
        penalty = np.linalg.slogdet(shared)[1] - np.log(kept).sum()
        return float(explained - penalty) / 2, slopes * self._sigma
