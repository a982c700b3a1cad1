"""What LinUCB and linear Thompson sampling need of a model."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from bandit.arms.choice import Propensities
from bandit.inference.evidence import Evidence
from bandit.inference.stages import ModelEstimates
from bandit.models.base import Model
from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats, Ints
from solvers.numerics.least_squares import Fit


class Forecast(NamedTuple):
    """The allowed arms' estimated means, signed so that the highest is the best.

    Their errors are `sigma` × `factors` × white noise.
    """

    means: Floats
    factors: Floats  # a row for each arm; or just one number each, if their errors are independent
    sigma: float


class LinearModel(Model, ABC):
    """Predicts the arms' means from their vectors, or from a request's context."""

    @abstractmethod
    def predict(self, allowed: Ints, context: Floats | None, pending: bool) -> Forecast | None:
        """None while warming up. With `pending`, pending pulls narrow the errors too."""

    @abstractmethod
    def explore(self, allowed: Ints) -> Propensities:
        """The split for as long as `predict` has no answer."""

    @abstractmethod
    def shares(self) -> Propensities | None:
        """The split of the traffic, unless the policy can tell it from `predict`."""

    @abstractmethod
    def estimates(self) -> ModelEstimates: ...

    @property
    def mark(self) -> int:
        """What the next decisions are marked with."""
        return 0


def inverse_root_of_gram(gram: Floats) -> Floats:
    """R with R·Rᵀ = gram⁻¹, for a matrix that is at least the identity."""
    factor, failed = lapack.dpotrf(gram)
    if failed:  # huge entries have rounded the identity away
        eigenvalues, eigenvectors = np.linalg.eigh(gram)
        return np.asarray(eigenvectors / np.sqrt(np.maximum(eigenvalues, 1)))
    return np.asarray(lapack.dtrtri(factor, overwrite_c=True)[0])


def least_squares(evidence: Evidence) -> ModelEstimates:
    """θ̂ in the features' own units, and the means of the arms that the rewards so far determine."""
    arms, (counts, means) = evidence.arms, evidence.raw_means()
    seen = counts > 0
    if seen.any():
        try:
            fit = Fit(arms.vectors[seen], means[seen], 1 / counts[seen])
        except InvalidProblem:  # only zero vectors have rewards
            pass
        else:
            return ModelEstimates(fit.means(arms.vectors), fit.theta)
    return ModelEstimates(np.where(seen, 0.0, np.nan))
