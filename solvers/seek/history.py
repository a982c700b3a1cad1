"""A search's runs so far, and what their failures say of other settings."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from solvers.fit.gaussian_process import Coding
from solvers.numerics.arrays import Flags, Floats

_REACH_OF_A_FAILURE = 0.25  # a mean square distance, in the inputs' units
_LEAST_CHANCE = 0.9  # of a result. Below it, a run is chosen only if nothing else is left


@dataclass(frozen=True)
class History:
    """The settings of a search's runs so far, and whether each was measured, failed or is pending."""

    points: Floats
    is_measured: Flags
    has_failed: Flags

    def promise(self, coding: Coding, points: Floats) -> Floats:
        """Estimate the chance that a run at each point gives a result, and does not fail.

        It is the share of the runs that did not fail, weighted by 1/distance⁴. A chance below 0.9
        is returned as nearly 0, so that such a point is chosen last.
        """
        if not self.has_failed.any():
            return np.ones(len(points))
        inputs, count = coding.of(points), len(coding.numbers)

        def nearby(is_counted: Flags) -> Floats:
            runs = coding.of(self.points[is_counted])
            squares = cdist(inputs[:, :count], runs[:, :count], "sqeuclidean")
            squares += (inputs[:, None, count:] != runs[:, count:]).sum(axis=2)
            return np.asarray(np.sum((squares / len(coding) + 1e-12) ** -2, axis=1))

        worked = nearby(self.is_measured) + _REACH_OF_A_FAILURE**-2
        chances = worked / (worked + nearby(self.has_failed))
        return np.where(chances < _LEAST_CHANCE, 1e-150, 1) * chances
