"""Second-order approximations of the criteria, for the interior-point (Newton) optimiser."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from solvers.numerics.arrays import Floats
from solvers.numerics.linalg import smallest_eigenvalue, upper_gram

# One step may cut the information in a direction by this share; past it the expansion misleads.
_TRUSTED_LOSS = 0.8


@dataclass(frozen=True)
class Expansion:
    """A criterion's score and first derivatives at one design."""

    score: float
    dual: Floats
    prices: Floats  # ‖rows·dual‖² / unit, which is about 1 on the support
    unit: float


class LocalModel(ABC):
    """A second-order approximation of a criterion around the current weights, for Newton's method.

    `prices` is the score's scaled gradient in the arms' weights. After a step dw, it is about
    `aim(...)` − `curvature()`·dw.

    A smooth criterion needs only `expand` and `curvature`. A minimax criterion also keeps `pairs`
    slack variables and as many multipliers, and updates them along with the weights.
    """

    pairs = 0
    whitened: Floats  # the rows in coordinates where M = I
    prices: Floats

    @abstractmethod
    def expand(self, rows: Floats, root: Floats) -> Expansion:
        """Centre the model on a new design, and return the score and its first derivatives there.

        root·rootᵀ is the design's inverse information matrix, and `rows` are the arms.
        """

    @abstractmethod
    def curvature(self) -> Floats:
        """Return the Hessian of the loss with respect to the weights, as a new arms × arms matrix.

        It is positive semidefinite, and only its upper triangle is read.
        """

    def aim(self, target: float, corrected: bool) -> Floats:
        """Return the gradient in the arms' weights to use for one interior-point Newton step.

        The step aims to make each of the model's slack × multiplier products equal `target`.
        `corrected` adds Mehrotra's second-order term from the last call of `follow`.
        """
        return self.prices

    def follow(self, step: Floats) -> float:
        """Work out the step of the model's slacks and multipliers, given the step of the weights.

        Return the longest step length that keeps them positive.
        """
        return np.inf

    def complementarity(self, length: float) -> float:
        """Return the sum of the model's slack × multiplier products after a step of this length."""
        return 0.0

    def advance(self, length: float) -> None:  # noqa: B027  (a smooth model has nothing to move)
        """Move the model's slacks and multipliers along their current step, by this length."""

    def trusted_length(self, step: Floats) -> float:
        """Return the longest length of a step in the weights for which the model can be trusted."""
        if self.whitened.ndim == 2:
            change = (self.whitened.T * step) @ self.whitened
        else:
            shape = (len(self.whitened), -1, self.whitened.shape[-1])
            stepped = self.whitened * step[:, None, None]
            change = stepped.reshape(shape).mT @ self.whitened.reshape(shape)
            change = change[np.square(change).sum(axis=(1, 2)) > _TRUSTED_LOSS**2]
        if np.vdot(change, change) <= _TRUSTED_LOSS**2:
            return 1.0
        loss = -smallest_eigenvalue(change)
        return _TRUSTED_LOSS / loss if loss > 0 else np.inf


class MinimaxModel(LocalModel):
    """The interior-point model of a criterion that minimises the worst of several losses.

    It minimises t subject to loss + slack = t for each loss. The multipliers are called `shares`.
    """

    _slopes: Floats  # loss × arm: how fast each falls with each weight, as a share of the worst

    def __init__(self, losses: int, looseness: float) -> None:
        self.pairs, self._looseness, self._scale = losses, looseness, 0.0

    def _move_to(self, losses: Floats) -> float:
        """Record the losses at a new iterate, adjust the slacks, and return the largest loss."""
        worst = float(losses.max())
        self._shortfalls = 1 - losses / worst
        if not self._scale:
            self._slacks = self._shortfalls + self._looseness
            self._shares = 1 / self._slacks / (1 / self._slacks).sum()
        else:
            self._slacks *= self._scale / worst
        self._scale = worst
        self._step = (np.zeros(self.pairs), np.zeros(self.pairs))
        return worst

    @abstractmethod
    def _mean_curvature(self) -> Floats:
        """Return the Hessian of the mean of the losses, weighted by their multipliers."""

    def curvature(self) -> Floats:
        self._barrier_hessian = self._shares / self._slacks
        # Eliminating t leaves each target's slope relative to their weighted mean.
        self._relative = (
            self._slopes - self._barrier_hessian @ self._slopes / self._barrier_hessian.sum()
        )
        scaled = self._relative * np.sqrt(self._barrier_hessian)[:, None]
        hessian = self._mean_curvature()
        hessian += upper_gram(scaled.T)
        return hessian

    def aim(self, target: float, corrected: bool) -> Floats:
        second_order = self._step[0] * self._step[1] if corrected else 0
        self._centred = (target - second_order) / self._slacks
        drift = self._shortfalls - self._slacks
        rise = (
            self._centred.sum() - self._barrier_hessian @ drift - 1
        ) / self._barrier_hessian.sum()
        self._drift = drift + rise
        prices: Floats = (self._centred - self._barrier_hessian * self._drift) @ self._slopes
        return prices

    def follow(self, step: Floats) -> float:
        slacks = self._drift + self._relative @ step
        shares = self._centred - self._barrier_hessian * slacks - self._shares
        self._step = (slacks, shares)
        return min(longest_step(self._slacks, slacks), longest_step(self._shares, shares))

    def complementarity(self, length: float) -> float:
        slacks, shares = self._step
        return float((self._slacks + length * slacks) @ (self._shares + length * shares))

    def advance(self, length: float) -> None:
        self._slacks = self._slacks + length * self._step[0]
        self._shares = self._shares + length * self._step[1]


def longest_step(values: Floats, steps: Floats) -> float:
    """Return the largest t for which values + t·steps has no negative entry; ∞ if none falls."""
    fastest = -float((steps / values).min())
    return 1 / fastest if fastest > 0 else np.inf
