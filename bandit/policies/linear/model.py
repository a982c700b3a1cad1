"""What LinUCB and linear Thompson sampling need of a model."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from bandit.arms.split import Split
from bandit.inference.progress import ModelEstimates
from bandit.policies.common.base import Learner
from solvers.numerics.arrays import Floats, Ints


class Forecast(NamedTuple):
    """The allowed arms' estimated means. Their errors are `sigma` × `factors` × white noise."""

    means: Floats
    factors: Floats  # a row for each arm; or just one number each, if their errors are independent
    sigma: float


class LinearModel(Learner, ABC):
    @abstractmethod
    def predict(self, allowed: Ints, context: Floats | None, pending: bool) -> Forecast | None:
        """None while warming up. With `pending`, pending pulls narrow the errors too."""

    @abstractmethod
    def explore(self, allowed: Ints) -> Split:
        """The split for as long as `predict` has no answer."""

    @abstractmethod
    def shares(self) -> Split | None:
        """The split of the traffic, unless the policy can tell it from `predict`."""

    @abstractmethod
    def estimates(self) -> ModelEstimates: ...

    def planned_pulls(self, count: int, allowed: Ints) -> list[int]:
        """Up to `count` pulls that come before any others."""
        return []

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
