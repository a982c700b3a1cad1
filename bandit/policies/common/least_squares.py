"""The fit that a report shows for arms that are vectors, whichever policy serves them."""

import numpy as np

from bandit.arms.arm_set import Arms
from bandit.inference.progress import ModelEstimates
from solvers.analysis.least_squares import Fit
from solvers.errors import InvalidProblem


def least_squares(arms: Arms) -> ModelEstimates:
    """θ̂ in the features' own units, and the means of the arms that the rewards so far determine."""
    counts, means = arms.remembered()
    seen = counts > 0
    if seen.any():
        try:
            fit = Fit(arms.vectors[seen], means[seen], 1 / counts[seen])
        except InvalidProblem:  # only zero vectors have rewards
            pass
        else:
            return ModelEstimates(fit.means(arms.vectors), fit.theta)
    return ModelEstimates(np.where(seen, 0.0, np.nan))
